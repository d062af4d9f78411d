// The secrets' routes, drop links, what tools get, and redaction.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, fail, reasoning, startBox, startModel } from './support/index.js';
import { openSocket, outline } from './support/iris.js';

const VALUE = 'hunter2-"pump"/key';
const MARK = '[REDACTED-SECRET]';
const command = (name, script, more) => ({ name, description: name, run: ['sh', '-c', script.replace(/[{}]/g, '$&$&')], ...more });
const put = async (box, name, json) => (await box.api.request('PUT', `/secrets/${name}`, { json })).expect(200);
const outputOf = (turn) => turn.all('tool-output-available')[0]?.output ?? turn.all('tool-output-error')[0].errorText;

/** Fails if the state directory or the log holds any of `texts`. */
function assertNowhere(box, ...texts) {
  const files = readdirSync(box.stateDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  assert.ok(files.length > 5);
  for (const text of texts) {
    assert.ok(!box.logs.includes(text), `the log holds ${text}`);
    for (const { parentPath, name } of files) assert.ok(!readFileSync(join(parentPath, name)).includes(text), `${parentPath}/${name} holds ${text}`);
  }
}

test('secrets are stored encrypted, and released only as their flags and the agents allow', async (t) => {
  const agents = { pump: { bridge_url: 'http://127.0.0.1:9', token: 'pump-token', secrets: ['PUMP-KEY', 'HIDDEN'] } };
  const box = await startBox(t, { config: { agents } });
  assert.deepEqual(await (await put(box, 'PUMP-KEY', { value: VALUE })).json(), { ok: true, name: 'PUMP-KEY' });
  await put(box, 'HIDDEN', { value: 'first-value', proxyOnly: true });
  await put(box, 'HIDDEN', { value: 'second-value' });
  assert.equal((await box.run(['secret', 'set', 'OTHER'], { input: 'typed-value\n' })).code, 0);
  await (await box.api.request('PUT', '/secrets/X', { json: { value: '' } })).expect(400, /1 to 65536/);
  await (await box.api.request('PUT', '/secrets/X', { json: { value: 'v', proxyOnly: 'leaked-value' } })).expect(400);
  await box.restart();

  const { secrets } = await box.api.json('/secrets');
  assert.deepEqual(secrets.map(({ name, source, proxyOnly, agentReadable }) => [name, source, proxyOnly, agentReadable]), [
    ['PUMP-KEY', 'api', false, true], ['HIDDEN', 'api', true, true], ['OTHER', 'cli', false, true],
  ]);
  assert.deepEqual(await box.api.json('/secret/PUMP_KEY'), { value: VALUE });
  assert.deepEqual(await box.api.json('/secrets/OTHER'), { value: 'typed-value' });
  await (await box.api.get('/secrets/HIDDEN')).expect(403);
  const pump = box.client({ token: 'pump-token' });
  assert.deepEqual(await pump.json('/secrets/PUMP-KEY'), { value: VALUE });
  for (const [path, status] of [['/secrets/OTHER', 403], ['/secrets/HIDDEN', 403], ['/secrets', 401], ['/sessions', 401]]) await (await pump.get(path)).expect(status);
  assertNowhere(box, 'hunter2', 'second-value', 'typed-value', 'leaked-value');
  await (await box.api.delete('/secrets/PUMP_KEY')).expect(200);
  await (await box.api.delete('/secrets/PUMP_KEY')).expect(404);
});

test('a command gets only the secrets that it names, and no spelling of one is shown or kept', async (t) => {
  const model = await startModel(t);
  const secrets = ['PUMP-KEY'];
  const commands = [
    command('length', 'echo "${#PUMP_KEY} ${#OTHER}"', { secrets }),
    command('unnamed', 'echo "${#PUMP_KEY} ${#OTHER}"'),
    command('withheld', 'echo ran', { secrets: ['HIDDEN'] }),
    command('drip', 'printf "<%.7s" "$PUMP_KEY"; sleep 0.2; echo "${PUMP_KEY#???????}>"; printf %s "$PUMP_KEY" | base64', { secrets }),
    command('flood', 'head -c 32760 /dev/zero | tr "\\0" x; printf %s "$PUMP_KEY"; seq 30000', { secrets }),
    command('key', 'echo "$MODEL_KEY"'),
  ];
  const env = { ANTHROPIC_API_KEY: 'sk-from-the-environment', MODEL_KEY: 'sk-from-the-environment' };
  const box = await startBox(t, { model, env, config: { commands, harness: { env: ['MODEL_KEY'] } } });
  const run = async (name) => outputOf(await box.api.say('t', `/${name}`));
  assert.match(await run('length'), /not run: there is no secret PUMP-KEY/);
  await put(box, 'PUMP_KEY', { value: VALUE });
  await put(box, 'OTHER', { value: 'another-value' });
  await put(box, 'HIDDEN', { value: 'hidden-value', proxyOnly: true });

  assert.equal(JSON.parse(await run('length')).output, `${VALUE.length} 0\n`);
  assert.equal(JSON.parse(await run('unnamed')).output, '0 0\n');
  assert.match(await run('withheld'), /not run: .*never released/);
  const drip = await box.api.say('t', '/drip');
  assert.equal(JSON.parse(outputOf(drip)).output, `<${MARK}>\n${MARK}\n`);
  assert.equal(drip.all('data-tool-output').map(({ data }) => data.delta).join(''), `<${MARK}>\n${MARK}\n`);
  assert.match(await run('flood'), /x\[REDACTE\\n\.\.\.\[output truncated/);
  assert.equal(JSON.parse(await run('key')).output, `${MARK}\n`);

  model
    .reply(reasoning(`so ${VALUE}`), 'It is hunt', 'er2-"pump"', '/key, not hunter', call('write_file', { path: 'k', content: VALUE }))
    .reply(fail(400, `bad ${VALUE}`));
  const turn = await box.api.say('u', `the key is ${VALUE}`);
  assert.equal(model.requests[0].prompt, `the key is ${MARK}`);
  assert.deepEqual([turn.reasoned, turn.said], [`so ${MARK}`, `It is ${MARK}, not hunter`]);
  assert.match(outputOf(turn), /its arguments hold a secret/);
  assert.ok(turn.errorText.includes(MARK));
  assertNowhere(box, 'hunter2', 'sk-from', Buffer.from(VALUE).toString('base64').slice(0, 12));
});

test('an MCP server gets the secrets that it names, and its results are redacted', async (t) => {
  const server = join(import.meta.dirname, '../node_modules/@modelcontextprotocol/server-everything/dist/index.js');
  const box = await startBox(t);
  await put(box, 'PUMP-KEY', { value: VALUE });
  await put(box, 'OTHER', { value: 'another-value' });
  await box.restart({ config: { mcp_clients: [{ name: 'all', command: process.execPath, args: [server], confirm: 'never', secrets: ['PUMP-KEY'] }] } });
  await box.waitForLog(/Connected to an MCP server/);
  const environment = JSON.parse(outputOf(await box.api.say('t', '/all_get-env')));
  assert.deepEqual([environment.PUMP_KEY, environment.OTHER], [MARK, undefined]);
});

test('a drop link works once, outlasts a restart and a bad value, and tells its thread', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const stranger = box.client({ token: null });
  const open = async (json) => (await (await box.api.post('/secret-drops', json)).expect(200)).json();
  const { token, path, url, expiresAt } = await open({ name: 'PUMP-KEY', channelId: 'WEBUI-lab', ttlSeconds: 1, proxyOnly: true });
  assert.deepEqual([path, url], [`/secret-drop/${token}`, box.url + path]);
  assert.match(token, /^[\da-f]{48}$/);
  assert.ok(Date.parse(expiresAt) > Date.now() + 30_000, 'it lasts at least a minute');
  const expired = await open({ name: 'LATE' });
  const drops = JSON.parse(readFileSync(box.path('state/store/drops')));
  drops.value[1].expires = 1;
  writeFileSync(box.path('state/store/drops'), JSON.stringify(drops));
  await box.restart();

  const socket = await openSocket(t, box, { thread: 'lab' });
  await (await stranger.get(path)).expect(200, /<form method="post">/);
  for (const bad of [null, { value: '' }, { value: 'x'.repeat(65_537) }]) await (await stranger.post(path, bad)).expect(400);
  model.reply('Thanks.');
  const racing = await Promise.all([1, 2, 3].map(() => stranger.post(path, { value: VALUE, proxyOnly: false })));
  assert.deepEqual(racing.map(({ status }) => status).sort(), [200, 404, 404]);
  assert.deepEqual(outline(await socket.until('end')), ['thinking A', 'final A Thanks.', 'end']);
  assert.match(model.requests[0].prompt, /PUMP-KEY/);
  await (await box.api.get('/secrets/PUMP-KEY')).expect(403);

  const pages = [];
  for (const gone of [path, expired.path, `/secret-drop/${'0'.repeat(48)}`, '/secret-drop/x']) {
    for (const reply of [await stranger.get(gone), await stranger.post(gone, { value: 'v' })]) pages.push(await (await reply.expect(404)).text());
  }
  assert.equal(new Set(pages).size, 1);
  assertNowhere(box, 'hunter2', token);
});

test('the model asks for a secret by a link, and never sees it', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: { commands: [command('dose', 'echo "${#PUMP_KEY}"', { secrets: ['PUMP-KEY'] })] } });
  const member = await box.createToken('m', '--role', 'member');
  const socket = await openSocket(t, box, { thread: 'lab' }, { token: member });
  model.reply(call('request_secret', { name: 'ANTHROPIC_API_KEY' }), call('request_secret', { name: 'PUMP-KEY' })).reply('Use the link.');
  await socket.turn('dose');
  const [refused, asked] = model.requests[1].results;
  assert.ok(refused.isError);
  const link = new URL(JSON.parse(asked.content).link);
  assert.equal(link.origin, box.url);

  model.reply(call('dose'), call('request_secret', { name: 'PUMP-KEY' })).reply('Dosed.');
  const form = { body: `${new URLSearchParams({ value: `${VALUE}\r\n` })}`, headers: { 'content-type': 'application/x-www-form-urlencoded', origin: box.url } };
  await (await box.client({ token: null }).request('POST', link.pathname, form)).expect(200, /Stored/);
  await socket.until('end');
  const [dosed, again] = model.requests[3].results.slice(-2);
  assert.equal(JSON.parse(dosed.content).output, `${VALUE.length}\n`);
  assert.match(again.content, /only an owner may replace/);
  assert.ok(!JSON.stringify(model.requests).includes('hunter2'));
});

