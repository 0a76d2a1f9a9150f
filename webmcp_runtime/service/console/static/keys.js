// The page of tenant keys, which only the operator sees.

import {
  createBadge,
  createButton,
  createCode,
  createDiv,
  createRow,
  createSmall,
  createTextBlock,
} from "./components.js";
import { createElement, getElement, getInput, renderList, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { confirmAction, createCopyButton, handleSubmit, reportBackgroundError } from "./notifications.js";
import { startPolling } from "./poll.js";

const QUOTA_NAMES = ["sessions", "tabs", "request_rate"];

/** Return the words of an input, or null if it has none. @param {string} inputId */
const readList = (inputId) => getInput(inputId).value.match(/[^\s,]+/g);

function readKeyRequest() {
  return {
    name: getInput("key-name").value,
    origins: readList("key-origins"),
    egress: readList("key-egress") ?? [],
    approval: getInput("key-approval").checked,
    quotas: Object.fromEntries(QUOTA_NAMES.map((name) => [name, getInput(`key-${name}`).valueAsNumber])),
  };
}

/** @param {{name: string, secret: string}} key */
function showSecret({ name, secret }) {
  const container = getElement("secret");
  const copyButton = createCopyButton("Copy key", secret);
  const doneButton = createButton("Done", () => (setChildren(container), getInput("key-name").focus()));
  const title = createElement("b", {}, `The key for ${name}. `);
  const message = createElement("p", {}, title, "Copy it now: it is not shown again.");
  const actions = createDiv("inline", copyButton, doneButton);
  setChildren(container, createDiv("card stack highlighted", message, createTextBlock(secret), actions));
  copyButton.focus();
}

/** @param {import("./api.js").ApiClient} api */
export function mountKeys(api) {
  const form = /** @type {HTMLFormElement} */ (getElement("new-key"));

  /** @param {import("./wire.js").TenantKey} key */
  function createKeyRow({ id, name, created, origins, egress, approval, quotas }) {
    const revokeKey = () => api.fetchJson("DELETE", `keys/${id}`).then(requestRefresh);
    const description = "The key becomes invalid immediately, and its sessions are closed.";
    const confirmRevocation = () => confirmAction(`Revoke ${name}?`, description, "Revoke key", revokeKey);
    const privateAddresses = egress.length > 0 && createSmall(`Private: ${egress.join(", ")}`);
    const [sessions, tabs, requestRate] = QUOTA_NAMES.map((quota) => formatNumber(quotas[quota]));
    return createRow(
      [createElement("b", {}, name), createElement("br"), createCode(id, "muted")],
      [origins?.join(", ") ?? "Any origin", createElement("br"), privateAddresses],
      `${sessions} sessions, ${tabs} tabs, ${requestRate}/s`,
      approval ? createBadge("required", "success") : createBadge("off", "warning"),
      new Date(created * 1000).toLocaleDateString(undefined, { dateStyle: "medium" }),
      createButton("Revoke", confirmRevocation, { className: "danger", ariaLabel: `Revoke ${name}` }),
    );
  }

  async function refreshKeys() {
    renderList(getElement("key-list"), (await api.fetchJson("GET", "keys")).keys, createKeyRow);
  }

  const requestRefresh = startPolling(getElement("keys"), 5000, refreshKeys, reportBackgroundError);
  handleSubmit(form, async () => {
    const key = await api.fetchJson("POST", "keys", readKeyRequest());
    form.reset();
    showSecret(key);
    requestRefresh();
  });
}
