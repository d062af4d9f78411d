// The console's Lab page.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, button, field, fillIn, link, PHONE, say, see, startBrowser } from './support/browser.js';
import { startHook, startLab } from './support/lab.js';

test('looking after a freezer from the console', async (t) => {
  const [{ box, ...lab }, hook] = [await startLab(t), await startHook(t)];
  await addUser(box, 'ada', 'owner');
  await addUser(box, 'vi', 'viewer');
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada', path: '/#/lab' });
  const [dialog, label] = [page.getByRole('dialog'), '<b>Freezer</b>'];

  await t.test('forms make a channel, a watch with a trial reading, and a job with its next times', async () => {
    await button(page, 'Add a channel').click();
    await field(dialog, 'Kind').selectOption('webhook');
    await fillIn(dialog, { Name: 'hook', Address: hook.url });
    await button(dialog, 'Save').click();
    await button(page, 'Test').click();
    await hook.until(({ event }) => event === 'test');

    await button(page, 'Add a watch').click();
    await see(dialog, 'It reads −80');
    await button(dialog, 'Add an alarm').click();
    await fillIn(dialog, { Name: 'freezer', Label: label, Every: '1s', Unit: '°C', Limit: 'warm' });
    await dialog.getByText('More').last().click();
    await field(dialog, 'Stale after').fill('1h');
    await button(dialog, 'Save').click();
    await see(dialog, /must be a number/);
    await field(dialog, 'Limit').fill('-70');
    await button(dialog, 'Save').click();
    await see(page.locator('.watch.ok'), label);

    await button(page, 'Add a job').click();
    await fillIn(dialog, { Name: 'dose', Times: '0 8 * * 1-5' });
    await see(dialog, /(\w+ \d+ \w+ \d+ 08:00 \w+\s*){3}/);
    await field(dialog, 'Tool').selectOption('dose');
    await field(dialog, 'word').fill('x');
    await button(dialog, 'Save').click();
    await see(page, /run dose \{"word":"x"\}.*Next: /);
  });

  await t.test('an alarm shows on every device, where a viewer can only look', async (t) => {
    const phone = await visit(t, { user: 'vi', ...PHONE });
    await phone.locator('.watch.ok').waitFor();
    lab.setProbe('-60');
    await see(phone.getByRole('alert'), `${label} went above -70 °C`);
    assert.equal(await phone.locator('main').getByRole('button', { name: /Acknowledge|Add|Mute/ }).count(), 0);
    assert.equal(await phone.evaluate(() => document.querySelector('.panels').scrollWidth), PHONE.viewport.width);
    await button(page, 'Acknowledge').click();
    await see(phone, 'Acknowledged by ada');
  });

  await t.test('the plot gives the value under the pointer, and editing keeps what the form does not show', async () => {
    const { definition } = await box.api.json('/api/watches/freezer');
    await lab.define('watches/freezer', { ...definition, alarms: [{ above: -70, clear_for: '1s' }] });
    await page.locator('.watch').click();
    await page.locator('.chart rect.alarm').waitFor();
    await page.locator('.chart svg').hover();
    await see(page.locator('.readout'), '°C');
    await button(page, 'Edit').click();
    await field(dialog, 'Label').fill('Stale');
    await lab.define('watches/freezer', { ...(await box.api.json('/api/watches/freezer')).definition, label: 'From another desk' });
    await button(dialog, 'Save').click();
    await see(dialog, /has changed the watch/);
    await button(dialog, 'Cancel').click();
    await see(page, 'From another desk');
    await button(page, 'Edit').click();
    await field(dialog, 'Label').fill('Freezer');
    await button(dialog, 'Save').click();
    await lab.until('watches', ({ label }) => label === 'Freezer');
    assert.deepEqual((await box.api.json('/api/watches/freezer')).definition.alarms, [{ above: '-70', clear_for: '1s' }]);
  });

  await t.test('the report names the extremes and who acknowledged; a chat shows a plot', async () => {
    await link(page, 'Lab').click();
    await link(page, 'Report').click();
    await see(page, /^−80 °C, /);
    await see(page.getByRole('table').first(), /^ada, /);
    await link(page, 'New chat').click();
    await say(page, '/watch_read {"watch": "freezer"}');
    await page.locator('.chat-plot path.limit').waitFor({ state: 'attached' });
  });

  await t.test('a value is not shown as good while the box cannot be reached', async () => {
    await link(page, 'Lab').click();
    await page.locator('.watch.alarm').waitFor();
    await box.kill();
    await see(page.locator('.watch.unknown'), 'Not known now');
  });
});
