// Linux's sensors, as files laid out like the kernel's.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startBox } from './support/index.js';
import { recipe, toolsOf } from './support/instruments.js';

const PROBE = 'sys/bus/w1/devices/28-000005e2fdc3/w1_slave';
const HWMON = 'sys/devices/platform/soc/i2c-1/1-0044/hwmon';
const ADC = 'sys/bus/iio/devices/iio:device0';
const scratchpad = (bytes, crc, value) => ({ [PROBE]: `${bytes} : crc=${bytes.slice(-2)} ${crc}\n${bytes} t=${value}\n` });

test("sensors give their own units, and a sensor's faults are no readings", async (t) => {
  const files = {
    ...scratchpad('72 01 4b 46 7f ff 0e 10 57', 'YES', 23125),
    [`${HWMON}/hwmon4/temp1_input`]: '-4300\n',
    [`${ADC}/in_voltage0_raw`]: '1000\n',
    [`${ADC}/in_voltage0_offset`]: '24\n',
    [`${ADC}/in_voltage_scale`]: '0.125000000\n',
  };
  const box = await startBox(t, { files, config: ({ folder }) => recipe('room').replaceAll(' /sys', ` ${folder}/sys`) });
  const room = toolsOf(box, 'room');
  assert.deepEqual(JSON.parse((await room.read()).output), {
    probe: { value: 23.125, unit: '°C' },
    board: { value: -4.3, unit: '°C' },
    level: { value: 0.128, unit: 'V' },
  });
  box.configure({ files: scratchpad('50 05 4b 46 7f ff 10 10 bd', 'YES', 85000) });
  assert.equal(await room.value('probe'), 85);
  for (const [point, files, cause] of [
    ['probe', scratchpad('50 05 4b 46 7f ff 0c 10 1c', 'YES', 85000), /power-on value/],
    ['probe', scratchpad('ff ff ff ff ff ff ff ff ff', 'NO', -62), /CRC is wrong/],
    ['probe', scratchpad('00 00 00 00 00 00 00 00 00', 'YES', 0), /all zeros/],
    ['probe', scratchpad('90 fc 4b 46 7f ff 10 10 ee', 'YES', -55000), /out of range/],
    ['probe', { [PROBE]: '' }, /not a 1-Wire reading/],
    ['board', { [`${HWMON}/hwmon4/temp1_fault`]: '1\n' }, /reports a fault/],
    ['board', { [`${HWMON}/hwmon5/temp1_input`]: '1\n' }, /fits 2 sensors/],
  ]) {
    box.configure({ files });
    await room.fails(point, cause);
  }
});

test('a box whose GPIO chip is missing starts, and says so at each use', async (t) => {
  const box = await startBox(t, { config: (box) => recipe('relays', { chip: box.path('gpiochip9') }) });
  const relays = toolsOf(box, 'relays');
  await relays.fails('float', /cannot use line 27 of .*gpiochip9/);
  await relays.refuses({ point: 'valve', value: 0.5 }, /must be 0 or 1/);
  const run = await relays.set('valve', 1);
  assert.deepEqual([/^not written: cannot use line 17/.test(run.error), run.cleanup], [true, undefined]);
});
