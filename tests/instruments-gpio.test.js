// GPIO outputs from start to stop, on a stand-in for the kernel's calls. image/tests has a real kernel.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { createBox, waitFor } from './support/index.js';
import { recipe, toolsOf } from './support/instruments.js';
import { isolate } from './support/isolated.js';

// In this file's own /sys, /dev/null is listed as a chip.
isolate('mount -t tmpfs tmpfs /sys; mkdir -p /sys/bus/gpio/devices/null; echo 1:3 >/sys/bus/gpio/devices/null/dev');

test('an output is safe at start, after Stop, after kill -9, when it is removed, and at the end', async (t) => {
  const config = recipe('relays', { chip: '/dev/null' });
  const untimed = config.replace(', max_on: 30s', '');
  const box = createBox(t, { config, files: { levels: `${'0'.repeat(27)}1` } });
  execFileSync('cc', ['-shared', '-fPIC', '-o', box.path('chip.so'), join(import.meta.dirname, 'instruments/gpio-chip.c')]);
  await box.start({ env: { LD_PRELOAD: box.path('chip.so'), GPIO_LEVELS: box.path('levels') } });
  const relays = toolsOf(box, 'relays');
  const level = (line) => readFileSync(box.path('levels'), 'utf8')[line];
  // The valve is active low.
  const isOpen = () => level(17) === '0';
  const save = async (body) => (await box.api.request('PUT', '/api/config', { body })).expect(200);
  async function open(seconds) {
    const id = await relays.begin('valve', 1, seconds);
    await waitFor('the valve to open', isOpen);
    return id;
  }

  assert.equal(isOpen(), false);
  assert.deepEqual(await relays.values(), { valve: 0, float: 1 });
  assert.deepEqual([(await relays.set('valve', 1, 0.5)).state, isOpen()], ['done', false]);
  assert.deepEqual([(await relays.stop(await open())).cleanup, isOpen()], ['done', false]);

  const trial = { name: 'a', protocol: 'gpio', chip: '/dev/null', points: { a: { line: 3, writable: true, safe: 1 } } };
  await (await box.api.post('/api/instruments/try', trial)).expect(200, /not driven until it is saved/);
  assert.equal(level(3), '0');

  await open();
  await box.restart({ config: {} });
  assert.equal(isOpen(), false);

  await save(untimed);
  await relays.end(await open());
  await save(`${untimed}description: saved again\n`);
  assert.equal(isOpen(), true);
  await box.restart({ config: untimed });
  assert.equal(isOpen(), false);

  await relays.end(await open());
  await save('instruments: []');
  assert.equal(isOpen(), false);

  // Its old cleanup must not fight a new definition of the line.
  await save(config);
  const id = await open();
  await save(untimed.replace('active_low: true', 'active_low: true, bias: pull_up'));
  assert.deepEqual([isOpen(), (await relays.stop(id)).cleanup], [false, 'done']);

  await relays.end(await open());
  await box.stop();
  assert.equal(isOpen(), false);
});
