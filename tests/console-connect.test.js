// The Connect page: what it says to paste works, and its token's runs wait for the person.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, button, field, fillIn, see, startBrowser } from './support/browser.js';
import { connect, textOf } from './support/mcp.js';
import { startRig } from './support/rig.js';

test('connecting an assistant', async (t) => {
  const box = await startRig(t);
  await addUser(box, 'ada', 'member');
  await addUser(box, 'vi', 'viewer');
  const open = await startBrowser(t, box);
  const page = await open(t, { user: 'ada', path: '/#/settings/connect' });
  const snippetFor = async (assistant) => (await field(page, 'Assistant').selectOption(assistant), page.locator('.snippet code').textContent());
  await button(page, 'New token').click();
  await fillIn(page.getByRole('dialog'), { Name: '<b>laptop' });
  await button(page.getByRole('dialog'), 'Create').click();
  await see(page, /Copy it now/);

  const [, url, token] = /"(\S+\/mcp)" --header "Authorization: Bearer (\w+)"$/.exec(await snippetFor('Claude Code'));
  const overHttp = { url, headers: { Authorization: `Bearer ${token}` } };
  assert.deepEqual(JSON.parse(await snippetFor('Cursor')).mcpServers.bothy, overHttp);
  assert.deepEqual(JSON.parse(await snippetFor('VS Code')).servers.bothy, { type: 'http', ...overHttp });
  await snippetFor('Claude Desktop');
  await field(page, 'The file on that computer').fill(`"${box.stateDir}/ca/root.crt"`);
  const { args, env } = JSON.parse(await snippetFor('Claude Desktop')).mcpServers.bothy;
  const { stdout } = await box.run(args, { env, input: '{"jsonrpc":"2.0","id":1,"method":"ping"}\n' });
  assert.deepEqual(JSON.parse(stdout).result, {});

  const venting = (await connect(t, box, token)).call('vent');
  await see(page, /ada’s assistant “<b>laptop”/);
  await button(page, 'Approve vent').click();
  assert.equal(textOf(await venting), 'hiss\n');
  await page.getByRole('link', { name: 'Account' }).click();
  await see(page, /and approves nothing/);
  await page.getByRole('link', { name: 'Connect' }).click();
  await see(page, /YOUR_TOKEN/);

  const viewer = await open(t, { user: 'vi', path: '/#/settings/connect' });
  await button(viewer, 'New token').click();
  assert.deepEqual(await field(viewer, 'It may').locator('option').allTextContents(), ['Only read']);
});
