// Watches and their readings.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { BINARY, createBox, seededRandom, startBox, waitFor } from './support/index.js';
import { startPeer } from './support/instruments.js';
import { labCommands, startHook, startLab } from './support/lab.js';

const iso = (ms) => new Date(ms).toISOString().replace('.000Z', 'Z');
const START = Date.parse('2020-01-01T00:00:00Z');

test('a polled watch stores what it reads; a probe that fails is a gap and an alarm, and clears nothing', async (t) => {
  const watches = [{ name: 'freezer', label: 'Freezer', tool: 'probe', every: '1s', stale_after: '4s', unit: '°C', alarms: [{ above: -70 }] }];
  const lab = await startLab(t, { config: { watches } });
  await lab.until('watches', ({ value, state, locked }) => value === -80 && state === 'ok' && locked);
  assert.match(await (await lab.box.api.get('/metrics')).text(), /^bothy_reading\{watch="freezer"\} -80$/m);

  lab.setProbe('−6,5E+01 °C');
  await lab.until('watches', ({ value, state }) => value === -65 && state === 'alarm');
  lab.setProbe('-80 C, 40 %');
  assert.match((await lab.until('alarms', ({ kind, state }) => kind === 'stale' && state === 'active')).text, /several numbers.*`pattern`/);
  assert.equal((await lab.list('alarms')).find(({ kind }) => kind === 'above').state, 'active');
  assert.doesNotMatch(await (await lab.box.api.get('/metrics')).text(), /^bothy_reading\{/m);

  lab.setProbe('-81');
  await lab.until('watches', ({ value, state }) => value === -81 && state === 'ok');
  assert.deepEqual([...new Set((await lab.csv('freezer')).map(([, value]) => value))], ['-80', '-65', '-81']);
  assert.ok((await lab.box.api.json('/api/watches/freezer/summary')).gap_count >= 1);
  assert.doesNotMatch(JSON.stringify(await lab.box.api.json('/api/audit')), /probe/);
});

test('slow polls never overlap, even when the watch is redefined', async (t) => {
  const slow = { name: 'slow', run: ['sh', '-c', 'echo in >>marks; sleep 1.3; echo out >>marks; echo 1'], directory: '.', tags: ['ai:read_only'] };
  const lab = await startLab(t, { config: { commands: [slow] } });
  for (const label of ['One', 'Two']) {
    await lab.define('watches/w', { tool: 'slow', every: '1s', stale_after: '1h', label });
    await waitFor('a poll', () => lab.marks().at(-1) === 'in');
  }
  await waitFor('two polls', () => lab.marks().length >= 4);
  assert.deepEqual(lab.marks().slice(0, 4), ['in', 'out', 'in', 'out']);
});

test('pushed readings come back exactly and in order, after kill -9 and from a backup', async (t) => {
  const lab = await startLab(t);
  await lab.define('watches/w', { alarms: [{ above: 0 }] });
  const below = seededRandom(1);
  const readings = Array.from({ length: 5000 }, (_, index) => ({ time: iso(START + (index - (index > 3000 ? 12 : 0)) * 300_000), value: (below(200_000) - 100_000) / 1000 }));
  [74.93588199999998, 1.23456789012345e-12, 999999999999.999, 5e11].forEach((value, index) => (readings[100 * index + 7].value = value));
  readings.push({ time: '2020-06-01T00:00:00.250Z', value: 1 });
  for (let at = 0; at < readings.length; at += 1700) assert.equal((await lab.push('w', readings.slice(at, at + 1700))).judged, 0);
  assert.deepEqual(await lab.list('alarms'), [], 'old readings raised an alarm');

  await lab.box.restart();
  const stored = async (lab) => (await lab.csv('w')).map(([time, value]) => ({ time, value: Number(value) }));
  assert.deepEqual(await stored(lab), readings);
  const { buckets } = await lab.box.api.json('/api/watches/w/readings?buckets=3');
  assert.deepEqual([buckets.length, buckets[0].max, buckets[0].count + buckets[1].count], [2, 999999999999.999, 5001]);
  assert.equal((await lab.csv('w', '?from=2020-01-01T02:00:00+01:00&to=2020-01-01T02:00:00Z')).length, 12);

  const [other, env] = [await startLab(t), { BOTHY_PASSPHRASE: 'correct horse battery' }];
  await other.define('watches/w', {});
  await other.push('w', 5);
  await other.box.stop();
  for (const [{ box }, verb] of [[lab, 'backup'], [other, 'restore']]) {
    const { code, stderr } = await box.run([verb, lab.box.path('backup')], { env });
    assert.equal(code, 0, stderr);
  }
  other.box.token = lab.box.token;
  await other.box.restart();
  assert.deepEqual(await stored(other), readings);
});

test('bad input is named, and what was running goes on', async (t) => {
  const lab = await startLab(t, { config: { watches: [{ name: 'fixed' }] } });
  const { api } = lab.box;
  await lab.define('watches/w', { label: 'Kept' });
  for (const [definition, cause] of [
    [{ tool: 'prob', every: '1s' }, /did you mean `probe`/],
    [{ tool: 'dose', every: '1s' }, /read-only/],
    [{ tool: 'probe', every: '1s', arguments: { a: 1 } }, /unknown argument `a`/],
    [{ notify: ['phone'] }, /unknown channel `phone`/],
    [{ name: 'other' }, /differs/],
    [[], /JSON object/],
  ]) await (await lab.put('watches/w', definition)).expect(400, cause);
  await (await lab.put('watches/..%2Fx', {})).expect(400, /letters, digits/);
  await (await lab.put('watches/W', {})).expect(409, /`w` already/);
  await (await lab.put('watches/fixed', {})).expect(409, /YAML/);
  await (await api.delete('/api/watches/fixed')).expect(409, /YAML/);
  for (const [readings, status, cause] of [
    [[{ value: 1 }, { value: null }], 400, /reading 2, null is not a number/],
    [[{ value: 1, time: 'yesterday' }], 400, /`time` must be a time/],
    [{ value: 1 }, 400, /a list such as/],
    [Array(10_001).fill({ value: 1 }), 413, /at most 10000/],
  ]) await (await api.post('/api/watches/w/readings', readings)).expect(status, cause);
  await (await api.get('/api/watches/w/readings?buckets=0')).expect(400, /from 1 to/);
  await (await api.request('PUT', '/api/config', { body: 'watches: [{name: x, tool: gone, every: 1s}]' })).expect(400, /watch `x`, unknown tool/);
  assert.deepEqual([(await lab.list('watches')).map(({ label }) => label), await lab.csv('w')], [['fixed', 'Kept'], []]);

  await (await api.request('PUT', '/api/config', { body: JSON.stringify({ watches: Array.from({ length: 255 }, (_, index) => ({ name: `n${index}` })) }) })).expect(200);
  await (await lab.put('watches/more', {})).expect(400, /limit of 256/);
});

test('a deleted watch keeps its readings, and `keep` hides older ones', async (t) => {
  const lab = await startLab(t);
  await lab.define('watches/w', { alarms: [{ below: 5 }] });
  await lab.push('w', { value: 1, time: iso(START) }, 2);
  await (await lab.box.api.delete('/api/watches/w')).expect(200);
  assert.deepEqual([await lab.list('watches'), await lab.list('alarms')], [[], []]);
  await lab.define('watches/w', {});
  assert.equal((await lab.csv('w')).length, 2);
  await lab.define('watches/w', { keep: '30d' });
  assert.equal((await lab.csv('w')).length, 1);
});

test('a watch reads an instrument’s point, and a trial stores nothing', async (t) => {
  const { tcp } = await startPeer(t, () => '-4.5E+00\n');
  const lab = await startLab(t, { config: { instruments: [{ name: 'chiller', protocol: 'lines', tcp, points: { temperature: { read: 'T?' } } }] } });
  const definition = { point: 'chiller.temperature', every: '1s' };
  await (await lab.put('watches/w', { ...definition, point: 'chiller.temprature' })).expect(400, /temperature/);
  const trial = await (await lab.box.api.post('/api/watches/w/trial', definition)).json();
  assert.deepEqual([trial.value, await lab.list('watches')], [-4.5, []]);
  await lab.define('watches/w', definition);
  await lab.until('watches', ({ value }) => value === -4.5);
});

test('`check` holds watches against the tools', async (t) => {
  const box = createBox(t, { config: (box) => ({ commands: labCommands(box), watches: [{ name: 'w', tool: 'mark', every: '1s' }] }) });
  const { code, stderr } = await box.run(['check']);
  assert.match(`${code} ${stderr}`, /^1 .*in the watch `w`, a watch needs a tool that is read-only/s);
});

test('a box with nothing defined makes no file for the lab; a newer one’s files are refused untouched', async (t) => {
  const box = await startBox(t);
  for (const kind of ['watches', 'alarms', 'jobs', 'history']) await box.api.json(`/api/${kind}`);
  assert.deepEqual(['lab', 'series'].filter((name) => existsSync(join(box.stateDir, name))), []);
  await (await box.api.request('PUT', '/api/watches/w', { json: {} })).expect(200);
  await box.stop();
  for (const format of ['lab/format', 'series/format'].map((name) => join(box.stateDir, name))) {
    writeFileSync(format, '99\n');
    await assert.rejects(box.start(), /newer bothy/);
    assert.equal(readFileSync(format, 'utf8'), '99\n');
    writeFileSync(format, '1\n');
  }
});

test('readings, definitions, alarms and the outbox of format 1 open whole', async (t) => {
  const { box, ...lab } = await startLab(t);
  await box.stop();
  cpSync(join(import.meta.dirname, 'fixtures/lab-format-1/state'), box.stateDir, { recursive: true });
  const [hook, definitions] = [await startHook(t), join(box.stateDir, 'lab/definitions.json')];
  writeFileSync(definitions, readFileSync(definitions, 'utf8').replace('HOOK', hook.url));
  await box.start();
  const readings = await lab.csv('w');
  assert.deepEqual(readings.slice(0, -2), Array.from({ length: 2500 }, (_, index) => [iso(START + index * 10_000), String(((index * index) % 997) / 10)]));
  assert.deepEqual(readings.slice(-2).map(([, value]) => value), ['2000', '1']);
  const [[watch], [job], [alarm]] = await Promise.all(['watches', 'jobs', 'alarms'].map(lab.list));
  assert.deepEqual([watch.label, job.by, alarm.state], ['Kept', 'owner', 'returned']);
  await hook.until(({ event }) => event === 'cleared');
  assert.deepEqual(hook.events().slice(0, 2), ['raised', 'cleared']);
  assert.equal((await box.api.json('/api/history')).events.find(({ id }) => id === alarm.id).kind, 'above');

  // New frames go after the old ones, and an older bothy is kept from misreading them.
  for (const value of [1.5, 2.5]) await lab.push('w', value);
  await box.restart();
  const later = await lab.csv('w');
  assert.deepEqual([later.slice(0, -2), later.slice(-2).map(([, value]) => value)], [readings, ['1.5', '2.5']]);
  assert.equal(readFileSync(join(box.stateDir, 'series/format'), 'utf8'), '2\n');
});

test('kill -9 loses no polled reading, as an ordinary user too', async (t) => {
  const counts = {};
  const peer = await startPeer(t, (query) => `${(counts[query] = (counts[query] ?? 0) + 1) / 10}\n`);
  const names = Array.from({ length: 100 }, (_, at) => `p${at}`);
  const instruments = [{ name: 'rig', protocol: 'lines', tcp: peer.tcp, timeout: '30s', points: Object.fromEntries(names.map((name) => [name, { read: name }])) }];
  const box = createBox(t, { config: { instruments, watches: names.map((name) => ({ name, point: `rig.${name}`, every: '1s' })) } });
  // Another user may not be able to reach the build.
  copyFileSync(BINARY, box.path('bothy'));
  const isRoot = process.getuid() === 0;
  if (isRoot) execFileSync('chown', ['-R', '4242:4242', box.folder]);
  await box.start({ binary: box.path('bothy'), runner: isRoot ? ['setpriv', '--reuid=4242', '--regid=4242', '--clear-groups'] : [] });
  await waitFor('the log to be busy', () => names.every((name) => counts[name] > 5));
  peer.answer = undefined;
  const isShown = ({ name, value }) => value === counts[name] / 10;
  await waitFor('the last readings', async () => (await box.api.json('/api/watches')).watches.every(isShown));
  await box.restart();
  for (const name of names) {
    const csv = await (await box.api.get(`/api/watches/${name}/readings.csv`)).text();
    assert.deepEqual(csv.match(/(?<=Z,).*/g).map(Number), Array.from({ length: counts[name] }, (_, at) => (at + 1) / 10));
  }
});

test('a save that names a revision loses to a change or a removal since', async (t) => {
  const lab = await startLab(t);
  const kinds = { watches: (word) => ({ label: word }), jobs: (word) => ({ every: '1h', tool: 'mark', arguments: { word } }), notify: (word) => ({ webhook: `http://127.0.0.1:9/${word}` }) };
  for (const [kind, definition] of Object.entries(kinds)) {
    const read = async () => (kind === 'watches' ? lab.box.api.json('/api/watches/a') : (await lab.list(kind))[0]);
    await lab.define(`${kind}/a`, definition('first'));
    const { revision } = await read();
    const saves = await Promise.all(['ada', 'bo'].map((word) => lab.put(`${kind}/a?revision=${revision}`, definition(word))));
    assert.deepEqual(saves.map(({ status }) => status).sort(), [200, 409]);
    const kept = await read();
    assert.deepEqual(kept.definition, { name: 'a', ...definition(saves[0].status === 200 ? 'ada' : 'bo') });
    await (await lab.box.api.delete(`/api/${kind}/a`)).expect(200);
    await (await lab.put(`${kind}/a?revision=${kept.revision}`, definition('late'))).expect(409, /removed/);
  }
});

test('`check` lists the tools that the server offers, the lab’s among them', async (t) => {
  const { box, ...lab } = await startLab(t);
  await lab.define('watches/w', {});
  const listed = (await box.run(['check'])).stdout.match(/^\S+/gm);
  assert.deepEqual(listed, (await box.api.json('/api/tools')).tools.map(({ name }) => name));
  assert.ok(['watch_read', 'watch_set', 'job_set', 'lab_remove'].every((name) => listed.includes(name)));
});

test('a YAML that has been in force starts without a tool that has gone, and a new one does not', async (t) => {
  const jobs = [{ name: 'j', every: '1h', tool: 'box_status' }];
  const box = await startBox(t, { config: { jobs } });
  for (const description of ['as started', 'as saved']) {
    await (await box.api.patch('/api/settings', { builtins: [] })).expect(200);
    await box.restart({ config: null });
    await (await box.api.patch('/api/settings', { system_prompt: description })).expect(200);
    assert.match((await box.api.json('/api/config')).warnings.join(), /job `j`, unknown tool `box_status`/);
    await (await box.api.patch('/api/settings', { builtins: null })).expect(200);
    await (await box.api.request('PUT', '/api/config', { body: JSON.stringify({ description, jobs }) })).expect(200);
  }
  await assert.rejects(box.restart({ config: { jobs: [{ ...jobs[0], tool: 'box_statsu' }] } }), /exited with 1[^]*unknown tool `box_statsu`/);
});
