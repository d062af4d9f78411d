// @ts-check
// Which functions of a binary run, by callgrind: in the main job, in its heavier forms, in other common use, and at the start.

import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { PROTOCOLS, PROVIDERS, call, createBox, delay, gate, inScope, promptBody, reasoning, sessionId, startModel } from '../tests/support/index.js';
import { openSocket } from '../tests/support/iris.js';
import { useConsole } from './bothy.js';
import { attaching, bulk, resending } from './cases.js';
import { THREADS } from './stream.js';

/** @typedef {import('./bothy.js').Box} Box */
/** @typedef {import('./bothy.js').Model} Model */
/** @typedef {(box: Box, model: Model, scope: object) => Promise<void>} Use */

const commands = [
  { name: 'count', description: 'Count', run: ['seq', '{to}'], parameters: { to: { type: 'integer', required: true } }, timeout: '1m' },
  { name: 'valve', description: 'Open', run: ['true'], tags: ['ai:confirm'] },
];

/** @type {Use} */
async function mainJob(box, model) {
  for (const protocol of PROTOCOLS) {
    const client = box.client({ protocol });
    await client.json('card');
    const held = gate();
    model.always(held, reasoning('Hm.'), 'a "wörd"\n', delay(400), ...bulk(200_000));
    const turns = await Promise.all(THREADS.map((thread) => client.turn(thread, 'Go on.')));
    turns.push(await client.get(`vercel/${THREADS[0]}/stream`));
    await (await client.turn('sixth', 'Go on.')).expect(503);
    held.open();
    for (const turn of turns) await turn.finished();
    client.close();
  }
}

/** @type {Use} */
async function heavierJob(box, model, scope) {
  await mainJob(box, model, scope);
  for (const protocol of PROTOCOLS) {
    const client = box.client({ protocol });
    const post = async (/** @type {object} */ body) => (await client.post('vercel', body)).finished();
    for (const path of ['/health', 'sessions']) await client.json(path);
    model.always('ok').reply(call('count', { to: 200_000 }));
    for (const body of [promptBody(THREADS[0], 'Count.'), resending(200_000)('resent'), attaching(200_000)('attached')]) await post(body);
    await client.replay(THREADS[0]);
    client.close();
  }
}

/** @type {Use} */
async function commonUse(box, model, scope) {
  await useConsole(box, model);
  const { api } = box;
  model.always('ok').reply(call('valve'));
  const [{ toolCallId }] = (await api.say('t', 'Open it.')).all('tool-approval-request');
  await (await api.post('vercel', { id: 't', messages: [], fiskAnswer: { toolUseId: toolCallId, kind: 'approve', approval: 'once' } })).finished();
  await (await api.post('agui', { threadId: 't', runId: 'r', messages: [{ id: 'm', role: 'user', content: 'Again.' }] })).finished();
  await api.say('t', '/list_files');
  await (await openSocket(scope, box, { thread: 't' })).turn('Once more.');
  await (await api.request('POST', '/upload?channel=WEBUI-t', { body: Buffer.alloc(200_000), headers: { 'x-filename': 'a.bin' } })).expect(200);
  // Enough for sled to split pages, and to be opened again.
  for (let thread = 0; thread < 150; thread += 1) await api.say(`t${thread}`, 'Hello.');
  await api.json('sessions?order=newest&q=ok');
  await (await api.get('/metrics')).expect(200, /\w/);
  await (await api.post('sessions/t/stop')).expect(200);
  await (await api.post(`sessions/${sessionId('t')}/compact`)).expect(204);
  await (await api.delete(`sessions/${sessionId('t')}`)).expect(204);
}

/**
 * Each of `uses` has a start of its own. The second has the other provider, and with `secure` reaches it over TLS.
 * @param {string} binary
 * @param {Use[]} uses
 * @param {boolean} [secure]
 * @returns {Promise<{starting: string[], serving: string[]}>}
 */
function functionsRun(binary, uses, secure = false) {
  return inScope(async (/** @type {object} */ scope) => {
    const box = createBox(scope, { binary });
    // Made here, since a command would run under valgrind later.
    Object.assign(box, { token: await box.createToken('profile') });
    const runner = ['valgrind', '-q', '--tool=callgrind', '--demangle=no', '--compress-strings=no', `--callgrind-out-file=${box.path('profile.%p')}`];
    for (const [index, use] of uses.entries()) {
      const pem = secure && index > 0 ? readFileSync(box.path('state/ca/leaf.pem')) : undefined;
      const model = await startModel(scope, { provider: PROVIDERS[index], pem });
      await box.start({ runner, model, config: { commands, llm: pem ? { ca_file: box.path('state/ca/root.crt') } : {} } });
      // Each dump holds what has run since the one before, and gets the next number.
      const dump = () => execFileSync('callgrind_control', ['--dump', String(box.pid)], { stdio: 'ignore' });
      dump();
      await use(box, model, scope);
      dump();
      await box.kill();
    }
    const inDumps = (/** @type {number} */ number) => {
      const dumps = readdirSync(box.folder).filter((name) => new RegExp(`^profile\\.\\d+\\.${number}$`).test(name));
      return dumps.flatMap((name) => readFileSync(box.path(name), 'utf8').match(/(?<=^fn=)[^'\n]+/gm) ?? []);
    };
    return { starting: inDumps(1), serving: inDumps(2) };
  });
}

/** @param {string} binary */
export async function profile(binary) {
  const runs = [functionsRun(binary, [mainJob, mainJob]), functionsRun(binary, [heavierJob, heavierJob], true), functionsRun(binary, [commonUse])];
  const [main, heavier, common] = await Promise.all(runs);
  return { main: main.serving, heavier: heavier.serving, common: common.serving, start: main.starting };
}
