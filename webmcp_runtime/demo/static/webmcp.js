// The part of WebMCP that this site uses, which TypeScript's DOM library does not describe.

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} title
 * @property {string} description
 * @property {object} inputSchema
 * @property {{readOnlyHint?: boolean, untrustedContentHint?: boolean, consequentialHint?: boolean}} [annotations]
 * @property {(input: any, options?: {signal?: AbortSignal}) => unknown} execute Chromium 150 may pass no options.
 */

/** @typedef {Pick<Tool, "name" | "description" | "annotations"> & {origin: string}} DiscoveredTool */

/**
 * @typedef {EventTarget & {
 *   registerTool(tool: Tool, options?: {signal?: AbortSignal, exposedTo?: string[]}): Promise<void>,
 *   getTools(options?: {fromOrigins?: string[]}): Promise<DiscoveredTool[]>,
 * }} ModelContext
 */

/** @typedef {SubmitEvent & {agentInvoked?: boolean, respondWith(result: Promise<unknown>): void}} ToolSubmitEvent */

/** Undefined in a browser without WebMCP. */
export const modelContext = /** @type {ModelContext | undefined} */ (Reflect.get(document, "modelContext"));

/**
 * Create the schema of an object that has only the given properties.
 * @param {Record<string, object>} required
 * @param {Record<string, object>} optional
 */
export function createSchema(required = {}, optional = {}) {
  const properties = { ...required, ...optional };
  return { type: "object", properties, required: Object.keys(required), additionalProperties: false };
}
