// Killing the machine loses all that its kernel had not yet written. A real card can also tear and reorder writes.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gate } from '../../tests/support/index.js';
import { PASSWORD, createVm, until } from './vm.js';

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

  await t.test('during turns', async () => {
    for (const round of [1, 2, 3]) {
      Object.assign(said, await vm.fiveTurns(`round-${round}`));
      vm.model.always(() => ['Half ', gate()]);
      const threads = [1, 2, 3, 4, 5].map((number) => `cut-${round}-${number}`);
      await Promise.all(threads.map(async (thread) => (await vm.api.turn(thread, `prompt of ${thread}`)).expect(200)));
      await vm.cutPower();

      await vm.boot();
      await vm.assertHolds(said);
      for (const thread of threads) assert.match(JSON.stringify((await vm.api.replay(thread)).events), new RegExp(`prompt of ${thread}`));
    }
    await vm.assertNoUnitFailed();
    await vm.ssh('bothy journal verify');
  });

  await t.test('and its backup gives a fresh card the same threads, accounts and CA', async (t) => {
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
  });
});
