// The console with sub-agents, secrets and API sessions.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, button, field, fillIn, link, say, see, startBrowser } from './support/browser.js';
import { call, gate } from './support/index.js';
import { startShed } from './support/shed.js';

test('the console and what else a box talks to', async (t) => {
  const far = await startShed(t);
  const pump = { bridge_url: far.box.url, description: 'Dosing', token: far.box.token, ca_file: far.box.path('state/ca/root.crt') };
  const { model, box } = await startShed(t, { config: { agents: { pump } } });
  await addUser(box, 'ada', 'owner');
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada' });
  const dialog = page.getByRole('dialog');

  await t.test('a chat goes to the picked agent, brings its approval back, and can come home', async () => {
    far.model.reply(call('valve', { label: 'far' })).reply('Dosed.');
    await field(page, 'Agent').selectOption('pump');
    await say(page, 'dose');
    await see(page.getByLabel('Approval'), 'valve far');
    await button(page, 'Approve').click();
    await see(page.locator('.prose'), 'Dosed.');
    assert.deepEqual([far.ran(), model.requests], [['valve far'], []]);

    await page.reload();
    await see(page.locator('.prose'), 'Dosed.');
    assert.equal(await field(page, 'Agent').inputValue(), 'pump');
    model.reply('At home.');
    await field(page, 'Agent').selectOption('');
    await say(page, 'and you?');
    await see(page, 'At home.');
  });

  await t.test('an API session is watched live, by its own account only', async () => {
    const { sessionId } = await (await box.api.post('/sessions', { originChannel: 'cron', originThreadTs: '1' })).json();
    await link(page, 'Box').click();
    await link(page, 'API sessions').click();
    await link(page, 'No message yet').click();
    await see(page, 'Watching.');
    const hold = gate();
    model.reply(call('probe')).reply('It is ', hold, '21.5 °C.');

    const asking = box.api.post(`/sessions/${sessionId}/message`, { text: 'nightly check' });

    for (const text of ['nightly check', 'probe', 'It is']) await see(page.locator('.turn'), text);
    hold.open();
    await see(page, 'It is 21.5 °C.');
    assert.equal((await (await asking).json()).text, 'It is 21.5 °C.');
    assert.equal(await page.locator('textarea').count(), 0);

    const id = page.url().split('/').at(-1);
    await addUser(box, 'bo', 'owner');
    const bo = box.client({ token: await box.createToken('bo', '--user', 'bo') });
    assert.deepEqual((await bo.json(`sessions?kind=api&id=${id}`)).sessions, []);
    for (const path of [`vercel/sessions/${id}`, `/api/export/${id}`]) {
      assert.deepEqual([(await box.api.get(path)).status, (await bo.get(path)).status], [200, 404]);
    }
  });

  await t.test('a secret is set, asked for by link and deleted, and never shown', async (t) => {
    await page.goto('/#/settings/secrets');
    await button(page, 'Add').click();
    await fillIn(dialog, { Name: 'PUMP_KEY', Value: 'line one\nline two' });
    await button(dialog, 'Save').click();
    await button(page, 'Actions for PUMP_KEY').waitFor();
    assert.equal((await box.api.json('/secrets/PUMP_KEY')).value, 'line one\nline two');
    assert.doesNotMatch(await page.content(), /line one/);

    await button(page, 'Add').click();
    await fillIn(dialog, { Name: 'PASTED', Value: 'one line\n' });
    await button(dialog, 'Save').click();
    await button(page, 'Actions for PASTED').waitFor();
    assert.equal((await box.api.json('/secrets/PASTED')).value, 'one line');

    await button(page, 'Ask by link').click();
    await fillIn(dialog, { Name: 'WIFI' });
    await button(dialog, 'Make a link').click();
    const guest = await visit(t, { path: await dialog.locator('code').textContent() });
    await guest.locator('[name=value]').fill('from a guest');
    await Promise.all([guest.waitForResponse('**/secret-drop/*'), guest.getByRole('button').click()]);
    assert.equal((await box.api.json('/secrets/WIFI')).value, 'from a guest');

    await page.keyboard.press('Escape');
    await button(page, 'Actions for PUMP_KEY').click();
    await button(page, 'Delete').click();
    await button(dialog, 'Delete').click();
    await button(page, 'Actions for WIFI').waitFor();
    await (await box.api.get('/secrets/PUMP_KEY')).expect(404);
  });
});
