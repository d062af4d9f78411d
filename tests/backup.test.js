// Backup and restore, by an ordinary user: root would not notice a read-only folder.

import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, chmodSync, existsSync, mkdirSync, readFileSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { test } from 'node:test';
import { BINARY, PROTOCOLS, RUNNER, atEnd, createBox, followRestart, gate, isRunning, sessionId, startBox, startModel, waitFor, withDeadline } from './support/index.js';
import { openSession, openSocket } from './support/iris.js';

const PASSPHRASE = 'größer als zehn';
const env = { BOTHY_PASSPHRASE: PASSPHRASE };
/** It owns the test's files, and has no privilege over them. */
const runner = ['unshare', '--user', '--map-user=1000', '--map-group=1000', ...RUNNER];
const start = (t, options) => startBox(t, { runner, ...options });

const answer = async (request, status = 200) => (await (await request).expect(status)).json();
const restore = (client, body, passphrase = PASSPHRASE) => client.request('POST', '/api/restore', { body, headers: { 'bothy-passphrase': encodeURIComponent(passphrase) } });
const download = async (box) => (await (await box.api.post('/api/backup', { passphrase: PASSPHRASE })).expect(200)).bytes();
const threads = async (box) => (await box.api.json('sessions')).sessions.map((row) => row.thread_id);
const leftovers = (box) => readdirSync(box.stateDir).filter((name) => name.startsWith('.restore'));
const text = (box, name) => readFileSync(box.path(name), 'utf8');
const outputOf = async (box, tool) => JSON.parse((await box.api.say(`t-${randomBytes(4).toString('hex')}`, `/${tool}`)).all('tool-output-available')[0].output).output;

function write(box, name, content) {
  mkdirSync(dirname(box.path(name)), { recursive: true });
  writeFileSync(box.path(name), content);
}

async function succeed(box, ...args) {
  const { code, stderr } = await box.run(args, { env });
  assert.equal(code, 0, stderr);
  return stderr;
}

/** Restores through the console's route, and gives the warnings. */
async function restoreInto(box, from, archive) {
  const { warnings } = await followRestart(box, () => answer(restore(box.api, archive)));
  box.token = from.token;
  return warnings;
}

test('a backup taken during a turn gives another box the same threads, accounts, secrets and CA', async (t) => {
  const model = await startModel(t);
  const box = await start(t, { model });
  await answer(box.api.post('/setup', { code: box.setupCode, user: 'ada', password: 'a good password' }));
  assert.equal((await box.run(['secret', 'set', 'PUMP_TOKEN'], { input: 'the secret value\n' })).code, 0);
  const held = gate();
  model.reply('A finished answer.').reply('Half', held);
  await box.api.say('done', 'first prompt');
  await (await box.api.turn('running', 'second prompt')).until('text-delta');

  const reply = await box.api.post('/api/backup', { passphrase: PASSPHRASE });
  assert.match(reply.headers['content-disposition'], /attachment; filename="bothy-[\d-]{10}.backup"/);
  const archive = await reply.bytes();
  assert.doesNotMatch(archive.toString('latin1'), /first prompt|PRIVATE KEY|journal/);
  held.open();

  const fresh = await start(t, { model });
  await (await restore(fresh.api, archive, 'another passphrase')).expect(400, /passphrase is wrong/);
  assert.deepEqual(await followRestart(fresh, () => answer(restore(fresh.api, archive))), { warnings: [] });

  assert.equal(fresh.root, box.root);
  await (await fresh.api.get('sessions')).expect(401);
  fresh.token = box.token;
  await answer(fresh.api.post('/login', { user: 'ada', password: 'a good password' }));
  assert.equal((await fresh.api.replay('done')).said, 'A finished answer.');
  assert.match((await fresh.api.replay('running')).events.map((event) => JSON.stringify(event)).join(), /second prompt/);
  assert.deepEqual((await fresh.api.json('sessions')).sessions.map(({ running }) => running), [false, false]);
  assert.deepEqual(await fresh.api.json('/secrets/PUMP_TOKEN'), { value: 'the secret value' });
  assert.ok((await fresh.api.json('/api/audit')).entries.some(({ action }) => action === 'restore'));
  await succeed(fresh, 'journal', 'verify');
  assert.equal(model.requests.length, 2, 'a restore calls no model');
});

