// @ts-check
// From a request to stop a run to its cleanup having closed the valve, with five turns streaming.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { insertCard } from '../tests/support/card.js';
import { atEnd, createBox, delay, inScope, sessionId, startModel } from '../tests/support/index.js';
import { CLOSE, logged, runsOf, shell } from '../tests/support/rig.js';
import { median, table } from './report.js';

const ROUNDS = 5;
const UPLOADS = 6;

/** @typedef {{t: any, box: any, card: any}} Scene */

/**
 * Each brings its trouble, and returns what ends it.
 * @type {Record<string, (scene: Scene) => Promise<() => unknown>>}
 */
const TROUBLES = {
  'A sound disk': async () => () => {},
  'Syncs of 4 s, and six uploads': async ({ t, box }) => {
    const words = ['-f', '-p', box.pid, '-o', '/dev/null', '-e', 'trace=fsync,fdatasync', '-e', 'inject=fsync,fdatasync:delay_enter=4s'];
    const tracer = spawn('strace', words, { stdio: ['ignore', 'ignore', 'pipe'] });
    atEnd(t, () => tracer.kill());
    await once(tracer.stderr, 'data');
    const upload = (/** @type {number} */ index) =>
      box.client().request('POST', `/upload?channel=WEBUI-up${index}`, { body: 'x'.repeat(100_000), headers: { 'x-filename': 'x.txt' } });
    const uploads = [...Array(UPLOADS).keys()].map(upload);
    await sleep(1000);
    return () => (tracer.kill(), Promise.all([once(tracer, 'close'), ...uploads]));
  },
  'A disk full to the last byte': async ({ card }) => {
    card.fill();
    return () => card.free();
  },
};

/**
 * Milliseconds, for a run of its own or one in a chat.
 * @param {(typeof TROUBLES)[string]} trouble
 * @param {boolean} inChat
 * @returns {Promise<number>}
 */
function measure(trouble, inChat) {
  return inScope(async (/** @type {any} */ t) => {
    const model = (await startModel(t)).always(() => Array(3000).fill(['word ', delay(20)]).flat());
    const chatter = 'echo open >>log; while :; do echo flowing; sleep 0.01; done';
    const box = createBox(t, { model, config: (/** @type {any} */ box) => ({ commands: [shell(box, 'flow', chatter, { cleanup: CLOSE })] }) });
    const card = await insertCard(t, box, 64);
    await box.start();
    for (const thread of 'abcde') (await box.api.turn(thread, 'go')).finished().catch(() => {});
    if (inChat) (await box.api.turn('chat', '/flow')).finished().catch(() => {});
    const path = inChat ? `sessions/${sessionId('chat')}/stop` : `/api/runs/${(await runsOf(box.api).begin('flow')).id}/stop`;
    await logged(box, 'open');
    const relieve = await trouble({ t, box, card });
    // On a new connection, as from a colleague's phone.
    const [asked, stopping] = [performance.now(), box.client().post(path)];
    await logged(box, 'closed a');
    const taken = performance.now() - asked;
    await relieve();
    await stopping;
    return taken;
  });
}

export async function stop() {
  const row = table(`Stop to cleanup, in ms: the median and the worst of ${ROUNDS}`, ['Beside five turns', 'A run', 'A run in a chat']);
  for (const [name, trouble] of Object.entries(TROUBLES)) {
    const cells = [];
    for (const inChat of [false, true]) {
      const times = [];
      for (let round = 0; round < ROUNDS; round++) times.push(await measure(trouble, inChat));
      cells.push(`${median(times).toFixed(0)}, ${Math.max(...times).toFixed(0)}`);
    }
    row(name, ...cells);
  }
}
