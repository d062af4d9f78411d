// Reaching NATS: contexts, credentials, TLS, and streams that exist already.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { createAccount, createOperator, createUser, encodeAccount, encodeOperator, encodeUser, fmtCreds } from '@nats-io/jwt';
import { createBox, sessionId, startBox } from './support/index.js';
import { onJetStream, startNats } from './support/nats.js';

const CONTEXT = '.config/nats/context/lab.json';
const inContext = onJetStream({ stream: 'LAB' }, { nats_context: 'lab' });
const text = (bytes) => Buffer.from(bytes).toString();

/** What `token list`, which has to read from NATS, says on stderr. */
async function complaint(box, options) {
  box.configure(options);
  const { code, stderr } = await box.run(['token', 'list']);
  assert.equal(code, stderr ? 1 : 0, stderr);
  return stderr;
}

const withContext = (box, context, files) => complaint(box, { config: inContext, files: { [CONTEXT]: JSON.stringify(context), ...files } });

test('a password, a token or an nkey, from the URL or a context', async (t) => {
  const key = createUser();
  const users = [{ user: 'lab', password: 'p@ss,word' }, { nkey: key.getPublicKey() }];
  const [nats, byToken] = [await startNats(t, { authorization: { users } }), await startNats(t, { authorization: { token: 'sesame' } })];
  const box = createBox(t, { env: { NATS_PASSWORD: 'p%40ss%2Cword' } });
  const withUrl = (url) => complaint(box, { config: onJetStream({ url }) });

  assert.equal(await withUrl(`nats://lab:\${NATS_PASSWORD}@127.0.0.1:${nats.port}`), '');
  assert.equal(await withUrl(`sesame@127.0.0.1:${byToken.port}`), '');
  assert.equal(await withContext(box, { url: nats.url, user: 'lab', password: 'p@ss,word', token: '', color_scheme: '' }), '');
  assert.equal(await withContext(box, { url: byToken.url, token: 'sesame' }), '');
  assert.equal(await withContext(box, { url: nats.url, nkey: '~/lab.nk' }, { 'lab.nk': `${text(key.getSeed())}\n` }), '');

  for (const [url, cause] of [[`nats://lab:hunter2@127.0.0.1:${nats.port}`, /authorization violation/], ['http://lab:hunter2@127.0.0.1', /should look like nats:/]]) {
    const said = await withUrl(url);
    assert.match(said, cause);
    assert.doesNotMatch(said, /hunter2/);
  }
});

test('a credentials file, over TLS with a client certificate', async (t) => {
  const box = createBox(t);
  const openssl = (name, ...flags) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`;
    execFileSync('openssl', [...request.split(' '), ...flags], { cwd: box.folder, stdio: 'pipe' });
  };
  for (const name of ['ca', 'other']) openssl(name);
  openssl('leaf', '-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', '-addext', 'subjectAltName=IP:127.0.0.1');
  const [ca, cert, key] = ['ca.crt', 'leaf.crt', 'leaf.key'].map((name) => box.path(name));
  const [operator, system, account, user] = [createOperator(), createAccount(), createAccount(), createUser()];
  const limits = { conn: -1, subs: -1, data: -1, payload: -1, wildcards: true, disk_storage: -1, streams: -1 };
  const nats = await startNats(t, {
    tls: { cert_file: cert, key_file: key, ca_file: ca, verify: true, timeout: 30 },
    operator: await encodeOperator('lab', operator),
    system_account: system.getPublicKey(),
    resolver: 'MEMORY',
    resolver_preload: {
      [system.getPublicKey()]: await encodeAccount('system', system, {}, { signer: operator }),
      [account.getPublicKey()]: await encodeAccount('lab', account, { limits }, { signer: operator }),
    },
  });
  const creds = text(fmtCreds(await encodeUser('box', user, account), user));
  const context = { url: `tls://127.0.0.1:${nats.port}`, ca, cert, key, creds: box.path('lab.creds') };

  assert.match(await withContext(box, context, { 'lab.creds': 'nothing' }), /lab\.creds holds no user JWT/);
  assert.equal(await withContext(box, context, { 'lab.creds': `\ufeff${creds.replaceAll('\n', '\r\n')}` }), '');
  assert.match(await withContext(box, { ...context, ca: box.path('other.crt') }), /certificate/);
  assert.match(await withContext(box, { ...context, creds: '' }), /authorization violation/);
  assert.match(await withContext(box, { ...context, key: '' }), /both `cert` and `key`/);

  await box.start({ files: { [CONTEXT]: `\ufeff${JSON.stringify(context)}` } });
  assert.equal((await box.api.say('t', '/box_status')).finishReason, 'stop');
});

