// Converts the user's input on the screenshot into input events for the remote page.

/** @typedef {(event: import("./wire.js").RemoteInputEvent) => void} SendEvent */

export const EXIT_KEY = "F2";
const MODIFIER_KEYS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];
const IGNORED_KEYS = [...MODIFIER_KEYS, "Dead", "Process", "Unidentified"];
const IME_KEY_CODE = 229;
const LINE_HEIGHT_PIXELS = 32;

/**
 * Command maps to Control, because the remote browser rarely runs on macOS.
 * @param {MouseEvent | KeyboardEvent} event
 */
function listModifiers({ altKey, ctrlKey, metaKey, shiftKey }) {
  return [altKey && "alt", (ctrlKey || metaKey) && "ctrl", shiftKey && "shift"].flatMap((name) => name || []);
}

/**
 * @param {HTMLCanvasElement} canvas @param {SendEvent} sendEvent @param {() => void} onClick
 * @param {AbortSignal} signal
 */
export function forwardPointerEvents(canvas, sendEvent, onClick, signal) {
  /** @type {"none" | "left" | "right"} */
  let button = "none";
  /** @type {PointerEvent | null} */
  let lastTouch = null;

  /** Return the position in the remote page, and the modifiers. @param {MouseEvent} event */
  function getPointerState(event) {
    const bounds = canvas.getBoundingClientRect();
    const scale = canvas.width / bounds.width;
    const x = (event.clientX - bounds.left) * scale;
    const y = (event.clientY - bounds.top) * scale;
    return { x, y, modifiers: listModifiers(event) };
  }

  /** @param {"down" | "up" | "move"} type @param {MouseEvent} event */
  function sendMouseEvent(type, event) {
    sendEvent({
      type,
      ...getPointerState(event),
      button,
      clicks: type === "move" ? 0 : Math.min(3, event.detail),
    });
  }

  /** @param {MouseEvent} event */
  function releaseButton(event) {
    if (button !== "none") sendMouseEvent("up", event);
    button = "none";
  }

  // Clicks use mouse events, because these have a click count and a tap also produces them.
  canvas.onmousedown = (event) => {
    event.preventDefault();
    if (event.button !== 0 && event.button !== 2) return;
    button = event.button ? "right" : "left";
    sendMouseEvent("down", event);
    // On a touch screen, onClick would open the virtual keyboard on every tap.
    if (!lastTouch) onClick();
  };
  addEventListener("mouseup", releaseButton, { signal });
  canvas.onmousemove = (event) => sendMouseEvent("move", event);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    if (event.ctrlKey) return; // Control with the wheel zooms the local browser.
    event.preventDefault();
    const scale = [1, LINE_HEIGHT_PIXELS, canvas.height][event.deltaMode];
    sendEvent({
      type: "wheel",
      ...getPointerState(event),
      delta_x: event.deltaX * scale,
      delta_y: event.deltaY * scale,
    });
  };
  canvas.onpointerdown = (event) => (lastTouch = event.pointerType === "touch" ? event : null);
  canvas.onpointermove = (event) => {
    if (event.pointerId !== lastTouch?.pointerId) return;
    const [start, end] = [lastTouch, event].map(getPointerState);
    sendEvent({ type: "wheel", ...end, delta_x: start.x - end.x, delta_y: start.y - end.y });
    lastTouch = event;
  };
}

/**
 * Forward the keys of `textarea`, which also receives pastes, IME text and the input of a virtual keyboard.
 * @param {HTMLTextAreaElement} textarea @param {SendEvent} sendEvent @param {() => void} onExit
 */
export function forwardKeyboardEvents(textarea, sendEvent, onExit) {
  textarea.onkeydown = (event) => {
    const { key, keyCode, ctrlKey, metaKey, shiftKey, altKey } = event;
    const isPaste = ((ctrlKey || metaKey) && key.toLowerCase() === "v") || (shiftKey && key === "Insert");
    // The characters that AltGr and Option produce arrive as input events.
    const hasAltModifier = event.getModifierState("AltGraph") || (altKey && !/[a-z0-9]/i.test(key));
    const isAltCharacter = hasAltModifier && [...key].length === 1;
    const isComposing = event.isComposing || keyCode === IME_KEY_CODE;
    if (isComposing || isPaste || isAltCharacter || IGNORED_KEYS.includes(key)) return;
    event.preventDefault();
    if (key === EXIT_KEY) onExit();
    else sendEvent({ type: "key", key, key_code: keyCode & 255, modifiers: listModifiers(event) });
  };
  function flushText() {
    if (textarea.value) sendEvent({ type: "text", text: textarea.value });
    textarea.value = "";
  }
  textarea.addEventListener("input", (event) => /** @type {InputEvent} */ (event).isComposing || flushText());
  textarea.addEventListener("compositionend", flushText);
}
