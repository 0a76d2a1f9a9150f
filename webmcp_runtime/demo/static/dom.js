// DOM helpers. Text is assigned only through textContent, so it is never parsed as markup.

const RENDER_DELAY_MILLISECONDS = 100;

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {T}
 */
export function findElement(selector, root = document) {
  const element = root.querySelector(selector);
  if (!element) throw new Error(`No element matches ${selector}`);
  return /** @type {T} */ (element);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} textContent
 * @param {string} className
 */
export function createElement(tag, textContent = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

/**
 * Create a row of a side panel.
 * @param {string} toolName
 * @param {string} details
 * @param {string} [detailsClass]
 */
export function createToolRow(toolName, details, detailsClass) {
  const row = createElement("li");
  row.append(createElement("code", toolName), createElement("span", details, detailsClass));
  return row;
}

/** @param {string} selector A template that contains one element. */
export function cloneTemplate(selector) {
  /** @type {HTMLTemplateElement} */
  const template = findElement(selector);
  return findElement("*", document.importNode(template.content, true));
}

/**
 * Set the text only if it differs, which avoids a layout and preserves the user's selection.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Return a function that schedules `render`. The requests within RENDER_DELAY_MILLISECONDS are coalesced.
 * @param {() => unknown} render
 */
export function throttleRender(render) {
  /** @type {number | undefined} */
  let timer;
  return () => {
    timer ??= setTimeout(() => {
      timer = undefined;
      render();
    }, RENDER_DELAY_MILLISECONDS);
  };
}
