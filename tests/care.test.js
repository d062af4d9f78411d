// What an owner does with no SSH: editing the YAML, uploading scripts, restarting, backup and restore.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { createBox, gate, startBox, startModel, waitFor } from './support/index.js';

const PASSPHRASE = 'größer als zehn';
const env = { BOTHY_PASSPHRASE: PASSPHRASE };
const yamlFor = (name, run) => `commands:\n  - {name: ${name}, description: Test, run: ${JSON.stringify(run)}}\n`;
const put = (box, path, body) => box.api.request('PUT', path, { body });
const answer = async (request, status = 200) => (await (await request).expect(status)).json();

async function outputOf(box, tool) {
  const turn = await box.api.say(`thread-${randomBytes(4).toString('hex')}`, `/${tool}`);
  return JSON.parse(turn.all('tool-output-available')[0].output).output;
}

/** Runs `cause`, and follows the server to its next start. */
async function followRestart(box, cause) {
  const before = box.logs.length;
  const outcome = await cause();
  const [, address] = await waitFor('the next banner', () => /Listen: https:\/\/(\S+)\n/.exec(box.logs.slice(before)));
  box.api.close();
  box.attach(address);
  return outcome;
}

test('an edited configuration is checked, and a bad one changes nothing', async (t) => {
  const box = await startBox(t, { config: yamlFor('greet', ['echo', 'old']) });
  const opened = await box.api.json('/api/config');
  assert.equal(opened.text, yamlFor('greet', ['echo', 'old']));

  const text = `\ufeff${yamlFor('greet', ['echo', 'new'])}`.replaceAll('\n', '\r\n');
  const saved = await answer(put(box, `/api/config?revision=${opened.revision}`, text));
  assert.deepEqual([saved.restart_needed, saved.tools[0]], [[], 'greet']);
  assert.equal(await outputOf(box, 'greet'), 'new\n');

  const other = await startBox(t);
  writeFileSync(box.path('junk.pem'), 'junk');
  for (const [bad, cause] of [
    ['\ncomands: []', /agent.yaml:2: .*commands/],
    [yamlFor('box_status', ['true']), /taken by another tool/],
    [Buffer.from('\ufeffcommands: []', 'utf16le'), /UTF-8/],
    [`expose: {agent: {web: {http_listen: "${other.address}"}}}`, /cannot listen on/],
    ['tls: {cert_file: junk.pem, key_file: junk.pem}', /junk.pem/],
  ]) {
    await (await put(box, '/api/config', bad)).expect(400, cause);
  }
  await (await put(box, `/api/config?revision=${opened.revision}`, '')).expect(409, /has changed since/);
  assert.equal(readFileSync(box.path('agent.yaml'), 'utf8'), text);
  assert.equal(await outputOf(box, 'greet'), 'new\n');
});

test('keys that only a start reads wait for a restart, which lets a turn finish', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const saved = await answer(put(box, '/api/config', 'tls: {names: [pump.lan]}'));
  assert.deepEqual(saved.restart_needed, ['tls.names']);
  const asPump = () => box.api.get('/health', { headers: { host: 'pump.lan' } });
  await (await asPump()).expect(403);

  const held = gate();
  model.reply('Before ', held, 'and after.');
  const turn = await box.api.turn('thread', 'go');
  await turn.until('text-delta');
  await followRestart(box, async () => {
    await answer(box.api.post('/api/system/restart'));
    held.open();
    assert.equal((await turn.finished()).said, 'Before and after.');
  });
  await (await asPump()).expect(200);
  assert.deepEqual((await box.api.json('/api/config')).restart_needed, []);
});

