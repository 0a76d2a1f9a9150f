/**
 * Determines which call the running code belongs to, and which call, if any, has requested a navigation.
 *
 * @param {string} token The prefix of the names of the functions that run rows.
 * @param {Map<number, DirectBatch>} batches
 * @param {WrapMethod} wrapMethod
 * @param {(batchId: number, rowIndex: number, url: string, isUserInitiated: boolean) => void} onNavigate
 */
function trackRunningRow(token, batches, wrapMethod, onNavigate) {
  "use strict";
  const page = /** @type {any} */ (globalThis);
  const { Error } = page;
  const RUNNER_NAME = new RegExp(`${token}_(\\d+)`);
  /** @type {DirectRow | undefined} */
  let timerRow;
  /** @type {DirectRow | undefined} */
  let submittingRow;

  /** Return the row whose code is executing now: directly, after an `await` or in a timer that it set. */
  function findCurrentRow() {
    if (timerRow || !batches.size) return timerRow;
    const limit = Error.stackTraceLimit;
    Reflect.set(Error, "stackTraceLimit", 100);
    const runnerId = Number(RUNNER_NAME.exec(new Error().stack)?.[1]);
    Reflect.set(Error, "stackTraceLimit", limit);
    return runnerId ? [...batches.values()].find((batch) => batch.runnerId === runnerId)?.row : undefined;
  }

  /** Return `row` if its `execute` has not returned yet.
   * @param {DirectRow | undefined} row */
  const keepIfRunning = (row) => (row?.batch.row === row ? row : undefined);
  const findRunningRow = () => keepIfRunning(findCurrentRow());

  wrapMethod(page, "setTimeout", (setTimeout, self, args) => {
    const callback = args[0];
    const row = typeof callback === "function" && findRunningRow();
    if (row) {
      args[0] = function (/** @type {unknown[]} */ ...values) {
        timerRow = row;
        try {
          callback.apply(this, values);
        } finally {
          timerRow = undefined;
        }
      };
    }
    return setTimeout.apply(self, args);
  });

  // A submitted form navigates in a later task, whose stack trace does not identify the call.
  addEventListener("formdata", () => (submittingRow = findCurrentRow()), true);

  page.navigation?.addEventListener("navigate", (/** @type {any} */ event) => {
    if (event.destination.sameDocument) return;
    const source = event.sourceElement;
    const isSubmission = source instanceof HTMLFormElement || source?.form;
    const batch = keepIfRunning(findCurrentRow() ?? (isSubmission ? submittingRow : undefined))?.batch;
    for (const other of batches.values()) other.isStopping = true;
    onNavigate(batch?.id ?? 0, batch?.reportedCount ?? 0, event.destination.url, event.userInitiated);
  });

  return findRunningRow;
}
