// The card, the listing, replays and deletion.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, fail, gate, reasoning, sessionId, startBox, startModel, usage } from './support/index.js';

const probe = { name: 'probe', description: 'Read the probe', run: ['echo', '21.4'], tags: ['ai:read_only'] };
const ids = ({ sessions }) => sessions.map(({ id }) => id);

test('the card describes the agent under its base path, and omits what is empty', async (t) => {
  const model = await startModel(t);
  const described = { description: 'Waters things', display_name: 'Shed', prompts: ['Is it dry?'] };
  const config = { identity: 'shed-pi', ...described, commands: [probe], expose: { agent: { web: { base_path: '/lab/' } } } };
  const box = await startBox(t, { model, config, basePath: '/lab' });

  const { tools, version, ...card } = await box.api.json('card');

  assert.deepEqual(card, { name: 'shed-pi', model: model.name, ...described, protocols: ['io.choria.fisk-ai.v1'] });
  assert.match(version, /^\d+\.\d+\.\d+/);
  assert.deepEqual([tools[0].name, tools[0].input_schema.type, tools[0].behavior], ['probe', 'object', { read_only: true }]);
  for (const path of ['/fisk/v1/card', '/labcard', '/card']) await (await box.api.get(path)).expect(404);
});

test("a row has Fisk's id, title and summary", async (t) => {
  const model = (await startModel(t)).reply(call('probe')).reply(usage(812, 3), 'Warm.').always('ok');
  const box = await startBox(t, { model, config: { identity: 'shed-pi', commands: [probe] } });
  assert.deepEqual(await box.api.json('sessions'), { sessions: [] });
  await box.api.say('garden-1', ' how\n\twarm  is it? ');
  await box.api.say('long', '😀'.repeat(81));

  const [{ created, updated, running, waiting, revision, ...row }, long] = (await box.api.json('sessions')).sessions;

  assert.deepEqual(row, {
    id: 'w-bc23737aded3298fb37dd1739fde16aa2b14949a78b110bee3f538788b8a8a73',
    thread_id: 'garden-1',
    title: 'how warm is it?',
    model: model.name,
    terminal: 'completed',
    summary: { turns: 1, context_tokens: 812, tool_calls: 1 },
  });
  assert.ok(!running && !waiting && revision > 0);
  for (const time of [created, updated]) assert.match(time, /^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
  assert.equal(long.title, `${'😀'.repeat(80)}...`);
});

test('a running thread is listed as running, with no ending', async (t) => {
  const held = gate();
  const model = (await startModel(t)).reply('ok').reply(held);
  const box = await startBox(t, { model });
  await box.api.say('t', 'one');
  await box.api.turn('t', 'two');
  const [{ running, terminal }] = (await box.api.json('sessions')).sessions;
  assert.deepEqual([running, terminal], [true, undefined]);
});

test('the listing pages oldest first, with a cursor that survives a restart', async (t) => {
  const box = await startBox(t, { model: (await startModel(t)).always('ok') });
  const threads = Array.from({ length: 22 }, (_, index) => `t${index}`);
  for (const thread of [...threads, 't0']) await box.api.say(thread, 'hi');
  const all = threads.map((thread) => sessionId(thread));

  const first = await box.api.json('sessions');
  await box.restart();
  const second = await box.api.json(`sessions?cursor=${first.cursor}`);
  assert.deepEqual([ids(first), ids(second), second.cursor], [all.slice(0, 20), all.slice(20), undefined]);

  const full = await box.api.json('sessions?limit=22');
  assert.deepEqual(await box.api.json(`sessions?cursor=${full.cursor}`), { sessions: [] });
  assert.deepEqual(ids(await box.api.json(`sessions?id=${all[5]}&id=w-0&id=${all[2]}&id=${all[5]}`)), [all[5], all[2]]);

  const bad = ['limit=0', 'limit=101', 'limit=-1', 'limit=ten', 'cursor=!', `id=${all[0]}&limit=5`, Array(51).fill(`id=${all[0]}`).join('&')];
  for (const query of bad) await (await box.api.get(`sessions?${query}`)).expect(400, /limit|cursor|id/);
});

test('a replay holds every turn, closes with the stored ending and calls no model', async (t) => {
  const model = (await startModel(t)).reply(reasoning('Hm.'), 'One ', 'moment.', call('probe')).reply('Warm.').reply(fail(401, 'bad key'));
  const box = await startBox(t, { model, config: { commands: [probe] } });
  const first = await box.api.say('t', 'how warm?');
  const second = await box.api.say('t', 'and now?');

  const replay = await box.api.replay(sessionId('t'));

  assert.deepEqual(replay.all('data-user-message').map(({ data }) => data.text), ['how warm?', 'and now?']);
  assert.deepEqual([replay.reasoned, replay.said], ['Hm.', 'One moment.Warm.']);
  for (const type of ['tool-input-available', 'tool-output-available']) assert.deepEqual(replay.all(type), first.all(type));
  assert.deepEqual([replay.all('start').length, replay.errorText, replay.finishReason], [1, second.errorText, 'error']);
  assert.equal(model.requests.length, 3);
});

test('a deleted thread is gone from the routes and the disk, and its id starts afresh', async (t) => {
  const model = (await startModel(t)).always('ok');
  const box = await startBox(t, { model });
  await box.api.say('gone', 'a secret');
  await box.api.say('kept', 'hi');
  const id = sessionId('gone');

  await (await box.api.delete(`sessions/${id}`)).expect(204);
  await box.waitForLog(new RegExp(`Deleted a stored conversation.*${id}`));
  await box.restart();

  for (const unknown of [id, 'w-0', id.toUpperCase(), '..%2F..%2Fca', '%00', '%FF', 'x'.repeat(3000)]) {
    await (await box.api.get(`vercel/sessions/${unknown}`)).expect(404);
    await (await box.api.delete(`sessions/${unknown}`)).expect(404);
  }
  assert.deepEqual(ids(await box.api.json('sessions')), [sessionId('kept')]);
  assert.deepEqual(readdirSync(join(box.stateDir, 'journal/logs'), { recursive: true }).filter((name) => name.includes(id)), []);
  await box.api.say('gone', 'new');
  assert.equal(model.requests.at(-1).history.length, 1);
});
