// The session list, and the details of the selected session.

import { ApiClient } from "./api.js";
import { createBadge, createButton, createCode, showMessageCard } from "./components.js";
import {
  createElement,
  filterItems,
  getElement,
  getInput,
  markCurrentButton,
  renderList,
  setChildren,
  setText,
} from "./dom.js";
import { formatListSize, shortenUrl } from "./format.js";
import { mountLiveView } from "./live_view.js";
import {
  confirmAction,
  createCopyButton,
  handleSubmit,
  reportBackgroundError,
  runUserAction,
} from "./notifications.js";
import { startPolling } from "./poll.js";
import { mountTools } from "./tools.js";

/** @typedef {import("./wire.js").Session} Session */

const MAX_SHOWN_SESSIONS = 200;

/** @param {Session} session */
const getSearchFields = ({ id, tenant, tabs }) => [id, tenant, ...tabs.flatMap((tab) => [tab.id, tab.url])];

/** @param {ApiClient} api */
export function mountSessions(api) {
  const filterInput = getInput("session-filter");
  const showTabTools = mountTools(api);
  /** @type {Session[]} */
  let sessions = [];
  /** @type {{id: string, liveView?: ReturnType<typeof mountLiveView>} | undefined} */
  let selection;
  /** Counts local changes, so that a list that was requested before a change cannot revert it. */
  let changeCount = 0;

  /** @param {Session | undefined} session */
  function selectSession(session) {
    const hasSameView = Boolean(session?.viewer_url) === Boolean(selection?.liveView);
    if (session?.id === selection?.id && hasSameView) return;
    selection?.liveView?.closeView();
    selection = undefined;
    showTabTools(undefined);
    getElement("session-details").hidden = !session;
    getElement("no-session").hidden = Boolean(session);
    if (!session) return;
    const { id, agent_token, viewer_url, restore_error = "" } = session;
    selection = { id };
    if (viewer_url) {
      const viewerApi = new ApiClient(new URL(viewer_url).hash.slice(1));
      const callbacks = { onTabChange: showTabTools, closeTab };
      selection.liveView = mountLiveView(getElement("live"), viewerApi, id, callbacks);
    } else showMessageCard(getElement("live"), "This session was not restored", restore_error);
    setText(getElement("session-id"), id);
    setChildren(
      getElement("session-actions"),
      agent_token && createCopyButton("Copy agent token", agent_token),
      viewer_url && createCopyButton("Copy live view link", viewer_url),
      createButton("Close session", () => confirmClose(id), { className: "danger" }),
    );
    markCurrentButton(getElement("session-list"), id);
  }

  /** @param {Session[]} newSessions */
  function applyLocalChange(newSessions) {
    changeCount += 1;
    renderSessions(newSessions);
  }

  /** @param {string} sessionId */
  function confirmClose(sessionId) {
    const description = "Its tabs are closed, and its cookies and storage are discarded.";
    confirmAction(`Close ${sessionId}?`, description, "Close session", async () => {
      await api.fetchJson("DELETE", `sessions/${sessionId}`);
      applyLocalChange(sessions.filter(({ id }) => id !== sessionId));
    });
  }

  /** @param {string} tabId */
  const closeTab = (tabId) =>
    runUserAction(() => api.fetchJson("DELETE", `tabs/${tabId}`).then(requestRefresh));

  /** @param {Session} session */
  function createSessionItem(session) {
    const { id, tabs, tenant } = session;
    const unreadyStates = new Set(tabs.map((tab) => tab.state).filter((state) => state !== "ready"));
    const badges = [
      tabs.length > 1 && createBadge(`${tabs.length} tabs`),
      tenant && createBadge(tenant, "accent"),
      session.restore_error && createBadge("not restored", "warning"),
    ];
    badges.push(...Array.from(unreadyStates, (state) => createBadge(state, "warning")));
    const title = createElement("span", "truncate", tabs.length ? shortenUrl(tabs[0].url) : "No tabs");
    const details = createElement("small", "inline", createCode(id), ...badges);
    const onclick = () => selectSession(session);
    return createElement("li", {}, createElement("button", { value: id, onclick }, title, details));
  }

  function renderSessions(newSessions = sessions) {
    sessions = newSessions;
    const shownSessions = filterItems(sessions, filterInput, getSearchFields).slice(0, MAX_SHOWN_SESSIONS);
    renderList(getElement("session-list"), shownSessions, createSessionItem);
    setText(getElement("session-count"), formatListSize(shownSessions.length, sessions.length));
    selectSession(sessions.find(({ id }) => id === selection?.id) ?? sessions[0]);
    markCurrentButton(getElement("session-list"), selection?.id);
  }

  async function refreshSessions() {
    const initialChangeCount = changeCount;
    const response = await api.fetchJson("GET", "sessions");
    if (changeCount === initialChangeCount) renderSessions(response.sessions);
  }

  const requestRefresh = startPolling(getElement("sessions"), 2000, refreshSessions, reportBackgroundError);
  filterInput.oninput = () => renderSessions();
  handleSubmit(getElement("new-session"), async () => {
    const session = await api.fetchJson("POST", "sessions", { url: getInput("session-url").value });
    getInput("session-url").value = "";
    selectSession(session);
    applyLocalChange([...sessions.filter(({ id }) => id !== session.id), session]);
  });
  handleSubmit(getElement("new-tab"), async () => {
    const { id, liveView } = selection ?? {}; // The selection can change during the request.
    const tab = await api.fetchJson("POST", `sessions/${id}/tabs`, { url: getInput("tab-url").value });
    getInput("tab-url").value = "";
    liveView?.selectTab(tab.id);
    requestRefresh();
  });
}
