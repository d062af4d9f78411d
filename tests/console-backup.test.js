// The console's part in restoring, and in taking things off the box.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { addUser, button, field, fillIn, link, see, startBrowser } from './support/browser.js';
import { atEnd, createBox, freeAddress, waitFor } from './support/index.js';

const PASSPHRASE = 'grüne Bohnen 100%';

/** A stand-in for the privileged service. Gives each update that it has begun to get. */
async function startSystemService(t, path) {
  const updates = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    const update = { bytes: 0, hasEnded: false };
    socket.once('data', (piece) => String(piece).startsWith('update') && updates.push(update));
    socket.on('data', (piece) => (update.bytes += piece.length)).on('error', () => {});
    socket.on('end', () => ((update.hasEnded = true), socket.end('ok\n{"image":{"version":"1.0","slot":"a"}}')));
  });
  await once(server.listen(path), 'listening');
  atEnd(t, () => server.close());
  return updates;
}

test('restoring and removing, in the console', async (t) => {
  const box = createBox(t);
  const updates = await startSystemService(t, box.path('system'));
  mkdirSync(box.path('elsewhere'));
  const config = `commands:\n  - {name: greet, run: [echo, hi]}\n  - {name: far, run: [pwd], directory: ${box.path('elsewhere')}}\n`;
  // A fixed port, since bothy will restart itself.
  await box.start({ config, listen: await freeAddress(), env: { BOTHY_SYSTEM_SOCKET: box.path('system') } });
  await addUser(box, 'ada', 'owner');
  const page = await (await startBrowser(t, box))(t, { user: 'ada', path: '/#/settings/system' });
  const dialog = page.getByRole('dialog');
  writeFileSync(box.path('state/large'), randomBytes(2_000_000));
  assert.equal((await box.run(['backup', 'lab.backup'], { env: { BOTHY_PASSPHRASE: PASSPHRASE } })).code, 0);
  await box.api.say('newer', '/greet');
  async function beginRestore() {
    await button(page, 'Restore').click();
    await field(dialog, 'Backup').setInputFiles(box.path('lab.backup'));
    await fillIn(dialog, { Passphrase: PASSPHRASE });
    await button(dialog, 'Restore').click();
  }

  await t.test('Cancel ends the upload of a backup or an update', async () => {
    const network = await page.context().newCDPSession(page);
    const throttle = (uploadThroughput) => network.send('Network.emulateNetworkConditions', { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput });
    await network.send('Network.enable');
    await throttle(40_000);
    const isUnpacking = () => readdirSync(box.stateDir).some((name) => name.startsWith('.restore'));
    const cancel = () => Promise.all([page.waitForEvent('requestfailed', (request) => request.method() === 'POST'), button(dialog, 'Cancel').click()]);
    await beginRestore();
    await waitFor('the unpacking', isUnpacking);
    await cancel();
    await waitFor('its room to be free', () => !isUnpacking());

    await button(page, 'Install').click();
    await field(dialog, 'Signed update').setInputFiles(box.path('lab.backup'));
    await button(dialog, 'Install').click();
    await waitFor('the update', () => updates[0]);
    await cancel();
    await waitFor('its end', () => updates[0].hasEnded);
    assert.ok(updates[0].bytes < 2_000_000);
    await throttle(-1);
    assert.equal((await box.api.json('sessions')).sessions.length, 1);
  });

  await t.test('a token named .. is revoked, a link withdrawn, and no secret added over another', async () => {
    const script = box.client({ token: await box.createToken('..') });
    await link(page, 'Account').click();
    await button(page, 'Revoke ..').click();
    await button(dialog, 'Revoke').click();
    await button(page, 'Revoke ..').waitFor({ state: 'detached' });
    await (await script.get('/api/me')).expect(401);

    await box.api.request('PUT', '/secrets/KEY', { json: { value: 'first' } });
    const { path } = await (await box.api.post('/secret-drops', { name: 'WIFI' })).json();
    await link(page, 'Secrets').click();
    await button(page, 'Withdraw the link for WIFI').click();
    await button(dialog, 'Withdraw').click();
    await button(page, 'Withdraw the link for WIFI').waitFor({ state: 'detached' });
    await (await box.api.get(path)).expect(404);
    await button(page, 'Add').click();
    await fillIn(dialog, { Name: 'KEY', Value: 'second' });
    await button(dialog, 'Save').click();
    await see(dialog, /secret KEY exists/);
    await button(dialog, 'Cancel').click();
  });

  await t.test("a user's chats are deleted with them, or later", async () => {
    for (const name of ['bo', 'cy']) {
      await addUser(box, name, 'member');
      await box.client({ token: await box.createToken('t', '--user', name) }).say('t', '/greet');
    }
    const logs = () => readdirSync(box.path('state/journal/logs'), { recursive: true }).filter((name) => name.endsWith('.log')).length;
    await link(page, 'Users').click();
    for (const name of ['bo', 'cy']) {
      await button(page, `Actions for ${name}`).click();
      await button(page, 'Remove').click();
      if (name === 'bo') await dialog.getByRole('checkbox').check();
      await button(dialog, 'Remove').click();
      await dialog.waitFor({ state: 'detached' });
      assert.equal(logs(), 2);
    }
    await button(page, 'Delete the chats of cy').click();
    await button(dialog, 'Delete').click();
    await button(page, 'Delete the chats of cy').waitFor({ state: 'detached' });
    assert.equal(logs(), 1);
  });

  await t.test('a YAML that is not all in use is said on every page, until it is changed', async () => {
    await (await box.api.request('PUT', '/api/config', { body: '' })).expect(200);
    rmdirSync(box.path('elsewhere'));
    await link(page, 'System').click();
    await Promise.all([page.waitForEvent('load'), beginRestore()]);
    await link(page, 'New chat').click();
    await link(page, 'See why').click();
    await see(page, /is now a comment.*elsewhere/);
    box.api.close();
    await (await box.api.request('PUT', '/api/config', { body: '' })).expect(200);
    await link(page, 'See why').waitFor({ state: 'detached' });
  });
});
