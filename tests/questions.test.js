// Approvals and questions, answered from the stock clients.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, fail, gate, usage } from './support/index.js';
import { AI_SDKS, CLIENTS, openPage } from './support/pages.js';
import { shedConfig, startShed, withClients } from './support/shed.js';

const results = (model) => model.requests.at(-1).results.map(({ content }) => JSON.parse(content));
const select = call('ask_human_select', { question: 'Which tank?', options: ['north', 'south'] });

withClients('approvals and questions', CLIENTS, {
  async 'a gated command is shown whole, and runs once it is approved'({ page, model, ran }) {
    const label = `it's  ${'x'.repeat(3000)} end`;
    model.reply('Opening.', call('valve', { label })).reply('Open.');

    await page.send('open it');

    assert.ok(page.question.message.endsWith(` valve 'it'\\''s  ${'x'.repeat(3000)} end'`), page.question.message);
    assert.deepEqual([page.lines, ran()], [['user: open it', 'text: Opening.', 'call: open'], []]);
    const shown = page.question.message;

    await page.approve('once');

    assert.deepEqual(page.lines, ['user: open it', 'text: Opening.', 'call: done', 'text: Open.']);
    assert.deepEqual([ran(), results(model)[0].command, page.question], [[`valve ${label}`], shown, undefined]);
  },

  async 'a refused call gets a final state, and the refusal is not remembered'({ page, model, ran }) {
    model.reply(call('heater')).reply('As you wish.').reply(call('heater'));
    await page.send('heat');

    await page.approve('no');

    assert.deepEqual(page.lines, ['user: heat', 'call: denied', 'text: As you wish.']);
    assert.deepEqual([results(model)[0].allowed, model.requests[1].results[0].isError], [false, false]);
    assert.deepEqual((await page.reload()).lines, ['user: heat', 'call: denied', 'text: As you wish.']);
    assert.equal((await page.send('heat after all')).question.kind, 'approve');
    assert.deepEqual(ran(), []);
  },

  async 'calls run in order, and each gated one is asked about when it is reached'({ page, model, ran }) {
    model.reply(call('probe', { label: '1' }), call('valve'), call('valve'), call('heater'), call('probe', { label: '2' })).reply('All done.');

    await page.send('all');
    assert.deepEqual(ran(), ['probe 1']);
    await page.approve('once');
    assert.deepEqual(ran(), ['valve x']);
    await page.approve('no');
    await page.answer({ approval: 'once', approved: true });

    assert.deepEqual(ran(), ['heater x', 'probe 2']);
    assert.deepEqual(page.calls.map(({ state }) => state), ['done', 'done', 'denied', 'done', 'done']);
  },

  async '"always" covers that tool in that thread'({ page, model, box, ran, client }) {
    model.reply(call('valve', { label: 'a' })).reply(call('valve', { label: 'b' })).reply('Done.');
    await page.send('open both');

    await page.approve('always');

    assert.equal((await page.send('/valve {"label": "c"}')).question, undefined);
    assert.equal((await page.send('/heater')).question.kind, 'approve');
    assert.equal((await openPage(client, box).send('/valve')).question.kind, 'approve');
    assert.deepEqual(ran(), ['valve a', 'valve b', 'valve c']);
  },

  async 'the three questions'({ page, model }) {
    model.reply(call('ask_human_confirm', { question: 'Sure?' }), select, call('ask_human_input', { question: 'How much?', default: '5 l' })).reply('Noted.');
    const asked = () => [page.question.kind, page.question.message, page.question.options ?? page.question.default];

    await page.send('fill');
    assert.deepEqual(asked(), ['confirm', 'Sure?', undefined]);
    await page.answer({ confirmed: true });
    assert.deepEqual(asked(), ['select', 'Which tank?', ['north', 'south']]);
    await page.answer({ index: 1 });
    await page.reload();
    assert.deepEqual(asked(), ['input', 'How much?', '5 l']);
    await page.answer({ value: '7 l\n"now"' });

    assert.deepEqual(results(model), [{ confirmed: true }, { selected: 'south' }, { value: '7 l\n"now"' }]);
    assert.deepEqual(page.lines, ['user: fill', 'call: done', 'call: done', 'call: done', 'text: Noted.']);
  },

  async 'no option is ever picked for the person'({ page, model }) {
    model.reply(select).reply('None, then.');
    await page.send('fill');

    for (const fields of [{ value: 'south' }, { index: -1 }, { index: '1' }]) {
      assert.equal((await page.answer(fields)).refusal.status, 400);
    }
    await page.answer({ index: 2 });

    assert.deepEqual(results(model), [{ selected: null, reason: 'there is no option 2; the 2 options count from 0' }]);
    assert.deepEqual(page.lines, ['user: fill', 'call: done', 'text: None, then.']);
  },

  async 'typing in place of answering declines, and is delivered'({ page, model, ran }) {
    model.reply(call('valve'), call('probe')).reply(select).reply('Fine.');
    await page.send('open it');

    await page.send('no, wait');
    await page.send('never mind');

    assert.deepEqual([page.error, page.question, page.lines.at(-1), ran()], [undefined, undefined, 'text: Fine.', []]);
    assert.deepEqual(model.requests[2].results.map(({ content }) => /not (answered|run)/.exec(content)[0]), ['not answered', 'not run', 'not answered']);
    assert.deepEqual((await page.reload()).calls.map(({ state }) => state), ['denied', 'error', 'denied']);
  },

  async 'regenerating at a question leaves one that can be answered'({ page, model, ran }) {
    model.always(({ results }) => (results.length > 0 ? 'Open.' : ['Opening.', call('valve')]));
    await page.send('open it');

    await page.regenerate();
    assert.deepEqual(page.lines, ['user: open it', 'text: Opening.', 'call: open']);
    await page.approve('once');

    assert.deepEqual(page.lines, ['user: open it', 'text: Opening.', 'call: done', 'text: Open.']);
    assert.deepEqual(ran(), ['valve x']);
  },

  async 'a question put in one protocol is answered in the other, and the first answer stands'({ page, model, box, ran, client }) {
    model.reply(call('valve')).reply('Open.');
    await page.send('open it');
    const other = client === 'ag-ui' ? 'ai7' : 'ag-ui';
    const [second, third] = [await openPage(other, box, page.thread).reload(), await openPage(client, box, page.thread).reload()];

    await second.approve('once');
    await third.approve('no');
    await page.approve('once');

    assert.equal(third.refusal.status, 409);
    for (const { lines } of [page, second]) assert.deepEqual(lines, ['user: open it', 'call: done', 'text: Open.']);
    assert.deepEqual([ran(), model.requests.length], [['valve x'], 2]);
  },

  async 'an answer to a question that was left behind runs nothing'({ page, model, box, ran, client }) {
    model.reply(call('valve')).reply('Fine.').reply('Here.');
    await page.send('open it');
    await openPage(client, box, page.thread).send('never mind');

    await page.approve('once');

    assert.match(page.error, /no longer open/);
    assert.deepEqual([(await page.send('hello?')).lines.at(-1), page.question, ran()], ['text: Here.', undefined, []]);
  },

  async 'compacting at a question puts it again'({ page, model, ran }) {
    model.reply('Hello.').reply(call('valve')).reply('A summary.').reply('Open.');
    await page.send('hi');
    await page.send('open it');

    await page.send('/compact');
    await page.approve('once');

    assert.deepEqual([page.lines.at(-1), ran()], ['text: Open.', ['valve x']]);
  },
});

