/**
 * Tracks the asynchronous work that a call schedules in the page, so that the call can wait for it.
 *
 * JavaScript does not report which call caused a task, so activity_hooks.js wraps the scheduling functions.
 * Each unit of work inherits a context from the task that scheduled it. The context's `epoch` is the id of the latest
 * batch when its causal chain began, and a batch waits for pending work whose `epoch` is at least its own id. Work that
 * began before the call is therefore ignored. A chain that proves to be a loop, and all work after a long timer or in a
 * stream, gets the `epoch` BACKGROUND.
 *
 * @param {() => Promise<void>} waitForIdleTask
 */
function createActivityTracker(waitForIdleTask) {
  "use strict";
  const BACKGROUND = 0;
  const PAGE_LOAD = 1;
  // React renders in slices of 5 ms with one message each, so 200 messages are a second of rendering.
  const MAX_REPEAT_COUNTS = { message: 200, timer: 25, frame: 4, request: Infinity };
  const MAX_REQUEST_COUNT = 6;
  // A layout's loader and a route's loader often request the same URL.
  const MAX_SAME_REQUEST_COUNT = 2;
  const MAX_DELAY_MS = 100;
  const FRAME_TIMEOUT_MS = 500;
  const PRECISE_TRACKING_MS = 10_000;

  const page = /** @type {any} */ (globalThis);
  const { Promise, DOMException, MessageEvent, SyntaxError, TypeError, setTimeout } = page;
  const postTask = page.scheduler.postTask.bind(page.scheduler);
  const now = performance.now.bind(performance);
  const readEvent = Object.getOwnPropertyDescriptor(page, "event")?.get?.bind(page);

  /** @type {Set<WorkContext>} */
  const pending = new Set();
  /** @type {(() => void)[]} */
  let waiters = [];
  /** @type {WorkContext | undefined} */
  let current;
  /** The event during whose dispatch a call last started or returned. The rest of that dispatch belongs to the call.
   * @type {Event | undefined} */
  let callEvent;
  let epoch = PAGE_LOAD;
  let isResetScheduled = false;
  let preciseUntil = now() + PRECISE_TRACKING_MS;
  let workCount = 0;
  let navigationCount = 0;
  let isRenderingPaused = false;

  /** @param {number} epoch @returns {WorkContext} */
  const createContext = (epoch) => ({ epoch, delayMs: 0, requestCount: 0, sameRequestCount: 0, repeatCount: 0 });

  /** @param {DirectRow} row */
  const createRowContext = (row) => createContext(row.batch.shouldSettle ? epoch : BACKGROUND);

  /** Return whether `work` belongs to a call that has not returned, and so delays no other call.
   * @param {WorkContext} work */
  const isRunning = ({ row }) => row !== undefined && row.batch.row === row;

  /** Return the context of the running task. A task of unknown cause is attributed to the latest call. */
  function getContext() {
    if (current) return current;
    const event = readEvent?.();
    return createContext(event && event !== callEvent && isPushed(event) ? BACKGROUND : epoch);
  }

  /** Return whether `event` comes from an animation, a server, a worker or another frame.
   * @param {any} event */
  const isPushed = (event) => (event instanceof MessageEvent ? event.source !== page : /^animation/.test(event.type));

  function resetContext() {
    current = undefined;
    isResetScheduled = false;
  }

  /** Make `context` current until the end of this task, including its microtasks.
   * @param {WorkContext} context */
  function enterContext(context) {
    current = context.row && isRunning(context) ? { ...context, ...createRowContext(context.row) } : context;
    // An idle tab does not pay for the extra task. The next call resets the context itself.
    if (!isResetScheduled && now() < preciseUntil) {
      isResetScheduled = true;
      postTask(resetContext, { priority: "user-blocking" });
    }
  }

  /** Record a unit of work that the running task schedules, and return its context.
   * @param {WorkKind} kind @param {{delayMs?: number, requestKey?: string, isImmediate?: boolean, row?: DirectRow}} details */
  function scheduleWork(kind, { delayMs = 0, requestKey, isImmediate, row }) {
    const parent = row ? createRowContext(row) : getContext();
    /** @type {WorkContext} */
    const work = {
      epoch: parent.epoch,
      delayMs: parent.delayMs + delayMs,
      requestCount: parent.requestCount + (requestKey ? 1 : 0),
      requestKey: requestKey ?? parent.requestKey,
      sameRequestCount: requestKey && requestKey !== parent.requestKey ? 1 : parent.sameRequestCount + (requestKey ? 1 : 0),
      kind,
      repeatCount: parent.kind === kind ? parent.repeatCount + 1 : 1,
      isImmediate,
      row,
    };
    const isLoop = work.repeatCount > MAX_REPEAT_COUNTS[kind];
    const isPolling = work.sameRequestCount > MAX_SAME_REQUEST_COUNT || work.requestCount > MAX_REQUEST_COUNT;
    if (isLoop || isPolling || work.delayMs > MAX_DELAY_MS) work.epoch = BACKGROUND;
    if (work.epoch === epoch && !isRunning(work)) workCount++;
    const canRun = kind !== "frame" || !isRenderingPaused;
    if (canRun && (work.epoch !== BACKGROUND || (isImmediate && !isLoop))) pending.add(work);
    return work;
  }

  /** @param {WorkContext | undefined} work */
  function finishWork(work) {
    if (!work || !pending.delete(work) || !waiters.length) return;
    const finished = waiters;
    waiters = [];
    for (const wake of finished) wake();
  }

  /** Enter the context of `work`, whose callback is about to run.
   * @param {WorkContext} work */
  function startWork(work) {
    if (work.kind === "frame") isRenderingPaused = false;
    enterContext(work);
    finishWork(work);
  }

  /** Return whether `error` may be the reason of an `abort()` call, which can be any value.
   * @param {any} error */
  function mayBeAbortReason(error) {
    if (error instanceof DOMException) return error.name !== "TimeoutError";
    return !(error instanceof TypeError || error instanceof SyntaxError);
  }

  /** Return a promise that follows `promise`, and whose reactions run in the context `work`.
   * @param {WorkContext} work @param {any} promise @param {(value: any) => void} [onValue] */
  const followPromise = (work, promise, onValue) =>
    promise.then(
      (/** @type {unknown} */ value) => (onValue?.(value), startWork(work), value),
      (/** @type {unknown} */ error) => {
        // An abort rejects in the task that requested it, and the rest of that task keeps its own context.
        if (mayBeAbortReason(error)) finishWork(work);
        else startWork(work);
        throw error;
      },
    );

  /** @param {WorkContext} work */
  function moveToBackground(work) {
    work.epoch = BACKGROUND;
    finishWork(work);
  }

  /** Record work that continues the running task's chain after a wait of unknown length.
   * @param {boolean} isFinite */
  function scheduleContinuation(isFinite) {
    const parent = getContext();
    const work = { ...parent, epoch: isFinite ? parent.epoch : BACKGROUND, isImmediate: false, repeatCount: 0 };
    work.kind = "request";
    if (work.epoch !== BACKGROUND) pending.add(work);
    return work;
  }

  /** Stop waiting for frames if `frame` does not run soon. A hidden cross-origin document renders none.
   * @param {WorkContext} frame */
  const limitFrameWait = (frame) =>
    setTimeout(() => {
      if (!pending.has(frame)) return;
      isRenderingPaused = true;
      [...pending].filter((work) => work.kind === "frame").forEach(finishWork);
    }, FRAME_TIMEOUT_MS);

  /** @param {WorkContext} work @param {number} since */
  const isAwaited = (work, since) => work.epoch >= since && !isRunning(work);

  /** @param {number} since */
  const listAwaited = (since) => [...pending].filter((work) => isAwaited(work, since));

  /** A framework schedules no second render while one is pending, so a call waits for the pending one. */
  function adoptImmediateWork() {
    for (const work of pending) {
      if (work.isImmediate && work.epoch < epoch) {
        Object.assign(work, { epoch, delayMs: 0, requestCount: 0, sameRequestCount: 0 });
      }
    }
  }

  return {
    // For activity_hooks.js
    scheduleWork,
    scheduleContinuation,
    enterContext,
    startWork,
    finishWork,
    followPromise,
    moveToBackground,
    createBackgroundContext: () => createContext(BACKGROUND),
    getCurrentContext: () => current,

    /** @param {WorkContext} work */
    isPending: (work) => pending.has(work),

    /** Record an effect that is not scheduled work, such as a registration or a message to the window. */
    countWork: () => void workCount++,

    recordNavigation() {
      navigationCount++;
      workCount++;
    },

    // For direct.js
    waitForIdleTask,
    getNavigationCount: () => navigationCount,

    /** Attribute new work to the batch `id`.
     * @param {number} id @param {number} time The value of `performance.now()`. */
    beginBatch(id, time) {
      if (id > epoch) epoch = id;
      current = undefined;
      callEvent = readEvent?.();
      preciseUntil = time + PRECISE_TRACKING_MS;
    },

    /** Attribute the rest of this task to the call that has just returned. Return the value for `hasWork`.
     * @param {number} navigationCountAtStart */
    endCall(navigationCountAtStart) {
      current = undefined;
      callEvent = readEvent?.();
      // A navigation during the call counts as left work, because catalogs follow it asynchronously.
      return navigationCount === navigationCountAtStart ? workCount : -1;
    },

    /** Have the current call wait for `promise`.
     * @param {Promise<unknown>} promise */
    trackPromise: (promise) => followPromise(scheduleContinuation(true), promise),

    /** Return whether the batch `since` has pending work, or any work was scheduled after `endCall`.
     * @param {number} since @param {number} countAtEnd */
    hasWork(since, countAtEnd) {
      if (workCount !== countAtEnd) return true;
      if (!pending.size) return false;
      adoptImmediateWork();
      return listAwaited(since).length > 0;
    },

    /** Wait for the work of the batch `since` and later ones. Resolve to false if `timeoutMs` expires first.
     * @param {number} since @param {number} timeoutMs */
    async waitUntilIdle(since, timeoutMs) {
      const deadline = now() + timeoutMs;
      preciseUntil = deadline + PRECISE_TRACKING_MS;
      adoptImmediateWork();
      while (now() < deadline) {
        const messages = [...pending].filter((work) => work.kind === "message");
        await waitForIdleTask();
        // A message that is still undelivered went to a port that is closed, transferred or not started.
        messages.forEach(finishWork);
        const awaited = listAwaited(since);
        if (!awaited.length) return true;
        const frame = awaited.find((work) => work.kind === "frame");
        if (frame) limitFrameWait(frame);
        if (awaited.every((work) => work.kind !== "message")) {
          await new Promise((/** @type {() => void} */ wake) => waiters.push(wake));
        }
      }
      return false;
    },
  };
}
