// What boxes share through one NATS server, and how they fare when it fails them.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, existsSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { atEnd, call, createBox, gate, isRunning, promptBody, sessionId, startBox, startModel, waitFor } from './support/index.js';
import { history, onJetStream, ran, sharedShed as config, startBoxes, startNats } from './support/nats.js';
import { openPage } from './support/pages.js';

function attaching(thread, bytes) {
  const body = promptBody(thread, 'Keep this.');
  body.messages[0].parts.push({ type: 'file', mediaType: 'application/octet-stream', filename: 'a b.bin', url: `data:;base64,${bytes.toString('base64')}` });
  return body;
}

const fileOf = (thread, request) => `sessions/${sessionId(thread)}/files/${/attachments\/(\S+)/.exec(request.prompt)[1]}`;

test('two boxes', async (t) => {
  const [model, nats] = [await startModel(t), await startNats(t)];
  const [a, b] = await startBoxes(t, 2, nats, { model, config });
  t.beforeEach(() => model.reset());

  await t.test("a page on one is told of the other's threads", async () => {
    const events = await b.api.get('/api/events');
    await events.until('all');
    await a.api.say('told', '/box_status');
    assert.equal((await events.until('thread')).id, sessionId('told'));
    events.close();
    await a.api.delete(`sessions/${sessionId('told')}`);
  });

  await t.test("one lists, follows, renames and stops the other's turn", async () => {
    const held = gate();
    model.reply('One, ', held, 'two.', call('pump'));
    const turn = await a.api.turn('t', 'go');
    await turn.until('text-delta');
    assert.deepEqual((await b.api.json('sessions')).sessions.map(({ title, running }) => [title, running]), [['go', true]]);
    const follower = await b.api.get('vercel/t/stream');
    await follower.until('text-delta');
    await (await b.api.turn('t', 'me too')).expect(409);
    await (await b.api.delete(`sessions/${sessionId('t')}`)).expect(409);
    assert.ok((await b.api.patch(`sessions/${sessionId('t')}`, { title: 'Pumping' })).status < 300);

    held.open();
    await waitFor('the pump', () => ran(a).length > 0);
    await follower.until('tool-input-available');
    assert.ok((await b.api.post(`sessions/${sessionId('t')}/stop`, {})).status < 300);

    assert.deepEqual(ran(a), ['pump x', 'cleanup']);
    await Promise.all([turn.finished(), follower.finished()]);
    assert.deepEqual([follower.said, follower.events.slice(-3)], ['One, two.', turn.events.slice(-3)]);
    assert.deepEqual((await b.api.json('sessions')).sessions.map(({ title, running }) => [title, running]), [['Pumping', false]]);
    await (await b.api.get('vercel/t/stream')).expect(204);
    assert.deepEqual(await history(b, 't'), await history(a, 't'));
  });

  await t.test('a question from one is answered on the other, which runs the tool', async () => {
    model.reply(call('valve')).reply('Opened.');
    const page = await openPage('ai7', a).send('open it');
    page.box = b;
    assert.equal((await page.approve('once')).error, undefined);
    assert.deepEqual([ran(b), model.requests.length], [['valve x'], 2]);
  });

  await t.test('files and memories are shared, and a deleted thread leaves neither records nor files', async () => {
    const messages = async () => (await nats.api('STREAM.INFO.BOTHY')).state.messages;
    const [before, bytes] = [await messages(), randomBytes(300_000)];
    model.reply(call('memory_write', { key: 'tank.2', description: 'Tank 2 leaks', content: 'Since May.' })).always('ok');
    await (await a.api.post('vercel', attaching('f', bytes))).finished();
    const file = fileOf('f', model.requests[0]);
    assert.ok(bytes.equals(await (await b.api.get(file)).bytes()));
    await b.api.say('f', 'and?');
    assert.match(model.requests.at(-1).system, /Tank 2 leaks/);

    await (await b.api.delete(`sessions/${sessionId('f')}`)).expect(204);
    await (await a.api.get(file)).expect(404);
    assert.equal(await messages(), before);
  });

  await t.test('accounts, logins and tokens are shared', async () => {
    assert.equal(a.setupCode, b.setupCode);
    const setUp = await a.client({ token: null }).post('/setup', { code: a.setupCode, user: 'ada', password: 'a long password' });
    const cookie = [setUp.headers['set-cookie']].flat()[0].split(';')[0];
    await b.client({ token: null, headers: { cookie } }).json('sessions');
    const client = a.client({ token: await b.createToken('brief') });
    await client.json('sessions');
    await b.run(['token', 'revoke', 'brief']);
    await (await client.get('sessions')).expect(401);
  });

  await t.test('a copied CA serves both, and a lost cache is made again', async () => {
    const listed = await a.api.json('sessions');
    await b.stop();
    for (const name of ['ca', 'journal']) rmSync(`${b.stateDir}/${name}`, { recursive: true });
    for (const name of ['root.crt', 'issuer.pem']) cpSync(`${a.stateDir}/ca/${name}`, `${b.stateDir}/ca/${name}`);
    await b.restart();
    assert.equal(b.root, a.root);
    assert.deepEqual(await b.api.json('sessions'), listed);
  });

  await t.test('while NATS is away turns are refused or ended, and then all goes on', async () => {
    model.reply(call('pump')).always('Back.');
    rmSync(a.path('ran'));
    const turn = await a.api.turn('away', 'go');
    await waitFor('the pump', () => ran(a).length > 0);

    await nats.kill();
    const refusal = await (await b.api.turn('new', 'go')).expect(503, /NATS is not available/);
    assert.ok(refusal.headers['retry-after']);
    assert.match((await turn.finished()).errorText, /NATS is not available/);
    assert.deepEqual(ran(a), ['pump x', 'cleanup']);
    assert.match((await a.run(['token', 'list'])).stderr, /cannot connect to 127\.0\.0\.1/);
    const late = createBox(t, { model, config: onJetStream({ url: nats.url }) });
    late.token = a.token;
    const starting = late.start();
    await late.waitForLog(/Waiting for NATS/);

    await nats.start();
    await starting;
    for (const box of [a, b]) await box.waitForLog(/Connected to NATS again/);
    for (const box of [a, b, late]) assert.equal((await box.api.say('away', 'again')).said, 'Back.');
    assert.match(model.requests.at(-1).results[0].content, /may or may not/);
    assert.ok(isRunning(a.pid) && isRunning(b.pid));
  });
});

