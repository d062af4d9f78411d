// `llm.budget`: where a turn is ended for cost.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, startBox, startModel, usage } from './support/index.js';

const commands = [{ name: 'probe', description: 'Read the probe', run: ['echo', '21.4'], tags: ['ai:read_only'] }];
const terminal = async (box) => (await box.api.json('sessions')).sessions[0].terminal;

test('max_iterations ends a loop of calls, and each prompt gets a fresh allowance', async (t) => {
  const model = (await startModel(t)).always(call('probe'));
  const box = await startBox(t, { model, config: { commands, llm: { budget: { max_iterations: 3 } } } });

  for (const requests of [3, 6]) {
    const turn = await box.api.say('t', 'loop');
    assert.match(turn.errorText, /max_iterations/);
    assert.deepEqual([turn.finishReason, await terminal(box), model.requests.length], ['length', 'max_iterations', requests]);
  }
});

test('max_tokens stops a turn before its tools, and they do not run later', async (t) => {
  const model = (await startModel(t)).reply(usage(40, 10), 'Fine.').reply(usage(45, 10), call('probe')).always('Back.');
  const box = await startBox(t, { model, config: { commands, llm: { budget: { max_tokens: 100 } } } });
  await box.api.say('t', 'one');

  const turn = await box.api.say('t', 'two');
  assert.match(turn.errorText, /max_tokens/);
  assert.deepEqual([turn.finishReason, await terminal(box)], ['length', 'budget']);
  assert.deepEqual(turn.all('tool-output-available'), []);

  await box.restart({ config: { commands } });
  assert.equal((await box.api.say('t', 'three')).said, 'Back.');
  assert.doesNotMatch(model.requests[2].results[0].content, /21\.4/);
});

test('a final answer is never withheld, and the next prompt is then not taken', async (t) => {
  const model = (await startModel(t)).always(usage(500, 500), 'All of it.');
  const box = await startBox(t, { model, config: { llm: { budget: { max_tokens: 100, max_output_tokens: 77 } } } });
  const first = await box.api.say('t', 'one');
  assert.deepEqual([first.said, first.finishReason, model.requests[0].body.max_tokens], ['All of it.', 'stop', 77]);

  await box.restart();
  const second = await box.api.say('t', 'two');
  assert.match(second.errorText, /^your message was not delivered.*max_tokens/is);
  assert.equal(model.requests.length, 1);
  assert.equal((await box.api.replay('t')).all('data-user-message').length, 1);
  assert.equal((await box.api.say('other', 'one')).finishReason, 'stop');
});

test('there is no token budget unless one is set', async (t) => {
  const model = (await startModel(t)).always(usage(100_000, 10), 'ok');
  const box = await startBox(t, { model });
  for (let round = 0; round < 7; round += 1) assert.equal((await box.api.say('t', 'more')).finishReason, 'stop');
});