withClients("the AI SDK's approval", AI_SDKS, {
  async 'the reply goes on in the same message'({ page, model }) {
    model.reply(call('valve')).reply('Open.');
    await page.send('open it');
    const { id } = page.chat.lastMessage;

    await page.approve('once');

    assert.deepEqual(page.chat.messages.slice(1).map((message) => message.id), [id]);
    assert.deepEqual(page.all('tool-input-available'), []);
    assert.equal(page.posted.length, 2);
  },

  async 'a prompt sent with the answer follows it'({ page, model, ran }) {
    model.reply(call('valve'), call('heater')).reply('Both noted.');
    const toolUseId = (await page.send('open it')).question.call;

    const fiskAnswer = { toolUseId, kind: 'approve', approval: 'once' };
    await page.act(() => page.chat.sendMessage({ text: 'but no heat' }, { body: { fiskAnswer } }));

    assert.deepEqual([page.lines.at(-1), model.requests[1].prompt, ran()], ['text: Both noted.', 'but no heat', ['valve x']]);
  },

  async 'an answer of the wrong call or kind gets the question again'({ page, model, ran }) {
    model.reply(call('valve')).reply('Open.');
    await page.send('open it');

    await page.answer({ kind: 'confirm', confirmed: true });
    await page.answer({ toolUseId: 'other', approval: 'once' });
    assert.deepEqual(ran(), []);
    await page.approve('once');

    assert.deepEqual(page.lines, ['user: open it', 'call: done', 'text: Open.']);
  },
});

