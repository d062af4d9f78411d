// From the setup link to an approved command, with real clicks and keys. Run it with ./run.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, gate, waitFor } from '../support/index.js';
import { startShed } from '../support/shed.js';
import { firefox, webkit } from './drivers.js';

const ENTER = '\uE007';

/** Runs in the page: the middle of the control with this label, once it takes taps. */
function find(label) {
  const named = (one) => (one.getAttribute('aria-label') ?? one.labels?.[0]?.textContent ?? one.textContent) === label;
  const control = [...document.querySelectorAll('a, button, input, textarea')].find((one) => named(one) && one.offsetWidth);
  if (!control || control.hasAttribute('aria-disabled')) return null;
  control.scrollIntoView({ block: 'nearest' });
  const { x, y, width, height } = control.getBoundingClientRect();
  return { x: Math.round(x + width / 2), y: Math.round(y + height / 2) };
}

for (const launch of [firefox, webkit]) {
  test(`first visit to first answer, and an approval, in ${launch.name}`, async (t) => {
    const { model, box, ran } = await startShed(t);
    const browser = await launch(t, box);
    t.diagnostic(`version ${browser.version}`);
    const see = (text) => waitFor(text, () => browser.evaluate(`document.body.innerText.includes(${JSON.stringify(text)})`));
    async function click(label) {
      const place = await waitFor(label, () => browser.evaluate(`(${find})(${JSON.stringify(label)})`));
      const actions = [{ type: 'pointerMove', ...place }, { type: 'pointerDown', button: 0 }, { type: 'pointerUp', button: 0 }];
      await browser.perform([{ type: 'pointer', id: 'mouse', actions }]);
    }
    async function type(label, text) {
      await click(label);
      await browser.perform([{ type: 'key', id: 'keys', actions: [...text].flatMap((value) => [{ type: 'keyDown', value }, { type: 'keyUp', value }]) }]);
    }

    await browser.open(`${box.url}/#setup=${box.setupCode}`);
    await type('Your name', 'ada');
    for (const label of ['Password', 'The same again']) await type(label, 'correct horse');
    await click('Create account');

    const hold = gate();
    model.reply('It is **21 °C**, ', hold, String.raw`or \(\frac{294}{1}\) K.`).reply(call('valve')).reply('It is open.');
    await type('Message', `how warm${ENTER}`);
    await see('It is 21 °C,');
    hold.open();
    await waitFor('the formula', () => browser.evaluate(`document.querySelector('mfrac')?.getBoundingClientRect().height > 0`));

    await type('Message', 'open it');
    await click('Send');
    await see('Run this command?');
    assert.deepEqual(ran(), []);
    if (process.env.BOTHY_SCREENSHOTS) writeFileSync(`${process.env.BOTHY_SCREENSHOTS}/${launch.name}.png`, await browser.screenshot());
    await click('Approve');
    await see('It is open.');
    assert.deepEqual(ran(), ['valve x']);

    const [{ id }] = (await box.api.json('sessions')).sessions;
    await box.api.patch(`sessions/${id}`, { title: 'Renamed elsewhere' });
    await see('Renamed elsewhere');
    await click('Box');
    await see('Turns running');
  });
}
