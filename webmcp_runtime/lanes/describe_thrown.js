/**
 * Returns the JSON of a thrown object, which CDP describes only as "Object".
 * @this {object}
 */
function describeThrown() {
  try {
    return JSON.stringify(this).slice(0, 4000);
  } catch {
    return "";
  }
}
