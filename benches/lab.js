// @ts-check
// Readings: their size on disk, the time to plot them, the memory to export them, and what a busy lab writes.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inScope, startBox } from '../tests/support/index.js';
import { INTERVAL_MS, POINTS, YEAR_READINGS, plot, probe, pushHistory, startEquipment } from './equipment.js';
import { deviceBytes, writtenBytes } from './proc.js';
import { median, mib, table } from './report.js';

const DAY_MS = 86_400_000;
const DAY_READINGS = DAY_MS / INTERVAL_MS;
const START = Date.parse('2010-01-01T00:00:00Z');
/** Until the start's writes are over and the log is busy. */
const WARM_UP_MS = 130_000;
/** About the time from one lengthening of the log to the next. */
const POLLED_MS = Number(process.env.BOTHY_SECONDS ?? 800) * 1000;
/** As in src/limits/lab.rs: either brings a checkpoint. */
const [LOG_GROWTH_BYTES, LOGGED_READINGS] = [768 * 1024, 2048];

/** @typedef {Awaited<ReturnType<typeof startBox>>} Box */

/** @param {string} folder */
export const bytesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((sum, entry) => sum + statSync(join(entry.parentPath, entry.name)).size, 0);

/** @param {object} scope @param {number[]} years */
async function history(scope, years) {
  const [box, next] = [await startBox(scope, { config: { watches: [{ name: 'w' }] } }), probe()];
  const columns = ['Years at 10 s', 'Bytes a reading', 'Plot of all, ms', 'Plot of a day, ms', 'CSV, s', 'Peak RSS, MiB'];
  const row = table('Readings', columns);
  let count = 0;
  for (const total of years.map((years) => Math.round(years * YEAR_READINGS))) {
    await pushHistory(box, 'w', START + count * INTERVAL_MS, total - count, next);
    count = total;
    await box.restart();
    /** @param {number} readings The latest. */
    async function plotMs(readings) {
      const times = [];
      for (let round = 0; round < 5; round += 1) {
        const began = performance.now();
        await plot(box.api, 'w', START + (count - readings) * INTERVAL_MS, readings);
        times.push(performance.now() - began);
      }
      return median(times).toFixed(0);
    }
    const plots = [await plotMs(count), await plotMs(DAY_READINGS)];
    const began = performance.now();
    const headers = { authorization: `Bearer ${await box.createToken(`csv-${count}`)}` };
    const csv = await box.fetch(`${box.url}/api/watches/w/readings.csv`, { headers });
    let lines = 0;
    for await (const chunk of csv.body ?? []) for (let at = -1; (at = chunk.indexOf(10, at + 1)) >= 0; ) lines += 1;
    assert.equal(lines, count + 1);
    const size = (bytesIn(join(box.stateDir, 'series')) / count).toFixed(2);
    row(String(count / YEAR_READINGS), size, ...plots, ((performance.now() - began) / 1000).toFixed(1), mib(box.memoryKiB()));
  }
}

/** What the process wrote, and what its disk was sent. @param {Box} box */
const written = (box) => [writtenBytes(box.pid), deviceBytes(box.stateDir)];

/** The log's bytes a day, and how many readings of each watch it takes between checkpoints. @param {object} scope */
async function logWrites(scope) {
  const { instruments, watches } = await startEquipment(scope, `${INTERVAL_MS}ms`);
  const box = await startBox(scope, { config: { instruments, watches } });
  await sleep(WARM_UP_MS);
  function counts() {
    const log = readFileSync(join(box.stateDir, 'series/log'));
    return [log.findLastIndex((byte) => byte !== 0), log.length, ...written(box)];
  }
  const before = counts();
  await sleep(POLLED_MS);
  const [frames, growth, ...bytes] = counts().map((count, at) => count - before[at]);
  assert.ok(bytes[0] > 0, `${box.folder} is on no disk; set TMPDIR to a folder that is`);
  // The log is lengthened with zeros a few times an hour, in the long run by as much as its frames take.
  const daily = bytes.map((bytes) => ((bytes - growth + frames) * DAY_MS) / POLLED_MS);
  return { daily, rounds: Math.round((LOG_GROWTH_BYTES / frames) * (POLLED_MS / INTERVAL_MS)) };
}

/** The checkpoints' bytes a day. They are hours apart, so what the log would hold is pushed. @param {object} scope @param {number} rounds */
async function checkpointWrites(scope, rounds) {
  const names = Array.from({ length: POINTS }, (_, index) => `w${index}`);
  const [box, next] = [await startBox(scope, { config: { watches: names.map((name) => ({ name })) } }), probe()];
  const [MEASURED, total] = [4, [0, 0]];
  // The first is left out, since it makes the folders.
  for (let checkpoint = 0; checkpoint <= MEASURED; checkpoint += 1) {
    for (const name of names) await pushHistory(box, name, START, rounds, next);
    const before = written(box);
    await pushHistory(box, names[0], START, LOGGED_READINGS, next);
    assert.ok(statSync(join(box.stateDir, 'series/log')).size < 10_000, 'there was no checkpoint');
    if (checkpoint > 0) written(box).forEach((bytes, at) => (total[at] += bytes - before[at]));
  }
  return total.map((bytes) => ((bytes / MEASURED) * DAY_READINGS) / rounds);
}

/**
 * A day's writes have two parts: the log's, which go by the clock, and the checkpoints', which go by the number of
 * readings. The device's figure has the file system's journal too, and means something only with TMPDIR on an idle disk.
 */
export async function card() {
  const { daily, rounds } = await inScope(logWrites);
  const checkpoints = await inScope((/** @type {object} */ scope) => checkpointWrites(scope, rounds));
  const row = table(`${POINTS} watches at 10 s, MB a day`, ['Counted at', 'Log', 'Checkpoints', 'In all']);
  for (const [at, where] of ['The process', 'The device'].entries()) {
    row(where, ...[daily[at], checkpoints[at], daily[at] + checkpoints[at]].map((bytes) => (bytes / 1e6).toFixed(1)));
  }
}

/** `BOTHY_YEARS` chooses other lengths of history. */
export async function lab() {
  await inScope((/** @type {object} */ scope) => history(scope, (process.env.BOTHY_YEARS ?? '1,10').split(',').map(Number)));
}
