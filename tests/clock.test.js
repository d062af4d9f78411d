// The wall clock jumps under the real binary, by libfaketime. Wrong clocks and the CA: src/tls/tests/.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, createBox, gate, startModel, waitFor } from './support/index.js';

const YEAR_MS = 365 * 24 * 60 * 60 * 1000;
const commands = [{ name: 'probe', description: 'Read the probe', run: ['echo', '21.4'], timeout: '1m' }];

async function boxWithClock(t) {
  const model = (await startModel(t)).always('ok');
  const box = createBox(t, { model, config: { commands }, files: { clock: '+0' } });
  const preload = execFileSync('faketime', ['-m', 'now', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim();
  const env = { LD_PRELOAD: preload, FAKETIME_TIMESTAMP_FILE: box.path('clock'), FAKETIME_NO_CACHE: '1', FAKETIME_DONT_FAKE_MONOTONIC: '1', FAKETIME_FORCE_MONOTONIC_FIX: '0' };
  await box.start({ env });
  const setClock = (years) => {
    writeFileSync(box.path('clock.new'), `${years < 0 ? '' : '+'}${years}y`);
    renameSync(box.path('clock.new'), box.path('clock'));
  };
  return { model, box, setClock };
}

for (const years of [-50, -1, 1, 20]) {
  test(`a jump of ${years} years amid a turn, and back, loses nothing and ends nothing early`, async (t) => {
    const { model, box, setClock } = await boxWithClock(t);
    const held = gate();
    model.reply('One ', held, 'moment.', call('probe')).reply('Warm.');
    const turn = await box.api.turn('t', 'first');
    await turn.until('text-delta');

    setClock(years);
    held.open();

    assert.deepEqual([(await turn.finished()).said, turn.finishReason], ['One moment.Warm.', 'stop']);
    assert.match(model.requests[1].results[0].content, /21\.4/);
    await box.api.say('u', 'made at the wrong time');
    const { sessions } = await box.api.json('sessions');
    const { created } = sessions.find(({ thread_id: thread }) => thread === 'u');
    assert.equal(Math.round((Date.parse(created) - Date.now()) / YEAR_MS), years, 'the clock did not jump');
    await box.api.say('t', 'second');
    // A client's clock is right. Further ahead than this, the box cannot tell which of them is.
    if (years <= 1) await box.client().json('card');

    setClock(0);
    await waitFor('a certificate for the right time', () => box.client().get('card').catch(() => false));
    await box.restart();
    await box.api.say('t', 'third');
    const prompts = (await box.api.replay('t')).all('data-user-message').map(({ data }) => data.text);
    assert.deepEqual(prompts, ['first', 'second', 'third']);
    assert.equal((await box.api.json('sessions')).sessions.length, 2);
  });
}

test('a box that boots with its clock far behind serves clients whose clocks are right', async (t) => {
  const { box, setClock } = await boxWithClock(t);
  await box.api.say('t', 'first');
  setClock(-50);
  await box.restart();
  assert.equal((await box.api.say('t', 'second')).said, 'ok');
});
