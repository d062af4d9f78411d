// Crowds, refusals and the memory of connections. Time limits: src/web/http/listener/tests/.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { test } from 'node:test';
import tls from 'node:tls';
import { promisify } from 'node:util';
import { RUNNER } from './support/box.js';
import { PROTOCOLS, atEnd, gate, promptBody, sessionId, startBox, startModel, waitFor, withDeadline } from './support/index.js';

const CONNECTIONS_MAX = 128;
const KIB = 1024;
const MIB = 1024 * KIB;

/** A connection that sends `bytes` and then nothing. */
async function dawdler(t, box, bytes, { secure } = {}) {
  const options = { host: '127.0.0.1', port: box.port, ca: box.root };
  const socket = (secure ? tls.connect(options) : net.connect(options)).on('error', () => {});
  atEnd(t, () => socket.destroy());
  await withDeadline('a connection', once(socket, secure ? 'secureConnect' : 'connect'));
  socket.resume().write(bytes);
  return socket;
}

/** What `box_status` is asked with, after a history of about `bytes`. */
function withHistory(thread, bytes) {
  const old = { id: 'old', role: 'user', parts: [{ type: 'text', text: 'x'.repeat(64 * KIB) }] };
  return promptBody(thread, '/box_status', Array(Math.ceil(bytes / (64 * KIB))).fill(old));
}

/** Heap and stacks: unlike mapped code, they are much the same in every build. */
const heapKiB = (box) => box.memoryKiB('RssAnon');

test('a turn goes on and new users get in while slow connections fill the box twice over', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const pause = gate();
  model.reply('before ', pause, 'after');
  const running = await box.api.turn('running', 'hi');
  await running.until('text-delta');

  const crowd = [];
  while (crowd.length < 2 * CONNECTIONS_MAX) {
    crowd.push(await dawdler(t, box, ''));
    crowd.push(await dawdler(t, box, Buffer.from([0x16, 3, 1])));
    crowd.push(await dawdler(t, box, 'GET / HTTP/1.1\r\nho'));
    crowd.push(await dawdler(t, box, 'GET / HTTP/1.1\r\nho', { secure: true }));
  }
  for (const protocol of PROTOCOLS) {
    model.reply('welcome');
    assert.equal((await box.client({ protocol }).say(`new-${protocol.length}`, 'hi')).said, 'welcome');
  }
  pause.open();
  assert.equal((await running.finished()).said, 'before after');
});

test('a user gets in when descriptors run out before seats do', async (t) => {
  const box = await startBox(t);
  await promisify(execFile)('prlimit', ['--pid', box.pid, '--nofile=48']);
  for (let count = 0; count < 60; count += 1) await dawdler(t, box, '');
  await box.waitForLog(/Cannot accept a connection/);
  await (await box.client({ token: null }).get('/health')).expect(200);
});

test('a user gets in when something else has taken nearly every descriptor', async (t) => {
  const box = await startBox(t);
  const inUse = readdirSync(`/proc/${box.pid}/fd`).length;
  await promisify(execFile)('prlimit', ['--pid', box.pid, `--nofile=${inUse + 2}`]);
  for (let count = 0; count < 4; count += 1) await dawdler(t, box, '');
  await box.waitForLog(/Cannot accept a connection; retrying/);
  await (await box.client({ token: null }).get('/health')).expect(200);
});

test('idle connections leave the descriptors that a command and its cleanup need', async (t) => {
  const valve = { name: 'valve', directory: '.', run: ['sh', '-c', 'echo open; exec sleep 600'], cleanup: ['touch', 'closed'] };
  const box = await startBox(t, { config: { commands: [valve] }, runner: ['prlimit', '--nofile=128', ...RUNNER] });
  const crowd = async () => {
    for (let count = 0; count < 140; count += 1) await dawdler(t, box, '');
    // Connections are accepted in order, so all the others have been by now.
    await (await box.client().get('/health')).expect(200);
  };
  await crowd();
  const turn = await box.api.turn('t', '/valve');
  await turn.until(({ type, data }) => type.startsWith('data-') && JSON.stringify(data).includes('open\\n'));
  await crowd();

  assert.ok(readdirSync(`/proc/${box.pid}/fd`).length <= 80);
  await box.api.post(`sessions/${sessionId('t')}/stop`);
  await turn.finished();
  assert.ok(existsSync(box.path('closed')), box.logs);
});