test('stock age and tar open a backup', async (t) => {
  const box = await start(t, { config: 'description: The shed\n', files: { 'scripts/weigh.sh': 'echo 5' } });
  await box.api.say('t', '/write_file {"path":"größe.csv","content":"1,2"}');
  await succeed(box, 'backup', 'lab.backup');
  const [, workFactor] = /^age-encryption.org\/v1\n-> scrypt \S+ (\d+)\n/.exec(text(box, 'lab.backup'));
  assert.ok(2 ** workFactor <= 128 * 1024, 'scrypt takes at most 128 MiB');

  // age asks for a passphrase only on a terminal.
  const age = spawn('script', ['-qec', 'age -d -o lab.tar lab.backup', '/dev/null'], { cwd: box.folder });
  atEnd(t, () => age.kill('SIGKILL'));
  await withDeadline("age's question", once(age.stdout, 'data'));
  age.stdin.write(`${PASSPHRASE}\n`);
  assert.deepEqual(await withDeadline('age to end', once(age, 'exit')), [0, null]);
  mkdirSync(box.path('out'));
  execFileSync('tar', ['-xf', 'lab.tar', '-C', 'out'], { cwd: box.folder });

  const [account] = readdirSync(box.path('out/threads'));
  assert.equal(text(box, `out/threads/${account}/${sessionId('t')}/größe.csv`), '1,2');
  assert.match(text(box, `out/journal/logs/${account}/${sessionId('t')}.log`), /write_file/);
  assert.deepEqual(['agent.yaml', 'scripts/weigh.sh'].map((name) => text(box, `out/bothy-config/${name}`)), ['description: The shed\n', 'echo 5']);
});

test('folders that a tool has locked are backed up, restored again and again, and deleted', async (t) => {
  const script = 'mkdir -p run1/deep shut; echo 1 > run1/deep/raw.csv; echo 2 > shut/a; chmod 0 shut/a shut; chmod -R a-w run1 .; touch run1/x 2>/dev/null || echo locked';
  const box = await start(t, { config: { commands: [{ name: 'archive', run: ['sh', '-c', `(${script}) 2>/dev/null`] }] } });
  const turn = await box.api.say('t', '/archive');
  assert.match(turn.all('tool-output-available')[0].output, /locked/, 'the tool is no root');
  const archive = await download(box);
  for (let round = 0; round < 3; round++) assert.deepEqual(await restoreInto(box, box, archive), []);

  const folder = `state/threads/${readdirSync(box.path('state/threads'))[0]}/${sessionId('t')}`;
  assert.deepEqual([text(box, `${folder}/run1/deep/raw.csv`), text(box, `${folder}/shut/a`)], ['1\n', '2\n']);
  assert.equal(statSync(box.path(`${folder}/run1/deep`)).mode & 0o222, 0);
  assert.deepEqual(leftovers(box), []);
  await (await box.api.delete(`sessions/${sessionId('t')}`)).expect(204);
  assert.ok(!existsSync(box.path(folder)));
});

const LAYOUTS = { beside: 'agent.yaml', within: 'state/agent.yaml' };
const LAB = `identity: shed
commands:
  - {name: weigh, run: [scripts/weigh.sh]}
  - {name: ph, run: [sh, bin/ph.sh], directory: .}
`;

