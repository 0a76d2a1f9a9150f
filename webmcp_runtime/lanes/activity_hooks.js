/**
 * Wraps the page's scheduling functions, and reports each unit of work that they start to the tracker.
 *
 * @param {ReturnType<typeof createActivityTracker>} tracker
 * @param {WrapMethod} wrapMethod
 * @param {() => DirectRow | undefined} findRunningRow
 * @param {(callback: () => void, delayMs: number) => unknown} setTimeout The function before it was wrapped.
 */
function installActivityHooks(tracker, wrapMethod, findRunningRow, setTimeout) {
  "use strict";
  const IMMEDIATE_DELAY_MS = 4;
  const FRAME_MS = 17;
  const SUSPENSE_THROTTLE_MS = 500;
  const LONG_POLL_WAIT_MS = 250;
  const LOCK_WAIT_MS = 250;
  // These match whole path segments and parameter names, because a slug or a search term can contain any word.
  const LONG_POLL_URL = /(^|\/)(long[-_]?poll(ing)?|polling|cometd?)([/?]|$)|(^|\/)poll\/?(\?|$)|[?&]transport=(long)?poll|\/listen\/channel/i;
  // With another method, these words name an ordinary action.
  const LONG_POLL_GET_URL = /(^|\/)(poll|subscribe|listen|watch|wait)([/?]|$)|[?&](poll|watch|wait)=/i;
  const STREAM_TYPE = /event-stream|ndjson|jsonl|json-seq|stream\+json|multipart/i;
  // The last two are the data formats of React Router and React Server Components.
  const FINITE_TYPE = /json|x-script|x-component/i;

  const { scheduleWork, scheduleContinuation, enterContext, startWork, finishWork, followPromise, moveToBackground } = tracker;
  const page = /** @type {any} */ (globalThis);
  const { Request, URL, URLSearchParams, navigation } = page;

  // Timers and animation frames

  /** @param {string[]} scheduleNames @param {string[]} cancelNames @param {(callback: Function, delay: unknown) => WorkContext} recordWork */
  function trackCallbacks(scheduleNames, cancelNames, recordWork) {
    /** @type {Map<unknown, WorkContext>} */
    const workByHandle = new Map();
    for (const name of scheduleNames) {
      wrapMethod(page, name, (original, self, args) => {
        const callback = args[0];
        if (typeof callback !== "function") return original.apply(self, args);
        args[0] = function (/** @type {unknown[]} */ ...values) {
          workByHandle.delete(handle);
          startWork(work);
          // Only the first tick of an interval counts: RxJS implements each one-shot delay with an interval.
          work = tracker.createBackgroundContext();
          return callback.apply(this, values);
        };
        // This comes first, because work that is recorded for a call that throws would never finish.
        const handle = original.apply(self, args);
        let work = recordWork(callback, args[1]);
        if (tracker.isPending(work)) workByHandle.set(handle, work);
        return handle;
      });
    }
    for (const name of cancelNames) {
      wrapMethod(page, name, (original, self, args) => {
        original.apply(self, args);
        // The browser also accepts a handle that was stored as a string, for example in `dataset`.
        const handle = args[0] | 0;
        finishWork(workByHandle.get(handle));
        workByHandle.delete(handle);
      });
    }
  }

  /** @param {Function} callback @param {unknown} delay */
  function scheduleTimer(callback, delay) {
    let delayMs = Math.max(IMMEDIATE_DELAY_MS, Number(delay) || 0);
    const isImmediate = delayMs === IMMEDIATE_DELAY_MS;
    // After it shows a Suspense fallback, React's render task defers the commit with a timer for a bound function.
    const mayBeCommit = tracker.getCurrentContext()?.kind === "message" && delayMs <= SUSPENSE_THROTTLE_MS;
    if (mayBeCommit && String(callback.name).startsWith("bound ")) delayMs = Math.min(delayMs, 2 * FRAME_MS);
    return scheduleWork("timer", { delayMs, isImmediate, row: findRunningRow() });
  }

  trackCallbacks(["setTimeout", "setInterval"], ["clearTimeout", "clearInterval"], scheduleTimer);
  trackCallbacks(["requestAnimationFrame"], ["cancelAnimationFrame"], () =>
    scheduleWork("frame", { delayMs: FRAME_MS, isImmediate: true }),
  );

  wrapMethod(page.Scheduler.prototype, "postTask", (original, self, [callback, options]) => {
    if (typeof callback !== "function") return original.call(self, callback, options);
    const work = options?.delay ? scheduleTimer(callback, options.delay) : scheduleWork("message", { isImmediate: true });
    return original.call(self, () => (startWork(work), callback()), options).finally(() => finishWork(work));
  });

  wrapMethod(page.Scheduler.prototype, "yield", (original, self) =>
    followPromise(scheduleWork("message", { isImmediate: true }), original.call(self)),
  );

  // Messages

  /** For each port of a channel that the page created, the messages that it has posted and that are undelivered.
   * @type {WeakMap<MessagePort, WorkContext[]>} */
  const outboxes = new WeakMap();
  /** The latest messages of all ports. Earlier ones are no longer pending.
   * @type {WorkContext[]} */
  const recentMessages = [];
  const MAX_MESSAGE_COUNT = 1000;

  page.MessageChannel = new Proxy(page.MessageChannel, {
    construct(original, args, target) {
      const channel = Reflect.construct(original, args, target);
      const { port1, port2 } = channel;
      for (const [sender, receiver] of [[port1, port2], [port2, port1]]) {
        /** @type {WorkContext[]} */
        const outbox = [];
        outboxes.set(sender, outbox);
        // Unlike `onmessage`, a listener does not start the port.
        receiver.addEventListener("message", () => outbox.length && startWork(/** @type {WorkContext} */ (outbox.shift())));
      }
      return channel;
    },
  });
  Object.defineProperty(page.MessageChannel.prototype, "constructor", { value: page.MessageChannel });

  wrapMethod(page.MessagePort.prototype, "postMessage", (original, self, args) => {
    original.apply(self, args);
    const outbox = outboxes.get(self);
    if (!outbox) return;
    const work = scheduleWork("message", { isImmediate: true });
    // The messages for a port that was closed or transferred to a worker are never delivered here.
    if (outbox.push(work) > MAX_MESSAGE_COUNT) outbox.shift();
    if (recentMessages.push(work) > MAX_MESSAGE_COUNT) finishWork(recentMessages.shift());
  });

  // Wrapping `window.postMessage` would change the `source` of messages between frames.
  addEventListener("message", (event) => event.source === page && tracker.countWork(), true);

  // Requests

  let opaqueValueCount = 0;

  /** Return a request's method, URL or body as text. A value that cannot be compared gets a unique text.
   * @param {unknown} value */
  function formatRequestPart(value) {
    // Converting any other value to a string could throw, or run the page's code a second time.
    if (typeof value === "string" || value instanceof URL || value instanceof URLSearchParams) return `${value}`;
    return value === undefined || value === null ? "" : `#${++opaqueValueCount}`;
  }

  /** Until it responds, a long poll differs from a slow loader only in its method and URL.
   * @param {string} method @param {string} url */
  const isLongPoll = (method, url) => LONG_POLL_URL.test(url) || (/^(get)?$/i.test(method) && LONG_POLL_GET_URL.test(url));

  /** @param {unknown} method @param {unknown} url @param {unknown} body */
  function scheduleRequest(method, url, body) {
    const parts = [method, url, body].map(formatRequestPart);
    const work = scheduleWork("request", { requestKey: parts.join(" "), row: findRunningRow() });
    if (tracker.isPending(work) && isLongPoll(parts[0], parts[1])) setTimeout(() => moveToBackground(work), LONG_POLL_WAIT_MS);
    return work;
  }

  /** @param {WorkContext} work @param {(name: string) => string | null} getHeader */
  function classifyResponse(work, getHeader) {
    const type = getHeader("content-type") ?? "";
    if (STREAM_TYPE.test(type)) moveToBackground(work);
    else work.hasFiniteBody = FINITE_TYPE.test(type) || getHeader("content-length") !== null;
  }

  wrapMethod(page, "fetch", (original, self, args) => {
    const response = original.apply(self, args);
    const request = args[0] instanceof Request ? args[0] : { url: args[0] };
    const getOption = (/** @type {string} */ name) => args[1]?.[name] ?? request[name];
    const work = scheduleRequest(getOption("method"), request.url, getOption("body"));
    const isBeacon = getOption("keepalive") || getOption("mode") === "no-cors";
    if (isBeacon) moveToBackground(work);
    return followPromise(work, response, ({ headers }) => classifyResponse(work, (name) => headers.get(name)));
  });

  // HTTP clients await these around a request. For example, axios reads its XSRF token from `cookieStore`.
  const PROMISE_METHODS = {
    Response: ["json", "text", "blob", "arrayBuffer", "bytes", "formData"],
    Blob: ["text", "arrayBuffer", "bytes"],
    CookieStore: ["get", "getAll", "set", "delete"],
    CacheStorage: ["open", "match"],
    Cache: ["match", "put", "delete"],
    SubtleCrypto: ["importKey", "deriveKey", "deriveBits", "sign", "verify", "encrypt", "decrypt"],
  };
  for (const [type, names] of Object.entries(PROMISE_METHODS)) {
    for (const name of names) {
      wrapMethod(page[type]?.prototype, name, (original, self, args) => followPromise(scheduleContinuation(true), original.apply(self, args)));
    }
  }
  wrapMethod(page.ReadableStreamDefaultReader.prototype, "read", (original, self) =>
    followPromise(scheduleContinuation(Boolean(tracker.getCurrentContext()?.hasFiniteBody)), original.call(self)),
  );

  /** @type {WeakMap<XMLHttpRequest, {method: unknown, url: unknown, work?: WorkContext}>} */
  const xhrStates = new WeakMap();

  /** @this {XMLHttpRequest} */
  function onXhrStateChange() {
    const work = xhrStates.get(this)?.work;
    if (!work) return;
    if (this.readyState === this.HEADERS_RECEIVED) classifyResponse(work, (name) => this.getResponseHeader(name));
    if (this.readyState === this.DONE) startWork(work);
    else enterContext(work);
  }

  wrapMethod(page.XMLHttpRequest.prototype, "open", (original, self, args) => {
    finishWork(xhrStates.get(self)?.work);
    xhrStates.set(self, { method: args[0], url: args[1] });
    return original.apply(self, args);
  });
  // `abort` dispatches its events synchronously, and the rest of the task keeps its own context.
  wrapMethod(page.XMLHttpRequest.prototype, "abort", (original, self) => {
    const state = xhrStates.get(self);
    finishWork(state?.work);
    if (state) state.work = undefined;
    return original.call(self);
  });
  wrapMethod(page.XMLHttpRequest.prototype, "send", (original, self, args) => {
    original.apply(self, args);
    const state = xhrStates.get(self);
    // A synchronous request has already ended.
    if (!state || self.readyState !== self.OPENED) return;
    state.work = scheduleRequest(state.method, state.url, args[0]);
    self.addEventListener("readystatechange", onXhrStateChange, true);
  });

  // Storage and routing

  /** Record work that ends with the first of `eventTypes` on `target`.
   * @param {EventTarget} target @param {string[]} eventTypes */
  function trackUntilEvent(target, eventTypes) {
    const work = scheduleWork("timer", { delayMs: IMMEDIATE_DELAY_MS });
    const listeners = new AbortController();
    for (const type of eventTypes) {
      target.addEventListener(type, () => (listeners.abort(), startWork(work)), { capture: true, signal: listeners.signal });
    }
    return work;
  }

  wrapMethod(page.IDBDatabase.prototype, "transaction", (original, self, args) => {
    const transaction = original.apply(self, args);
    const work = trackUntilEvent(transaction, ["complete", "abort"]);
    transaction.addEventListener("success", () => enterContext(work), true);
    return transaction;
  });

  wrapMethod(page.IDBFactory.prototype, "open", (original, self, args) => {
    const request = original.apply(self, args);
    trackUntilEvent(request, ["success", "error", "blocked"]);
    return request;
  });

  wrapMethod(page.LockManager?.prototype, "request", (original, self, args) => {
    const callback = args.at(-1);
    if (typeof callback !== "function") return original.apply(self, args);
    const grant = scheduleContinuation(true);
    // A lock that elects a leader among tabs may never be granted.
    if (tracker.isPending(grant)) setTimeout(() => moveToBackground(grant), LOCK_WAIT_MS);
    /** @type {WorkContext | undefined} */
    let release;
    args[args.length - 1] = async (/** @type {unknown} */ lock) => {
      startWork(grant);
      try {
        return await callback(lock);
      } finally {
        release = scheduleContinuation(true);
      }
    };
    return original.apply(self, args).finally(() => (release ? startWork(release) : finishWork(grant)));
  });

  // A traversal goes through the browser process, so nothing is pending in the page until it returns.
  for (const [name, fixedOffset] of /** @type {const} */ ([["back", -1], ["forward", 1], ["go", 0]])) {
    wrapMethod(page.History.prototype, name, (original, self, args) => {
      const index = navigation.currentEntry?.index + (fixedOffset || Number(args[0]));
      if (navigation.entries()[index]) trackUntilEvent(navigation, ["currententrychange", "navigateerror"]);
      return original.apply(self, args);
    });
  }

  wrapMethod(page.Document.prototype, "startViewTransition", (original, self, args) => {
    const transition = original.apply(self, args);
    const work = scheduleContinuation(true);
    transition.updateCallbackDone.finally(() => startWork(work)).catch(() => {});
    return transition;
  });

  navigation.addEventListener("navigate", tracker.recordNavigation);
}
