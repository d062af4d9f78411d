// Iris's session API, its SSE stream and its watching sockets.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, fail, gate, reasoning, stop } from './support/index.js';
import { openSession, openSocket, openStream, outline, waitForQueued } from './support/iris.js';
import { startShed } from './support/shed.js';

async function start(t, options) {
  const shed = await startShed(t, options);
  return { ...shed, session: await openSession(shed.box.api) };
}

test('sessions are made, listed, merged by key, kept through kill -9 and deleted', async (t) => {
  const { box } = await startShed(t);
  await (await box.api.post('/sessions', { originChannel: 'C1' })).expect(400, /originThreadTs/);
  await (await box.api.post('/sessions', null)).expect(400, /invalid JSON body/);
  assert.equal((await (await box.api.post('/sessions', undefined, { body: '{' })).json()).error, 'invalid JSON body');
  const { id } = await openSession(box.api, { workingChannel: 'W', clientEmail: 'a@lab.example', metadata: { a: 1, b: { c: 2 } } });
  assert.match(id, /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  const changed = await box.api.patch(`/sessions/${id}`, { metadata: { b: 3 }, integrations: { slack: { workingThreadTs: '9' } } });
  const { createdAt, ...session } = await (await changed.expect(200)).json();
  assert.deepEqual(session, {
    sessionId: id,
    integrations: { slack: { originChannel: 'C1', originThreadTs: '1.2', workingChannel: 'W', workingThreadTs: '9' }, email: { clientEmail: 'a@lab.example' } },
    metadata: { a: 1, b: 3 },
  });
  await (await box.api.patch(`/sessions/${id}`, { metadata: { x: 'x'.repeat(40_000) } })).expect(200);
  await (await box.api.patch(`/sessions/${id}`, { metadata: { y: 'y'.repeat(40_000) } })).expect(413, /64 KiB/);
  for (let more = 0; more < 24; more++) await openSession(box.api);

  await box.restart();
  const { sessions } = await box.api.json('/sessions');
  assert.equal(new Set(sessions.map(({ sessionId }) => sessionId)).size, 25);
  assert.deepEqual(sessions[0], await box.api.json(`/sessions/${id}`));
  assert.equal(sessions[0].createdAt, createdAt);
  assert.deepEqual((await box.api.json('sessions')).sessions, [], 'they are no web threads');
  await (await box.api.delete(`/sessions/${id}`)).expect(200);
  assert.deepEqual(await (await (await box.api.get(`/sessions/${id}`)).expect(404)).json(), { error: 'session not found' });
});

test('a message gives all that was said, and its stream and a watching socket follow it', async (t) => {
  const { box, model, session } = await start(t);
  const [stream, socket] = [await openStream(t, box, session.id), await openSocket(t, box, { thread: `SESSION-${session.id}` })];
  const attach = (body) => session.post('attachments', undefined, { body, headers: { 'x-filename': 'ph.csv' } });
  await (await attach('')).expect(400, /empty/);
  const { local } = await (await attach('7.1')).json();
  await (await session.post('message', { text: 'x', attachments: [{ local: `${local}2` }] })).expect(400, /no upload/);
  await (await session.post('message', { text: ' ' })).expect(400, /text is required/);

  model.reply(reasoning('Hm.'), 'Looking.', call('attach', { path: local.replace(/^[^/]+\//, '') }, { id: 'c1' })).reply('pH is 7.1');
  assert.deepEqual(await session.say('pH?', { attachments: [{ local }] }), { sessionId: session.id, text: 'Looking.\npH is 7.1' });

  const events = await stream.until('end');
  assert.ok(events.every(({ named, kind }) => named === kind));
  assert.deepEqual(
    events.map(({ kind, text, event }) => [kind, text ?? event.phase].filter(Boolean).join(' ')),
    ['thinking', 'thinking Hm.', 'final Looking.', 'tool start', 'file', 'tool end', 'final pH is 7.1', 'final pH is 7.1', 'end'],
  );
  assert.equal(events[3].event.id, 'c1');
  await (await box.api.get(`/files/SESSION-${session.id}/${events[4].filename}`)).expect(200, /^7\.1$/);
  assert.deepEqual(outline(await socket.until('end')), [
    'thinking A', 'thinking A', 'final A Looking.', 'tool start attach', 'file', 'tool end attach', 'final B pH is 7.1', 'final C pH is 7.1', 'end',
  ]);
  socket.command('stop');
  assert.ok((await socket.until('error'))[0].message.startsWith(`Channel 'SESSION-${session.id}' is read-only`));

  const history = await session.history();
  assert.deepEqual(history.map(({ user, text, isBot }) => [user, text, isBot]), [['api', 'pH?', false], ['bot', 'Looking.', true], ['bot', 'pH is 7.1', true]]);
  assert.deepEqual(history[0].attachments, [{ local, original: 'ph.csv' }]);
  assert.match(history[0].ts, /^\d{10}\.\d{6}$/);

  const streams = await Promise.all(Array.from({ length: 8 }, () => box.api.get(`/sessions/${session.id}/stream`)));
  assert.deepEqual(streams.map(({ status }) => status).sort(), [...Array(7).fill(200), 429]);
});

test('each caller gets the reply to its own message, even after a failure', async (t) => {
  const { box, model, session } = await start(t);
  const hold = gate();
  model.reply(hold, 'to 0').always(({ prompt }) => (prompt.endsWith('2') ? [fail(400, 'not that one')] : `to ${prompt.at(-1)}`));
  const replies = [session.post('message', { text: '0' })];
  await hold.reached();
  for (const number of [1, 2, 3, 4, 5]) {
    replies.push(session.post('message', { text: `${number}` }));
    await waitForQueued(box, number);
  }
  await (await session.post('message', { text: '6' })).expect(504, /"error":"session message failed".*queued/);
  await (await box.api.patch(`/sessions/${session.id}`, { metadata: { during: true } })).expect(200, /during/);
  await (await box.api.delete(`/sessions/${session.id}`)).expect(409);
  hold.open();
  const bodies = await Promise.all(replies.map(async (reply) => (await reply).json()));
  assert.deepEqual(bodies.map(({ text, error }) => text ?? error), ['to 0', 'to 1', 'session message failed', 'to 3', 'to 4', 'to 5']);
  assert.match(bodies[2].cause, /not that one/);
});

test('a stop gives what there is, and a reset empties context and history', async (t) => {
  const { box, model, session } = await start(t);
  assert.deepEqual(await session.ok('stop'), { status: 'ok', wasRunning: false });
  const hold = gate();
  model.reply('So far.', call('probe')).reply(hold);
  const first = session.say('one');
  await hold.reached();
  const second = session.say('two');
  await waitForQueued(box, 1);
  assert.deepEqual(await session.ok('stop'), { status: 'ok', wasRunning: true });
  assert.deepEqual([(await first).text, (await second).text], ['So far.', '']);

  model.reply('A summary.');
  await session.ok('compact');
  assert.equal((await session.history()).length, 3);
  assert.deepEqual(await session.ok('reset'), { status: 'ok', message: 'Context cleared' });
  assert.deepEqual(await session.history(), []);
  model.reply('Fresh.');
  await session.say('hello');
  assert.deepEqual(model.requests.at(-1).history, [{ type: 'user', text: 'hello' }]);
});

test('a question comes back as text and data, and others wait behind it', async (t) => {
  const { box, model, session, ran } = await start(t);
  const hold = gate();
  model.reply(hold, call('valve')).reply(call('ask_human_select', { question: 'Which?', options: ['a', 'b'] })).reply('Done.').reply('Second.');
  const first = session.say('open');
  await hold.reached();
  const second = session.say('then this');
  await waitForQueued(box, 1);
  hold.open();
  const { text, question } = await first;
  assert.ok(text.includes(question.text) && text.includes(`/sessions/${session.id}/answer`));
  await session.ok('inject-turn', { text: 'go ahead' });
  assert.equal((await (await openStream(t, box, session.id)).until('question')).at(-1).question.id, question.id);

  await (await session.post('answer', { id: question.id })).expect(400, /exactly one/);
  const next = (await session.ok('answer', { id: question.id, approval: 'once' })).question;
  assert.deepEqual([ran(), next.options], [['valve x'], ['a', 'b']]);
  assert.equal((await session.ok('answer', { id: next.id, index: 1 })).text, 'Done.');
  assert.equal((await second).text, 'Second.');
  await (await session.post('answer', { id: 'other', approval: 'once' })).expect(409);
});

test('a turn with no whole answer still ends in a final, and an answer that ran out of room is kept', async (t) => {
  const { box, model, session } = await start(t);
  const [stream, socket] = [await openStream(t, box, session.id), await openSocket(t, box, { thread: `SESSION-${session.id}` })];
  const finals = async (inbox) => (await inbox.until('end')).filter(({ type, kind }) => (type ?? kind) === 'final').map(({ text }) => text);
  const ended = async () => [await finals(socket), await finals(stream)];
  const hold = gate();
  model.reply(fail(400)).reply('').reply('').reply(hold).reply('As far as', stop('length'));

  await (await session.post('message', { text: 'fail' })).expect(504);
  assert.deepEqual(await ended(), [['_Sorry, something went wrong_'], ['_Sorry, something went wrong_']]);
  await (await session.post('message', { text: 'nothing' })).expect(504, /without an answer/);
  assert.deepEqual(await ended(), [['_Sorry, something went wrong_'], ['_Sorry, something went wrong_']]);
  const stopped = session.say('wait');
  await hold.reached();
  await Promise.all([session.ok('stop'), stopped]);
  assert.deepEqual(await ended(), [['_Stopped_'], []]);

  const { text, error } = await session.say('at length');
  assert.equal(text, 'As far as');
  assert.match(error, /cut off/);
  assert.deepEqual(await finals(stream), [text, text]);
});

test('what is injected while a question is open reaches the very next turn', async (t) => {
  const { model, session } = await start(t);
  model.reply(call('valve')).reply('Left shut.');
  await session.say('open');
  await session.ok('inject-turn', { text: 'the hose is off' });

  assert.equal((await session.say('what now?')).text, 'Left shut.');

  const said = ['open', '[team]: the hose is off', 'what now?'];
  assert.deepEqual(model.requests[1].history.filter(({ type }) => type === 'user').map(({ text }) => text), said);
  assert.deepEqual((await session.history()).map(({ text }) => text), [said[0], '_Declined, and not run: valve_', ...said.slice(1), 'Left shut.']);
});

test('inject-turn and open call no model, and an email finds its session', async (t) => {
  const { box, model } = await startShed(t);
  const opened = await box.api.post('/sessions/open', { channel: 'C2', text: 'Order 7 came.', clientEmail: 'Buyer@lab.example' });
  const { sessionId: id, threadTs } = await (await opened.expect(201)).json();
  assert.equal((await box.api.json(`/sessions/${id}`)).integrations.slack.originThreadTs, threadTs);
  for (let note = 0; note < 7; note++) await (await box.api.post(`/sessions/${id}/inject-turn`, { text: `note ${note}` })).expect(200);
  const { user, userName, text } = (await box.api.json(`/sessions/${id}/history`)).history.at(-1);
  assert.deepEqual([user, userName, text, model.requests.length], ['human-agent', 'team', '[team]: note 6', 0]);

  await (await box.api.post('/sessions/email-inbound', { from: 'nobody@lab.example', text: 'x' })).expect(404);
  model.reply('Shipped.');
  const email = await box.api.post('/sessions/email-inbound', { from: 'buyer@lab.example', subject: 'Order', text: 'Where is it?' });
  assert.deepEqual(await email.json(), { sessionId: id, response: 'Shipped.' });
  assert.match(model.requests[0].history.map((it) => it.text).join('|'), /^Order 7 came\.[^]*\[team\]: note 6[^]*Subject: Order\n\nWhere is it\?$/);
});

test('each userId has memories of its own', async (t) => {
  const { session } = await start(t, { config: { harness: { memory: { enabled: true } } } });
  await session.say('/memory_write {"key":"name","description":"d","content":"only for u1"}', { userId: 'u1', userName: 'One' });
  const read = async (more) => (await session.say('/memory_read {"key":"name"}', more)).text;
  assert.match(await read({ userId: 'u1' }), /only for u1/);
  assert.doesNotMatch((await read({ userId: 'u2' })) + (await read()), /only for u1/);
  const [{ user, userName }] = await session.history();
  assert.deepEqual([user, userName], ['u1', 'One']);
  for (const more of [{ userId: '.x' }, { userId: 'a/b' }, { userName: 'alone' }]) await (await session.post('message', { text: 'x', ...more })).expect(400, /userId/);
});

test('the five slots are shared with every other protocol', async (t) => {
  const { box, model, session } = await start(t);
  const hold = gate();
  model.always(hold, 'ok');
  const socket = await openSocket(t, box, { thread: 'a' });
  socket.say('x');
  const running = [session.say('x'), box.api.post('/bridge', { text: 'x' }), box.api.say('b', 'x'), box.api.say('c', 'x')];
  await hold.reached(5);
  const sixth = await openSession(box.api);
  assert.equal((await (await sixth.post('message', { text: 'x' })).expect(503)).headers['retry-after'], '5');
  assert.match(outline(await (async (it) => (it.say('x'), it.until('error')))(await openSocket(t, box, { thread: 'd' })))[0], /limit of 5 turns/);
  hold.open();
  await Promise.all([...running, socket.until('end')]);
});
