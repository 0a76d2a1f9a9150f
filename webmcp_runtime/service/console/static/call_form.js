// The "Try it" form, which calls one tool and shows the outcome.

import { getErrorCode, getErrorMessage } from "./api.js";
import { createBadge, createButton, createDiv, createSmall, createTextBlock } from "./components.js";
import { createElement, setChildren } from "./dom.js";
import { formatDuration, formatJson, truncateText } from "./format.js";
import { handleSubmit, runUserAction } from "./notifications.js";
import { createSchemaForm, parseJsonField } from "./schema_form.js";

// The timeout leaves the user time to approve the call or to click its control.
const CALL_OPTIONS = { source: "devtools", timeout: 120, detach: true };

/** @param {import("./wire.js").CallResult} result */
function describeResult({ value, untrusted, navigated_to, settled, edited_input, ...times }) {
  const badges = [
    untrusted && createBadge("untrusted", "warning"),
    !settled && createBadge("not settled", "warning"),
  ];
  const duration = formatDuration(times.queue_time + times.run_time + times.settle_time);
  const hasEdits = Object.keys(edited_input).length > 0;
  return [
    createDiv("inline", createBadge("ok", "success"), ...badges, duration),
    navigated_to && createElement("p", "muted", `The page navigated to ${navigated_to}`),
    hasEdits &&
      createElement("p", "warning", truncateText(`The user changed the input: ${formatJson(edited_input)}`)),
    createTextBlock(truncateText(typeof value === "string" ? value : formatJson(value))),
  ];
}

/** @param {import("./wire.js").ErrorInfo} errorInfo */
function describeError({ code, message, may_have_run }) {
  const warning = may_have_run && createBadge("may have run", "warning");
  return [createDiv("inline", createBadge(code, "error"), warning), createTextBlock(truncateText(message))];
}

/** @param {import("./api.js").ApiClient} api @param {string} tabId @param {import("./wire.js").Tool} tool */
export function createCallForm(api, tabId, { name, title, input_schema, frame, digest }) {
  const schemaForm = createSchemaForm(input_schema);
  const jsonEditor = createElement("textarea", {
    rows: 5,
    value: "{}",
    spellcheck: false,
    ariaLabel: "Input as JSON",
  });
  const jsonCheckbox = createElement("input", {
    type: "checkbox",
    checked: !schemaForm,
    disabled: !schemaForm,
  });
  const jsonLabel = createElement("label", "row checkbox", jsonCheckbox, "Raw JSON");
  const heading = createElement("h4", "muted", "Try it", title && createSmall(truncateText(title)));
  const editors = createDiv("stack");
  const actions = createDiv("inline", createElement("button", "primary", "Call"), jsonLabel);
  const outcome = createElement("div", { className: "stack outcome", role: "status" });
  const form = createElement("form", "stack", heading, editors, actions, outcome);

  function renderEditors() {
    setChildren(editors, ...(schemaForm && !jsonCheckbox.checked ? schemaForm.labels : [jsonEditor]));
  }

  async function callTool() {
    const input = jsonCheckbox.checked
      ? parseJsonField("The input", jsonEditor.value)
      : schemaForm?.readInput();
    // With `digest`, the call fails if the tool has changed since it was rendered.
    const request = { tool: name, input, frame, digest, ...CALL_OPTIONS };
    /** @type {import("./wire.js").DetachedCall} */
    let call = await api.fetchJson("POST", `tabs/${tabId}/calls`, request);
    const path = `calls/${call.id}`;
    const cancelButton = createButton("Cancel", () => runUserAction(() => api.fetchJson("DELETE", path)));
    setChildren(outcome, createDiv("inline", createBadge("pending", "accent"), cancelButton));
    // Each long poll is short, because the live view shares the browser's few connections to this host.
    while (call.state === "pending") call = await api.fetchJson("GET", `${path}?wait=1`);
    return call.error
      ? describeError(call.error)
      : describeResult(/** @type {import("./wire.js").CallResult} */ (call.result));
  }

  renderEditors();
  jsonCheckbox.onchange = () => {
    renderEditors();
    if (jsonCheckbox.checked)
      runUserAction(async () => (jsonEditor.value = formatJson(schemaForm?.readInput())));
  };
  handleSubmit(form, async () => {
    setChildren(outcome);
    const elements = await callTool().catch((error) =>
      describeError({ code: getErrorCode(error) ?? "invalid_input", message: getErrorMessage(error) }),
    );
    setChildren(outcome, ...elements);
  });
  return form;
}
