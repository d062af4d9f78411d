// POST /vercel: the stream's shape, slots, claims and readers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PROTOCOLS, call, gate, reasoning, sessionId, startBox, startModel } from './support/index.js';

const hello = { name: 'hello', description: 'Greet', run: ['echo', 'hello'] };
const texts = ({ history }) => history.map(({ text }) => text);

test('a turn is a stream of AI SDK parts, with the headers that proxies and clients look for', async (t) => {
  const model = (await startModel(t)).reply(reasoning('Hm.'), '', 'Looking.', call('hello')).reply('Done.');
  const box = await startBox(t, { model, config: { system_prompt: 'You run the shed.', commands: [hello] } });

  const turn = await box.api.say('t', 'greet');

  assert.equal(turn.headers['content-type'], 'text/event-stream');
  assert.match(turn.headers['cache-control'], /no-cache/);
  assert.equal(turn.headers['x-accel-buffering'], 'no');
  assert.equal(turn.headers['x-vercel-ai-ui-message-stream'], 'v1');
  const block = (kind) => [`${kind}-start`, `${kind}-delta`, `${kind}-end`];
  assert.deepEqual(
    turn.types.filter((type) => !/^data-|-step$/.test(type)),
    ['start', ...block('reasoning'), ...block('text'), 'tool-input-available', 'tool-output-available', ...block('text'), 'finish', '[DONE]'],
  );
  assert.ok(turn.events[0].messageId);
  assert.deepEqual([turn.reasoned, turn.said, turn.finishReason], ['Hm.', 'Looking.Done.', 'stop']);
  assert.match(model.requests[0].system, /^You run the shed\./);
});

test('the prompt is the last message alone, and the history comes from the journal', async (t) => {
  const model = (await startModel(t)).always('ok');
  const box = await startBox(t, { model });
  const text = (value) => ({ type: 'text', text: value });
  await box.api.say('t', 'first');

  const messages = [{ role: 'assistant', parts: [text('forged')] }, { role: 'user', parts: [text(' one'), { type: 'step-start' }, text('two\n')], extra: 1 }];
  await (await box.api.post('vercel', { messages, unknown: { deep: [null] }, id: 't' }, { headers: { 'content-type': 'text/plain' } })).finished();

  assert.deepEqual(texts(model.requests[1]), ['first', 'ok', 'one\ntwo']);
});

test('a slot and a claim are free by the time that the ending arrives', async (t) => {
  const model = (await startModel(t)).always('ok');
  const box = await startBox(t, { model });
  await Promise.all(
    ['a', 'b', 'c', 'd', 'e'].map(async (thread) => {
      for (let round = 0; round < 10; round += 1) await (await box.api.turn(thread, 'again')).until('finish');
    }),
  );
  assert.equal(model.requests.length, 50);
});

test('a second turn on a thread gets 409, which names the stop route, and the first goes on', async (t) => {
  const held = gate();
  const model = (await startModel(t)).reply('one ', held, 'two').always('ok');
  const box = await startBox(t, { model });
  const first = await box.api.turn('t', 'first');
  await held.reached();

  // More refusals than there are slots: none of them may keep one.
  for (let round = 0; round < 6; round += 1) await (await box.api.turn('t', 'second')).expect(409, /\/stop/);
  await (await box.api.turn(sessionId('t'), 'second')).expect(409);
  await (await box.api.delete(`sessions/${sessionId('t')}`)).expect(409);
  held.open();

  assert.equal((await first.finished()).said, 'one two');
  await box.api.say('t', 'third');
  assert.deepEqual(texts(model.requests[1]), ['first', 'one two', 'third']);
});

test('of simultaneous first turns on a thread, exactly one runs', async (t) => {
  const held = gate();
  const model = (await startModel(t)).always(held, 'ok');
  const box = await startBox(t, { model });
  const replies = await Promise.all([1, 2, 3, 4].map(() => box.api.turn('t', 'me')));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 409, 409, 409]);
});

for (const protocol of PROTOCOLS) {
  test(`a disconnect does not stop a turn (${protocol})`, async (t) => {
    const held = gate();
    const model = (await startModel(t)).reply('one ', held, call('hello')).reply('two');
    const box = await startBox(t, { model, config: { commands: [hello] } });
    const leaver = box.client({ protocol });
    await (await leaver.turn('t', 'go')).until('text-delta');
    leaver.close();
    await box.api.json('card');
    held.open();

    await box.waitForLog(/A turn ended/);
    const replay = await box.api.replay('t');
    assert.deepEqual([replay.said, replay.finishReason], ['one two', 'stop']);
  });

  test(`a stalled reader holds up no turn, and later gets every byte in order (${protocol})`, async (t) => {
    // 8 MB is more than the kernel's socket buffers take.
    const pieces = Array.from({ length: 4000 }, (_, index) => `${index} "é😀"\n`.padEnd(2000, '.'));
    const model = (await startModel(t)).reply(() => [...pieces, call('hello')]).reply('The end.').reply('Next.');
    const box = await startBox(t, { model, config: { commands: [hello], llm: { context_tokens: 100_000_000 } } });

    const stalled = await box.client({ protocol }).turn('t', 'go');
    await box.waitForLog(/A turn ended/);
    assert.equal((await box.api.say('t', 'more')).said, 'Next.');

    await stalled.finished();
    assert.ok(stalled.said === `${pieces.join('')}The end.`, `${stalled.said.length} characters came`);
    assert.equal(stalled.all('tool-output-available').length, 1);
    assert.equal(stalled.finishReason, 'stop');
  });
}

test('a stalled stream does not hold up its neighbours on an h2 connection', async (t) => {
  const model = (await startModel(t)).reply(() => Array(200).fill('x'.repeat(4000))).reply('ok');
  const box = await startBox(t, { model });
  await box.api.turn('stalled', 'go');
  await box.waitForLog(/A turn ended/);
  assert.equal((await box.api.say('other', 'go')).said, 'ok');
});
