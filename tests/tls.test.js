// The local CA and TLS, as real clients see them. Wrong clocks and damaged files: src/tls/tests/.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, renameSync, rmSync, watch, writeFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { test } from 'node:test';
import tls from 'node:tls';
import { promisify } from 'node:util';
import { createBox, gate, startBox, startModel, waitFor, withDeadline } from './support/index.js';

const ROOT = 'state/ca/root.crt';

/** Runs a client in the box's folder, with no proxy or configuration of this machine. */
async function run(box, program, ...args) {
  const running = promisify(execFile)(program, args, { cwd: box.folder, env: { PATH: process.env.PATH } });
  running.child.stdin.on('error', () => {}).end();
  return (await withDeadline(program, running)).stdout;
}

const curl = (box, ...args) => run(box, 'curl', '-q', '-sS', '--cacert', ROOT, ...args);

/** A handshake, verified unless `options` say otherwise. */
async function handshake(box, options) {
  const socket = tls.connect({ host: '127.0.0.1', port: box.port, ca: box.root, ...options });
  try {
    await withDeadline('a handshake', once(socket, 'secureConnect'));
    return { leaf: socket.getPeerCertificate(), cipher: socket.getCipher().standardName };
  } finally {
    socket.destroy();
  }
}

const verifies = (box, options) => handshake(box, options).catch(() => false);

test('curl and strict OpenSSL need only the root, by name and by address', async (t) => {
  const box = await startBox(t, { config: { tls: { names: ['pump.lab.example.org', 'fd00::7'] } } });

  for (const [flag, version] of [['--http2', '2'], ['--http1.1', '1.1'], ['--no-alpn', '1.1'], ['--http1.0', '1']]) {
    const written = await curl(box, flag, '-o', '/dev/null', '-w', '%{http_code} %{http_version}', `${box.url}/health`);
    assert.match(written, new RegExp(`^200 ${version}`), flag);
  }
  for (const host of ['localhost', 'pump.lab.example.org', '[fd00::7]']) {
    await curl(box, '--fail', '--connect-to', `::${box.address}`, `https://${host}/health`);
  }
  for (const version of ['-tls1_3', '-tls1_2']) {
    const strict = ['-x509_strict', '-verify_return_error', '-verify_ip', '127.0.0.1', '-auth_level', '3'];
    const said = await run(box, 'openssl', 's_client', '-connect', box.address, '-CAfile', ROOT, version, ...strict);
    assert.match(said, /Verification: OK/);
  }
  await assert.rejects(handshake(box, { servername: 'other.local' }), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
  await assert.rejects(handshake(box, { ca: undefined }), { code: 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY' });
});

test('a client that prefers ChaCha20 gets it', async (t) => {
  const box = await startBox(t);
  const { cipher } = await handshake(box, { ciphers: 'TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256' });
  assert.equal(cipher, 'TLS_CHACHA20_POLY1305_SHA256');
});

test('OpenSSL refuses a public name signed with the stolen issuer', async (t) => {
  const box = await startBox(t);
  const issuer = 'state/ca/issuer.pem';
  const forge = async (name) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'forged.key'];
    const names = ['-subj', '/O=thief', '-addext', `subjectAltName=${name}`];
    await run(box, 'openssl', 'req', '-x509', '-CA', issuer, '-CAkey', issuer, ...key, ...names, '-out', 'forged.crt');
    return run(box, 'openssl', 'verify', '-CAfile', ROOT, '-untrusted', issuer, 'forged.crt');
  };
  assert.match(await forge('DNS:printer.local'), /OK/);
  for (const name of ['DNS:example.com', 'IP:203.0.113.5', 'IP:2001:db8::1']) {
    await assert.rejects(forge(name), /permitted subtree violation/);
  }
});

test('plain HTTP on the TLS port is redirected', async (t) => {
  const box = await startBox(t);
  const written = ['-o', '/dev/null', '-w', '%{http_code} %{url_effective}'];
  assert.equal(await curl(box, '-L', ...written, `http://${box.address}/health?a=b`), `200 ${box.url}/health?a=b`);
  assert.match(await curl(box, '-H', 'Host: rebound.example.com', `http://${box.address}/`), /tls\.names/);
});

test('the trust page, the download and `bothy ca` agree on the root', async (t) => {
  const box = await startBox(t, { config: { expose: { agent: { web: { http_listen: '127.0.0.1:0' } } } } });
  const [plain] = await box.waitForLog(/http:\/\/127\.0\.0\.1:\d+/);
  const { fingerprint256 } = new X509Certificate(box.root);

  for (const origin of [plain, box.url]) {
    assert.ok((await curl(box, `${origin}/trust`)).includes(fingerprint256));
    assert.equal(await curl(box, `${origin}/ca.crt`), box.root);
  }
  assert.ok((await box.run(['ca'])).stdout.includes(fingerprint256));
  assert.equal((await box.run(['ca', 'root'])).stdout, box.root);

  const authorized = ['-H', `Authorization: Bearer ${box.token}`, '-o', '/dev/null'];
  const written = await curl(box, ...authorized, '-w', '%{http_code} %{redirect_url}', `${plain}/fisk/v1/sessions`);
  assert.equal(written, `307 ${box.baseUrl}/sessions`);
});

test('a later public name waits for `bothy ca reset`, which a running turn survives', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const servername = 'pump.example.org';
  await box.restart({ config: { tls: { names: [servername, 'pump.lan'] } } });
  await box.waitForLog(/leaves out pump\.example\.org.*bothy ca reset/);
  assert.match((await box.run(['ca'])).stdout, /Left out: +pump\.example\.org/);
  await handshake(box, { servername: 'pump.lan' });
  await assert.rejects(handshake(box, { servername }), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });

  const pause = gate();
  model.reply('before ', pause, 'after');
  const turn = await box.api.turn('t', 'hi');
  await turn.until('text-delta');
  assert.match((await box.run(['ca', 'reset'])).stdout, /old CA is kept in .*ca\.old-1/);
  const ca = readFileSync(box.path(ROOT));
  await waitFor('the new CA', () => verifies(box, { servername, ca }));
  pause.open();
  assert.equal((await turn.finished()).said, 'before after');
});

