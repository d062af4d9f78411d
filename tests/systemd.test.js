// The units, what bothy tells systemd, and the privileged service. image/test runs them under a real systemd.

import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { atEnd, createBox, startBox, waitFor } from './support/index.js';

const PROJECT = join(import.meta.dirname, '..');
const MIB = 1 << 20;
const run = (program, ...args) => execFileSync(program, args, { cwd: PROJECT, encoding: 'utf8', stdio: 'pipe' });

/** Starts a Python program, and gives what it has printed once that includes `listening`. */
async function startPython(t, ...args) {
  const child = spawn('python3', ['-uB', ...args], { env: { PATH: process.env.PATH, PYTHONPATH: join(PROJECT, 'systemd') } });
  atEnd(t, () => child.kill('SIGKILL'));
  const printed = { text: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (printed.text += text));
  await waitFor('Python to listen', () => printed.text.includes('listening') || (child.exitCode !== null && assert.fail(printed.text)));
  return printed;
}

test('the package holds units that systemd accepts, with an exposure of at most 3.5', (t) => {
  const { folder } = createBox(t);
  const [root, units] = [join(folder, 'root'), join(folder, 'root/usr/lib/systemd/system')];
  run('dpkg-deb', '--extract', run('systemd/package', 'x86-64', '--binary', '/bin/true', '--out', folder).trim(), root);
  // The unit names the installed binary, which this machine need not have.
  const unit = join(units, 'bothy.service');
  writeFileSync(unit, readFileSync(unit, 'utf8').replace('ExecStart=/usr/bin/bothy', `ExecStart=${root}/usr/bin/bothy`));

  const verified = spawnSync('systemd-analyze', ['verify', unit, join(units, 'bothy-system.socket'), join(units, 'bothy-system@.service')], { encoding: 'utf8' });
  assert.deepEqual([verified.status, verified.stderr], [0, '']);
  const [, exposure] = /exposure level for bothy.service: ([\d.]+)/.exec(run('systemd-analyze', 'security', '--offline=true', unit));
  assert.ok(Number(exposure) <= 3.5, exposure);
});

test('the watchdog is fed only while the server answers and its accounts open', async (t) => {
  const box = createBox(t);
  const socket = box.path('notify');
  const heard = await startPython(t, join(PROJECT, 'tests/systemd/listen.py'), socket);
  const feeds = () => heard.text.split('WATCHDOG=1').length - 1;
  await box.start({ env: { NOTIFY_SOCKET: socket, WATCHDOG_USEC: '200000' } });
  await waitFor('two feeds', () => feeds() >= 2);
  assert.match(heard.text, /^listening\s+READY=1/);

  const accounts = join(box.stateDir, 'store/accounts');
  const intact = readFileSync(accounts);
  const failures = () => box.logs.split('fails its own check').length - 1;
  writeFileSync(accounts, 'damaged');
  await waitFor('failed checks', () => failures() >= 3);
  const fed = feeds();
  await waitFor('more failed checks', () => failures() >= 8);
  assert.equal(feeds(), fed);
  writeFileSync(accounts, intact);
  await waitFor('another feed', () => feeds() > fed);

  await (await box.api.post('/api/system/restart')).expect(200);
  assert.equal((await box.exited()).code, 0, 'it leaves the restart to systemd');
});

test('the kernel kills a tool before bothy', async (t) => {
  const box = await startBox(t, { config: { commands: [{ name: 'score', description: 'Test', run: ['cat', '/proc/self/oom_score_adj'] }] } });
  const turn = await box.api.say('thread', '/score');
  assert.equal(JSON.parse(turn.all('tool-output-available')[0].output).output, '1000\n');
  assert.ok(Number(readFileSync(`/proc/${box.pid}/oom_score_adj`, 'utf8')) < 1000);
});

test('off the image and the package, what takes root says so', async (t) => {
  const box = await startBox(t);
  assert.deepEqual(await box.api.json('/api/system'), { managed: false, image: null });
  await (await box.api.get('/api/logs')).expect(501, /image or its Debian package/);
  assert.match((await box.run(['update'])).stderr, /image or its Debian package/);
});

test('only a whole, signed update reaches the idle slot', async (t) => {
  const box = createBox(t);
  const at = (name) => box.path('card', name);
  mkdirSync(box.path('card'));
  for (const name of ['disk', 'a', 'b']) {
    writeFileSync(at(name), '');
    truncateSync(at(name), 4 * MIB);
  }
  for (const key of ['key', 'stranger']) run('minisign', '-G', '-W', '-s', at(key), '-p', at(`${key}.pub`));
  const sign = (content, key = 'key') => {
    writeFileSync(at('content'), content);
    return execFileSync('image/sign', [at('content'), '2.0', at(key)], { cwd: PROJECT, maxBuffer: 8 * MIB });
  };
  await startPython(t, join(PROJECT, 'tests/systemd/card.py'), box.path('card'));
  await box.start({ env: { BOTHY_SYSTEM_SOCKET: at('socket') } });
  const upload = (body) => box.api.request('POST', '/api/update', { body });
  const toTry = () => readFileSync(at('disk')).toString('latin1', 2 * MIB, 2 * MIB + 5);
  const slot = randomBytes(3 * MIB + 100);
  const good = sign(slot);

  for (const [bad, cause] of [
    [slot, /not a bothy update/],
    [Buffer.from('bothy update 2\n'), /newer format/],
    [sign(slot, 'stranger'), /not signed with the key/],
    [Buffer.from(good.toString('latin1').replace('"2.0"', '"3.0"'), 'latin1'), /not signed with the key/],
    [sign(randomBytes(5 * MIB)), /larger than this card's slots/],
    [good.subarray(0, -1), /cut off/],
    [Buffer.concat([good.subarray(0, -1), Buffer.from([~good.at(-1)])]), /not what was signed/],
  ]) {
    await (await upload(bad)).expect(400, cause);
    assert.equal(toTry(), '\0'.repeat(5));
    assert.ok(readFileSync(at('b')).subarray(0, MIB).every((byte) => byte === 0), 'the slot cannot boot');
  }
  assert.ok(!existsSync(at('update.json')));

  assert.deepEqual(await (await (await upload(good)).expect(200)).json(), { version: '2.0' });
  assert.equal(toTry(), 'try=b');
  assert.deepEqual(readFileSync(at('b')).subarray(0, slot.length), slot);
  assert.ok(readFileSync(at('a')).every((byte) => byte === 0));
  assert.deepEqual((await box.api.json('/api/system')).image, { version: '1.0', slot: 'a', update: { version: '2.0', state: 'waiting', cause: null } });

  const cut = await box.run(['update', '-', '--no-reboot'], { input: good.subarray(0, 2 * MIB) });
  assert.deepEqual([cut.code, cut.stderr, toTry()], [1, 'bothy: the update is cut off\n', '\0'.repeat(5)]);
  assert.match((await box.run(['update', '-', '--no-reboot'], { input: good })).stderr, /Installed 2.0/);
  assert.equal(toTry(), 'try=b');
});
