// Deleting what a removed user leaves, on both back ends.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, gate, startBox, startModel } from './support/index.js';
import { openSession } from './support/iris.js';
import { startBoxes, startNats } from './support/nats.js';

const config = { harness: { memory: { enabled: true } } };
const removed = async (box) => (await box.api.json('/api/removed-users')).users;

/** A user with a thread of each kind, a file and memories, all of which say `of-NAME`. */
async function addUser(box, model, name) {
  await (await box.api.post('/api/users', { name, role: 'member', password: 'correct horse' })).expect(201);
  const client = box.client({ token: await box.createToken('t', '--user', name) });
  const mark = `of-${name}`;
  const remember = () => call('memory_write', { key: 'k', description: mark, content: mark });
  model.reply(remember(), call('write_file', { path: 'a', content: mark }), call('attach', { path: 'a' })).reply('Done.');
  await client.say('t', mark);
  model.reply(remember()).reply('Done.').reply('Done.');
  await (await openSession(client)).say(mark, { userId: 'u1' });
  await (await client.post('/bridge', { text: mark })).expect(200);
  return client;
}

/** sled's table may keep old titles in its free space. */
function holders(folder, text) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => join(parentPath, name)).filter((path) => !path.includes('/table/') && readFileSync(path).includes(text));
}

test("a removed user's chats, files and memories are deleted at once or later, and nobody else's", async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config });
  const [al] = [await addUser(box, model, 'al'), await addUser(box, model, 'bo'), await addUser(box, model, 'cy')];
  const stays = await addUser(box, model, 'di');
  const before = holders(box.stateDir, 'of-di');
  assert.ok(before.length >= 7, before.join());

  model.reply('Half', gate());
  await (await al.turn('running', 'of-al')).until('text-delta');
  await (await box.api.delete('/api/users/al?chats=yes')).expect(400, /`keep` or `delete`/);
  await (await box.api.delete('/api/users/al?chats=delete')).expect(204);
  assert.deepEqual([holders(box.stateDir, 'of-al'), await removed(box)], [[], []]);

  // As format 1 left one: with no note of who it was.
  await (await box.api.delete('/api/users/bo')).expect(204);
  rmSync(box.path('state/store/removed-users'));
  assert.equal((await box.run(['user', 'remove', 'cy'])).code, 0);
  const users = await removed(box);
  assert.deepEqual(users.map(({ name }) => name), ['cy', null]);
  assert.equal(holders(box.stateDir, 'of-bo').length, before.length);
  for (const { id } of users) await (await box.api.delete(`/api/removed-users/${id}`)).expect(204);
  assert.deepEqual([holders(box.stateDir, 'of-bo'), holders(box.stateDir, 'of-cy'), await removed(box)], [[], [], []]);

  const living = /logs\/(\w+)\//.exec(before.join())[1];
  await (await box.api.delete(`/api/removed-users/${living}`)).expect(404);
  assert.deepEqual([holders(box.stateDir, 'of-di'), (await stays.json('sessions')).sessions.length], [before, 1]);
});

test('on JetStream too', async (t) => {
  const [model, nats] = [await startModel(t), await startNats(t)];
  const [box] = await startBoxes(t, 1, nats, { model, config });
  await addUser(box, model, 'al');
  await addUser(box, model, 'di');
  await (await box.api.delete('/api/users/al')).expect(204);
  const [{ id }, ...others] = await removed(box);
  await (await box.api.delete(`/api/removed-users/${id}`)).expect(204);
  assert.deepEqual([others, await removed(box)], [[], []]);

  await box.stop();
  const { code, stderr } = await box.run(['journal', 'copy', '--to', 'file']);
  assert.equal(code, 0, stderr);
  assert.deepEqual(holders(box.stateDir, 'of-al'), []);
  assert.equal(holders(box.path('state/store/memories'), 'of-di').length, 2);
});
