/** Finds elements in the document and its open shadow roots. The browser computes roles and names. */
function makeControls() {
  const POSSIBLE_CONTROLS = "a, area, button, input, summary, [role]";

  /** Return `root` and the open shadow roots inside it.
   * @param {ParentNode} root @returns {ParentNode[]} */
  function listRoots(root) {
    const hosts = [root, ...root.querySelectorAll("*")].filter((node) => /** @type {Element} */ (node).shadowRoot);
    return [root, ...hosts.flatMap((host) => listRoots(/** @type {any} */ (host).shadowRoot))];
  }

  /** @param {string} selector */
  const queryAll = (selector) => listRoots(document).flatMap((root) => [...root.querySelectorAll(selector)]);

  /** Return `element` and its ancestors, across shadow roots.
   * @param {Element} element */
  function listAncestors(element) {
    const ancestors = [];
    for (let node = /** @type {any} */ (element); node; node = node.parentElement ?? node.parentNode?.host) {
      ancestors.push(/** @type {Element} */ (node));
    }
    return ancestors;
  }

  /** @param {Element} element */
  const isUsable = (element) =>
    element.isConnected &&
    element.checkVisibility({ visibilityProperty: true }) &&
    !element.matches(":disabled") &&
    !listAncestors(element).some((ancestor) => ancestor.matches('[inert], [aria-hidden="true"], [aria-disabled="true"]'));

  /** Return a superset of the text from which the browser computes the accessible name of `element`.
   * @param {any} element */
  function collectNameSources(element) {
    const labels = [...(element.labels ?? []), ...(element.ariaLabelledByElements ?? [])];
    const sources = [element, element.getRootNode().host, ...labels];
    return sources.map((node) => node && node.outerHTML + node.textContent + (node.shadowRoot?.innerHTML ?? "")).join();
  }

  return {
    queryAll,
    listRoots,
    listAncestors,
    isUsable,
    getDocument: () => [document],

    /** Return the usable elements that match `selector`, or null if there are none.
     * @param {string} selector */
    queryUsable(selector) {
      const elements = queryAll(selector).filter(isUsable);
      return elements.length ? elements : null;
    },

    /** @param {Element[]} elements */
    filterUsable: (...elements) => elements.filter(isUsable),

    /** Return whether the tool `id` may have a control. Most have none, and then skip the accessibility tree query.
     * @param {string} id @param {string[]} words */
    mayHaveControl: (id, words) =>
      queryAll("*").some(
        (element) =>
          element.getAttribute("toolname") === id ||
          ((element.matches(POSSIBLE_CONTROLS) || element.localName.includes("-")) &&
            words.some((word) => collectNameSources(element).toLowerCase().includes(word))),
      ),

    /** @param {Element} element */
    getBoundingBox(element) {
      const { x, y, width, height } = element.getBoundingClientRect();
      return [x, y, width, height];
    },
  };
}
