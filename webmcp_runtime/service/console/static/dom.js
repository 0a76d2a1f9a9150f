// DOM helpers. A string becomes a text node or a property value, and is never parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class name.
 * @param {Child[]} children
 */
export function createElement(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  setChildren(element, ...children);
  return element;
}

/**
 * Replace the children of `parent`, skipping falsy values.
 * @param {Element} parent @param {Child[]} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Set the text only if it differs, which preserves a selection and stops a screen reader from repeating it.
 * @param {Element} element @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} id */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const getInput = (id) => /** @type {HTMLInputElement} */ (getElement(id));

/**
 * Return the `items` whose text contains the value of `input`, ignoring case.
 * @template Item
 * @param {Item[]} items @param {HTMLInputElement} input @param {(item: Item) => unknown[]} getSearchFields
 */
export function filterItems(items, input, getSearchFields) {
  const query = input.value.trim().toLowerCase();
  return items.filter((item) => getSearchFields(item).join(" ").toLowerCase().includes(query));
}

/** @type {WeakMap<Element, string>} */
const keysByElement = new WeakMap();

/**
 * Give `parent` one child per item. A child whose key is unchanged is kept, with its focus and input state.
 * @template Item
 * @param {Element} parent @param {Item[]} items
 * @param {(item: Item) => Element} createChild @param {(item: Item) => string} [getKey]
 */
export function renderList(parent, items, createChild, getKey = JSON.stringify) {
  const staleChildren = new Map([...parent.children].map((child) => [keysByElement.get(child), child]));
  const children = items.map((item) => {
    const key = getKey(item);
    const child = staleChildren.get(key) ?? createChild(item);
    staleChildren.delete(key);
    keysByElement.set(child, key);
    return child;
  });
  for (const child of staleChildren.values()) {
    // Removing the focused element would reset keyboard navigation to the top of the page.
    if (child.contains(document.activeElement)) {
      /** @type {HTMLElement | null} */ (parent.closest("[tabindex]"))?.focus({ preventScroll: true });
    }
    child.remove();
  }
  let nextChild = parent.firstElementChild;
  for (const child of children) {
    if (child === nextChild) nextChild = child.nextElementSibling;
    else parent.insertBefore(child, nextChild);
  }
}

/**
 * Set `aria-current` on the buttons that have `value`.
 * @param {Element} parent @param {string | undefined} value
 */
export function markCurrentButton(parent, value) {
  for (const button of parent.querySelectorAll("button[value]")) {
    button.ariaCurrent = button.getAttribute("value") === value ? "true" : null;
  }
}
