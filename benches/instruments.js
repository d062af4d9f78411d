// @ts-check
// What it costs to watch 100 points each second, on Modbus TCP, SCPI over TCP and a serial port.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { inScope, startBox } from '../tests/support/index.js';
import { POINTS, startEquipment } from './equipment.js';
import { cpuMicros, peakKiB } from './proc.js';
import { mib, table } from './report.js';

const WARM_UP_MS = 10_000;
const MEASURED_MS = Number(process.env.BOTHY_SECONDS ?? 120) * 1000;

/** @param {object} scope */
async function measure(scope) {
  const { instruments, watches, polls: pollCount } = await startEquipment(scope);
  const box = await startBox(scope, { config: { instruments, watches } });
  await sleep(WARM_UP_MS);
  const counts = () => [cpuMicros(box.pid), pollCount()];
  const before = counts();
  await sleep(MEASURED_MS);
  const [micros, polls] = counts().map((count, at) => count - before[at]);
  const peak = mib(peakKiB(box.pid));
  /** @type {{watches: {state: string, value: number | null}[]}} */
  const shown = await box.api.json('/api/watches');
  assert.equal(shown.watches.filter(({ state, value }) => state === 'ok' && value !== null).length, POINTS);
  const row = table(`${POINTS} points at 1 s on three instruments`, ['Polls a second', 'CPU, % of a core', 'CPU a poll, µs', 'Peak RSS, MiB', 'Anonymous, MiB', 'Threads']);
  row(((polls * 1000) / MEASURED_MS).toFixed(1), (micros / MEASURED_MS / 10).toFixed(2), (micros / polls).toFixed(0), peak, mib(box.memoryKiB('RssAnon')), String(box.memoryKiB('Threads')));
}

/** `BOTHY_SECONDS` chooses another length. */
export const instruments = () => inScope(measure);
