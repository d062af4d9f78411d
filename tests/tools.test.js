import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, isRunning, sessionId, startBox, startModel, waitFor } from './support/index.js';

/** A command that runs a script in the box's folder. */
const script = (name, text, more) => ({ name, directory: '.', run: ['sh', '-c', text], ...more });
const read = (box, name) => (existsSync(box.path(name)) ? readFileSync(box.path(name), 'utf8') : '');

const VALVE = script('valve', 'echo open >> log; sleep 600 & timeout 600 sh -c "echo $$ $! \\$\\$ > pids; exec sleep 600"; :', {
  lock: 'valves',
  cleanup: ['sh', '-c', 'echo closed >> log'],
});
const valvePids = (box) => waitFor('the valve', () => /^(\d+) (\d+) (\d+)\n/.exec(read(box, 'pids'))?.slice(1));

/** A box whose model makes the calls that it is given, and `use`, which gives back their results. */
async function lab(t, config, options) {
  const model = await startModel(t);
  const box = await startBox(t, { model, config, ...options });
  const use = async (calls, { client = box.api, thread = 't' } = {}) => {
    model.reply(...calls).reply('Done.');
    assert.equal((await client.say(thread, 'go')).said, 'Done.');
    return model.requests.at(-1).results.slice(-calls.length).map((result) => result.content);
  };
  return { box, model, use };
}

async function approve(box, request, approval) {
  const fiskAnswer = { toolUseId: request.toolCallId, kind: 'approve', approval };
  return (await box.api.post('vercel', { id: 't', messages: [], fiskAnswer })).finished();
}

test("a tool gets no variable that is not named, and the model gets a tool's data unchanged", async (t) => {
  const config = { harness: { env: ['LAB_OWNER'] }, commands: [{ name: 'env', run: ['env'] }] };
  const env = { LAB_OWNER: 'ann@lab.example', ANTHROPIC_API_KEY: 'k', PUMP_TOKEN: 'p' };
  const { use } = await lab(t, config, { env });
  const [result] = await use([call('env')]);
  const lines = JSON.parse(result).output.trimEnd().split('\n');
  assert.deepEqual(lines.map((line) => line.split('=')[0]).sort(), ['BOTHY_LAB_FOLDER', 'FISK_AI', 'HOME', 'LAB_OWNER', 'LLMFORMAT', 'PATH', 'PYTHONUNBUFFERED']);
  assert.ok(lines.includes('LAB_OWNER=ann@lab.example'));
});

test('the question shows the quoted, uncut command, and just that runs', async (t) => {
  const note = script('note', 'printf %s "$1" > note', { parameters: { text: {} }, tags: ['ai:confirm'] });
  note.run.push('sh', '{text}');
  const { box, model } = await lab(t, { commands: [note] });
  const text = `a  b; $(touch x) ${'z'.repeat(3000)}`;
  model.reply(call('note', { text })).reply('Done.');
  const asked = await box.api.say('t', 'go');
  const [request] = asked.all('tool-approval-request');
  assert.equal(asked.all('tool-input-available')[0].input.command, `sh -c 'printf %s "$1" > note' sh '${text}'`);
  assert.equal(read(box, 'note'), '');
  await approve(box, request, 'once');
  assert.equal(read(box, 'note'), text);
  assert.ok(!existsSync(box.path('x')));
});

test('"always" outlasts other changes of the configuration, but not one of its own tool', async (t) => {
  const gated = (word) => script('beep', `echo ${word} >> log`, { tags: ['ai:confirm'] });
  const { box, model, use } = await lab(t, { commands: [gated('old')] });
  model.reply(call('beep')).reply('Done.');
  await approve(box, (await box.api.say('t', 'go')).all('tool-approval-request')[0], 'always');

  await box.restart({ config: { system_prompt: 'New.', commands: [gated('old'), script('other', ':')] } });
  await use([call('beep')]);
  await box.restart({ config: { commands: [gated('new')] } });
  model.reply(call('beep'));
  assert.equal((await box.api.say('t', 'go')).all('tool-approval-request').length, 1);
  assert.equal(read(box, 'log'), 'old\nold\n');
});

test('kill -9 takes every process of a tool along, and the next start cleans up once', async (t) => {
  const box = await startBox(t, { config: { commands: [VALVE] } });
  await box.api.turn('t', '/valve');
  const pids = await valvePids(box);
  assert.ok(pids.every(isRunning));
  // While it runs, `check` must not take it for a crashed one.
  assert.equal((await box.run(['check'])).code, 0);
  await box.kill();
  await waitFor('their end', () => !pids.some(isRunning));
  assert.equal(read(box, 'log'), 'open\n');
  await box.start();
  assert.equal(read(box, 'log'), 'open\nclosed\n');
  await box.restart();
  assert.equal(read(box, 'log'), 'open\nclosed\n');
});

