// A slow tool that shows its progress and can be aborted. Its suggestions come from fixed templates.

import { createElement, findElement } from "./dom.js";
import { handleClick, runUserAction } from "./errors.js";
import * as store from "./store.js";

export const DEFAULT_SECONDS = 3;
export const MAX_SECONDS = 600;
export const MAX_TOPIC_LENGTH = 80;

const PREFIXES = [
  "Run a one-week trial of",
  "Write a field guide to",
  "Hold an open day for",
  "Draw a map of",
  "Find a sponsor for",
];

const form = findElement("#brainstorm");
/** @type {HTMLProgressElement} */
const progressBar = findElement("progress", form);
const stopButton = findElement(".stop", form);
const list = findElement("ul", form);

/** @type {AbortController | undefined} The controller of the most recent call, which is the one that the panel shows. */
let latestController;

/**
 * @param {{topic: string, seconds?: number}} input
 * @param {{signal?: AbortSignal}} [options]
 */
export async function generateSuggestions({ topic, seconds = DEFAULT_SECONDS }, options) {
  // The browser does not validate input against a tool's schema, and this input does not reach the server.
  if (typeof topic !== "string" || !topic.trim() || [...topic].length > MAX_TOPIC_LENGTH) {
    throw new TypeError(`topic must be a string of 1 to ${MAX_TOPIC_LENGTH} characters.`);
  }
  if (typeof seconds !== "number" || !(seconds >= 0 && seconds <= MAX_SECONDS)) {
    throw new RangeError(`seconds must be a number from 0 to ${MAX_SECONDS}, got ${seconds}.`);
  }
  const controller = (latestController = new AbortController());
  const signal = options?.signal ? AbortSignal.any([options.signal, controller.signal]) : controller.signal;
  /** @type {string[]} */
  const suggestions = [];
  try {
    for (const prefix of PREFIXES) {
      if (latestController === controller) renderPanel(`Thinking about ${topic}…`, suggestions, { isRunning: true });
      await sleep(seconds / PREFIXES.length, signal);
      suggestions.push(`${prefix} ${topic}`);
    }
    return { topic, suggestions };
  } finally {
    const status = signal.aborted ? "Stopped." : "Select a suggestion to add it to the board.";
    if (latestController === controller) renderPanel(status, suggestions, { isRunning: false });
  }
}

export function mountBrainstorm() {
  stopButton.onclick = () => latestController?.abort(new DOMException("The user stopped the call.", "AbortError"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const topic = /** @type {HTMLInputElement} */ (findElement("input", form)).value;
    runUserAction(() => generateSuggestions({ topic }).catch(ignoreAbortError));
  });
}

/** @param {Error} error */
function ignoreAbortError(error) {
  if (error.name !== "AbortError") throw error;
}

/**
 * @param {number} seconds
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
function sleep(seconds, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const timer = setTimeout(resolve, seconds * 1000);
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}

/**
 * @param {string} status
 * @param {string[]} suggestions
 * @param {{isRunning: boolean}} state
 */
function renderPanel(status, suggestions, { isRunning }) {
  findElement("[role=status]", form).textContent = status;
  progressBar.value = suggestions.length / PREFIXES.length;
  progressBar.hidden = stopButton.hidden = !isRunning;
  // During a call, rows are only appended, so a focused row keeps its focus.
  if (!suggestions.length) list.replaceChildren();
  for (const title of suggestions.slice(list.children.length)) {
    const button = Object.assign(createElement("button", title), { type: "button" });
    handleClick(button, () => store.addIdea({ title }));
    list.appendChild(createElement("li")).append(button);
  }
}