test('a script saved on Windows runs, and other files stay as they are', async (t) => {
  const box = await startBox(t, { config: yamlFor('weigh', ['scripts/weigh.sh']) });
  assert.match((await box.api.json('/api/config')).warnings.join(), /weigh.sh, which is missing/);

  for (const start of ['#!/bin/sh\r\n', '\ufeff#!/bin/sh\r\n', '\ufeff', '']) {
    const saved = await answer(put(box, '/api/scripts/weigh.sh', `${start}if true; then\r\n  echo "5 µg"\r\nfi\r\n`));
    assert.equal(saved.run, 'scripts/weigh.sh');
    assert.equal(await outputOf(box, 'weigh'), '5 µg\n');
  }
  assert.deepEqual((await box.api.json('/api/config')).warnings, []);
  assert.match((await answer(put(box, '/api/scripts/other', '#!/usr/bin/env matlab-2\r\n'))).notes[0], /will not run.*matlab-2/);
  await (await put(box, '/api/scripts/wide.py', Buffer.from('\ufeffprint(1)', 'utf16le'))).expect(400, /UTF-8/);
  for (const name of ['..%2Fagent.yaml', '.hidden', '-rf']) await (await put(box, `/api/scripts/${name}`, 'x')).expect(400, /a script's name/);

  const table = Buffer.concat([Buffer.from('a,b\r\n'), randomBytes(200_000)]);
  await answer(put(box, '/api/scripts/table.csv', table));
  const fetched = await box.fetch(`${box.url}/api/scripts/table.csv`, { headers: { authorization: `Bearer ${box.token}` } });
  assert.deepEqual(Buffer.from(await fetched.arrayBuffer()), table);
  await (await box.api.delete('/api/scripts/other')).expect(204);
  await (await box.api.delete('/api/scripts/other')).expect(404);
  assert.deepEqual((await box.api.json('/api/scripts')).scripts.map(({ name }) => name), ['table.csv', 'weigh.sh']);
});

test('a script whose first line is from another machine runs, as the page names it, whatever root_directory is', async (t) => {
  const config = `root_directory: data\n${yamlFor('weigh', ['scripts/weigh.py'])}`;
  const box = await startBox(t, { config, files: { 'data/readme': '' } });

  for (const line of ['/usr/bin/env python', ' python3', '/usr/bin/env python3 -u', '/home/al/venv/bin/python', 'C:\\Python312\\python.exe']) {
    const saved = await answer(put(box, '/api/scripts/weigh.py', `#!${line}\r\nprint(5)\r\n`));
    assert.deepEqual([saved.run, await outputOf(box, 'weigh')], ['scripts/weigh.py', '5\n'], line);
  }
});

test('a backup taken during a turn gives another box the same threads, accounts, secrets and CA', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  await answer(box.api.post('/setup', { code: box.setupCode, user: 'ada', password: 'a good password' }));
  assert.equal((await box.run(['secret', 'set', 'PUMP_TOKEN'], { input: 'the secret value\n' })).code, 0);
  const held = gate();
  model.reply('A finished answer.').reply('Half', held);
  await box.api.say('done', 'first prompt');
  await (await box.api.turn('running', 'second prompt')).until('text-delta');

  const headers = { authorization: `Bearer ${box.token}` };
  const download = await box.fetch(`${box.url}/api/backup`, { method: 'POST', headers, body: JSON.stringify({ passphrase: PASSPHRASE }) });
  assert.match(download.headers.get('content-disposition'), /attachment; filename="bothy-[\d-]{10}.backup"/);
  const archive = Buffer.from(await download.arrayBuffer());
  assert.doesNotMatch(archive.toString('latin1'), /first prompt|PRIVATE KEY|journal/);
  held.open();

  const fresh = await startBox(t, { model });
  const restore = (body, passphrase) => fresh.api.request('POST', '/api/restore', { body, headers: { 'bothy-passphrase': encodeURIComponent(passphrase) } });
  await (await restore(archive, 'another passphrase')).expect(400, /passphrase is wrong/);
  assert.deepEqual(await followRestart(fresh, () => answer(restore(archive, PASSPHRASE))), { warnings: [] });

  assert.equal(fresh.root, box.root);
  await (await fresh.api.get('sessions')).expect(401);
  fresh.token = box.token;
  await answer(fresh.api.post('/login', { user: 'ada', password: 'a good password' }));
  assert.equal((await fresh.api.replay('done')).said, 'A finished answer.');
  assert.match((await fresh.api.replay('running')).events.map((event) => JSON.stringify(event)).join(), /second prompt/);
  assert.deepEqual((await fresh.api.json('sessions')).sessions.map(({ running }) => running), [false, false]);
  assert.deepEqual(readFileSync(`${fresh.stateDir}/secrets.key`), readFileSync(`${box.stateDir}/secrets.key`));
  assert.match((await fresh.run(['secret', 'list'])).stdout, /PUMP_TOKEN/);
  assert.equal((await fresh.run(['journal', 'verify'])).code, 0);
  assert.equal(model.requests.length, 2, 'a restore calls no model');
});

