/**
 * Returns this frame's tools as JSON text, with the members that CDP omits or corrupts. It runs in an isolated world.
 *
 * @param {string[] | null} names The names to list, or null for all.
 * @param {number} maxLength A longer definition is omitted.
 */
async function listTools(names, maxLength) {
  const nameFilter = names && new Set(names);
  const autosubmitByName = new Map(
    [...document.querySelectorAll("form[toolname]")].map((form) => [
      Element.prototype.getAttribute.call(form, "toolname"),
      Element.prototype.hasAttribute.call(form, "toolautosubmit"),
    ]),
  );
  // `getTools` never resolves in a frame that Chromium has disconnected. The second timer allows for a long task.
  const timeout = new Promise((resolve) => (frameElement || opener) && setTimeout(() => setTimeout(resolve, 500, []), 1500));
  /** @type {any[]} */
  const tools = await Promise.race([/** @type {any} */ (document).modelContext.getTools(), timeout]);
  // Chrome 160 renamed `window` to `source`.
  return tools
    .filter((tool) => (tool.source ?? tool.window) === window && (!nameFilter || nameFilter.has(tool.name)))
    .map(({ name, title, description, inputSchema, annotations }) =>
      JSON.stringify({
        name,
        title: title || null,
        description,
        // Chromium 150 gives the schema as text.
        inputSchema: typeof inputSchema === "string" ? JSON.parse(inputSchema || "null") : inputSchema,
        annotations,
        autosubmit: autosubmitByName.get(name),
      }),
    )
    .filter((text) => text.length <= maxLength);
}
