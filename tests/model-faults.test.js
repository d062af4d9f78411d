// A model that fails: the stream says why, nothing half-sent is run, and the thread goes on.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { PROVIDERS, call, cutOff, delay, fail, freeAddress, gate, raw, startBox, startModel, stop, streamError, waitFor } from './support/index.js';

const AT_ONCE = { 'retry-after-ms': '1' };
const marking = (box) => ({ commands: [{ name: 'mark', description: 'Leave a mark', run: ['touch', box.path('mark')] }] });

const FAULTS = [
  ['refuses the key', [fail(401, 'invalid x-api-key')], /invalid x-api-key/],
  ['does not know the model', [fail(404, 'no such model')], /no such model/],
  ['stays overloaded', [fail(529, 'overloaded', AT_ONCE)], /overloaded/],
  ['asks for a wait of an hour', [fail(429, 'slow down', { 'retry-after': '3600' })], /slow down/],
  ['is a web page', [raw('<html>Sign in to the campus network</html>')], /model/i],
  ['sends broken JSON', ['Half', raw('data: {"type":\n\n'), cutOff({ clean: true })], /JSON|read/],
  ['reports an error in mid-reply', ['Half', streamError('out of memory')], /out of memory/],
  ['drops the connection', ['Half', cutOff()], /cut|clos|ended/i],
  ['ends without a stop reason', ['Half', cutOff({ clean: true })], /cut|clos|ended/i],
  ['is cut off inside a call', ['Half', call('mark', '{"a":'), cutOff()], /cut|clos|ended/i],
  ['reaches its output limit inside a call', ['Half', call('mark', '{"a":'), stop('length')], /max_output_tokens/],
  ['declines', ['No.', stop('refusal')], /refus|declin/i],
];

async function assertFailed(box, turn, cause) {
  assert.match(turn.errorText ?? 'no error', cause);
  assert.deepEqual(turn.types.slice(-3), ['error', 'finish', '[DONE]']);
  assert.equal(turn.all('text-start').length, turn.all('text-end').length);
  assert.ok(!existsSync(box.path('mark')));
}

async function assertUsable(box, model, thread) {
  model.always('Back.');
  const turn = await box.api.say(thread, 'again');
  assert.deepEqual([turn.said, turn.finishReason], ['Back.', 'stop']);
  assert.match(model.requests.at(-1).history[0].text, /^first/);
}

for (const provider of PROVIDERS) {
  test(`a failing model (${provider})`, async (t) => {
    const model = await startModel(t, { provider });
    const box = await startBox(t, { model, config: marking });

    for (const [name, steps, cause] of FAULTS) {
      await t.test(name, async () => {
        model.always(...steps);
        const turn = await box.api.say(name, 'first');
        await assertFailed(box, turn, cause);
        assert.equal(turn.said, typeof steps[0] === 'string' ? steps[0] : '', 'what was said is shown once');
        const replay = await box.api.replay(name);
        assert.deepEqual([replay.said, replay.errorText], [turn.said, turn.errorText]);
        await assertUsable(box, model, name);
      });
    }

    await t.test('recovers within the retries', async () => {
      model.reply(fail(500, 'oops', AT_ONCE)).reply(fail(429, 'slow down', AT_ONCE)).reply('There.');
      const turn = await box.api.say('retried', 'first');
      assert.deepEqual([turn.said, turn.errorText], ['There.', undefined]);
    });

    for (const [name, steps] of [['says nothing', []], ['says only spaces', [' \n']]]) {
      await t.test(name, async () => {
        model.always(...steps);
        await box.api.say(name, 'first');
        await assertUsable(box, model, name);
      });
    }
  });

  test(`a silent model is given up on and hung up on (${provider})`, async (t) => {
    const model = await startModel(t, { provider });
    const box = await startBox(t, { model, config: { llm: { budget: { call_timeout: '300ms' } } } });
    for (const [thread, steps] of [['before', [gate()]], ['amid', ['Half', gate()]]]) {
      model.always(...steps);
      await assertFailed(box, await box.api.say(thread, 'first'), /call_timeout/);
    }
    await waitFor('bothy to hang up', () => model.requests.every(({ closed }) => closed));
    await box.restart({ config: {} });
    for (const thread of ['before', 'amid']) await assertUsable(box, model, thread);
  });
}

test('a slow model that keeps talking outlasts call_timeout', async (t) => {
  const model = (await startModel(t)).reply(() => Array(40).fill(['x', delay(100)]).flat());
  const box = await startBox(t, { model, config: { llm: { budget: { call_timeout: '3s' } } } });
  const turn = await box.api.say('t', 'first');
  assert.deepEqual([turn.said, turn.finishReason], ['x'.repeat(40), 'stop']);
});

test('a model that is down is named by its address, and the prompt is kept', async (t) => {
  const address = await freeAddress();
  const box = await startBox(t, { model: { provider: 'openai', url: `http://${address}`, name: 'm' } });
  const turn = await box.api.say('t', 'first');
  await assertFailed(box, turn, /refused/i);
  assert.ok(turn.errorText.includes(address), turn.errorText);

  const model = await startModel(t);
  await box.restart({ model });
  await assertUsable(box, model, 't');
});

test('a key that the model quotes back reaches neither the page nor the log', async (t) => {
  const key = 'sk-test-0123456789abcdef';
  const model = (await startModel(t)).always(fail(401, `Incorrect key: ${key}`));
  const box = await startBox(t, { model, env: { ANTHROPIC_API_KEY: key } });
  const turn = await box.api.say('t', 'first');
  await box.waitForLog(/A turn ended/);
  assert.equal(model.requests[0].headers['x-api-key'], key);
  assert.match(turn.errorText, /Incorrect key/);
  assert.ok(!(turn.errorText + box.logs).includes(key));
});
