// Alarms and notifications. Their timing is tested on a moved clock in src/lab; real servers in tests/real-servers.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { insertCard } from './support/card.js';
import { atEnd, createBox, waitFor } from './support/index.js';
import { startHook, startLab } from './support/lab.js';

async function labWithHook(t, config, options) {
  const hook = await startHook(t);
  return { hook, ...(await startLab(t, { ...options, config: { notify: [{ name: 'hook', webhook: `${hook.url}/in` }], ...config } })) };
}

const warm = (alarm) => ({ watches: [{ name: 'w', label: 'Freezer', unit: '°C', alarms: [{ above: -70, ...alarm }] }] });

test('an alarm, its acknowledgement and its messages outlast kill -9 and a channel that is down', async (t) => {
  const { hook, box, ...lab } = await labWithHook(t, warm({ clear: -72 }));
  hook.isUp = false;
  await lab.push('w', -60);
  await box.restart();
  const [{ id, since, ...alarm }] = await lab.list('alarms');
  assert.deepEqual([alarm.watch, alarm.kind, alarm.state], ['w', 'above', 'active']);
  await (await box.api.post(`/api/alarms/${id}/ack`)).expect(200);
  await box.restart();
  await lab.push('w', -71);
  assert.deepEqual((await lab.list('alarms')).map((it) => [it.id, it.state, it.acknowledged_by]), [[id, 'acknowledged', 'owner']]);
  await lab.push('w', -75);
  await box.restart();
  assert.deepEqual(await lab.list('alarms'), []);
  assert.match((await lab.until('notify', ({ error, waiting }) => error && waiting === 2)).error, /503/);

  hook.isUp = true;
  await lab.until('notify', ({ error, waiting }) => !error && !waiting);
  assert.deepEqual(hook.requests.map(({ event, value, watch, label }) => [event, value, watch, label]), [['raised', -60, 'w', 'Freezer'], ['cleared', -75, 'w', 'Freezer']]);
  assert.equal(hook.requests[0].time, since);
  assert.deepEqual((await box.api.json('/api/history')).events.map((it) => [it.from, it.acknowledged_by]), [[since, 'owner']]);
});

test('a delay runs on through a restart, and a jump of the clock does not cut it short', async (t) => {
  const lab = await labWithHook(t, { watches: [{ name: 'w', alarms: [{ above: 0, for: '1h' }] }] }, { clock: true });
  await lab.push('w', 1);
  lab.setClock('+2h');
  await lab.push('w', 2);
  assert.deepEqual(await lab.list('alarms'), []);
  lab.setClock('+0');
  await lab.push('w', -1, 1);
  await lab.box.stop();
  lab.setClock('+90m');
  await lab.box.start();
  await lab.until('alarms', ({ kind }) => kind === 'above');
  await lab.hook.until(({ text }) => /was off for about 1 h 3\d min/.test(text));
});

test('repeats go on until a mute, and an alarm that ends unseen stays', async (t) => {
  const { hook, box, ...lab } = await labWithHook(t, warm({ repeat: '1s' }));
  await lab.push('w', -60, -55);
  const { alarm: id, value, text } = await hook.until(({ event }) => event === 'repeat');
  assert.match(`${value} ${text}`, /^-55 .*latest reading is -55 °C/);
  await (await box.api.post(`/api/alarms/${id}/mute`, { for: '5M' })).expect(400, /minutes are `m`/);
  await (await box.api.post(`/api/alarms/${id}/mute`, { for: '1h' })).expect(200, /muted_until/);
  await lab.push('w', -80, -60, -80);
  await lab.until('notify', ({ waiting }) => !waiting);
  assert.deepEqual(hook.events().filter((event) => event !== 'repeat'), ['raised', 'cleared']);
  assert.deepEqual((await lab.list('alarms')).map(({ state, count }) => [state, count]), [['returned', 2]]);
});

test('an alarm’s gated action runs unasked, up to its cap, and not once its script has changed', async (t) => {
  const lab = await labWithHook(t, {});
  const alarm = (above, word) => ({ above, run: { tool: 'dose', arguments: { word }, max_per_hour: 2 } });
  await lab.define('watches/w', { alarms: [alarm(0, '007'), alarm(10, 'late')] });
  for (const count of [1, 2]) {
    await lab.push('w', -1, 1, 2);
    await waitFor('the action', () => lab.marks().length === count);
  }
  await lab.box.stop();
  await lab.box.start();
  await lab.push('w', -1, 1);
  await lab.hook.until(({ text }) => /cap of 2 runs an hour/.test(text));
  writeFileSync(lab.box.path('mark.sh'), '#!/bin/sh\necho other >>marks\n');
  await lab.push('w', 11);
  await lab.hook.until(({ text }) => /dose has changed since it was approved/.test(text));
  assert.deepEqual(lab.marks(), ['007', '007']);
  assert.ok((await lab.box.api.json('/api/history?watch=w')).events.some(({ text }) => text === 'dose, by alarm of w: done'));
});

