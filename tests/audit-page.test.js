// The console's page for the audit log.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { addUser, button, fillIn, see, startBrowser } from './support/browser.js';
import { startBox } from './support/index.js';

test('an owner finds a run by words, person and day, and exports what is shown', async (t) => {
  const box = await startBox(t, { config: { commands: [{ name: 'dose', run: ['sh', '-c', 'exit 3'] }] } });
  await addUser(box, 'ada', 'owner');
  await box.api.say('t', '/dose');
  for (let count = 0; count < 50; count++) await box.api.post('/api/tokens', { name: `filler${count}` });
  // At any hour, its day is not the day in UTC.
  const timezoneId = new Date().getUTCHours() < 11 ? 'Etc/GMT+12' : 'Etc/GMT-14';
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada', path: '/#/settings/audit', timezoneId });
  await button(page, 'Show older').click();
  await see(page, 'ada ran dose');

  const today = new Date().toLocaleDateString('sv', { timeZone: timezoneId });
  await fillIn(page, { Words: 'dose', Person: 'nobody' });
  await button(page, 'Search').click();
  await see(page, 'No entry matches.');

  await fillIn(page, { Person: 'Ada', From: '2020-01-01', To: today });
  const [file] = await Promise.all([page.waitForEvent('download'), button(page, 'Export CSV').click()]);
  await see(page, 'token test · failed · exit code 3');
  const rows = readFileSync(await file.path(), 'utf8').trimEnd().split('\r\n').slice(1);
  assert.deepEqual([rows.length, await page.locator('.panel li').count()], [2, 2]);
  assert.match(rows[0], /"ada","test","tool.end","dose","sh -c 'exit 3'","","failed",3,/);

  await fillIn(page, { From: '2021-01-01', To: '2020-01-01' });
  await button(page, 'Search').click();
  await see(page, 'is later than');
});
