// Every route against no credential, each role and another account. A route without a row fails.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { promptBody, sessionId, startBox } from './support/index.js';
import { openSession } from './support/iris.js';

const OPEN = 'open';
const ANYONE = 'viewer';
const MEMBER = 'member';
const OWNER = 'owner';
/** Any role, on a thread of its own account. Another account, an owner's included, gets 404. */
const OWN = 'own';
/** As OWN, for members and owners. A viewer gets 403. */
const OWN_MEMBER = 'own member';
/** It would act on the machine that runs the tests, so here only those who must be refused send it. */
const ON_THE_HOST = null;

/**
 * `[route, who may use it, the status that they get, the JSON to send]`. Paths without a leading
 * slash are under the base path. Most bodies are left out, so that 400 shows a request was let in
 * and nothing was changed. Rows that delete come last.
 */
const ROWS = [
  ['GET /', OPEN, 200],
  ['GET /index.html', OPEN, 200],
  ['GET /assets/{folder}/{name}', OPEN, 404],
  ['GET /health', OPEN, 200],
  ['GET /trust', OPEN, 200],
  ['GET /ca.crt', OPEN, 200],
  ['POST /setup', OPEN, 400],
  ['POST /login', OPEN, 400],
  ['GET /secret-drop/{token}', OPEN, 404],
  ['POST /secret-drop/{token}', OPEN, 404],

  ['POST vercel', ANYONE, 400],
  ['POST agui', ANYONE, 400],
  ['GET card', ANYONE, 200],
  ['GET sessions', ANYONE, 200],
  ['GET vercel/{thread}/stream', ANYONE, 204],
  ['GET vercel/sessions/{id}', OWN, 200],
  ['GET agui/sessions/{id}', OWN, 200],
  ['PATCH sessions/{id}', OWN, 200, { title: 'x' }],
  ['GET sessions/{id}/files/{name}', OWN, 200],
  ['POST sessions/{id}/stop', OWN, 200],
  ['DELETE sessions/{id}/always', OWN, 204],
  ['POST sessions/{id}/handover', OWN_MEMBER, 201, { to: 'viewer' }],
  ['POST sessions/{id}/compact', OWN, 502],
  ['POST sessions/{id}/reset', OWN, 204],

  ['GET /ws', ANYONE, 426],
  ['GET /agents', ANYONE, 200],
  ['POST /upload', ANYONE, 400],
  ['GET /files/{channel}/{name}', OWN, 200],
  ['POST /sessions', ANYONE, 400],
  ['GET /sessions', ANYONE, 200],
  ['POST /sessions/open', ANYONE, 400],
  ['POST /sessions/email-inbound', OWN, 200, ({ email }) => ({ from: email, text: '/box_status' })],
  ['GET /sessions/{id}', OWN, 200],
  ['PATCH /sessions/{id}', OWN, 200, {}],
  ['POST /sessions/{id}/message', OWN, 200, { text: '/box_status' }],
  ['POST /sessions/{id}/answer', OWN, 400],
  ['POST /sessions/{id}/inject-turn', OWN, 200, { text: 'x' }],
  ['POST /sessions/{id}/attachments', OWN, 400],
  ['POST /sessions/{id}/stop', OWN, 200],
  ['POST /sessions/{id}/compact', OWN, 502],
  ['POST /sessions/{id}/reset', OWN, 200],
  ['GET /sessions/{id}/history', OWN, 200],
  ['GET /sessions/{id}/stream', OWN, 200],
  ['POST /bridge', ANYONE, 400],
  ['GET /bridge/jobs/{id}', OWN, 200],
  ['POST /bridge/jobs/{id}/stop', OWN, 200],

  ['GET /secrets', OWNER, 200],
  ['GET /secrets/{name}', OWNER, 404],
  ['GET /secret/{name}', OWNER, 404],
  ['PUT /secrets/{name}', OWNER, 400],
  ['DELETE /secrets/{name}', OWNER, 404],
  ['POST /secret-drops', OWNER, 400],
  ['GET /secret-drops', OWNER, 200],
  ['DELETE /secret-drops/{id}', OWNER, 404],

  ['POST /mcp', ANYONE, 400],
  ['GET /metrics', ANYONE, 200],
  ['GET /api/me', ANYONE, 200],
  ['POST /api/password', ANYONE, 400],
  ['GET /api/tools', ANYONE, 200],
  ['POST /api/tools/check', ANYONE, 400],
  ['GET /api/events', ANYONE, 200],
  ['GET /api/box', ANYONE, 200],
  ['POST /api/markdown', ANYONE, 400],
  ['GET /api/export/{id}', OWN, 200],
  ['GET /api/tokens', ANYONE, 200],
  ['POST /api/runs', ANYONE, 200, { tool: 'box_status' }],
  ['GET /api/runs', MEMBER, 200],
  ['POST /api/runs/stop', MEMBER, 200],
  ['GET /api/runs/{id}', ANYONE, 404],
  ['POST /api/runs/{id}/answer', MEMBER, 404, { approve: true }],
  ['POST /api/runs/{id}/stop', MEMBER, 404],
  ['POST /api/runs/{id}/clear', MEMBER, 404],
  ['GET /api/box/readings/{name}', ANYONE, 404],
  ['GET /api/watches', ANYONE, 200],
  ['GET /api/watches/{name}', ANYONE, 404],
  ['PUT /api/watches/{name}', MEMBER, 400],
  ['DELETE /api/watches/{name}', MEMBER, 404],
  ['POST /api/watches/{name}/trial', MEMBER, 400],
  ['POST /api/watches/{name}/readings', MEMBER, 404],
  ['GET /api/watches/{name}/readings', ANYONE, 404],
  ['GET /api/watches/{name}/readings.csv', ANYONE, 404],
  ['GET /api/watches/{name}/summary', ANYONE, 404],
  ['GET /api/alarms', ANYONE, 200],
  ['POST /api/alarms/{id}/ack', MEMBER, 404],
  ['POST /api/alarms/{id}/mute', MEMBER, 400],
  ['GET /api/history', ANYONE, 200],
  ['GET /api/jobs', ANYONE, 200],
  ['PUT /api/jobs/{name}', MEMBER, 400],
  ['DELETE /api/jobs/{name}', MEMBER, 404],
  ['POST /api/jobs/{name}/preview', MEMBER, 400],
  ['POST /api/jobs/{name}/pause', MEMBER, 404],
  ['POST /api/jobs/{name}/resume', MEMBER, 404],
  ['POST /api/jobs/{name}/run', MEMBER, 404],
  ['GET /api/notify', ANYONE, 200],
  ['PUT /api/notify/{name}', OWNER, 400],
  ['DELETE /api/notify/{name}', OWNER, 404],
  ['POST /api/notify/{name}/test', OWNER, 404],
  ['GET /api/folder', ANYONE, 200],
  ['GET /api/folder/search', ANYONE, 400],
  ['GET /api/folder/files/{path...}', ANYONE, 404],
  ['DELETE /api/folder/files/{path...}', MEMBER, 404],
  ['PUT /api/folder/files/{path...}', MEMBER, 200, 'text'],
  ['POST /api/tokens', ANYONE, 400],
  ['DELETE /api/tokens', ANYONE, 400],
  ['DELETE /api/tokens/{name}', ANYONE, 404],
  ['GET /api/colleagues', MEMBER, 200],
  ['GET /api/users', OWNER, 200],
  ['POST /api/users', OWNER, 400],
  ['PATCH /api/users/{name}', OWNER, 404, {}],
  ['DELETE /api/users/{name}', OWNER, 404],
  ['GET /api/removed-users', OWNER, 200],
  ['DELETE /api/removed-users/{id}', OWNER, 404],
  ['GET /api/settings', OWNER, 200],
  ['PATCH /api/settings', OWNER, 400],
  ['POST /api/model/test', OWNER, 400],
  ['GET /api/audit', OWNER, 200],
  ['GET /api/audit.csv', OWNER, 200],

  ['GET /api/config', OWNER, 200],
  ['PUT /api/config', OWNER, 400, { unknown_key: 1 }],
  ['GET /api/scripts', OWNER, 200],
  ['GET /api/scripts/{name}', OWNER, 404],
  ['DELETE /api/scripts/{name}', OWNER, 404],
  ['PUT /api/scripts/{name}', OWNER, 200, 'text'],
  ['GET /api/devices', OWNER, 200],
  ['GET /api/instruments', ANYONE, 200],
  ['POST /api/instruments/try', OWNER, 400],
  ['GET /api/system', OWNER, 200],
  ['POST /api/backup', OWNER, 400],
  ['POST /api/restore', OWNER, 400],
  ['GET /api/logs', OWNER, ON_THE_HOST],
  ['POST /api/update', OWNER, ON_THE_HOST],
  ['POST /api/system/restart', OWNER, ON_THE_HOST],
  ['POST /api/system/reboot', OWNER, ON_THE_HOST],
  ['POST /api/system/poweroff', OWNER, ON_THE_HOST],

  ['DELETE sessions/{id}', OWN, 204],
  ['DELETE /sessions/{id}', OWN, 200],
  ['DELETE /bridge/jobs/{id}', OWN, 200],
  ['POST /logout', ANYONE, 200],
];

