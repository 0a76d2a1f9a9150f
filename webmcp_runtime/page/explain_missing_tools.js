/**
 * Returns why this document cannot have tools, or null if it can. It runs in an isolated world.
 * @param {boolean} hasPolyfill The runtime installs its polyfill if the browser lacks WebMCP.
 */
async function explainMissingTools(hasPolyfill) {
  if (location.protocol === "about:") return null;
  if (!isSecureContext) {
    return "WebMCP needs a secure context, and this page is not one. Serve it over https or from localhost";
  }
  const context = /** @type {any} */ (document).modelContext;
  if (!context) {
    if (hasPolyfill) return null;
    return "this browser has WebMCP off. Use Chromium 150 or later, with --enable-features=WebMCP";
  }
  try {
    await context.getTools();
    return null;
  } catch (error) {
    return `the browser denies this page WebMCP (${/** @type {Error} */ (error).message})`;
  }
}
