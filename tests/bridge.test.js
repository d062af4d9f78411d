// The bridge: its server, and two real boxes of which one is the other's sub-agent.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { atEnd, call, fail, freeAddress, gate, promptBody, sessionId, startBox, startModel, stop, waitFor } from './support/index.js';
import { openSocket, outline, waitForQueued } from './support/iris.js';
import { openPage } from './support/pages.js';
import { shedConfig, startShed } from './support/shed.js';

const NDJSON = { headers: { accept: 'application/x-ndjson' } };
const lines = async (reply) => (await reply.text()).trimEnd().split('\n').map((line) => JSON.parse(line));
const entryFor = (box) => ({ bridge_url: box.url, description: 'Dosing', token: box.token, ca_file: box.path('state/ca/root.crt') });
const delegate = (task) => call('delegate', { agent: 'pump', task });

async function startPair(t) {
  const far = await startShed(t, { listen: await freeAddress() });
  const model = await startModel(t);
  const box = await startBox(t, { model, config: { agents: { pump: entryFor(far.box) } } });
  return { far, model, box };
}

test('the server answers plainly, as NDJSON and as a job, and each caller gets its own reply', async (t) => {
  const { box, model } = await startShed(t);
  const post = (body, options) => box.api.post('/bridge', body, options);
  assert.equal((await (await (await post(undefined, { body: '{' })).expect(400)).json()).error, 'invalid JSON');
  await (await post({})).expect(400, /text is required/);
  await (await post({ text: 'x', requestId: '../x' })).expect(400, /requestId/);
  await (await box.api.get('/bridge/jobs/none')).expect(404, /unknown job/);
  model.reply('').reply('').reply(fail(400, 'no'));
  const empty = await (await post({ text: 'x' })).json();
  assert.match(`${empty.requestId} ${empty.text}`, /^[\da-f]{16} \(run failed: .*answer.*\)$/);
  assert.match((await (await post({ text: 'x' })).json()).text, /^\(run failed: .*\)$/);
  model.reply('As far as', stop('length'));
  assert.match((await (await post({ text: 'x' })).json()).text, /^As far as\n\(run failed: .*cut off.*\)$/);

  const hold = gate();
  model.reply(call('probe', { label: 'read probe' })).reply(hold, 'It is 21.5.').reply('Still.');
  const streamed = await post({ text: 'how warm?', requestId: 'r1' }, NDJSON);
  assert.equal(streamed.headers['content-type'], 'application/x-ndjson');
  await hold.reached();
  const status = { type: 'status', text: '→ read probe...', seq: 1 };
  assert.deepEqual(await box.api.json('/bridge/jobs/r1'), { requestId: 'r1', events: [status], done: false });
  const second = post({ text: 'and now?', requestId: 'r1' });
  await waitForQueued(box, 1);
  hold.open();
  assert.deepEqual(await lines(streamed), [
    { type: 'accepted', requestId: 'r1', protocol: 1 }, status, { type: 'final', requestId: 'r1', seq: 2, text: 'It is 21.5.' },
  ]);
  assert.deepEqual(await (await second).json(), { requestId: 'r1', text: 'Still.' });
  assert.equal(model.requests.at(-1).history[0].text, 'how warm?');

  await box.restart();
  assert.deepEqual((await box.api.json('/bridge/jobs/r1')).events, [{ type: 'final', requestId: 'r1', seq: 1, text: 'Still.' }]);
  assert.deepEqual(await box.api.json('/bridge/jobs/r1?since=1'), { requestId: 'r1', events: [], done: true });
});

