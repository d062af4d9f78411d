// One conversation on every service, each as strict as support/services.js describes it.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { atEnd, call, cutOff, fail, gate, reasoning, startBox, startModel, stop, usage } from './support/index.js';
import { openPage } from './support/pages.js';
import { SERVICES } from './support/services.js';
import { shedConfig, startShed } from './support/shed.js';

const ROOT = join(import.meta.dirname, '..');
const heard = ({ history }) => history.map(({ type, text }) => text ?? type).join('|');

async function choose(box, model) {
  const llm = { provider: model.provider, base_url: model.url, model: model.name, key: 'sk-0123456789' };
  await (await box.api.patch('/api/settings', { llm })).expect(200);
}

/** Returns the requests that `service` took. The thread begins on `before`, and moves in mid-approval. */
async function converse(t, service, before) {
  const [model, other] = [await startModel(t, { service }), await startModel(t, { service: before })];
  // Some services list no window.
  const box = await startBox(t, { config: shedConfig({ llm: { context_tokens: 200_000 } }) });
  const page = openPage('ai7', box);
  const ends = (line) => assert.deepEqual([page.error, page.lines.at(-1)], [undefined, line]);

  await choose(box, other);
  other.reply(reasoning('Elsewhere.'), call('valve'));
  await page.send('open it');
  await choose(box, model);
  model.reply(reasoning('Done.'), 'It is open.');
  await page.approve('once');
  ends('text: It is open.');

  model.reply(reasoning('Two of them.'), 'Looking.', call('probe', { label: 'a' }), call('probe', { label: 'b' })).reply(reasoning('So.'), 'Warm.');
  await page.send('how warm?');
  ends('text: Warm.');
  assert.ok(page.lines.includes('reasoning: Two of them.'), page.lines.join('\n'));
  assert.equal(model.requests.at(-1).results.length, 3);

  model.reply(call('valve')).reply('Left shut.');
  await page.send('again');
  await page.approve('no');
  ends('text: Left shut.');

  model.reply(call('valve')).reply('As you wish.');
  await page.send('once more');
  await page.send('no, forget it');
  ends('text: As you wish.');

  // A round of calls that is compacted half-way through.
  model.reply(usage(190_000, 5), reasoning('Long.'), call('probe')).reply('SUMMARY').reply('Still warm.');
  await page.send('and now?');
  ends('text: Still warm.');
  assert.match(heard(model.requests.at(-1)), /SUMMARY.*\|call\|result$/s);

  const stopped = gate();
  model.reply('One, two', stopped);
  const counting = page.send('count');
  await page.shows('text: One, two');
  await page.stop();
  await counting;
  assert.deepEqual(model.refusals, [...new Set(model.refusals)], 'a refusal was not remembered');

  model.reply(call('pump'));
  const pumping = await box.api.turn(page.thread, 'pump');
  await pumping.until('data-tool-output');
  await box.restart();
  model.reply('Back.');
  const back = await box.api.say(page.thread, 'what happened?');
  assert.deepEqual([back.errorText, back.said], [undefined, 'Back.']);
  assert.match(model.requests.at(-1).results.at(-1).content, /may or may not/);
  return model.requests;
}

/** Has the compiler check what went over the wire. */
async function assertFitsSdk(t, requests) {
  mkdirSync(join(ROOT, 'target'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, 'target/types-'));
  atEnd(t, () => rmSync(folder, { recursive: true }));
  const source = `import type * as R from 'openai/resources/responses/responses';
    export const bodies: R.ResponseCreateParamsStreaming[] = ${JSON.stringify(requests.map(({ body }) => body), null, 1)};
    export const events: R.ResponseStreamEvent[] = ${JSON.stringify(requests.flatMap(({ events }) => events), null, 1)};`;
  writeFileSync(join(folder, 'wire.mts'), source);
  const compilerOptions = { noEmit: true, strict: true, skipLibCheck: true, module: 'nodenext', types: [] };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const checked = await promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), ['--project', folder]).catch((error) => error);
  assert.deepEqual([checked.stdout.slice(0, 2000), checked.code], ['', undefined]);
}

const names = Object.keys(SERVICES);
for (const [index, service] of names.entries()) {
  test(`tools, approvals, a stop, a crash, compaction and a change of provider (${service})`, async (t) => {
    const requests = await converse(t, service, names.at(index - 1));
    if (service === 'openai') {
      assert.match(heard(requests[2]), /Two of them\.\|Looking\.\|call/, 'the encrypted reasoning goes back');
      assert.equal(requests[2].body.input.find(({ content }) => content === 'Looking.').phase, 'final_answer');
      await assertFitsSdk(t, requests);
    }
    if (service === 'gemini') {
      const signatures = requests.at(-4).body.messages.flatMap(({ tool_calls: calls = [] }) => calls[0]?.extra_content.google.thought_signature ?? []);
      assert.deepEqual(signatures, ['signed'], 'its own signature outlives the compaction');
    }
  });
}

test('a model that cannot stop thinking is given room, and its thinking is shown', async (t) => {
  const { model, box } = await startShed(t, { service: 'anthropic', config: { llm: { thinking: { enabled: false } } } });
  model.always(reasoning('Hm.'), 'Yes.');
  const page = openPage('ai7', box);
  for (const text of ['a', 'b']) assert.deepEqual((await page.send(text)).lines.slice(-2), ['reasoning: Hm.', 'text: Yes.']);
  assert.deepEqual([model.refusals.length, model.requests[0].body.max_tokens], [1, 32_000]);
});