test("a site's certificate is served and reloaded, in the key formats that sites have", async (t) => {
  const box = createBox(t);
  const servername = 'pump.example.org';
  const issue = async (...makeKey) => {
    writeFileSync(box.path('next.key'), await run(box, 'openssl', ...makeKey));
    const names = ['-subj', `/CN=${servername}`, '-addext', `subjectAltName=DNS:${servername}`];
    const certificate = await run(box, 'openssl', 'req', '-x509', '-key', 'next.key', ...names);
    writeFileSync(box.path('site.crt'), certificate);
    renameSync(box.path('next.key'), box.path('site.key'));
    return certificate;
  };
  const first = await issue('genrsa', '-traditional', '2048');
  await box.start({ config: { tls: { cert_file: box.path('site.crt'), key_file: box.path('site.key') } } });
  await handshake(box, { servername, ca: first });

  const ca = await issue('ecparam', '-name', 'secp384r1', '-genkey');
  await waitFor('the renewed certificate', () => verifies(box, { servername, ca }));

  writeFileSync(box.path('site.key'), '');
  await waitFor('a warning', async () => (await handshake(box, { servername, ca })) && /site\.key.*stays in use/.test(box.logs));
  await handshake(box, { servername: 'localhost' });
});

test('kill -9 at each step of the first start leaves a box that starts, with any root that it showed', async (t) => {
  for (const step of ['ca.lock', 'ca.draft', 'ca', 'ca.made']) {
    const box = createBox(t);
    await mkdir(box.stateDir, { mode: 0o700 });
    const watcher = watch(box.stateDir);
    const reached = new Promise((resolve) => watcher.on('change', (_, name) => name === step && resolve()));
    box.launch();
    await withDeadline(step, reached).finally(() => watcher.close());
    await box.kill();
    const shown = existsSync(box.path(ROOT)) ? readFileSync(box.path(ROOT), 'utf8') : undefined;

    await box.start();
    await handshake(box, { ca: shown ?? box.root });
    assert.doesNotMatch(box.logs, /a new CA was made/);
  }
});

test('lost files are repaired, or refused, or replaced aloud', async (t) => {
  const box = await startBox(t);
  const { root } = box;
  const lose = async (...names) => {
    await box.kill();
    names.forEach((name) => rmSync(box.path('state', name), { recursive: true }));
  };

  await lose('ca/root.crt', 'ca/leaf.pem');
  await box.start();
  await handshake(box, { ca: root });

  await lose('ca/issuer.pem', 'ca/leaf.pem');
  for (const command of [['serve', '--listen', '127.0.0.1:0'], ['ca']]) {
    const { code, stderr } = await box.run(command);
    assert.equal(code, 1);
    assert.match(stderr, /issuer\.pem.*bothy ca reset/);
  }
  assert.equal(readFileSync(box.path(ROOT), 'utf8'), root);

  await lose('ca');
  await box.start();
  await box.waitForLog(/a new CA was made/);
  await handshake(box);
});
