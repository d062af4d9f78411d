// Version 1 is flashed. Version 2 is the same program, and version 3 is ./broken-bothy.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, openSync, readFileSync, readSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMAGES, createVm, until } from './vm.js';

const MIB = 2 ** 20;
const SLOT_B = 640 * MIB;
const [GOOD, BROKEN] = [2, 3].map((version) => join(IMAGES, `bothy-${version}.update`));

test('updates', async (t) => {
  const vm = await createVm(t);
  await vm.boot();
  await vm.setUp();
  const said = await vm.fiveTurns('before');
  const image = async () => (await vm.api.json('/api/system')).image;

  function isWritten(offset) {
    const [card, bytes] = [openSync(vm.card), Buffer.alloc(MIB)];
    readSync(card, bytes, 0, MIB, SLOT_B + offset);
    closeSync(card);
    return bytes.some(Boolean);
  }

  await t.test('a power cut while one is written leaves the old version', async () => {
    const upload = assert.rejects(vm.upload('/api/update', GOOD));
    await until('the slot to fill', () => isWritten(32 * MIB), 100);
    await vm.cutPower();
    await upload;
    assert.ok(!isWritten(0), 'the slot cannot boot');
    await vm.boot();
    assert.deepEqual(await image(), { version: '1', slot: 'a', update: null });
    await vm.assertHolds(said);
  });

  await t.test('one that is unsigned, signed by another or cut off is refused', async () => {
    const [file, key] = [join(vm.folder, 'bad'), join(vm.folder, 'stranger')];
    const start = readFileSync(GOOD).subarray(0, 3 * MIB);
    execFileSync('minisign', ['-G', '-W', '-s', key, '-p', `${key}.pub`]);
    for (const [bytes, cause] of [
      [Buffer.from(start.toString('latin1').replace(/untrusted comment:(.*\n){4}/, ''), 'latin1'), /not signed/],
      [execFileSync('image/sign', [`${key}.pub`, '4', key]), /not signed/],
      [start, /cut off/],
    ]) {
      writeFileSync(file, bytes);
      const { status, body } = await vm.upload('/api/update', file);
      assert.equal(status, 400);
      assert.match(body, cause);
    }
    assert.equal((await image()).update, null);
  });

  await t.test('one that was acknowledged is tried after a power cut, and a cut in its trial returns to the old version', async () => {
    assert.equal((await vm.upload('/api/update', GOOD)).status, 200);
    await vm.cutPower();
    vm.powerOn();
    await vm.shows(/starting slot b bothy.trial[^]*Starting .*bothy-candidate/);
    await vm.cutPower();
    await vm.boot();
    assert.deepEqual(await image(), { version: '1', slot: 'a', update: { version: '2', state: 'rolled_back', cause: 'it did not start, or lost power' } });
    await vm.assertHolds(said);
  });

  await t.test('a good one sticks', async () => {
    assert.deepEqual(await vm.upload('/api/update', GOOD), { status: 200, body: '{"version":"2"}' });
    await vm.reboot();
    await vm.ready();
    assert.deepEqual(await image(), { version: '2', slot: 'b', update: { version: '2', state: 'kept', cause: null } });
    Object.assign(said, await vm.fiveTurns('after'));
    await vm.assertNoUnitFailed();
  });

  await t.test('one that ruins the state and does not start rolls back by itself, with every thread', async () => {
    assert.equal((await vm.upload('/api/update', BROKEN)).status, 200);
    await vm.reboot();
    await vm.ready();
    assert.match(vm.serial, /starting slot a bothy.trial[^]*starting slot b\s[^]*Update: 3 was not kept/);
    assert.deepEqual(await image(), { version: '2', slot: 'b', update: { version: '3', state: 'rolled_back', cause: 'this version is broken' } });
    await vm.assertHolds(said);
    await vm.assertNoUnitFailed();
  });
});