for (const [from, source] of Object.entries(LAYOUTS)) {
  test(`a box with its YAML ${from} the state comes back in either layout, and what it replaces is kept`, async (t) => {
    const home = (yaml, name) => yaml.replace('agent.yaml', name);
    const files = { [home(source, 'scripts/weigh.sh')]: '#!/bin/sh\necho 5 g', [home(source, 'bin/ph.sh')]: 'echo 7.1' };
    const box = await start(t, { config: LAB, configFile: source, files });
    await box.api.say('kept', '/weigh');
    const archive = await download(box);

    for (const target of Object.values(LAYOUTS)) {
      const own = { [home(target, 'scripts/weigh.sh')]: 'mine', [home(target, 'scripts/other.sh')]: 'untouched' };
      const fresh = await start(t, { config: 'description: Mine\n', configFile: target, files: own });
      assert.deepEqual(await restoreInto(fresh, box, archive), []);
      assert.deepEqual([await threads(fresh), text(fresh, target)], [['kept'], LAB]);
      assert.deepEqual([await outputOf(fresh, 'weigh'), await outputOf(fresh, 'ph')], ['5 g\n', '7.1\n']);
      const kept = readdirSync(dirname(fresh.path(target))).find((name) => name.startsWith('before-restore'));
      const old = [`${kept}/agent.yaml`, `${kept}/scripts/weigh.sh`, 'scripts/other.sh'].map((name) => text(fresh, home(target, name)));
      assert.deepEqual(old, ['description: Mine\n', 'mine', 'untouched']);
    }
  });
}

test('the commands find the YAML with no --config, from any folder and on a new machine', async (t) => {
  const bare = (box, cwd, ...args) => {
    const { status, stderr } = spawnSync(runner[0], [...runner.slice(1), BINARY, ...args, '--state-dir', box.stateDir], { cwd, env: { PATH: process.env.PATH, ...env } });
    assert.equal(status, 0, String(stderr));
  };
  const box = await start(t, { config: LAB, files: { 'scripts/weigh.sh': '#!/bin/sh\necho 5 g', 'elsewhere/agent.yaml': 'identity: other' } });
  bare(box, box.path('elsewhere'), 'backup', box.path('lab.backup'));

  const fresh = Object.assign(createBox(t, { runner, config: null }), { token: box.token });
  bare(fresh, fresh.folder, 'restore', box.path('lab.backup'));
  await fresh.start();
  assert.deepEqual([fresh.identity, await outputOf(fresh, 'weigh')], ['shed', '5 g\n']);
});

test("new folders of the state are backed up as they grow, and what is owed to this box's equipment stays with it", async (t) => {
  const box = await start(t);
  const readings = randomBytes(1_000_000);
  for (const [name, content] of [['series/freezer/0', readings], ['lab/alarms', 'raised'], ['runs/note', 'theirs'], ['cleanups/note', 'theirs']]) write(box, `state/${name}`, content);
  const growing = setInterval(() => appendFileSync(box.path('state/series/freezer/0'), 'more'), 2);
  const archive = await download(box).finally(() => clearInterval(growing));
  writeFileSync(box.path('lab.backup'), archive);

  const fresh = createBox(t, { runner });
  write(fresh, 'state/runs/mine', 'mine');
  await succeed(fresh, 'restore', box.path('lab.backup'));
  const restored = readFileSync(fresh.path('state/series/freezer/0'));
  assert.ok(restored.length > readings.length && restored.equals(readFileSync(box.path('state/series/freezer/0')).subarray(0, restored.length)));
  assert.deepEqual([text(fresh, 'state/lab/alarms'), readdirSync(fresh.path('state/runs'))], ['raised', ['mine']]);
  assert.ok(!existsSync(fresh.path('state/cleanups')));
});

test('a restore that is given up changes nothing, then or at a later start', async (t) => {
  const box = await start(t);
  write(box, 'state/large', randomBytes(400_000));
  const archive = await download(box);
  await box.api.say('newer', '/box_status');
  /** Sends the start of the backup, and returns once it is being unpacked. */
  async function begin(client, bytes) {
    const body = (async function* () {
      yield archive.subarray(0, bytes);
      await new Promise(() => {});
    })();
    restore(client, body).catch(() => {});
    await waitFor('the unpacking', () => leftovers(box).length > 0);
  }

  for (const protocol of PROTOCOLS) {
    await t.test(`its client leaves, over ${protocol}`, async () => {
      const client = box.client({ protocol });
      await begin(client, archive.length);
      client.close();
      await waitFor('its room to be free', () => leftovers(box).length === 0);
      await waitFor('the next restore to be taken', async () => (await restore(box.api, 'junk')).status === 400);
    });
  }
  await t.test('the server is killed', async () => {
    await begin(box.api, archive.length);
    const children = readFileSync(`/proc/${box.pid}/task/${box.pid}/children`, 'utf8').trim().split(' ');
    await box.kill();
    await waitFor('its child to end', () => !children.some(isRunning));
    await box.start();
    assert.deepEqual([await threads(box), leftovers(box)], [['newer'], []]);
  });
  await t.test('it is staged whole, and nobody confirms it', async () => {
    assert.equal((await box.run(['restore', '-', '--stage-only'], { env, input: archive })).code, 0);
    assert.equal(leftovers(box).length, 1);
    await box.restart();
    assert.deepEqual([await threads(box), leftovers(box)], [['newer'], []]);
  });
});