test('a short secret is redacted in all that comes from what is given it, and readings stay', async (t) => {
  const [model, secrets] = [await startModel(t), ['PIN']];
  const server = join(import.meta.dirname, '../node_modules/@modelcontextprotocol/server-everything/dist/index.js');
  const commands = [
    command('unlock', 'printf "pin=%.3s" "$PIN"; sleep 0.1; echo "${PIN#???} at 21.739155"', { secrets }),
    command('hang', 'sleep 60', { secrets, timeout: '200ms', cleanup: ['sh', '-c', 'echo "locked with $PIN"; exit 1'] }),
    command('count', 'echo $((739154 + 1))'),
  ];
  const box = await startBox(t, { model });
  await put(box, 'PIN', { value: '739155' });
  await box.restart({ config: { commands, mcp_clients: [{ name: 'all', command: process.execPath, args: [server], confirm: 'never', secrets }] } });
  await box.waitForLog(/Connected to an MCP server/);

  model.reply(call('hang'), call('all_get-env')).reply('Done.');
  await box.api.say('t', 'go');
  const [cleaned, environment] = model.requests[1].results.map(({ content }) => content);
  assert.ok(cleaned.includes(`locked with ${MARK}`), cleaned);
  assert.equal(JSON.parse(environment).PIN, MARK);
  assertNowhere(box, '739155');

  const turn = await box.api.say('t', '/unlock');
  assert.equal(JSON.parse(outputOf(turn)).output, `pin=${MARK} at 21.739155\n`);
  assert.equal(turn.all('data-tool-output').map(({ data }) => data.delta).join(''), `pin=${MARK} at 21.739155\n`);
  assert.equal(JSON.parse(outputOf(await box.api.say('t', '/count'))).output, '739155\n');

  model.reply(call('write_file', { path: 'lock.conf', content: `pin=${MARK}` })).reply('Done.');
  assert.match(outputOf(await box.api.say('u', 'save it')), /not run: its arguments hold a placeholder/);
});