test('authenticated uploads are never evicted: a full house answers 503', async (t) => {
  const box = await startBox(t);
  const client = box.client();
  await client.say('t', '/box_status');
  client.close();
  const head = [`PATCH /fisk/v1/sessions/${sessionId('t')} HTTP/1.1`, `host: ${box.address}`, `authorization: Bearer ${box.token}`];
  head.push('content-type: application/json', 'content-length: 2', 'expect: 100-continue', '', '');
  const uploads = [];
  while (uploads.length < CONNECTIONS_MAX) {
    const upload = await dawdler(t, box, head.join('\r\n'), { secure: true });
    assert.match(String(await once(upload, 'data')), /^HTTP\/1.1 100/);
    uploads.push(upload);
  }
  for (const protocol of PROTOCOLS) {
    const reply = await (await box.client({ protocol }).get('/health')).expect(503, /too many connections/);
    assert.equal(reply.headers['retry-after'], '5');
  }
  assert.ok(uploads.every((upload) => !upload.destroyed));
  uploads[0].destroy();
  await waitFor('a free seat', async () => (await box.client().get('/health')).status === 200);
});

test('a refusal reaches a client that is still sending 30 MB', async (t) => {
  const box = await startBox(t);
  const body = JSON.stringify(withHistory('t', 30 * MIB));
  const headers = { 'content-type': 'application/json' };
  writeFileSync(box.path('body.json'), body);

  for (const protocol of PROTOCOLS) {
    const stranger = box.client({ protocol, token: 'wrong' });
    await (await stranger.request('POST', 'vercel', { body, headers })).expect(401, /\w/);
    await (await stranger.get('/health')).expect(200);
  }
  assert.equal((await box.fetch(`${box.baseUrl}/vercel`, { method: 'POST', body, headers })).status, 401);
  // Whether a short body arrives before its refusal leaves is a race, so it is run often.
  const short = Array(8).fill(['--http2', '--json', '{}']);
  for (const flags of [...short, ...[['--http2'], ['--http1.1'], ['--http1.1', '-H', 'Expect:']].map((how) => [...how, '--json', '@body.json'])]) {
    const args = ['-q', '-sS', '--cacert', 'state/ca/root.crt', '-w', '%{http_code}', ...flags];
    const options = { cwd: box.folder, env: { PATH: process.env.PATH } };
    const { stdout } = await withDeadline('curl', promisify(execFile)('curl', [...args, `${box.baseUrl}/vercel`], options));
    assert.match(stdout, /\w.*401$/s, flags.join(' '));
  }
});

for (const protocol of PROTOCOLS) {
  test(`each connection past 32 adds at most 64 KiB, after moving much both ways, on ${protocol}`, async (t) => {
    const model = await startModel(t);
    const box = await startBox(t, { model });
    model.reply(...Array(32).fill('y'.repeat(4 * KIB)));
    await box.api.say('long', 'hi');
    const use = async (count) => {
      for (let index = 0; index < count; index += 1) {
        const client = box.client({ protocol });
        await (await client.post('vercel', withHistory(`t${count}-${index}`, 128 * KIB))).finished();
        assert.equal((await client.replay('long')).said.length, 128 * KIB);
        clients.push(client);
        // An idle HTTP/1.1 connection would be closed, and so cost nothing.
        if (Date.now() - usedAt > 2000) {
          usedAt = Date.now();
          await Promise.all(clients.map((each) => each.json('/health')));
        }
      }
    };
    const clients = [];
    let usedAt = Date.now();
    await use(32);
    const before = heapKiB(box);
    await use(88);
    const eachKiB = (heapKiB(box) - before) / 88;
    t.diagnostic(`${eachKiB.toFixed(1)} KiB a connection`);
    assert.ok(eachKiB <= 64, `${eachKiB} KiB`);
  });

  test(`resending 30 MB adds at most 1 MiB to the peak on ${protocol}`, async (t) => {
    const box = await startBox(t);
    const client = box.client({ protocol });
    await (await client.post('vercel', withHistory('t', 128 * KIB))).finished();
    const before = box.memoryKiB();
    await (await client.post('vercel', withHistory('t', 30 * MIB))).finished();
    const addedKiB = box.memoryKiB() - before;
    t.diagnostic(`${addedKiB} KiB added`);
    assert.ok(addedKiB <= KIB, `${addedKiB} KiB`);
  });
}
