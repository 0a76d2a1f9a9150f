/**
 * Returns a function that resolves once no other task is ready to run.
 *
 * A page that is never idle starves a background task, so the wait also ends after a delay and a number of ordinary
 * tasks. The delay alone would not do: on a busy machine its timer can overtake tasks that were already ready.
 *
 * @returns {() => Promise<void>}
 */
function createIdleTaskWaiter() {
  "use strict";
  const BUSY_PAGE_DELAY_MS = 10;
  const BUSY_PAGE_TASK_COUNT = 16;
  const { Promise, scheduler, setTimeout, clearTimeout } = /** @type {any} */ (globalThis);
  const postTask = scheduler.postTask.bind(scheduler);

  return () =>
    new Promise((/** @type {() => void} */ resolve) => {
      const timer = setTimeout(async () => {
        for (let count = 0; count < BUSY_PAGE_TASK_COUNT; count++) await postTask(() => {});
        resolve();
      }, BUSY_PAGE_DELAY_MS);
      postTask(() => (clearTimeout(timer), resolve()), { priority: "background" });
    });
}
