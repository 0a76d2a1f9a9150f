/**
 * Waits for the user to activate a control, and blocks the page's own ways to submit the control's form meanwhile.
 * Its listeners are added before the page's scripts run, in a world that those scripts cannot reach.
 */
function makeConfirmation() {
  /**
   * @typedef {object} PendingCall The state of one call that requires confirmation.
   * @property {string} id
   * @property {"filling" | "waiting" | "confirmed" | "executing" | "declined"} state
   * @property {Element[]} elements
   * @property {string | null} selector
   * @property {MutationObserver} observer
   * @property {boolean} isPressed A trusted key or pointer event on the control precedes the next click.
   * @property {boolean} isPointerDown
   * @property {boolean} hasDomChanged
   * @property {boolean} mayHaveSubmitted The page may have submitted the form in a way that cannot be blocked.
   * @property {unknown[]} edits The edited fields at the time of the confirmation.
   * @property {() => void} [wake]
   */
  const DUPLICATE_CLICK_MS = 300;
  const RECHECK_MS = 50;
  const NO_IMPLICIT_SUBMISSION_TYPES = /^(button|submit|reset|image|file|color)$/;
  /** @type {Map<string, PendingCall>} */
  const calls = new Map();
  /** @type {{calls: PendingCall[], expiresAt: number}} */
  let lastConfirmed = { calls: [], expiresAt: 0 };
  /** The key that confirmed. Its repeats and its `keyup` are consumed too.
   * @type {string | undefined} */
  let heldKey;

  /** @param {PendingCall} call @param {unknown} node */
  const isControl = ({ elements, selector }, node) =>
    node instanceof Element && (selector ? Element.prototype.matches.call(node, selector) : elements.includes(node));

  /** @param {PendingCall} call @param {Event} event */
  const isOnControl = (call, event) => event.composedPath().some((node) => isControl(call, node));

  /** @param {PendingCall["state"][]} states */
  const listCalls = (...states) => [...calls.values()].filter((call) => states.includes(call.state));

  /** Return the call that was confirmed within `DUPLICATE_CLICK_MS`, in an array that is empty if there is none. */
  const listRecentlyConfirmed = () => (performance.now() < lastConfirmed.expiresAt ? lastConfirmed.calls : []);

  /** Return the calls that consume the user's activation, starting with those that it can confirm. */
  const listInterceptingCalls = () =>
    [listCalls("waiting"), listCalls("filling", "confirmed", "executing"), listRecentlyConfirmed()].flat();

  /** Return the forms of the controls, or else those of the fields that the call wrote.
   * @param {PendingCall} call @returns {HTMLFormElement[]} */
  function listForms(call) {
    /** @param {Element[]} elements */
    const getForms = (elements) =>
      elements.flatMap((element) => {
        const owner = element instanceof HTMLFormElement ? element : Reflect.get(element, "form");
        return owner ?? modules.controls.listAncestors(element).find((node) => node instanceof HTMLFormElement) ?? [];
      });
    const forms = getForms(call.elements);
    return forms.length ? forms : getForms(modules.fields.listWrittenFields(call.id));
  }

  /** @param {Event} event */
  function consumeEvent(event) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  /** @param {PendingCall} call @param {"confirmed" | "declined"} state */
  function setDecision(call, state) {
    call.state = state;
    call.wake?.();
  }

  /** Consume the user's activation, which confirms only a waiting call whose edited fields are valid.
   * @param {PendingCall} call @param {Event} event */
  function handleActivation(call, event) {
    consumeEvent(event);
    for (const other of calls.values()) other.isPressed = false;
    if (call.state !== "waiting" || !modules.fields.reportEditValidity(call.id)) return;
    call.edits = modules.fields.listEdits(call.id);
    lastConfirmed = { calls: [call], expiresAt: performance.now() + DUPLICATE_CLICK_MS };
    setDecision(call, "confirmed");
  }

  /** Return whether Enter in `field` activates the control, and not another button or a suggestion.
   * @param {PendingCall} call @param {unknown} field */
  function isImplicitSubmission(call, field) {
    if (!(field instanceof HTMLInputElement) || NO_IMPLICIT_SUBMISSION_TYPES.test(field.type)) return false;
    if (field.ariaExpanded === "true" || field.ariaActiveDescendantElement) return false;
    if (!field.form) return !listForms(call).length && modules.fields.listWrittenFields(call.id).includes(field);
    if (!listForms(call).includes(field.form)) return false;
    const button = modules.formDom.findDefaultButton(field.form);
    return !button || modules.controls.listAncestors(button).some((node) => isControl(call, node));
  }

  // A script can make the browser fire a trusted click, through a label or a form. It cannot fire key or pointer events.
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (!event.isTrusted || event.isComposing) return;
    if (event.repeat && event.key === heldKey) return consumeEvent(event);
    heldKey = undefined;
    if (event.key === "Escape") for (const call of listCalls("waiting")) setDecision(call, "declined");
    const [target] = event.composedPath();
    const isEnter = event.key === "Enter";
    const isActivationKey = isEnter || event.key === " ";
    const isEditable = target instanceof Element && target.matches(":read-write");
    const intercepting = listInterceptingCalls();
    for (const call of intercepting) call.isPressed = isActivationKey && !event.repeat && isOnControl(call, event);
    const call = intercepting.find(
      (call) =>
        (isActivationKey && !isEditable && isControl(call, target)) || (isEnter && isImplicitSubmission(call, target)),
    );
    if (!call) return;
    heldKey = event.key;
    // A key that was already down when the call began to wait is not a confirmation.
    if (event.repeat) consumeEvent(event);
    else handleActivation(call, event);
  }

  /** @param {KeyboardEvent} event */
  function onKeyUp(event) {
    if (!event.isTrusted || event.key !== heldKey) return;
    heldKey = undefined;
    consumeEvent(event);
  }

  /** A press counts only if the pointer is also released on the control.
   * @param {PointerEvent} event */
  function onPointer(event) {
    for (const call of event.isTrusted ? listCalls("waiting", "confirmed", "executing") : []) {
      const isPrimaryOnControl = event.button === 0 && isOnControl(call, event);
      call.isPressed = event.type === "pointerup" && isPrimaryOnControl && call.isPointerDown;
      call.isPointerDown = event.type === "pointerdown" && isPrimaryOnControl;
    }
  }

  /** @param {Event} event */
  function onClick(event) {
    const targeted = listInterceptingCalls().filter((call) => isOnControl(call, event));
    const pressed = event.isTrusted && targeted.find((call) => call.isPressed);
    if (pressed) return handleActivation(pressed, event);
    const isDuplicate = listRecentlyConfirmed().some((call) => targeted.includes(call));
    // Clicks that fill the fields inside a control must pass, as must those of a confirmed call's `execute`.
    const containsFields = (/** @type {Element} */ element) => element.querySelector("input, select, textarea");
    const isUnconfirmed = targeted.some(
      (call) => call.state === "waiting" || (call.state === "filling" && !call.elements.some(containsFields)),
    );
    if (isDuplicate || isUnconfirmed) consumeEvent(event);
  }

  /** @param {unknown} form */
  const findBlockingCalls = (form) =>
    listCalls("filling", "waiting", "confirmed").filter((call) => listForms(call).some((candidate) => candidate === form));

  /** @param {Event} event */
  function onSubmit(event) {
    if (findBlockingCalls(event.target).length) consumeEvent(event);
  }

  /** `form.submit()` fires no `submit` event.
   * @param {NavigateEvent} event */
  function onNavigate(event) {
    if (findBlockingCalls(event.sourceElement).length) consumeEvent(event);
  }

  /** `navigate` does not fire for another frame or tab, or in a document with an opaque origin.
   * @param {Event} event */
  function onFormData(event) {
    for (const call of findBlockingCalls(event.target)) {
      const target = modules.formDom.classifyTarget(/** @type {HTMLFormElement} */ (event.target), null);
      if (target === "current_frame" && navigation.currentEntry) continue;
      call.mayHaveSubmitted = true;
      call.wake?.();
    }
  }

  /** These events do not leave a shadow root. Adding the same listener again has no effect.
   * @param {EventTarget} root */
  function addFormListeners(root) {
    root.addEventListener("submit", onSubmit, true);
    root.addEventListener("formdata", onFormData, true);
  }

  addEventListener("pointerdown", onPointer, true);
  addEventListener("pointerup", onPointer, true);
  addEventListener("keydown", onKeyDown, true);
  addEventListener("keyup", onKeyUp, true);
  addEventListener("click", onClick, true);
  addFormListeners(window);

  /** Start to block the page's submissions, or replace the elements of an existing call.
   * @param {string} id @param {string | null} selector @param {Element[]} elements */
  function blockSubmissions(id, selector, ...elements) {
    /** @type {PendingCall} */
    const call = calls.get(id) ?? {
      id,
      state: "filling",
      elements,
      selector,
      observer: new MutationObserver(() => {
        if (!call.hasDomChanged) setTimeout(() => call.wake?.(), RECHECK_MS);
        call.hasDomChanged = true;
      }),
      isPressed: false,
      isPointerDown: false,
      hasDomChanged: false,
      mayHaveSubmitted: false,
      edits: [],
    };
    calls.set(id, Object.assign(call, { elements }));
    navigation.addEventListener("navigate", onNavigate, true);
    for (const root of modules.controls.listRoots(document).slice(1)) addFormListeners(root);
  }

  return {
    blockSubmissions,

    /** Like `blockSubmissions`, and accept the user's confirmation from now on.
     * @param {string} id @param {string | null} selector @param {Element[]} elements */
    acceptConfirmation(id, selector, ...elements) {
      blockSubmissions(id, selector, ...elements);
      const call = /** @type {PendingCall} */ (calls.get(id));
      if (call.state === "filling") {
        call.state = "waiting";
        modules.fields.resetBaselines(id);
      }
      for (const root of modules.controls.listRoots(document)) {
        call.observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
      }
    },

    /** Resolves when the user has confirmed or declined, the DOM has changed, or the page may have submitted the form.
     * @param {string} id */
    async waitForUpdate(id) {
      const call = calls.get(id);
      if (!call) return { state: "declined" };
      if (call.state === "waiting" && !call.hasDomChanged && !call.mayHaveSubmitted) {
        await new Promise((resolve) => (call.wake = () => resolve(undefined)));
      }
      const { state, hasDomChanged, mayHaveSubmitted, edits } = call;
      call.hasDomChanged = false;
      call.mayHaveSubmitted = false;
      return { state, hasDomChanged, mayHaveSubmitted, edits };
    },

    /** Let `execute` submit the form. The user's own activations stay consumed until `endConfirmation`.
     * @param {string} id */
    unblockSubmissions(id) {
      const call = calls.get(id);
      call?.observer.disconnect();
      if (call) call.state = "executing";
    },

    /** @param {string} id */
    endConfirmation(id) {
      const call = calls.get(id);
      calls.delete(id);
      modules.fields.stopFill(id);
      call?.observer.disconnect();
      if (call) setDecision(call, "declined");
    },
  };
}
