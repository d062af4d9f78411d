// The card on QEMU's Raspberry Pi 3: the Pi's own U-Boot, device tree, SD controller, USB and pins.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createVm, until } from './vm.js';

const SETTINGS = `
one_wire = yes
spi = yes
serial_pins = device
sensor = tmp105 0x48
sensor = tmp105 0x49
sensor = sht21 0x40
`;
const CONFIG = `
commands:
  - {name: bus, description: Test, run: [i2cdetect, -F, "1"]}
  - {name: temperature, description: Test, run: [cat, /run/sensors/tmp105-0x48/temp1_input]}
  - {name: spi, description: Test, run: [python3, -c, "import spidev; print(len(spidev.SpiDev(0, 1).xfer2([1, 2, 3])))"]}
  - {name: balance, description: Test, run: [scripts/balance.py]}
  - {name: key, description: Test, run: [cat, /var/lib/bothy/ca/issuer.pem, /data/bothy/ca/issuer.pem]}
`;
const BALANCE = `import serial
port = serial.Serial("/dev/ttyAMA0", 9600, parity="E", timeout=60)
port.write(b"WEIGH\\n")
print(port.readline().decode().strip())
`;

test('an emulated Pi 3 with sensors boots to a login and five turns', async (t) => {
  const vm = await createVm(t, { board: 'pi3', settings: SETTINGS, devices: ['-device', 'tmp105,id=probe,bus=i2c-bus.1,address=0x48'] });
  vm.hasConsole = false;
  await vm.firstBoot(t);
  await vm.ok(vm.api.request('PUT', '/api/scripts/balance.py', { body: BALANCE }));
  await vm.ok(vm.api.request('PUT', '/api/config', { body: CONFIG }));

  await t.test('it started once more, with the overlays', async () => {
    assert.equal(vm.serial.match(/bothy: starting slot a/g).length, 2);
    assert.match(await vm.ssh('cat /proc/cmdline'), /bothy.overlays=bcm2835-one-wire,bcm2835-serial,bcm2835-spi, /);
    assert.match(vm.readCard('bothy-status.txt'), /1-Wire: no thermometer has answered yet/);
    assert.doesNotMatch(vm.readCard('bothy-status.txt'), /bothy.txt:|no cable/);
  });

  await t.test('a command reads the sensor that is there, and the report names those that are not', async () => {
    assert.match((await vm.runTool('/bus')).output, /^I2C +yes/m);
    vm.monitor('qom-set probe temperature -18500');
    assert.equal((await vm.runTool('/temperature')).output, '-18500\n');
    assert.match(vm.readCard('bothy-status.txt'), /Sensor: \/run\/sensors\/tmp105-0x48\/\r\n +Sensor: tmp105 at 0x49 does not answer.*\r\n +Sensor: sht21 at 0x40 does not answer/);
  });

  await t.test('a command reaches SPI', async () => {
    assert.equal((await vm.runTool('/spi')).output, '3\n');
  });

  await t.test('a confined command has the serial pins to itself', async () => {
    await vm.assertKeyIsHidden();
    const weighed = vm.runTool('/balance');
    await Promise.race([weighed, until('the question', () => vm.port.heard.endsWith('WEIGH\n'))]);
    vm.port.write('12.5 g\n');
    assert.equal((await weighed).output, '12.5 g\n');
    assert.match(vm.port.heard, /RPI 3 Model B \S+\r\nWEIGH\n$/, "nothing follows U-Boot's banner but the question");
  });

  await t.test('its clock can rise, and the box knows what it cannot tell', async () => {
    assert.equal(await vm.ssh('cat /sys/devices/system/cpu/cpu0/cpufreq/scaling_driver'), 'cpufreq-dt\n');
    const box = await vm.api.json('/api/box');
    assert.deepEqual([box.on_image, box.under_voltage], [true, null]);
  });
});
