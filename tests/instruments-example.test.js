// The simulated instruments of examples/lab.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startBox, waitFor } from './support/index.js';
import { startProgram, toolsOf } from './support/instruments.js';
import { freePort } from './support/wait.js';

test("the chiller's watch goes on while a timed write runs its pump", async (t) => {
  const [lab, ports] = [join(import.meta.dirname, '../examples/lab'), [await freePort(), await freePort()]];
  await startProgram(t, [join(lab, 'instruments.py'), ...ports], (printed) => printed.includes('ready'));
  const config = readFileSync(join(lab, 'instruments.yaml'), 'utf8').replace(':5025', `:${ports[0]}`).replace(':5020', `:${ports[1]}`);
  const box = await startBox(t, { config });
  const [psu, chiller] = [toolsOf(box, 'psu'), toolsOf(box, 'chiller')];
  const watched = async (name) => (await box.api.json('/api/watches')).watches.find((watch) => watch.name === name).value;

  assert.equal((await psu.set('setpoint', 5)).state, 'done');
  await waitFor('the voltage', async () => (await watched('supply')) === 4.995);
  assert.equal((await chiller.set('setpoint', -5)).state, 'done');
  const pumping = await chiller.begin('pump', 1);
  await waitFor('it to cool', async () => ((await watched('chiller')) ?? 20) < 19.5);
  await chiller.stop(pumping);
  assert.equal(await chiller.value('pump'), 0);
});
