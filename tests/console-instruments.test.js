// "Add an instrument", from an empty form to a watch.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { addUser, button, field, fillIn, see, startBrowser } from './support/browser.js';
import { startBox, waitFor } from './support/index.js';
import { startPeer } from './support/instruments.js';

test('adding an instrument in the console', async (t) => {
  const meter = await startPeer(t, () => 'T=-3.5 <b>\r\n');
  const box = await startBox(t, { config: '# Our lab\r\ndescription: Room 2' });
  await addUser(box, 'ada', 'owner');
  const page = await (await startBrowser(t, box))(t, { user: 'ada', path: '/#/settings/instruments' });
  const dialog = page.getByRole('dialog');

  await t.test('a failed reading shows its bytes, and a good one is saved and watched', async () => {
    await button(page, 'Add an instrument').click();
    await field(dialog, 'Kind').selectOption('lines');
    await fillIn(dialog, { Name: 'rig', 'Host and port': meter.tcp, 'What it measures': 'temperature', Query: 'T?', Unit: '°C' });
    await button(dialog, 'Try a reading').click();
    await see(dialog, /is not a number/);
    assert.match(await dialog.locator('pre').textContent(), /sent +T\?\\n\s+54 3f 0a\nreceived T=-3.5 <b>\\r\\n/);
    await fillIn(dialog, { Pattern: 'T=(\\S+)' });
    await button(dialog, 'Try a reading').click();
    await see(dialog, 'It reads -3.5 °C');
    await button(dialog, 'Add').click();
    await see(dialog, 'Watch rig.temperature?');
    assert.match(readFileSync(box.path('agent.yaml'), 'utf8'), /^# Our lab\r\ndescription: Room 2\r\ninstruments:\r\n {2}- name: rig\r\n/);

    await fillIn(dialog, { Every: '1s' });
    await button(dialog, 'Watch').click();
    const watch = await waitFor('a reading', async () => (await box.api.json('/api/watches')).watches.find(({ value }) => value === -3.5));
    assert.deepEqual([watch.name, watch.unit], ['rig-temperature', '°C']);
    await button(page, 'Read').click();
    await see(page, '-3.5 °C at');
  });

  await t.test('the file keeps what it had, however it was laid out', async () => {
    const old = '{name: old, protocol: sysfs, points: {a: {file: /a}}}';
    const added = { name: 'null', protocol: 'sysfs', points: { 1: { file: '/b: #c' } } };
    const edit = (text) => page.evaluate(async (given) => (await import('/assets/pages/instrument-form.js')).withInstrument(...given), [text, added]);
    for (const [text, names] of [
      ['', ['null']],
      ['instruments: []  # none\ndescription: a\n', ['null']],
      ['instruments:\nprompts:\n- a\n', ['null']],
      [`\ufeffinstruments:\r\n\r\n  # ours\r\n    - ${old}\r\n`, ['null', 'old']],
      [`description: a\ninstruments: # ours\n- ${old}`, ['null', 'old']],
    ]) {
      await (await box.api.request('PUT', '/api/config', { body: await edit(text) })).expect(200);
      assert.deepEqual((await box.api.json('/api/instruments')).instruments.map(({ name }) => name), names);
    }
    for (const text of [`instruments: [${old}]`, '{\n  "description": "a"\n}']) await assert.rejects(edit(text), /add this to its instruments yourself/);
  });
});