test('a routed thread is journaled, and accounts and resets never share a far conversation', async (t) => {
  const { far, model, box } = await startPair(t);
  assert.deepEqual(await box.api.json('/agents'), { agents: [{ name: 'pump', description: 'Dosing' }] });
  const socket = await openSocket(t, box, { thread: 'lab', agent: 'pump' });
  const heard = () => far.model.requests.at(-1).history.filter(({ type }) => type === 'user').map(({ text }) => text);
  far.model.reply(call('probe')).always('Dosed.');
  assert.deepEqual(outline(await socket.turn('dose')), ['thinking A', 'status A → probe...', 'final A Dosed.', 'end']);
  assert.equal((await box.api.say('lab', 'more')).said, 'Dosed.', 'the thread stays with its agent');
  assert.deepEqual(heard(), ['dose', 'more']);
  assert.equal((await box.api.replay('lab')).said, 'Dosed.Dosed.');
  assert.equal((await box.api.json('sessions')).sessions[0].agent, 'pump');

  await box.run(['user', 'add', 'second', '--role', 'member'], { env: { BOTHY_PASSWORD: 'long enough' } });
  const second = box.client({ token: await box.createToken('s', '--user', 'second') });
  await (await second.post('vercel?agent=pump', promptBody('lab', 'mine'))).finished();
  assert.deepEqual(heard(), ['mine']);
  await (await box.api.post(`sessions/${sessionId('lab')}/reset`)).expect(204);
  await box.api.say('lab', 'anew');
  assert.deepEqual(heard(), ['anew']);

  const viewer = await openSocket(t, box, { thread: 'v', agent: 'pump' }, { token: await box.createToken('v', '--role', 'viewer') });
  assert.match(outline(await viewer.turn('open the valve'))[1], /^error .*a viewer may not/);
  const { local } = await (await box.api.request('POST', '/upload?channel=WEBUI-lab', { body: 'x', headers: { 'x-filename': 'x' } })).json();
  const fresh = await openSocket(t, box, { thread: 'lab', agent: 'pump' });
  assert.match((await fresh.turn('with a file', { attachments: [{ local }] }))[1].text, /attachments are not passed on/);
  const lost = await openSocket(t, box, { thread: 'x', agent: 'nobody' });
  lost.say('hello');
  assert.deepEqual(outline(await lost.until('error')), ["error Unknown agent 'nobody'"]);
  assert.deepEqual([heard(), model.requests], [['anew', 'with a file'], []]);
});

for (const client of ['ai6', 'ai7', 'ag-ui']) {
  test(`the model hands a task on, and the far questions come back to its user (${client})`, async (t) => {
    const { far, model, box } = await startPair(t);
    const page = openPage(client, box);
    model.reply(delegate('open both')).reply('It opened one.');
    far.model.reply(call('valve', { label: 'a' }), call('valve', { label: 'b' })).reply(call('ask_human_input', { question: 'How much?' })).reply('Opened a.');
    await page.send('have it open them');
    assert.match(page.question.message, /valve a$/);
    assert.deepEqual([far.ran(), (await box.api.json('/health')).channels, (await far.box.api.json('/health')).channels], [[], 0, 0]);
    await page.approve('once');
    assert.match(page.question.message, /valve b$/);
    await page.approve('no');
    assert.equal(page.question.message, 'pump asks: How much?');
    await page.answer({ value: '5 ml' });
    assert.deepEqual(far.ran(), ['valve a']);
    assert.match(far.model.requests.at(-1).results.at(-1).content, /5 ml/);
    assert.equal(model.requests[1].results[0].content, 'Opened a.');
  });
}

test("a secret in a sub-agent's question is neither shown nor stored", async (t) => {
  const { far, box } = await startPair(t);
  await (await box.api.request('PUT', '/secrets/KEY', { json: { value: 'hunter2-hunter2' } })).expect(200);
  far.model.reply(call('valve', { label: 'hunter2-hunter2' }));

  const frames = await (await openSocket(t, box, { thread: 'lab', agent: 'pump' })).turn('open it');

  assert.match(frames.at(-2).question.text, /valve \[REDACTED-SECRET\]$/);
  assert.doesNotMatch(JSON.stringify([frames, (await box.api.replay('lab')).events]), /hunter2/);
});

test("no part of a secret in a sub-agent's refusal is kept, wherever the refusal is cut", async (t) => {
  const far = createServer((_, response) => response.writeHead(500).end(`${'.'.repeat(lead)}${'hunter2-hunter2'.repeat(500)}`));
  let lead;
  await once(far.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => far.close());
  const box = await startBox(t, { config: { agents: { pump: { bridge_url: `http://127.0.0.1:${far.address().port}` } } } });
  await (await box.api.request('PUT', '/secrets/KEY', { json: { value: 'hunter2-hunter2' } })).expect(200);

  for (lead of [0, 5]) {
    const { errorText } = (await box.api.say(`lab-${lead}`, '/delegate {"agent": "pump", "task": "x"}')).all('tool-output-error')[0];
    assert.match(errorText, /answered 500: \.*\[REDACTED-SECRET\]/);
    assert.doesNotMatch(errorText, /hun/);
  }
});

test('a repeated approval never runs the far command that is asked about next', async (t) => {
  const { far, box } = await startPair(t);
  const socket = await openSocket(t, box, { thread: 'lab', agent: 'pump' });
  far.model.reply(call('valve', { label: 'a' }), call('valve', { label: 'b' }));
  const { id } = (await socket.turn('open both')).at(-2).question;
  for (const attempt of [undefined, undefined, 1]) {
    socket.send({ type: 'answer', id, attempt, approval: 'once' });
    assert.match((await socket.until('end')).at(-2).question.text, /valve b$/);
  }
  assert.deepEqual(far.ran(), ['valve a']);
});

