// The stock clients against the real binary: what a conversation shows, live and replayed.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, cutOff, fail, gate, isRunning, reasoning, waitFor } from './support/index.js';
import { AI_SDKS, CLIENTS, openPage } from './support/pages.js';
import { startShed, withClients } from './support/shed.js';

const heard = ({ history }) => history.map(({ type, text }) => text ?? type);

withClients('conversations', CLIENTS, {
  async 'text, reasoning and calls show in order, and the client can send all that back'({ page, model }) {
    model.reply(reasoning('h'), reasoning('m'), 'Lo', 'oking.', call('probe', { label: 'a' })).reply('It is 21.5 °C 🌡.').reply('Bye.');

    await page.send('how warm?');
    await page.send('thanks');

    const lines = ['user: how warm?', 'reasoning: hm', 'text: Looking.', 'call: done', 'text: It is 21.5 °C 🌡.', 'user: thanks', 'text: Bye.'];
    assert.deepEqual(page.lines, lines);
    const [{ name, input, output }] = page.calls;
    assert.deepEqual([name, input, JSON.parse(output).output], ['probe', { label: 'a' }, '21.5\n']);
    assert.doesNotMatch(JSON.stringify(page.events), /:null\b/);
    assert.deepEqual((await page.reload()).lines, lines);
    assert.equal(model.requests.length, 3);
  },

  async 'a call that cannot run is shown as failed, and an unknown tool is warned of'({ page, model }) {
    model.reply(call('prob'), call('probe', { lable: 1 }), call('probe', '{"label":')).reply('Sorry.');

    await page.send('go');

    assert.deepEqual(page.lines, ['user: go', 'call: error', 'call: error', 'call: error', 'text: Sorry.']);
    assert.deepEqual(page.extras('warning'), [{ kind: 'unknown_tool', name: 'prob' }]);
    assert.match(page.calls[0].output, /did you mean `probe`/);
    assert.deepEqual((await page.reload()).calls.map(({ state }) => state), ['error', 'error', 'error']);
  },

  async "arguments that a client's parser would refuse do not break the stream"({ page, model }) {
    const hostile = ['{"__proto__":{}}', '{"\\u005f_proto__":{}}', '{"constructor":{"prototype":{}}}', '{"constructor":{"pr\\u006Ftotype":1}}', '{\r\n"a":\n\n"\\ud83d"}'];
    model.reply(...hostile.map((json) => call('probe', json))).reply('Sorry.');

    assert.equal((await page.send('go')).calls.length, hostile.length);
    assert.equal((await page.reload()).lines.at(-1), 'text: Sorry.');
  },

  async 'a failure is the one ending of its stream, and regenerating tries again'({ page, model }) {
    model.reply('Half', cutOff()).reply('Whole.');

    await page.send('go');

    assert.match(page.error, /model/);
    assert.deepEqual(page.all('RUN_FINISHED'), []);
    assert.deepEqual((await page.regenerate()).lines, ['user: go', 'text: Whole.']);
    assert.deepEqual(heard(model.requests[1]), ['go']);
  },

  async "a command's output shows while it runs"({ page, model, box }) {
    model.reply(call('pump')).reply('Empty.');
    const printed = () => page.extras('tool_output').map(({ delta }) => delta).join('');

    const turn = page.send('drain');
    await waitFor('live output', () => printed() === 'primed\n');
    writeFileSync(box.path('done'), '');
    await turn;

    assert.equal(printed(), 'primed\nempty\n');
    assert.equal(page.extras('tool_output')[0].toolCallId, page.calls[0].id);
    assert.deepEqual(page.lines, ['user: drain', 'call: done', 'text: Empty.']);
  },

  async 'stop hangs up on the model, and keeps what it had said'({ page, model }) {
    model.reply('So far', gate()).reply('Yes.');

    const turn = page.send('talk');
    await page.shows('text: So far');
    assert.deepEqual(await page.stop(), { stopped: true });
    await turn;

    assert.equal(page.error, undefined);
    await waitFor('the hang-up', () => model.requests[0].closed);
    assert.deepEqual(await page.stop(), { stopped: false });
    assert.deepEqual((await page.send('there?')).lines, ['user: talk', 'text: So far', 'user: there?', 'text: Yes.']);
    assert.deepEqual(heard(model.requests[1]), ['talk', 'So far', 'there?']);
  },

  async 'stop kills the running command, cleans up, and runs none behind it'({ page, model, box, ran }) {
    model.reply(call('pump'), call('probe')).reply('Stopped.');

    const turn = page.send('drain');
    await waitFor('live output', () => page.extras('tool_output').length > 0);
    await page.stop();
    await turn;

    assert.equal(isRunning(Number(readFileSync(box.path('pump.pid'), 'utf8'))), false);
    assert.deepEqual(ran(), ['pump x', 'cleanup']);
    assert.deepEqual(page.lines, ['user: drain', 'call: error', 'call: error']);
    await page.send('what happened?');
    assert.match(model.requests[1].results[0].content, /stopped[^]*primed/);
  },

  async 'regenerating replaces the answer, and the model hears what had run'({ page, model }) {
    model.reply('Hello.').reply(call('probe', { label: 'a' })).reply('First.').reply('Second.');
    await page.send('hi');
    await page.send('how warm?');

    await page.regenerate();

    const lines = ['user: hi', 'text: Hello.', 'user: how warm?', 'text: Second.'];
    assert.deepEqual(page.lines, lines);
    assert.match(heard(model.requests[3]).join('|'), /^hi\|Hello\.\|.*already run[^]*probe \{"label":"a"\}\s*\|?how warm\?$/);
    assert.deepEqual((await page.reload()).lines, lines);
  },

  async 'regenerating a turn that failed after a command goes on from its result'({ page, model, ran }) {
    model.reply('Looking.', call('probe')).reply(fail(400)).reply('Warm.');
    await page.send('how warm?');

    assert.deepEqual((await page.regenerate()).lines, ['user: how warm?', 'text: Looking.', 'call: done', 'text: Warm.']);
    assert.deepEqual(ran(), ['probe x']);
  },

  async 'regenerating a direct run shows it again and runs nothing'({ page, ran }) {
    await page.send('/probe');

    assert.deepEqual((await page.regenerate()).lines, ['user: /probe', 'call: done']);
    assert.deepEqual(ran(), ['probe x']);
  },

  async 'the same words again are a new prompt'({ page, model }) {
    model.reply('One.').reply('Two.');
    await page.send('again');
    await page.send('again');

    assert.deepEqual(heard(model.requests[1]), ['again', 'One.', 'again']);
  },

  async 'a listed thread is found, renamed and continued from its session id, by every client'({ page, model, box, client }) {
    model.always(({ prompt }) => `Heard ${prompt}.`);
    await page.send('first');
    await page.send(`Needle-${client}`);

    const found = (await box.api.json(`sessions?q=${encodeURIComponent(`heard NEEDLE-${client}`)}`)).sessions;
    assert.deepEqual(found.map(({ id, thread_id: thread, title }) => [id, thread, title]), [[page.session, page.thread, 'first']]);
    await (await box.api.patch(`sessions/${page.session}`, { title: ` Tank\n${client} ` })).expect(200);
    assert.deepEqual((await box.api.json(`sessions?q=tank+${client}`)).sessions.map(({ title }) => title), [`Tank ${client}`]);

    const lines = [...page.lines];
    for (const other of CLIENTS) {
      const next = Object.assign(openPage(other, box, found[0].id), { session: found[0].id });
      await next.reload();
      await next.regenerate();
      await next.send(other);
      lines.push(`user: ${other}`, `text: Heard ${other}.`);
      assert.deepEqual(next.lines, lines);
      assert.deepEqual(heard(model.requests.at(-1)), lines.slice(0, -1).map((line) => line.slice(6)));
    }
  },

  async 'a prompt while a turn runs is refused with the way out, and can be sent again'({ page, model, box, client }) {
    const held = gate();
    model.reply(held, 'One.').reply('Two.');
    const first = openPage(client, box, page.thread).send('one');
    await held.reached();

    await page.send('two');

    assert.equal(page.refusal.status, 409);
    assert.ok(page.error.includes(`sessions/${page.session}/stop`));
    await (await box.api.delete(`sessions/${page.session}`)).expect(409);
    held.open();
    await first;
    assert.deepEqual((await page.regenerate()).lines, ['user: two', 'text: Two.']);
  },
});

