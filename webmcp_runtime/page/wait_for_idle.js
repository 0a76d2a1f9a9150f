/**
 * Resolves once the page has run its ready tasks and zero-delay timers without changing the DOM. It runs in an
 * isolated world, which cannot observe what the page has scheduled.
 *
 * @param {() => Promise<void>} waitForIdleTask
 */
async function waitForIdle(waitForIdleTask) {
  const MAX_ROUND_COUNT = 5;
  let hasMutated = true;
  const observer = new MutationObserver(() => (hasMutated = true));
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  for (let round = 0; hasMutated && round < MAX_ROUND_COUNT; round++) {
    hasMutated = false;
    await waitForIdleTask();
  }
  observer.disconnect();
  // axios reads `cookieStore` before it sends a request. Reads complete in order, so this one ends after the page's.
  if (globalThis.cookieStore && document.querySelector("script[src]")) {
    await cookieStore.get("_").catch(() => {});
    await waitForIdleTask();
  }
}
