// @ts-check
// Peak memory in every case, against its limit.

import { PROTOCOLS, inScope } from '../tests/support/index.js';
import { measureBothy } from './bothy.js';
import { CASES } from './cases.js';
import { mib, table } from './report.js';

/** How far a heavy case may rise above the first. */
const GROWTH_KIB_MAX = 1024;

/**
 * Returns what passed a limit.
 * @param {number} limitKiB
 * @param {RegExp} only Chooses among the cases after the first.
 * @returns {Promise<string[]>}
 */
export async function memory(limitKiB, only) {
  const row = table('Peak RSS with five turns, MiB', ['Case', ...PROTOCOLS]);
  /** @type {string[]} */
  const excesses = [];
  /** @type {number[]} */
  const usualKiB = [];
  for (const chosen of CASES.filter(({ name }, index) => index === 0 || only.test(name))) {
    const cells = [];
    for (const [index, protocol] of PROTOCOLS.entries()) {
      const { peakKiB } = await inScope((/** @type {object} */ scope) => measureBothy(scope, chosen, protocol));
      const allowedKiB = chosen.pastLimitKiB === undefined ? usualKiB[index] + GROWTH_KIB_MAX : limitKiB + chosen.pastLimitKiB;
      if (!(peakKiB <= allowedKiB)) excesses.push(`${chosen.name}, ${protocol}: ${peakKiB} KiB is over ${allowedKiB} KiB`);
      usualKiB[index] ??= peakKiB;
      cells.push(mib(peakKiB));
    }
    row(chosen.name, ...cells);
  }
  return excesses;
}
