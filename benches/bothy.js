// @ts-check
// Runs one case against a bothy of its own.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { call, gate, promptBody, startBox, startModel, waitFor } from '../tests/support/index.js';
import { openSocket } from '../tests/support/iris.js';
import { CONFIG, TURNS, bulk } from './cases.js';
import { Meter, THREADS } from './stream.js';

/** @typedef {Awaited<ReturnType<typeof startBox>>} Box */
/** @typedef {Awaited<ReturnType<typeof startModel>>} Model */
/** @typedef {import('./cases.js').Case} Case */
/** @typedef {import('./stream.js').Reply} Reply */

const HISTORY_TURNS = 10;
export const PASSWORD = 'a long enough password';

/**
 * @param {object} scope Ends what is started here.
 * @param {Case} chosen
 * @param {string} protocol
 * @returns {Promise<import('./stream.js').Figures>}
 */
export async function measureBothy(scope, chosen, protocol) {
  let model = await startModel(scope);
  const box = await startBox(scope, { model, config: CONFIG });
  if (chosen.secureModel) {
    model = await startModel(scope, { pem: readFileSync(box.path('state/ca/leaf.pem')) });
    box.configure({ model, config: { ...CONFIG, llm: { ...CONFIG.llm, ca_file: box.path('state/ca/root.crt') } } });
  }
  if (chosen.historyBytes) await fillThreads(box, model, chosen.historyBytes);
  if (!chosen.firstStart) await box.restart();
  if (chosen.console) await useConsole(box, model);
  const clients = Array.from({ length: chosen.connections ?? TURNS }, () => box.client({ protocol }));
  for (const client of clients) await client.json('card');

  const sockets = await openSockets(scope, box, chosen.sockets ?? 0);

  const meter = new Meter(box.pid);
  const together = gate();
  model.always(script(chosen, meter, together));
  const body = chosen.body ?? ((thread) => promptBody(thread, thread));
  /** @type {Reply[]} */
  const replies = await Promise.all(THREADS.map((thread, index) => clients[index].post('vercel', body(thread))));
  for (const reply of replies) await reply.expect(200);
  if (chosen.stalled) {
    for (let index = TURNS; index < clients.length; index += 1) {
      replies.push(await clients[index].get(`vercel/${THREADS[index % TURNS]}/stream`));
    }
  }
  await together.reached(TURNS);
  together.open();
  if (chosen.sockets) await uploadBeside(box, sockets, chosen.replyBytes ?? 0);
  if (chosen.stalled) await waitFor('the turns to end', () => box.logs.split('A turn ended').length > TURNS);
  const { replyBytes } = chosen;
  await Promise.all(replies.map((reply, index) => (replyBytes ? readBulk(reply, replyBytes) : meter.read(THREADS[index], reply))));
  checkRequest(chosen, model.requests.at(-1));
  return meter.figures();
}

/**
 * @param {Case} chosen
 * @param {Meter} meter
 * @param {object} together Holds each reply until all five turns are running.
 */
function script(chosen, meter, together) {
  /**
   * @param {{history: {text?: string}[], results: object[]}} request
   * @returns {AsyncGenerator<object | string, void, void>}
   */
  return async function* ({ history, results }) {
    if (chosen.call && results.length === 0) return yield chosen.call;
    yield together;
    const thread = THREADS.find((id) => history.some(({ text }) => text?.includes(id))) ?? '';
    yield* chosen.replyBytes ? bulk(chosen.replyBytes) : meter.write(thread);
  };
}

/**
 * @param {Box} box
 * @param {Model} model
 * @param {number} bytes
 */
async function fillThreads(box, model, bytes) {
  model.always(...bulk(bytes / HISTORY_TURNS));
  for (let turn = 0; turn < HISTORY_TURNS; turn += 1) {
    await Promise.all(THREADS.map((thread) => box.api.say(thread, 'Go on.')));
    model.requests.length = 0;
  }
}

/**
 * What a browser asks for, from the setup page to a turn with a tool call.
 * @param {Box} box
 * @param {Model} model
 */
export async function useConsole(box, model) {
  const files = readdirSync(join(import.meta.dirname, '../src/console'), { recursive: true, encoding: 'utf8' });
  const assets = files.filter((name) => /\/.*\.(js|css|svg)$/.test(name)).map((name) => `/assets/${name}`);
  const browser = box.client();
  const load = async (/** @type {Promise<Reply>} */ reply) => (await (await reply).expect(200)).bytes();
  await Promise.all(['/', ...assets].map((path) => load(browser.get(path))));
  await load(browser.post('/setup', { code: box.setupCode, user: 'ada', password: PASSWORD }));
  for (const path of ['/api/me', '/api/tools', '/api/box', '/api/settings', '/api/users', 'sessions']) await load(browser.get(path));
  model.reply(call('box_status')).reply('All is *well*.');
  await browser.say('console', 'How is the box?');
  await load(browser.post('/api/markdown', { text: 'All is *well*.' }));
}

/**
 * One on each thread reads nothing.
 * @param {object} scope
 * @param {Box} box
 * @param {number} count
 */
async function openSockets(scope, box, count) {
  const sockets = await Promise.all(Array.from({ length: count }, (_, index) => openSocket(scope, box, { thread: THREADS[index % TURNS] })));
  for (const { ws } of sockets.slice(0, TURNS)) ws.pause();
  return sockets;
}

/**
 * Uploads while the turns run, and then has every socket read its whole answer, the stalled ones last.
 * @param {Box} box
 * @param {Awaited<ReturnType<typeof openSockets>>} sockets
 * @param {number} replyBytes
 */
async function uploadBeside(box, sockets, replyBytes) {
  const upload = { body: Buffer.alloc(25 << 20), headers: { 'x-filename': 'readings.bin' } };
  await (await box.api.request('POST', `/upload?channel=WEBUI-${THREADS[0]}`, upload)).expect(200);
  for (const socket of sockets.toReversed()) {
    socket.ws.resume();
    assert.ok((await socket.until('final')).at(-1).text === bulk(replyBytes).join(''), 'a socket missed a part of its answer');
  }
}

/**
 * @param {Reply} reply
 * @param {number} bytes
 */
async function readBulk(reply, bytes) {
  const { said, errorText } = await reply.finished();
  assert.ok(said === bulk(bytes).join(''), `${said.length} of ${bytes} bytes came: ${errorText}`);
}

/**
 * A figure counts only if bothy did the work.
 * @param {Case} chosen
 * @param {{headers: Record<string, string>, results: {content: string}[]}} request
 */
function checkRequest({ historyBytes = 0, call }, { headers, results }) {
  assert.ok(Number(headers['content-length']) > historyBytes, 'the model was not sent the whole history');
  if (call) assert.match(results[0].content, call.name === 'flood' ? /"exit_code":0.*"truncated":true/s : /"exit_code":0/);
}
