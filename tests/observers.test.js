// In-process observers, through examples/observer.rs, whose observer prints to standard output.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { createBox, waitFor } from './support/index.js';
import { openSession, openSocket } from './support/iris.js';
import { openPage } from './support/pages.js';

/** The example, with its output in a pipe that nobody reads until `read()`. */
async function startObserved(t) {
  const box = createBox(t);
  box.token = await box.createToken('test');
  execFileSync('mkfifo', [box.path('out')]);
  const fd = openSync(box.path('out'), constants.O_RDWR | constants.O_NONBLOCK);
  await box.start({ binary: join(import.meta.dirname, '../target/debug/examples/observer'), runner: ['sh', '-c', 'exec "$0" "$@" >out'] });
  let printed = '';
  const read = () => {
    const pipe = new Socket({ fd, writable: false }).setEncoding('utf8').on('data', (text) => (printed += text));
    t.after(() => pipe.destroy());
  };
  const lines = async (count) => (await waitFor(`${count} lines`, () => printed.split('\n').length > count), printed.trimEnd().split('\n'));
  return { box, read, lines, closePipe: () => closeSync(fd) };
}

test('an observer sees the turns of every protocol, but those that it does not watch', async (t) => {
  const { box, read, lines } = await startObserved(t);
  read();
  const session = await openSession(box.api);
  await box.api.say('kept-private', '/box_status');
  await box.api.say('sdk', '/box_status');
  await openPage('ag-ui', box, 'agui').send('/box_status');
  await (await openSocket(t, box, { thread: 'socket' })).turn('/box_status');
  await session.say('/box_status');
  await (await box.api.post('/bridge', { text: '/box_status', requestId: 'far' })).expect(200, /uptime/);
  const channels = ['WEBUI-sdk', 'WEBUI-agui', 'WEBUI-socket', `SESSION-${session.id}`, 'BRIDGE-far'];
  assert.deepEqual((await lines(10)).sort(), channels.flatMap((name) => [`"${name}" runs box_status "{}"`, `"${name}" ended`]).sort());
});

test('an observer that blocks holds up no turn, and catches up as far as its limit', async (t) => {
  const { box, read, lines } = await startObserved(t);
  const write = `/write_file ${JSON.stringify({ path: 'f', content: '\n'.repeat(30_000) })}`;
  for (let turn = 0; turn < 36; turn++) assert.equal((await box.api.say(`t${turn}`, turn < 2 ? write : '/box_status')).finishReason, 'stop');
  const missed = box.logs.match(/An observer is 32 turns behind/g).length;
  read();
  assert.equal((await lines(2 * (36 - missed))).filter((line) => line.endsWith(' ended')).length, 36 - missed);
});

test('an observer that panics fails no turn', async (t) => {
  const { box, closePipe } = await startObserved(t);
  closePipe();
  for (const thread of ['a', 'b']) assert.equal((await box.api.say(thread, '/box_status')).finishReason, 'stop');
  await waitFor('a panic for each event', () => box.logs.match(/thread 'observer'.* panicked at/g)?.length === 4);
  await box.kill();
  box.logs = box.logs.replace(/thread 'observer'.* panicked at/g, '');
});