test('check names what is wrong, and contacts nothing', async (t) => {
  const box = createBox(t);
  for (const [config, context, cause] of [
    [onJetStream({}), '', /agent\.yaml:\d+: .*needs `nats_context` or/],
    [onJetStream({ url: '127.0.0.1:1', stream: 'a.b' }), '', /stream. must be 1 to 64 letters/],
    [onJetStream({ url: '127.0.0.1:1', replicas: 9 }), '', /must be from 1 to 5/],
    [{ harness: { memory: { backend: 'jetstream' } } }, '', /memories are kept where threads are/],
    [onJetStream({}, { nats_context: 'nowhere' }), '', /context .*nowhere\.json cannot be read/],
    [inContext, '{"url": ', /lab\.json is not valid/],
    [inContext, '{"url": "127.0.0.1:1", "nsc": "nsc://a/b/c"}', /sets `nsc`/],
    [inContext, '{"url": "127.0.0.1:1", "creds": "/dev/zero"}', /credentials file \/dev\/zero cannot be read: it is larger than the limit/],
    [onJetStream({}, { nats_context: `./${CONTEXT}` }), '{"url": "127.0.0.1:1"}', /is valid/],
  ]) {
    box.configure({ config, files: { [CONTEXT]: context } });
    const { code, stderr } = await box.run(['check']);
    assert.match(stderr, cause);
    assert.equal(code, cause.source === 'is valid' ? 0 : 1);
  }
});

test('an unfit stream is named and left as it is', async (t) => {
  const [nats, box] = [await startNats(t), createBox(t)];
  for (const [index, [settings, cause]] of [
    [{ max_age: 3_600e9 }, /`max_age` is 3600000000000 and must be 0/],
    [{ storage: 'memory', deny_purge: true }, /`storage` is "memory" and must be "file"; `deny_purge` is true/],
    [{ max_bytes: 1e6, discard: 'old' }, /`discard` is "old"/],
    [{ max_msgs_per_subject: 5, max_msg_size: 4096 }, /`max_msgs_per_subject` is 5.*`max_msg_size` is 4096/],
    [{ subjects: ['orders.>'] }, /`subjects` is \["orders\.>"\]/],
    [{ metadata: { bothy_format: '2' } }, /newer bothy/],
    [{ max_bytes: 1e6, discard: 'new' }, /^$/],
  ].entries()) {
    const stream = `S${index}`;
    const { config } = await nats.api(`STREAM.CREATE.${stream}`, { name: stream, subjects: [`bothy.${stream}.log.>`, `bothy.${stream}.blob.>`], ...settings });
    assert.match(await complaint(box, { config: onJetStream({ url: nats.url, stream }) }), cause);
    assert.deepEqual((await nats.api(`STREAM.INFO.${stream}`)).config, config);
  }
  assert.match(await complaint(box, { config: onJetStream({ url: nats.url, replicas: 3 }) }), /`options\.replicas` at 3/);
});

test("Fisk's stream is left alone, and a full one refuses turns until a thread is deleted", async (t) => {
  const nats = await startNats(t);
  await nats.api('STREAM.CREATE.FISK', { name: 'FISK', subjects: ['fisk.>'], max_msgs_per_subject: 1, discard: 'new', discard_new_per_subject: true });
  await nats.request('fisk.w-1._meta', { kind: 'meta' });
  const fisks = async () => (({ config, state }) => ({ config, state }))(await nats.api('STREAM.INFO.FISK'));
  const before = await fisks();
  const box = await startBox(t, { config: onJetStream({ url: nats.url, stream: 'FISK' }) });
  await box.api.say('t', `/box_status ${' '.repeat(20_000)}{}`);

  const { config, state } = await nats.api('STREAM.INFO.FISK_bothy');
  await nats.api('STREAM.UPDATE.FISK_bothy', { ...config, max_bytes: state.bytes + 10 });
  await (await box.api.turn('u', '/box_status')).expect(507, /maximum bytes/);
  await (await box.api.delete(`sessions/${sessionId('t')}`)).expect(204);
  assert.equal((await box.api.say('u', '/box_status')).finishReason, 'stop');
  assert.deepEqual(await fisks(), before);
});
