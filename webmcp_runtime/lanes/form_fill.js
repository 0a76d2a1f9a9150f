/**
 * Validates a call's input against a `<form toolname>` and writes it. It runs in an isolated world.
 *
 * The browser's own fill rounds numbers to 6 significant digits, changes checkboxes without the click that React
 * requires, and submits before a framework has rendered.
 *
 * @param {ReturnType<typeof makeFormDom>} formDom
 */
function makeFormFill(formDom) {
  /**
   * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field
   * @typedef {ReturnType<typeof formDom.readValue>} FieldValue
   * @typedef {{before: FieldValue, after: FieldValue}} Write
   */
  const { hasValue, isCheckable, isEqual, isNumeric, readValue, sanitizeText, waitForCommit, writeValue } = formDom;
  const NOT_A_VALUE_TYPE = /^(file|submit|button|reset|image)$/;
  // Vue and Angular keep a radio group's value in their state when its button is cleared, and do not render it again.
  const RETAINS_RADIO_STATE = "[data-v-app], [ng-version]";
  const MAX_WRITE_PASSES = 2;

  /** What earlier calls wrote, by parameter name.
   * @type {WeakMap<HTMLFormElement, Map<string, Write>>} */
  const writesByForm = new WeakMap();

  /** Return the writable fields of `form` by parameter name, in document order.
   * @param {HTMLFormElement} form @returns {Map<string, Field[]>} */
  function groupFields(form) {
    // A field named "elements" shadows the form's own property.
    const elements = /** @type {Field[]} */ ([...Reflect.get(HTMLFormElement.prototype, "elements", form)]);
    const fields = elements.filter(
      (field) =>
        field.matches(":is(input, select, textarea):enabled") &&
        !NOT_A_VALUE_TYPE.test(field.type) &&
        (isCheckable(field) || !Reflect.get(field, "readOnly")),
    );
    return Map.groupBy(fields, (field) => field.name.trim());
  }

  /** Return why `fields` cannot hold `value`, or undefined if they can.
   * @param {Field[]} fields @param {unknown} value */
  function validateValue(fields, value) {
    const [field] = fields;
    if (field.type === "checkbox" && fields.length === 1) {
      return typeof value === "boolean" ? undefined : "the value must be a boolean";
    }
    if (field instanceof HTMLSelectElement || isCheckable(field)) {
      const choices = field instanceof HTMLSelectElement ? [...field.options] : fields;
      const enabledValues = choices.filter((choice) => !choice.matches(":disabled")).map((choice) => choice.value);
      const isMultiple = field.type === "select-multiple" || field.type === "checkbox";
      if (Array.isArray(value) !== isMultiple) return `the value must be ${isMultiple ? "an array" : "a string"}`;
      const isListed = [value].flat().every((item) => enabledValues.includes(/** @type {string} */ (item)));
      return isListed ? undefined : "the form has no enabled option with that value";
    }
    const expectedType = isNumeric(field) ? "number" : "string";
    if (typeof value !== expectedType) return `the value must be a ${expectedType}`;
    const text = String(value);
    const sanitized = sanitizeText(field, text);
    if (isNumeric(field) && Number(sanitized) !== value) {
      return `the field's min, max and step would change ${text} to ${sanitized}`;
    }
    const isInvalidColor = field.type === "color" && sanitized === "#000000" && !CSS.supports("color", text);
    if (isInvalidColor || (text !== "" && sanitized === "")) return `the value is not valid for type="${field.type}"`;
    return undefined;
  }

  /** Some frameworks update their state only when a field loses focus.
   * @param {HTMLFormElement} form @param {Field | undefined} field */
  function dispatchBlur(form, field) {
    field?.dispatchEvent(new FocusEvent("blur", { composed: true, relatedTarget: form }));
    field?.dispatchEvent(new FocusEvent("focusout", { bubbles: true, composed: true, relatedTarget: form }));
  }

  /**
   * Write `input`, and restore each omitted field that still holds an earlier call's value.
   * Resolves to one message for each parameter that is invalid or that the page did not accept.
   *
   * @param {HTMLFormElement} form @param {Map<string, FieldValue>} input @param {AbortSignal} signal
   */
  async function fillForm(form, input, signal) {
    /** @param {string} name */
    const getFields = (name) => groupFields(form).get(name) ?? [];
    const inputErrors = [...input].flatMap(([name, value]) => {
      const error = validateValue(getFields(name), value);
      return error ? [`${name}: ${error}`] : [];
    });
    if (inputErrors.length) return inputErrors;

    const writes = writesByForm.get(form) ?? new Map();
    writesByForm.set(form, writes);
    /** @type {Map<string, FieldValue>} */
    const expectedValues = new Map();
    for (const [name, fields] of groupFields(form)) {
      const current = readValue(fields);
      // A value that changed since the last write belongs to the user or the page.
      if (writes.has(name) && !isEqual(writes.get(name).after, current)) writes.delete(name);
      if (input.has(name)) {
        expectedValues.set(name, input.get(name) ?? null);
        if (!writes.has(name)) writes.set(name, { before: current, after: current });
      } else if (writes.has(name)) {
        const { before } = writes.get(name);
        const isClearedRadio = fields[0].type === "radio" && before === null;
        if (isClearedRadio && fields[0].closest(RETAINS_RADIO_STATE)) return [describeRejection(name)];
        expectedValues.set(name, before);
      }
    }

    /** @param {string} name */
    function describeRejection(name) {
      if (input.has(name)) return `${name}: the page changed or rejected the value`;
      return `${name}: the page cannot clear an earlier call's value. Pass a value, or reload the page`;
    }

    /** @param {string} name @param {FieldValue} value */
    function isAccepted(name, value) {
      const fields = getFields(name);
      return fields.length ? hasValue(fields, value) : !input.has(name);
    }

    /** @param {string} name */
    function recordWrite(name) {
      writes.get(name).after = readValue(getFields(name));
    }

    // The second pass rewrites fields that the page reset in response to a later field.
    let pending = [...expectedValues];
    for (let pass = 0; pass < MAX_WRITE_PASSES && pending.length; pass++) {
      for (const [name, value] of pending) {
        if (signal.aborted) return [];
        if (isEqual(readValue(getFields(name)), value)) continue;
        await writeValue(() => (signal.aborted ? [] : getFields(name)), value);
        dispatchBlur(form, getFields(name)[0]);
        await waitForCommit();
        recordWrite(name);
      }
      pending = [...expectedValues].filter(([name, value]) => !isAccepted(name, value));
    }
    for (const name of expectedValues.keys()) recordWrite(name);
    // A restored field no longer holds a call's value.
    for (const [name, { before, after }] of writes) if (isEqual(before, after)) writes.delete(name);
    return pending.map(([name]) => describeRejection(name));
  }

  return {
    fillForm,
    groupFields,
    /** @param {HTMLFormElement} form */
    clearWrites: (form) => writesByForm.delete(form),
  };
}
