// `/api/runs`: tools with no turn and no thread, their locks, and stopping them.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { atEnd, call, gate, startModel, waitFor } from './support/index.js';
import { openSession, waitForQueued } from './support/iris.js';
import { addPerson, deeds, logOf, logged, rigCommands, rigConfig, runsOf, shell, startRig } from './support/rig.js';

const keyed = (key) => ({ headers: { 'idempotency-key': key } });

test('a run says how it ended, and a bad request why nothing ran', async (t) => {
  const box = await startRig(t);
  const runs = runsOf(box.api);
  const done = await runs.run('read');
  assert.deepEqual([done.tool, done.by, done.state, done.exit_code, done.output], ['read', 'owner', 'done', 0, '21.5\n']);
  assert.ok(Math.abs(Date.parse(done.since) - Date.now()) < 600_000);
  assert.deepEqual(await runs.get(done.id), done);
  assert.equal((await runs.run('exit', '3')).state, 'failed');
  assert.equal(JSON.parse((await runs.run('box_status', undefined)).output).hostname.length > 0, true);

  const refusals = [
    [{ tool: 'dosee' }, 404, /did you mean `dose`/],
    [{ tool: 'dose', arguments: { wrod: 'a' } }, 400, /wrod/],
    [{ tool: 'dose', arguments: [1] }, 400, /object/],
    [{ tool: 'dose', args: { word: 'b' } }, 400, /args/],
    [{}, 400, /tool/],
  ];
  for (const [body, status, cause] of refusals) await (await box.api.post('/api/runs', body)).expect(status, cause);
  for (const id of ['0123', '..%2Fformat']) await (await box.api.get(`/api/runs/${id}`)).expect(404);
  assert.deepEqual([logOf(box), await runs.list(), (await box.api.json('sessions')).sessions], [['open 3', 'closed 3'], [], []]);
});

test('beside five turns a run works, and any member can stop it but not read it', async (t) => {
  const held = gate();
  const box = await startRig(t, { model: (await startModel(t)).always('Thinking', held) });
  const [ann, bo, vi] = [await addPerson(box, 'ann'), await addPerson(box, 'bo'), await addPerson(box, 'vi', 'viewer')];
  for (const thread of 'abcde') await (await box.api.turn(thread, 'go')).until('text-delta');
  await (await box.api.turn('f', 'go')).expect(503);
  assert.equal((await box.api.say('f', '/read')).finishReason, 'stop');

  const { id } = await ann.begin('flow', 'secret-recipe');
  await logged(box, 'open secret-recipe');
  assert.deepEqual((await bo.list()).map(({ since, ...rest }) => [typeof since, rest]), [['string', { id, tool: 'flow', by: 'ann', state: 'running' }]]);
  assert.match((await ann.list())[0].command, /secret-recipe/);
  await (await bo.client.get(`/api/runs/${id}`)).expect(403);
  await vi.stop(id, 403);
  await vi.run('dose', 'a', 403);
  assert.equal((await vi.run('read')).output, '21.5\n');

  const stopped = await bo.stop(id);
  assert.deepEqual([stopped.state, stopped.cleanup, stopped.output], ['stopped', 'done', undefined]);
  assert.equal(logOf(box).at(-1), 'closed secret-recipe');
  assert.equal((await ann.end(id)).output, 'flowing\n');
  assert.equal((await bo.stop(id)).state, 'stopped');
  assert.deepEqual((await deeds(box)).filter((deed) => /^(ann|bo)/.test(deed)), ['ann tool.run', 'bo tool.stop', 'ann tool.end']);
});

test("stopping a chat's run stops its turn, and Stop everything leaves nothing to start", async (t) => {
  const model = (await startModel(t)).reply(call('flow'), call('dose'));
  const box = await startRig(t, { model });
  const [runs, bo] = [runsOf(box.api), await addPerson(box, 'bo')];
  const turn = await box.api.turn('t', 'go');
  await logged(box, 'open a');
  const [queued, waiting] = [await runs.begin('rinse'), await runs.run('vent', 'a', 202)];
  assert.deepEqual([queued.state, queued.holder.tool, queued.holder.by, queued.holder.lock], ['queued', 'flow', 'owner', 'valve']);

  assert.deepEqual((await bo.stopAll()).map(({ tool, state }) => `${tool} ${state}`), ['flow stopped', 'rinse stopped', 'vent stopped']);
  await turn.finished();
  await runs.answer(waiting.id, true, 409);
  assert.deepEqual([logOf(box), model.requests.length, await runs.list()], [['open a', 'closed a'], 1, []]);
  // The log does not say "ran" of what was stopped in the line.
  assert.deepEqual((await deeds(box)).filter((deed) => /run$/.test(deed)), ['owner tool.run', 'owner tool.not_run']);
});

