// Killing the machine loses all that its kernel had not yet written. A real card can also tear and reorder writes.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gate } from '../../tests/support/index.js';
import { HOOK_ADDRESS, PASSWORD, createVm, until } from './vm.js';

test('a box comes back from power cuts with all that it acknowledged', async (t) => {
  const vm = await createVm(t);
  const table = () => execFileSync('head', ['-c512', vm.card], { encoding: 'hex' });
  const flashed = table();
  const said = {};

  await t.test('during the first boot', async () => {
    for (const moment of [
      () => until('the data partition to grow', () => table() !== flashed, 20),
      () => until('the password to be wiped', () => vm.readCard('bothy.txt')?.includes(PASSWORD) === false, 50),
      () => vm.shows(/Starting .*bothy.service/),
    ]) {
      vm.powerOn();
      await moment();
      await vm.cutPower();
    }
    await vm.boot();
    await vm.setUp();
    await vm.assertNoUnitFailed();
    assert.match(await vm.ssh('df -BG --output=size /data'), / 3G/);
  });

  /** Five turns have ended and five are under way. The power goes as soon as `last` has its answer. */
  async function cutDuringTurns(round, last) {
    Object.assign(said, await vm.fiveTurns(`round-${round}`));
    vm.model.always(() => ['Half ', gate()]);
    const threads = [1, 2, 3, 4, 5].map((number) => `cut-${round}-${number}`);
    await Promise.all(threads.map(async (thread) => (await vm.api.turn(thread, `prompt of ${thread}`)).expect(200)));
    await last?.();
    await vm.cutPower();

    vm.hook.isUp = true;
    await vm.boot();
    await vm.assertHolds(said);
    for (const thread of threads) assert.match(JSON.stringify((await vm.api.replay(thread)).events), new RegExp(`prompt of ${thread}`));
  }

  const push = async (value) => (await vm.api.post('/api/watches/freezer/readings', [{ value }])).expect(202);
  // The box may also raise its own, for the time that it was off.
  const ofFreezer = (list) => list.filter(({ watch }) => watch === 'freezer');
  const alarms = async () => ofFreezer((await vm.api.json('/api/alarms')).alarms);
  const told = (event) => until(`the message "${event}"`, () => ofFreezer(vm.hook.requests).find((message) => message.event === event));

  await t.test('during turns, as an alarm is raised that nobody has been told of', async () => {
    await vm.ok(vm.api.request('PUT', '/api/notify/phone', { json: { webhook: `http://${HOOK_ADDRESS}/` } }));
    await vm.ok(vm.api.request('PUT', '/api/watches/freezer', { json: { unit: '°C', alarms: [{ above: -70 }] } }));
    vm.hook.isUp = false;
    await cutDuringTurns(1, () => push(-60));
    const { alarm, time, value } = await told('raised');
    assert.equal(value, -60);
    assert.deepEqual((await alarms()).map(({ id, kind, state, since }) => [id, kind, state, since]), [[alarm, 'above', 'active', time]]);
  });

  await t.test('during turns, as the alarm is acknowledged', async () => {
    const [raised] = await alarms();
    await cutDuringTurns(2, async () => (await vm.api.post(`/api/alarms/${raised.id}/ack`)).expect(200));
    await push(-61);
    assert.deepEqual((await alarms()).map(({ id, state, since, acknowledged_by }) => [id, state, since, acknowledged_by]), [[raised.id, 'acknowledged', raised.since, 'owner']]);

    await push(-80);
    assert.equal((await told('cleared')).alarm, raised.id);
    assert.deepEqual(await alarms(), []);
  });

  await t.test('during turns, as their prompts are accepted', async () => {
    await cutDuringTurns(3);
    assert.deepEqual(await alarms(), []);
    assert.deepEqual(ofFreezer((await vm.api.json('/api/history')).events).map((event) => event.acknowledged_by), ['owner']);
    await vm.assertNoUnitFailed();
    await vm.ssh('bothy journal verify');
  });

  await t.test('and its backup gives a fresh card the same threads, accounts, watches and CA', async (t) => {
    const [wish, backup] = [join(vm.folder, 'wish'), join(vm.folder, 'backup')];
    writeFileSync(wish, JSON.stringify({ passphrase: 'the-passphrase' }));
    assert.equal((await vm.upload('/api/backup', wish, '-o', backup)).status, 200);
    await vm.cutPower();

    const fresh = await createVm(t);
    await fresh.boot();
    await fresh.setUp();
    assert.deepEqual(await fresh.upload('/api/restore', backup, '-H', 'bothy-passphrase: the-passphrase'), { status: 200, body: '{"warnings":[]}' });
    Object.assign(fresh, { serial: '', root: vm.root, token: vm.token });
    await fresh.ready();
    await fresh.assertHolds(said);
    assert.equal((await fresh.api.json('/api/watches/freezer')).unit, '°C');
  });
});