withClients("AG-UI's interrupt", ['ag-ui'], {
  async 'has the shape that assistant-ui draws by itself'({ page, model }) {
    model.reply(call('valve')).reply('Open.');
    await page.send('open it');

    const [{ id, reason, toolCallId, responseSchema, metadata }] = page.agent.pendingInterrupts;
    assert.deepEqual([id, reason, toolCallId], [`approve:${toolCallId}`, 'tool_call', page.all('TOOL_CALL_END')[0].toolCallId]);
    assert.deepEqual([Object.keys(responseSchema), responseSchema.required], [['type', 'properties', 'required'], ['approved']]);
    assert.deepEqual(metadata, { kind: 'approve', command: 'valve', tag: 'ai:confirm' });
    assert.deepEqual((await page.answer({ approval: 'once' })).all('TOOL_CALL_START'), []);
  },

  async 'is put again when it is cancelled with nothing new'({ page, model }) {
    model.reply(call('valve'));
    const { question } = await page.send('open it');

    assert.deepEqual((await page.run()).question, question);
    assert.deepEqual(page.lines, ['user: open it', 'call: open']);
  },

  async 'can be answered again after the model failed, and the command does not run again'({ page, model, ran }) {
    model.reply(call('valve')).reply(fail(400)).reply('Open.');
    await page.send('open it');
    assert.match((await page.approve('once')).error, /400/);

    await page.approve('once');

    assert.deepEqual([page.lines, page.question, ran()], [['user: open it', 'call: done', 'text: Open.'], undefined, ['valve x']]);
  },

  async 'that is long closed does not stand in the way of regenerating'({ page, model }) {
    model.reply(call('valve')).reply(fail(400)).reply('Fine.');
    await page.send('open it');
    await page.send('never mind');

    assert.deepEqual((await page.regenerate()).lines.slice(2), ['user: never mind', 'text: Fine.']);
  },

  async 'answered beside the old prompt, does not run that again'({ page, model, box }) {
    model.reply(call('valve')).reply('Open.');
    await page.send('open it');

    const resume = [{ interrupt_id: page.question.id, status: 'resolved', payload: { approval: 'once' } }];
    const turn = await (await box.api.post('agui', { ...page.posted[0], resume })).finished();

    assert.deepEqual([turn.said, model.requests[1].history.map(({ type }) => type)], ['Open.', ['user', 'call', 'result']]);
  },
});

test('open questions hold no slot and survive kill -9, and so does "always"', async (t) => {
  const { model, box, ran } = await startShed(t);
  model.always(({ prompt, results }) => (results.length > 0 ? 'Done.' : [prompt === 'ask' ? select : call('valve')]));
  const gated = await Promise.all(CLIENTS.map((client) => openPage(client, box).send('open')));
  const asked = await Promise.all(CLIENTS.map((client) => openPage(client, box).send('ask')));

  await box.restart();
  assert.deepEqual([ran(), model.requests.length], [[], 6]);
  for (const page of gated) assert.deepEqual((await page.approve('always')).lines, ['user: open', 'call: done', 'text: Done.']);
  for (const page of asked) assert.equal((await page.answer({ index: 0 })).calls[0].output, '{"selected":"north"}');

  await box.restart({ config: shedConfig({ system_prompt: 'Something else.' }) });
  for (const page of gated) assert.equal((await page.send('/valve')).question, undefined);
  assert.equal(ran().length, 6);
});

