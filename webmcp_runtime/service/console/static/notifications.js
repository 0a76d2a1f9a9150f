// Toasts, error reporting and the confirmation dialog.

import { getErrorCode, getErrorMessage } from "./api.js";
import { createButton, createDiv } from "./components.js";
import { createElement, getElement, setChildren, setText } from "./dom.js";

export const CREDENTIAL_STORAGE_KEY = "webmcp.key";
const TOAST_MILLISECONDS = 4000;

export function signOut() {
  sessionStorage.removeItem(CREDENTIAL_STORAGE_KEY);
  location.reload();
}

/**
 * Show `text`. A toast with a `colorClass` stays until it is dismissed.
 * @param {string} text @param {string} [colorClass]
 */
function showToast(text, colorClass = "") {
  const dismissButton = createButton("×", () => toast.remove(), { className: "quiet", ariaLabel: "Dismiss" });
  const toast = createDiv(`card row toast ${colorClass}`, createElement("span", {}, text), dismissButton);
  setChildren(getElement("toasts"), toast);
  if (!colorClass) setTimeout(() => toast.remove(), TOAST_MILLISECONDS);
}

/** Report the `error` of a background request, which will be retried. @param {unknown} error */
export function reportBackgroundError(error) {
  const code = getErrorCode(error);
  if (code === "unauthorized") signOut();
  // The header shows that the service is unreachable, and the next refresh removes a closed session or tab.
  else if (code !== "unreachable" && code !== "not_found") showToast(getErrorMessage(error), "error");
}

/** Run an `action` that the user requested, and show its error. @param {() => Promise<unknown>} action */
export function runUserAction(action) {
  setChildren(getElement("toasts"));
  return action().catch((error) => showToast(getErrorMessage(error), "error"));
}

/**
 * Run `action` on each submit, unless it is still running.
 * @param {HTMLElement} form @param {() => Promise<unknown>} action
 */
export function handleSubmit(form, action) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await runUserAction(action);
    form.ariaBusy = null;
  };
}

/** @param {string} label @param {string} text */
export function createCopyButton(label, text) {
  async function copyText() {
    if (!isSecureContext) throw new Error("The clipboard is available only on https or localhost.");
    await navigator.clipboard.writeText(text);
    showToast("Copied.");
  }
  return createButton(label, () => runUserAction(copyText));
}

/**
 * Run `action` if the user confirms it.
 * @param {string} title @param {string} description @param {string} buttonLabel
 * @param {() => Promise<unknown>} action
 */
export function confirmAction(title, description, buttonLabel, action) {
  setText(getElement("confirm-title"), title);
  setText(getElement("confirm-description"), description);
  setText(getElement("confirm-button"), buttonLabel);
  getElement("confirm-button").onclick = () => runUserAction(action);
  /** @type {HTMLDialogElement} */ (getElement("confirm")).showModal();
}
