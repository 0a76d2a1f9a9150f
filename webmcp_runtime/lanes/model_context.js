/**
 * Defines WebMCP's interfaces for a browser that lacks them, as Chrome 160 has them, without forms or other frames.
 *
 * @param {(value: unknown) => string} stringify
 * @returns {new () => EventTarget} The `ModelContext` class.
 */
function defineModelContext(stringify) {
  "use strict";
  /**
   * @typedef {{name: string, title: string, description: string, annotations: Record<string, boolean> | null,
   *   inputSchema: string, outputSchema: string, execute: Function}} Registration The schemas are JSON text.
   */
  const HINTS = ["consequentialHint", "debugging", "readOnlyHint", "untrustedContentHint"];
  const LOOPBACK_HOST = /^(127(\.\d+){3}|\[::1\]|(.+\.)?localhost\.?)$/;
  const { setTimeout, Promise, origin } = globalThis;
  const { parse } = JSON;

  /** @param {unknown} value @returns {value is object} */
  const isObject = (value) => Object(value) === value;

  /** Convert a WebIDL dictionary, for which null and undefined are empty.
   * @param {unknown} value @param {string} label @returns {Record<string, any>} */
  function readDictionary(value, label) {
    if (!isObject(value ?? {})) throw new TypeError(`${label} must be an object.`);
    return value ?? {};
  }

  /** @param {unknown} value @param {string} label */
  function readString(value, label) {
    if (value === undefined) throw new TypeError(`${label} is required.`);
    return `${value}`;
  }

  /** @param {unknown} signal */
  function readSignal(signal) {
    // Unlike instanceof, the getter accepts a signal from another frame. It throws TypeError for other values.
    if (signal !== undefined) Reflect.get(AbortSignal.prototype, "aborted", signal);
    return /** @type {AbortSignal | undefined} */ (signal);
  }

  /** @param {any} value @param {string} label @returns {string[]} */
  function readStrings(value = [], label) {
    if (!isObject(value)) throw new TypeError(`${label} must be an array.`);
    return [.../** @type {unknown[]} */ (value)].map((item) => `${item}`);
  }

  /** @param {string[]} urls @param {string} label */
  function requireSecureOrigins(urls, label) {
    for (const text of urls) {
      const url = URL.parse(text.replace(/^blob:/, ""));
      const isLoopback = url?.origin !== "null" && LOOPBACK_HOST.test(url?.hostname ?? "");
      if (!isLoopback && !["https:", "wss:", "file:"].includes(url?.protocol ?? "")) {
        throw new DOMException(`${label} must list only secure origins, got "${text}".`, "SecurityError");
      }
    }
  }

  /** @param {unknown} value @param {string} label */
  function serializeObject(value, label) {
    const json = isObject(value) ? stringify(value) : undefined;
    if (json === undefined) throw new TypeError(`${label} must be an object that has a JSON representation.`);
    return json;
  }

  /** @param {unknown} value */
  const serializeResult = (value) => (isObject(value) ? `${stringify(value)}` : `${value}`) || "Operation succeeded";

  class ToolEvent extends Event {
    #toolName;

    /** @param {string} type @param {EventInit & {toolName?: string}} [options] */
    constructor(type, options) {
      super(type, options);
      this.#toolName = `${options?.toolName ?? ""}`;
    }

    get toolName() {
      return this.#toolName;
    }
  }
  class ToolActivatedEvent extends ToolEvent {}
  class ToolCancelEvent extends ToolEvent {}

  class ModelContext extends EventTarget {
    /** @type {Map<string, Registration>} */
    #registrations = new Map();
    /** The registration that each object from `getTools` represents.
     * @type {WeakMap<object, Registration>} */
    #registrationsByTool = new WeakMap();
    /** @type {Map<string, Function | null>} */
    #handlers = new Map();

    static {
      for (const type of ["toolchange", "toolactivated", "toolcancel"]) {
        Object.defineProperty(this.prototype, `on${type}`, {
          configurable: true,
          enumerable: true,
          /** @this {ModelContext} */
          get() {
            return this.#handlers.get(type) ?? null;
          },
          /** @this {ModelContext} */
          set(handler) {
            if (!this.#handlers.has(type)) this.addEventListener(type, (event) => this.#handlers.get(type)?.call(this, event));
            this.#handlers.set(type, typeof handler === "function" ? handler : null);
          },
        });
      }
    }

    #queueChangeEvent() {
      setTimeout(() => this.dispatchEvent(new Event("toolchange")));
    }

    /** @param {unknown} tool @param {unknown} [options] */
    async registerTool(tool, options) {
      const members = readDictionary(tool, "tool");
      const { annotations, execute, inputSchema, outputSchema, title = "" } = members;
      const name = readString(members.name, "name");
      const description = readString(members.description, "description");
      const hints = annotations === undefined ? null : readDictionary(annotations, "annotations");
      if (typeof execute !== "function") throw new TypeError("execute must be a function.");
      const { signal: givenSignal, exposedTo } = readDictionary(options, "options");
      const signal = readSignal(givenSignal);
      const origins = readStrings(exposedTo, "exposedTo");
      /** @type {Registration} */
      const registration = {
        name,
        title: `${title}`,
        description,
        annotations: hints && Object.fromEntries(HINTS.map((hint) => [hint, Boolean(hints[hint])])),
        inputSchema: inputSchema === undefined ? "null" : serializeObject(inputSchema, "inputSchema"),
        outputSchema: outputSchema === undefined ? "null" : serializeObject(outputSchema, "outputSchema"),
        execute,
      };
      if (this.#registrations.has(name)) throw new DOMException("Duplicate tool name", "InvalidStateError");
      if (!/^[\w.-]{1,128}$/.test(name)) throw new DOMException("Invalid tool name", "InvalidStateError");
      if (!description) throw new DOMException("Description is required", "InvalidStateError");
      signal?.throwIfAborted();
      requireSecureOrigins(origins, "exposedTo");

      this.#registrations.set(name, registration);
      this.#queueChangeEvent();
      signal?.addEventListener("abort", () => {
        this.#registrations.delete(name);
        this.#queueChangeEvent();
      }, { once: true });
      // The browser rejects a registration that is aborted before its promise resolves.
      await undefined;
      signal?.throwIfAborted();
    }

    /** @param {unknown} [options] */
    async getTools(options) {
      requireSecureOrigins(readStrings(readDictionary(options, "options").fromOrigins, "fromOrigins"), "fromOrigins");
      const registrations = [...this.#registrations.values()].sort((left, right) => (left.name < right.name ? -1 : 1));
      return registrations.map((registration) => {
        const { name, title, description, annotations } = registration;
        const tool = {
          name,
          title,
          description,
          inputSchema: parse(registration.inputSchema),
          outputSchema: parse(registration.outputSchema),
          annotations: annotations && { ...annotations },
          origin,
          source: window,
          // Pages that target Chrome before 160 read `source` under this name.
          window,
        };
        this.#registrationsByTool.set(tool, registration);
        return tool;
      });
    }

    /** @param {object} tool @param {unknown} [input] @param {unknown} [options] */
    async executeTool(tool, input = {}, options) {
      const registration = this.#registrationsByTool.get(tool);
      if (!registration) throw new TypeError("tool must be an object that getTools() returned.");
      const signal = readSignal(readDictionary(options, "options").signal);
      const parsedInput = parse(serializeObject(input, "input"));
      signal?.throwIfAborted();
      const { name: toolName, execute } = registration;
      if (this.#registrations.get(toolName) !== registration) {
        throw new DOMException(`The registration of ${toolName} no longer exists.`, "NotFoundError");
      }
      if (!isObject(parsedInput)) throw new DOMException("input must serialize to a JSON object.", "DataError");

      const controller = new AbortController();
      const { promise, resolve, reject } = Promise.withResolvers();
      const cancelCall = () => {
        reject(signal?.reason);
        controller.abort();
        this.dispatchEvent(new ToolCancelEvent("toolcancel", { toolName }));
      };
      signal?.addEventListener("abort", cancelCall, { once: true });
      (async () => serializeResult(await execute(parsedInput, { signal: controller.signal })))().then(resolve, (error) => {
        // As in the browser, only the console gets the tool's own error.
        if (!controller.signal.aborted) console.error(`The tool ${toolName} failed:`, error);
        reject(new DOMException(`The tool ${toolName} failed.`, "OperationError"));
      });
      this.dispatchEvent(new ToolActivatedEvent("toolactivated", { toolName }));
      try {
        return await promise;
      } finally {
        signal?.removeEventListener("abort", cancelCall);
      }
    }
  }

  for (const [name, value] of Object.entries({ ModelContext, ToolActivatedEvent, ToolCancelEvent })) {
    Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
  }
  return ModelContext;
}
