// Accounts, logins, tokens and the owner's API.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { call, fail, freePort, gate, PROVIDERS, sessionId, startBox, startModel, usage, waitFor } from './support/index.js';
import { startShed } from './support/shed.js';

const PASSWORD = 'correct horse';
const stranger = (box) => box.client({ token: null });
const tryLogin = (box, user, password = PASSWORD) => stranger(box).post('/login', { user, password });
const status = async (client, path = '/api/me') => (await client.get(path)).status;
const expect = async (reply, ...wanted) => (await reply).expect(...wanted);

async function withCookieOf(box, reply) {
  const [cookie] = (await expect(reply, 200)).headers['set-cookie'][0].split(';');
  return Object.assign(box.client({ token: null, headers: { cookie } }), { cookie });
}

const logIn = (box, user, password) => withCookieOf(box, tryLogin(box, user, password));

async function addUser(box, name, role) {
  await expect(box.api.post('/api/users', { name, role, password: PASSWORD }), 201);
  return logIn(box, name);
}

async function tokenOf(box, client, json) {
  const { token } = await (await expect(client.post('/api/tokens', json), 201)).json();
  return Object.assign(box.client({ token }), { token });
}

const stateFiles = (box) =>
  readdirSync(box.stateDir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

function assertNowhere(box, ...secrets) {
  const kept = stateFiles(box).map((path) => readFileSync(path, 'latin1')).join() + box.logs;
  for (const secret of secrets) assert.ok(!kept.includes(secret), `${secret} is kept in the clear`);
}

describe('accounts', { concurrency: 3 }, () => {
  test('the setup code makes one owner, who inherits what the first token did', async (t) => {
    const box = await startBox(t);
    await box.api.say('early', '/box_status');
    const code = box.setupCode;
    assert.equal((await box.restart()).setupCode, code);
    const setUp = (more) => stranger(box).post('/setup', { code, user: 'Ada', password: PASSWORD, ...more });
    assert.equal((await stranger(box).get('/api/me')).headers['x-bothy-setup'], 'needed');
    await expect(tryLogin(box, 'owner', ''), 401);
    await expect(setUp({ code: 'nope' }), 403, /wrong setup code/);
    await expect(setUp({ password: 'short' }), 400, /at least 8/);
    await expect(setUp({ user: '<b>' }), 400, /name/);

    const replies = await Promise.all([setUp({ code: ` ${code.toUpperCase()} ` }), setUp()]);

    const [won, ...others] = replies.filter((reply) => reply.status === 200);
    assert.equal(others.length, 0);
    assert.match(won.headers['set-cookie'][0], /^iris_webui_session=[\da-f]{48}; HttpOnly; Secure; SameSite=Strict/);
    const ada = await withCookieOf(box, won);
    assert.equal((await ada.json('sessions')).sessions[0].thread_id, 'early');
    assert.deepEqual((await ada.json('/api/users')).users, [{ name: 'Ada', role: 'owner' }]);
    await expect(setUp({ user: 'Eve' }), 403, /already has an owner/);
    assert.equal((await box.restart()).setupCode, undefined);
    assert.equal((await stranger(box).get('/api/me')).headers['x-bothy-setup'], undefined);
  });

  test('a login survives kill -9, and ends with logout or its time', async (t) => {
    const box = await startBox(t);
    const laptop = await addUser(box, 'ada', 'owner');
    const phone = await logIn(box, ' ADA ');
    const iris = await logIn(box, undefined);
    await box.restart();
    assert.equal((await iris.json('/api/me')).name, 'ada');
    assertNowhere(box, PASSWORD, laptop.cookie.slice(-32), box.token);

    assert.match((await expect(laptop.post('/logout'), 200)).headers['set-cookie'][0], /Max-Age=0/);
    assert.deepEqual([await status(laptop), await status(phone)], [401, 200]);

    const file = stateFiles(box).find((path) => path.includes('/logins/'));
    const stored = readFileSync(file, 'utf8');
    assert.equal(Math.round((/"expires":(\d+)/.exec(stored)[1] - Date.now()) / 86_400_000), 30);
    writeFileSync(file, stored.replaceAll(/"expires":\d+/g, `"expires":${Date.now() - 1}`));
    assert.equal(await status(phone), 401);
  });

  test('a new password needs the old one, counts in full, and signs other devices out', async (t) => {
    const box = await startBox(t);
    const [laptop, phone] = [await addUser(box, 'bo', 'viewer'), await logIn(box, 'bo')];
    const password = `${'ü'.repeat(50)}a`;
    await expect(laptop.post('/api/password', { current: 'not that one', password }), 403, /wrong password/);
    await expect(laptop.post('/api/password', { current: PASSWORD, password: 'short' }), 400);
    assert.equal(await status(phone), 200);

    const renewed = await withCookieOf(box, laptop.post('/api/password', { current: PASSWORD, password }));

    assert.deepEqual([await status(renewed), await status(phone)], [200, 401]);
    await expect(tryLogin(box, 'bo'), 401);
    await expect(tryLogin(box, 'bo', `${'ü'.repeat(50)}b`), 401);
    await expect(tryLogin(box, 'bo', password), 200);
  });

  test('guessing is slowed by address, and locks nobody else out', async (t) => {
    const box = await startBox(t);
    const ada = await addUser(box, 'ada', 'owner');

    const guesses = await Promise.all(Array.from({ length: 16 }, (_, at) => tryLogin(box, 'ada', `guess ${at}`)));

    const slowed = guesses.filter((reply) => reply.status === 429);
    assert.ok(slowed.length >= 4 && guesses.every((reply) => [401, 429].includes(reply.status)));
    assert.ok(Number(slowed[0].headers['retry-after']) >= 1);
    assert.equal(await status(ada), 200);
    const elsewhere = box.client({ token: null, localAddress: '127.0.0.2' });
    await expect(elsewhere.post('/login', { user: 'ada', password: PASSWORD }), 200);
    const { entries } = await ada.json('/api/audit');
    assert.equal(entries.find(({ action }) => action === 'login').detail, 'from 127.0.0.2');
    assert.ok(entries.some(({ action }) => action === 'login.failed'));
  });

  test('of 20 right passwords at once from one address, none is refused', async (t) => {
    const box = await startBox(t);
    await addUser(box, 'ada', 'member');
    await Promise.all(Array.from({ length: 20 }, () => expect(tryLogin(box, 'ada'), 200)));
  });

  test('a cookie works only for the box’s own pages', async (t) => {
    const listed = 'https://app.test';
    const box = await startBox(t, { config: { expose: { agent: { web: { origins: [listed] } } } } });
    const ada = await addUser(box, 'ada', 'owner');
    const write = (client, headers) => client.post('/api/markdown', { text: '' }, { headers });
    for (const origin of ['https://other.test', 'null', 'https://127.0.0.1:1', `http://${box.address}`, listed]) {
      await expect(write(ada, { origin }), 403);
    }
    await expect(write(ada, { 'sec-fetch-site': 'same-site' }), 403);
    await expect(write(ada, { origin: box.url }), 200);
    await expect(write(box.api, { origin: listed }), 200);
  });

  test('a token is shown once, never outranks its maker, and can be revoked', async (t) => {
    const box = await startBox(t);
    const bo = await addUser(box, 'bo', 'member');
    await expect(bo.post('/api/tokens', { name: 'up', role: 'owner' }), 403);
    const script = await tokenOf(box, bo, { name: 'a/b ü' });
    const reader = await tokenOf(box, bo, { name: 'reader', role: 'viewer' });
    await expect(bo.post('/api/tokens', { name: 'reader' }), 400, /exists/);
    const listed = await bo.json('/api/tokens');
    assert.deepEqual(listed.tokens.map(({ name, role }) => [name, role]), [['a/b ü', 'member'], ['reader', 'viewer']]);
    assert.ok(!JSON.stringify(listed).includes(script.token));
    assertNowhere(box, script.token);
    assert.equal((await box.api.json('/api/tokens')).tokens.length, 3);

    const path = `/api/tokens/${encodeURIComponent('a/b ü')}`;
    await expect(reader.delete(path), 403);
    await expect(bo.delete('/api/tokens/test'), 404);
    await expect(bo.delete('/api/tokens/test?user=owner'), 403);
    await expect(box.api.patch('/api/users/bo', { role: 'viewer' }), 200);
    assert.equal((await script.json('/api/me')).role, 'viewer');
    await expect(box.api.delete(`${path}?user=bo`), 204);
    assert.deepEqual([await status(script), await status(reader)], [401, 200]);
  });

  test('`bothy user` recovers a running box, and the last owner stays', async (t) => {
    const box = await startBox(t);
    const user = (args, password = PASSWORD) => box.run(['user', ...args.split(' ')], { env: { BOTHY_PASSWORD: password } });
    assert.equal((await user('setup-code')).stdout, `${box.setupCode}\n`);
    await user('add ada --role owner');
    await user('add bo --role Member');
    assert.match((await user('add BO --role viewer')).stderr, /exists/);
    assert.equal((await user('list')).stdout, 'ada\towner\nbo\tmember\n');
    const [ada, bo] = [await logIn(box, 'ada'), await logIn(box, 'bo')];
    await bo.say('mine', '/box_status');

    await user('passwd', 'a new password');
    assert.equal(await status(ada), 401);
    await logIn(box, 'ada', 'a new password');
    for (const args of ['remove ada', 'role ada member']) assert.match((await user(args)).stderr, /only owner/);
    await expect(box.api.delete('/api/users/ada'), 400, /only owner/);

    await user('remove bo');
    assert.equal(await status(bo), 401);
    const namesake = await addUser(box, 'bo', 'member');
    assert.deepEqual((await namesake.json('sessions')).sessions, []);
  });

  test('revoking ends open streams; only removing the user ends the turn too', async (t) => {
    const model = await startModel(t);
    const box = await startBox(t, { model });
    const hold = gate();
    model.always('so far', hold, ' and secret');
    const bo = await addUser(box, 'bo', 'member');
    const ways = [
      [await logIn(box, 'bo'), (client) => client.post('/logout')],
      [await tokenOf(box, bo, { name: 'api' }), () => bo.delete('/api/tokens/api')],
      [await tokenOf(box, bo, { name: 'cli' }), () => box.run(['token', 'revoke', 'cli'])],
      [bo, () => box.api.patch('/api/users/bo', { password: PASSWORD })],
      [await addUser(box, 'cy', 'member'), () => box.api.delete('/api/users/cy')],
    ];
    for (const [at, [client, revoke]] of ways.entries()) {
      const turn = await client.turn(`thread-${at}`, 'go');
      await turn.until('text-delta');
      await revoke(client);
      await turn.finished().catch((error) => assert.doesNotMatch(error.message, /gave up/));
      assert.equal(turn.said, 'so far');
    }
    await waitFor('four turns', async () => (await box.api.json('/api/box')).slots_busy === 4);
    hold.open();
    await waitFor('no turns', async () => (await box.api.json('/api/box')).slots_busy === 0);
    assert.equal((await (await logIn(box, 'bo')).replay('thread-0')).said, 'so far and secret');
  });
});

describe('the owner’s API', { concurrency: 3 }, () => {
  const change = async (box, json) => (await expect(box.api.patch('/api/settings', json), 200)).json();

  test('settings apply with no restart and survive one; a key stays with its server', async (t) => {
    const [first, second] = [await startModel(t), await startModel(t)];
    const box = await startBox(t);
    const key = 'sk-only-for-the-first';
    const llm = { provider: 'openai', base_url: first.url, model: first.name, key };
    const saved = await change(box, { llm, system_prompt: 'Mind the pump.', builtins: ['box_status'] });
    assert.ok(saved.llm.has_key && !JSON.stringify(saved).includes(key));
    for (const model of [first, second]) model.always('hello');
    await box.api.say('a', 'hi');
    await (await box.restart()).api.say('b', 'hi');
    assert.equal(first.requests.length, 2);
    for (const { headers, system, tools } of first.requests) {
      assert.equal(headers.authorization, `Bearer ${key}`);
      assert.match(system, /Mind the pump/);
      assert.ok(tools.includes('box_status') && !tools.includes('read_file'));
    }
    assertNowhere(box, key);

    for (const bad of [{ llm: { base_url: 'pump' } }, { llm: { provider: 'x' } }, { builtins: ['x'] }, { llm: { key: 'a b' } }, { x: 1 }]) {
      await expect(box.api.patch('/api/settings', bad), 400);
    }
    assert.deepEqual(await box.api.json('/api/settings'), saved);

    for (const detour of [{}, { provider: 'anthropic' }]) {
      await change(box, { llm });
      await change(box, { llm: detour });
      await change(box, { llm: { provider: 'openai', base_url: second.url } });
      await box.api.say('c', 'hi');
      assert.equal(second.requests.at(-1).headers.authorization, undefined);
    }
  });

  test('what the file, a flag or the environment sets is locked', async (t) => {
    const model = await startModel(t);
    const box = await startBox(t, { model, config: { system_prompt: 'From the file' }, env: { ANTHROPIC_API_KEY: 'sk-env' } });
    const { locked } = await box.api.json('/api/settings');
    assert.deepEqual(locked, ['llm.provider', 'llm.model', 'llm.base_url', 'system_prompt', 'llm.key']);
    for (const json of [{ system_prompt: 'x' }, { llm: { model: 'x' } }, { llm: { key: 'x' } }]) {
      await expect(box.api.patch('/api/settings', json), 409, /is set by/);
    }
    assert.equal((await change(box, { llm: { model: model.name, context_tokens: 9000 } })).llm.context_tokens, 9000);
  });

  for (const provider of PROVIDERS) {
    test(`the model test lists, calls a tool, finds the window and explains failures (${provider})`, async (t) => {
      const model = await startModel(t, { contextTokens: 32_768 });
      const box = await startBox(t);
      const trial = async (more) =>
        (await expect(box.api.post('/api/model/test', { provider, base_url: model.url, model: model.name, ...more }), 200)).json();
      const failures = ({ steps }) => steps.filter(({ ok }) => !ok).map(({ detail }) => detail).join();

      assert.deepEqual((await trial({ model: null })).models, [model.name]);
      model.reply(call('report_ready')).reply('I would rather talk.').reply(fail(401, 'bad key'));
      const good = await trial();
      assert.deepEqual([good.steps.length, failures(good), good.context_tokens], [3, '', 32_768]);
      assert.match(failures(await trial()), /did not call the test tool/);
      assert.match(failures(await trial()), /bad key/);
      assert.match(failures(await trial({ base_url: `http://127.0.0.1:${await freePort()}` })), /localhost here means the box/);
      assert.equal((await box.api.json('/api/settings')).llm.model, null);
    });
  }

  test('the status and /metrics agree, and the audit log says who did what', async (t) => {
    const { model, box } = await startShed(t);
    const bo = await addUser(box, 'bo', 'member');
    const hold = gate();
    model.reply(usage(100, 7), call('valve', { label: 'b' }, { id: 'c1' })).reply(usage(200, 3), 'done', hold);
    await bo.say('t', 'open it');
    const turn = await bo.post('vercel', { id: 't', fiskAnswer: { toolUseId: 'c1', kind: 'approve', approval: 'once' } });
    await hold.reached();
    assert.deepEqual((await box.api.json('/api/box')).running, [{ session: sessionId('t'), user: 'bo' }]);
    const viewer = await addUser(box, 'cy', 'viewer');
    assert.deepEqual((await viewer.json('/api/box')).running, []);
    hold.open();
    await turn.finished();

    const state = await bo.json('/api/box');
    assert.deepEqual([state.since_start.input_tokens, state.since_start.output_tokens, state.model.reachable], [300, 10, true]);
    assert.ok(state.certificate.names.includes('localhost') && state.history.at(-1).rss_bytes > 0);
    const lines = (await (await expect(bo.get('/metrics'), 200)).text()).trimEnd().split('\n');
    for (const line of lines) assert.match(line, /^(# (HELP|TYPE) bothy_\w+ .+|bothy_\w+(\{.+\})? [\d.]+)$/);
    for (const line of ['input_tokens_total 300', 'tool_runs_total 1', 'slots 5', 'slots_busy 0', 'model_reachable 1']) {
      assert.ok(lines.includes(`bothy_${line}`), line);
    }

    await change(box, { system_prompt: 'Be brief' });
    const { entries } = await box.api.json('/api/audit');
    const deeds = entries.map(({ who, action }) => `${who} ${action}`).reverse().slice(1);
    assert.deepEqual(deeds, ['owner user.add', 'bo login', 'bo approval.once', 'bo tool.run', 'bo tool.end', 'owner user.add', 'cy login', 'owner settings']);
    assert.match(entries.find(({ action }) => action === 'tool.run').detail, /valve b$/);
    assert.deepEqual((await box.api.json(`/api/audit?limit=2&before=${entries[1].seq}`)).entries, entries.slice(2, 4));
  });
});

test('a name in any script is taken, and is the same name however a keyboard types it', async (t) => {
  const box = await startBox(t);
  for (const [name, typed] of [['प्रिया शर्मा', 'प्रिया शर्मा '], ['Zoë O’Neil', "zoe\u0308 o'neil"]]) {
    await addUser(box, name, 'member');
    assert.equal((await (await logIn(box, typed)).json('/api/me')).name, name);
    await expect(box.api.post('/api/users', { name: typed, role: 'member', password: PASSWORD }), 400, /exists/);
    await expect(box.api.delete(`/api/users/${encodeURIComponent(name)}`), 204);
  }
});

test('a token whose name no path can hold is revoked by a query', async (t) => {
  const box = await startBox(t);
  for (const name of ['..', '.', 'a/b?c']) {
    const client = await tokenOf(box, box.api, { name });
    const url = `${box.url}/api/tokens?${new URLSearchParams({ name })}`;
    assert.equal((await box.fetch(url, { method: 'DELETE', headers: { authorization: `Bearer ${box.token}` } })).status, 204);
    assert.equal(await status(client), 401);
  }
});
