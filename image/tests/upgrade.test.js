// A card of the first release, which ./build-release makes as version 0, takes today's update.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMAGES, PASSWORD, createVm, until } from './vm.js';

const CONFIG = `
expose: {agent: {web: {http_listen: "[::]:80"}}}
commands:
  - {name: probe, description: Test, run: [scripts/probe.py], secrets: [PROBE_KEY], tags: [ai:read_only]}
  - {name: key, description: Test, run: [cat, /var/lib/bothy/ca/issuer.pem, /data/bothy/ca/issuer.pem]}
`;
const PROBE = 'import os\nprint(-len(os.environ["PROBE_KEY"]))\n';

test("a box of the first release takes today's update", async (t) => {
  const vm = await createVm(t, { version: 0, settings: 'hostname = pump\r\ntimezone = Asia/Tokyo\r\n' });
  const logIn = (user, password) => vm.api.post('/login', { user, password }, { headers: { authorization: null } });
  await vm.boot();
  await vm.setUp();
  const said = await vm.fiveTurns('before');
  await vm.ok(vm.api.post('/api/users', { name: 'ada', role: 'member', password: "ada's password" }));
  const [cookie] = (await (await logIn('ada', "ada's password")).expect(200)).headers['set-cookie'][0].split(';');
  await vm.ok(vm.api.request('PUT', '/secrets/PROBE_KEY', { json: { value: 'sixteen letters.' } }));
  await vm.ok(vm.api.request('PUT', '/api/scripts/probe.py', { body: PROBE }));
  await vm.ok(vm.api.request('PUT', '/api/config', { body: CONFIG }));
  assert.equal((await vm.runTool('/probe')).output, '-16\n');
  // That release has no watches, so this is not today's program under another number.
  await (await vm.api.get('/api/watches')).expect(404);
  const titles = async () => (await vm.api.json('sessions')).sessions.map(({ id, title }) => `${id} ${title}`).sort();
  const before = await titles();

  assert.deepEqual(await vm.upload('/api/update', join(IMAGES, 'bothy-1.update')), { status: 200, body: '{"version":"1"}' });
  await vm.reboot();
  await vm.ready();
  assert.deepEqual((await vm.api.json('/api/system')).image, { version: '1', slot: 'b', update: { version: '1', state: 'kept', cause: null } });

  await t.test('its threads are whole, and go on', async () => {
    assert.deepEqual(await titles(), before);
    await vm.assertHolds(said);
    vm.model.always('Going on.');
    assert.equal((await vm.api.say('before-1', 'And now?')).said, 'Going on.');
    assert.match(JSON.stringify(vm.model.requests.at(-1).history), /before-1\/99/);
    await vm.ssh('bothy journal verify');
  });

  await t.test('its people keep their roles, passwords and logins', async () => {
    const { users } = await vm.api.json('/api/users');
    assert.deepEqual(Object.fromEntries(users.map(({ name, role }) => [name, role])), { owner: 'owner', ada: 'member' });
    await (await vm.api.get('/api/me', { headers: { authorization: null, cookie } })).expect(200, /"ada"/);
    await (await logIn('owner', PASSWORD)).expect(200);
    await (await logIn('ada', "ada's password")).expect(200);
    await (await logIn('ada', PASSWORD)).expect(401);
  });

  await t.test('its command has its script and secret, is now confined, and can be watched', async () => {
    assert.equal((await vm.runTool('/probe')).output, '-16\n');
    await vm.assertKeyIsHidden();
    await vm.ok(vm.api.request('PUT', '/api/watches/freezer', { json: { tool: 'probe', every: '1m' } }));
    assert.equal(await until('a reading', async () => (await vm.api.json('/api/watches/freezer')).value), -16);
  });

  await t.test("it has the card's settings, and no unit has failed", async () => {
    assert.equal(await vm.ssh('uname -n; date +%Z'), 'pump\nJST\n');
    await vm.assertNoUnitFailed();
  });
});
