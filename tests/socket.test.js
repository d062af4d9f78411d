// Iris's WebSocket, `/upload` and `/files`.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, fail, gate, reasoning, sessionId, stop, usage, waitFor, withDeadline } from './support/index.js';
import { openSocket, outline, waitForQueued } from './support/iris.js';
import { startShed } from './support/shed.js';

const PNG = Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex');
const TOOL = (name) => [`tool start ${name}`, `tool end ${name}`, 'thread'];

async function start(t, options) {
  const shed = await startShed(t, options);
  return { ...shed, socket: await openSocket(t, shed.box, { thread: 'lab' }) };
}

const upload = (box, channel, name, body) => box.api.request('POST', `/upload?channel=${channel}`, { body, headers: { 'x-filename': name } });

test('a turn, a silent reply, an error, a retry and an empty reply have the frames of Iris', async (t) => {
  const { model, socket } = await start(t);
  model.reply(reasoning('é'.repeat(3000)), 'Looking.', call('probe', { label: 'read it' }, { id: 'c1' })).reply('It is ', '21.5.');
  const frames = await socket.turn('how warm?');
  assert.deepEqual(outline(frames), ['thinking A', 'thread', ...TOOL('probe'), 'final A It is 21.5.', 'end']);
  assert.match(frames[0].id, /^[\da-f]{48}$/);
  assert.equal(frames[1].text, 'é'.repeat(2900));
  const started = { type: 'tool', phase: 'start', id: 'c1', toolName: 'probe', label: 'read it', args: { label: 'read it' } };
  assert.deepEqual(frames[2], started);
  const { result, durationMs, ...ended } = frames[3];
  assert.deepEqual(ended, { ...started, phase: 'end', isError: false });
  assert.ok(result.includes('21.5') && Number.isInteger(durationMs));
  assert.deepEqual(frames.at(-1), { type: 'end', id: frames[0].id, reason: 'completed' });

  model.reply('[SILENT] nothing to add');
  assert.deepEqual(outline(await socket.turn('and?')), ['thinking A', 'delete A', 'end']);

  model.reply(fail(400, 'no such thing'));
  const failed = await socket.turn('and?');
  assert.deepEqual(outline(failed), ['thinking A', 'final A _Sorry, something went wrong_', 'thread', 'end']);
  assert.match(failed[2].text, /^_Error: .*no such thing.*_$/);

  model.reply(fail(529, 'busy', { 'retry-after': '0' })).reply('Here.');
  assert.match(outline(await socket.turn('again')).join(), /^thinking A,final A _Retrying \(1\/\d\)\.\.\._,final A Here\.,end$/);

  model.reply('As far as it got', stop('length'));
  const cut = await socket.turn('at length');
  assert.deepEqual(outline(cut), ['thinking A', 'final A As far as it got', 'thread', 'end']);
  assert.match(cut[2].text, /cut off/);

  model.reply('').reply('');
  const blank = await socket.turn('say nothing');
  assert.deepEqual(outline(blank), ['thinking A', 'final A _Sorry, something went wrong_', 'thread', 'end']);
  assert.match(blank[2].text, /without an answer/);
});

test('stop, compact and reset have the frames of Iris', async (t) => {
  const { model, socket, ran } = await start(t);
  const said = async () => outline(await socket.until('final'));
  socket.command('stop');
  assert.deepEqual(await said(), ['final A _Nothing running_']);
  socket.command('dance');
  assert.deepEqual(outline(await socket.until('error')), ["error Unknown command 'dance'"]);

  model.reply(usage(41_200, 5), call('pump'));
  socket.say('pump');
  const begun = await socket.until('tool');
  await waitFor('the pump', () => ran().length);
  socket.command('compact');
  assert.deepEqual(await said(), ["final A _Can't compact while running — click Stop_"]);
  socket.command('stop');
  assert.deepEqual(outline([...begun, ...(await socket.until('end'))]), [
    'thinking A', 'tool start pump', 'final B _Stopping..._', 'tool end pump', 'thread', 'update B _Stopped_', 'delete A', 'end',
  ]);
  assert.deepEqual(ran(), ['cleanup']);

  model.reply(fail(400, 'not today'));
  socket.command('compact');
  assert.match(outline(await socket.until('end')).join(), /^final A _Compacting context\.\.\._,update A _Not compacted: .*not today/, 'a failed compaction reads as one');
  model.reply('A summary.');
  socket.command('compact');
  assert.deepEqual(outline(await socket.until('end')), ['final A _Compacting context..._', 'update A _Compacted: 41,200 tokens summarised_', 'end']);

  for (const [action, frames] of [
    ['stop', ['thinking A', 'final B _Stopping..._', 'final A Half', 'update B _Stopped_', 'end']],
    ['reset', ['thinking A', 'final A Half', 'final B _Stopped_', 'end']],
  ]) {
    model.reply('Half', gate());
    socket.say('go on');
    const thinking = await socket.until('thinking');
    await (await socket.box.api.get('vercel/lab/stream')).until('text-delta');
    socket.command(action);
    assert.deepEqual(outline([...thinking, ...(await socket.until('end'))]), frames);
  }
  assert.deepEqual(outline(await socket.until('end')), ['final A _Context cleared — starting fresh_', 'end']);
  model.reply('New.');
  await socket.turn('hello');
  assert.deepEqual(model.requests.at(-1).history, [{ type: 'user', text: 'hello' }]);
});

