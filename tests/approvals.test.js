// Runs that wait for a yes: outside a chat and inside one, from one person and from two.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { call, sessionId, startModel, waitFor } from './support/index.js';
import { openSession } from './support/iris.js';
import { openPage } from './support/pages.js';
import { addPerson, deeds, logOf, logged, rigConfig, runsOf, startRig } from './support/rig.js';

const idle = (box) => waitFor('the turn to end', async () => (await box.api.json('/api/box')).slots_busy === 0);

test('its own account answers a run, once, and after a restart too', async (t) => {
  const box = await startRig(t);
  const [ann, bo] = [await addPerson(box, 'ann'), await addPerson(box, 'bo')];
  const [yes, no] = [await ann.run('vent', 'a', 202), await ann.run('vent', 'b', 202)];
  assert.deepEqual([yes.state, yes.can_answer, (await bo.list())[0].can_answer], ['waiting', true, false]);
  await box.restart();
  for (const other of [bo, bo.signedIn, runsOf(box.api)]) await other.answer(yes.id, true, 403);

  await Promise.all([ann.answer(yes.id, true), ann.signedIn.answer(yes.id, true)]);
  assert.deepEqual([(await ann.end(yes.id)).output, (await ann.get(yes.id)).approvals], ['hiss\n', ['ann']]);
  await ann.answer(yes.id, false, 409);
  assert.equal((await ann.answer(no.id, false)).state, 'denied');
  await ann.answer(no.id, false);
  await ann.answer(no.id, true, 409);
  assert.deepEqual(logOf(box), ['vented a']);
  assert.deepEqual(await deeds(box), ['ann approval.once', 'ann tool.run', 'ann tool.end', 'ann approval.no']);
});

