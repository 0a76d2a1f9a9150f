// The live view of a session, which has its own page and is also embedded in the console.

import { getErrorCode, getErrorMessage } from "./api.js";
import { createAlert, createBadge, createButton, createDiv, showMessageCard } from "./components.js";
import { createElement, markCurrentButton, renderList, setChildren, setText } from "./dom.js";
import { shortenUrl } from "./format.js";
import { startPolling } from "./poll.js";
import { createScreen } from "./screen.js";
import { createUserRequestPanel } from "./user_requests.js";

/** @typedef {import("./wire.js").Tab} Tab */

const POLL_MILLISECONDS = 400;
const ERROR_DISPLAY_MILLISECONDS = 5000;
const MAX_ADDRESS_LENGTH = 2000;
const NAVIGATION_ICONS = { Back: "←", Forward: "→", Reload: "↻" };

/** Emphasize the host, and omit the user name, which could imitate a host. @param {string} text */
function createAddress(text) {
  const url = URL.canParse(text) ? new URL(text) : null;
  if (!url?.host) return createElement("span", {}, text.slice(0, MAX_ADDRESS_LENGTH));
  const scheme = createElement("span", "scheme", `${url.protocol}//`);
  const path = (url.pathname + url.search + url.hash).slice(0, MAX_ADDRESS_LENGTH);
  const host = createElement("b", {}, url.host);
  return createElement("span", {}, scheme, host, createElement("span", "truncate", path));
}

/**
 * @param {HTMLElement} root
 * @param {import("./api.js").ApiClient} api A client with the session's viewer token.
 * @param {string} sessionId
 * @param {{onTabChange?: (tabId: string | undefined) => void,
 *   closeTab?: (tabId: string) => Promise<unknown>}} callbacks
 */
export function mountLiveView(root, api, sessionId, { onTabChange, closeTab } = {}) {
  const viewController = new AbortController();
  const { signal } = viewController;
  let screenController = new AbortController();
  /** @type {Tab[]} */
  let tabs = [];
  /** The tab that the user selected, which `tabs` may not include yet. @type {string | undefined} */
  let selectedTabId;
  /** @type {string | undefined} */
  let shownTabId;

  const tabStrip = createElement("div", {
    className: "tab-strip",
    role: "group",
    ariaLabel: "Tabs",
    tabIndex: -1,
  });
  const addressBar = createElement("div", { className: "address", role: "group", ariaLabel: "Page address" });
  const tabState = createElement("span");
  const requestPanel = createUserRequestPanel(api, sessionId, selectTab, () => requestRefresh());
  const focusRequests = () => requestPanel.element.focus();
  const requestCounter = createButton("", focusRequests, {
    className: "primary badge counter",
    hidden: true,
  });
  const screenContainer = createElement("div");
  screenContainer.dataset.empty = "This session has no tabs.";
  const errorAlert = createAlert("view-error");
  const navigationButtons = Object.entries(NAVIGATION_ICONS).map(([label, icon]) =>
    createButton(icon, () => navigateTab(label.toLowerCase()), { className: "quiet", ariaLabel: label }),
  );
  const tabBar = createDiv("row tab-bar", tabStrip, requestCounter);
  const toolbar = createDiv("row toolbar", ...navigationButtons, addressBar, tabState);
  const browserWindow = createDiv("card panel", tabBar, toolbar, screenContainer, errorAlert);
  const view = createDiv("grid live-view", browserWindow, requestPanel.element);
  setChildren(root, view);

  /** @param {unknown} error */
  function showError(error) {
    setText(errorAlert, getErrorMessage(error));
    setTimeout(() => setText(errorAlert, ""), ERROR_DISPLAY_MILLISECONDS);
  }

  /** @param {string} action */
  function navigateTab(action) {
    if (shownTabId)
      api.fetchJson("POST", `tabs/${shownTabId}/navigate`, { action }).then(requestRefresh, showError);
  }

  /** @param {Tab} tab */
  function createTabItem({ id, url }) {
    const label = shortenUrl(url);
    return createDiv(
      "",
      createButton(label, () => selectTab(id), { className: "truncate", value: id, title: id }),
      closeTab &&
        createButton("×", () => closeTab(id).then(requestRefresh), { ariaLabel: `Close tab ${label}` }),
    );
  }

  /**
   * A new tab is not shown automatically, because it could receive a password that is typed for another tab.
   */
  function renderTabs() {
    const tab =
      tabs.find(({ id }) => id === selectedTabId) ?? tabs.find(({ id }) => id === shownTabId) ?? tabs.at(0);
    if (tab?.id !== shownTabId) {
      screenController.abort();
      screenController = new AbortController();
      shownTabId = tab?.id;
      setChildren(screenContainer, tab && createScreen(api, tab.id, screenController.signal));
      onTabChange?.(shownTabId);
    }
    renderList(tabStrip, tabs, createTabItem);
    renderList(addressBar, tab ? [tab.url] : [], createAddress);
    renderList(tabState, tab && tab.state !== "ready" ? [tab.state] : [], (state) =>
      createBadge(state, "warning"),
    );
    markCurrentButton(view, shownTabId);
  }

  /** @param {string} tabId */
  function selectTab(tabId) {
    selectedTabId = tabId;
    renderTabs();
    requestRefresh();
  }

  async function refreshSession() {
    const responses = ["", "/approvals"].map((path) => api.fetchJson("GET", `sessions/${sessionId}${path}`));
    const [session, { approvals, waiting }] = await Promise.all(responses);
    if (signal.aborted) return;
    const requests = [...approvals, ...waiting];
    tabs = session.tabs;
    requestPanel.renderRequests(requests);
    setText(requestCounter, `${requests.length} waiting ↓`);
    requestCounter.hidden = !requests.length;
    renderTabs();
  }

  function closeView() {
    viewController.abort();
    screenController.abort();
  }

  /** @param {unknown} error */
  function onRefreshError(error) {
    if (getErrorCode(error) === "not_found" || getErrorCode(error) === "unauthorized") {
      closeView();
      showMessageCard(root, "This session has ended", "No further action is required.");
    } else showError(error);
  }

  const requestRefresh = startPolling(view, POLL_MILLISECONDS, refreshSession, onRefreshError, signal);
  return { selectTab, closeView };
}
