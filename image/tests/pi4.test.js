// The card on QEMU's Raspberry Pi 4, as far as Linux's start: that board lacks too many devices to go further.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createVm } from './vm.js';

/** Boots while a device on the serial pins sends every byte there is, and gives the options that Linux got. */
async function bootThroughNoise(vm) {
  vm.powerOn();
  const noise = setInterval(() => vm.type(Buffer.from([3, ...Array(256).keys()].flatMap((byte) => [3, byte]))), 50);
  try {
    const [end, options] = await vm.shows(/Kernel command line: (.*)\r?\n|U-Boot> |resetting/);
    assert.ok(options, `U-Boot stopped at "${end}": ${vm.serial.slice(0, 2000)}`);
    return options;
  } finally {
    clearInterval(noise);
    await vm.cutPower();
  }
}

test('an emulated Pi 4', async (t) => {
  const vm = await createVm(t, { board: 'pi4' });

  await t.test('U-Boot reads its environment, and boots on through serial input', async () => {
    assert.match(await bootThroughNoise(vm), /bothy.slot=a bothy.overlays= /);
    assert.match(vm.serial, /Loading Environment from FAT\.\.\. OK/);
  });

  await t.test('it applies the overlays that are noted on the card', async () => {
    vm.writeCard('overlays.txt', '# A note\r\noverlays=bcm2835-one-wire bcm2835-spi\r\noverlay_options=for.them\r\n   ');
    assert.match(await bootThroughNoise(vm), /bothy.overlays=bcm2835-one-wire,bcm2835-spi, .* for.them /);
  });

  await t.test("it boots without any when the note is another board's, or is cut off", async () => {
    for (const names of ['bcm2835-spi rp1-one-wire', 'bcm2835-spi bcm28']) {
      vm.writeCard('overlays.txt', `overlays=${names}\r\noverlay_options=for.them\r\n`);
      const options = await bootThroughNoise(vm);
      assert.match(options, /bothy.overlays= /);
      assert.doesNotMatch(options, /for.them/);
    }
  });
});
