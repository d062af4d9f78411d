// The card on QEMU's Raspberry Pi 3: the Pi's own U-Boot, device tree, SD controller and USB.

import { test } from 'node:test';
import { createVm } from './vm.js';

test('an emulated Pi 3 boots to a login and five turns', async (t) => {
  await (await createVm(t, { board: 'pi3' })).firstBoot(t);
});
