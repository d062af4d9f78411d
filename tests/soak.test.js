// Mixed turns, stops, disconnects, watches, jobs, instruments and MCP calls leave nothing behind.
// BOTHY_SOAK_MINUTES=30 makes it a soak.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import WebSocket from 'ws';
import { startCounted } from './support/allocations.js';
import { PROTOCOLS, call, cutOff, delay, fail, gate, promptBody, reasoning, seededRandom, sessionId, startModel, waitFor } from './support/index.js';
import { startPeer } from './support/instruments.js';
import { startHook } from './support/lab.js';
import { begin, resultOf, send, textOf } from './support/mcp.js';

const SEED = Number(process.env.BOTHY_SEED ?? 1);
const MINUTES = Number(process.env.BOTHY_SOAK_MINUTES ?? 0);
const USERS = 5;
const THREADS_EACH = 8;
/** Until caches and buffers have their sizes. Their heap is not compared. */
const WARM_UP_ROUNDS = 1;
const ROUNDS_MIN = 3;
/** How far the heap at rest may rise from the first third of a soak to its last. */
const GROWTH_KIB_MAX = { counted: 96, resident: 256 };

const words = Array.from({ length: 40 }, (_, index) => `word ${index}, `);
const commands = [
  { name: 'probe', description: 'Read', run: ['seq', '20000'] },
  { name: 'valve', description: 'Open', run: ['echo', 'open'], tags: ['ai:confirm'] },
  { name: 'pump', description: 'Run', run: ['sh', '-c', 'sleep 600 & echo primed; wait'], cleanup: ['true'] },
];

/** By the prompt's last word. */
const SCRIPTS = {
  talk: () => [reasoning('Hm.'), ...words.flatMap((word) => [word, delay(1)])],
  flood: () => Array(50).fill('x'.repeat(4000)),
  hang: () => ['Half', gate()],
  cut: () => ['Half', cutOff()],
  refuse: () => [fail(401)],
  ...Object.fromEntries(commands.map(({ name }) => [name, () => [call(name)]])),
};

function script({ prompt, history, tools }) {
  if (tools.length === 0) return ['A summary.'];
  const wanted = SCRIPTS[/(\w+)!(?!.*!)/s.exec(prompt)?.[1]];
  return wanted && history.at(-1).type !== 'result' ? wanted() : ['Done.'];
}

async function stop({ client, thread }) {
  await (await client.post(`sessions/${thread}/stop`)).expect(200, /true/);
}

async function ends(reply, reason) {
  assert.equal((await (await reply).finished()).finishReason, reason, JSON.stringify((await reply).events.slice(-4)));
}

const atRest = (box, thread) => waitFor('the turn to end', async () => !(await box.api.json(`sessions?id=${sessionId(thread)}`)).sessions[0].running);

const define = async (client, path, json) => (await client.request('PUT', `/api/${path}`, { json })).expect(200, /./);
const remove = async (client, path) => (await client.delete(`/api/${path}`)).expect(200, /./);
const hasRead = (client, name) => waitFor(`a reading of ${name}`, async () => {
  const { time, error } = await client.json(`/api/watches/${name}`);
  return time !== null && error === null;
});

const instrument = (name, peer) => ({ name, protocol: 'lines', tcp: peer.tcp, timeout: '30s', points: { level: { read: 'LEVEL?' } } });

/** The watches and the job that are at work all the while, with any `guests` among the instruments. */
function labConfig({ rig, hook }, guests = []) {
  const instruments = [instrument('rig', rig), ...guests];
  return {
    commands,
    instruments,
    watches: instruments.map(({ name }) => ({ name, point: `${name}.level`, every: '1s', stale_after: '1h', alarms: [{ above: 100 }] })),
    jobs: [{ name: 'tick', every: '2s', tool: 'rig_read' }],
    notify: [{ name: 'hook', webhook: hook.url }],
  };
}

/** An instrument is added, loses its connection, is read again and is removed. */
async function visit(box, lab) {
  const save = async (config) => (await box.api.request('PUT', '/api/config', { body: JSON.stringify(config) })).expect(200, /./);
  await save(labConfig(lab, [instrument('guest', lab.guest)]));
  for (const hangsUp of [true, false]) {
    lab.guest.heard.length = 0;
    await waitFor('a poll of the guest', () => lab.guest.heard.length > 0);
    if (hangsUp) for (const peer of [lab.guest, lab.rig]) peer.sockets.splice(0).forEach((socket) => socket.destroy());
  }
  await save(labConfig(lab));
}

