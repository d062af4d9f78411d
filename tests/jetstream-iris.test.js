// Iris's surfaces on two boxes that share a NATS server, with no sticky routing.

import assert from 'node:assert/strict';
import { copyFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, gate, startModel, waitFor } from './support/index.js';
import { openSession, openSocket, openStream, outline } from './support/iris.js';
import { ran, sharedShed, startBoxes, startNats } from './support/nats.js';

const VALUE = 'the-pump-password';

function config(box) {
  const shed = sharedShed(box);
  return { ...shed, commands: [...shed.commands, { name: 'tell', description: 'Print it', run: ['printenv', 'PUMP_KEY'], secrets: ['PUMP_KEY'] }] };
}

test('Iris on two boxes', async (t) => {
  const [model, nats] = [await startModel(t), await startNats(t)];
  const [a, b] = await startBoxes(t, 2, nats, { model, config });
  const post = async (box, { id }, route, json = {}) => (await (await box.api.post(`/sessions/${id}/${route}`, json)).expect(200)).json();
  const stored = () => (a.logs + b.logs).match(/Stored a message/g)?.length ?? 0;
  t.beforeEach(() => model.reset());

  await t.test("a socket gets the other box's frames, joins its turn and stops it", async () => {
    const [near, far] = await Promise.all([a, b].map((box) => openSocket(t, box, { thread: 'lab' })));
    const held = gate();
    model.reply(held, call('probe')).reply('Both seen.').reply(call('pump'));
    near.say('first');
    await held.reached();
    far.say('and this');
    await waitFor('the message to be stored', stored);
    held.open();
    const frames = await near.until('end');
    assert.deepEqual(outline(frames), ['thinking A', 'tool start probe', 'tool end probe', 'thread', 'final A Both seen.', 'end']);
    assert.deepEqual(await far.until('end'), frames);
    assert.match(model.requests[1].prompt, /and this/);

    near.say('pump');
    await far.until('tool');
    await waitFor('the pump', () => ran(a).includes('pump x'));
    far.command('stop');
    for (const socket of [near, far]) assert.equal((await socket.until('end')).at(-1).reason, 'stopped');
    assert.deepEqual([ran(a), ran(b)], [['probe x', 'pump x', 'cleanup'], []]);
    const saysStopping = ({ all }) => all.some(({ text }) => text === '_Stopping..._');
    assert.deepEqual([near, far].map(saysStopping), [false, true], 'a remark stays on its box');
  });

  await t.test('a session is changed, sent to, watched and answered from the other box', async () => {
    const session = await openSession(a.api, { clientEmail: 'buyer@lab.example', metadata: { a: 1 } });
    const [stream, held, before] = [await openStream(t, b, session.id), gate(), stored()];
    model.reply(held, call('valve')).reply('Opened.').reply('Second.');
    const first = session.say('open');
    await held.reached();
    const large = 'x'.repeat(60_000);
    await (await b.api.patch(`/sessions/${session.id}`, { metadata: { large } })).expect(200);
    assert.deepEqual((await a.api.json(`/sessions/${session.id}`)).metadata, { a: 1, large });
    const second = b.api.post('/sessions/email-inbound', { from: 'buyer@lab.example', text: `then this ${large}` });
    await waitFor('the message to be stored', () => stored() > before);
    held.open();

    const { question } = await first;
    assert.equal((await stream.until('question')).at(-1).question.id, question.id);
    assert.equal((await post(b, session, 'answer', { id: question.id, approval: 'once' })).text, 'Opened.');
    assert.equal((await (await second).json()).response, 'Second.');
    await stream.until(({ text }) => text === 'Second.');
    assert.deepEqual(ran(b), ['valve x']);
    assert.deepEqual((await b.api.json(`/sessions/${session.id}/history`)).history, await session.history());
    assert.deepEqual(await b.api.json('/sessions'), await a.api.json('/sessions'));

    await post(b, session, 'reset');
    assert.deepEqual(await session.history(), []);
    await (await b.api.delete(`/sessions/${session.id}`)).expect(200);
    await (await a.api.get(`/sessions/${session.id}`)).expect(404);
  });

  await t.test('messages that reach both boxes at once each get their own reply', async () => {
    const session = await openSession(a.api);
    model.always(({ prompt }) => `to ${prompt.at(-1)}`);
    for (let round = 0; round < 5; round++) {
      const replies = await Promise.all([a, b, a, b].map((box, index) => post(box, session, 'message', { text: `${index}` })));
      assert.deepEqual(replies.map(({ text }) => text), ['to 0', 'to 1', 'to 2', 'to 3']);
    }
    assert.equal(model.requests.length, 20);
  });

  await t.test("an upload is on every box, and a tool's own file only where it ran", async () => {
    const session = await openSession(a.api);
    const { local } = await (await session.post('attachments', undefined, { body: 'pH 7.1', headers: { 'x-filename': 'ph.csv' } })).json();
    const read = async (box, path) => (await post(box, session, 'message', { text: `/read_file ${JSON.stringify({ path })}` })).text;
    assert.match(await read(b, local.replace(/^[^/]+\//, '')), /pH 7\.1/);
    await session.say('/write_file {"path": "notes", "content": "only here"}');
    assert.match(await read(a, 'notes'), /only here/);
    assert.match(await read(b, 'notes'), /No such file/);
  });

  await t.test('secrets and drop links are shared, and a box without their key says so', async () => {
    const put = (box, name) => box.api.request('PUT', `/secrets/${name}`, { json: { value: VALUE } });
    await (await put(a, 'FIRST')).expect(200);
    await (await put(b, 'SECOND')).expect(500);
    await b.waitForLog(/secrets\.key.*No such file.*Copy it/);
    writeFileSync(`${b.stateDir}/secrets.key`, JSON.stringify({ format: 1, key: '0'.repeat(64) }));
    await (await put(b, 'SECOND')).expect(500);
    await b.waitForLog(/opens none of the stored secrets.*Copy it/);
    await b.restart();
    assert.match(b.logs, /neither used nor redacted.*FIRST/);
    copyFileSync(`${a.stateDir}/secrets.key`, `${b.stateDir}/secrets.key`);

    const { path } = await (await a.api.post('/secret-drops', { name: 'PUMP_KEY', channelId: 'WEBUI-drop' })).json();
    const socket = await openSocket(t, a, { thread: 'drop' });
    model.reply('Thanks.');
    const filled = await Promise.all([b, b, a].map((box) => box.client({ token: null }).post(path, { value: `${VALUE}-2` })));
    assert.deepEqual(filled.map(({ status }) => status).sort(), [200, 404, 404]);
    assert.deepEqual(outline(await socket.until('end')), ['thinking A', 'final A Thanks.', 'end']);
    for (const box of [a, b]) {
      const { output } = (await box.api.say('told', '/tell')).all('tool-output-available')[0];
      assert.equal(JSON.parse(output).output, '[REDACTED-SECRET]\n');
    }
  });

  await t.test("the console's settings reach the other box, and a revoked token's socket closes there", async () => {
    await (await a.api.patch('/api/settings', { system_prompt: 'Mind the tanks.' })).expect(200);
    model.reply('ok');
    const socket = await openSocket(t, b, { thread: 'set' }, { token: await a.createToken('brief') });
    await socket.turn('hello');
    assert.match(model.requests[0].system, /Mind the tanks/);
    await a.run(['token', 'revoke', 'brief']);
    await waitFor('the socket to close', () => socket.ws.readyState === socket.ws.CLOSED);
  });
});
