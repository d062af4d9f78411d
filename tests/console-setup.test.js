// The console from a first visit on: setup, signing in, and the owner's pages.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { brotliDecompressSync } from 'node:zlib';
import { button, field, fillIn, link, PASSWORD, PHONE, say, see, startBrowser } from './support/browser.js';
import { call, freePort, startBox, startModel } from './support/index.js';

test('the binary serves every file of the page', async (t) => {
  const client = (await startBox(t)).client({ token: null });
  const folder = join(import.meta.dirname, '../src/console');
  for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())) {
    const file = join(entry.parentPath, entry.name);
    const path = entry.name === 'index.html' ? '/' : `/assets/${relative(folder, file)}`;
    const reply = await (await client.get(path)).expect(200);
    const [served, source] = [await reply.text(), readFileSync(file, 'utf8')];
    const code = (text) => text.split('\n').map((line) => (/^\s*(\/\/|\/?\*( |\*|\/|$))/.test(line) ? '' : line));
    assert.deepEqual(code(served), code(source), path);
    const compressed = await client.get(path, { headers: { 'accept-encoding': 'gzip, br' } });
    assert.equal(brotliDecompressSync(await compressed.bytes()).toString(), served);
    await (await client.get(path, { headers: { 'if-none-match': reply.headers.etag } })).expect(304);
  }
  const policy = (await client.get('/')).headers['content-security-policy'];
  assert.match(policy, /^default-src 'none'; script-src 'self';.*require-trusted-types-for 'script'/);
  assert.doesNotMatch(policy, /unsafe|\*|https?:|data:/);
  await (await client.get('/assets/..%2F..%2Fweb/mod.rs')).expect(404);
});

