// The colour picker. It runs in a cross-site frame, and exposes its tool to the board.

import { createElement, findElement } from "./dom.js";
import { otherOrigin } from "./origins.js";
import { createSchema, modelContext } from "./webmcp.js";

const COLOURS = ["indigo", "teal", "moss", "amber", "rose"];

const swatches = COLOURS.map((colour) => {
  const swatch = Object.assign(createElement("input"), { type: "radio", name: "colour", value: colour });
  swatch.title = swatch.ariaLabel = swatch.dataset.colour = colour;
  swatch.checked = colour === COLOURS[0];
  swatch.addEventListener("change", () => selectColour(colour, { isToolCall: false }));
  return swatch;
});
findElement("[role=radiogroup]").append(...swatches);

/**
 * @param {string} colour
 * @param {{isToolCall: boolean}} source
 */
function selectColour(colour, { isToolCall }) {
  for (const swatch of swatches) swatch.checked = swatch.value === colour;
  parent.postMessage({ colour, isToolCall }, otherOrigin);
}

modelContext?.registerTool(
  {
    name: "pick_colour",
    title: "Pick a colour",
    annotations: { readOnlyHint: false },
    description: "Change the board's accent colour until the page is reloaded.",
    inputSchema: createSchema({ colour: { type: "string", enum: COLOURS, description: "The new colour." } }),
    execute({ colour }) {
      if (!COLOURS.includes(colour)) throw new RangeError(`colour must be one of ${COLOURS.join(", ")}, .`);
      selectColour(colour, { isToolCall: true });
      return { colour };
    },
  },
  { exposedTo: [otherOrigin] },
);
