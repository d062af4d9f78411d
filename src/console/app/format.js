/** @param {number} value */
export const count = (value) => value.toLocaleString('en', { maximumFractionDigits: 1 });

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${count(size / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const minutes = Math.floor(ms / 60_000);
  if (ms < 1000) return `${ms} ms`;
  if (minutes < 1) return `${count(ms / 1000)} s`;
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {string | number} time */
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

/** The box's messages begin in lower case and have no full stop. @param {string} text */
export const sentence = (text) =>
  text
    .trim()
    .replace(/^(?!bothy)[a-z](?=[a-z]* )/, (first) => first.toUpperCase())
    .replace(/[\w)`]$/, '$&.');

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));

/** Shows what would hide or reorder the text that a person approves. @param {string} text */
export const unmask = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);

/** Keeps the digits of an integer that a double would round. @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
function exactly(_, value, { source = '' } = {}) {
  const isRounded = /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return isRounded ? /** @type {any} */ (JSON).rawJSON(source) : value;
}

/** A JSON value as a person reads it. @param {unknown} value */
export const inline = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/** @param {string} text @returns {any} Undefined if it is not JSON. Show its numbers with `inline`. */
export function parsed(text) {
  try {
    return JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);
  } catch {
    return undefined;
  }
}
