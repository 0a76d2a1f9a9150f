// The board's entry point. It does not await, so every tool is registered before the load event.

import { recordCall } from "./activity.js";
import { mountBrainstorm } from "./brainstorm.js";
import { mountCards } from "./cards.js";
import { mountComments } from "./comments.js";
import { mountDiscovery } from "./discovery.js";
import { findElement } from "./dom.js";
import { handleClick, runUserAction } from "./errors.js";
import { otherOrigin } from "./origins.js";
import * as store from "./store.js";
import { registerTools } from "./tools.js";
import { modelContext } from "./webmcp.js";

if (modelContext) {
  registerTools(modelContext);
  mountDiscovery(modelContext);
}
mountCards();
mountComments();
mountBrainstorm();

/** @type {HTMLFormElement} */
const ideaForm = findElement("#new-idea");
ideaForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const [titleInput, detailsInput] = ideaForm.querySelectorAll("input");
  runUserAction(async () => {
    await store.addIdea({ title: titleInput.value, details: detailsInput.value });
    ideaForm.reset();
    titleInput.focus();
  });
});
handleClick(findElement("#clear"), store.clearBoard);
handleClick(findElement("#undo"), store.restoreBoard);

/** @type {HTMLIFrameElement} */
const widget = findElement("#widget");
addEventListener("message", ({ source, origin, data }) => {
  if (source !== widget.contentWindow || origin !== otherOrigin) return;
  document.documentElement.dataset.colour = data.colour;
  if (data.isToolCall) recordCall("pick_colour", "done");
});
widget.src = `${otherOrigin}/widget.html`;

runUserAction(store.ensureLoaded);