/** Each leaves its thread at rest. `own` is a name that no other user has. */
const ACTS = {
  talk: ({ client, thread }) => ends(client.turn(thread, 'talk!'), 'stop'),
  tool: ({ client, thread }) => ends(client.turn(thread, 'probe!'), 'stop'),
  direct: ({ client, thread }) => ends(client.turn(thread, '/box_status'), 'stop'),
  modelCutOff: ({ client, thread }) => ends(client.turn(thread, 'cut!'), 'error'),
  modelRefuses: ({ client, thread }) => ends(client.turn(thread, 'refuse!'), 'error'),
  async agUi({ client, thread }) {
    const messages = [{ id: randomUUID(), role: 'user', content: 'talk!' }];
    const { said } = await (await client.post('agui', { threadId: thread, runId: randomUUID(), messages })).finished();
    assert.equal(said, words.join(''));
  },
  async approve({ client, thread }) {
    const { toolCallId } = (await client.say(thread, 'valve!')).all('tool-approval-request')[0];
    await ends(client.post('vercel', { id: thread, messages: [], fiskAnswer: { toolUseId: toolCallId, kind: 'approve', approval: 'once' } }), 'stop');
  },
  leaveQuestionOpen: ({ client, thread }) => client.say(thread, 'valve!'),
  async attach({ client, thread }) {
    const body = promptBody(thread, 'talk!');
    body.messages[0].parts.unshift({ type: 'file', mediaType: 'text/csv', filename: 'a.csv', url: `data:text/csv;base64,${'MSwy'.repeat(50_000)}` });
    await ends(client.post('vercel', body), 'stop');
  },
  async stopModel(user) {
    const turn = await user.client.turn(user.thread, 'hang!');
    await turn.until('text-delta');
    await stop(user);
    await turn.finished();
  },
  async stopTool(user) {
    const turn = await user.client.turn(user.thread, 'pump!');
    await turn.until((event) => JSON.stringify(event).includes('primed'));
    await stop(user);
    await turn.finished();
  },
  async disconnectAndResume(user) {
    await (await user.client.turn(user.thread, 'hang!')).until('text-delta');
    user.client.close();
    const resumed = await user.client.get(`vercel/${user.thread}/stream`);
    await resumed.until('text-delta');
    await stop(user);
    await resumed.finished();
  },
  async stallAndLeave({ client, box, thread }) {
    await (await client.turn(thread, 'flood!')).expect(200);
    await atRest(box, thread);
    client.close();
  },
  async leaveAmidUpload({ client }) {
    const never = gate();
    async function* body() {
      yield `{"extra":"${'x'.repeat(200_000)}`;
      await never.wait();
    }
    const posting = client.request('POST', 'vercel', { body: body() }).catch(() => {});
    await never.reached();
    client.close();
    await posting;
  },
  async socket({ box, thread }) {
    const socket = new WebSocket(`wss://${box.address}/ws?thread=${thread}`, { ca: box.root, headers: { authorization: `Bearer ${box.token}` } });
    const frames = [];
    await once(socket.on('message', (frame) => frames.push(JSON.parse(frame))), 'open');
    socket.send(JSON.stringify({ type: 'message', text: 'talk!' }));
    await waitFor('the answer', () => frames.some(({ type, text }) => type === 'final' && text.includes('word 39')));
    socket.terminate();
    await atRest(box, thread);
  },
  async sessionApi({ client }) {
    const { sessionId: id } = await (await (await client.post('/sessions', { originChannel: 'c', originThreadTs: '1' })).expect(201)).json();
    const watcher = await client.get(`/sessions/${id}/stream`);
    await (await client.post(`/sessions/${id}/message`, { text: 'probe!' })).expect(200, /Done/);
    await watcher.until('final');
    watcher.close();
    await (await client.delete(`/sessions/${id}`)).expect(200, /./);
  },
  async watch({ client, own }) {
    const events = await client.get('/api/events');
    await define(client, `watches/${own}`, { point: 'rig.level', every: '1s', stale_after: '1h' });
    await events.until(({ type, id }) => type === 'readings' && id === own);
    await hasRead(client, own);
    assert.ok((await client.json(`/api/watches/${own}/readings?buckets=100`)).buckets.length > 0);
    await (await client.get(`/api/watches/${own}/readings.csv`)).expect(200, /,21\.5\n/);
    await remove(client, `watches/${own}`);
    events.close();
  },
  async alarm({ client, own, lab }) {
    const name = `${own}-pushed`;
    const push = async (value) => (await client.post(`/api/watches/${name}/readings`, [{ value }])).expect(202, /./);
    const told = (wanted) => lab.hook.until(({ event, watch }) => event === wanted && watch === name);
    await define(client, `watches/${name}`, { alarms: [{ above: 0 }] });
    await push(1);
    await told('raised');
    const { id } = (await client.json('/api/alarms')).alarms.find(({ watch }) => watch === name);
    await (await client.post(`/api/alarms/${id}/ack`)).expect(200, /./);
    await push(-1);
    await told('cleared');
    await remove(client, `watches/${name}`);
  },
  async job({ client, own, lab }) {
    await define(client, `jobs/${own}`, { every: '1h', tool: 'valve', notify: ['hook'] });
    assert.ok((await client.post(`/api/jobs/${own}/run`)).status < 300);
    await lab.hook.until(({ event, label }) => event === 'job' && label === own);
    await remove(client, `jobs/${own}`);
  },
  async mcp({ client }) {
    assert.ok((await resultOf(send(client, 'tools/list'))).tools.some(({ name }) => name === 'rig_read'));
    assert.match(textOf(await resultOf(begin(client, 'rig_read'))), /21\.5/);
    assert.match(textOf(await resultOf(begin(client, 'probe'))), /20000/);
  },
  async browse({ client, thread }) {
    await client.say(thread, 'hello');
    await client.json('sessions?order=newest&q=word');
    await client.replay(thread);
    await (await client.patch(`sessions/${sessionId(thread)}`, { title: 'Renamed' })).expect(200, /Renamed/);
  },
  async compact({ client, thread }) {
    await client.say(thread, 'hello');
    await (await client.post(`sessions/${sessionId(thread)}/compact`)).expect(204);
  },
  async delete({ client, thread }) {
    await client.say(thread, 'hello');
    await (await client.delete(`sessions/${sessionId(thread)}`)).expect(204);
  },
};