test('a command that lacks its secret is not logged as having run', async (t) => {
  const box = await startRig(t, { config: rigConfig((box) => [shell(box, 'order', 'true', { secrets: ['SUPPLIER'] })]) });
  const run = await runsOf(box.api).run('order');
  assert.deepEqual([run.state, run.error], ['failed', 'not run: there is no secret SUPPLIER']);
  assert.deepEqual(await deeds(box), ['owner tool.not_run']);
});

test('a repeated key gives the first run: at once, later, and after a crash', async (t) => {
  const box = await startRig(t);
  const [runs, bo] = [runsOf(box.api), await addPerson(box, 'bo')];
  const together = await Promise.all([1, 2, 3, 4].map(() => runs.run('dose', 'a', 200, keyed('k'))));
  assert.equal(new Set(together.map(({ id }) => id)).size, 1);
  await runs.run('dose', 'b', 422, keyed('k'));
  await bo.run('dose', 'c', 200, keyed('k'));
  const cut = await runs.begin('flow', 'd', keyed('long'));
  await logged(box, 'open d');

  await box.restart();
  assert.deepEqual(await runs.run('dose', 'a', 200, keyed('k')), together[0]);
  const again = await runs.run('flow', 'd', 200, keyed('long'));
  assert.deepEqual([again.id, again.state, again.cleanup], [cut.id, 'interrupted', 'done']);
  assert.deepEqual(logOf(box), ['dosed a', 'dosed c', 'open d', 'closed d']);
});

test('commands that name one device take turns, by whichever name', async (t) => {
  const holder = spawn('python3', ['-c', 'import os, sys; print(os.ttyname(os.openpty()[1]), flush=True); sys.stdin.read()']);
  atEnd(t, () => holder.kill());
  const port = String((await once(holder.stdout, 'data'))[0]).trim();
  const talk = (name, word) => (box) => ({ name, directory: box.folder, run: ['sh', '-c', 'mkdir busy || exit 9; sleep 0.05; rmdir busy', word(box)] });
  const config = (box) => ({ commands: [talk('weigh', () => port)(box), talk('tare', () => `--port=${box.path('by-id')}`)(box)] });
  const box = await startRig(t, { config });
  symlinkSync(port, box.path('by-id'));
  const all = await Promise.all([...Array(8).keys()].map((n) => runsOf(box.api).run(n % 2 ? 'weigh' : 'tare')));
  assert.deepEqual(all.map(({ exit_code: code }) => code), Array(8).fill(0));
});

test('what was gated or removed while a call waited does not run', async (t) => {
  const model = (await startModel(t)).reply(call('dose')).reply('Asked.');
  const box = await startRig(t, { model });
  const [runs, session] = [runsOf(box.api), await openSession(box.api)];
  const first = session.say('/flow');
  await logged(box, 'open a');
  const queued = await runs.begin('rinse');
  const next = session.say('dose it');
  await waitForQueued(box, 1);

  const commands = rigCommands(box).filter(({ name }) => name !== 'rinse').map((it) => (it.name === 'dose' ? { ...it, tags: ['ai:confirm'] } : it));
  await (await box.api.request('PUT', '/api/config', { json: { commands } })).expect(200);
  writeFileSync(box.path('done'), '');
  await first;
  assert.match((await runs.end(queued.id)).error, /unknown tool `rinse`/);
  assert.equal((await next).question.kind, 'approve');
  assert.deepEqual(logOf(box), ['open a']);
});

test('reads cannot crowd out an action', async (t) => {
  const box = await startRig(t, { config: rigConfig((box) => [shell(box, 'slow', 'sleep 600', { tags: ['ai:read_only'], lock: 'bus' })]) });
  const runs = runsOf(box.api);
  for (let count = 0; count < 16; count++) await runs.begin('slow');
  await runs.run('read', 'a', 503);
  assert.equal((await runs.run('dose')).state, 'done');
  assert.equal((await runs.stopAll()).length, 16);
  await waitFor('the list to empty', async () => (await runs.list()).length === 0);
});

test("an owner's message that waited has an owner's rights", async (t) => {
  const box = await startRig(t, { config: rigConfig((box) => [shell(box, 'order', 'true', { secrets: ['SUPPLIER'] })]) });
  await (await box.api.request('PUT', '/secrets/SUPPLIER', { json: { value: 'an old password' } })).expect(200);
  const session = await openSession(box.api);
  const first = session.say('/flow');
  await logged(box, 'open a');
  const replacing = session.say('/request_secret {"name":"SUPPLIER"}');
  await waitForQueued(box, 1);
  writeFileSync(box.path('done'), '');
  await first;
  assert.match((await replacing).text, /secret-drop/);
});
