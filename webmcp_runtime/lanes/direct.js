/**
 * The page's side of the direct lane. It runs in the main world, before the page's own scripts.
 *
 * It executes the runtime's commands on the tools that registrations.js has recorded, and reports the outcomes.
 * Each message is `[id, kind, payload]`, which direct.py validates. A long string result is sent as `id"text`
 * instead, which avoids escaping and unescaping it.
 *
 * @param {string} token The name of the global function that receives the runtime's commands.
 * @param {DirectLimits} limits
 * @param {ReturnType<typeof createStringify>} stringify
 * @param {(stringify: (value: unknown) => string) => boolean} installPolyfill
 * @param {DirectModules} modules
 */
function installDirectLane(token, limits, stringify, installPolyfill, modules) {
  "use strict";
  /**
   * @typedef {[id: number, name: string, version: number, timeoutMs: number, shouldSettle: number, inputs: unknown[], leaseExpiresAt?: number]} BatchCommand
   * @typedef {{watch: number} | {id: number, since: number, hasLoadedScripts: boolean}} SettlingCommand
   */
  const [createIdleTaskWaiter, createActivityTracker, watchRegistrations, trackRunningRow, installActivityHooks] = modules;
  // The values of `MessageKind` in direct.py.
  const [VALUE, EXCEPTION, TOO_LARGE, ENDED_EARLY, ABORT_ACKNOWLEDGED, NAVIGATING] = [0, 1, 2, 3, 4, 5];
  const [ACCEPTED, SETTLING, IDLE] = [8, 10, 11];
  const SEPARATOR = "\x1e";
  const LONG_TEXT_LENGTH = 1000;
  const MAX_BATCH_MS = 100;
  const SLOW_CALL_MS = 5;
  const IDLE_TURN_COUNT = 16;
  // The microtask turns to wait before concluding that a call has scheduled no asynchronous work.
  const TURNS_BETWEEN_ROWS = 8;
  const TURNS_AFTER_LAST_ROW = 64;
  // Beyond this length, allocating one CDP message costs the renderer more than combining messages saves.
  const MAX_FLUSH_LENGTH = 50_000;
  const MAYBE_FAILURE = /^\[\d+,[12],|"isError":true|"Error \[/;

  const page = /** @type {any} */ (globalThis);
  /** @type {(text: string) => void} */
  const sendMessage = page[`${token}_push`];
  delete page[`${token}_push`];
  if (page[token]) return void page[token]('["reset"]');
  // A new tab's blank document has no tools, and no later document reuses its window.
  if (!sendMessage || (location.href === "about:blank" && window === top && !opener)) return;
  const isPolyfilled = installPolyfill(stringify);

  const { parse } = JSON;
  const { isArray } = Array;
  const { Promise, AbortController, Error, MessageChannel, MutationObserver, setTimeout, ToolActivatedEvent, ToolCancelEvent } = page;
  const { postMessage } = page.MessagePort.prototype;
  const resolved = Promise.resolve();
  const getWallTime = Date.now;
  const now = performance.now.bind(performance);

  /** @type {Map<number, DirectBatch>} */
  const batches = new Map();

  /** @param {number | string} id @param {number} kind @param {unknown} [payload] */
  const formatMessage = (id, kind, payload = null) => `[${stringify(id)},${kind},${stringify(payload)}]`;

  // These two capture `setTimeout` before it is wrapped.
  const activity = createActivityTracker(createIdleTaskWaiter());
  const lane = { token, limits, stringify, isPolyfilled, activity, wrapMethod, sendMessage, formatMessage };
  const { tools, getModelContext, resendDefinitions } = watchRegistrations(lane);
  const findRunningRow = trackRunningRow(token, batches, wrapMethod, (id, ...details) => sendMessage(formatMessage(id, NAVIGATING, details)));
  installActivityHooks(activity, wrapMethod, findRunningRow, setTimeout);

  // Reporting

  /** @type {string[]} */
  const messages = [];
  /** The resolvers of the runtime's pending CDP commands. A reply is cheaper than a binding call.
   * @type {((text: string) => void)[]} */
  const pendingReplies = [];
  let isFlushing = false;
  let isReplying = false;
  let isAwaitingTask = false;

  /** @param {string} text */
  function enqueueMessage(text) {
    messages.push(text);
    if (!isFlushing) flushMessages();
  }

  /** Send the queued messages, once all tools that only await microtasks have finished. */
  async function flushMessages() {
    isFlushing = true;
    while (messages.length) {
      // A reply is sent only when its task ends, and no binding call may overtake it.
      isAwaitingTask = isReplying;
      if (isReplying) await waitForNextTask();
      isAwaitingTask = false;
      let idleTurnCount = 0;
      do {
        const previousLength = messages.length;
        await (microtaskDrain ?? 0);
        idleTurnCount = previousLength === messages.length ? idleTurnCount + 1 : 0;
      } while (batches.size && idleTurnCount < IDLE_TURN_COUNT);
      let count = 0;
      for (let size = 0; count < messages.length && size < MAX_FLUSH_LENGTH; ) size += messages[count++].length;
      isReplying = pendingReplies.length > 0;
      (pendingReplies.pop() ?? sendMessage)(messages.splice(0, count).join(SEPARATOR));
    }
    isFlushing = false;
    releaseSpareReplies();
  }

  function releaseSpareReplies() {
    while (!isFlushing && pendingReplies.length > batches.size) pendingReplies.pop()?.("");
  }

  /** @type {Promise<void> | undefined} */
  let microtaskDrain;
  let remainingTurnCount = 0;

  /** Resolve after at least `turnCount` microtask turns. Rows that end together share the turns.
   * @param {number} turnCount */
  function drainMicrotasks(turnCount) {
    if (turnCount > remainingTurnCount) remainingTurnCount = turnCount;
    return (microtaskDrain ??= countDownTurns());
  }

  async function countDownTurns() {
    while (remainingTurnCount--) await resolved;
    remainingTurnCount = 0;
    microtaskDrain = undefined;
  }

  /** Unlike a timer, this is never clamped or throttled. */
  function waitForNextTask() {
    const { port1, port2 } = new MessageChannel();
    postMessage.call(port2, 0);
    return new Promise((/** @type {() => void} */ resolve) => (port1.onmessage = resolve)).then(() => port1.close());
  }

  /** @param {any} error */
  function describeError(error) {
    try {
      if (typeof error?.message === "string" && typeof error.name === "string") {
        return error.name === "Error" ? error.message : `${error.name}: ${error.message}`;
      }
      return (typeof error === "object" && stringify(error)) || String(error);
    } catch {
      return "it threw a value that cannot be read";
    }
  }

  /** @param {number | string} id @param {unknown} error */
  const formatException = (id, error) => formatMessage(id, EXCEPTION, describeError(error).slice(0, 4000));

  /** Return the message for a tool's result. Throws if the value has no JSON form.
   * @param {number | string} id @param {unknown} value */
  function formatResult(id, value) {
    if (typeof value === "string" && value.length > LONG_TEXT_LENGTH && typeof id === "number") {
      if (value.length <= limits.resultBytes && !value.includes(SEPARATOR)) return `${id}"${value}`;
    }
    let json;
    try {
      json = stringify(value ?? null);
    } catch (error) {
      throw new Error(`its result is not JSON: ${describeError(error)}`);
    }
    if (json === undefined) throw new Error(`its result is not JSON: it is a ${typeof value}`);
    return json.length > limits.resultBytes ? formatMessage(id, TOO_LARGE) : `[${stringify(id)},${VALUE},${json}]`;
  }

  // Execution

  /** Each runner is an async function that executes one batch at a time. Creating a named function for each batch would cost more than a call.
   * @type {((command: BatchCommand) => Promise<void>)[]} */
  const idleRunners = [];
  let runnerCount = 0;

  /** Return a runner whose function name puts its id in stack traces, where running_row.js reads it. */
  function createRunner() {
    const runnerId = ++runnerCount;
    const runnerName = `${token}_${runnerId}`;
    const { [runnerName]: executeBatch } = {
      /** @param {BatchCommand} command */
      async [runnerName]([id, name, version, timeoutMs, shouldSettle, inputs, leaseExpiresAt]) {
        /** @type {DirectBatch} */
        const batch = { id, runnerId, row: undefined, reportedCount: 0, isAborted: false, isStopping: false, shouldSettle: shouldSettle === 1 };
        batches.set(id, batch);
        const batchDeadline = inputs.length > 1 ? now() + Math.min(MAX_BATCH_MS, timeoutMs) : 0;
        for (const input of inputs) {
          // A tool that may block the thread waits until earlier results have been sent.
          if (tools.get(name)?.isSlow) await waitForNextTask();
          const tool = tools.get(name);
          if (tool?.version !== version || !tool.execute || batch.isAborted) break;
          if (leaseExpiresAt && getWallTime() > leaseExpiresAt) break;
          const navigationCount = activity.getNavigationCount();
          let text;
          try {
            text = formatResult(id, await invokeExecute(tool, input, (batch.row = { batch, name, controller: undefined })));
          } catch (error) {
            text = formatException(id, error);
          }
          batch.row = undefined;
          if (batch.isAborted) break;
          if (shouldSettle) {
            tool.lastBatchId = id;
            const workCount = activity.endCall(navigationCount);
            if (tool.schedulesAsyncWork === false) {
              await drainMicrotasks(batch.reportedCount + 1 === inputs.length ? TURNS_AFTER_LAST_ROW : TURNS_BETWEEN_ROWS);
              // A router runs a long chain of promises before it schedules anything that can be observed.
              if (activity.getNavigationCount() && !activity.hasWork(id, workCount)) await activity.waitForIdleTask();
              tool.schedulesAsyncWork ||= activity.hasWork(id, workCount);
            }
            // The result is sent before the wait, because the work may navigate or hang the page.
            if (tool.schedulesAsyncWork !== false) {
              batch.isStopping = true;
              enqueueMessage(formatMessage(id, SETTLING));
              settleRow(id, tool, workCount, MAYBE_FAILURE.test(text));
            }
          }
          enqueueMessage(text);
          // The runtime decides whether to continue after a failure or a deadline.
          if (++batch.reportedCount === inputs.length || batch.isStopping || now() > batchDeadline) break;
          if (MAYBE_FAILURE.test(text)) break;
        }
        batches.delete(id);
        if (batch.reportedCount < inputs.length) enqueueMessage(formatMessage(id, ENDED_EARLY));
        idleRunners.push(executeBatch);
      },
    };
    return executeBatch;
  }

  // Dispatching `toolactivated` is a sixth of a small call's cost, and few pages listen for it.
  let mayHaveActivationListener = document.readyState !== "loading";
  wrapMethod(EventTarget.prototype, "addEventListener", (addEventListener, self, args) => {
    if (args[0] === "toolactivated") mayHaveActivationListener = true;
    return addEventListener.apply(self, args);
  });

  /** @param {DirectTool} tool @param {unknown} input @param {DirectRow} row */
  function invokeExecute(tool, input, row) {
    const options = {
      // Creating a signal is a tenth of a small call's cost, and most tools never read it.
      get signal() {
        return (row.controller ??= new AbortController()).signal;
      },
    };
    const execute = /** @type {Function} */ (tool.execute);
    const startedAt = now();
    activity.beginBatch(row.batch.shouldSettle ? row.batch.id : 0, startedAt);
    try {
      return execute(input, options);
    } finally {
      tool.isSlow = now() - startedAt > SLOW_CALL_MS;
      const context = getModelContext();
      if (ToolActivatedEvent && (mayHaveActivationListener || context.ontoolactivated)) {
        context.dispatchEvent(new ToolActivatedEvent("toolactivated", { toolName: tool.name }));
      }
    }
  }

  /** Report when the work of the batch `since` and later ones is done.
   * @param {number} id The id of the report. @param {number} since */
  async function reportWhenIdle(id, since) {
    if (await activity.waitUntilIdle(since, limits.settleMs)) enqueueMessage(formatMessage(id, IDLE, canLoadScripts()));
  }

  /** Settle the row that has just returned, and determine `tool.schedulesAsyncWork` if it is unknown.
   * @param {number} id @param {DirectTool} tool @param {number} workCount @param {boolean} hasFailed */
  async function settleRow(id, tool, workCount, hasFailed) {
    if (tool.schedulesAsyncWork || activity.hasWork(id, workCount)) {
      tool.schedulesAsyncWork = true;
      return reportWhenIdle(id, id);
    }
    // Work that no hook observes, such as the import of a loaded module, shows in the DOM.
    const observer = new MutationObserver(() => (tool.schedulesAsyncWork = true));
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    await reportWhenIdle(id, id);
    observer.disconnect();
    if (activity.hasWork(id, workCount)) tool.schedulesAsyncWork = true;
    else if (!hasFailed) tool.schedulesAsyncWork ??= false;
  }

  /** Only a page for which this is true needs the Network domain, which slows every request. */
  const canLoadScripts = () => [...document.scripts].some(({ src, text }) => src || /\b(import|script|link)\b/.test(text));

  /** @param {SettlingCommand} command */
  function runSettlingCommand(command) {
    if ("watch" in command) return activity.beginBatch(command.watch, now());
    for (const tool of command.hasLoadedScripts ? tools.values() : []) {
      if (tool.lastBatchId === command.since) tool.schedulesAsyncWork = true;
    }
    reportWhenIdle(command.id, command.since);
  }

  /** @param {number} id */
  function abortBatch(id) {
    const batch = batches.get(id);
    if (!batch) return;
    batches.delete(id);
    batch.isAborted = true;
    if (!batch.row) return;
    const { name } = batch.row;
    enqueueMessage(formatMessage(id, ABORT_ACKNOWLEDGED));
    (batch.row.controller ??= new AbortController()).abort();
    if (ToolCancelEvent) getModelContext().dispatchEvent(new ToolCancelEvent("toolcancel", { toolName: name }));
  }

  /** After a back-forward cache restore or a reconnection, the runtime awaits none of the earlier replies. */
  function resetConnection() {
    pendingReplies.length = 0;
    resendDefinitions();
  }

  /** Execute the runtime's commands. The promise resolves to whichever messages are ready first.
   * @param {string} json */
  function receiveCommands(json) {
    /** @type {(BatchCommand | SettlingCommand | number | "reset")[]} */
    const commands = parse(json);
    isReplying = false;
    // Terminating an infinite loop discards the queued microtasks, which may include a flush.
    isFlushing &&= isAwaitingTask;
    const reply = new Promise((/** @type {(text: string) => void} */ resolve) => pendingReplies.push(resolve));
    microtaskDrain = undefined;
    for (const command of commands) {
      if (isArray(command)) (idleRunners.pop() ?? createRunner())(command);
      else if (typeof command === "number") abortBatch(command);
      else if (command === "reset") resetConnection();
      else runSettlingCommand(command);
    }
    releaseSpareReplies();
    return reply;
  }
  Object.defineProperty(page, token, { value: receiveCommands });

  /** Replace a method in a way that keeps its name and length.
   * @param {any} owner @param {string} key @param {(original: Function, self: any, args: any[]) => unknown} apply */
  function wrapMethod(owner, key, apply) {
    if (owner?.[key]) owner[key] = new Proxy(owner[key], { apply });
  }

  /** The latest `submit` event that each form responded to. The result of an earlier one is stale.
   * @type {Map<string, Event>} */
  const respondingEvents = new Map();

  // The browser alters a form's result as it does any other, so the exact result is sent first.
  wrapMethod(page.SubmitEvent.prototype, "respondWith", (respondWith, event, [response]) => {
    const name = event.target && Element.prototype.getAttribute.call(event.target, "toolname");
    if (!name || !event.agentInvoked) return respondWith.call(event, response);
    respondingEvents.set(name, event);
    sendMessage(formatMessage(name, ACCEPTED));
    const sendIfLatest = (/** @type {string} */ text) => respondingEvents.get(name) === event && sendMessage(text);
    const observedResponse = Promise.resolve(response)
      .then((/** @type {unknown} */ value) => (sendIfLatest(formatResult(name, value)), value))
      .catch((/** @type {unknown} */ error) => {
        sendIfLatest(formatException(name, error));
        throw error;
      });
    return respondWith.call(event, observedResponse);
  });
}
