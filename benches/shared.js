// @ts-check
// The main job with its journal on NATS JetStream, alone and on three boxes at once.

import { gate, startModel } from '../tests/support/index.js';
import { startBoxes, startCluster, startNats } from '../tests/support/nats.js';
import { CONFIG, TURNS } from './cases.js';
import { compare } from './speed.js';
import { Meter, THREADS } from './stream.js';

/** @typedef {import('./stream.js').Figures} Figures */

/**
 * Five turns on each box. The delays are those of all; the other figures are the worst box's.
 * @param {object} scope
 * @param {number} count
 * @param {{url: string}} nats
 * @returns {Promise<Figures>}
 */
async function measure(scope, count, nats) {
  const model = await startModel(scope);
  const boxes = await startBoxes(scope, count, nats, { model, config: CONFIG });
  for (const box of boxes) await box.restart();
  const clients = boxes.map((box) => THREADS.map(() => box.client()));
  for (const client of clients.flat()) await client.json('card');

  const meters = boxes.map(({ pid }) => new Meter(pid));
  const turns = meters.flatMap((meter, box) => clients[box].map((client, turn) => ({ client, meter, thread: `${THREADS[turn]}-${box}` })));
  const together = gate();
  const metersByThread = new Map(turns.map(({ thread, meter }) => [thread, meter]));
  model.always(async function* (/** @type {{prompt: string}} */ { prompt }) {
    yield together;
    yield* metersByThread.get(prompt)?.write(prompt) ?? [];
  });
  const reading = turns.map(async ({ client, meter, thread }) => meter.read(thread, await client.turn(thread, thread)));
  await Promise.all([...reading, together.reached(count * TURNS).then(() => together.open())]);

  const all = meters.map((meter) => meter.figures());
  const worst = (/** @type {'peakKiB' | 'anonymousKiB' | 'cpuMicros' | 'firstDeltaMs'} */ name) => Math.max(...all.map((figures) => figures[name]));
  return { peakKiB: worst('peakKiB'), anonymousKiB: worst('anonymousKiB'), cpuMicros: worst('cpuMicros'), firstDeltaMs: worst('firstDeltaMs'), delaysMs: all.flatMap(({ delaysMs }) => delaysMs) };
}

export const shared = () =>
  compare('On JetStream, h2', [
    { name: '5 turns, one box, one server', measure: async (scope) => measure(scope, 1, await startNats(scope)) },
    { name: '15 turns, three boxes, three servers', measure: async (scope) => measure(scope, 3, await startCluster(scope)) },
  ]);
