// Small elements that several pages use.

import { createElement, setChildren } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} className @param {Child[]} children */
export const createDiv = (className, ...children) => createElement("div", className, ...children);
/** @param {string} text @param {string} [className] */
export const createCode = (text, className) => createElement("code", className, text);
/** @param {Child[]} children */
export const createSmall = (...children) => createElement("small", {}, ...children);
/** @param {string} text @param {string} [colorClass] */
export const createBadge = (text, colorClass = "") => createElement("span", `badge ${colorClass}`, text);
/** Create a block that is focusable, so that the keyboard can scroll it. @param {string} text */
export const createTextBlock = (text) => createElement("pre", { tabIndex: 0 }, text);
/** @param {string} [className] */
export const createAlert = (className = "") =>
  createElement("p", { className: `error ${className}`, role: "alert" });

/** @param {string} text @param {() => unknown} onclick @param {Partial<HTMLButtonElement>} [properties] */
export function createButton(text, onclick, properties) {
  return createElement("button", { type: "button", onclick, ...properties }, text);
}

/** @param {(Child | Child[])[]} cells */
export function createRow(...cells) {
  return createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, ...[cell].flat())));
}

/**
 * Replace the content of `root` with a message.
 * @param {Element} root @param {string} title @param {string} text
 */
export function showMessageCard(root, title, text) {
  const heading = createElement("h2", {}, title);
  setChildren(root, createElement("div", { className: "card empty", role: "alert" }, heading, text));
}
