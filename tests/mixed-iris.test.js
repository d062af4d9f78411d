// Seeded properties of the socket, the session API and the bridge: what they write, and what they take.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, reasoning, seededRandom } from './support/index.js';
import { openSession, openSocket, openStream } from './support/iris.js';
import { startShed } from './support/shed.js';

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.SEEDS ?? 6);

// The long ones cross the borders of records, chunks and fragments.
const WORDS = ['a', ' ', '\n', '\r\n', '\r', 'é🌡', '"', '\\', '\\u00', '\u0000\u2028', '\n\ndata: x\n\n', '"}\n{"', '€'.repeat(1500), '\n🌡'.repeat(4000)];
const ODD = [undefined, null, true, -1, 0.5, 2 ** 64, '', ' ', '../x', '\0', 'half \ud83d', '🌡'.repeat(300), '"'.repeat(9000), [], [null], [{ local: '' }], {}, { id: '' }];

test(`any text comes out of each surface as it went in (seed ${SEED})`, async (t) => {
  const { box, model } = await startShed(t);
  const below = seededRandom(SEED);
  const words = () => ['<', ...Array.from({ length: below(8) }, () => WORDS[below(WORDS.length)]), '>'];
  const [socket, session] = [await openSocket(t, box, { thread: 'lab' }), await openSession(box.api)];
  const stream = await openStream(t, box, session.id);
  const bridge = (text, headers) => box.api.post('/bridge', { text, requestId: 'r' }, { headers });
  const surfaces = {
    socket: async (text) => (await socket.turn(text)).findLast(({ type }) => type === 'final').text,
    session: async (text) => (await session.say(text)).text,
    bridge: async (text) => (await (await bridge(text)).json()).text,
    lines: async (text) => (await (await bridge(text, { accept: 'application/x-ndjson' })).text()).split('\n').slice(0, -1).map((line) => JSON.parse(line)).at(-1).text,
  };

  for (let round = 0; round < ROUNDS; round += 1) {
    const [prompt, deltas, args] = [words().join(''), words(), { label: words().join('') }];
    const said = deltas.join('');
    for (const [name, say] of Object.entries(surfaces)) {
      model.reply(reasoning(said), call('probe', JSON.stringify(args, null, '\r\n'))).reply(...deltas);
      assert.ok((await say(prompt)) === said, `the reply on ${name}, round ${round}`);
      assert.ok(model.requests.at(-2).prompt.endsWith(prompt), `the prompt on ${name}, round ${round}`);
    }
    const events = await stream.until('end');
    assert.deepEqual([events.find(({ named }) => named === 'tool').event.args, events.findLast(({ named }) => named === 'final').text], [args, said]);
    assert.deepEqual(socket.all.findLast(({ type }) => type === 'tool').args, args);
    assert.deepEqual((await session.history()).slice(-2).map(({ text }) => text), [prompt, said]);
    assert.equal((await box.api.json('/bridge/jobs/r')).events.at(-1).text, said);
    await session.ok('reset');
  }
});

/** Copies of `body`, each with one field made odd. */
function* spoilt(body, below) {
  for (const field of Object.keys(body)) {
    for (let round = 0; round < ROUNDS; round += 1) yield { ...body, [field]: ODD[below(ODD.length)] };
  }
}

const ANSWER = { id: 'c', attempt: 1, approval: 'once', confirmed: null, index: null, value: null };

test(`a body with an odd field is served, or refused with a cause (seed ${SEED})`, async (t) => {
  const { box, model } = await startShed(t);
  model.always('ok');
  const below = seededRandom(SEED);
  const session = await openSession(box.api, { clientEmail: 'a@lab.example' });
  const routes = [
    ['POST', '/sessions', { originChannel: 'C', originThreadTs: '1', workingChannel: 'W', clientEmail: 'b', metadata: {} }],
    ['POST', '/sessions/open', { channel: 'C', text: 'hi', workingChannel: 'W', clientEmail: 'b', metadata: {} }],
    ['POST', '/sessions/email-inbound', { from: 'a@lab.example', subject: 's', text: 'hi' }],
    ['PATCH', `/sessions/${session.id}`, { metadata: {}, integrations: {} }],
    ['POST', `/sessions/${session.id}/message`, { text: 'hi', user: 'u', userId: 'u', userName: 'U', role: 'r', attachments: [] }],
    ['POST', `/sessions/${session.id}/inject-turn`, { text: 'hi' }],
    ['POST', `/sessions/${session.id}/answer`, ANSWER],
    ['POST', '/bridge', { text: 'hi', user: 'u', requestId: 'r', hops: 1, answer: null }],
  ];

  const seen = new Set();
  for (const [method, path, body] of routes) {
    for (const json of spoilt(body, below)) {
      const reply = await box.api.request(method, path, { json });
      const { error } = await reply.json();
      const isTooFar = reply.status === 508 && json.hops > 3;
      assert.ok(reply.status < 300 ? !error : (reply.status < 500 || isTooFar) && error, `${path} ${JSON.stringify(json).slice(0, 200)}: ${reply.status} ${error}`);
      seen.add(reply.status);
    }
  }

  assert.ok([200, 201, 400].every((status) => seen.has(status)));
  assert.equal((await session.say('there?')).text, 'ok');
  assert.equal((await session.history()).at(-2).text, 'there?');
  assert.ok((await box.api.json('/sessions')).sessions.length > 1);
});

test(`no frame with an odd field closes a socket or spoils its thread (seed ${SEED})`, async (t) => {
  const { box, model } = await startShed(t);
  model.always(({ prompt }) => `Heard ${prompt.slice(-20).toWellFormed()}`);
  const below = seededRandom(SEED);
  const socket = await openSocket(t, box, { thread: 'lab' });

  let count = 0;
  for (const good of [{ type: 'message', text: 'hi', attachments: [] }, { type: 'command', action: 'stop' }, { type: 'answer', ...ANSWER }]) {
    for (const frame of spoilt(good, below)) {
      const mark = `mark ${(count += 1)}`;
      socket.send(frame);
      socket.say(mark);
      await socket.until(({ type, text }) => type === 'final' && text.endsWith(mark));
      await socket.until('end');
    }
  }

  const errors = socket.all.filter(({ type }) => type === 'error');
  assert.ok(errors.length > 0 && errors.every(({ message }) => /\w/.test(message)));
});
