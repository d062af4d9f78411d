// The console's pages for a box with no terminal. A stand-in answers for the privileged service.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { addUser, button, field, fillIn, link, say, see, startBrowser } from './support/browser.js';
import { atEnd, createBox, freeAddress } from './support/index.js';

/** Returns the requests that it has had. */
async function startSystemService(t, path) {
  const requests = [];
  const image = { version: '1.0', slot: 'a', update: null };
  const answer = (request) => {
    if (request === 'update\nforged') return 'the signature does not match\n';
    if (request.startsWith('update')) image.update = { version: '1.1', state: 'waiting', cause: null };
    return `ok\n${request.startsWith('logs') ? `<b>${request}` : JSON.stringify({ image, version: '1.1' })}`;
  };
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let request = '';
    socket.on('data', (piece) => (request += piece)).on('end', () => (requests.push(request), socket.end(answer(request))));
  });
  await once(server.listen(path), 'listening');
  atEnd(t, () => server.close());
  return requests;
}

test('looking after a box from the console', async (t) => {
  const box = createBox(t, { config: '' });
  const requests = await startSystemService(t, box.path('system'));
  // A fixed port, since bothy will restart itself.
  await box.start({ listen: await freeAddress(), env: { BOTHY_SYSTEM_SOCKET: box.path('system') } });
  await addUser(box, 'ada', 'owner');
  const page = await (await startBrowser(t, box))(t, { user: 'ada', path: '/#/settings/commands' });
  const dialog = page.getByRole('dialog');
  const file = (name, text) => ({ name, mimeType: 'text/plain', buffer: Buffer.from(text) });

  await t.test('a script from Windows and a few lines of YAML make a tool; a bad file changes nothing', async () => {
    const yaml = 'commands:\n  - name: ph\n    description: Read the pH\n    run: [scripts/ph.sh]\n';
    await fillIn(page, { Configuration: yaml.replace('description', 'descripton') });
    const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, 'Upload').click()]);
    await chooser.setFiles(file('ph.sh', '\ufeff#!/bin/sh\r\necho pH 7.1\r\n'));
    await see(page, 'Saved scripts/ph.sh');
    await button(page, 'Check and apply').click();
    await see(page.getByRole('alert'), /agent\.yaml:3.*description/);
    assert.equal(await field(page, 'Configuration').evaluate(({ value, selectionStart, selectionEnd }) => value.slice(selectionStart, selectionEnd)), '    descripton: Read the pH');
    assert.equal(readFileSync(box.path('agent.yaml'), 'utf8'), '');

    await fillIn(page, { Configuration: yaml });
    await button(page, 'Check and apply').click();
    await see(page, /Tools now:.* ph\b/);
    await button(page, 'Actions for ph.sh').click();
    await button(page, 'Edit').click();
    await fillIn(dialog, { Script: `${await field(dialog, 'Script').inputValue()}echo edited\n` });
    await button(dialog, 'Save').click();
    await dialog.waitFor({ state: 'detached' });
    await link(page, 'New chat').click();
    await say(page, '/ph');
    await see(page.getByLabel('Output'), 'pH 7.1 edited');
  });

  await t.test('logs are shown as text', async () => {
    await page.goto('/#/settings/logs');
    await see(page, '<b>logs bothy');
    await button(page, 'Whole system').click();
    await see(page, '<b>logs all');
  });

  await t.test('an update is refused or installed, and power asks first', async () => {
    await link(page, 'System').click();
    await button(page, 'Install').click();
    for (const [content, outcome] of [['forged', 'The signature does not match.'], ['genuine', 'Version 1.1 is installed']]) {
      await field(dialog, 'Signed update').setInputFiles(file('bothy.update', content));
      await button(dialog, 'Install').click();
      await see(page, outcome);
    }
    await button(page, 'Shut down').click();
    assert.ok(requests.includes('update\ngenuine') && !requests.includes('poweroff\n'));
    await button(dialog, 'Shut down').click();
    await see(page, 'Unplug it once');
    assert.ok(requests.includes('poweroff\n'));
    await page.keyboard.press('Escape');
  });

  await t.test('a backup is downloaded and restored, and the page comes back by itself', async () => {
    const passphrase = 'grüne Bohnen 100%';
    await button(page, 'Back up').click();
    await fillIn(dialog, { Passphrase: passphrase, 'The same again': passphrase });
    const [download] = await Promise.all([page.waitForEvent('download'), button(dialog, 'Download').click()]);
    assert.match(download.suggestedFilename(), /^bothy-[\d-]+\.backup$/);
    await box.api.say('later', '/box_status');

    await button(page, 'Restore').click();
    await field(dialog, 'Backup').setInputFiles(await download.path());
    await fillIn(dialog, { Passphrase: 'not the passphrase' });
    await button(dialog, 'Restore').click();
    await see(dialog.getByRole('alert'), /passphrase/);
    await fillIn(dialog, { Passphrase: passphrase });
    await Promise.all([page.waitForEvent('load'), button(dialog, 'Restore').click()]);

    await link(page, '/ph').waitFor();
    assert.equal(await link(page, '/box_status').count(), 0);
  });
});
