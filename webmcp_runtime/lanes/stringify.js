/**
 * Returns a `JSON.stringify` that ignores a `toJSON` which a library has added to all arrays or all objects.
 * It captures the built-ins that it needs, so a page that replaces them later does not affect it.
 *
 * @returns {(value: unknown) => string}
 */
function createStringify() {
  "use strict";
  const { stringify } = JSON;
  const arrayPrototype = /** @type {any} */ (Array.prototype);
  const objectPrototype = /** @type {any} */ (Object.prototype);
  return (value) => {
    const arrayHook = arrayPrototype.toJSON;
    if (!arrayHook) return stringify(value);
    return stringify(value, function (key, converted) {
      const original = this[key];
      const hook = original?.toJSON;
      return hook && (hook === arrayHook || hook === objectPrototype.toJSON) ? original : converted;
    });
  };
}