function descriptors(box) {
  const folder = `/proc/${box.pid}/fd`;
  try {
    return readdirSync(folder).map((name) => readlinkSync(`${folder}/${name}`).replace(/:\[\d+\]/, '')).sort();
  } catch {
    return descriptors(box);
  }
}

/** The box's children, zombies among them, and whatever else has the box's folder for its home. */
function processes(box) {
  return readdirSync('/proc').filter((pid) => {
    try {
      const isChild = readFileSync(`/proc/${pid}/status`, 'utf8').includes(`PPid:\t${box.pid}\n`);
      return /^\d+$/.test(pid) && pid !== String(box.pid) && (isChild || readFileSync(`/proc/${pid}/environ`, 'utf8').includes(`HOME=${box.folder}`));
    } catch {
      return false;
    }
  });
}

async function assertAtRest(box, fresh) {
  const { slots_busy: slots, running } = await box.api.json('/api/box');
  assert.deepEqual([slots, running], [0, []]);
  assert.ok((await box.api.json('sessions?limit=100')).sessions.every((row) => !row.running));
  const held = () => ({ descriptors: descriptors(box), processes: processes(box) });
  await waitFor('rest', () => JSON.stringify(held()) === JSON.stringify(fresh)).catch(() => assert.deepEqual(held(), fresh));
}

test(`mixed use leaves no descriptor, process, slot or claim behind (seed ${SEED})`, async (t) => {
  const model = (await startModel(t)).always(script);
  const [rig, guest] = [await startPeer(t, () => '21.5\n'), await startPeer(t, () => '4\n')];
  const lab = { rig, guest, hook: await startHook(t, { connection: 'close' }) };
  const { box, heldBytes } = await startCounted(t, { model, config: labConfig(lab) });
  // Exact where it can be counted, since a few rounds' leak would hide in the allocator's slack.
  const heapIs = heldBytes() > 0 ? 'counted' : 'resident';
  const heapKiB = () => (heapIs === 'counted' ? Math.round(heldBytes() / 1024) : box.memoryKiB('RssAnon'));
  const below = seededRandom(SEED);
  // The first command opens the descriptors by which the runtime hears of children.
  await box.api.say('first', '/probe');
  await waitFor('a stored reading', async () => (await box.api.json('/api/watches/rig/readings')).buckets.length > 0);
  // The job opens files now and then, so it takes the fewest of a few looks.
  const looks = [];
  while (looks.length < 10) looks.push((await sleep(20), descriptors(box)));
  const fresh = { descriptors: looks.sort((a, b) => a.length - b.length)[0], processes: [] };
  const heapsKiB = [];
  let done = 0;

  async function use(user) {
    const client = box.client({ protocol: PROTOCOLS[(user + heapsKiB.length) % 2] });
    const waiting = Object.keys(ACTS);
    while (waiting.length > 0) {
      const [name] = waiting.splice(below(waiting.length), 1);
      await ACTS[name]({ box, client, lab, own: `u${user}`, thread: `t${user}-${below(THREADS_EACH)}` }).catch((cause) => assert.fail(`${name}: ${cause.stack}`));
      model.requests.length = 0;
      done += 1;
    }
    client.close();
  }

  const end = performance.now() + MINUTES * 60_000;
  do {
    await Promise.all([visit(box, lab), ...Array.from({ length: USERS }, (_, user) => use(user))]);
    await assertAtRest(box, fresh);
    heapsKiB.push(heapKiB());
    lab.hook.requests.length = rig.heard.length = 0;
    if (MINUTES) await sleep(2000);
  } while (performance.now() < end || heapsKiB.length < WARM_UP_ROUNDS + ROUNDS_MIN);

  assert.equal((await box.run(['journal', 'verify'])).code, 0);
  heapsKiB.splice(0, WARM_UP_ROUNDS);
  const third = Math.ceil(heapsKiB.length / 3);
  const thirds = [0, 1, 2].map((index) => Math.max(...heapsKiB.slice(index * third, (index + 1) * third)));
  t.diagnostic(`${done} acts in ${WARM_UP_ROUNDS + heapsKiB.length} rounds; highest ${heapIs} heap at rest in each third: ${thirds.join(', ')} KiB; peak RSS ${box.memoryKiB()} KiB`);
  assert.ok(thirds[2] <= thirds[0] + GROWTH_KIB_MAX[heapIs], `the heap grew: ${heapsKiB}`);
});
