// The tool list of one tab.

import { createCallForm } from "./call_form.js";
import { createBadge, createCode, createDiv, createTextBlock } from "./components.js";
import { createElement, filterItems, getElement, getInput, renderList, setText } from "./dom.js";
import { formatJson, formatListSize, truncateText } from "./format.js";
import { reportBackgroundError } from "./notifications.js";
import { startPolling } from "./poll.js";

/** @typedef {import("./wire.js").Tool} Tool */

const MAX_SHOWN_TOOLS = 200;
const ANNOTATION_BADGES = [
  ["readOnlyHint", "read-only", "success"],
  ["idempotentHint", "idempotent", "success"],
  ["consequentialHint", "consequential", "error"],
  ["destructiveHint", "destructive", "error"],
  ["untrustedContentHint", "untrusted", "warning"],
  ["openWorldHint", "external", "warning"],
];

/** @param {Tool} tool */
function createToolBadges({ annotations, signature, kind }) {
  const requiresConfirmation = JSON.parse(signature)[5] === true;
  return [
    ...ANNOTATION_BADGES.map(
      ([name, text, colorClass]) => annotations[name] === true && createBadge(text, colorClass),
    ),
    requiresConfirmation && createBadge("needs confirmation", "accent"),
    kind !== "imperative" && createBadge(kind),
  ];
}

/** @param {Tool} tool */
function createSignatureDetails({ origin, digest, signature, input_schema }) {
  const fields = {
    Origin: origin,
    Digest: digest,
    Signature: signature,
    "Input schema": formatJson(input_schema),
  };
  const items = Object.entries(fields).flatMap(([label, text]) => [
    createElement("dt", {}, label),
    createElement("dd", {}, createTextBlock(truncateText(text))),
  ]);
  const summary = createElement("summary", {}, "Signature ", createCode(digest.slice(0, 12)));
  return createElement("details", "signature", summary, createElement("dl", {}, ...items));
}

/** @param {import("./api.js").ApiClient} api @param {string} tabId @param {Tool} tool */
function createToolItem(api, tabId, tool) {
  const title = createElement("span", "inline", createCode(tool.name, "name"), ...createToolBadges(tool));
  const description = createElement("span", "description muted truncate", truncateText(tool.description));
  const item = createElement("details", "tool", createElement("summary", {}, title, description));
  function appendBody() {
    const warning = tool.problem && createElement("p", "warning", tool.problem);
    item.append(createDiv("stack", warning, createCallForm(api, tabId, tool), createSignatureDetails(tool)));
  }
  item.addEventListener("toggle", appendBody, { once: true });
  return item;
}

/**
 * @param {import("./api.js").ApiClient} api
 * @returns {(tabId: string | undefined) => void} A function that selects the tab whose tools are shown.
 */
export function mountTools(api) {
  const filterInput = getInput("tool-filter");
  /** @type {string | undefined} */
  let tabId;
  /** @type {Tool[]} */
  let tools = [];

  function renderTools() {
    const matches = filterItems(tools, filterInput, ({ name, description }) => [name, description]);
    const shownTools = matches.slice(0, MAX_SHOWN_TOOLS);
    const getKey = (/** @type {Tool} */ tool) => `${tabId} ${tool.frame} ${tool.digest}`;
    renderList(getElement("tools"), shownTools, (tool) => createToolItem(api, String(tabId), tool), getKey);
    setText(getElement("tool-count"), formatListSize(shownTools.length, tools.length));
  }

  async function refreshTools() {
    const requestedTabId = tabId;
    const response = requestedTabId && (await api.fetchJson("GET", `tabs/${requestedTabId}/tools`));
    if (response && requestedTabId === tabId) tools = response.tools;
    renderTools();
  }

  filterInput.oninput = renderTools;
  const requestRefresh = startPolling(getElement("tools"), 1000, refreshTools, reportBackgroundError);
  return (selectedTabId) => {
    tabId = selectedTabId;
    tools = [];
    renderTools();
    requestRefresh();
  };
}
