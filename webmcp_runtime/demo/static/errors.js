// Shows the error of a user's action. An agent receives the error as the outcome of its call instead.

import { findElement } from "./dom.js";

/** @param {() => Promise<unknown>} action */
export async function runUserAction(action) {
  findElement("#error").textContent = "";
  try {
    await action();
  } catch (error) {
    findElement("#error").textContent = error instanceof Error ? error.message : String(error);
  }
}

/**
 * Run `action` on each click of `button`.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} action
 */
export const handleClick = (button, action) => button.addEventListener("click", () => runUserAction(action));
