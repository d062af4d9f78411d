// @ts-check
// Prints Markdown as the figures come in.

/**
 * Begins a table, and returns the function that adds a row.
 * @param {string} title
 * @param {string[]} columns
 * @returns {(...cells: string[]) => void}
 */
export function table(title, columns) {
  const row = (/** @type {string[]} */ ...cells) => console.log(`| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n`);
  row(...columns);
  row(...columns.map((_, index) => (index === 0 ? '---' : '--:')));
  return row;
}

/** @param {number} kib */
export const mib = (kib) => (kib / 1024).toFixed(2);

/**
 * @param {number[]} values
 * @param {number} share
 */
export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

/** @param {number[]} values */
export const median = (values) => quantile(values, 0.5);
