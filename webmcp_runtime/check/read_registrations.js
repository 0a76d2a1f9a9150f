/**
 * Returns the entries of count_registrations.js as JSON text.
 *
 * @param {(value: unknown) => string} stringify
 * @param {string} key
 */
function readRegistrations(stringify, key) {
  return stringify([...(/** @type {any} */ (window)[Symbol.for(key)]?.values() ?? [])]);
}
