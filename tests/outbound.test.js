// How bothy reaches other servers: through Debian's tinyproxy, over kept connections, and by `.local` names.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import mdns from 'multicast-dns';
import { PROVIDERS, atEnd, call, createBox, freePort, gate, startBox, startModel, waitFor } from './support/index.js';
import { isolate } from './support/isolated.js';

const [PUBLIC, MAC] = ['192.0.2.10', '192.168.77.5'];
isolate(`ip address add ${PUBLIC}/32 dev lo; ip link add lan type veth peer name far; ip address add ${MAC}/24 dev lan; ip link set lan up; ip link set far up; ip route add 224.0.0.0/4 dev lan`);

/** Puts the model on `address`, and counts the connections that it gets there. */
async function expose(t, model, address, host = address) {
  const { protocol, port } = new URL(model.url);
  const sockets = [];
  const server = createServer((socket) => {
    const onward = connect(Number(port), '127.0.0.1');
    sockets.push(socket);
    for (const [from, to] of [[socket, onward], [onward, socket]]) from.on('error', () => to.destroy()).pipe(to);
  });
  await once(server.listen(0, address), 'listening');
  atEnd(t, () => (server.close(), sockets.forEach((socket) => socket.destroy())));
  model.url = `${protocol}//${host}:${server.address().port}`;
  return sockets;
}

/** Only the proxy knows `model.example.org`, as on a campus whose resolver keeps to its own names. */
async function startProxy(t, box, settings = '') {
  const port = await freePort();
  writeFileSync(box.path('hosts'), `${PUBLIC} model.example.org\n`);
  writeFileSync(box.path('tinyproxy.conf'), `Listen 127.0.0.1\nPort ${port}\nLogLevel Info\nLogFile "${box.path('proxy.log')}"\n${settings}\n`);
  const script = 'mount --bind hosts /etc/hosts; exec tinyproxy -d -c tinyproxy.conf';
  const child = spawn('unshare', ['--mount', 'sh', '-ec', script], { cwd: box.folder, stdio: 'inherit' });
  atEnd(t, () => child.kill('SIGKILL'));
  writeFileSync(box.path('proxy.log'), '', { flag: 'a' });
  const log = () => readFileSync(box.path('proxy.log'), 'utf8');
  await waitFor('tinyproxy', () => log().includes('Accepting connections') || assert.equal(child.exitCode, null));
  return { address: `127.0.0.1:${port}`, requests: () => [...log().matchAll(/Request \(file descriptor \d+\): (\S+ \S+)/g)].map((found) => found[1]) };
}

async function startTlsModel(t, box) {
  const subject = ['-subj', '/CN=model', '-addext', 'subjectAltName=DNS:model.example.org', '-addext', 'basicConstraints=critical,CA:FALSE'];
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', '-'];
  const pem = execFileSync('openssl', ['req', '-x509', ...key, ...subject], { stdio: 'pipe' });
  writeFileSync(box.path('model.pem'), pem);
  const model = await startModel(t, { pem });
  await expose(t, model, PUBLIC, 'model.example.org');
  return model.always('Hello.');
}

const llm = { ca_file: 'model.pem', context_tokens: 100_000 };
const failureOf = async (box, thread) => (await box.api.say(thread, 'hi')).errorText;

test('a proxy carries TLS turns through one tunnel, and the model never sees its password', async (t) => {
  const box = createBox(t);
  const model = await startTlsModel(t, box);
  const proxy = await startProxy(t, box, 'BasicAuth lab open-sesame');

  await box.start({ model, config: { llm }, env: { HTTPS_PROXY: `http://lab:open-sesame@${proxy.address}` } });
  for (const thread of ['a', 'b']) assert.equal((await box.api.say(thread, 'hi')).said, 'Hello.');

  assert.deepEqual([...new Set(proxy.requests())], [`CONNECT ${new URL(model.url).host}`]);
  assert.equal(model.requests[0].headers['proxy-authorization'], undefined);

  await box.restart({ config: { llm, proxy: `http://lab:wrong-word@${proxy.address}` } });
  const refusal = await failureOf(box, 'c');
  assert.match(refusal, /through the proxy 127\.0\.0\.1:\d+, .*refused with 40[17].*user name and password/);
  assert.doesNotMatch(refusal + box.logs, /wrong-word|open-sesame/);

  await box.restart({ config: { llm, no_proxy: ['*.example.org'] } });
  assert.match(await failureOf(box, 'd'), /cannot find the address of model\.example\.org/);
});

test('plain HTTP goes through a proxy only beyond the local network', async (t) => {
  const box = createBox(t);
  const proxy = await startProxy(t, box);
  const [near, far] = [(await startModel(t)).always('Near.'), (await startModel(t)).always('Far.')];
  await expose(t, near, MAC);
  await expose(t, far, PUBLIC);
  const config = { proxy: proxy.address, llm: { allow_http: true } };

  await box.start({ model: near, config });
  assert.equal((await box.api.say('a', 'hi')).said, 'Near.');
  assert.deepEqual(proxy.requests(), []);

  await box.restart({ model: far });
  assert.equal((await box.api.say('c', 'hi')).said, 'Far.');
  assert.ok(proxy.requests().includes(`POST ${far.url}/v1/messages`), proxy.requests().join());
});

for (const provider of PROVIDERS) {
  test(`calls share a connection, a closed one is replaced, and a stop hangs up (${provider})`, async (t) => {
    const model = await startModel(t, { provider });
    const sockets = await expose(t, model, '127.0.0.1');
    const box = await startBox(t, { model, config: { llm: { context_tokens: 100_000 } } });
    for (let round = 0; round < 8; round++) model.reply(call('read_file', { path: `${round}.txt` }));
    model.reply('Done.').reply('Again.').reply('Half', gate());

    assert.equal((await box.api.say('a', 'go')).said, 'Done.');
    // A call may start before the last one's final packet has come, and then opens another.
    assert.ok(sockets.length <= 3, `${sockets.length} connections for 9 calls`);

    await Promise.all(sockets.filter((socket) => !socket.destroyed).map((socket) => once(socket.end(), 'close')));
    assert.equal((await box.api.say('a', 'go')).said, 'Again.');

    await (await box.api.turn('b', 'go')).until('text-delta');
    await (await box.api.post('sessions/b/stop')).expect(200);
    await waitFor('the hang-up', () => model.requests.at(-1).closed);
  });
}

test('a .local name is found with no help from the system', async (t) => {
  const model = (await startModel(t)).always('Hello.');
  await expose(t, model, MAC, 'Mac.local');
  const responder = mdns();
  atEnd(t, () => responder.destroy());
  responder.on('query', ({ questions }) => {
    if (questions.some(({ name }) => name.toLowerCase() === 'mac.local')) responder.respond([{ name: 'Mac.local', type: 'A', ttl: 120, flush: true, data: MAC }]);
  });

  // Nothing listens at the proxy's address, and a local name must not need it.
  const box = await startBox(t, { model, config: { llm: { allow_http: true }, proxy: '127.0.0.1:9' } });
  assert.equal((await box.api.say('a', 'hi')).said, 'Hello.');

  await box.restart({ config: { mcp_clients: [{ name: 'gone', url: 'http://gone.local/mcp' }] } });
  await box.waitForLog(/gone\.local: no machine on the local network answers to that name/);
});