withClients('the AI SDK', AI_SDKS, {
  async 'an edit replaces the later turns'({ page, model }) {
    model.always(({ prompt }) => `Heard ${prompt}.`);
    for (const text of ['a', 'b', 'c']) await page.send(text);

    await page.edit(1, 'B');

    const lines = ['user: a', 'text: Heard a.', 'user: B', 'text: Heard B.'];
    assert.deepEqual(page.lines, lines);
    assert.deepEqual(heard(model.requests[3]), ['a', 'Heard a.', 'B']);
    assert.deepEqual((await page.reload()).lines, lines);
    await page.edit(0, 'A');
    assert.deepEqual(heard(model.requests[4]), ['A']);
  },

  async 'a link that drops in mid-word resumes, and shows the word once'({ page, model }) {
    const held = gate();
    model.reply(call('probe')).reply('a', held, 'b');
    const turn = page.send('go');
    await page.shows('text: a');
    page.dropLink();
    await turn;

    const resumed = page.resume();
    await waitFor('the replayed text', () => page.all('text-delta').length > 0);
    held.open();
    await resumed;

    assert.deepEqual(page.lines, ['user: go', 'call: done', 'text: ab']);
    assert.equal(page.chat.messages.length, 2);
  },

  async 'resuming after an approval shows what came before it too'({ page, model }) {
    const held = gate();
    model.reply('Opening.', call('valve')).reply('a', held, 'b');
    await page.send('go');
    const turn = page.approve('once');
    await page.shows('text: a');
    page.dropLink();
    await turn;

    const resumed = page.resume();
    await waitFor('the replayed text', () => page.all('text-delta').length > 1);
    held.open();
    await resumed;

    assert.deepEqual(page.lines, ['user: go', 'text: Opening.', 'call: done', 'text: ab']);
  },

  async 'resuming an idle or unknown thread is no error, whatever its id'({ model, box, client }) {
    model.reply('Hello.');
    const page = openPage(client, box, `shed/${client} ü?#%`);

    assert.equal((await page.resume()).error, undefined);
    await page.send('hi');
    assert.equal((await page.resume()).error, undefined);
    assert.deepEqual(page.lines, ['user: hi', 'text: Hello.']);
  },

  async 'a page that sends tool results by itself does not post again'({ model, box, client }) {
    const page = openPage(client, box, undefined, { sendWhen: 'lastAssistantMessageIsCompleteWithToolCalls' });
    model.reply(call('probe'), call('nothing')).reply().reply();

    await page.send('go');
    await page.send('/probe');

    assert.equal(page.posted.length, 2);
    await page.act(() => page.chat.sendMessage());
    assert.equal(page.refusal.status, 400);
    assert.equal(model.requests.length, 3);
  },
});