test('of a YAML that does not load here, the rest is used, and the warning lasts until it is edited', async (t) => {
  const elsewhere = createBox(t);
  mkdirSync(elsewhere.path('bench'));
  const yaml = `commands:\n  - {name: greet, run: [echo, hi]}\n  - name: far\n    run: [pwd]\n    directory: ${elsewhere.path('bench')}\n`;
  const box = await start(t, { config: yaml });
  const archive = await download(box);
  renameSync(elsewhere.path('bench'), elsewhere.path('gone'));

  const fresh = await start(t);
  const warning = /is now a comment.*agent.rejected.yaml.*line 5.*bench/;
  assert.match((await restoreInto(fresh, box, archive)).join(), warning);
  await fresh.restart({ config: null });
  assert.deepEqual([await outputOf(fresh, 'greet'), text(fresh, 'state/agent.rejected.yaml')], ['hi\n', yaml]);
  for (const route of ['/api/box', '/api/config']) assert.match((await fresh.api.json(route)).warnings.join(), warning);
  assert.deepEqual((await answer(fresh.api.request('PUT', '/api/config', { body: 'commands: []' }))).warnings, []);
  assert.doesNotMatch((await fresh.api.json('/api/box')).warnings.join(), warning);

  await t.test('a watch on the command that is left out raises an alarm, and the box still starts', async (t) => {
    mkdirSync(elsewhere.path('bench'));
    const watched = await start(t, { config: `${yaml}    tags: [ai:read_only]\nwatches: [{name: w, tool: far, every: 1s}]\n` });
    const withWatch = await download(watched);
    renameSync(elsewhere.path('bench'), elsewhere.path('gone again'));
    const other = await start(t);
    await restoreInto(other, watched, withWatch);
    await other.restart({ config: null });
    assert.match((await other.api.json('/api/config')).warnings.join(), /watch `w`, unknown tool `far`/);
    await waitFor('the alarm', async () => (await other.api.json('/api/alarms')).alarms.some(({ watch, kind }) => watch === 'w' && kind === 'stale'));
  });

  await t.test('a YAML that names JetStream gives a box on files', async (t) => {
    box.configure({ config: `${yaml.split('  - name')[0]}harness:\n  sessions:\n    backend: jetstream\n    options: {url: "nats://127.0.0.1:9"}\n  memory:\n    backend: jetstream\n` });
    const single = await start(t);
    assert.match((await restoreInto(single, box, await download(box))).join(), /is now a comment.*names JetStream/);
    assert.equal(await outputOf(single, 'greet'), 'hi\n');
  });

  await t.test('a YAML that bothy may not write is left alone', async (t) => {
    const locked = await start(t, { config: 'description: Mine\n' });
    chmodSync(locked.path('agent.yaml'), 0o444);
    const kept = /not in use, and are kept in .*config-from-backup.*cannot write .*agent.yaml/;
    assert.match((await restoreInto(locked, box, archive)).join(), /cannot write .*agent.yaml/);
    assert.match((await locked.api.json('/api/box')).warnings.join(), kept);
    assert.deepEqual([text(locked, 'agent.yaml'), text(locked, 'state/config-from-backup/agent.yaml')], ['description: Mine\n', yaml]);
  });
});