test('a stop closes the valve before another thread gets its lock', async (t) => {
  const next = script('next', 'echo next >> log', { lock: 'valves' });
  const box = await startBox(t, { config: { commands: [VALVE, next] } });
  const first = await box.api.turn('a', '/valve');
  const pids = await valvePids(box);
  const second = await box.api.turn('b', '/next');
  await second.until((event) => JSON.stringify(event).includes('waiting for the lock valves'));
  assert.ok((await box.api.post(`sessions/${sessionId('a')}/stop`)).status < 300);
  await Promise.all([first.finished(), second.finished()]);
  assert.equal(read(box, 'log'), 'open\nclosed\nnext\n');
  assert.ok(!pids.some(isRunning));
});

test('a tool that prints 1 GB costs no more memory than one that prints 1 MB', async (t) => {
  const flood = script('flood', 'yes 0123456789abcde | head -c "$1"; echo end', { parameters: { bytes: { type: 'integer' } } });
  flood.run.push('sh', '{bytes}');
  const { box, use } = await lab(t, { commands: [flood] });
  await use([call('flood', { bytes: 1e6 })], { thread: 'small' });
  const before = box.memoryKiB();
  const result = JSON.parse((await use([call('flood', { bytes: 1e9 })]))[0]);
  assert.ok(result.truncated && result.output.endsWith('e\nend\n'));
  assert.equal(result.output.length, 65536 + '\n...[output truncated]...\n'.length);
  t.diagnostic(`peak RSS grew by ${box.memoryKiB() - before} KiB`);
  assert.ok(box.memoryKiB() - before <= 1024);
});

test('a Fisk-built application is asked for its commands once, not on every turn', async (t) => {
  const open = { name: 'open', help: 'Open', flags: [{ name: 'minutes' }], args: [{ name: 'id', required: true }] };
  const description = JSON.stringify({ name: 'shedctl', commands: [{ name: 'valve', commands: [open] }] });
  const shedctl = `#!/bin/sh
    if [ "$1" = --fisk-introspect ]; then echo asked >> "$0.log"; echo '${description}'; else echo ok; fi`;
  const { box, use } = await lab(t, { application_path: './shedctl' }, { files: { shedctl } });
  for (const thread of ['a', 'b']) {
    const [result] = await use([call('valve_open', { id: '2', minutes: 5 })], { thread });
    assert.equal(result, '{"command":"valve open --minutes=5 -- 2","exit_code":0,"output":"ok\\n"}');
  }
  assert.equal(read(box, 'shedctl.log'), 'asked\n');
});

test("a thread's files are its own, and go when it is deleted", async (t) => {
  const { box, use } = await lab(t, {});
  const file = { path: 'a.txt' };
  const [, own] = await use([call('write_file', { ...file, content: 'mine' }), call('read_file', file)]);
  assert.equal(JSON.parse(own).content, 'mine');
  const [absent, outside] = await use([call('read_file', file), call('read_file', { path: `../${sessionId('t')}/a.txt` })], { thread: 'u' });
  assert.match(absent, /No such file/);
  assert.match(outside, /outside this thread's folder/);
  assert.ok((await box.api.delete(`sessions/${sessionId('t')}`)).status < 300);
  const threads = join(box.stateDir, 'threads');
  assert.deepEqual(readdirSync(join(threads, readdirSync(threads)[0])), [sessionId('u')]);
});

test("a memory survives a restart and reaches the next thread's system prompt", async (t) => {
  const { box, model, use } = await lab(t, { harness: { memory: { enabled: true } } });
  await use([call('memory_write', { key: 'pump', description: 'The rate of the pump', content: '3 ml/s' })]);
  await box.restart();
  const [result] = await use([call('memory_read', { key: 'pump' })], { thread: 'u' });
  assert.equal(JSON.parse(result).content, '3 ml/s');
  assert.match(model.requests.at(-1).system, /The rate of the pump/);
});

test('a viewer is offered only read-only tools, and cannot run another', async (t) => {
  const { box, model, use } = await lab(t, { commands: [script('touch', ': > touched')] });
  const client = box.client({ token: await box.createToken('viewer', '--role', 'viewer') });
  const [status] = await use([call('box_status'), call('touch')], { client });
  assert.ok(JSON.parse(status).bothy_rss_bytes > 0);
  assert.deepEqual(model.requests[0].tools, ['box_status', 'list_files', 'read_file', 'attach']);
  await (await client.turn('u', '/touch')).text();
  assert.ok(!existsSync(box.path('touched')));
});

test("the shell reads neither the box's keys nor its environment", async (t) => {
  const config = { harness: { builtins: ['shell'], shell: { confirm: false } } };
  const { box, use } = await lab(t, config, { env: { PUMP_TOKEN: 'hunter2' } });
  const command = `echo ran; env; cat ${box.stateDir}/ca/issuer.pem /proc/${box.pid}/environ`;
  const [result] = await use([call('shell', { command })]);
  assert.doesNotMatch(result, /hunter2|PRIVATE KEY/);
  // On a kernel without Landlock it must not run at all.
  assert.match(result, /cannot be confined/.test(box.logs) ? /^shell does not run/ : /"ran\\n.*issuer.pem: Permission denied.*environ: Permission denied/);
});