withClients('AG-UI', ['ag-ui'], {
  async 'a snapshot keeps the ids that the page has'({ page, model }) {
    model.reply(reasoning('hm'), 'x', call('probe')).reply('y');
    await page.send('go');
    const before = structuredClone(page.agent.messages);

    await page.reload();

    assert.deepEqual(page.agent.messages, before);
    assert.equal(page.extras('message_time').length, 4);
  },

  async 'frontend tools, context and state are ignored'({ page, model }) {
    model.reply('Hello.');
    page.agent.addMessage({ id: 'u1', role: 'user', content: 'hi' });
    page.agent.setState({ colour: 'red' });

    const tools = [{ name: 'paint', description: 'Paint', parameters: { type: 'object' } }];
    await page.act(() => page.agent.runAgent({ tools, context: [{ description: 'system', value: 'paint it' }], forwardedProps: { paint: 1 } }));

    assert.deepEqual(page.lines, ['user: hi', 'text: Hello.']);
    assert.doesNotMatch(JSON.stringify(model.requests[0].body), /paint|colour/);
  },

  async "a frontend tool's result is nothing new, and does not run the prompt again"({ page, model }) {
    model.reply('Hello.').reply('Here.');
    await page.send('hi');
    const { messages } = page.posted[0];

    const result = { id: 't1', role: 'tool', toolCallId: 'paint-1', content: 'painted' };
    await (await page.box.api.post('agui', { ...page.posted[0], messages: [...messages, result] })).expect(400, /\w/);

    assert.deepEqual((await page.send('there?')).lines, ['user: hi', 'text: Hello.', 'user: there?', 'text: Here.']);
  },

  async 'a stopped run ends with no outcome that version 0 would refuse'({ page, model }) {
    model.reply('So far', gate());
    const turn = page.send('talk');
    await page.shows('text: So far');

    await page.stop();

    const [{ outcome = { type: 'success' }, result }] = (await turn).all('RUN_FINISHED');
    assert.deepEqual([outcome, result.reason], [{ type: 'success' }, 'stopped']);
  },

  async 'a script that reuses its ids gets separate messages'({ page, model, box }) {
    model.always(({ prompt }) => prompt.toUpperCase());
    for (const content of ['a', 'b']) {
      await (await box.api.post('agui', { thread_id: page.thread, run_id: 'r', messages: [{ id: 'u1', role: 'user', content }] })).finished();
    }

    assert.deepEqual((await page.reload()).lines, ['user: a', 'text: A', 'user: b', 'text: B']);
  },
});

test('a silent stream gets comments, which no client minds', async (t) => {
  const { model, box } = await startShed(t);
  const held = gate();
  model.always('a', held, 'b');
  const pages = CLIENTS.map((client) => openPage(client, box));
  const turns = pages.map((page) => page.send('go'));

  await waitFor('a comment on each stream', () => pages.every(({ comments }) => comments > 0));
  held.open();

  for (const { lines } of await Promise.all(turns)) assert.deepEqual(lines, ['user: go', 'text: ab']);
});
