// The calls that wait for the user: approvals, confirmation clicks and form submissions.

import { getErrorMessage } from "./api.js";
import { createAlert, createButton, createCode, createDiv, createTextBlock } from "./components.js";
import { createElement, renderList, setText } from "./dom.js";
import { formatJson, truncateText } from "./format.js";

/** @typedef {import("./wire.js").Approval} Approval */
/** @typedef {import("./wire.js").WaitingCall} WaitingCall */

const APPROVE_DELAY_MILLISECONDS = 500;

/**
 * Disable `button` briefly after it appears or moves, so that it cannot receive a click on another call's
 * button.
 * @param {HTMLButtonElement} button
 */
function disableAfterMove(button) {
  const offset = String(button.offsetTop);
  if (button.dataset.offset === offset) return;
  button.dataset.offset = offset;
  button.disabled = true;
  setTimeout(() => (button.disabled = button.dataset.offset !== offset), APPROVE_DELAY_MILLISECONDS);
}

/** @param {Approval} approval */
function describeApproval({ origin, tool, description, inputs }) {
  const quoteProperties = { tabIndex: 0, ariaLabel: "The site's description" };
  return [
    createElement("h3", {}, "Allow ", createCode(tool), inputs.length > 1 ? ` ${inputs.length} times?` : "?"),
    createCode(origin, "muted"),
    createElement("blockquote", quoteProperties, truncateText(description)),
    // The input is never truncated, because the user must be able to read everything that they approve.
    createTextBlock(formatJson(inputs.length > 1 ? inputs : (inputs[0] ?? {}))),
  ];
}

/** @param {WaitingCall} call */
function describeWaitingCall({ tool, waiting_for }) {
  const [title, instruction] =
    waiting_for === "submit"
      ? ["Submit the form", " has filled in a form. Review it, then submit it in the page."]
      : ["Click the control", " runs when you click the highlighted control in the page."];
  return [createElement("h3", {}, title), createElement("p", {}, createCode(tool), instruction)];
}

/**
 * @param {import("./api.js").ApiClient} api @param {string} sessionId
 * @param {(tabId: string) => void} selectTab @param {() => void} onDecision
 */
export function createUserRequestPanel(api, sessionId, selectTab, onDecision) {
  const list = createElement("div", { className: "stack", ariaLive: "polite" });
  list.dataset.empty = "No pending requests. Calls that need your action appear here.";
  const errorAlert = createAlert();
  const heading = createElement("h2", {}, "Waiting for you");

  /** @param {Approval | WaitingCall} request @param {{approve: boolean}} decision */
  async function sendDecision(request, decision) {
    setText(errorAlert, "");
    const response =
      "id" in request
        ? api.fetchJson("POST", `sessions/${sessionId}/approvals/${request.id}`, decision)
        : api.fetchJson("POST", `tabs/${request.tab}/decline`, { call: request.call });
    await response.catch((error) => setText(errorAlert, getErrorMessage(error)));
    onDecision();
  }

  /** @param {Approval | WaitingCall} request */
  function createRequestCard(request) {
    const isApproval = "id" in request;
    const actions = createDiv(
      "inline",
      isApproval &&
        createButton("Approve", () => sendDecision(request, { approve: true }), { className: "primary" }),
      createButton("Decline", () => sendDecision(request, { approve: false })),
      createButton("Show tab", () => selectTab(request.tab), {
        className: "quiet show-tab",
        value: request.tab,
      }),
    );
    const description = isApproval ? describeApproval(request) : describeWaitingCall(request);
    return createElement("article", "card stack highlighted", ...description, actions);
  }

  return {
    element: createElement(
      "section",
      { className: "requests stack", tabIndex: -1 },
      heading,
      list,
      errorAlert,
    ),
    /** @param {(Approval | WaitingCall)[]} requests */
    renderRequests(requests) {
      renderList(list, requests, createRequestCard, (item) =>
        "id" in item ? item.id : `${item.tab} ${item.call}`,
      );
      /** @type {NodeListOf<HTMLButtonElement>} */ (list.querySelectorAll("button.primary")).forEach(
        disableAfterMove,
      );
    },
  };
}
