// Who gets in: Origin, Host, CORS and tokens, in the order that they are checked.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { PROTOCOLS, sessionId, startBox } from './support/index.js';

const PAGE = 'http://localhost:5173';
const config = { expose: { agent: { web: { origins: [PAGE] } } }, tls: { names: ['shed.lan'] } };
const preflight = { origin: PAGE, 'access-control-request-method': 'POST' };
const corsHeaders = ({ headers }) => Object.keys(headers).filter((name) => name.startsWith('access-control-'));

for (const protocol of PROTOCOLS) {
  test(`the guard (${protocol})`, async (t) => {
    const box = await startBox(t, { config });
    const owner = box.client({ protocol });
    const stranger = box.client({ protocol, token: null });

    await t.test('checks Origin, Host, preflight, token, path and method, in that order', async () => {
      const options = (client, path, headers) => client.request('OPTIONS', path, { headers });
      await (await options(stranger, 'nowhere', { ...preflight, origin: 'http://other.test', host: 'other.test' })).expect(403, /origin/i);
      await (await options(stranger, 'nowhere', { ...preflight, host: 'other.test' })).expect(403, /tls\.names/);
      await (await options(stranger, 'nowhere', preflight)).expect(204);
      await (await options(stranger, 'vercel', { origin: PAGE })).expect(401);
      await (await options(owner, 'nowhere', { origin: PAGE })).expect(404);
      await (await options(owner, 'vercel', { origin: PAGE })).expect(405);
    });

    await t.test('answers HEAD as GET, without the body', async () => {
      for (const [path, status] of [['/health', 200], ['card', 401]]) await (await stranger.request('HEAD', path)).expect(status, /^$/);
    });

    await t.test('takes an Origin only if it is listed byte for byte, or is the box', async () => {
      for (const origin of [PAGE, box.url]) await (await owner.get('card', { headers: { origin } })).expect(200);
      const near = [`${PAGE}/`, `${PAGE}0`, 'http://LOCALHOST:5173', 'https://localhost:5173', 'http://localhost', 'null', '*'];
      for (const origin of [...near, `http://${box.address}`, 'https://127.0.0.1:1']) {
        const reply = await (await owner.get('card', { headers: { origin } })).expect(403);
        assert.deepEqual(corsHeaders(reply), [], origin);
      }
    });

    await t.test('gives a listed origin CORS headers, on refusals too, and never credentials', async () => {
      const headers = { origin: PAGE };
      const replies = [owner.get('card', { headers }), owner.turn('t', 'hi', { headers }), owner.get('nowhere', { headers }), owner.post('vercel', {}, { headers }), stranger.get('card', { headers })];
      for (const reply of await Promise.all(replies)) {
        assert.equal(reply.headers['access-control-allow-origin'], PAGE, `on a ${reply.status}`);
        assert.equal(reply.headers['access-control-expose-headers'], '*');
        assert.match(reply.headers.vary, /Origin/i);
        assert.equal(reply.headers['access-control-allow-credentials'], undefined);
      }
      assert.deepEqual(corsHeaders(await owner.get('card')), []);
    });

    await t.test('answers a preflight with the methods, and the headers that were asked for', async () => {
      const asked = 'authorization,content-type,user-agent';
      const { headers } = await stranger.request('OPTIONS', 'vercel', { headers: { ...preflight, 'access-control-request-headers': asked } });
      assert.equal(headers['access-control-allow-headers'], asked);
      assert.equal(headers['access-control-max-age'], '600');
      assert.deepEqual(headers['access-control-allow-methods'].split(', ').sort(), ['DELETE', 'GET', 'OPTIONS', 'PATCH', 'POST', 'PUT']);
      const plain = await stranger.request('OPTIONS', 'vercel', { headers: preflight });
      assert.match(plain.headers['access-control-allow-headers'], /Content-Type/i);
    });

    await t.test("takes a Host that is one of the box's names, whatever its port or case", async () => {
      for (const host of ['localhost', 'LocalHost:1', '127.0.0.1:443', '[::1]:8443', 'shed.lan', 'SHED.lan:9']) {
        await (await owner.get('card', { headers: { host } })).expect(200);
      }
      for (const host of ['other.test', 'localhost.other.test', 'xshed.lan', 'a.shed.lan', '127.0.0.1.other.test']) {
        for (const path of ['card', '/health']) await (await owner.get(path, { headers: { host } })).expect(403, /tls\.names/);
      }
    });

    await t.test('wants a token on every route but the open ones', async () => {
      const id = sessionId('t');
      const reads = ['card', 'sessions', `vercel/sessions/${id}`, `agui/sessions/${id}`, 'vercel/t/stream'].map((path) => ['GET', path]);
      const writes = [['POST', 'vercel'], ['POST', 'agui'], ['POST', `sessions/${id}/stop`], ['PATCH', `sessions/${id}`], ['DELETE', `sessions/${id}`]];
      for (const [method, path] of [...reads, ...writes]) {
        const reply = await (await stranger.request(method, path)).expect(401);
        assert.match(reply.headers['www-authenticate'], /^Bearer/);
      }
      await (await stranger.get('/health')).expect(200);
      assert.equal(await (await stranger.get('/ca.crt')).text(), box.root);
    });

    await t.test('takes only the whole token, as a bearer', async () => {
      const { token } = box;
      const changed = token.slice(0, -1) + (token.endsWith('a') ? 'b' : 'a');
      for (const authorization of ['Bearer', token, `Basic ${token}`, `Bearer ${token}a`, `Bearer ${token.slice(0, -1)}`, `Bearer ${changed}`, 'Bearer ../ca/root.crt']) {
        await (await stranger.get('card', { headers: { authorization } })).expect(401);
      }
      await (await stranger.get('card', { headers: { authorization: `bearer ${token}` } })).expect(200);
    });
  });
}

test('tokens are made, listed and revoked beside the server, and are stored nowhere', async (t) => {
  const box = await startBox(t);
  const { stdout } = await box.run(['token', 'create', 'laptop']);
  assert.match(stdout, /^\S{32,}\n$/);
  const token = stdout.trim();
  const laptop = box.client({ token });
  await laptop.json('card');

  const again = await box.run(['token', 'create', 'laptop']);
  assert.deepEqual([again.code, again.stdout], [1, '']);
  assert.match(again.stderr, /laptop/);
  const listed = (await box.run(['token', 'list'])).stdout;
  assert.match(listed, /laptop/);
  const stored = readdirSync(box.stateDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  for (const text of [listed, box.logs, ...stored.map(({ parentPath, name }) => name + readFileSync(join(parentPath, name), 'latin1'))]) {
    assert.ok(!text.includes(token));
  }

  assert.equal((await box.run(['token', 'revoke', 'laptop'])).code, 0);
  await (await laptop.get('card')).expect(401);
  await box.api.json('card');
  assert.equal((await box.run(['token', 'revoke', 'laptop'])).code, 1);
});

test("one box's token is no use on another", async (t) => {
  const [one, other] = await Promise.all([startBox(t), startBox(t)]);
  await (await other.client({ token: one.token }).get('card')).expect(401);
});
