// The "Agent activity" panel, which lists the most recent tool calls.

import { createToolRow, findElement, throttleRender } from "./dom.js";

const MAX_ENTRIES = 8;

/** @type {{toolName: string, outcome: string, count: number}[]} Newest first. */
const entries = [];

/**
 * Run `execute`, and record its outcome.
 * @template T
 * @param {string} toolName
 * @param {() => T | Promise<T>} execute
 */
export async function runLoggedCall(toolName, execute) {
  try {
    const result = await execute();
    recordCall(toolName, "done");
    return result;
  } catch (error) {
    recordCall(toolName, error instanceof DOMException && error.name === "AbortError" ? "aborted" : "failed");
    throw error;
  }
}

/**
 * @param {string} toolName
 * @param {"done" | "aborted" | "failed"} outcome
 */
export function recordCall(toolName, outcome) {
  if (entries[0]?.toolName === toolName && entries[0].outcome === outcome) entries[0].count++;
  else entries.unshift({ toolName, outcome, count: 1 });
  entries.splice(MAX_ENTRIES);
  scheduleRender();
}

const scheduleRender = throttleRender(() => {
  const rows = entries.map(({ toolName, outcome, count }) =>
    createToolRow(toolName, count > 1 ? `${outcome} × ${count.toLocaleString("en")}` : outcome, outcome),
  );
  findElement("#activity").replaceChildren(...rows);
});
