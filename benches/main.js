// @ts-check
// Measures $BOTHY_BIN, prints a Markdown table, and fails if memory passes a limit.

import { parseArgs } from 'node:util';
import { PROTOCOLS, inScope } from '../tests/support/index.js';
import { BASELINES, measureBaseline, requireNginx } from './baselines.js';
import { measureBothy } from './bothy.js';
import { CASES } from './cases.js';

/** How far a heavy case may rise above the first. */
const GROWTH_KIB_MAX = 1024;

const { values: options } = parseArgs({
  options: {
    'limit-mib': { type: 'string', default: '10' },
    baselines: { type: 'boolean', default: false },
    only: { type: 'string', default: '' },
  },
});
const limitKiB = Number(options['limit-mib']) * 1024;
if (options.baselines) requireNginx();

/** @param {string[]} cells */
function printRow(...cells) {
  const widths = [20, 8, 13, 12, 17, 14, 15];
  console.log(`| ${widths.map((width, index) => (cells[index] ?? '').padEnd(width)).join(' | ')} |`);
}

/**
 * @param {string} name
 * @param {string} protocol
 * @param {import('./stream.js').Figures} figures
 * @param {boolean} [timed]
 */
function report(name, protocol, { peakKiB, cpuMicros, delaysMs, firstDeltaMs }, timed) {
  const delay = (/** @type {number} */ share) => delaysMs[Math.floor(delaysMs.length * share)].toFixed(2);
  const times = timed ? [cpuMicros.toFixed(0), delay(0.5), delay(0.99), firstDeltaMs.toFixed(0)] : [];
  printRow(name, protocol, (peakKiB / 1024).toFixed(2), ...times);
}

printRow('Case', 'Protocol', 'Peak RSS, MiB', 'CPU/delta, µs', 'Median delay, ms', '99% delay, ms', 'First delta, ms');
printRow(...Array(7).fill('---'));

const [usual, ...others] = CASES;
/** @type {string[]} */
const excesses = [];
for (const protocol of PROTOCOLS) {
  let usualKiB = 0;
  for (const chosen of [usual, ...others.filter(({ name }) => new RegExp(options.only).test(name))]) {
    const figures = await inScope((/** @type {object} */ scope) => measureBothy(scope, chosen, protocol));
    report(chosen.name, protocol, figures, chosen.timed);
    usualKiB ||= figures.peakKiB;
    const allowedKiB = chosen === usual || chosen.firstStart ? limitKiB : usualKiB + GROWTH_KIB_MAX;
    if (!(figures.peakKiB <= allowedKiB)) excesses.push(`${chosen.name}, ${protocol}: ${figures.peakKiB} KiB is over ${allowedKiB} KiB`);
  }
  for (const baseline of options.baselines ? BASELINES : []) {
    report(baseline.name, protocol, await inScope((/** @type {object} */ scope) => measureBaseline(scope, baseline, protocol)), true);
  }
}

console.log(excesses.length > 0 ? `\nToo much memory:\n${excesses.join('\n')}` : '\nMemory is within its limits.');
process.exitCode = excesses.length > 0 ? 1 : 0;