test('a command that changed since it was shown is asked about again', async (t) => {
  const { box } = await startShed(t);
  const pages = await Promise.all(CLIENTS.map((client) => openPage(client, box).send('/valve')));
  const commands = [{ name: 'valve', description: 'Another', run: ['echo', 'another'], tags: ['ai:confirm'] }];
  await box.restart({ config: { commands } });

  for (const page of pages) {
    const first = page.question.id;
    await page.approve('once');
    assert.deepEqual([page.lines, page.question.message], [['user: /valve', 'call: open'], 'echo another']);
    assert.notEqual(page.question.id, first);
    await page.approve('always');
    assert.equal(JSON.parse(page.calls[0].output).output, 'another\n');
    assert.equal((await page.send('/valve')).question, undefined);
  }
});

withClients(
  'budgets',
  CLIENTS,
  {
    async 'an approval late in a long thread gets its answer'({ page, model }) {
      model.reply('1').reply('2').reply(call('probe')).reply(call('valve')).reply('Open.');
      for (const text of ['a', 'b', 'open it']) await page.send(text);

      assert.deepEqual([(await page.approve('once')).error, page.lines.at(-1)], [undefined, 'text: Open.']);
    },

    async 'a prompt that is not taken is told the true cause'({ page, model, client }) {
      model.reply(usage(1000, 5), 'Spent.');
      await page.send('a');

      assert.match((await page.send('b')).error, /^your message was not delivered: .*token budget/);
      assert.equal(page.extras('prompt_not_taken').length, client === 'ag-ui' ? 1 : 0);
    },
  },
  { config: { llm: { budget: { max_iterations: 2, max_tokens: 1000 } } } },
);

test('two people who approve at once run the command once', async (t) => {
  const { model, box, ran } = await startShed(t);
  const held = gate();
  model.reply(call('valve')).reply(held, 'Open.');
  const { thread } = await openPage('ai7', box).send('open it');
  const pages = await Promise.all(CLIENTS.map((client) => openPage(client, box, thread).reload()));

  const answers = pages.map((page) => page.approve('once'));
  await Promise.all(pages.map((page) => page.shows('call: done')));
  held.open();

  for (const { lines } of await Promise.all(answers)) assert.deepEqual(lines, ['user: open it', 'call: done', 'text: Open.']);
  assert.deepEqual(ran(), ['valve x']);
});

test('an answer beside the old prompt does not run it again, though it has no id', async (t) => {
  const { model, box } = await startShed(t);
  model.reply(call('valve', {}, { id: 'c' })).reply('Open.');
  const body = { id: 't', messages: [{ role: 'user', parts: [{ type: 'text', text: 'open it' }] }] };
  await (await box.api.post('vercel', body)).finished();

  await (await box.api.post('vercel', { ...body, fiskAnswer: { toolUseId: 'c', kind: 'approve', approval: 'once' } })).finished();

  assert.deepEqual(model.requests[1].history.map(({ type }) => type), ['user', 'call', 'result']);
});

test("an approval from a deleted thread's page does not run a new thread's call of the same id", async (t) => {
  const { model, box, ran } = await startShed(t);
  model.reply(call('valve', { label: 'shown' }, { id: 'call_0' })).reply(call('heater', {}, { id: 'call_0' }));
  await box.api.say('t', 'open it');
  await (await box.api.request('DELETE', `sessions/${(await box.api.json('sessions')).sessions[0].id}`)).expect(204);
  await box.restart();
  await box.api.say('t', 'heat');

  const stale = { id: 't', messages: [], fiskAnswer: { toolUseId: 'call_0', kind: 'approve', approval: 'once' } };
  const turn = await (await box.api.post('vercel', stale)).finished();

  assert.deepEqual([ran(), turn.all('tool-approval-request').length], [[], 1]);
});
