// @ts-check
// Which functions of a binary run: at the start, in the main job, and in each other common use.

import { execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { PROTOCOLS, PROVIDERS, call, createBox, delay, gate, inScope, promptBody, reasoning, sessionId, startBox, startModel, waitFor } from '../tests/support/index.js';
import { folderOf } from '../tests/support/folder.js';
import { openSocket } from '../tests/support/iris.js';
import { startBoxes, startNats } from '../tests/support/nats.js';
import { PASSWORD, useConsole } from './bothy.js';
import { attaching, bulk, resending } from './cases.js';
import { pdf } from './folder.js';
import { THREADS } from './stream.js';
import { prepareLab, useLab } from './whole-lab.js';

/** @typedef {import('./bothy.js').Box} Box */
/** @typedef {import('./bothy.js').Model} Model */
/** @typedef {(box: Box, model: Model, scope: object) => Promise<void>} Use */

/** @typedef {{tracer: Tracer, ran: Record<string, string[]>}} Profile The functions' names, by use. */
/**
 * @typedef {object} Tracer
 * @property {(box: Box) => string[]} runner
 * @property {(box: Box, use: number) => string[]} read What ran in a use; the first is 1.
 * @property {string[]} [emulator] What runs the binary when it is not traced.
 * @property {string[]} [lacks] The uses that it cannot follow.
 */

/** @type {Tracer} */
export const CALLGRIND = {
  runner: (box) => ['valgrind', '-q', '--tool=callgrind', '--demangle=no', '--compress-strings=no', `--callgrind-out-file=${box.path('profile.%p')}`],
  read(box, use) {
    // Each dump holds what has run since the one before, and gets the next number.
    execFileSync('callgrind_control', ['--dump', String(box.pid)], { stdio: 'ignore' });
    return readFileSync(box.path(`profile.${box.pid}.${use}`), 'utf8').match(/(?<=^fn=)[^'\n]+/gm) ?? [];
  },
};

/**
 * For aarch64. QEMU logs code only when it first runs, so a use also gets what ran before it.
 * @type {Tracer}
 */
export const QEMU = {
  runner: (box) => ['qemu-aarch64-static', '-cpu', 'cortex-a53', '-d', 'in_asm', '-D', box.path('translated')],
  read: (box) => [...new Set(readFileSync(box.path('translated'), 'latin1').match(/(?<=^IN: )\S+/gm))],
  emulator: ['qemu-aarch64-static'],
  // For documents bothy starts itself, which would run outside QEMU. The whole lab stalls under it.
  lacks: ['folder', 'lab'],
};

/** Enough for several files of them. */
const LAB_READINGS = 300_000;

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
async function toolUse(box, model) {
  for (const protocol of PROTOCOLS) {
    model.always('ok').reply(call('count', { to: 1 })).reply(call('count', { to: 200_000 }));
    await box.client({ protocol }).say(THREADS[0], 'Count.');
  }
}

/** @type {Use} */
async function largeBodies(box, model) {
  model.always('ok');
  for (const protocol of PROTOCOLS) {
    const client = box.client({ protocol });
    for (const body of [promptBody(THREADS[1], 'Go on.'), resending(200_000)('resent'), attaching(200_000)('attached')]) {
      await (await client.post('vercel', body)).finished();
    }
    client.close();
  }
}

/** @type {Use} */
async function socketUse(box, model, scope) {
  const socket = await openSocket(scope, box, { thread: 't' });
  model.always(...bulk(200_000));
  await socket.turn('Go on.');
  await box.api.say('t', 'Once more.');
  await socket.until('final');
  await (await box.api.request('POST', '/upload?channel=WEBUI-t', { body: Buffer.alloc(200_000), headers: { 'x-filename': 'a.bin' } })).expect(200);
}

/**
 * What an owner does first on a new card. It needs the account that the console has made.
 * @type {Use}
 */
async function ownerUse(box, model) {
  const login = await (await box.client({ token: null }).post('/login', { user: 'ada', password: PASSWORD })).expect(200);
  const headers = { cookie: [login.headers['set-cookie']].flat()[0].split(';')[0], origin: box.url };
  await (await box.client({ token: null }).post('/api/tokens', { name: 'own' }, { headers })).expect(201);
  await (await box.api.patch('/api/settings', { llm: { context_tokens: 100_000 } })).expect(200);
  model.always('ok');
  await box.api.say('owner', 'Hello.');
}

/** @type {Use} */
async function folderUse(box) {
  const folder = folderOf(box.api);
  await folder.run('box_status', {});
  await folder.put('manuals/the pump.pdf', pdf([['Prime the pump.'], ['Then open the valve.']]));
  for (let number = 0; number < 130; number += 1) await folder.put(`notes/${number}.txt`, 'Open the valve.\n'.repeat(number % 10 ? 1 : 20_000));
  for (const path of ['manuals', 'notes']) await folder.indexed(path);
  await folder.use('search_files', { query: 'open the valve' });
  await folder.use('read_file', { path: 'lab-folder/manuals/the pump.pdf', page: 2 });
  await folder.use('read_file', { path: 'lab-folder/notes/0.txt' });
}

/** @type {Use} */
async function commonUse(box, model) {
  const { api } = box;
  await api.json('/health');
  await api.replay(THREADS[0]);
  model.always('ok').reply(call('valve'));
  const [{ toolCallId }] = (await api.say('t', 'Open it.')).all('tool-approval-request');
  await (await api.post('vercel', { id: 't', messages: [], fiskAnswer: { toolUseId: toolCallId, kind: 'approve', approval: 'once' } })).finished();
  await (await api.post('agui', { threadId: 't', runId: 'r', messages: [{ id: 'm', role: 'user', content: 'Again.' }] })).finished();
  await api.say('t', '/list_files');
  // Enough for sled to split pages, and to be opened again.
  for (let thread = 0; thread < 150; thread += 1) await api.say(`t${thread}`, 'Hello.');
  await api.json('sessions?order=newest&q=ok');
  await (await api.get('/metrics')).expect(200, /\w/);
  await (await api.post('sessions/t/stop')).expect(200);
  await (await api.post(`sessions/${sessionId('t')}/compact`)).expect(204);
  await (await api.delete(`sessions/${sessionId('t')}`)).expect(204);
}

/**
 * A box as on the image: under systemd's watchdog, and asked for its name over mDNS. Its link exists only in its own namespaces.
 * @param {Profile} into
 * @param {Box} box
 */
async function recordAppliance(into, box) {
  const link = 'hostname pump; ip link set lo up; ip link add eth0 type veth; ip address add 192.168.77.10/24 dev eth0; ip link set veth0 up; ip link set eth0 up; ip route add default dev eth0';
  const runner = ['unshare', '--map-root-user', '--net', '--uts', 'sh', '-ec', `${link}; exec "$@"`, '-'];
  const systemd = spawn('socat', ['-u', `UNIX-RECV:${box.path('notify')}`, '-']);
  let heard = '';
  systemd.stdout.on('data', (text) => (heard += text));
  const ask = (/** @type {string[]} */ ...question) =>
    execFileSync('nsenter', [`--target=${box.pid}`, '--user', '--net', '--preserve-credentials', process.execPath, `${import.meta.dirname}/../tests/mdns/ask.js`, ...question], { encoding: 'utf8' });
  const env = { NOTIFY_SOCKET: box.path('notify'), WATCHDOG_USEC: '8000000' };
  await record(into, box, { listen: '[::]:8443', env, runner }, {
    start() {},
    async appliance() {
      // Under QEMU the responder runs, but its answers do not get out.
      await waitFor('its address', () => ask('pump.local', 'A').includes('192.168.77.10') || into.tracer === QEMU);
      ask('_https._tcp.local', 'PTR');
      // Long enough for a look at its addresses too.
      await waitFor('the watchdog', () => heard.split('WATCHDOG=1').length > 4);
    },
  }).finally(() => systemd.kill());
}

/**
 * Starts `box` with `options`, and has each of `uses` in turn. Notes what ran in each.
 * @param {Profile} profile
 * @param {Box} box
 * @param {Record<string, unknown> & {runner?: string[]}} options
 * @param {Record<string, () => Promise<unknown> | void>} uses The first also gets the start.
 */
async function record({ tracer, ran }, box, options, uses) {
  await box.start({ ...options, runner: [...(options.runner ?? []), ...tracer.runner(box)] });
  for (const [index, [name, use]] of Object.entries(uses).filter(([name]) => !tracer.lacks?.includes(name)).entries()) {
    await use();
    ran[name] = [...(ran[name] ?? []), ...tracer.read(box, index + 1)];
  }
  await box.kill();
}

/**
 * The functions that ran, by use.
 * @param {string} binary
 * @param {Tracer} tracer
 * @returns {Promise<Record<string, string[]>>}
 */
export function profile(binary, tracer) {
  return inScope(async (/** @type {object} */ scope) => {
    /** @type {Profile} */
    const into = { tracer, ran: {} };
    const program = { binary, runner: tracer.emulator ?? [] };
    const box = createBox(scope, program);
    // Made here, since a command would be traced later.
    Object.assign(box, { token: await box.createToken('profile') });
    /** @param {Model} model @param {Record<string, Use>} uses @param {object} [llm] */
    const inChats = (model, uses, llm = {}) => {
      const bound = Object.entries(uses).map(([name, use]) => [name, () => use(box, model, scope)]);
      return record(into, box, { model, config: { commands, llm } }, { start() {}, ...Object.fromEntries(bound) });
    };
    const [first, second] = [await startModel(scope, { provider: PROVIDERS[0] }), await startModel(scope, { provider: PROVIDERS[1] })];
    await inChats(first, { main: mainJob, socket: socketUse, console: useConsole, owner: ownerUse, tool: toolUse, bodies: largeBodies, common: commonUse, folder: folderUse });
    await inChats(second, { main: mainJob, tool: toolUse, bodies: largeBodies });
    const secure = await startModel(scope, { pem: readFileSync(box.path('state/ca/leaf.pem')) });
    await inChats(secure, { secure: mainJob }, { ca_file: box.path('state/ca/root.crt') });

    await recordAppliance(into, box);

    const inLab = await startBox(scope, { ...program, model: first });
    const lab = await prepareLab(scope, inLab, LAB_READINGS);
    await inLab.kill();
    await record(into, inLab, { config: lab.config(0) }, { labStart() {}, lab: () => useLab(inLab, first, lab, PROTOCOLS[0]) });

    const [onNats] = await startBoxes(scope, 1, await startNats(scope), { ...program, model: first });
    await onNats.kill();
    await record(into, onNats, {}, { jetStream: () => mainJob(onNats, first, scope) });
    return into.ran;
  });
}