test('a stop reaches the far turn, and a busy far box is a tool error', async (t) => {
  const { far, model, box } = await startPair(t);
  model.reply(delegate('pump'));
  far.model.reply(call('pump'));
  const turn = await box.api.turn('lab', 'go');
  await waitFor('the far pump', () => far.ran().length);
  await (await box.api.post('sessions/lab/stop')).expect(200);
  await turn.finished();
  assert.deepEqual(far.ran(), ['cleanup']);

  const hold = gate();
  far.model.always(hold, 'ok');
  const busy = [1, 2, 3, 4, 5].map((thread) => far.box.api.say(`t${thread}`, 'x'));
  await hold.reached(5);
  model.reply(delegate('pump')).reply('It is busy.');
  assert.equal((await box.api.say('lab', 'again')).said, 'It is busy.');
  const { isError, content } = model.requests.at(-1).results.at(-1);
  assert.ok(isError && content.includes('is busy, and did not take the task'), content);
  hold.open();
  await Promise.all(busy);
});

test('a far box that dies in mid-turn is an error, whether or not it comes back, and nothing runs twice', async (t) => {
  const { far, box } = await startPair(t);
  const socket = await openSocket(t, box, { thread: 'lab', agent: 'pump' });
  for (const [die, cause] of [
    [() => far.box.restart(), /^error the agent pump failed: the turn was interrupted/],
    [() => far.box.kill(), /^error the agent pump was lost in mid-turn .*may or may not have taken effect/],
  ]) {
    const hold = gate();
    far.model.reply(call('probe')).reply(hold);
    socket.say('dose');
    await Promise.all([hold.reached(), socket.until('status')]);
    await die();
    assert.match(outline(await socket.until('end'))[0], cause);
    assert.deepEqual(far.ran(), ['probe x']);
  }
  assert.match(outline(await socket.turn('dose'))[1], /^error the agent pump did not answer/);
  await far.box.start();
  far.model.reply('Back.');
  assert.equal((await socket.turn('dose'))[1].text, 'Back.');
});

test('a loop between two boxes ends at the hop limit', async (t) => {
  const { far, model, box } = await startPair(t);
  await far.box.restart({ config: shedConfig({ agents: { pump: entryFor(box) } }) });
  for (const each of [model, far.model]) each.always(({ results }) => results.at(-1)?.content ?? [delegate('you do it')]);
  assert.match((await box.api.say('lab', 'go')).said, /508: the task has passed the limit of 3 hops/);
  assert.equal(model.requests.length + far.model.requests.length, 8);
});

test("a sub-agent on plain HTTP may answer as Iris does: plainly, with odd lines, or by its job", async (t) => {
  const seen = [];
  const server = createServer(async (request, response) => {
    if (request.method === 'GET') return response.end(JSON.stringify({ done: true, events: [null, { type: 'status', text: 7 }, { type: 'final', text: 'From the job.', seq: 2 }] }));
    const body = await json(request);
    seen.push(body);
    if (body.text.startsWith('{')) return response.end(body.text);
    if (body.text === 'plain') return response.setHeader('content-type', 'application/json').end('{"text":"Plain."}');
    response.setHeader('content-type', 'application/x-ndjson').write('{"type":"accepted"}\r\n\nnot json\n{"type":"heartbeat"}\nnull\n{"type":"status","text":"wor');
    response.write('king"}\n', () => (body.text === 'cut' ? response.destroy() : response.end('{"type":"final","text":"Streamed."}')));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => server.close().closeAllConnections());
  const box = await startBox(t, { config: { agents: { iris: { bridge_url: `http://127.0.0.1:${server.address().port}` } } } });
  const socket = await openSocket(t, box, { thread: 'lab', agent: 'iris' });
  assert.deepEqual(outline(await socket.turn('plain')), ['thinking A', 'final A Plain.', 'end']);
  assert.deepEqual(outline(await socket.turn('odd')), ['thinking A', 'status A working', 'final A Streamed.', 'end']);
  assert.equal((await socket.turn('cut')).at(-2).text, 'From the job.');
  assert.equal(seen.length, 3);
  const complaint = async (reply) => (await socket.turn(JSON.stringify(reply))).at(-1).error;
  assert.equal(await complaint({ ok: true }), "the agent iris sent a reply that is not a bridge's");
  assert.equal(await complaint({ type: 'error', code: 'superseded' }), 'the agent iris failed: superseded');
  assert.equal(await complaint({ error: 'Bridge request failed.', cause: 'no room' }), 'the agent iris failed: no room');
  assert.match([...new Set(seen.map(({ requestId }) => requestId))].join(), /^[\w-]{1,128}$/);
});
