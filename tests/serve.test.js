// The server as a process: its start, its log and its end.

import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { PROTOCOLS, call, createBox, fail, gate, sessionId, startBox, startModel } from './support/index.js';

const commands = [{ name: 'probe', description: 'Read the probe', run: ['echo', '21.4'] }];

async function assertLogged(box, message, ...fields) {
  const [line] = await box.waitForLog(new RegExp(`^time=.*${message}.*\n`, 'm'));
  for (const field of ['channel=web', ...fields]) assert.ok(line.replaceAll('"', '').includes(field), `no ${field} in ${line}`);
}

test('the banner says who serves what and where, and the state is private', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: { identity: 'shed-pi' } });
  const { code, stdout, stderr } = await box.stop();

  assert.match(stderr, /Serving shed-pi\/\d/);
  for (const text of [box.url, model.name, '/fisk/v1']) assert.ok(stderr.includes(text), text);
  assert.ok(!stderr.includes('\x1b'), 'colour in a log that is no terminal');
  assert.deepEqual([code, stdout], [0, '']);
  assert.equal(statSync(box.stateDir).mode & 0o777, 0o700);
});

test("the log has Fisk's lines, and no prompt or token", async (t) => {
  const model = (await startModel(t)).reply('ok').reply(fail(401, 'bad key\nA forged line'));
  const box = await startBox(t, { model });
  await assertLogged(box, 'Answering in a browser', 'identity=bothy', `listen=${box.address}`, 'base_path=/fisk/v1', 'workers=5');
  await box.api.say('t', 'a private matter');
  await assertLogged(box, 'A turn ended', `session=${sessionId('t')}`, 'turn=', 'reason=completed');
  await box.api.say('t', 'again');
  await assertLogged(box, 'A turn ended.*bad key', 'reason=error');
  await box.api.get('card', { headers: { origin: 'http://other.test' } });
  await assertLogged(box, 'Refusing.*origin=', 'origin=http://other.test');
  await box.api.get('card', { headers: { host: 'other.test' } });
  await assertLogged(box, 'Refusing.*host=', 'host=other.test');

  assert.doesNotMatch(box.logs, /a private matter|^A forged line/m);
  assert.ok(!box.logs.includes(box.token));
});

test('a second server on one state directory stops, and the first is not disturbed', async (t) => {
  const held = gate();
  const box = await startBox(t, { model: (await startModel(t)).reply('one ', held, 'two') });
  const turn = await box.api.turn('t', 'go');
  await held.reached();

  const { code, stderr } = await box.run(['serve', '--listen', '127.0.0.1:0']);
  held.open();

  assert.equal(code, 1);
  assert.match(stderr, /another bothy|already/i);
  assert.ok(stderr.includes(box.stateDir) && !stderr.includes('https://'), stderr);
  assert.equal((await turn.finished()).said, 'one two');
  assert.equal((await box.api.replay('t')).finishReason, 'stop');
});

test('a start that fails says why, and prints no banner', async (t) => {
  const { address } = await startBox(t);
  const anywhere = ['--listen', '127.0.0.1:0'];
  const cases = [
    [{}, ['--listen', address], new RegExp(`${address}.*in use`)],
    [{}, ['--listen', 'nowhere'], /nowhere/],
    [{}, [...anywhere, '--provider', 'other'], /anthropic.*openai/s],
    [{ config: 'llm:\n  base_ulr: x\n' }, anywhere, /agent\.yaml:2.*base_ulr/],
    [{ files: { state: '' } }, anywhere, /state/],
  ];
  for (const [options, flags, cause] of cases) {
    const { code, stderr } = await createBox(t, options).run(['serve', ...flags]);
    assert.ok(code > 0, stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /Serving|panicked/);
  }
});

for (const protocol of PROTOCOLS) {
  test(`SIGTERM lets a turn finish its model call and tools, then suspends it (${protocol})`, async (t) => {
    const held = gate();
    const model = (await startModel(t)).reply('One ', held, 'moment.', call('probe')).reply('Warm.');
    const box = await startBox(t, { model, config: { commands } });
    await box.client({ protocol }).json('card');
    const turn = await box.client({ protocol }).turn('t', 'go');
    await held.reached();

    box.signal('SIGTERM');
    await box.waitForLog(/Draining/);
    held.open();

    await turn.finished();
    assert.deepEqual([turn.said, turn.all('tool-output-available').length, turn.finishReason], ['One moment.', 1, 'other']);
    assert.deepEqual([(await box.exited()).code, model.requests.length], [0, 1]);

    await box.restart();
    assert.equal((await box.api.json('sessions')).sessions[0].terminal, 'suspended');
    assert.equal((await box.api.say('t', 'and?')).said, 'Warm.');
    assert.match(model.requests[1].results[0].content, /21\.4/);
  });

  test(`a prompt that arrives during the drain gets 503 (${protocol})`, async (t) => {
    const box = await startBox(t, { model: await startModel(t) });
    const client = box.client({ protocol });
    const rest = gate();
    async function* body() {
      // More than any buffer on the way takes: once it is written, bothy is reading this request.
      for (let count = 0; count < 120; count += 1) yield ' '.repeat(100_000);
      await rest.wait();
      yield JSON.stringify({ id: 't', messages: [{ role: 'user', parts: [{ type: 'text', text: 'late' }] }] });
    }
    const late = client.request('POST', 'vercel', { body: body() });
    await rest.reached();

    box.signal('SIGTERM');
    await box.waitForLog(/Draining/);
    rest.open();

    await (await late).expect(503, /\w/);
    assert.equal((await box.exited()).code, 0);
  });
}

test('a closed terminal drains the box, unless it runs under nohup', async (t) => {
  const box = await startBox(t);
  box.signal('SIGHUP');
  assert.equal((await box.exited()).code, 0);
  assert.match(box.logs, /Draining/);

  await box.start({ runner: ['nohup'] });
  box.signal('SIGHUP');
  assert.equal((await box.api.say('t', '/box_status')).finishReason, 'stop');
});

test('the drain waits for a turn whose reader has left', async (t) => {
  const held = gate();
  const box = await startBox(t, { model: (await startModel(t)).reply(held, 'Done.') });
  await box.api.turn('t', 'go');
  await held.reached();
  box.api.close();
  box.signal('SIGINT');
  await box.waitForLog(/Draining/);
  held.open();
  assert.equal((await box.exited()).code, 0);

  await box.restart();
  const replay = await box.api.replay('t');
  assert.deepEqual([replay.said, replay.finishReason], ['Done.', 'stop']);
});

test('the drain does not wait for a stalled reader', async (t) => {
  const box = await startBox(t, { model: (await startModel(t)).reply(() => Array(200).fill('x'.repeat(4000))) });
  await box.api.turn('t', 'go');
  await box.waitForLog(/A turn ended/);
  assert.equal((await box.stop()).code, 0);
});

test('a second signal cancels the turns, and their threads stay usable', async (t) => {
  const model = (await startModel(t)).reply('Half', gate()).reply('Back.');
  const box = await startBox(t, { model });
  await (await box.api.turn('t', 'go')).until('text-delta');

  box.signal('SIGTERM');
  await box.waitForLog(/Draining/);
  await box.stop();

  await box.restart();
  assert.equal((await box.api.say('t', 'again')).said, 'Back.');
});