test('a new box, from its setup link on', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { config: { display_name: 'Shed', prompts: ['How warm is it?'] } });
  const visit = await startBrowser(t, box);
  const page = await visit(t, { path: `/#setup=${box.setupCode}` });
  const dialog = page.getByRole('dialog');

  await t.test('the browser trusts this root, and no other box’s', async (t) => {
    const other = await startBox(t);
    const tab = await (await page.context().browser().newContext()).newPage();
    await assert.rejects(tab.goto(other.url), /ERR_CERT_AUTHORITY_INVALID/);
    await tab.context().close();
  });

  await t.test('the trust page opens the steps for the visitor’s system', async (t) => {
    const phone = await visit(t, { ...PHONE, path: '/trust', userAgent: 'Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X)' });
    assert.deepEqual(await phone.locator('[open] summary').allTextContents(), ['iPhone and iPad']);
  });

  await t.test('setup to first answer', async () => {
    await link(page, 'Trust this box').click();
    await link(page, 'Open the console').click();
    await fillIn(page, { 'Your name': 'ada', Password: PASSWORD, 'The same again': 'a slip' });
    assert.equal(await page.locator('form').evaluate((form) => form.checkValidity()), false);
    await fillIn(page, { 'The same again': PASSWORD });
    await button(page, 'Create account').click();
    await field(page, 'Provider').selectOption('Mistral');
    assert.equal(await field(page, 'Address').inputValue(), 'https://api.mistral.ai/v1');
    await field(page, 'Provider').selectOption('openai');
    assert.doesNotMatch(page.url(), /setup/);
    await fillIn(page, { Address: `http://127.0.0.1:${await freePort()}` });
    await button(page, 'Test').click();
    await see(page, 'Check that the server runs');
    await button(page, 'Save').click();
    await see(page, 'Choose a model first');

    model.reply(call('report_ready')).reply('It is **21 °C**.');
    await fillIn(page, { Address: model.url, 'API key': 'sk-typed' });
    await button(page, 'Test').click();
    await see(page, 'The model called the test tool');
    await button(page, 'Save').click();
    await button(page, 'How warm is it?').click();

    assert.equal(await page.locator('.prose strong').textContent(), '21 °C');
    assert.equal(model.requests[1].headers.authorization, 'Bearer sk-typed');
    await link(page, 'How warm is it?').waitFor();
  });

  await t.test('a model form that was left open cannot undo a change', async () => {
    await page.goto('/#/settings/model');
    await fillIn(page, { 'Context window, in tokens': '9000' });
    await (await box.api.patch('/api/settings', { llm: { context_tokens: 150_000 } })).expect(200);
    await button(page, 'Save').click();
    await see(page, 'has changed the model since');
    assert.equal((await box.api.json('/api/settings')).llm.context_tokens, 150_000);
  });

  await t.test('the system prompt and the built-in tools reach the next turn', async () => {
    await link(page, 'Settings').click();
    await link(page, 'Agent').click();
    await fillIn(page, { 'System prompt': 'Mind the pump.' });
    await page.getByLabel('write_file').uncheck();
    await box.api.patch('/api/settings', { system_prompt: 'Theirs.' });
    await button(page, 'Save').first().click();
    await see(page, 'someone has changed this to “Theirs.”');
    const saved = () => page.waitForResponse((response) => response.request().method() === 'PATCH');
    for (const save of await button(page, 'Save').all()) await Promise.all([saved(), save.click()]);
    model.reply('Will do.');
    await link(page, 'New chat').click();
    await say(page, 'hello');
    await see(page, 'Will do.');
    const { system, tools } = model.requests.at(-1);
    assert.match(system, /Mind the pump/);
    assert.ok(tools.includes('read_file') && !tools.includes('write_file'));
  });

  await t.test('a token is shown once, works, and is revoked', async () => {
    await link(page, 'Settings').click();
    await button(page, 'New token').click();
    await fillIn(dialog, { Name: 'logger' });
    await button(dialog, 'Create').click();
    await button(dialog, 'Copy').click();
    const script = box.client({ token: await page.evaluate(() => navigator.clipboard.readText()) });
    assert.equal((await script.json('/api/me')).role, 'member');
    await page.keyboard.press('Escape');
    await button(page, 'Revoke logger').click();
    await button(dialog, 'Revoke').click();
    await button(page, 'Revoke logger').waitFor({ state: 'detached' });
    await (await script.get('/api/me')).expect(401);
  });

  await t.test('a new user signs in by keyboard, has no owner’s pages, and is shown the door when removed', async (t) => {
    await link(page, 'Users').click();
    await button(page, 'Add a user').click();
    await fillIn(dialog, { Name: 'bo', Password: PASSWORD, 'The same again': PASSWORD });
    await button(dialog, 'Add').click();
    await button(page, 'Actions for bo').waitFor();

    const bo = await visit(t, { path: '/#/settings/users' });
    await field(bo, 'Name').waitFor();
    await bo.keyboard.type('Bo');
    await bo.keyboard.press('Tab');
    await bo.keyboard.type('wrong\n');
    await see(bo, 'The name or the password is wrong.');
    await bo.keyboard.press('Control+a');
    await bo.keyboard.type(`${PASSWORD}\n`);
    await see(bo, 'Signed in as member');
    assert.equal(await link(bo, 'Users').count(), 0);

    await button(page, 'Actions for bo').click();
    await button(page, 'Remove').click();
    await button(dialog, 'Remove').click();
    await button(bo, 'Sign in').waitFor();
  });

  await t.test('the audit log and the Box page tell what happened', async () => {
    await link(page, 'Audit').click();
    for (const deed of ['ada set the box up', 'bo signed in', 'ada revoked a token', 'ada removed a user']) await see(page, deed);
    await link(page, 'Box').click();
    for (const text of ['0 of 5', '20 in, 10 out', 'scripted-1, reachable', 'localhost']) await see(page, text);
  });

  await t.test('a new password keeps this device, and signing out takes the drafts', async () => {
    await link(page, 'Settings').click();
    await button(page, 'Change password').click();
    await fillIn(dialog, { 'Current password': PASSWORD, 'New password': 'another one', 'The same again': 'another one' });
    await button(dialog, 'Change').click();
    await see(page, 'Your other devices are signed out');
    await link(page, 'New chat').click();
    await fillIn(page, { Message: 'private' });
    await button(page, 'Sign out').click();
    await button(page, 'Sign in').waitFor();
    assert.equal(await page.evaluate(() => localStorage.length), 0);
  });
});

test('with the model skipped, a tool runs from its form', async (t) => {
  const parameters = { id: { required: true, enum: ['a', 'b'] }, minutes: { type: 'integer', maximum: 10 }, note: {} };
  const commands = [{ name: 'valve', description: 'Open a valve', run: ['echo', 'opened', '{id}', '{minutes}', '{note}'], parameters, tags: ['ai:confirm'] }];
  const box = await startBox(t, { config: { commands } });
  const page = await (await startBrowser(t, box))(t, PHONE);
  await fillIn(page, { 'Setup code': box.setupCode, 'Your name': 'ada', Password: PASSWORD, 'The same again': PASSWORD });
  await button(page, 'Create account').tap();
  await button(page, 'Skip').tap();
  await see(page, 'There is no model yet');

  await button(page, 'Run a tool').tap();
  await page.getByRole('button', { name: 'Open a valve' }).tap();
  await field(page, 'id').selectOption('b');
  await fillIn(page, { 'minutes (optional)': '5' });
  await button(page, 'Run').tap();
  await button(page, 'Approve').tap();

  await see(page.getByLabel('Output'), /^opened b 5\s*$/);
});