test('a run that has waited an hour, or whose account has lost its role, never runs', async (t) => {
  const box = await startRig(t);
  const [runs, ann] = [runsOf(box.api), await addPerson(box, 'ann')];
  const [late, demoted] = [await runs.run('vent', 'a', 202), await ann.run('laser', 'b', 202)];
  const bo = await addPerson(box, 'bo');
  await ann.answer(demoted.id, true);
  await (await box.api.patch('/api/users/ann', { role: 'viewer' })).expect(200);
  await bo.signedIn.answer(demoted.id, true, 409);

  const preload = execFileSync('faketime', ['-m', 'now', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim();
  await box.restart({ env: { LD_PRELOAD: preload, FAKETIME_FORCE_MONOTONIC_FIX: '0', FAKETIME: '+61m', FAKETIME_DONT_FAKE_MONOTONIC: '1' } });
  assert.equal((await runs.end(late.id)).state, 'expired');
  await runs.answer(late.id, true, 409);
  assert.deepEqual(logOf(box), []);
});

test('ai:two_person needs its own yes and that of another member who is signed in', async (t) => {
  const box = await startRig(t);
  const [ann, bo, cy] = [await addPerson(box, 'ann'), await addPerson(box, 'bo'), await addPerson(box, 'cy')];
  const vi = await addPerson(box, 'vi', 'viewer');
  const { id } = await ann.run('laser', 'a', 202);
  assert.match((await bo.signedIn.list())[0].command, /laser a$/);
  await bo.answer(id, true, 403);
  await vi.signedIn.answer(id, true, 403);
  for (const other of [bo, cy]) assert.equal((await other.signedIn.answer(id, true)).state, 'waiting');
  assert.deepEqual(logOf(box), []);
  await ann.answer(id, true);
  assert.equal((await bo.signedIn.end(id)).state, 'done');

  const second = await ann.run('laser', 'b', 202);
  for (const self of [ann, ann.signedIn]) assert.equal((await self.answer(second.id, true)).state, 'waiting');
  assert.equal((await bo.signedIn.answer(second.id, false)).state, 'denied');
  assert.deepEqual(logOf(box), ['fired a']);
});

test('in a chat, the second yes lets the turn go on, and Always counts once', async (t) => {
  const model = (await startModel(t)).reply(call('laser')).reply(call('laser', { word: 'b' })).reply('Never said.');
  const box = await startRig(t, { model });
  const [page, bo] = [openPage('ai7', box, 't'), await addPerson(box, 'bo')];
  await page.send('fire');
  await page.approve('always');
  await box.restart();
  const first = await bo.signedIn.once('waiting');
  assert.deepEqual([first.approvals, first.can_answer, logOf(box)], [['owner'], true, []]);

  await bo.signedIn.answer(first.id, true);
  await logged(box, 'fired a');
  const second = await bo.signedIn.once('waiting');
  await idle(box);
  await bo.signedIn.answer(second.id, false);
  const replay = await box.api.replay('t');
  assert.deepEqual([logOf(box), model.requests.length], [['fired a'], 2]);
  assert.match(JSON.stringify(replay.events), /bo refused it/);
  assert.deepEqual(await bo.list(), []);
});

test("a chat's approval is listed, can be answered from outside, and is logged when dropped", async (t) => {
  const box = await startRig(t, { model: (await startModel(t)).always('ok') });
  const runs = runsOf(box.api);
  await box.api.say('yes', '/vent {"word":"a"}');
  const [asked] = await runs.list();
  assert.deepEqual([asked.state, asked.thread], ['waiting', sessionId('yes')]);
  await runs.answer(asked.id, true);
  assert.equal((await runs.end(asked.id)).state, 'done');
  await idle(box);
  assert.match((await box.api.replay('yes')).all('tool-output-available')[0].output, /hiss/);

  for (const thread of ['moved', 'deleted']) await box.api.say(thread, '/vent {"word":"b"}');
  const dropped = await runs.list();
  await box.api.say('moved', 'no, leave it shut');
  await (await box.api.delete(`sessions/${sessionId('deleted')}`)).expect(204);
  for (const { id } of dropped) {
    assert.equal((await runs.end(id)).state, 'expired');
    await runs.answer(id, true, 409);
  }
  assert.deepEqual(logOf(box), ['vented a']);
  assert.deepEqual((await deeds(box)).slice(3), ['owner approval.dropped', 'owner approval.dropped']);
});

test('a changed script voids Always, and the approval of a run that waits', async (t) => {
  const config = rigConfig((box) => [{ name: 'stage', run: ['sh', '-c', `${box.path('scripts/stage')} >>log`], directory: box.folder, tags: ['ai:confirm'] }]);
  const box = await startRig(t, { config });
  const upload = async (word) => (await box.api.request('PUT', '/api/scripts/stage', { body: `#!/bin/sh\necho ${word}\n` })).expect(200);
  const [runs, page] = [runsOf(box.api), openPage('ai7', box)];
  await upload('slowly');
  await page.send('/stage');
  await page.approve('always');
  await page.send('/stage');
  const waiting = await runs.run('stage', undefined, 202);

  await upload('wildly');
  await page.send('/stage');
  assert.ok(page.question);
  assert.match((await runs.answer(waiting.id, true, 409)).error, /changed/);
  assert.deepEqual(logOf(box), ['slowly', 'slowly']);
});

test("a model's third identical call for one prompt is put to a person, under Always too", async (t) => {
  const model = await startModel(t);
  const config = rigConfig((box) => [{ name: 'park', run: ['true'], directory: box.folder, tags: ['ai:idempotent'] }]);
  const box = await startRig(t, { model, config });
  const session = await openSession(box.api);
  const harmless = ['read', 'park'].flatMap((tool) => [call(tool), call(tool), call(tool)]);
  model.reply(...harmless, call('dose', { word: 'b' }), call('dose')).always(call('dose', { word: 'a' }));
  assert.equal((await session.say('dose')).question.kind, 'approve');
  assert.deepEqual(logOf(box), ['dosed b', 'dosed a', 'dosed a']);

  model.reset();
  model.always(call('vent'));
  const page = openPage('ai7', box);
  await page.send('vent');
  for (const times of [2, 3]) {
    await page.approve('always');
    assert.ok(page.question);
    assert.equal(logOf(box).filter((line) => line === 'vented a').length, times);
  }
});
