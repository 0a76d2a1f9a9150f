// The "Tools on this page" panel, which lists the result of getTools() for this page and the widget.

import { createElement, createToolRow, findElement, throttleRender } from "./dom.js";
import { otherOrigin } from "./origins.js";

// A client that controls the browser can register many more tools than the board has.
const MAX_ROWS = 20;

/** @param {import("./webmcp.js").ModelContext} modelContext */
export function mountDiscovery(modelContext) {
  const scheduleRender = throttleRender(async () => {
    const tools = await modelContext.getTools({ fromOrigins: [otherOrigin] });
    const rows = tools.slice(0, MAX_ROWS).map(describeTool);
    if (tools.length > MAX_ROWS) rows.push(createElement("li", `and ${tools.length - MAX_ROWS} more`, "muted"));
    findElement("#tools").replaceChildren(...rows);
  });
  findElement("#unsupported").hidden = true;
  modelContext.addEventListener("toolchange", scheduleRender);
  scheduleRender();
}

/** @param {import("./webmcp.js").DiscoveredTool} tool */
function describeTool({ name, description, annotations, origin }) {
  const labels = [
    annotations?.readOnlyHint && "read-only",
    annotations?.untrustedContentHint && "untrusted",
    annotations?.consequentialHint && "consequential",
    origin !== location.origin && "cross-origin",
  ];
  return Object.assign(createToolRow(name, labels.filter(Boolean).join(", ")), { title: description });
}
