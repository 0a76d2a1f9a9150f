/**
 * Adds the missing WebMCP interfaces to a secure page, before the page's own scripts run: `document.modelContext`
 * in a browser that lacks it, and the legacy `navigator.modelContext`.
 *
 * @param {() => new () => EventTarget} defineInterfaces Defines and returns the `ModelContext` class.
 * @returns {boolean} Whether `document.modelContext` is the polyfill, whose tools the browser does not report.
 */
function installPolyfill(defineInterfaces) {
  "use strict";
  if (!isSecureContext) return false;
  const isPolyfilled = !("modelContext" in document);

  /** @param {object} owner @param {() => unknown} createContext Called at the first use in each of the window's documents. */
  function defineContextGetter(owner, createContext) {
    /** @type {WeakMap<Document, unknown>} */
    const contexts = new WeakMap();
    const get = () => contexts.get(document) ?? contexts.set(document, createContext()).get(document);
    Object.defineProperty(owner, "modelContext", { get, set() {}, configurable: true, enumerable: true });
  }

  if (isPolyfilled) {
    const ModelContext = defineInterfaces();
    defineContextGetter(Document.prototype, () => new ModelContext());
  }
  // A site's own polyfill may replace this getter with one that reads `navigator.modelContext`.
  const readContext = Object.getOwnPropertyDescriptor(Document.prototype, "modelContext")?.get;

  /** Return a copy of `tool` whose `execute` also gets the legacy API's `requestUserInteraction`.
   * @param {any} tool */
  function addClientArgument(tool) {
    const { name, title, description, inputSchema, outputSchema, annotations, execute } = tool;
    if (typeof execute !== "function") return tool;
    /** @param {unknown} input @param {{signal?: AbortSignal}} [options] */
    const executeWithClient = (input, options) =>
      execute(input, {
        // The direct lane creates the signal on first use.
        get signal() {
          return options?.signal;
        },
        requestUserInteraction: async (/** @type {() => unknown} */ callback) => await callback(),
      });
    // The spread omits members that `tool` inherits, for example from a class.
    return { ...tool, name, title, description, inputSchema, outputSchema, annotations, execute: executeWithClient };
  }

  function createLegacyContext() {
    const context = readContext?.call(document);
    /** @type {Map<string, AbortController>} */
    const controllers = new Map();
    /** @type {Record<string | symbol, Function>} */
    const legacyMethods = {
      /** @param {any} tool @param {{signal?: AbortSignal}} [options] */
      registerTool(tool, options) {
        const controller = controllers.get(tool.name) ?? new AbortController();
        controllers.set(tool.name, controller);
        const signal = options?.signal ? AbortSignal.any([options.signal, controller.signal]) : controller.signal;
        const registered = Promise.resolve(context.registerTool(addClientArgument(tool), { ...options, signal }));
        return Object.assign(registered, { unregister: () => legacyMethods.unregisterTool(tool.name) });
      },
      /** @param {string} name */
      unregisterTool(name) {
        controllers.get(name)?.abort();
        controllers.delete(name);
      },
      clearContext: () => [...controllers.keys()].forEach((name) => legacyMethods.unregisterTool(name)),
      /** @param {{tools?: any[]}} [provided] */
      provideContext(provided) {
        legacyMethods.clearContext();
        for (const tool of provided?.tools ?? []) legacyMethods.registerTool(tool);
      },
    };
    /** @param {any} target @param {string | symbol} key */
    const get = (target, key) => {
      const member = Object.hasOwn(legacyMethods, key) ? legacyMethods[key] : target[key];
      return typeof member === "function" ? member.bind(target) : member;
    };
    return new Proxy(context, { get, set: (target, key, value) => Reflect.set(target, key, value) });
  }

  // Chromium 150 has its own `navigator.modelContext`, without the legacy methods.
  defineContextGetter(Navigator.prototype, createLegacyContext);
  return isPolyfilled;
}
