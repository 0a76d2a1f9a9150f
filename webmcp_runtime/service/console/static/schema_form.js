// Form controls that are generated from a JSON Schema. They only collect input, which the service validates.

import { getErrorMessage } from "./api.js";
import { createCode, createSmall } from "./components.js";
import { createElement } from "./dom.js";
import { parseJsonLosslessly } from "./format.js";

const MAX_FIELDS = 100;
const MAX_OPTIONS = 1000;
const UNSUPPORTED_KEYWORDS = ["$ref", "oneOf", "anyOf", "allOf", "if", "patternProperties"];

/** @typedef {{control: HTMLElement, typeLabel: string, readValue: () => unknown}} Editor */

/** @param {any} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
/** @param {unknown} value */
const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {string} fieldName @param {string} text */
export function parseJsonField(fieldName, text) {
  try {
    return text.trim() ? parseJsonLosslessly(text) : undefined;
  } catch (error) {
    throw new Error(`${fieldName} is not JSON: ${getErrorMessage(error)}`);
  }
}

/** @param {any} schema @returns {unknown[] | undefined} */
function listAllowedValues(schema) {
  if (Array.isArray(schema.enum)) return schema.enum;
  if ("const" in schema) return [schema.const];
  const branches = schema.oneOf ?? schema.anyOf;
  if (Array.isArray(branches) && branches.every((branch) => isObject(branch) && "const" in branch)) {
    return branches.map((branch) => branch.const);
  }
  return schema.type === "boolean" ? [true, false] : undefined;
}

/**
 * Create an editor whose blank value is undefined.
 * @param {string} name @param {any} schema @param {boolean} required @returns {Editor}
 */
function createEditor(name, schema, required) {
  const placeholder = "default" in schema ? formatValue(schema.default) : "";
  const values = listAllowedValues(schema);
  if (values && values.length <= MAX_OPTIONS) {
    const options = values.map((value, index) => new Option(formatValue(value), String(index)));
    const blankOption = new Option(required ? "Select…" : "Omit", "");
    const control = createElement("select", { required }, blankOption, ...options);
    return { control, typeLabel: "enum", readValue: () => values[control.selectedIndex - 1] };
  }
  if (schema.type === "string") {
    const type = schema.format === "password" ? "password" : "text";
    const control = createElement("input", { type, placeholder, autocomplete: "off" });
    return { control, typeLabel: "string", readValue: () => control.value || (required ? "" : undefined) };
  }
  if (schema.type === "number" || schema.type === "integer") {
    const step = schema.type === "integer" ? "1" : "any";
    const control = createElement("input", { type: "number", step, placeholder, required });
    const readNumber = () =>
      /^-?[1-9]\d*$/.test(control.value) ? parseJsonLosslessly(control.value) : control.valueAsNumber;
    return { control, typeLabel: schema.type, readValue: () => (control.value ? readNumber() : undefined) };
  }
  const control = createElement("textarea", { rows: 2, placeholder, required, spellcheck: false });
  const typeLabel = typeof schema.type === "string" ? `${schema.type}, as JSON` : "JSON";
  return { control, typeLabel, readValue: () => parseJsonField(name, control.value) };
}

/**
 * Create a labelled control per property, or return null if `schema` is not a plain object schema.
 * @param {any} schema
 */
export function createSchemaForm(schema) {
  if (!isObject(schema) || UNSUPPORTED_KEYWORDS.some((keyword) => keyword in schema)) return null;
  const properties = Object.entries(isObject(schema.properties) ? schema.properties : {});
  if (properties.length > MAX_FIELDS || (!properties.length && schema.additionalProperties)) return null;
  const fields = properties.map(([name, subschema]) => {
    const property = isObject(subschema) ? subschema : {};
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    const { control, typeLabel, readValue } = createEditor(name, property, required);
    const typeHint = createSmall(required ? `${typeLabel}, required` : typeLabel);
    const title = createElement("span", {}, createCode(name), " ", typeHint);
    const description = typeof property.description === "string" && createSmall(property.description);
    return { name, readValue, label: createElement("label", "field", title, control, description) };
  });
  return {
    labels: fields.map(({ label }) => label),
    readInput: () => Object.fromEntries(fields.map(({ name, readValue }) => [name, readValue()])),
  };
}
