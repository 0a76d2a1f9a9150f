/**
 * Runs a `Script` in the page's main world. Resolves to "=" and the result's JSON, or "!" and the error.
 *
 * @param {(value: unknown) => string} stringify
 * @param {Function} script
 * @param {string} key The global that holds the AbortController while the script runs.
 * @param {string} json The input.
 * @param {object} ctx
 * @param {number} maxLength A longer result resolves to ">". If it is 0, the result is discarded.
 */
async function runScript(stringify, script, key, json, ctx, maxLength) {
  const controller = new AbortController();
  Object.defineProperty(globalThis, key, { value: controller, configurable: true });
  try {
    if (typeof script !== "function") throw new Error("its Script is not a function");
    const value = await script(JSON.parse(json), { ...ctx, signal: controller.signal });
    const text = maxLength ? stringify(value ?? null) : "null";
    if (text === undefined) throw new Error(`its result is not JSON: it is a ${typeof value}`);
    return maxLength && text.length > maxLength ? ">" : `=${text}`;
  } catch (error) {
    const text = error instanceof Error || typeof error !== "object" ? String(error) : stringify(error);
    return `!${text.replace(/^Error: /, "").slice(0, 4000)}`;
  } finally {
    Reflect.deleteProperty(globalThis, key);
  }
}
