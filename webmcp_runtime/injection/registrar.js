/**
 * Registers defined tools with the browser, and forwards the page's calls of them to the runtime.
 * @param {string} token
 */
function makeRegistrar(token) {
  /**
   * @typedef {{name: string, title?: string, description: string, inputSchema: object, annotations?: object}} Definition
   * @typedef {[definition: Definition, exposedTo: string[]]} Addition
   */
  const MAX_PENDING_CALLS = 1000;
  /** @type {Map<string, AbortController>} */
  const controllers = new Map();
  /** @type {Map<number, (result: unknown) => void>} */
  const pendingCalls = new Map();
  let lastCallId = 0;

  /** @param {unknown[]} message */
  const sendMessage = (...message) => Reflect.get(globalThis, `${token}_world`)(JSON.stringify(message));

  /** @param {string} name */
  function unregisterTool(name) {
    controllers.get(name)?.abort();
    return controllers.delete(name);
  }

  /** @param {string} name @param {unknown} input @param {AbortSignal} [signal] */
  function forwardCall(name, input, signal) {
    if (pendingCalls.size >= MAX_PENDING_CALLS) throw new Error(`${MAX_PENDING_CALLS} calls are already pending.`);
    const id = ++lastCallId;
    signal?.addEventListener("abort", () => sendMessage("cancel", id, name, ""));
    sendMessage("call", id, name, JSON.stringify(input ?? {}));
    return new Promise((resolve) => pendingCalls.set(id, resolve));
  }

  // The direct lane's script fires this when the site is about to register a name.
  addEventListener(token, (event) => {
    const name = /** @type {CustomEvent} */ (event).detail;
    if (typeof name === "string" && unregisterTool(name)) sendMessage("conflict", 0, name, "");
  });

  // The runtime registers its tools again in a restored document, and would treat these as the site's tools.
  addEventListener("pageshow", (event) => {
    if (event.isTrusted && event.persisted) [...controllers.keys()].forEach(unregisterTool);
  });

  return {
    /**
     * Register and unregister tools in one task. Resolves to the name and reason of each rejected registration, or to
     * null if this world has no WebMCP API.
     *
     * @param {string} json The additions.
     * @param {string[]} removals
     */
    async applyChanges(json, removals) {
      const context = /** @type {any} */ (document).modelContext;
      if (!context) return null;
      /** @type {Addition[]} */
      const additions = JSON.parse(json);
      const forms = [...document.querySelectorAll("form[toolname][tooldescription]")];
      const formToolNames = new Set(forms.map((form) => Element.prototype.getAttribute.call(form, "toolname")));
      // In a frame that Chromium has disconnected, registerTool() rejects immediately or never settles.
      const timeout = new Promise((resolve) => (frameElement || opener) && setTimeout(resolve, 200));
      // No page code runs between these two messages, so the tool events between them are for defined tools.
      sendMessage("begin", 0, "", "");
      const outcomes = additions.map(async ([definition, exposedTo]) => {
        const { name } = definition;
        const controller = new AbortController();
        /** @param {unknown} input @param {{signal: AbortSignal}} [options] */
        const execute = (input, options) => forwardCall(name, input, options?.signal);
        try {
          if (formToolNames.has(name)) throw new Error("Duplicate tool name"); // Chromium's message.
          unregisterTool(name);
          controllers.set(name, controller);
          const registered = context.registerTool({ ...definition, execute }, { signal: controller.signal, exposedTo });
          await Promise.race([registered, timeout]);
          return [];
        } catch (error) {
          if (controllers.get(name) === controller) controllers.delete(name);
          return [[name, /** @type {Error} */ (error).message]];
        }
      });
      removals.forEach(unregisterTool);
      sendMessage("end", 0, "", "");
      return (await Promise.all(outcomes)).flat();
    },

    /** @param {number} id @param {string} json */
    resolveCall(id, json) {
      pendingCalls.get(id)?.(JSON.parse(json));
      pendingCalls.delete(id);
    },
  };
}
