// The live screenshot of one tab, which forwards the user's input. Each tab has its own screen and input
// queue, so that input for one tab cannot reach another.

import { getErrorCode, getErrorMessage } from "./api.js";
import { createAlert, createButton, createDiv } from "./components.js";
import { createElement, setText } from "./dom.js";
import { EXIT_KEY, forwardKeyboardEvents, forwardPointerEvents } from "./input_events.js";
import { createInputQueue } from "./input_queue.js";
import { startPolling } from "./poll.js";

const FRAME_MILLISECONDS = 200;

/** @param {import("./api.js").ApiClient} api @param {string} tabId @param {AbortSignal} signal */
export function createScreen(api, tabId, signal) {
  const canvas = createElement("canvas", { role: "img", ariaLabel: "Live screenshot", hidden: true });
  const viewport = createDiv("viewport", canvas);
  const overlay = createElement("p", "overlay", "Waiting for a screenshot…");
  const keyboardInput = createElement("textarea", {
    className: "keyboard-input",
    tabIndex: -1,
    ariaLabel: `Keys are sent to the page. Press ${EXIT_KEY} to exit.`,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
  });
  const captureKeyboard = () => keyboardInput.focus({ preventScroll: true });
  const typeButton = createButton("Type in the page", captureKeyboard);
  const toggleZoom = () => (zoomButton.ariaPressed = String(viewport.classList.toggle("zoomed")));
  const zoomButton = createButton("Actual size", toggleZoom, { ariaPressed: "false" });
  const hintText = createElement("span", {}, "Keys are sent to the page. ");
  const hint = createElement(
    "small",
    "hint accent end",
    hintText,
    createElement("kbd", {}, EXIT_KEY),
    " exits.",
  );
  const inputAlert = createAlert();

  async function refreshScreenshot() {
    const response = await api.sendRequest("GET", `tabs/${tabId}/screenshot?format=jpeg`, undefined, signal);
    const bitmap = await createImageBitmap(await response.blob());
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
    canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
    bitmap.close();
    overlay.hidden = true;
  }

  /** @param {unknown} error */
  function showError(error) {
    if (getErrorCode(error) === "not_found") setText(overlay, "This tab is closed.");
    else setText(overlay, `Cannot update the screenshot. ${getErrorMessage(error)}`);
    overlay.hidden = false;
  }

  const requestRefresh = startPolling(viewport, FRAME_MILLISECONDS, refreshScreenshot, showError, signal);
  const enqueueEvent = createInputQueue(
    (events) => api.fetchJson("POST", `tabs/${tabId}/input`, { gestures: events }).then(requestRefresh),
    (error) => {
      setText(inputAlert, `Some of your input was not delivered. ${getErrorMessage(error)}`);
      keyboardInput.blur();
    },
  );
  keyboardInput.onfocus = () => setText(inputAlert, "");
  forwardPointerEvents(canvas, enqueueEvent, captureKeyboard, signal);
  forwardKeyboardEvents(keyboardInput, enqueueEvent, () => typeButton.focus());
  const footer = createDiv("inline screen-footer", typeButton, zoomButton, hint, inputAlert);
  return createDiv("screen", createDiv("screen-body", viewport, overlay, keyboardInput), footer);
}
