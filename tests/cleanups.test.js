// The equipment ends up safe, however a run or the box ends.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { insertCard } from './support/card.js';
import { atEnd, createBox, freePort, sessionId, waitFor } from './support/index.js';
import { onJetStream, startNats } from './support/nats.js';
import { openPage } from './support/pages.js';
import { CLOSE, addPerson, deeds, logOf, logged, rigConfig, runsOf, shell, startRig } from './support/rig.js';

test('any end but exit 0 runs the cleanup, and a program that never started needs none', async (t) => {
  const config = rigConfig((box) => [
    shell(box, 'hang', 'sleep 600', { timeout: '100ms', cleanup: CLOSE }),
    shell(box, 'die', 'kill -9 $$', { cleanup: CLOSE }),
    shell(box, 'absent', '', { run: ['no-such-program'], cleanup: CLOSE }),
  ]);
  const box = await startRig(t, { config });
  const ends = [];
  for (const [tool, word] of [['exit', '0'], ['exit', '1'], ['exit', '137'], ['hang', 'h'], ['die', 'd'], ['absent', 'x']]) {
    const { state, exit_code: code, cleanup } = await runsOf(box.api).run(tool, word);
    ends.push([state, code, cleanup].join());
  }
  assert.deepEqual(ends, ['done,0,', 'failed,1,done', 'failed,137,done', 'failed,,done', 'failed,,done', 'failed,,']);
  const [{ output }] = (await box.api.say('t', '/exit {"word":"2"}')).all('tool-output-available');
  assert.equal(JSON.parse(output).cleanup, 'its cleanup ran');
  await box.restart();
  assert.deepEqual(logOf(box).filter((line) => line.startsWith('closed')), ['1', '137', 'h', 'd', '2'].map((word) => `closed ${word}`));
});

test('a cleanup runs before the lock is let go', async (t) => {
  const box = await startRig(t);
  const runs = runsOf(box.api);
  const flow = await runs.begin('flow');
  await logged(box, 'open a');
  const rinse = await runs.begin('rinse');
  await runs.stop(flow.id);
  await runs.end(rinse.id);
  assert.deepEqual(logOf(box), ['open a', 'closed a', 'rinsed a']);
});

test('after kill -9 the cleanup runs once, with its secret and its variables, though the next start fails', async (t) => {
  const cleanup = ['sh', '-c', 'echo "closed $0 $PIN $RIG" >>log', '{word}'];
  const good = (box) => ({ harness: { env: ['RIG'] }, commands: [shell(box, 'flow', 'echo "open $1" >>log; sleep 600', { secrets: ['PIN'], cleanup })] });
  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  atEnd(t, () => taken.close());
  const failures = {
    port: { listen: `127.0.0.1:${taken.address().port}` },
    typo: { config: 'comands: [' },
    application: { config: { application_path: '/bin/false' } },
    nats: { config: onJetStream({ url: `nats://127.0.0.1:${await freePort()}` }) },
  };
  const box = await startRig(t, { config: good, env: { RIG: 'east' } });
  await (await box.api.request('PUT', '/secrets/PIN', { json: { value: 'open-sesame' } })).expect(200);
  for (const [word, failure] of Object.entries(failures)) {
    const { id } = await runsOf(box.api).begin('flow', word);
    await logged(box, `open ${word}`);
    await box.kill();
    assert.doesNotMatch(readFileSync(`${box.stateDir}/runs/open/${id}`, 'utf8'), /open-sesame/);
    box.launch(failure);
    await (word === 'nats' ? box.waitForLog(/Waiting for NATS/) : box.exited());
    assert.equal(logOf(box).at(-1), `closed ${word} open-sesame east`);

    await box.restart({ config: good, listen: '127.0.0.1:0' });
    const { state, cleanup } = await runsOf(box.api).get(id);
    assert.deepEqual([state, cleanup], ['interrupted', 'done']);
  }
  assert.equal(logOf(box).length, 8);
  await waitFor('each end in the audit log', async () => (await deeds(box)).filter((deed) => deed === 'owner tool.end').length === 4);
});

test("a second server on the same state leaves the first one's valve alone", async (t) => {
  const box = await startRig(t);
  await runsOf(box.api).begin('flow');
  await logged(box, 'open a');
  assert.equal((await box.run(['serve', '--listen', '127.0.0.1:0'])).code, 1);
  assert.deepEqual(logOf(box), ['open a']);
});

