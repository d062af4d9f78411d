// The console's page for the lab folder.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, button, field, link, PHONE, see, startBrowser } from './support/browser.js';
import { document, folderOf } from './support/folder.js';
import { startBox, waitFor } from './support/index.js';

test('a member fills the lab folder, and a viewer on a phone sees it change and searches it', async (t) => {
  const box = await startBox(t);
  await addUser(box, 'ada', 'member');
  await addUser(box, 'vi', 'viewer');
  const [visit, folder, odd] = [await startBrowser(t, box), folderOf(box.api), '<b>50% #1.txt'];
  const [page, phone] = [await visit(t, { user: 'ada' }), await visit(t, { user: 'vi', path: '/#/folder', ...PHONE })];
  async function upload(files) {
    const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, 'Upload').click()]);
    await chooser.setFiles(Object.entries(files).map(([name, buffer]) => ({ name, buffer, mimeType: 'application/octet-stream' })));
  }
  await see(phone, 'There are no files here.');

  await link(page, 'Lab folder').click();
  await button(page, 'More ways to add').click();
  await button(page, 'New folder').click();
  await field(page, 'Name').fill('Geräte');
  await button(page, 'Open').click();
  await link(page, 'All files').waitFor();
  await upload({ 'manual.pdf': document('manual.pdf'), 'scan.pdf': document('scan.pdf'), [odd]: Buffer.from('old') });
  await link(phone, 'Geräte').click();
  await see(phone, '3 pages');
  await see(phone, 'probably a scan');
  const [download] = await Promise.all([phone.waitForEvent('download'), link(phone, odd).click()]);
  assert.equal(String(Buffer.concat(await (await download.createReadStream()).toArray())), 'old');
  assert.equal(await phone.locator('main').getByRole('button', { name: /Upload|Actions|add/ }).count(), 0);

  await field(phone, 'Search the documents').fill('rotor imbalance');
  await phone.keyboard.press('Enter');
  await see(field(phone, 'Matches'), 'page 3');
  assert.ok(await phone.locator('.panels').evaluate((panels) => panels.scrollWidth <= panels.clientWidth));

  await upload({ [odd]: Buffer.from('new') });
  await see(page, 'There is already a file');
  assert.equal(String(await folder.get(`Geräte/${odd}`)), 'old');
  await button(page, 'Replace').click();
  await waitFor('the new file', async () => String(await folder.get(`Geräte/${odd}`)) === 'new');

  await button(page, 'Actions for scan.pdf').click();
  await button(page, 'Delete').click();
  await button(page.getByRole('dialog', { name: 'Delete scan.pdf?' }), 'Delete').click();
  await link(phone, 'scan.pdf').waitFor({ state: 'detached' });
});
