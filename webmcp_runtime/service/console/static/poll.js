const RETRY_MILLISECONDS = 1000;

/**
 * Call `refresh` repeatedly, without overlap, while `element` is visible.
 * @param {HTMLElement} element @param {number} intervalMilliseconds The delay between calls.
 * @param {() => unknown} refresh @param {(error: unknown) => void} onError @param {AbortSignal} [signal]
 * @returns {() => void} A function that skips the current or the next delay.
 */
export function startPolling(element, intervalMilliseconds, refresh, onError, signal) {
  let wakeup = Promise.withResolvers();
  const requestRefresh = () => wakeup.resolve(null);
  const observer = new IntersectionObserver(requestRefresh);
  observer.observe(element);
  document.addEventListener("visibilitychange", requestRefresh, { signal });

  queueMicrotask(async () => {
    while (!signal?.aborted) {
      let delayMilliseconds = intervalMilliseconds;
      wakeup = Promise.withResolvers();
      try {
        if (!document.hidden && element.checkVisibility()) await refresh();
      } catch (error) {
        if (!signal?.aborted) onError(error);
        delayMilliseconds = Math.max(delayMilliseconds, RETRY_MILLISECONDS);
      }
      setTimeout(wakeup.resolve, delayMilliseconds);
      await wakeup.promise;
    }
    observer.disconnect();
  });
  return requestRefresh;
}