test('a failed cleanup is tried again, and stays in sight until a person clears it', async (t) => {
  const box = await startRig(t);
  const [runs, bo] = [runsOf(box.api), await addPerson(box, 'bo')];
  const warned = async () => (await box.api.json('/api/box')).warnings.filter((warning) => /cleanup of exit failed/.test(warning)).length;
  writeFileSync(box.path('jammed'), '');
  const [retried, abandoned] = [await runs.run('exit', '1'), await runs.run('exit', '2')];
  assert.deepEqual([retried.cleanup, await warned()], ['failed', 2]);
  assert.match(retried.cleanup_error, /stuck/);
  await (await box.api.request('PUT', '/api/config', { json: {} })).expect(200);
  await box.restart({ config: null });
  assert.deepEqual((await bo.list()).map(({ cleanup }) => cleanup), ['failed', 'failed']);

  await bo.clear(abandoned.id);
  rmSync(box.path('jammed'));
  await waitFor('the retry', async () => (await runs.get(retried.id)).cleanup === 'done');
  assert.deepEqual([(await bo.list()).map(({ id }) => id), await warned()], [[retried.id], 1]);
  for (let times = 0; times < 2; times++) await bo.clear(retried.id);
  await box.restart();
  assert.deepEqual([await bo.list(), await warned(), logOf(box)], [[], 0, ['open 1', 'open 2', 'closed 1']]);
  assert.deepEqual((await deeds(box)).slice(-3), ['bo cleanup.clear', 'owner tool.cleanup', 'bo cleanup.clear']);
});

test('while the box drains, runs can be listed and stopped, and none begins', async (t) => {
  const box = await startRig(t, { config: rigConfig((box) => [shell(box, 'stir', 'echo stirring >>log; sleep 600', { cleanup: CLOSE })]) });
  const { id } = await runsOf(box.api).begin('flow', 'f');
  await box.api.turn('t', '/stir');
  await Promise.all([logged(box, 'open f'), logged(box, 'stirring')]);
  box.signal('SIGTERM');
  await box.waitForLog(/Draining/);

  const late = runsOf(box.client());
  await (await late.client.post('/api/runs', { tool: 'dose' })).expect(503);
  assert.equal((await late.list()).length, 2);
  await (await late.client.post(`sessions/${sessionId('t')}/stop`)).expect(200);
  assert.equal((await late.stop(id)).cleanup, 'done');
  assert.deepEqual([(await box.exited()).code, logOf(box).slice(2)], [0, ['closed a', 'closed f']]);
});

test('on a disk that is full to the last byte, a run can be stopped and another made', async (t) => {
  const box = createBox(t, { config: rigConfig() });
  const card = await insertCard(t, box, 48);
  await box.start();
  const runs = runsOf(box.api);
  const { id } = await runs.begin('flow');
  await logged(box, 'open a');
  card.fill();
  assert.equal((await runs.stop(id)).cleanup, 'done');
  const keyed = { headers: { 'idempotency-key': 'k' } };
  assert.equal((await runs.run('rinse', 'a', 200, keyed)).state, 'done');
  await runs.run('rinse', 'a', 200, keyed);
  card.fill();
  assert.equal((await runs.run('exit', '1')).cleanup, 'done', 'one with a cleanup must be on record first');
  card.free();
  card.fill(8 * 1024 * 1024);
  assert.equal((await box.api.say('t', '/dose')).finishReason, 'stop');
  assert.deepEqual(logOf(box), ['open a', 'closed a', 'rinsed a', 'open 1', 'closed 1', 'dosed a']);
});

test('runs of a newer format are left alone, and nothing that needs a cleanup starts', async (t) => {
  const box = await startRig(t);
  await box.kill();
  mkdirSync(`${box.stateDir}/runs/open`, { recursive: true });
  writeFileSync(`${box.stateDir}/runs/format`, '2\n');
  writeFileSync(`${box.stateDir}/runs/open/abc`, 'new');
  await box.start();
  assert.match((await box.api.json('card')).notes.join(), /could not be read; check the equipment/);
  assert.match((await runsOf(box.api).run('flow')).error, /cannot record its cleanup/);
  assert.deepEqual([logOf(box), readdirSync(`${box.stateDir}/runs/open`)], [[], ['abc']]);
});

test('with NATS down a run is still stopped, and when NATS forgets a start the tool does not run twice', async (t) => {
  const nats = await startNats(t);
  const box = await startRig(t, { config: onJetStream({ url: nats.url }, rigConfig()) });
  const runs = runsOf(box.api);
  await box.api.say('t', '/vent');
  const { id } = await runs.begin('flow');
  await logged(box, 'open a');
  await nats.kill();
  assert.equal((await runs.stop(id)).cleanup, 'done');

  // As a power cut there would: it comes back without its latest writes.
  cpSync(nats.folder, box.path('synced'), { recursive: true });
  const approve = async () => {
    await box.kill();
    await nats.start();
    await box.start();
    const page = openPage('ai7', box, 't');
    await page.reload();
    await page.approve('once');
    await nats.kill();
  };
  await approve();
  rmSync(nats.folder, { recursive: true });
  cpSync(box.path('synced'), nats.folder, { recursive: true });
  await approve();
  assert.deepEqual(logOf(box), ['open a', 'closed a', 'vented a']);
});
