/**
 * Records what the page passes to `registerTool`, and sends each definition to the runtime.
 *
 * @param {object} lane The parts of direct.js that this module uses.
 * @param {string} lane.token
 * @param {DirectLimits} lane.limits
 * @param {(value: unknown) => string} lane.stringify
 * @param {boolean} lane.isPolyfilled `document.modelContext` is the polyfill, so the browser reports no tools.
 * @param {ReturnType<typeof createActivityTracker>} lane.activity
 * @param {WrapMethod} lane.wrapMethod
 * @param {(text: string) => void} lane.sendMessage
 * @param {(id: number, kind: number, payload?: unknown) => string} lane.formatMessage
 */
function watchRegistrations(lane) {
  "use strict";
  const { token, limits, stringify, isPolyfilled, activity, wrapMethod, sendMessage, formatMessage } = lane;
  const [DEFINITION, REGISTRATION_FAILED, ACCEPTED, REMOVED, EXPECTING_TOOLS] = [6, 7, 8, 9, 12];
  const REGISTRATION_TIMEOUT_MS = 200;

  const page = /** @type {any} */ (globalThis);
  const { Promise, setTimeout } = page;
  const mayBeDisconnected = Boolean(frameElement || opener);
  // Chromium can disconnect a frame whose `modelContext` is read during its commit, so the page must read it first.
  const readContext = Object.getOwnPropertyDescriptor(Document.prototype, "modelContext")?.get;
  /** @type {any} */
  let context;

  /** An unregistered tool is kept without `execute`, so that it has the same version if it is registered again.
   * @type {Map<string, DirectTool>} */
  const tools = new Map();
  let lastVersion = 0;

  /** Send a definition that the browser is about to accept or reject. Returns the function to call if it rejects it.
   * @param {any} definition @param {any} options */
  function recordRegistration(definition, options) {
    const { name, title, description, inputSchema, outputSchema, annotations, execute } = definition;
    const signal = options?.signal;
    if (typeof name !== "string" || typeof execute !== "function") return;
    let tool = tools.get(name);
    if (tool?.execute || signal?.aborted) return;
    const exposedTo = [...(options?.exposedTo ?? [])].map((url) => new URL(url).origin);
    const json = stringify({ name, title, description, inputSchema, outputSchema, annotations, exposedTo });
    if (json.length > limits.definitionBytes) return;
    if (tool?.json !== json) tool = { name, json, version: ++lastVersion, isSlow: true };
    const current = Object.assign(tool, { execute });
    tools.set(name, current);
    activity.countWork();
    if (tools.size > 2 * limits.toolsPerFrame) {
      for (const old of tools.values()) if (!old.execute) tools.delete(old.name);
    }
    // A site's tool takes precedence, so this event unregisters a defined tool with the same name.
    dispatchEvent(new CustomEvent(token, { detail: name }));
    sendMessage(`[${current.version},${DEFINITION},${json}]`);
    let isRemoved = false;
    const removeTool = () => {
      if (isRemoved) return;
      isRemoved = true;
      current.execute = /** @type {any} */ (undefined);
      if (isPolyfilled) sendMessage(formatMessage(0, REMOVED, name));
    };
    // This runs after a rejection has been handled, and before any other task.
    if (isPolyfilled) Promise.resolve().then().then().then(() => isRemoved || sendMessage(formatMessage(0, ACCEPTED, name)));
    signal?.addEventListener("abort", removeTool, { once: true });
    return () => {
      if (!isRemoved) sendMessage(formatMessage(current.version, REGISTRATION_FAILED, name));
      removeTool();
    };
  }

  /** After a back-forward cache restore or a reconnection, the runtime lacks this document's tools. */
  function resendDefinitions() {
    if (!tools.size || readContext?.call(document) !== context) return;
    for (const tool of tools.values()) {
      if (!tool.execute) continue;
      sendMessage(`[${tool.version},${DEFINITION},${tool.json}]`);
      if (isPolyfilled) sendMessage(formatMessage(0, ACCEPTED, tool.name));
    }
  }

  /** In a frame that Chromium has disconnected, the promise of `registerTool` never settles.
   * @param {Promise<void>} registered */
  const limitRegistrationWait = (registered) => (mayBeDisconnected ? Promise.race([registered, createTimeout()]) : registered);
  const createTimeout = () => new Promise((/** @type {() => void} */ resolve) => setTimeout(resolve, REGISTRATION_TIMEOUT_MS));

  // An insecure page has no WebMCP, but the calls of its defined tools still settle.
  const prototype = isPolyfilled ? Object.getPrototypeOf(readContext?.call(document)) : readContext && page.ModelContext.prototype;

  let expectationCount = 0;
  // Chromium 156 lacks the method, and later versions send no CDP event for it.
  if (prototype) prototype.waitForToolsUntil ??= function waitForToolsUntil(/** @type {unknown} */ _promise) {};
  wrapMethod(prototype, "waitForToolsUntil", (waitForToolsUntil, self, args) => {
    const result = waitForToolsUntil.apply(self, args);
    if (!expectationCount++) sendMessage(formatMessage(0, EXPECTING_TOOLS, true));
    const onSettled = () => --expectationCount || sendMessage(formatMessage(0, EXPECTING_TOOLS, false));
    activity.trackPromise(Promise.resolve(args[0])).then(onSettled, onSettled);
    return result;
  });

  wrapMethod(prototype, "registerTool", (registerTool, self, args) => {
    /** @type {(() => void) | undefined} */
    let onFailure;
    try {
      // A frame's first page can reuse the window of its blank document, with this script in it.
      const currentContext = readContext?.call(document);
      if (currentContext !== context) tools.clear();
      context = currentContext;
      if (self === context) onFailure = recordRegistration(args[0], args[1]);
    } catch {
      // The browser will reject it too, or else the tool uses the native lane.
    }
    /** @param {unknown} error */
    function reportAndRethrow(error) {
      onFailure?.();
      throw error;
    }
    try {
      const registered = registerTool.apply(self, args);
      return registered && limitRegistrationWait(registered).catch(reportAndRethrow);
    } catch (error) {
      reportAndRethrow(error);
    }
  });

  return { tools, resendDefinitions, getModelContext: () => context };
}
