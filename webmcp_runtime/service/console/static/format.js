// Formats values as text.

const MAX_TEXT_LENGTH = 100_000;
const MAX_URL_LENGTH = 200;
const INVISIBLE_CHARACTERS = /[\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]/g;
const TIME_FORMAT = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** @param {number} value */
export const formatNumber = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} shownCount @param {number} totalCount */
export function formatListSize(shownCount, totalCount) {
  const total = formatNumber(totalCount);
  return shownCount < totalCount ? `${formatNumber(shownCount)} of ${total}` : total;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return `${formatNumber(seconds * 1000)} ms`;
  if (seconds < 120) return `${formatNumber(seconds)} s`;
  return seconds < 7200 ? `${formatNumber(seconds / 60)} min` : `${formatNumber(seconds / 3600)} h`;
}

/** @param {number} unixSeconds */
export const formatTime = (unixSeconds) => TIME_FORMAT.format(unixSeconds * 1000);

/** Remove the scheme, the user information and a trailing slash from `url`. @param {string} url */
export function shortenUrl(url) {
  return url.replace(/^https?:\/\/([^/]*@)?|\/$/g, "").slice(0, MAX_URL_LENGTH) || "blank";
}

/** Return indented JSON, with escapes for characters that hide or reorder text. @param {unknown} value */
export function formatJson(value) {
  const escapeCharacter = (/** @type {string} */ character) => `\\u${character.charCodeAt(0).toString(16)}`;
  return JSON.stringify(value, null, 2).replace(INVISIBLE_CHARACTERS, escapeCharacter);
}

/** @param {string} text */
export function truncateText(text) {
  const omittedCount = text.length - MAX_TEXT_LENGTH;
  if (omittedCount <= 0) return text;
  return `${text.slice(0, MAX_TEXT_LENGTH)}\n… and ${formatNumber(omittedCount)} more characters`;
}

/**
 * Parse JSON, but keep the digits of an integer above 2**53. The service rejects such an integer, whereas
 * it would accept a rounded value that the user did not type.
 * @param {string} text
 */
export function parseJsonLosslessly(text) {
  /** @param {string} _ @param {unknown} value @param {{source: string}} [context] */
  const reviveValue = (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value)
      ? /** @type {any} */ (JSON).rawJSON(context.source)
      : value;
  return /\d{16}/.test(text) ? JSON.parse(text, reviveValue) : JSON.parse(text);
}
