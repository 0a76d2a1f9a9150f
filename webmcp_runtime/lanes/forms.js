/**
 * Tracks each call to a `<form toolname>` from its fill to its submission. It runs in an isolated world.
 *
 * @param {ReturnType<typeof makeFormDom>} formDom
 * @param {ReturnType<typeof makeFormFill>} formFill
 */
function makeForms(formDom, formFill) {
  /**
   * @typedef {ReturnType<typeof formDom.readValue>} FieldValue
   * @typedef {[name: string, value: FieldValue, isPassword: boolean]} Edit
   * @typedef {{outcome: string, return_value?: string, url?: string}} Submission
   * @typedef {"automatic" | "user" | "runtime"} Submitter Who submits the form once the browser has activated it.
   * @typedef {{parameterNames: string[], submitter: Submitter, maxValueLength: number}} CallOptions
   * @typedef {object} Call
   * @property {HTMLFormElement} form
   * @property {AbortController} controller Removes the call's listeners and stops its fill.
   * @property {"filling" | "activating" | "active" | "submitted" | "released"} state
   * @property {number} blockUntil When the states "activating" and "released" stop blocking submissions.
   * @property {PromiseWithResolvers<Edit[]>} edits
   * @property {PromiseWithResolvers<Submission>} submission
   * @property {() => Edit[]} listEdits
   * @property {{submitter: HTMLElement | null}} [deferredSubmission]
   * @property {Submission} [observedOutcome] An outcome that the browser does not report.
   */
  const BLOCK_TIMEOUT_MS = 1000;
  const MAX_FILL_ATTEMPTS = 3;
  const { getAttribute, removeAttribute, setAttribute, closest } = Element.prototype;

  /** The latest call to each form, by tool name.
   * @type {Map<string, Call>} */
  const calls = new Map();

  /** Fields shadow the properties of their form, so this script reads those through prototypes.
   * @param {HTMLFormElement} form */
  const getRoot = (form) => /** @type {Document | ShadowRoot} */ (Node.prototype.getRootNode.call(form));

  /** @param {unknown} node @param {string} name @returns {node is HTMLFormElement} */
  const isLiveForm = (node, name) =>
    node instanceof HTMLFormElement &&
    Reflect.get(Node.prototype, "isConnected", node) &&
    getAttribute.call(node, "toolname") === name;

  /** @param {Event} event */
  function blockEvent(event) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  /** @param {Document | ShadowRoot} root @param {string} name @returns {HTMLFormElement | undefined} */
  function findForm(root, name) {
    const form = root.querySelector(`form[toolname="${CSS.escape(name)}"]`);
    if (form) return /** @type {HTMLFormElement} */ (form);
    for (const { shadowRoot } of root.querySelectorAll("*")) {
      const nestedForm = shadowRoot && findForm(shadowRoot, name);
      if (nestedForm) return nestedForm;
    }
  }

  /** Return why the runtime cannot submit `form` with its default button, or undefined if it can.
   * @param {HTMLFormElement} form */
  function validateDefaultButton(form) {
    const button = formDom.findDefaultButton(form);
    if (!button) return "the form has no submit button";
    if (!button.matches(':disabled, [aria-disabled="true"]')) return undefined;
    const invalidFields = [...formFill.groupFields(form)].filter(([, [field]]) => !field.validity.valid);
    const details = invalidFields.map(([name, [field]]) => `${name}: ${field.validationMessage}`).join(" ");
    return `the form's submit button is disabled${details && ` (${details})`}`;
  }

  /** Return a function that lists the parameters whose values have changed since this call.
   * @param {HTMLFormElement} form @param {CallOptions} options @returns {() => Edit[]} */
  function trackEdits(form, { parameterNames, maxValueLength }) {
    /** @returns {Edit[]} */
    function readParameters() {
      const fieldsByName = formFill.groupFields(form);
      return parameterNames.map((name) => {
        const fields = fieldsByName.get(name) ?? [];
        const value = formDom.readValue(fields);
        const boundedValue = typeof value === "string" ? value.slice(0, maxValueLength) : value;
        return [name, boundedValue, fields.some(formDom.isPassword)];
      });
    }
    const initial = readParameters();
    return () =>
      readParameters().flatMap(([name, value, isPassword], index) =>
        formDom.isEqual(value, initial[index][1]) ? [] : [[name, value, isPassword || initial[index][2]]],
      );
  }

  /** Classify a `submit` event after its dispatch.
   * @param {HTMLFormElement} form @param {SubmitEvent} event @returns {Submission} */
  function classifySubmission(form, event) {
    if (event.defaultPrevented) return { outcome: "handled" };
    const method = event.submitter?.getAttribute("formmethod") ?? getAttribute.call(form, "method");
    if (method?.toLowerCase() === "dialog") {
      const dialog = /** @type {HTMLDialogElement | null} */ (closest.call(form, "dialog"));
      return dialog ? { outcome: "dialog_closed", return_value: dialog.returnValue } : { outcome: "no_navigation" };
    }
    return { outcome: formDom.classifyTarget(form, event.submitter) };
  }

  /** @param {Call} call @param {SubmitEvent} event */
  function handleSubmit(call, event) {
    const isAgentInvoked = Boolean(Reflect.get(event, "agentInvoked"));
    const isBlocking = performance.now() < call.blockUntil;
    const isPremature = call.state === "filling" || (call.state === "activating" && isBlocking && !isAgentInvoked);
    if (isPremature || (call.state === "released" && isBlocking && isAgentInvoked)) {
      blockEvent(event);
      call.deferredSubmission = { submitter: event.submitter };
    } else if (isAgentInvoked && call.state !== "released") {
      call.state = "submitted";
      call.edits.resolve(call.listEdits());
      setTimeout(() => call.submission.resolve(classifySubmission(call.form, event)));
    }
  }

  /** @param {Call} call @param {NavigateEvent} event */
  function handleNavigate(call, event) {
    if (call.state === "filling") {
      // `form.submit()` fires no `submit` event.
      event.preventDefault();
      call.deferredSubmission = { submitter: null };
    } else if (call.state === "submitted") {
      const recordUrl = () => (call.observedOutcome = { outcome: "same_document", url: location.href });
      navigation.addEventListener("currententrychange", recordUrl, { signal: call.controller.signal, once: true });
    }
  }

  /** The page replaced the form after its fill, so the browser has invoked a form that lacks the input.
   * @param {Call} call */
  function reportReplacement(call) {
    call.observedOutcome = { outcome: "replaced" };
    call.submission.resolve(call.observedOutcome);
  }

  /** @param {Call} call @param {string} name @param {Submitter} submitter */
  async function handleActivation(call, name, submitter) {
    if (call.state !== "activating") return;
    if (!isLiveForm(call.form, name)) return reportReplacement(call);
    call.state = "active";
    await formDom.waitForCommit();
    if (call.state !== "active" || call.controller.signal.aborted) return;
    if (submitter === "automatic") {
      call.submission.resolve({ outcome: "blocked" });
    } else if (submitter === "runtime") {
      formDom.findDefaultButton(call.form)?.click();
    } else if (call.deferredSubmission) {
      const button = call.deferredSubmission.submitter;
      HTMLFormElement.prototype.requestSubmit.call(call.form, button?.isConnected ? button : null);
    }
  }

  /** @param {string} name @param {HTMLFormElement} form @param {Submitter} submitter */
  function startCall(name, form, submitter) {
    /** @type {Call} */
    const call = {
      form,
      controller: new AbortController(),
      state: "filling",
      blockUntil: 0,
      edits: Promise.withResolvers(),
      submission: Promise.withResolvers(),
      listEdits: () => [],
    };
    calls.set(name, call);
    /** @param {EventTarget | undefined} target @param {string} type @param {(event: any) => unknown} listener */
    const addListener = (target, type, listener) =>
      target?.addEventListener(type, (event) => event.isTrusted && listener(event), {
        capture: true,
        signal: call.controller.signal,
      });
    const root = getRoot(form);
    const eventRoot = root === document ? window : root;
    addListener(eventRoot, "submit", (event) => {
      if (event.target === form) {
        handleSubmit(call, event);
      } else if (call.state === "activating" && event.agentInvoked && isLiveForm(event.target, name)) {
        blockEvent(event);
        reportReplacement(call);
      }
    });
    addListener(eventRoot, "reset", (event) => {
      if (event.target !== form) return;
      formFill.clearWrites(form);
      if (call.state === "filling") call.controller.abort("reset");
    });
    addListener(navigation, "navigate", (event) => {
      if (event.sourceElement === form || event.sourceElement?.form === form) handleNavigate(call, event);
    });
    addListener(window, "securitypolicyviolation", (event) => {
      const isEnforced = event.effectiveDirective === "form-action" && event.disposition === "enforce";
      if (isEnforced) call.observedOutcome = { outcome: "blocked" };
    });
    // Chromium 150 fires this event on the window.
    for (const target of [Reflect.get(document, "modelContext"), window]) {
      addListener(target, "toolactivated", (event) => event.toolName === name && handleActivation(call, name, submitter));
    }
    return call;
  }

  /** @param {string} name */
  function endCall(name) {
    const call = calls.get(name);
    calls.delete(name);
    call?.controller.abort();
    call?.edits.resolve([]);
    call?.submission.resolve({ outcome: "handled" });
  }

  /**
   * Start a call and write its input. Resolves to an error, or to the parameters that have no native field.
   *
   * @param {string} name @param {string} inputJson @param {CallOptions} options @param {HTMLFormElement | null} node
   * @returns {Promise<{code?: string, reason?: string, unwritten?: string[]}>}
   */
  async function prepareCall(name, inputJson, options, node, attemptCount = 1) {
    endCall(name);
    const form = isLiveForm(node, name) ? node : findForm(document, name);
    if (!form) return { code: attemptCount === 1 ? "missing" : "replaced" };
    const call = startCall(name, form, options.submitter);
    const { signal } = call.controller;
    const fieldsByName = formFill.groupFields(form);
    const entries = Object.entries(JSON.parse(inputJson));
    const errors = await formFill.fillForm(form, new Map(entries.filter(([key]) => fieldsByName.has(key))), signal);
    if (signal.aborted) return { code: "cancelled", reason: "the page reset the form" };
    if (!isLiveForm(form, name)) {
      if (attemptCount === MAX_FILL_ATTEMPTS) return { code: "replaced" };
      return prepareCall(name, inputJson, options, null, attemptCount + 1);
    }
    if (errors.length) return { code: "invalid_input", reason: errors.join("; ") };
    const buttonError = options.submitter === "runtime" && validateDefaultButton(form);
    if (buttonError) return { code: "unavailable", reason: `submit=True was given, but ${buttonError}` };
    if (options.submitter === "user") call.listEdits = trackEdits(form, options);
    call.state = "activating";
    call.blockUntil = performance.now() + BLOCK_TIMEOUT_MS;
    return { unwritten: entries.map(([key]) => key).filter((key) => !fieldsByName.has(key)) };
  }

  return {
    endCall,
    prepareCall,

    /** Resolves during the `submit` event, before a navigation can discard the reply.
     * @param {string} name */
    waitForEdits: (name) => calls.get(name)?.edits.promise ?? [],

    /** @param {string} name */
    waitForSubmission: (name) => calls.get(name)?.submission.promise ?? { outcome: "handled" },

    /** @param {string} name */
    getObservedOutcome: (name) => calls.get(name)?.observedOutcome ?? null,

    /** Block the submission of an aborted call until the browser has cancelled it. Returns false if it is too late.
     * @param {string} name */
    releaseCall(name) {
      const call = calls.get(name);
      if (!call) return true;
      if (call.state === "submitted") return false;
      call.state = "released";
      call.blockUntil = performance.now() + BLOCK_TIMEOUT_MS;
      return true;
    },

    /** Register the form again, so that the browser discards the pending `respondWith` promise.
     * @param {string} name */
    async reregisterForm(name) {
      const form = calls.get(name)?.form;
      if (!isLiveForm(form, name)) return;
      removeAttribute.call(form, "toolname");
      setAttribute.call(form, "toolname", name);
      await formDom.waitForCommit();
    },
  };
}