test('an action that could not run is an alarm before it is needed', async (t) => {
  const { box, hook, ...lab } = await labWithHook(t, {});
  const watch = { alarms: [{ above: 0, run: { tool: 'dose', arguments: { word: 'a' } } }] };
  await (await box.api.post('/api/users', { name: 'leaver', password: 'a long enough password', role: 'member' })).expect(201);
  const token = (await box.run(['token', 'create', 'own', '--user', 'leaver'])).stdout.trim();
  await lab.define('watches/w', watch, box.client({ token }));
  for (const [disarm, cause] of [
    [async () => assert.equal((await box.run(['user', 'remove', 'leaver'])).code, 0), /account no longer exists/],
    [() => writeFileSync(box.path('mark.sh'), '#!/bin/sh\necho other >>marks\n'), /has changed since it was approved/],
  ]) {
    await disarm();
    // A start makes the round that is otherwise a minute away.
    await box.restart();
    await hook.until(({ event, text }) => event === 'raised' && /alarm of w could not run dose/.test(text) && cause.test(text));
    await lab.define('watches/w', watch);
    await box.restart();
    await lab.until('alarms', ({ kind, state }) => kind === 'box' && state === 'returned');
  }
  await lab.define('watches/w', { alarms: [{ above: 0, run: { tool: 'mark' } }] });
  rmSync(box.path('mark.sh'));
  await box.restart();
  await hook.until(({ text }) => /could not run mark now: mark.sh is missing/.test(text));
  assert.deepEqual(lab.marks(), []);
});

test('a failed cleanup is an alarm, and an approval that nobody sees is a message without its arguments', async (t) => {
  const commands = [
    { name: 'valve', run: ['false'], cleanup: ['false'] },
    { name: 'gated', run: ['echo', '{word}'], parameters: { word: { required: true } }, tags: ['ai:confirm'] },
  ];
  const { hook, box, ...lab } = await labWithHook(t, { commands });
  const run = await (await box.api.post('/api/runs', { tool: 'valve' })).json();
  await hook.until(({ event, text }) => event === 'raised' && /cleanup of valve failed/.test(text));
  await (await box.api.post(`/api/runs/${run.id}/clear`)).expect(200);
  await lab.until('alarms', ({ kind, state }) => kind === 'box' && state === 'returned');
  await (await box.api.post('/api/runs', { tool: 'gated', arguments: { word: 'private' } })).expect(202);
  assert.match((await hook.until(({ event }) => event === 'question')).text, /^gated waits for approval/);
  assert.doesNotMatch(JSON.stringify(hook.requests), /private/);
});

test('ntfy’s button acknowledges through the reply topic, and carries no credential', async (t) => {
  const [hook, { box, ...lab }] = [await startHook(t), await startLab(t, { config: warm() })];
  await lab.define('notify/phone', { ntfy: `${hook.url}/lab`, secret: 'NTFY' });
  await (await box.api.post('/api/notify/phone/test')).expect(424, /no secret NTFY/);
  await (await box.api.request('PUT', '/secrets/NTFY', { json: { value: 'tk_hush_hush' } })).expect(200);
  await lab.push('w', -60);
  const { path, headers, body } = await hook.until(({ headers }) => headers.actions);
  const [button] = JSON.parse(headers.actions);
  assert.deepEqual([path, headers.authorization, button.url], ['/lab', 'Bearer tk_hush_hush', `${hook.url}/lab-ack`]);
  assert.match(body, /^Freezer went above -70 °C \(it read -60 °C\)\./);
  assert.doesNotMatch(headers.actions, /hush/);
  const stream = await waitFor('the box to listen', () => hook.streams[0]);
  stream.write(`not JSON\n${'x'.repeat(40_000)}\n{"message":"guess"}\n{"message":"${button.body}"}\n`);
  assert.equal((await lab.until('alarms', ({ state }) => state === 'acknowledged')).acknowledged_by, 'someone on phone');
  await waitFor('the box to stop listening', () => stream.destroyed);
  const member = box.client({ token: await box.createToken('member', '--role', 'member') });
  assert.doesNotMatch(JSON.stringify(await member.json('/api/notify')), /\/lab/);
});

