// What keeps a page true: `GET /api/events`, and the refusal of changes that are out of date.

import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { addUser } from './support/browser.js';
import { call, gate, promptBody, sessionId, startBox } from './support/index.js';
import { startShed } from './support/shed.js';

async function follow(client) {
  const events = await client.get('/api/events');
  assert.deepEqual(await events.next(), { type: 'all' });
  return events;
}

test('a page is told what changes, and may change only what it has seen', async (t) => {
  const { model, box, ran } = await startShed(t);
  await addUser(box, 'bo', 'member');
  const bo = box.client({ token: await box.createToken('bo', '--user', 'bo') });
  const row = async (thread) => (await box.api.json(`sessions?id=${sessionId(thread)}&detail`)).sessions[0];
  const answer = (thread, { toolUseId, revision }, approval) =>
    box.api.post(`vercel?revision=${revision}`, { id: thread, fiskAnswer: { toolUseId, kind: 'approve', approval } });

  await t.test('a thread’s start, title and deletion reach its own account only', async () => {
    const [own, other, hold] = [await follow(box.api), await follow(bo), gate()];
    const path = `sessions/${sessionId('t')}`;
    model.reply(hold, 'Hi.');
    const turn = await box.api.turn('t', 'hello');
    assert.equal((await own.until('thread')).id, sessionId('t'));
    hold.open();
    await turn.finished();
    for (const change of [() => box.api.patch(path, { title: 'new' }), () => box.api.delete(path)]) {
      const events = await follow(box.api);
      await change();
      await events.until('thread');
    }

    await box.run(['user', 'role', 'bo', 'viewer']);
    await other.until('me');
    assert.deepEqual(other.all('thread'), []);
    assert.equal((await bo.json('/api/tokens')).tokens[0].role, 'viewer');
  });

  await t.test('a change of settings is told, whether a route or a command made it', async () => {
    for (const change of [() => box.api.patch('/api/settings', { system_prompt: 'x' }), () => box.createToken('another')]) {
      const events = await follow(box.api);
      await change();
      await events.until('settings');
    }
  });

  await t.test('every change to a thread that has moved on is refused', async () => {
    model.always('Fine.');
    const first = promptBody('s', 'one');
    const [{ revision }] = (await (await box.api.post('vercel?detail&revision=0', first)).finished()).all('finish');
    const path = `sessions/${sessionId('s')}`;
    await (await box.api.patch(path, { title: 'A new title is no new turn', was: 'one' })).expect(200);
    const second = [`vercel?revision=${revision}`, promptBody('s', 'two'), { headers: { 'idempotency-key': 'k' } }];
    await (await box.api.post(...second)).finished();
    const before = await row('s');

    for (const stale of [
      () => box.api.post(`vercel?revision=${revision}`, { ...first, trigger: 'regenerate-message' }),
      () => box.api.post(`vercel?revision=${revision}`, promptBody('s', 'three')),
      () => box.api.post(`${path}/compact?revision=${revision}`),
      () => box.api.post(`${path}/reset?revision=${revision}`),
      () => box.api.delete(`${path}?revision=${revision}`),
      () => box.api.patch(path, { title: 'mine', was: 'one' }),
    ]) {
      await (await stale()).expect(412);
    }

    assert.equal((await (await box.api.post(...second)).finished()).said, 'Fine.', 'a repeat is not stale');
    assert.deepEqual(await row('s'), before);
    await (await box.api.delete(`${path}?revision=${before.revision}`)).expect(204);
    await (await box.api.post(`vercel?revision=${before.revision}`, promptBody('s', 'late'))).expect(412);
  });

  await t.test('Always is listed, and withdrawn for good even in mid-turn', async () => {
    const hold = gate();
    model.reset();
    model.reply(call('valve')).reply(hold, call('valve'));
    const [{ toolCallId }] = (await box.api.say('a', 'open twice')).all('tool-approval-request');
    const asked = { ...(await row('a')), toolUseId: toolCallId };
    assert.deepEqual([asked.waiting, asked.always], [true, []]);
    const turn = await answer('a', asked, 'always');
    await hold.reached();
    assert.deepEqual((await row('a')).always, ['valve']);

    await (await box.api.delete(`sessions/${sessionId('a')}/always`)).expect(204);
    hold.open();

    assert.equal((await turn.finished()).all('tool-approval-request').length, 1);
    await (await answer('a', asked, 'once')).expect(412);
    await box.restart();
    assert.deepEqual([(await row('a')).always, ran()], [[], ['valve x']]);
  });

  await t.test('a page of another account is signed out', async () => {
    const { account } = await bo.json('/api/me');
    await (await box.api.get('sessions', { headers: { 'bothy-account': account } })).expect(401);
    await (await bo.get('sessions', { headers: { 'bothy-account': account } })).expect(200);
  });

  await t.test('search ignores accents, in titles and in what was said', async () => {
    model.always('Die Straße misst CO₂ in Tromsø.');
    await box.api.say('z', 'Zürich');
    const finds = async (q) => (await box.api.json(`sessions?${new URLSearchParams({ q })}`)).sessions.length;
    for (const phrase of ['zurich', 'ZÜRICH', 'Zu\u0308rich', 'strasse', 'co2', 'tromso']) assert.equal(await finds(phrase), 1, phrase);
    assert.equal(await finds('zorich'), 0);
  });

  await t.test('the deepest formulas are converted or left as text', async () => {
    for (const piece of ['{', '\\sqrt', '\\frac1', '\\left(', 'x^{', '\\hat', '\\begin{matrix}', '\\text{', '\\bf ']) {
      for (const count of [100, 250, 5000]) await (await box.api.post('/api/markdown', { text: `$${piece.repeat(count)} x${'}'.repeat(piece.endsWith('{') ? count : 0)}$` })).expect(200);
    }
  });

  await t.test('a missing secrets.key is among the box’s warnings', async () => {
    await box.api.request('PUT', '/secrets/KEY', { json: { value: 'long enough' } });
    assert.deepEqual((await box.api.json('/api/box')).warnings, []);
    rmSync(box.path('state/secrets.key'));
    assert.match((await box.api.json('/api/box')).warnings.join(), /secrets\.key/);
  });

  await t.test('an open stream does not hold up a shutdown', async () => {
    const events = await follow(box.api);
    await Promise.all([box.stop(), events.finished()]);
  });
});

