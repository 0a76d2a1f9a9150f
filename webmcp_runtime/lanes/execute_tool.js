/**
 * Starts a tool through the page's own API, and returns whether the tool exists. The browser reports the
 * outcome as it does for any invocation. It runs in an isolated world.
 *
 * @param {string} name
 * @param {string} json
 */
async function executeTool(name, json) {
  const context = /** @type {any} */ (document).modelContext;
  /** @type {any[]} */
  const tools = await context.getTools();
  // Chrome 160 renamed `window` to `source`.
  const tool = tools.find((tool) => tool.name === name && (tool.source ?? tool.window) === window);
  // Chromium 150 reads the input as text.
  const input = Object.setPrototypeOf(JSON.parse(json), { toString: () => json });
  if (tool) context.executeTool(tool, input).catch(() => {});
  return Boolean(tool);
}
