// @ts-check
// How a start, a listing and a turn grow with what the box has stored.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { inScope, sessionId, startBox, startModel } from '../tests/support/index.js';
import { CONFIG, TURNS, bulk } from './cases.js';
import { peakKiB } from './proc.js';
import { median, mib, table } from './report.js';

/** @typedef {Awaited<ReturnType<typeof startBox>>} Box */

const SAMPLES = 9;
const MB = 1_000_000;

/**
 * The median time of `work`, in ms.
 * @param {(sample: number) => Promise<unknown>} work
 * @param {() => Promise<unknown>} [before] Not timed.
 */
async function timed(work, before) {
  const times = [];
  for (let sample = 0; sample < SAMPLES; sample += 1) {
    await before?.();
    const startedAt = performance.now();
    await work(sample);
    times.push(performance.now() - startedAt);
  }
  return median(times).toFixed(1);
}

/**
 * From starting the process to the end of an authenticated answer, over a new TLS connection.
 * @param {Box} box
 */
function timeStart(box) {
  const stop = async () => {
    box.api.close();
    await box.stop();
  };
  return timed(async () => (await box.start()).api.json('sessions'), stop);
}

/** @param {Box} box */
async function countListed(box) {
  let count = 0;
  for (let cursor = ''; cursor !== undefined; ) {
    const page = await box.api.json(`sessions?limit=100${cursor && `&cursor=${cursor}`}`);
    count += page.sessions.length;
    ({ cursor } = page);
  }
  return count;
}

/** @param {object} scope */
async function manyThreads(scope) {
  const model = (await startModel(scope)).always('ok');
  const box = await startBox(scope, { model });
  const row = table('Many threads', ['Threads', 'Start to first answer, ms', 'A page of 20, ms', 'A short turn, ms', 'Peak RSS making them, MiB', 'Peak RSS listing all, MiB']);
  let made = 0;
  const make = async () => {
    const { said } = await box.api.say(`thread-${made++}`, 'What does probe 3 read, and is valve a shut?');
    assert.equal(said, 'ok');
    model.requests.length = 0;
  };
  for (const count of [10, 1000, 10_000]) {
    await Promise.all(Array.from({ length: TURNS }, async () => {
      while (made < count) await make();
    }));
    const makingKiB = peakKiB(box.pid);
    const start = await timeStart(box);
    const page = await timed(() => box.api.json('sessions?order=newest'));
    const turn = await timed(make);
    assert.equal(await countListed(box), made);
    row(count.toLocaleString('en'), start, page, turn, mib(makingKiB), mib(peakKiB(box.pid)));
  }
}

/** @param {object} scope */
async function longThread(scope) {
  const model = await startModel(scope, { bodyBytesMax: Infinity });
  const box = await startBox(scope, { model, config: CONFIG });
  const row = table('One long thread, never compacted', ['Size', 'Start to first answer, ms', 'A turn in it, ms', 'Its replay, ms', 'A turn in another, ms', 'Peak RSS, MiB']);
  const say = async (/** @type {string} */ thread) => {
    assert.equal((await box.api.say(thread, 'Go on.')).finishReason, 'stop');
    model.requests.length = 0;
  };
  let bytes = 0;
  for (const wanted of [MB / 2, 5 * MB, 50 * MB]) {
    const step = wanted / 10;
    model.always(() => bulk(step));
    for (; bytes < wanted; bytes += step) await say('long');
    model.always('ok');
    const start = await timeStart(box);
    const turn = await timed(() => say('long'));
    // As bytes: the test client's time to parse an event grows with the square of its size.
    const replay = await timed(async () => assert.ok((await (await box.api.get(`vercel/sessions/${sessionId('long')}`)).bytes()).length >= wanted));
    row(`${wanted / MB} MB`, start, turn, replay, await timed((sample) => say(`${wanted}-${sample}`)), mib(peakKiB(box.pid)));
  }
}

/** @param {object} scope */
async function manyFiles(scope) {
  const box = await startBox(scope);
  const row = table('Many files in one thread', ['Files', 'A tool call, ms']);
  let made = 0;
  for (const count of [1, 1000, 4000]) {
    for (; made < count; made += 1) {
      await (await box.api.request('POST', '/upload?channel=WEBUI-files', { body: 'x', headers: { 'x-filename': 'x.txt' } })).expect(200, /local/);
    }
    const list = async () => assert.match(JSON.stringify((await box.api.say('files', '/list_files')).events), /attachments/);
    // The first call copies them, and a folder that has only just changed is always looked through.
    await list();
    await sleep(1000);
    row(count.toLocaleString('en'), await timed(list));
  }
}

/** @param {object} scope */
async function manyCommands(scope) {
  const row = table('Many commands, each with three parameters', ['Commands', 'Private memory, MiB', 'After ten saves, MiB']);
  const parameters = '{id: {required: true, enum: [a, b]}, minutes: {type: integer, minimum: 1, maximum: 10}, note: {pattern: "[a-z ]{1,40}"}}';
  const command = (/** @type {number} */ index) =>
    `  - name: valve_${index}\n    description: Open a valve\n    run: [echo, "{id}", "--minutes={minutes}", "--note={note}"]\n    parameters: ${parameters}\n    cleanup: [echo, "{id}"]\n`;
  for (const count of [1, 200]) {
    const config = `commands:\n${Array.from({ length: count }, (_, index) => command(index)).join('')}`;
    const box = await startBox(scope, { config });
    const startKiB = box.memoryKiB('RssAnon');
    for (let save = 0; save < 10; save += 1) await (await box.api.request('PUT', '/api/config', { body: config })).expect(200, /valve_0/);
    row(String(count), mib(startKiB), mib(box.memoryKiB('RssAnon')));
  }
}

export async function scale() {
  await inScope(manyCommands);
  await inScope(manyFiles);
  await inScope(manyThreads);
  await inScope(longThread);
}
