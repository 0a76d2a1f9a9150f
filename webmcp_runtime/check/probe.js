/**
 * Calls a read-only tool of this frame with unvalidated input. Runs in an isolated world.
 *
 * @param {string} name
 * @param {string} inputJson
 * @param {number} timeoutMs
 */
async function probeTool(name, inputJson, timeoutMs) {
  const context = /** @type {any} */ (document).modelContext;
  /** @type {any[]} */
  const tools = await context.getTools();
  // Chrome 160 renamed `window` to `source`.
  const tool = tools.find((tool) => tool.name === name && (tool.source ?? tool.window) === window);
  // The page may have replaced the tool since discovery.
  if (tool?.annotations?.readOnlyHint !== true || tool.annotations.consequentialHint) return "unavailable";
  // Chromium 150 converts the input to a string.
  const input = Object.setPrototypeOf(JSON.parse(inputJson), { toString: () => inputJson });
  const signal = AbortSignal.timeout(timeoutMs);
  let result;
  try {
    result = await context.executeTool(tool, input, { signal });
  } catch {
    return signal.aborted ? "timeout" : "rejected";
  }
  try {
    result = JSON.parse(result);
  } catch {
    // The result is plain text.
  }
  // Many sites return a failure as an ordinary value.
  const hasFailed =
    typeof result === "string"
      ? /^\s*(error|invalid)\b/i.test(result)
      : result?.isError || result?.error || result?.errors?.length || result?.ok === false || result?.success === false;
  return hasFailed ? "rejected" : "accepted";
}