function routesInSource() {
  const source = readFileSync(new URL('../src/web/routes.rs', import.meta.url), 'utf8');
  const [, underBasePath, atRoot] = source.split(/^static /m);
  const routes = (table) => [...table.matchAll(/Route\("(\w+)", "([^"]+)"/g)];
  return [
    ...routes(underBasePath).map(([, method, path]) => `${method} ${path.slice(1)}`),
    ...routes(atRoot).map(([, method, path]) => `${method} ${path}`),
  ];
}

/** A user of this role, with a thread, a file, a session and a bridge conversation. */
async function person(box, role, name = role) {
  const added = await box.run(['user', 'add', name, '--role', role], { env: { BOTHY_PASSWORD: 'long enough' } });
  assert.equal(added.code, 0, added.stderr);
  const client = box.client({ token: await box.createToken(name, '--user', name) });
  await (await client.post('vercel', promptBody(name, '/box_status'))).finished();
  const upload = await client.request('POST', `/upload?channel=WEBUI-${name}`, { body: 'x', headers: { 'x-filename': 'x.txt' } });
  const file = (await upload.json()).local.split('/').at(-1);
  const email = `${name}@lab.example`;
  const session = await openSession(client, { clientEmail: email });
  await (await client.post('/bridge', { text: '/box_status', requestId: name })).expect(200, /uptime/);
  const pathOf = (pattern) =>
    pattern
      .replace('/sessions/{id}', (match, at) => (at === 0 ? `/sessions/${session.id}` : match))
      .replace('jobs/{id}', `jobs/${name}`)
      .replace('{id}', sessionId(name))
      .replace('{channel}', `WEBUI-${name}`)
      .replace(/(files\/.*)\{name\}/, `$1${file}`)
      .replace(/\{[\w.]+\}/g, 'nothing');
  return { name, role, client, email, pathOf };
}

test('every route has a row', () => {
  assert.deepEqual(ROWS.map(([route]) => route).sort(), routesInSource().sort());
});

test('every route lets in whom it should, and nobody else', async (t) => {
  const box = await startBox(t);
  const people = [await person(box, 'owner', 'first'), await person(box, 'member'), await person(box, 'viewer')];
  const strangers = [box.client({ token: null }), box.client({ token: 'bothy_wrong' }), box.client({ token: null, headers: { cookie: `iris_webui_session=${'0'.repeat(48)}` } })];
  const wrong = [];
  for (const [route, who, status, body] of ROWS) {
    const [method, pattern] = route.split(' ');
    const expect = async (expected, client, asker, holder) => {
      if (expected === ON_THE_HOST) return;
      const reply = await client.request(method, holder.pathOf(pattern), { json: typeof body === 'function' ? body(holder) : body });
      if (reply.status !== expected) wrong.push(`${route}: ${asker} on ${holder.name}'s got ${reply.status}, not ${expected}`);
      reply.close();
    };
    for (const stranger of strangers) await expect(who === OPEN ? status : 401, stranger, 'a stranger', people[0]);
    for (const holder of people) {
      const isBelow = ({ role }) => (who === OWNER && role !== OWNER) || ([MEMBER, OWN_MEMBER].includes(who) && role === 'viewer');
      const others = people.filter((other) => [OWN, OWN_MEMBER].includes(who) && other !== holder);
      for (const other of others) await expect(isBelow(other) ? 403 : 404, other.client, other.name, holder);
      await expect(isBelow(holder) ? 403 : status, holder.client, holder.name, holder);
    }
  }
  assert.deepEqual(wrong, []);
});

test('a token with no approvals changes nothing that takes a person', async (t) => {
  const box = await startBox(t);
  const client = box.client({ token: await box.createToken('assistant', '--no-approvals') });
  const allowed = [];
  for (const [route] of ROWS.filter(([route, who]) => who === OWNER || ((who === MEMBER || route.includes('/api/tokens')) && !route.startsWith('GET ')))) {
    const [method, pattern] = route.split(' ');
    // A name that is also the end of an allowed route.
    const reply = await client.request(method, pattern.replace(/\{[^}]+\}/g, 'stop'));
    if (reply.status !== 403) allowed.push(route);
    reply.close();
  }
  assert.deepEqual(allowed.sort(), [
    'POST /api/jobs/{name}/pause',
    'POST /api/jobs/{name}/preview',
    'POST /api/runs/stop',
    'POST /api/runs/{id}/stop',
    'POST /api/watches/{name}/trial',
  ]);
});
