/**
 * Match strings against a schema's patterns. It runs in an isolated world, whose `RegExp` the page cannot alter.
 *
 * @param {[string, string][]} requests Each is a pattern and a string.
 * @param {string[]} candidateFlags A pattern has the first of these under which it compiles.
 * @returns {boolean[] | string} One result for each request, or the reason that a pattern could not be used.
 */
function matchPatterns(requests, candidateFlags) {
  /** @type {Map<string, RegExp>} */
  const patterns = new Map();
  /** @param {string} source */
  function compilePattern(source) {
    for (const flags of candidateFlags.slice(0, -1)) {
      try {
        return new RegExp(source, flags);
      } catch {
        // It may be valid under the next flags.
      }
    }
    return new RegExp(source, candidateFlags.at(-1));
  }
  try {
    return requests.map(([source, string]) => {
      const pattern = patterns.get(source) ?? compilePattern(source);
      patterns.set(source, pattern);
      return pattern.test(string);
    });
  } catch (error) {
    return String(error).slice(0, 300);
  }
}