test('mail goes to every recipient, and the heartbeat beats', async (t) => {
  const lines = [];
  const server = createServer((socket) => {
    let isInData = false;
    socket.on('error', () => {}).write('220 ready\r\n');
    createInterface({ input: socket, crlfDelay: Infinity }).on('line', (line) => {
      lines.push(line);
      isInData = line === 'DATA' || (isInData && line !== '.');
      if (line === 'DATA' || !isInData) socket.write(isInData ? '354 go on\r\n' : '250 ok\r\n');
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => server.close());
  const hook = await startHook(t);
  const notify = [{ name: 'mail', smtp: `smtp://127.0.0.1:${server.address().port}`, from: 'box@example.org', to: ['a@example.org', 'B <b@example.org>'] }];
  const lab = await startLab(t, { config: { ...warm(), notify, heartbeat: { url: `${hook.url}/ping`, every: '1s' } } });
  await lab.push('w', -60);
  await waitFor('the mail', () => lines.includes('.'));
  assert.match(lines.join('\n'), /RCPT TO:<a@example.org>\nRCPT TO:<b@example.org>[^]*Subject: Alarm: Freezer \(bothy\)/);
  await waitFor('two beats', () => hook.requests.filter(({ path }) => path === '/ping').length >= 2);
});

test('the heartbeat takes a channel that was made in the console, and is an alarm until there is one', async (t) => {
  const [hook, { box, ...lab }] = [await startHook(t), await startLab(t, { config: { heartbeat: { notify: 'phone' } } })];
  const beats = (topic) => hook.requests.filter(({ path, headers }) => path.startsWith(`/${topic}/heartbeat-`) && headers.in === '3600s').length;
  const isRaised = ({ text, state }) => /heartbeat is not sent: there is no ntfy channel `phone`/.test(text) && state === 'active';
  await lab.until('alarms', isRaised);
  assert.match((await box.run(['check'])).stderr, /:\d+: in `heartbeat`, there is no ntfy channel `phone`/);

  await lab.define('notify/phone', { ntfy: `${hook.url}/first` });
  await waitFor('a beat', () => beats('first'));
  assert.ok(!(await lab.list('alarms')).some(isRaised));
  assert.match((await box.run(['check'])).stderr, /is valid/);
  await lab.define('notify/phone', { ntfy: `${hook.url}/second` });
  await waitFor('a beat on the new topic', () => beats('second') === 1);
  await box.restart();
  await waitFor('a beat after the restart', () => beats('second') === 2);

  await (await lab.put('notify/phone', { webhook: hook.url })).expect(400, /must be ntfy/);
  await (await box.api.request('DELETE', '/api/notify/phone')).expect(409, /the heartbeat uses this channel/);
  const { text } = await box.api.json('/api/config');
  await (await box.api.request('PUT', '/api/config', { body: text.replace('phone', 'phonr') })).expect(400, /did you mean `phone`/);
});

test('a damaged file costs only itself, and is an alarm', async (t) => {
  const { hook, box, ...lab } = await labWithHook(t, warm());
  await lab.push('w', -60);
  await box.stop();
  writeFileSync(join(box.stateDir, 'lab/alarms.json'), '\0\0');
  await box.start();
  await hook.until(({ text }) => /alarms.json is damaged/.test(text));
  await lab.push('w', -60);
  await lab.until('watches', ({ state }) => state === 'alarm');
});

test('a disk that is getting full is an alarm, and so are readings that it cannot take', async (t) => {
  const [hook, box] = [await startHook(t), createBox(t)];
  const card = await insertCard(t, box, 192);
  const commands = [{ name: 'probe', run: ['echo', '1'], tags: ['ai:read_only'] }];
  card.fill(100 << 20);
  await box.start({ config: { commands, watches: [{ name: 'w', tool: 'probe', every: '1s' }], notify: [{ name: 'hook', webhook: hook.url }] } });
  const told = (wanted, pattern) => hook.until(({ event, text }) => event === wanted && pattern.test(text));
  await told('raised', /disk is nearly full: 9\d MiB are free/);
  card.fill(8 << 20);
  await told('raised', /Readings cannot be stored/);
  card.free();
  await told('cleared', /Readings are stored again/);
  // It looks at the disk at each start, and then once a minute.
  await box.restart();
  await told('cleared', /disk has room again/);
});
