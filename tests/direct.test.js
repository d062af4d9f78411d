// `/NAME {json}`: a tool run with no model in between.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, startBox, startModel } from './support/index.js';
import { openSession, waitForQueued } from './support/iris.js';
import { logged, rigCommands, shell, startRig } from './support/rig.js';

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
  for (const prompt of ['hello', '/nothing', '/etc/hosts is wrong']) {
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

test('a program is told of every direct run that did not end well, and no model guesses at a slip', async (t) => {
  const model = (await startModel(t)).always('Prose.');
  const commands = (box) => [...rigCommands(box), shell(box, 'temp', 'sleep 600', { timeout: '50ms' })];
  const box = await startRig(t, { model, config: (box) => ({ commands: commands(box), mcp_clients: [{ name: 'lims', command: '/bin/false' }] }) });
  const session = await openSession(box.api);
  const failures = [
    ['/temp', /timed out/],
    ['/exit {"word":"3"}', /exited with code 3/],
    ['/dose {"wrod":1}', /wrod/],
    ['/dose {"word":', /JSON/],
    ['/dose 5', /\/dose \{"word": …\}/],
    ['/dse', /did you mean `dose`/],
    ['/Dose 5', /did you mean `dose`/],
    ['/centrifuge {"rpm":1}', /unknown tool/],
    ['/lims_search', /`lims` is down/],
  ];
  for (const [text, cause] of failures) assert.match((await session.say(text)).error, cause, text);
  assert.match((await (await box.api.post('/bridge', { text: '/exit {"word":"4"}' })).json()).error, /code 4/);
  assert.equal((await session.say('/dose')).error, undefined);
  assert.equal(model.requests.length, 0);
  for (const text of ['/etc/hosts is wrong', '/tmp is full', '/shrug']) assert.deepEqual(await session.say(text), { sessionId: session.id, text: 'Prose.' });
});

test('a program hears that its call was declined, or its waiting message stopped', async (t) => {
  const box = await startRig(t, { model: (await startModel(t)).reply(call('vent')).always('As you wish.') });
  const session = await openSession(box.api);
  const decline = async (text) => session.ok('answer', { id: (await session.say(text)).question.id, approval: 'no' });
  assert.deepEqual(await decline('vent it'), { sessionId: session.id, text: 'As you wish.', declined: ['vent'] });
  assert.match((await decline('/vent')).error, /vent was declined/);
  assert.deepEqual((await session.history()).filter(({ declined }) => declined).map(({ text }) => text), Array(2).fill('_Declined, and not run: vent_'));

  const running = session.say('/flow');
  await logged(box, 'open a');
  const waiting = session.say('and then?');
  await waitForQueued(box, 1);
  await session.ok('stop');
  for (const reply of [running, waiting]) assert.equal((await reply).error, 'the turn was stopped');
});
