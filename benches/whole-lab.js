// @ts-check
// The whole lab: five streamed turns, 100 watches at 1 s on three instruments, alarms, a year of readings and an open console.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { PROTOCOLS, gate, promptBody, startBox, startModel, waitFor } from '../tests/support/index.js';
import { startHook } from '../tests/support/lab.js';
import { INTERVAL_MS, POINTS, YEAR_READINGS, plot, probe, pushHistory, startEquipment } from './equipment.js';
import { Meter, THREADS } from './stream.js';

/** @typedef {import('./bothy.js').Box} Box */
/** @typedef {import('./bothy.js').Model} Model */

export const WHOLE_LAB = { name: 'the whole lab', quick: true };
export const WHOLE_LAB_LIMIT_KIB = 10 * 1024;

/** The watch with the history. */
const OLDEST = 'w0';
/** These are past their limits. */
const RAISED = ['w1', 'w2'];
/** Tiles that fit on a screen, each with a small plot. */
const TILES = 20;

/**
 * Stores the history, and gives the configuration with which to start the box again.
 * @param {object} scope
 * @param {Box} box A serving one.
 * @param {number} [count] Readings of history.
 */
export async function prepareLab(scope, box, count = YEAR_READINGS) {
  const [{ instruments, watches }, hook] = [await startEquipment(scope), await startHook(scope)];
  const start = Date.now() - count * INTERVAL_MS;
  await (await box.api.request('PUT', `/api/watches/${OLDEST}`, { json: {} })).expect(200);
  await pushHistory(box, OLDEST, start, count, probe());
  await (await box.api.delete(`/api/watches/${OLDEST}`)).expect(200);
  /** The limits differ each time, so that each start raises alarms and sends them. @param {number} round */
  const config = (round) => ({
    instruments,
    watches: watches.map((watch) => (RAISED.includes(watch.name) ? { ...watch, alarms: [{ above: -round }] } : watch)),
    notify: [{ name: 'hook', webhook: hook.url }],
  });
  return { config, hook, start, count };
}

/**
 * Opens the Lab page and plots the history, while five turns stream.
 * @param {Box} box Started with the lab's configuration.
 * @param {Model} model
 * @param {Awaited<ReturnType<typeof prepareLab>>} lab
 * @param {string} protocol Of the turns.
 */
export async function useLab(box, model, { hook, start, count }, protocol) {
  const [browser, began] = [box.client(), Date.now()];
  const files = readdirSync(join(import.meta.dirname, '../src/console'), { recursive: true, encoding: 'utf8' });
  const assets = files.filter((name) => /\/.*\.(js|css|svg)$/.test(name)).map((name) => `/assets/${name}`);
  await Promise.all(['/', ...assets].map(async (path) => (await (await browser.get(path)).expect(200)).bytes()));
  const events = await browser.get('/api/events');
  await events.until('all');
  await Promise.all(['/api/me', '/api/runs', '/api/alarms', '/api/jobs', '/api/notify', 'sessions'].map((path) => browser.json(path)));

  /** As the page does: one request at a time, whenever readings have changed. */
  const page = { isOpen: true, isStale: true, watches: /** @type {{time: string | null}[]} */ ([]) };
  const following = events.until(() => ((page.isStale = true), !page.isOpen));
  const refreshing = (async () => {
    while ((await waitFor('a change', () => page.isStale)) && page.isOpen) {
      page.isStale = false;
      page.watches = (await browser.json('/api/watches')).watches;
    }
  })();
  const readSince = (/** @type {number} */ since) => page.watches.filter(({ time }) => Date.parse(time ?? '') >= since).length === POINTS;
  await waitFor('a reading of every watch', () => readSince(began));

  const [meter, together] = [new Meter(box.pid), gate()];
  model.always(async function* (/** @type {{prompt: string}} */ { prompt }) {
    yield together;
    yield* meter.write(THREADS.find((thread) => prompt.includes(thread)) ?? '');
  });
  const fresh = (/** @type {string} */ thread) => promptBody(`${thread}-${began}`, thread);
  const replies = await Promise.all(THREADS.map((thread) => box.client({ protocol }).post('vercel', fresh(thread))));
  await together.reached(THREADS.length);
  together.open();
  const streamed = Date.now();
  async function look() {
    const recent = `from=${new Date(began - 600_000).toISOString()}&to=${new Date(began + 600_000).toISOString()}`;
    for (let tile = 0; tile < TILES; tile += 1) await browser.json(`/api/watches/w${tile}/readings?${recent}&buckets=100`);
    await Promise.all([plot(browser, OLDEST, start, count), browser.json(`/api/history?from=${new Date(start).toISOString()}`)]);
  }
  await Promise.all([look(), ...replies.map((reply, index) => meter.read(THREADS[index], reply))]);

  await waitFor('the watches to have gone on', () => readSince(streamed + 1000));
  /** @type {{alarms: {watch: string, state: string}[]}} */
  const { alarms } = await browser.json('/api/alarms');
  assert.deepEqual(alarms.filter(({ state }) => state === 'active').map(({ watch }) => watch).sort(), RAISED);
  for (const name of RAISED) await hook.until((/** @type {{event: string, watch: string}} */ { event, watch }) => event === 'raised' && watch === name);
  hook.requests.length = 0;
  page.isOpen = false;
  await Promise.all([following, refreshing]);
  return meter.figures();
}

/**
 * The figures for each protocol.
 * @param {object} scope
 */
export async function measureWholeLab(scope) {
  const model = await startModel(scope);
  const box = await startBox(scope, { model });
  const lab = await prepareLab(scope, box);
  /** @type {{peakKiB: number, anonymousKiB: number}[]} */
  const figures = [];
  for (const [round, protocol] of PROTOCOLS.entries()) {
    await box.restart({ config: lab.config(round) });
    figures.push(await useLab(box, model, lab, protocol));
  }
  return figures;
}
