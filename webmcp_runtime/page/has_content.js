/** Returns whether the document's body has rendered text or a control. It runs in an isolated world. */
function hasContent() {
  const { body } = document;
  return Boolean(body?.innerText.trim() || body?.querySelector("a[href], button, input:not([type=hidden]), select, textarea"));
}
