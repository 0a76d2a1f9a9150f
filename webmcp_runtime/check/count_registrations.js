/**
 * Counts the redundant and rejected registrations of each tool name. Runs in the main world, before the page's scripts.
 *
 * @param {(value: unknown) => string} stringify
 * @param {string} key The key of the symbol under which the top window stores the counts.
 * @param {number} maxNames The maximum number of tool names to track.
 */
function countRegistrations(stringify, key, maxNames) {
  if (!("modelContext" in document)) return;
  /** @type {Map<string, {name: string, repeatCount: number, rejection: string | null}>} */
  let entries;
  try {
    entries = /** @type {any} */ (top)[Symbol.for(key)] ??= new Map();
  } catch {
    return; // This is a cross-origin frame.
  }
  /** @type {Map<string, string>} */
  const lastDefinitions = new Map();

  /** @param {string} name */
  function getEntry(name) {
    const entry = entries.get(name) ?? { name, repeatCount: 0, rejection: null };
    if (entries.size < maxNames) entries.set(name, entry);
    return entry;
  }

  // Reading `document.modelContext` this early can make Chromium disconnect the frame, so prefer the global.
  const prototype = Reflect.get(globalThis, "ModelContext")?.prototype ?? Object.getPrototypeOf(document.modelContext);
  prototype.registerTool = new Proxy(prototype.registerTool, {
    apply(registerTool, self, args) {
      let name = "";
      let definition = "";
      try {
        name = String(args[0].name).slice(0, 200);
        const { title, description, inputSchema, outputSchema, annotations } = args[0];
        definition = stringify([title, description, inputSchema, outputSchema, annotations, args[1]?.exposedTo]);
      } catch {
        // The browser rejects this registration too, and onRejected records its message.
      }
      /** @param {unknown} value */
      function onRegistered(value) {
        if (lastDefinitions.get(name) === definition) getEntry(name).repeatCount++;
        if (lastDefinitions.size < maxNames || lastDefinitions.has(name)) lastDefinitions.set(name, definition);
        return value;
      }
      /** @param {any} error */
      function onRejected(error) {
        if (error?.name !== "AbortError" && !args[1]?.signal?.aborted) {
          getEntry(name).rejection = String(error?.message).slice(0, 300);
        }
        throw error;
      }
      // Chromium 150 returns undefined or throws. Later versions return a promise.
      try {
        const result = Reflect.apply(registerTool, self, args);
        return result ? result.then(onRegistered, onRejected) : onRegistered(result);
      } catch (error) {
        return onRejected(error);
      }
    },
  });
}
