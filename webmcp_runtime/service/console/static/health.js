// The statistics tiles and the browser table, which only the operator sees.

import { createBadge, createCode, createDiv, createRow } from "./components.js";
import { createElement, getElement, renderList } from "./dom.js";
import { formatDuration, formatNumber } from "./format.js";
import { reportBackgroundError } from "./notifications.js";
import { startPolling } from "./poll.js";

/** @typedef {import("./wire.js").Statistics} Statistics */
/** @typedef {[label: string, value: number, details: string, hasWarning?: boolean]} Tile */

/** @param {[string, number][]} counts */
const formatCounts = (counts) => counts.map(([name, count]) => `${formatNumber(count)} ${name}`).join(", ");

/** @param {Statistics} statistics @returns {Tile[]} */
function listTiles(statistics) {
  const browserEvents = Object.entries({
    lost: statistics.browsers_lost,
    retired: statistics.browsers_retired,
  });
  const sessionStates = Object.entries({
    warm: statistics.sessions_warm,
    waiting: statistics.sessions_waiting,
  });
  const unreadyTabs = Object.entries(statistics.tab_states).filter(
    ([state, count]) => state !== "ready" && count,
  );
  const tabDetails =
    formatCounts(unreadyTabs) || `All ready, ${formatNumber(statistics.tabs_recovered)} recovered`;
  const failures = Object.entries(statistics.calls_failed).sort(([, a], [, b]) => b - a);
  const failedCount = failures.reduce((sum, [, count]) => sum + count, 0);
  return [
    ["Browsers", statistics.browsers.length, formatCounts(browserEvents)],
    ["Sessions", statistics.sessions, formatCounts(sessionStates), statistics.sessions_waiting > 0],
    ["Tabs", statistics.tabs, tabDetails, unreadyTabs.length > 0],
    ["Tools", statistics.tools, `${formatNumber(statistics.definitions)} distinct`],
    ["Calls", statistics.calls_succeeded + failedCount, `${formatNumber(statistics.calls_pending)} pending`],
    ["Failed", failedCount, formatCounts(failures.slice(0, 3)) || "None"],
  ];
}

/** @param {Tile} tile */
function createTile([label, value, details, hasWarning]) {
  return createDiv(
    "card tile",
    createElement("dt", "muted", label),
    createElement("dd", "value", formatNumber(value)),
    createElement("dd", {}, createElement("small", hasWarning ? "warning" : "", details)),
  );
}

/** @param {Statistics["browsers"][number]} browser */
function createBrowserRow({ id, product, sessions, age, memory, retiring }) {
  const state = retiring ? createBadge("retiring", "warning") : createBadge("serving", "success");
  const memoryText = memory === null ? "–" : `${formatNumber(memory / 2 ** 20)} MiB`;
  return createRow(createCode(id), product, formatNumber(sessions), formatDuration(age), memoryText, state);
}

/** @param {import("./api.js").ApiClient} api */
export function mountHealth(api) {
  async function refreshStatistics() {
    /** @type {Statistics} */
    const statistics = await api.fetchJson("GET", "statistics");
    renderList(getElement("tiles"), listTiles(statistics), createTile);
    renderList(getElement("browsers"), statistics.browsers, createBrowserRow);
  }
  startPolling(getElement("overview"), 1000, refreshStatistics, reportBackgroundError);
}
