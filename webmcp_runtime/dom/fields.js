/** Writes a call's values into the page's fields, and reads back the fields that change before its confirmation. */
function makeFields() {
  /**
   * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field
   * @typedef {string | number | boolean} Value
   * @typedef {{name: string, value: Value | null, isExplicit: boolean, indexes: number[]}} Parameter
   *   `value` is null if the call omits it. `indexes` refers to the elements that match its labels or locator,
   *   best match first.
   * @typedef {object} Binding
   * @property {string} name
   * @property {Value | null} value
   * @property {Field} field
   * @property {boolean} isPassword
   * @property {ReturnType<typeof readValue>} baseline The field's value after `value` was written.
   * @property {boolean} [hasUserInput]
   * @typedef {{bindings: Binding[], controller: AbortController}} Fill
   */
  const { isUsable, listAncestors, queryAll } = modules.controls;
  const { dispatchInput, hasValue, isCheckable, isEqual, isNumeric, isPassword } = modules.formDom;
  const { readValue, setChecked, waitForCommit, writeValue } = modules.formDom;
  const UNWRITABLE_TYPES = /^(hidden|file|submit|button|reset|image)$/;
  const TEXT_TYPES = /^(text|search|url|tel|email|password|textarea)$/;
  const MAX_TYPED_LENGTH = 120;

  /** @type {Map<string, Fill>} */
  const fills = new Map();

  /** @param {any} field @param {Value | null} value */
  const canHoldValue = (field, value) =>
    !UNWRITABLE_TYPES.test(field.type) &&
    (field.type !== "radio" || field.value === String(value) || value === true || value === null);

  /** @param {Element} element @returns {element is Field} */
  const isWritable = (element) => element.matches("input, select, textarea") && !Reflect.get(element, "readOnly");

  /** Return the parameter's field that is nearest the control.
   * @param {Parameter} parameter @param {Element | null} control @param {Element[]} elements */
  function findField({ name, value, isExplicit, indexes }, control, elements) {
    const candidates = indexes.map((index) => elements[index]);
    const nameSelector = `:is(input, select, textarea)[name="${CSS.escape(name)}"]`;
    if (!isExplicit) candidates.unshift(...queryAll(nameSelector).filter(isUsable));
    const levels = control ? listAncestors(control).slice(control instanceof HTMLFormElement ? 0 : 1) : [];
    for (const level of isExplicit ? [...levels, document.documentElement] : levels) {
      const field = candidates.find((element) => canHoldValue(element, value) && listAncestors(element).includes(level));
      if (field) return field;
    }
  }

  /** Write `value`, and return a function that tells whether the field still holds it.
   * @param {Field} field @param {Value} value @param {boolean} isAnimated @param {AbortSignal} signal */
  async function writeField(field, value, isAnimated, signal) {
    if (isCheckable(field)) {
      const checked = field.type === "radio" || (typeof value === "string" ? value === field.value : Boolean(value));
      setChecked(field, checked);
      return () => field.checked === checked;
    }
    const text = String(value);
    if (field instanceof HTMLSelectElement) {
      const options = [...field.options];
      const option = options.find(({ value }) => value === text) ?? options.find(({ label }) => label === text);
      if (!option) return () => false;
      await writeValue(() => [field], option.value);
      return () => field.value === option.value;
    }
    const characters = isAnimated && TEXT_TYPES.test(field.type) && text.length <= MAX_TYPED_LENGTH ? [...text] : [];
    for (let count = 1; count < characters.length && modules.cursor.isAnimated(); count++) {
      field.value = characters.slice(0, count).join("");
      dispatchInput(field);
      await modules.cursor.pauseAnimation(30 + Math.random() * 40);
      if (signal.aborted) return () => false;
    }
    await writeValue(() => [field], text);
    if (!isNumeric(field)) return () => hasValue([field], text);
    return () => hasValue([field], text === "" ? null : Number(text));
  }

  /** Return the binding's field, or its radio group. A render may have replaced the original element.
   * @param {Binding} binding @returns {Field[]} */
  function getFields(binding) {
    const { id, name, type, localName } = binding.field;
    if (!binding.field.isConnected && (id || name)) {
      const selector = id ? `#${CSS.escape(id)}` : `${localName}[name="${CSS.escape(name)}"]`;
      const writable = queryAll(selector).filter(isUsable).filter(isWritable);
      const matches = writable.filter((field) => canHoldValue(field, binding.value));
      if (matches.length === 1) binding.field = matches[0];
    }
    const { field } = binding;
    if (type !== "radio" || !name || binding.value === true) return [field];
    const radios = /** @type {Field[]} */ (queryAll(`input[type=radio i][name="${CSS.escape(name)}"]`));
    const group = radios.filter((radio) => radio.form === field.form && radio.getRootNode() === field.getRootNode());
    return group.length ? group : [field];
  }

  /** Return the number or boolean that `text` represents exactly, in an array that is empty if there is none.
   * @param {string} text @returns {Value[]} */
  function parseScalar(text) {
    if (text === "true" || text === "false") return [text === "true"];
    if (!/^\s*-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(text)) return [];
    return Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER ? [Number(text)] : [];
  }

  /** Return the JSON values that the field may represent, most likely first. Null means that the parameter is omitted.
   * @param {Binding} binding @returns {(Value | null)[]} */
  function listCandidates(binding) {
    const fields = getFields(binding);
    const { field, value } = binding;
    if (isCheckable(field) && (field.type === "checkbox" || value === true)) {
      const text = field.checked ? field.value : null;
      if (typeof value === "string") return [text];
      return typeof value === "number" ? [Number(field.checked)] : [field.checked, text];
    }
    const texts = [field.type === "radio" ? String(readValue(fields) ?? "") : field.value];
    if (field instanceof HTMLSelectElement && field.value !== "") {
      const isWrittenByLabel = value !== null && ![...field.options].some((option) => option.value === String(value));
      texts.splice(isWrittenByLabel ? 0 : 1, 0, field.selectedOptions[0].label);
    }
    if (texts[0] === "") return typeof value === "string" ? ["", null] : [null];
    const prefersText = value === null ? !isNumeric(field) : typeof value === "string";
    return texts.flatMap((text) => (prefersText ? [text, ...parseScalar(text)] : [...parseScalar(text), text]));
  }

  /** @param {string} id */
  const getBindings = (id) => fills.get(id)?.bindings ?? [];

  /** @param {string} id */
  const listEditedBindings = (id) =>
    getBindings(id).filter((binding) => !isEqual(readValue(getFields(binding)), binding.baseline));

  /** @param {Fill} fill @param {Parameter} parameter @param {Field} field */
  function bindField(fill, { name, value }, field) {
    /** @type {Binding} */
    const binding = { name, value, field, isPassword: isPassword(field), baseline: null };
    const fields = getFields(binding);
    binding.baseline = readValue(fields);
    fill.bindings.push(binding);
    const onInput = (/** @type {Event} */ event) => void (binding.hasUserInput ||= event.isTrusted);
    for (const member of fields) member.addEventListener("input", onInput, { signal: fill.controller.signal });
  }

  /** @param {string} id */
  function stopFill(id) {
    fills.get(id)?.controller.abort();
    fills.delete(id);
  }

  return {
    stopFill,

    /**
     * Visit each parameter's field in document order. Resolves to the name and status of each written parameter.
     * With `plan.track`, the fields stay bound to their parameters until `stopFill`.
     *
     * @param {string} id
     * @param {{parameters: Parameter[], visuals: boolean, write: boolean, track: boolean}} plan
     * @param {Element | null} control
     * @param {Element[]} elements
     */
    async fillFields(id, plan, control, ...elements) {
      const matches = plan.parameters
        .flatMap((parameter) => {
          const field = findField(parameter, control, elements);
          return field ? [{ parameter, field }] : [];
        })
        .sort((a, b) => (a.field.compareDocumentPosition(b.field) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1));
      /** @type {Fill} */
      const fill = { bindings: [], controller: new AbortController() };
      const { signal } = fill.controller;
      fills.set(id, fill);
      const writes = [];
      for (const { parameter, field } of matches) {
        if (parameter.value === null) continue;
        if (plan.visuals) await modules.cursor.moveTo(field);
        if (signal.aborted) break;
        if (!plan.write || !isWritable(field)) continue;
        const isRetained = await writeField(field, parameter.value, plan.visuals, signal);
        writes.push({ name: parameter.name, field, isRetained });
        if (plan.track) bindField(fill, parameter, field);
      }
      if (writes.length) await waitForCommit();
      for (const { parameter, field } of plan.track ? matches : []) {
        const isBound = fill.bindings.some((binding) => getFields(binding).some((member) => member === field));
        if (parameter.value === null && !isBound && isWritable(field)) bindField(fill, parameter, field);
      }
      const editedNames = fill.bindings.filter((binding) => binding.hasUserInput).map((binding) => binding.name);
      if (!plan.track) stopFill(id);
      return writes.map(({ name, field, isRetained }) => {
        if (!isRetained() && !editedNames.includes(name)) return [name, "rejected"];
        return [name, isPassword(field) ? "password" : "written"];
      });
    },

    /** @param {string} id */
    listWrittenFields: (id) => getBindings(id).flatMap((binding) => (binding.value === null ? [] : getFields(binding))),

    /** Use each field's current value as its baseline, unless the user edited it. The page or `fill` may reformat it.
     * @param {string} id */
    resetBaselines(id) {
      for (const binding of getBindings(id)) if (!binding.hasUserInput) binding.baseline = readValue(getFields(binding));
    },

    /** Return whether the edited fields satisfy their constraints. The browser shows the first violation.
     * @param {string} id */
    reportEditValidity: (id) =>
      listEditedBindings(id).every(
        ({ field }) => (field.form && Element.prototype.hasAttribute.call(field.form, "novalidate")) || field.reportValidity(),
      ),

    /** @param {string} id */
    listEdits: (id) =>
      listEditedBindings(id).map((binding) => ({
        name: binding.name,
        candidates: listCandidates(binding),
        isPassword: binding.isPassword || isPassword(binding.field),
      })),
  };
}
