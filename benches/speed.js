// @ts-check
// What a delta costs, beside the baselines.

import { PROTOCOLS, inScope } from '../tests/support/index.js';
import { BASELINES, measureBaseline } from './baselines.js';
import { measureBothy } from './bothy.js';
import { CASES } from './cases.js';
import { median, mib, quantile, table } from './report.js';

/** @typedef {import('./stream.js').Figures} Figures */
/** @typedef {{name: string, measure: (scope: object) => Promise<Figures>}} Server */

const ROUNDS = 3;

/**
 * @param {string} protocol
 * @returns {Server[]}
 */
const serversOn = (protocol) => [
  ...CASES.filter(({ timed }) => timed).map((chosen) => ({ name: `bothy, ${chosen.name}`, measure: (/** @type {object} */ scope) => measureBothy(scope, chosen, protocol) })),
  ...BASELINES.map((baseline) => ({ name: baseline.name, measure: (/** @type {object} */ scope) => measureBaseline(scope, baseline, protocol) })),
];

/**
 * Prints a table of each one's median figures.
 * @param {string} title
 * @param {Server[]} servers
 */
export async function compare(title, servers) {
  const runs = servers.map(() => /** @type {Figures[]} */ ([]));
  // In turn, so that a noisy minute costs them all alike.
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const [index, { measure }] of servers.entries()) runs[index].push(await inScope(measure));
  }
  const row = table(title, ['Server', 'CPU per delta, µs', 'Median delay, ms', '99% delay, ms', 'First delta, ms', 'Peak RSS, MiB']);
  for (const [index, { name }] of servers.entries()) {
    const usual = (/** @type {(figures: Figures) => number} */ pick) => median(runs[index].map(pick));
    row(
      name,
      usual(({ cpuMicros }) => cpuMicros).toFixed(0),
      ...[0.5, 0.99].map((share) => usual(({ delaysMs }) => quantile(delaysMs, share)).toFixed(2)),
      usual(({ firstDeltaMs }) => firstDeltaMs).toFixed(0),
      mib(usual(({ peakKiB }) => peakKiB)),
    );
  }
}

/** @param {RegExp} only Chooses among the servers. */
export async function speed(only) {
  for (const protocol of PROTOCOLS) await compare(`Speed on ${protocol}`, serversOn(protocol).filter(({ name }) => only.test(name)));
}