test('a script is not overwritten unseen, nor deleted from under a cleanup', async (t) => {
  const commands = [{ name: 'pump', description: 'Pump', run: ['true'], cleanup: ['sh', 'scripts/off.sh'] }];
  commands.push({ name: 'fan', description: 'Fan', run: ['echo', 'on'], cleanup: ['scripts/gone.sh'] });
  const box = await startBox(t, { config: { commands } });
  const fan = await (await box.api.post('/api/runs', { tool: 'fan' })).json();
  assert.match(fan.error, /^not run: its cleanup needs .*gone\.sh/);
  const put = (name, revision, body) => box.api.request('PUT', `/api/scripts/${name}?revision=${revision}`, { body });
  await (await put('off.sh', '', '#!/bin/sh\n# 1')).expect(200);
  const [{ revision }] = (await box.api.json('/api/scripts')).scripts;
  assert.equal((await box.api.get('/api/scripts/off.sh')).headers.etag, `"${revision}"`);

  const saves = await Promise.all([2, 3].map((n) => put('off.sh', revision, `#!/bin/sh\n# ${n}`)));

  assert.deepEqual(saves.map(({ status }) => status).sort(), [200, 409]);
  await (await put('off.sh', '', 'new')).expect(409);
  await (await box.api.delete('/api/scripts/off.sh')).expect(409, /`pump` needs this script for its cleanup/);
  assert.ok(existsSync(box.path('scripts/off.sh')));
  await (await put('off', '', 'unused')).expect(200);
  await (await box.api.delete(`/api/scripts/off?revision=${revision}`)).expect(409);
  await (await box.api.delete('/api/scripts/off')).expect(204);
});