test("a command may take longer than the model's timeout", async (t) => {
  const commands = [{ name: 'slow', run: ['sleep', '3'] }];
  const { model, socket } = await start(t, { config: { commands, llm: { budget: { call_timeout: '2s' } } } });
  model.reply(call('slow')).reply('Done.');
  assert.deepEqual(outline(await socket.turn('go')), ['thinking A', ...TOOL('slow'), 'final A Done.', 'end']);
});

test('every socket of a thread gets every frame, whoever begins the turn, and closing one stops nothing', async (t) => {
  const { box, model, socket } = await start(t);
  const [second, leaving, other] = await Promise.all(['lab', 'lab', 'other'].map((thread) => openSocket(t, box, { thread })));
  const hold = gate();
  model.reply(hold, 'One.').reply('Two.');
  leaving.say('first');
  await hold.reached();
  leaving.ws.terminate();
  const late = await openSocket(t, box, { thread: 'lab' });
  hold.open();
  await socket.until('end');
  await box.api.say('lab', 'second');
  await socket.until('end');
  second.command('dance');
  await Promise.all([socket, second, late].map((it) => it.until('error')));
  assert.deepEqual(outline(socket.all), ['thinking A', 'final A One.', 'end', 'thinking B', 'final B Two.', 'end', "error Unknown command 'dance'"]);
  assert.deepEqual(second.all.toSorted(byType), socket.all.toSorted(byType));
  assert.deepEqual(late.all.toSorted(byType), socket.all.toSorted(byType));
  assert.deepEqual(other.all, []);

  const replay = await (await box.api.get(`agui/sessions/${sessionId('lab')}`)).finished();
  const { messages } = replay.all('MESSAGES_SNAPSHOT')[0];
  assert.deepEqual(messages.map(({ content }) => content), ['first', 'One.', 'second', 'Two.'], 'a reply that was missed replays');
});

const byType = (a, b) => a.type.localeCompare(b.type);

test('a message joins the turn after its calls, or waits in a stored queue of five', async (t) => {
  const { box, model, socket, ran } = await start(t);
  let hold = gate();
  model.reply(hold, call('probe')).reply('Both done.');
  socket.say('one');
  await hold.reached();
  socket.say('two');
  await waitForQueued(box, 1);
  hold.open();
  assert.deepEqual(outline(await socket.until('end')), ['thinking A', ...TOOL('probe'), 'final A Both done.', 'end']);
  assert.deepEqual(model.requests[1].history.map(({ type }) => type), ['user', 'call', 'result', 'user']);

  model.reply((hold = gate()), 'First.').reply('Second.');
  socket.say('one');
  await hold.reached();
  socket.say('too late to join');
  await waitForQueued(box, 2);
  hold.open();
  assert.deepEqual(outline(await socket.until('end')), ['thinking A', 'final A First.', 'thinking B', 'final B Second.', 'end']);

  ran();
  model.reply((hold = gate()), 'Done.');
  socket.say('one');
  await hold.reached();
  for (const label of 'abcdef') socket.say(`/probe {"label":"${label}"}`);
  assert.equal((await socket.until('error')).at(-1).message, 'Too many messages queued. Please wait.');
  hold.open();
  for (let turn = 0; turn < 6; turn++) await socket.until('end');
  assert.deepEqual(ran(), [...'abcde'].map((label) => `probe ${label}`));

  model.reply((hold = gate()));
  socket.say('one');
  await hold.reached();
  socket.say('/probe');
  socket.command('stop');
  await socket.until('end');
  model.reply('Fine.');
  await socket.turn('still there?');
  assert.deepEqual(ran(), [], 'a stop is also for what waits');
});