test('the commands refuse a bad backup untouched, and keep what a good one replaces', async (t) => {
  const box = await start(t);
  await box.api.say('kept', '/box_status');
  write(box, 'state/large', randomBytes(300_000));
  assert.match((await box.run(['backup', 'x'], { env: { BOTHY_PASSPHRASE: 'short' } })).stderr, /at least 10 characters/);
  await succeed(box, 'backup', 'good');
  assert.match((await box.run(['restore', 'good'], { env })).stderr, /a running bothy is using/);
  await box.api.say('later', '/box_status');
  await box.stop();

  const good = readFileSync(box.path('good'));
  const before = readdirSync(box.stateDir);
  for (const [bytes, cause] of [
    [good.subarray(0, -1), /damaged or cut off/],
    [Buffer.concat([good, Buffer.from('x')]), /damaged or cut off/],
    [Buffer.concat([good.subarray(0, 150_000), Buffer.from([~good[150_000]]), good.subarray(150_001)]), /damaged or cut off/],
    [Buffer.from(good.toString('latin1').replace(/ \d+\n/, ' 22\n'), 'latin1'), /work factor is 22.*memory/],
    [Buffer.from('bothy backup 2 00\n'), /from a newer bothy/],
    [Buffer.from(`age-encryption.org/v1\n${'-> x\n\n'.repeat(100_000)}`), /not a bothy backup/],
    [Buffer.alloc(0), /not a bothy backup/],
  ]) {
    writeFileSync(box.path('bad'), bytes);
    const { code, stderr } = await box.run(['restore', 'bad'], { env });
    assert.equal(code, 1);
    assert.match(stderr, cause);
    assert.deepEqual(readdirSync(box.stateDir), before);
  }

  assert.match((await box.run(['restore', '-'], { env, input: good })).stderr, /^Restored/);
  await box.start();
  assert.deepEqual(await threads(box), ['kept']);
  await succeed(box, 'journal', 'verify');
  assert.equal(readdirSync(`${box.stateDir}/before-restore/journal/logs`, { recursive: true }).filter((name) => name.endsWith('.log')).length, 2);

  await t.test('a start finishes a restore that a power cut stopped half way', async (t) => {
    const cut = await start(t);
    await cut.stop();
    assert.equal((await cut.run(['restore', '-', '--stage-only'], { env, input: good })).code, 0);
    mkdirSync(`${cut.stateDir}/.restore-checked/before-restore`);
    renameSync(`${cut.stateDir}/store`, `${cut.stateDir}/.restore-checked/before-restore/store`);
    cut.token = box.token;
    await cut.start();
    assert.deepEqual([cut.root, await threads(cut)], [box.root, ['kept']]);
    assert.ok(existsSync(`${cut.stateDir}/before-restore/store/accounts`));
  });
});

test('a backup of a folder that bothy never used is an error', async (t) => {
  const box = createBox(t, { runner });
  assert.match((await box.run(['backup', 'x'], { env })).stderr, /holds nothing of bothy's/);
  assert.ok(!existsSync(box.path('x')));
});

for (const isNoted of [true, false]) {
  test(`threads outlast a change of identity${isNoted ? '' : ', in a state from before identities were noted'}`, async (t) => {
    const model = await startModel(t);
    model.always('Noted.');
    const box = await start(t, { model, config: { identity: 'first' } });
    await box.api.say('t', 'one');
    const session = await openSession(box.api);
    await session.say('hello');
    await box.restart({ config: { identity: 'second' } });
    await box.api.say('u', 'another');
    if (!isNoted) renameSync(box.path('state/store/identities'), box.path('identities'));
    await box.restart({ config: {} });

    await box.api.say('t', 'two');
    await (await openSocket(t, box, { thread: 't' })).turn('three');
    assert.deepEqual(model.requests.at(-1).history.filter(({ type }) => type === 'user').map(({ text }) => text), ['one', 'two', 'three']);
    assert.deepEqual((await box.api.json('sessions')).sessions.map(({ id }) => id), [sessionId('t', 'first'), sessionId('u', 'second')]);
    assert.equal((await session.history()).length, 2);
  });
}
