// The audit log, as an inspector would use it. How it drops old entries: src/access/audit/tests.rs.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CONFIG } from './fixtures/state.js';
import { createBox, sessionId, startBox } from './support/index.js';

const PASSWORD = 'correct horse';
const expect = async (reply, ...wanted) => (await reply).expect(...wanted);
const search = async (box, query) => (await box.api.json(`/api/audit?${new URLSearchParams(query)}`)).entries;
const deeds = async (box, query) => (await search(box, query)).map(({ who, action }) => `${who} ${action}`).reverse();

/** Read by Python's parser, which shares no code with bothy. */
async function exported(box, query = {}) {
  const reply = await expect(box.api.get(`/api/audit.csv?${new URLSearchParams(query)}`), 200);
  assert.match(reply.headers['content-disposition'], /^attachment/);
  const read = "import csv, json; print(json.dumps(list(csv.DictReader(open(0, encoding='utf-8-sig', newline=''), strict=True))))";
  return JSON.parse(execFileSync('python3', ['-c', read], { input: await reply.bytes() }));
}

test('entries name the token, and are found by text, person and time', async (t) => {
  const box = await startBox(t);
  const logIn = (user, password) => box.client({ token: null }).post('/login', { user, password });
  await expect(box.api.post('/api/users', { name: 'Ada', role: 'member', password: PASSWORD }), 201);
  for (const user of ['Ada', 'Ada', 'typed-a-password-here']) await expect(logIn(user, 'wrong password'), 401);
  await expect(logIn('Ada', PASSWORD), 200);
  await box.api.say('t', '/box_status');
  await expect(box.api.delete(`sessions/${sessionId('t')}`), 204);
  const { sessionId: session } = await (await box.api.post('/sessions', { originChannel: 'lab', originThreadTs: '1' })).json();
  await expect(box.api.delete(`/sessions/${session}`), 200);

  assert.deepEqual(await deeds(box, { who: ' ada' }), ['Ada login.failed', 'Ada login.failed', 'Ada login']);
  assert.deepEqual(await deeds(box, { q: 'FAILED 127.0.0.1' }), ['Ada login.failed', 'Ada login.failed', '(unknown) login.failed']);
  assert.deepEqual(await deeds(box, { q: 'typed-a-password' }), []);
  assert.deepEqual(await deeds(box, { q: 'member', who: 'owner' }), ['owner user.add']);
  const deletions = await search(box, { q: 'thread.delete' });
  assert.deepEqual(deletions.map(({ token }) => token), ['test', 'test']);
  assert.equal(deletions[1].detail, sessionId('t'));
  assert.equal((await search(box, { who: 'Ada' }))[0].token, undefined);

  const all = await search(box, {});
  const [{ time: last }, { time: first }] = [all[0], all.at(-1)];
  const shifted = (time, seconds) => new Date(Date.parse(time) + seconds * 1000).toISOString();
  assert.deepEqual(await search(box, { from: first, to: last }), all);
  assert.deepEqual(await search(box, { from: first.slice(0, 10), to: last.slice(0, 10), q: '', who: '' }), all);
  assert.deepEqual(await search(box, { from: shifted(last, 1) }), []);
  assert.deepEqual(await search(box, { to: shifted(first, -1) }), []);
  assert.deepEqual((await box.api.json(`/api/audit?from=${shifted(first, 7200).replace('Z', '+02:00')}`)).entries, all);
  await expect(box.api.get('/api/audit?from=yesterday'), 400, /`from` must be a time such as/);
  await expect(box.api.get('/api/audit.csv?from=2027-01-02&to=2027-01-01'), 400, /later than/);
});

test('the export has every entry that passes the filter, and text stays text', async (t) => {
  const box = await startBox(t);
  const names = ['-2_3', '007', 'plain'];
  for (const name of names) {
    const { token } = await (await expect(box.api.post('/api/tokens', { name }), 201)).json();
    await expect(box.client({ token }).request('PUT', '/secrets/PIN', { json: { value: 'a long enough value' } }), 200);
  }
  for (let batch = 0; batch < 7; batch++) await Promise.all(Array.from({ length: 30 }, () => box.api.json('/secrets/PIN')));

  const rows = await exported(box);
  assert.deepEqual(rows.map(({ seq }) => Number(seq)).reverse(), Array.from({ length: 217 }, (_, index) => index + 1));
  const [newest] = await search(box, { limit: 1 });
  const blank = { tool: '', approved_by: '', state: '', exit_code: '', cleanup: '', run: '' };
  assert.deepEqual(rows[0], { seq: '217', time: newest.time, who: 'owner', token: 'test', action: 'secret.read', detail: 'PIN', ...blank });
  assert.deepEqual((await exported(box, { q: 'secret.set' })).map(({ token }) => token), ['plain', "'007", "'-2_3"]);
  assert.equal((await search(box, { limit: 1000 })).length, 200);
});

test('the log of the first release opens whole, and goes on', async (t) => {
  const fixture = join(import.meta.dirname, 'fixtures/format-1');
  const { token } = JSON.parse(readFileSync(join(fixture, 'expected.json')));
  const box = Object.assign(createBox(t, { config: CONFIG }), { token });
  cpSync(join(fixture, 'state'), box.stateDir, { recursive: true });
  const stored = JSON.parse(readFileSync(join(box.stateDir, 'store/audit/newest'))).value;
  await box.start();
  await expect(box.api.post('/api/tokens', { name: 'new' }), 201);

  const entries = (await search(box, { limit: 200 })).reverse();
  const shown = stored.map((entry) => ({ ...entry, time: new Date(entry.time).toISOString().replace(/\.\d+/, '') }));
  assert.deepEqual(entries.slice(0, stored.length), shown);
  assert.deepEqual([entries.at(-1).seq, entries.at(-1).action], [entries.length, 'token.create']);
});
