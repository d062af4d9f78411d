// @ts-check
// Readings: their size on disk, the time to plot them, the memory to export them, and what a busy lab writes.

import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inScope, seededRandom, startBox } from '../tests/support/index.js';
import { writtenBytes } from './proc.js';
import { median, mib, table } from './report.js';

const INTERVAL_MS = 10_000;
const YEAR_READINGS = (365 * 86_400_000) / INTERVAL_MS;
const DAY_READINGS = YEAR_READINGS / 365;
const BATCH = 10_000;
const START = Date.parse('2010-01-01T00:00:00Z');
const WATCHES = 100;
const POLLED_MS = 120_000;
/** As in src/limits/lab.rs: either brings a checkpoint. */
const [LOG_GROWTH_BYTES, LOGGED_READINGS] = [2 ** 20, 2048];

/** @typedef {Awaited<ReturnType<typeof startBox>>} Box */

/** @param {string} folder */
const bytesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((sum, entry) => sum + statSync(join(entry.parentPath, entry.name)).size, 0);

/** A probe that wanders by up to 0.2 from one reading to the next, in hundredths. */
function probe() {
  const below = seededRandom(1);
  let hundredths = -8000;
  return () => (hundredths += below(41) - 20) / 100;
}

/** @param {Box} box @param {string} name @param {object[]} readings */
const push = async (box, name, readings) => (await box.api.post(`/api/watches/${name}/readings`, readings)).expect(202);

/** @param {object} scope @param {number[]} years */
async function history(scope, years) {
  const [box, next] = [await startBox(scope, { config: { watches: [{ name: 'w' }] } }), probe()];
  const columns = ['Years at 10 s', 'Bytes a reading', 'Plot of all, ms', 'Plot of a day, ms', 'CSV, s', 'Peak RSS, MiB'];
  const row = table('Readings', columns);
  let count = 0;
  for (const total of years.map((years) => Math.round(years * YEAR_READINGS))) {
    while (count < total) {
      const reading = () => ({ time: new Date(START + count++ * INTERVAL_MS), value: next() });
      await push(box, 'w', Array.from({ length: Math.min(BATCH, total - count) }, reading));
    }
    await box.restart();
    /** @param {number} readings The latest. */
    async function plotMs(readings) {
      const [from, to] = [count - readings, count].map((index) => new Date(START + index * INTERVAL_MS).toISOString());
      const times = [];
      for (let round = 0; round < 5; round += 1) {
        const began = performance.now();
        /** @type {{buckets: {count: number}[]}} */
        const { buckets } = await box.api.json(`/api/watches/w/readings?from=${from}&to=${to}&buckets=1000`);
        times.push(performance.now() - began);
        assert.equal(buckets.reduce((sum, bucket) => sum + bucket.count, 0), readings);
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

/**
 * A day's writes have two parts: the log's appends and syncs, which go by the clock, and the
 * checkpoints, which go by the number of readings. One of those is measured by pushing what the log would hold.
 * @param {object} scope
 */
async function wear(scope) {
  const names = Array.from({ length: WATCHES }, (_, index) => `w${index}`);
  const commands = [{ name: 'probe', run: ['date', '+-80.%2N'], tags: ['ai:read_only'] }];
  const watches = names.map((name) => ({ name, tool: 'probe', every: `${INTERVAL_MS}ms`, alarms: [{ above: -70 }] }));
  const polled = await startBox(scope, { config: { commands, watches } });
  await sleep(2 * INTERVAL_MS);
  const logBytes = () => statSync(join(polled.stateDir, 'series/log')).size;
  let before = writtenBytes(polled.pid);
  const logBefore = logBytes();
  await sleep(POLLED_MS);
  const logged = ((writtenBytes(polled.pid) - before) * 86_400_000) / POLLED_MS;
  assert.ok(logged > 0, `${polled.folder} is on no disk; set TMPDIR to a folder that is`);
  const rounds = Math.round((LOG_GROWTH_BYTES / (logBytes() - logBefore)) * (POLLED_MS / INTERVAL_MS));
  const peak = mib(polled.memoryKiB());
  await polled.kill();

  const [pushed, next] = [await startBox(scope, { config: { watches: names.map((name) => ({ name })) } }), probe()];
  /** @param {number} length */
  const readings = (length) => Array.from({ length }, (_, index) => ({ time: new Date(START + index * INTERVAL_MS + 100 * (index ** 2 % 3)), value: next() }));
  for (const name of names) await push(pushed, name, readings(rounds));
  before = writtenBytes(pushed.pid);
  await push(pushed, names[0], readings(LOGGED_READINGS));
  assert.equal(readdirSync(join(pushed.stateDir, 'series')).filter((name) => name.endsWith('.blocks')).length, WATCHES);
  const checkpoints = ((writtenBytes(pushed.pid) - before) * DAY_READINGS) / rounds;
  const row = table(`${WATCHES} watches at 10 s`, ['Log, MB a day', 'Checkpoints, MB a day', 'Peak RSS, MiB']);
  row((logged / 1e6).toFixed(0), (checkpoints / 1e6).toFixed(0), peak);
}

/** `BOTHY_YEARS` chooses other lengths of history. */
export async function lab() {
  await inScope((/** @type {object} */ scope) => history(scope, (process.env.BOTHY_YEARS ?? '1,10').split(',').map(Number)));
  await inScope(wear);
}