test("no secret is replaced unasked, and a model's key is not read back", async (t) => {
  const box = await startBox(t);
  await put(box, 'SUPPLIER-KEY', { value: 'first' });
  const taken = /the secret SUPPLIER-KEY exists/;
  await (await box.api.request('PUT', '/secrets/SUPPLIER_KEY', { json: { value: 'second' } })).expect(409, taken);
  await (await box.api.request('PUT', '/secrets/SUPPLIER-KEY', { json: { value: 'second', replace: false } })).expect(409, taken);
  await (await box.api.post('/secret-drops', { name: 'SUPPLIER_KEY' })).expect(409, taken);
  assert.match((await box.run(['secret', 'set', 'SUPPLIER_KEY'], { input: 'second' })).stderr, taken);
  assert.deepEqual(await box.api.json('/secrets/SUPPLIER-KEY'), { value: 'first' });

  for (const name of ['ANTHROPIC_API_KEY', 'OPENAI-API-KEY']) {
    await put(box, name, { value: 'sk-test-only', agentReadable: true });
    for (const route of ['secrets', 'secret']) await (await box.api.get(`/${route}/${name}`)).expect(403, /cannot be read back/);
  }
  assert.equal((await box.api.json('/api/settings')).llm.has_key, true);
});

test('open links are listed, and end when withdrawn, when the secret is set, or with their maker', async (t) => {
  const box = await startBox(t);
  const stranger = box.client({ token: null });
  const open = async (name, client = box.api) => (await (await client.post('/secret-drops', { name })).expect(200)).json();
  const use = async ({ path }, value = 'late') => (await stranger.post(path, { value })).status;
  const listed = async () => (await box.api.json('/secret-drops')).drops;

  const link = await open('A');
  assert.deepEqual(await listed(), [{ id: link.id, name: 'A', by: 'owner', expiresAt: link.expiresAt }]);
  await (await box.api.delete(`/secret-drops/${link.id}`)).expect(200);
  assert.equal(await use(link), 404);

  const twins = [await open('B-1'), await open('B_1'), await open('B-1')];
  const statuses = await Promise.all(twins.map((twin, index) => use(twin, `value ${index}`)));
  assert.deepEqual(statuses.toSorted(), [200, 404, 404]);
  assert.deepEqual(await box.api.json('/secrets/B-1'), { value: `value ${statuses.indexOf(200)}` });
  const overtaken = await open('C');
  await put(box, 'C', { value: 'by the owner' });
  assert.deepEqual([await use(overtaken), await use(await open('C'), 'meant')], [404, 200]);

  const theirs = [];
  for (const name of ['ada', 'bo', 'cy']) await (await box.api.post('/api/users', { name, role: 'owner', password: 'correct horse' })).expect(201);
  for (const name of ['bo', 'cy']) theirs.push(await open(`OF_${name}`, box.client({ token: await box.createToken('t', '--user', name) })));
  assert.deepEqual((await listed()).map(({ by }) => by), ['bo', 'cy']);
  assert.equal((await box.run(['user', 'remove', 'bo'])).code, 0);
  await (await box.api.patch('/api/users/cy', { role: 'member' })).expect(200);
  assert.deepEqual([await use(theirs[0]), await use(theirs[1]), await listed()], [404, 404, []]);
});