/** A relay that cuts the connection at the first acknowledgement of every write. */
async function losingAcknowledgements(t, nats) {
  const lost = new Set();
  const relay = createServer((box) => {
    const server = connect(nats.port, '127.0.0.1');
    const cut = () => [box, server].forEach((socket) => socket.destroy());
    let doomed = false;
    box.on('data', (bytes) => {
      for (const [, id] of bytes.toString('latin1').matchAll(/\r\n\r\n1 ([\da-f]{16})\n/g)) doomed ||= !lost.has(id) && Boolean(lost.add(id));
      server.write(bytes);
    });
    server.on('data', (bytes) => (doomed && /\{"stream":"\w+", ?"seq"/.test(bytes) ? cut() : box.write(bytes)));
    for (const socket of [box, server]) socket.setNoDelay().on('error', cut).on('close', cut);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => relay.close());
  return { url: `nats://127.0.0.1:${relay.address().port}`, lost };
}

test('a write whose acknowledgement is lost is not made twice', async (t) => {
  const [model, nats] = [await startModel(t), await startNats(t)];
  const relay = await losingAcknowledgements(t, nats);
  const [direct] = await startBoxes(t, 1, nats, { model, config });
  const box = createBox(t, { model, config: onJetStream({ url: relay.url }, config) });
  box.token = direct.token;
  await box.start();
  model.reply('Looking.', call('probe')).reply('Warm.');

  const turn = await box.api.say('t', 'go');

  assert.deepEqual([turn.said, turn.errorText, ran(box)], ['Looking.Warm.', undefined, ['probe x']]);
  assert.equal((await direct.api.replay('t')).said, 'Looking.Warm.');
  assert.equal((await direct.run(['journal', 'verify'])).code, 0);
  assert.equal(JSON.stringify(await direct.api.json('/api/audit')).match(/tool\.run/g).length, 1);
  assert.ok(relay.lost.size > 10 && box.logs.match(/Lost the connection/g).length > 10);
});

test('journal copy', async (t) => {
  const [model, nats] = [(await startModel(t)).always('ok'), await startNats(t)];
  const shared = onJetStream({ url: nats.url }, config);
  const box = await startBox(t, { model, config });
  const copy = (...flags) => box.run(['journal', 'copy', ...flags]);
  const [bytes, passphrase] = [randomBytes(100_000), 'a passphrase that is long enough'];
  await (await box.api.post('vercel', attaching('file', bytes))).finished();
  const file = fileOf('file', model.requests[0]);
  model.reply('long '.repeat(40_000), call('probe'));
  await box.api.say('long', 'go');
  const seen = async () => [await box.api.json('sessions'), await history(box, 'long'), await (await box.api.get(file)).bytes()];
  assert.match((await copy('--to', 'jetstream')).stderr, /must set `harness\.sessions\.backend/);

  await t.test('to JetStream, beside the running server', async () => {
    const before = await seen();
    box.configure({ config: shared });
    assert.match((await copy('--to', 'jetstream')).stdout, /^threads: 2 copied and verified, 0 already there, 0 not/);
    assert.match((await copy('--to', 'jetstream')).stdout, /^threads: 0 copied and verified, 2 already there.*\nvalues and files: 0 copied/);
    assert.match((await copy('--to', 'file')).stderr, /another bothy is already using/);
    await box.restart();
    assert.deepEqual(await seen(), before);
  });

  await t.test('a backup is refused, as it would hold the threads as they were before the move', async () => {
    const { code, stderr } = await box.run(['backup', 'old.backup'], { env: { BOTHY_PASSPHRASE: passphrase } });
    assert.deepEqual([code, existsSync(box.path('old.backup'))], [1, false]);
    assert.match(stderr, /on JetStream.*journal copy --to file/);
    await (await box.api.post('/api/backup', { passphrase })).expect(500, /on JetStream/);

    const spare = createBox(t, { config: shared });
    for (const command of [['journal', 'copy', '--to', 'file'], ['backup', 'new.backup']]) {
      assert.equal((await spare.run(command, { env: { BOTHY_PASSPHRASE: passphrase } })).code, 0);
    }
    const restored = createBox(t, { model, config });
    assert.equal((await restored.run(['restore', spare.path('new.backup')], { env: { BOTHY_PASSPHRASE: passphrase } })).code, 0);
    restored.token = box.token;
    assert.deepEqual(await history(await restored.start(), 'long'), await history(box, 'long'));
  });

  await t.test('and back, adding what is new and overwriting only when told', async () => {
    await box.api.say('long', 'more');
    await box.api.delete(`sessions/${sessionId('file')}`);
    await (await box.api.post('vercel', attaching('file', bytes))).finished();
    const held = gate();
    model.reply(held, 'ok');
    const running = await box.api.turn('running', 'go');

    const careful = await copy('--to', 'file');
    assert.equal(careful.code, 1);
    assert.match(careful.stdout, /^threads: 1 copied and verified, 0 already there, 2 not copied/);
    assert.match(careful.stderr, new RegExp(`${sessionId('file')}: .*--replace[^]*${sessionId('running')}: a turn is open`));
    held.open();
    await running.finished();
    const before = (await seen()).slice(0, 2);
    assert.equal((await copy('--to', 'file', '--replace')).code, 0);

    await box.restart({ config });
    assert.deepEqual((await seen()).slice(0, 2), before);
    assert.match((await box.run(['journal', 'verify'])).stdout, /^ok: 3 threads/);
  });
});
