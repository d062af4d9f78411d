// @ts-check
// Peak memory in every case, against its limit.

import { PROTOCOLS, inScope } from '../tests/support/index.js';
import { measureBothy } from './bothy.js';
import { CASES } from './cases.js';
import { mib, table } from './report.js';
import { WHOLE_LAB, WHOLE_LAB_LIMIT_KIB, measureWholeLab } from './whole-lab.js';

const LIMIT_KIB = 8 * 1024;
/** How far a heavy case may rise above the one that it is compared with. */
const GROWTH_KIB_MAX = 1024;

/**
 * Returns what passed a limit.
 * @param {(chosen: import('./cases.js').Case) => boolean} isWanted Chooses among the cases after the first.
 * @returns {Promise<string[]>}
 */
export async function memory(isWanted) {
  const row = table('Peak RSS with five turns, MiB', ['Case', ...PROTOCOLS, 'Of that anonymous']);
  /** @type {string[]} */
  const excesses = [];
  /** @type {Record<string, number[]>} */
  const peaksKiB = {};
  const wanted = CASES.filter(isWanted).flatMap(({ name, against }) => [name, against]);
  for (const chosen of CASES.filter(({ name }, index) => index === 0 || wanted.includes(name))) {
    peaksKiB[chosen.name] = [];
    let mostAnonymousKiB = 0;
    const usualKiB = peaksKiB[chosen.against ?? CASES[0].name];
    for (const [index, protocol] of PROTOCOLS.entries()) {
      const { peakKiB, anonymousKiB } = await inScope((/** @type {object} */ scope) => measureBothy(scope, chosen, protocol));
      const allowedKiB = chosen.pastLimitKiB === undefined ? Math.min(usualKiB[index] + GROWTH_KIB_MAX, LIMIT_KIB) : LIMIT_KIB + chosen.pastLimitKiB;
      if (!(peakKiB <= allowedKiB)) excesses.push(`${chosen.name}, ${protocol}: ${peakKiB} KiB is over ${allowedKiB} KiB`);
      peaksKiB[chosen.name].push(peakKiB);
      mostAnonymousKiB = Math.max(mostAnonymousKiB, anonymousKiB);
    }
    row(chosen.name, ...peaksKiB[chosen.name].map((peakKiB) => mib(peakKiB)), mib(mostAnonymousKiB));
  }
  if (isWanted(WHOLE_LAB)) {
    /** @type {{peakKiB: number, anonymousKiB: number}[]} */
    const figures = await inScope(measureWholeLab);
    const labKiB = figures.map(({ peakKiB }) => peakKiB);
    row(WHOLE_LAB.name, ...labKiB.map((peakKiB) => mib(peakKiB)), mib(Math.max(...figures.map(({ anonymousKiB }) => anonymousKiB))));
    if (!(Math.max(...labKiB) <= WHOLE_LAB_LIMIT_KIB)) excesses.push(`${WHOLE_LAB.name}: ${Math.max(...labKiB)} KiB is over ${WHOLE_LAB_LIMIT_KIB} KiB`);
  }
  return excesses;
}
