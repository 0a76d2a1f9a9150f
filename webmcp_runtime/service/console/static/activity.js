// The charts and the call log. Events update only the `CallHistory`, from which a timer renders the page.

import { CallHistory, computeQuantile } from "./call_history.js";
import { createChart } from "./chart.js";
import { createBadge, createCode, createRow } from "./components.js";
import { filterItems, getElement, getInput, renderList, setText } from "./dom.js";
import { formatDuration, formatNumber, formatTime } from "./format.js";
import { reportBackgroundError } from "./notifications.js";
import { startPolling } from "./poll.js";

const MAX_SHOWN_CALLS = 100;
const RECONNECT_MILLISECONDS = 2000;

/** @param {string} textContent @param {string} colorClass */
function setConnectionStatus(textContent, colorClass) {
  Object.assign(getElement("connection"), { textContent, className: colorClass });
}

/** @param {import("./api.js").ApiClient} api @param {CallHistory} history */
async function recordEvents(api, history) {
  for (;;) {
    try {
      await api.streamEvents(
        () => setConnectionStatus("Live", "success"),
        (event) => history.recordEvent(event),
      );
    } catch (error) {
      // An interrupted stream throws a TypeError, which the connection status already reports.
      if (!(error instanceof TypeError)) reportBackgroundError(error);
    }
    setConnectionStatus("Reconnecting", "error");
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MILLISECONDS));
  }
}

/** @param {import("./call_history.js").CallRecord} call */
function createCallRow({ time, tool, tab, error, seconds }) {
  const outcome = createBadge(error ?? "ok", error ? "error" : "success");
  const duration = formatDuration(seconds);
  return createRow(formatTime(time), createCode(tool), createCode(tab, "muted"), outcome, duration);
}

/** @param {import("./api.js").ApiClient} api */
export function mountActivity(api) {
  const history = new CallHistory();
  const renderRateChart = createChart(getElement("rate"), formatNumber, 2);
  const renderLatencyChart = createChart(getElement("latency"), formatDuration, 0.002);
  const filterInput = getInput("log-filter");
  const failedCheckbox = getInput("log-failed");
  const pauseCheckbox = getInput("log-paused");
  let recentCalls = history.getRecentCalls();

  function renderCharts() {
    const buckets = history.getBuckets();
    renderRateChart([
      { name: "Failed", colorClass: "error", values: buckets.map((bucket) => bucket && bucket.failedCount) },
      { name: "All", colorClass: "accent", values: buckets.map((bucket) => bucket && bucket.callCount) },
    ]);
    renderLatencyChart([
      { name: "p95", colorClass: "warning", values: buckets.map((bucket) => computeQuantile(bucket, 0.95)) },
      { name: "Median", colorClass: "accent", values: buckets.map((bucket) => computeQuantile(bucket, 0.5)) },
    ]);
  }

  function renderLog() {
    if (!pauseCheckbox.checked) recentCalls = history.getRecentCalls();
    const calls = failedCheckbox.checked ? recentCalls.failed : recentCalls.all;
    const matches = filterItems(calls, filterInput, ({ tool, tab, error }) => [tool, tab, error ?? "ok"]);
    renderList(getElement("log"), matches.slice(0, MAX_SHOWN_CALLS), createCallRow, ({ id }) => String(id));
    let summary = `${formatNumber(history.callCount)} since this page opened`;
    if (history.missedCount)
      summary += `. The charts exclude ${formatNumber(history.missedCount)} dropped events`;
    setText(getElement("log-count"), summary);
  }

  filterInput.oninput = failedCheckbox.onchange = pauseCheckbox.onchange = renderLog;
  startPolling(getElement("overview"), 500, () => (renderCharts(), renderLog()), reportBackgroundError);
  recordEvents(api, history);
}