test('a question is a frame and text, keeps the queue behind it through a restart, and takes an answer', async (t) => {
  const { box, model, socket, ran } = await start(t);
  const hold = gate();
  model.reply(hold, call('valve', {}, { id: 'c1' }));
  socket.say('open it');
  await hold.reached();
  socket.say('/probe');
  await waitForQueued(box, 1);
  hold.open();
  const frames = await socket.until('end');
  assert.deepEqual(frames.map(({ type }) => type), ['thinking', 'final', 'question', 'end']);
  const { question } = frames[2];
  assert.deepEqual({ ...question, text: '' }, { id: 'c1', attempt: 1, kind: 'approve', tool: 'valve', text: '' });
  assert.ok(frames[1].text.includes(question.text) && frames[1].text.includes(`${box.url}/#/chat/${sessionId('lab')}`));

  await box.restart();
  assert.deepEqual(ran(), []);
  const viewer = await openSocket(t, box, { thread: 'lab' }, { token: await box.createToken('v', '--role', 'viewer') });
  assert.deepEqual((await viewer.until('question')).at(-1).question, question);
  viewer.send({ type: 'answer', id: 'c1', approval: 'once' });
  assert.match((await viewer.until('error')).at(-1).message, /viewer/);

  const again = await openSocket(t, box, { thread: 'lab' });
  await again.until('question');
  model.reply('Open.');
  again.send({ type: 'answer', id: 'c1', attempt: 1, approval: 'once' });
  assert.deepEqual(outline(await again.until('end')), ['thinking A', ...TOOL('valve'), 'final A Open.', 'end']);
  await again.until('end');
  assert.deepEqual(ran(), ['valve x', 'probe x']);
  again.send({ type: 'answer', id: 'c1', approval: 'no' });
  assert.match((await again.until('error')).at(-1).message, /first answer stands/);
});

test("a viewer's message that waited has a viewer's rights", async (t) => {
  const { box, model, socket, ran } = await start(t);
  const viewer = await openSocket(t, box, { thread: 'lab' }, { token: await box.createToken('v', '--role', 'viewer') });
  const hold = gate();
  model.reply(hold, 'Done.');
  socket.say('one');
  await hold.reached();
  viewer.say('/pump');
  await waitForQueued(box, 1);
  hold.open();
  await socket.until('end');
  assert.match((await socket.until('end')).at(-2).text, /a viewer may only/);
  assert.deepEqual(ran(), []);
});

test('a socket needs a credential, its own origin and safe ids, and ends with its token', async (t) => {
  const { box } = await startShed(t);
  const status = (query, options) => openSocket(t, box, query, options).then(() => 101, (refusal) => refusal.status);
  assert.equal(await status({ thread: '../x' }, { token: null }), 401);
  assert.equal(await status({ thread: '../x' }), 400);
  assert.equal(await status({ agent: '' }), 400);
  assert.equal(await status({}, { headers: { origin: 'https://elsewhere.example' } }), 403);
  assert.equal(await status({}, { token: null, protocols: ['bearer', box.token] }), 101);
  await (await box.api.get('/ws')).expect(426);

  await box.run(['user', 'add', 'boss', '--role', 'owner'], { env: { BOTHY_PASSWORD: 'long enough' } });
  const login = await box.client({ token: null }).post('/login', { password: 'long enough' });
  const cookie = login.headers['set-cookie'][0].split(';')[0];
  assert.equal(await status({}, { token: null, headers: { cookie, origin: box.url } }), 101);

  const socket = await openSocket(t, box, {}, { token: await box.createToken('brief') });
  await box.run(['token', 'revoke', 'brief']);
  await withDeadline('the socket to close', socket.closed);
});

