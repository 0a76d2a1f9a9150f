/**
 * Returns the text of this document's JSON-LD blocks, once it is parsed. It runs in an isolated world.
 * @param {number} maxLength If the total length exceeds this, the result is null.
 * @param {number | null} parserTimeoutMs After this, the blocks that have been parsed so far are read.
 */
async function readJsonLd(maxLength, parserTimeoutMs) {
  if (document.readyState === "loading") {
    await new Promise((resolve) => {
      document.addEventListener("readystatechange", resolve, { once: true });
      if (parserTimeoutMs !== null) setTimeout(resolve, parserTimeoutMs);
    });
  }
  // The browser's response to a native call is sent when parsing ends, and must arrive first.
  await new Promise((resolve) => setTimeout(resolve));
  const blocks = [...document.querySelectorAll('script[type="application/ld+json" i]')];
  const texts = blocks.map((block) => block.textContent ?? "");
  return texts.reduce((size, text) => size + text.length, 0) > maxLength ? null : texts;
}