test('the commands refuse a bad backup untouched, and keep what a good one replaces', async (t) => {
  const box = await startBox(t);
  await box.api.say('kept', '/box_status');
  mkdirSync(`${box.stateDir}/scripts`);
  writeFileSync(`${box.stateDir}/scripts/large`, randomBytes(300_000), { mode: 0o700 });
  writeFileSync(`${box.stateDir}/agent.yaml`, 'tls: {cert_file: /nowhere.pem, key_file: /nowhere.pem}');
  assert.match((await box.run(['backup', 'x'], { env: { BOTHY_PASSPHRASE: 'short' } })).stderr, /at least 10 characters/);
  assert.equal((await box.run(['backup', 'good'], { env })).code, 0);
  assert.match((await box.run(['restore', 'good'], { env })).stderr, /a running bothy is using/);
  await box.api.say('later', '/box_status');
  await box.stop();

  const good = readFileSync(box.path('good'));
  const before = readdirSync(box.stateDir);
  for (const [bytes, cause] of [
    [good.subarray(0, -1), /damaged or cut off/],
    [Buffer.concat([good.subarray(0, 150_000), Buffer.from([~good[150_000]]), good.subarray(150_001)]), /damaged or cut off/],
    [Buffer.from('bothy backup 2 00\n'), /from a newer bothy/],
    [Buffer.alloc(0), /not a bothy backup/],
  ]) {
    writeFileSync(box.path('bad'), bytes);
    const { code, stderr } = await box.run(['restore', 'bad'], { env });
    assert.equal(code, 1);
    assert.match(stderr, cause);
    assert.deepEqual(readdirSync(box.stateDir), before);
  }

  const restored = await box.run(['restore', '-'], { env, input: good });
  assert.match(restored.stderr, /kept as agent.rejected.yaml.*nowhere.pem[^]*Restored/);
  assert.equal(statSync(`${box.stateDir}/scripts/large`).mode & 0o777, 0o700);
  await box.start();
  assert.deepEqual((await box.api.json('sessions')).sessions.map((row) => row.thread_id), ['kept']);
  assert.equal((await box.run(['journal', 'verify'])).code, 0);
  assert.equal(readdirSync(`${box.stateDir}/before-restore/journal/logs`, { recursive: true }).filter((name) => name.endsWith('.log')).length, 2);

  await t.test('a start finishes a restore that a power cut stopped half way', async (t) => {
    const cut = await startBox(t);
    await cut.stop();
    assert.equal((await cut.run(['restore', '-', '--stage-only'], { env, input: good })).code, 0);
    mkdirSync(`${cut.stateDir}/.restore-checked/before-restore`);
    renameSync(`${cut.stateDir}/store`, `${cut.stateDir}/.restore-checked/before-restore/store`);
    cut.token = box.token;
    await cut.start();
    assert.equal(cut.root, box.root);
    assert.equal((await cut.api.json('sessions')).sessions.length, 1);
    assert.ok(existsSync(`${cut.stateDir}/before-restore/store/accounts`));
  });
});

test('a backup of a folder that bothy never used is an error', async (t) => {
  const box = createBox(t);
  assert.match((await box.run(['backup', 'x'], { env })).stderr, /holds nothing of bothy's/);
  assert.ok(!existsSync(box.path('x')));
});