test('odd frames do no harm, a long one is refused, and a long reply comes whole', async (t) => {
  const { box, model, socket } = await start(t);
  for (const frame of ['null', '{', '[]', '7', '{"type":7}', '{"type":"other"}', '{"type":"message","text":" "}']) socket.ws.send(frame);
  socket.send({ type: 'message', text: 7 });
  assert.match(outline(await socket.until('error')).join(), /^error the frame is not valid: invalid type/);
  socket.ws.ping();
  await once(socket.ws, 'pong');

  const long = 'π "x"\n'.repeat(100_000);
  model.reply(...long.match(/[^]{1,20000}/g));
  socket.ws.pause();
  socket.say(long.slice(0, 200_000));
  await waitFor('the turn to end while its reader stalls', () => /A turn ended/.test(box.logs));
  socket.ws.resume();
  assert.equal((await socket.until('final')).at(-1).text, long);

  socket.say('x'.repeat(1 << 20));
  assert.deepEqual(await socket.closed, { code: 1009, reason: 'a frame is longer than the limit of 1 MiB' });
  const idle = await openSocket(t, box, {});
  await box.stop();
  assert.equal((await idle.closed).code, 1001);
});

test('uploads reach the model, and shared files come back with type, length and ranges', async (t) => {
  const { box, model, socket } = await start(t);
  const { local } = await (await (await upload(box, 'WEBUI-lab', 'ph.png', PNG)).expect(200)).json();
  assert.match(local, /^WEBUI-lab\/attachments\/\d{13}_ph\.png$/);
  const others = (await (await upload(box, 'WEBUI-other', 'x.txt', 'x')).json()).local;
  for (const wrong of [others, others.replace('other', 'lab'), 'WEBUI-lab/attachments/../../../secrets.key', '/etc/passwd']) {
    socket.say('read it', { attachments: [{ local: wrong }] });
    assert.match((await socket.until('error'))[0].message, /is no upload of this channel/);
  }

  model.reply(call('write_file', { path: 'a b.csv', content: 'ph\n7.1\n' }), call('attach', { path: 'a b.csv' })).reply('Here.');
  const frames = await socket.turn('look', { attachments: [{ local }] });
  assert.equal(model.requests[0].history.find(({ type }) => type === 'image').data, PNG.toString('base64'));
  assert.deepEqual(outline(frames).slice(4, 7), ['tool start attach', 'file', 'tool end attach']);
  const { url, title } = frames[5];
  assert.equal(title, 'a b.csv');
  const file = await (await box.api.get(url)).expect(200, /^ph\n7\.1\n$/);
  assert.deepEqual([file.headers['content-type'], file.headers['content-length'], file.headers['x-content-type-options']], ['text/csv', '7', 'nosniff']);
  await (await box.api.get(url, { headers: { range: 'bytes=3-5' } })).expect(206, /^7\.1$/);
  await (await box.api.get('/files/WEBUI-lab/a%20b.csv')).expect(200, /7\.1/);

  const folder = box.path('state/threads', readdirSync(box.path('state/threads'))[0], sessionId('lab'));
  writeFileSync(box.path('outside'), 'private');
  symlinkSync(box.path('outside'), `${folder}/link`);
  for (const [path, status] of [['WEBUI-lab/link', 404], ['WEBUI-lab/attachments', 404], ['WEBUI-lab/%E0%A4%A', 404], ['WEBUI-lab/..%2Fx', 400], ['lab/x', 400]]) {
    assert.match((await (await box.api.get(`/files/${path}`)).expect(status)).headers['content-type'], /^text\/plain/);
  }
  await (await upload(box, 'lab', 'x', 'x')).expect(400, /invalid channel/);
  await (await upload(box, 'WEBUI-lab', '../x', 'x')).expect(400, /invalid file name/);
  await (await upload(box, 'WEBUI-lab', 'big', Array(26).fill(Buffer.alloc(1 << 20)))).expect(413, /25 MiB/);
});

test('a thread may have any id that Iris takes, on the socket and for its files', async (t) => {
  const { model, box } = await startShed(t);
  model.always('Noted.');
  const ids = ['run.1', 'al@lab.org', 'my notes', 'größe 50%', '..'];
  for (const thread of ids) {
    const channel = encodeURIComponent(`WEBUI-${thread}`);
    const { local } = await (await (await upload(box, channel, 'a.csv', thread)).expect(200)).json();
    await (await openSocket(t, box, { thread })).turn('look', { attachments: [{ local }] });
    assert.match(model.requests.at(-1).prompt, /a\.csv/);
    assert.equal(await (await box.api.get(`/files/${channel}/${local.split('/').at(-1)}`)).text(), thread);
  }
  assert.deepEqual((await box.api.json('sessions')).sessions.map((row) => row.thread_id), ids);
});
