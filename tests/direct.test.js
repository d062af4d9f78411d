// `/NAME {json}`: a tool run with no model in between.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startBox, startModel } from './support/index.js';

const parameters = { word: { type: 'string', required: true } };
const config = { commands: [{ name: 'echo', description: 'Print a word', run: ['echo', '{word}'], parameters }] };
const printed = (reply) => reply.all('tool-output-available').map(({ output }) => JSON.parse(output).output);

test('with no model, tools run and are journaled', async (t) => {
  const box = await startBox(t, { config });
  const turn = await box.api.say('t', '/echo {"word": "hi"}');
  assert.deepEqual([printed(turn), turn.finishReason], [['hi\n'], 'stop']);
  assert.deepEqual(turn.all('tool-input-available')[0].input, { word: 'hi' });
  assert.equal((await box.api.say('status', '/box_status')).all('tool-output-available').length, 1);

  await box.restart();
  assert.deepEqual(printed(await box.api.replay('t')), ['hi\n']);
});

test('with no model, any other prompt is told how to set one', async (t) => {
  const box = await startBox(t, { config });
  for (const prompt of ['hello', '/nothing', '/echoes {}']) {
    const turn = await box.api.say('t', prompt);
    assert.match(turn.errorText, /--model|llm\.model/);
    assert.equal(turn.finishReason, 'error');
  }
});

test('bad arguments are named and nothing runs', async (t) => {
  const box = await startBox(t, { config });
  const cases = [['/echo', /word/], ['/echo {"word":', /JSON/], ['/echo hi', /NAME \{json\}/], ['/echo {"word":"a","wrod":1}', /wrod/]];
  for (const [prompt, cause] of cases) {
    const turn = await box.api.say('t', prompt);
    assert.match(turn.all('tool-output-error')[0]?.errorText ?? turn.errorText, cause, prompt);
    assert.deepEqual(printed(turn), []);
  }

  const model = (await startModel(t)).always('ok');
  await box.restart({ model });
  assert.equal((await box.api.say('t', 'what went wrong?')).said, 'ok');
});

test('with a model, a direct run does not call it, and it learns of the run afterwards', async (t) => {
  const model = (await startModel(t)).always('ok');
  const box = await startBox(t, { model, config });
  assert.deepEqual(printed(await box.api.say('t', '/echo\n{"word":"h\\u0069"}')), ['hi\n']);
  assert.equal(model.requests.length, 0);

  await box.api.say('t', '/etc/hosts is what?');
  assert.equal(model.requests[0].prompt, '/etc/hosts is what?');
  assert.match(model.requests[0].results[0].content, /"output":"hi\\n"/);
});