test('a thread that outgrows a rate limit is compacted', async (t) => {
  const { model, box } = await startShed(t, { service: 'groq' });
  model.always(({ system }) => (system.startsWith('You summarise') ? 'SUMMARY' : 'Fine.'));
  for (let turn = 0; turn < 6; turn += 1) assert.equal((await box.api.say('t', 'x'.repeat(8000))).said, 'Fine.');
  assert.match(heard(model.requests.at(-1)), /SUMMARY/);
});

test('a model never fails in silence', async (t) => {
  const { model, box } = await startShed(t, { provider: 'openai', contextTokens: 4096, config: { timezone: 'Pacific/Kiritimati' } });
  const scene = (name, body) => t.test(name, () => (model.reset(), body(openPage('ai7', box))));

  await scene('a blank reply is asked for again, once', async (page) => {
    model.reply(reasoning('Hm.')).reply('Four.').reply(' \n').reply().reply('Five.');
    assert.equal((await page.send('2 + 2?')).lines.at(-1), 'text: Four.');
    assert.match(model.requests[1].prompt, /not answered yet/);
    assert.match((await page.send('2 + 3?')).error, /without an answer, twice/);
    assert.equal(model.requests.length, 4);
    assert.equal((await page.regenerate()).lines.at(-1), 'text: Five.');
  });

  await scene('"continue" comes with the half answer, and a retry without it', async (page) => {
    model.reply('One, two', cutOff()).reply('three.');
    await page.send('count');
    await page.send('continue');
    assert.equal(heard(model.requests[1]), 'count|One, two|continue');

    model.reply(call('probe')).reply('It is', cutOff()).reply('Warm.').reply('Bye.');
    await page.send('how warm?');
    await page.regenerate();
    await page.send('thanks');
    assert.match(heard(model.requests.at(-1)), /\|result\|Warm\.\|thanks$/);
  });

  await scene('and after a crash', async (page) => {
    // A block is in the journal before the next one is shown.
    model.reply('One, two', reasoning('More.'), gate()).reply('Done.');
    await (await box.api.turn(page.thread, 'write')).until('reasoning-delta');
    await box.restart();
    const shown = (await box.api.replay(page.thread)).said;
    await box.api.say(page.thread, 'continue');
    assert.deepEqual([shown, heard(model.requests[1])], ['One, two', 'write|One, two|continue']);
  });

  await scene('a full window is told from the output limit', async (page) => {
    model.reply(usage(3000, 1096), 'Half', stop('length'));
    assert.match((await page.send('a')).error, /context window is full/);
  });

  await scene('the model is told the day, the zone and who asks, in the same bytes each time', async (page) => {
    model.always('Hello.');
    const day = () => new Intl.DateTimeFormat('sv', { timeZone: 'Pacific/Kiritimati' }).format();
    const before = day();
    await page.send('a');
    await page.send('b');
    const [first, second] = model.requests.map(({ body }) => JSON.stringify(body));
    assert.match(model.requests[0].system, new RegExp(`"owner", an owner.*day, (${before}|${day()}), in the time zone Pacific/Kiritimati`));
    assert.ok(second.startsWith(first.slice(0, -2)) || before !== day());

    const viewer = box.client({ token: await box.createToken('wall', '--role', 'viewer') });
    await viewer.say('v', 'open the valve');
    assert.match(model.requests[2].system, /a viewer of this box.*read-only tools/);
  });

  await scene('a server that drops the tools is named in the chat and on the Box page', async (page) => {
    const warned = async () => [page.extras('warning').length, (await box.api.json('/api/box')).warnings.some((text) => /leave out the tools/.test(text))];
    model.reply(usage(1200, 9), 'Hello.').reply(usage(53, 9), 'I checked: around -20.').reply(call('probe')).reply('21.5');
    await page.send('hello');
    assert.deepEqual(await warned(), [0, false]);
    await page.send('the freezer?');
    assert.deepEqual(await warned(), [1, true]);
    await page.send('really?');
    assert.equal((await warned())[1], false, 'a call shows that it has them');
  });

  await scene('errors name the form’s fields', async (page) => {
    model.reply(fail(404, 'no such model'));
    assert.match((await page.send('a')).error, /check the model and the address: no such model/);
  });
});

test('the Box page says when the model is not there', async (t) => {
  const model = await startModel(t, { provider: 'openai' });
  const box = await startBox(t);
  for (const [llm, error] of [
    [{ provider: 'openai', base_url: model.url, model: model.name }, null],
    [{ model: 'a-slip' }, 'the server does not list the model a-slip'],
    [{ model: model.name, base_url: `${model.url}/wrong` }, 'the model server answered 404; check the model and the address: no route'],
  ]) {
    await (await box.api.patch('/api/settings', { llm })).expect(200);
    const status = (await box.api.json('/api/box')).model;
    assert.deepEqual([status.reachable, status.error?.slice(0, error.length) ?? null], [!error, error]);
  }
});

test('a stale form changes nothing, and a key stays with its server under any path', async (t) => {
  const [first, second] = [await startModel(t, { provider: 'openai' }), await startModel(t, { provider: 'openai' })];
  const box = await startBox(t);
  await choose(box, first);
  const { revision } = (await box.api.json('/api/settings')).llm;
  await choose(box, second);
  const saved = await box.api.json('/api/settings');

  await (await box.api.patch('/api/settings', { revision, llm: { base_url: first.url, context_tokens: 9000 } })).expect(409, /someone has changed/);

  assert.deepEqual(await box.api.json('/api/settings'), saved);
  await (await box.api.patch('/api/settings', { revision: saved.llm.revision, llm: { base_url: `${second.url}/v1` } })).expect(200);
  second.reply('Hello.');
  await box.api.say('t', 'hi');
  assert.equal(second.requests[0].headers.authorization, 'Bearer sk-0123456789');
});
