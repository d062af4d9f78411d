// The card on QEMU's Raspberry Pi 3: the Pi's own U-Boot, device tree, SD controller and USB.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createVm } from './vm.js';

test('an emulated Pi 3 boots to a login and five turns', async (t) => {
  const vm = await createVm(t, { board: 'pi3' });
  await vm.firstBoot(t);

  await t.test('a command reaches its I2C bus', async () => {
    await vm.ok(vm.api.request('PUT', '/api/config', { body: 'commands: [{name: bus, description: Test, run: [i2cdetect, -F, "1"]}]' }));
    assert.match((await vm.runTool('/bus')).output, /^I2C +yes/m);
  });
});
