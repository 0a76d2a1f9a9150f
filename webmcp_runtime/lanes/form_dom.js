/**
 * DOM operations on forms and their native fields, shared by form tools and defined tools. It runs in an isolated
 * world, where a write bypasses the setter that React installs on the element. React therefore sees it as user input.
 */
function makeFormDom() {
  /**
   * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field
   * @typedef {string | number | boolean | string[] | null} FieldValue
   */
  const COMMIT_TIMEOUT_MS = 100;
  const DECIMAL = /^(-?)0*(\d+?)(?:\.(\d*?)0*)?$/;
  const AMOUNT_FORMATS = [
    /^(-?)(\d+|\d{1,3}(?:[,'\u00a0\u202f]\d{2,3})*[,'\u00a0\u202f]\d{3})(?:\.(\d*))?$/,
    /^(-?)(\d+|\d{1,3}(?:[.'\u00a0\u202f]\d{3})+)(?:,(\d*))?$/,
  ];

  /** @param {Field} field @returns {field is HTMLInputElement & {type: "checkbox" | "radio"}} */
  const isCheckable = (field) => field.type === "checkbox" || field.type === "radio";

  /** @param {Field} field */
  const isNumeric = (field) => field.type === "number" || field.type === "range";

  /** The `autocomplete` hint still identifies a password while the page reveals it as `type="text"`.
   * @param {Field} field */
  const isPassword = (field) => field.type === "password" || /password/.test(field.autocomplete);

  /** @param {Field} field */
  const dispatchInput = (field) => field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));

  /** @param {Field} field */
  function dispatchInputAndChange(field) {
    dispatchInput(field);
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** Wait until the page has run the renders that earlier events scheduled. */
  async function waitForCommit() {
    // Zoneless Angular renders in a zero-delay timer, and React in tasks that precede any background task.
    await new Promise((resolve) => setTimeout(resolve));
    await new Promise((resolve) => {
      setTimeout(resolve, COMMIT_TIMEOUT_MS);
      scheduler.postTask(() => resolve(undefined), { priority: "background" });
    });
  }

  /** Return the JSON value of one field, or of a group of radio buttons or checkboxes.
   * @param {Field[]} fields @returns {FieldValue} */
  function readValue(fields) {
    const [field] = fields;
    if (!field) return null;
    if (field instanceof HTMLSelectElement) {
      const values = [...field.selectedOptions].map((option) => option.value);
      return field.multiple ? values : (values[0] ?? null);
    }
    if (isCheckable(field)) {
      const values = fields.filter((one) => isCheckable(one) && one.checked).map((one) => one.value);
      if (field.type === "radio") return values[0] ?? null;
      return fields.length > 1 ? values : field.checked;
    }
    if (isNumeric(field)) return field.value === "" ? null : Number(field.value);
    return field.value;
  }

  /** React ignores a checkbox's `change` event, so a state change has to be a click.
   * @param {HTMLInputElement} field @param {boolean} checked */
  function setChecked(field, checked) {
    if (field.checked === checked) return;
    if (checked || field.type === "checkbox") {
      field.click();
      return;
    }
    // No click clears a radio button. A plain Event notifies React without activating the button.
    field.checked = false;
    field.dispatchEvent(new Event("click", { bubbles: true, composed: true }));
    dispatchInputAndChange(field);
  }

  /** Write a value in the format of `readValue`. `getFields` is called again after each render of a checkbox group.
   * @param {() => Field[]} getFields @param {FieldValue} value */
  async function writeValue(getFields, value) {
    const fields = getFields();
    const [field] = fields;
    if (!field) return;
    if (!isCheckable(field)) {
      if (field instanceof HTMLSelectElement && Array.isArray(value)) {
        for (const option of field.options) option.selected = value.includes(option.value);
      } else {
        field.value = String(value ?? "");
      }
      dispatchInputAndChange(field);
    } else if (field.type === "radio") {
      const radio = fields.filter(isCheckable).find((one) => (value === null ? one.checked : one.value === value));
      if (radio) setChecked(radio, value !== null);
    } else if (Array.isArray(value)) {
      for (const index of fields.keys()) {
        const checkbox = getFields()[index];
        if (!checkbox || !isCheckable(checkbox) || checkbox.checked === value.includes(checkbox.value)) continue;
        setChecked(checkbox, !checkbox.checked);
        // Vue computes the next array from the last rendered one.
        await waitForCommit();
      }
    } else {
      setChecked(field, Boolean(value));
    }
  }

  /** @param {FieldValue} left @param {FieldValue} right */
  function isEqual(left, right) {
    if (!Array.isArray(left) || !Array.isArray(right)) return left === right;
    return left.every((item) => right.includes(item)) && right.every((item) => left.includes(item));
  }

  /** Return the decimal numbers that an amount such as `$1,234.50` or `1.234,50 €` can denote, as `DECIMAL` matches.
   * @param {string} text */
  function parseAmounts(text) {
    const amount = text.replace(/\s*[\p{Sc}%]\s*/gu, "").trim();
    return AMOUNT_FORMATS.flatMap((format) => {
      const [, sign, integer, fraction = ""] = format.exec(amount) ?? [];
      const decimal = integer && DECIMAL.exec(`${sign}${integer.replace(/\D/g, "")}.${fraction}`);
      return decimal ? [decimal] : [];
    });
  }

  /** @param {RegExpExecArray} left @param {RegExpExecArray} right Both are matches of `DECIMAL`. */
  const isSameDecimal = (left, right) => [1, 2, 3].every((group) => (left[group] ?? "") === (right[group] ?? ""));

  /**
   * Return whether `actual` is `expected` apart from formatting. An input mask may change case and punctuation, or add
   * characters. It may not drop a letter or digit, or change a decimal number.
   *
   * @param {string} expected @param {string} actual
   */
  function isSameText(expected, actual) {
    if (expected === actual) return true;
    const [expectedDecimal, actualDecimal] = [expected, actual].map((text) => DECIMAL.exec(text));
    if (expectedDecimal && actualDecimal) {
      const hasSameParts = isSameDecimal(expectedDecimal, actualDecimal);
      // Leading zeros are significant in text such as a postal code.
      return hasSameParts && actual.split(".")[0].length >= expected.split(".")[0].length;
    }
    const actualAmounts = expectedDecimal ? parseAmounts(actual) : [];
    if (expectedDecimal && actualAmounts.length) {
      const keepsLeadingZero = !/^0\d/.test(expected) || /^\D*0/.test(actual);
      return keepsLeadingZero && actualAmounts.some((amount) => isSameDecimal(expectedDecimal, amount));
    }
    const actualCharacters = actual.toUpperCase();
    let index = 0;
    for (const [character] of expected.toUpperCase().matchAll(/[\p{L}\p{N}]/gu)) {
      index = actualCharacters.indexOf(character, index) + 1;
      if (index === 0) return false;
    }
    return expected !== "" || !/[\p{L}1-9]/u.test(actual);
  }

  /** Return the text that `field` would hold after the browser's value sanitization, without changing `field`.
   * @param {Field} field @param {string} text */
  function sanitizeText(field, text) {
    const copy = document.createElement(field instanceof HTMLInputElement ? "input" : "textarea");
    for (const name of ["min", "max", "step", "multiple", "value", "type"]) {
      const attribute = field.getAttribute(name);
      if (attribute !== null) copy.setAttribute(name, attribute);
    }
    copy.value = text;
    return copy.value;
  }

  /** Return whether `fields` hold `value`, which is in the format of `readValue`.
   * @param {Field[]} fields @param {FieldValue} value */
  function hasValue(fields, value) {
    const [field] = fields;
    const actual = readValue(fields);
    if (typeof value !== "string" || typeof actual !== "string") return isEqual(value, actual);
    if (field instanceof HTMLSelectElement || isCheckable(field)) return value === actual;
    const sanitized = sanitizeText(field, value);
    return (sanitized !== "" || value.trim() === "") && isSameText(sanitized, actual);
  }

  /** Return the button that Enter in a field of `form` activates.
   * @param {HTMLFormElement} form */
  function findDefaultButton(form) {
    // `form.elements` omits image buttons.
    const root = /** @type {ParentNode} */ (/** @type {unknown} */ (Node.prototype.getRootNode.call(form)));
    const buttons = /** @type {HTMLButtonElement[]} */ ([...root.querySelectorAll("button, input")]);
    return buttons.find((button) => button.form === form && /^(submit|image)$/.test(button.type));
  }

  /** Return where a submission of `form` loads its response.
   * @param {HTMLFormElement} form @param {Element | null} submitter */
  function classifyTarget(form, submitter) {
    const target =
      submitter?.getAttribute("formtarget") ||
      Element.prototype.getAttribute.call(form, "target") ||
      document.querySelector("base[target]")?.getAttribute("target") ||
      "_self";
    const keyword = target.toLowerCase();
    if (keyword === "_self" || target === window.name) return "current_frame";
    if (keyword === "_top" || keyword === "_parent") return window === top ? "current_frame" : "other_frame";
    return keyword !== "_blank" && hasNamedFrame(/** @type {Window} */ (top), target) ? "other_frame" : "new_tab";
  }

  /** @param {Window} parentWindow @param {string} name @returns {boolean} */
  function hasNamedFrame(parentWindow, name) {
    const children = Array.from({ length: parentWindow.length }, (_, index) => parentWindow[index]);
    try {
      if (children.includes(Reflect.get(parentWindow, name))) return true;
    } catch {
      // A cross-origin window throws unless it has a child frame with that name.
    }
    return children.some((child) => hasNamedFrame(child, name));
  }

  return {
    classifyTarget,
    dispatchInput,
    findDefaultButton,
    hasValue,
    isCheckable,
    isEqual,
    isNumeric,
    isPassword,
    readValue,
    sanitizeText,
    setChecked,
    waitForCommit,
    writeValue,
  };
}
