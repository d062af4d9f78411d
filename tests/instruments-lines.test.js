// Instruments that speak in text: SCPI, an Arduino, a balance, and what cables do to them.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { atEnd, startBox, waitFor } from './support/index.js';
import { recipe, startArduino, startPeer, startPty, startScpi, toolsOf } from './support/instruments.js';

const meter = (keys, points = { a: { read: 'A?' }, b: { read: 'B?' } }) => ({ instruments: [{ name: 'meter', protocol: 'lines', timeout: '2s', ...keys, points }] });

for (const connection of ['tcp', 'serial', 'usbtmc']) {
  test(`SCPI over ${connection}: a write is checked against the error queue, and read back`, async (t) => {
    const supply = await startScpi(t);
    const place = connection === 'tcp' ? supply.tcp : (await startPty(t, `TCP:${supply.tcp},nodelay`)).path;
    const psu = toolsOf(await startBox(t, { config: recipe('psu', { [connection]: place }) }), 'psu');

    assert.deepEqual(await psu.values(), { identity: 'Simulated,PSU,0,1.0', voltage: 4.998, setpoint: 0 });
    const set = await psu.set('setpoint', 2.5);
    assert.deepEqual([set.command, JSON.parse(set.output)], ['psu_set setpoint 2.5 V (sends "VOLT 2.5")', { setpoint: { value: 2.5, unit: 'V' } }]);
    assert.deepEqual(supply.requests().slice(3), ['SYST:ERR?', 'VOLT 2.5', 'SYST:ERR?', 'VOLT?']);
    assert.match((await psu.set('setpoint', 11)).error, /-222,Data out of range/);
    await psu.refuses({ point: 'setpoint', value: 12.01 }, /at most 12/);
    await psu.refuses({ point: 'setpoint', value: '1;OUTP ON' }, /must be a number/);
    await psu.refuses({ point: 'voltage', value: 1 }, /no point `voltage` can be set/);
    assert.equal(await psu.value('setpoint'), 2.5);
  });
}

test('old errors are not blamed on a write, an endless queue ends, and a value that does not stick fails', async (t) => {
  const queue = ['-113,"Undefined header"', '-350,"Queue overflow"'];
  let entry = () => queue.shift() ?? '0,"No error"';
  const peer = await startPeer(t, (line) => (line === 'SYST:ERR?' ? `${entry()}\n` : line.endsWith('?') && '1.23\n'));
  const points = { a: { read: 'A?', write: 'A {value}' }, rounds: { read: 'A?', write: 'A {value}', tolerance: 0.005 } };
  const tools = toolsOf(await startBox(t, { config: meter({ protocol: 'scpi', tcp: peer.tcp }, points) }), 'meter');
  assert.equal((await tools.set('rounds', 1.234)).state, 'done');
  assert.match((await tools.set('a', 5)).error, /5 was written, but it reads back 1.23/);
  entry = () => '-350,"Queue overflow"';
  assert.match((await tools.set('a', 6)).error, /not written: its error queue never empties/);
  assert.deepEqual(peer.heard.filter((line) => line.startsWith('A ')), ['A 1.234', 'A 5']);
});

for (const connection of ['tcp', 'serial']) {
  test(`over ${connection}, a bad reply is an error, and a late one answers nothing else`, async (t) => {
    const peer = await startPeer(t);
    const place = connection === 'tcp' ? peer.tcp : (await peer.pty()).path;
    const tools = toolsOf(await startBox(t, { config: meter({ [connection]: place }) }), 'meter');
    for (const reply of ['7\r', '7\r\n', '\n7\n', 'A?\r\n7\r\n']) {
      peer.answer = () => reply;
      assert.equal(await tools.value('a'), 7);
    }
    for (const [reply, cause] of [
      ['+9.90000000E+37\n', /overload/],
      ['9.91E37\n', /NaN/],
      ['ERR 5\n', /"ERR 5" is not a number/],
      [Buffer.from([0x31, 0, 0x35, 10]), /garbled.*check the speed/],
      ['1'.repeat(1500), /too long/],
    ]) {
      peer.answer = () => reply;
      await tools.fails('a', cause);
    }
    // A's reply comes only once the next query has been sent, as it can behind a serial server.
    peer.answer = () => undefined;
    await tools.fails('a', /timed out: no reply to "A\?"/);
    peer.answer = () => ((peer.answer = () => '2\n'), '1\n');
    assert.equal(await tools.value('b'), 2);
  });
}

test('a port stays open over a save, is shared with commands, and comes back after replugging', async (t) => {
  const arduino = await startArduino(t);
  let pty = await arduino.pty();
  const stty = (...args) => execFileSync('stty', ['-F', pty.path, ...args], { encoding: 'utf8' });
  // stty cannot show a speed that was set through termios2.
  const TCGETS2 = 'import fcntl, os, struct, sys; print(struct.unpack("40xI", fcntl.ioctl(os.open(sys.argv[1], os.O_NOCTTY), 0x802C542A, bytes(44)))[0])';
  const speed = () => Number(execFileSync('python3', ['-c', TCGETS2, pty.path]));
  stty('hupcl');
  const commands = `commands: [{name: flash, run: [sh, -c, 'stty -F $0 300; sleep 600', ${pty.path}]}]\n`;
  const box = await startBox(t, { config: recipe('rig', { serial: pty.path, settle: '10ms' }) + commands });
  const rig = toolsOf(box, 'rig');
  assert.deepEqual(await rig.values(), { temperature: -3.5, humidity: 40, pump: 0 });
  assert.deepEqual(arduino.heard, ['READ', 'PUMP?']);
  assert.match(stty('-a'), / -hupcl .* -ignpar .* inpck /s);
  assert.equal(speed(), 115200);

  // Were it opened again, the reading would have to wait for it to settle.
  const body = recipe('rig', { serial: pty.path, settle: '60s' }) + commands;
  await (await box.api.request('PUT', '/api/config', { body })).expect(200);
  const before = Date.now();
  assert.equal(await rig.value('humidity'), 40);
  assert.ok(Date.now() - before < 60_000);
  await (await box.api.request('PUT', '/api/config', { body: body.replace('60s', '10ms') })).expect(200);

  const flash = await (await box.api.post('/api/runs?wait=false', { tool: 'flash' })).json();
  await waitFor('the command', () => speed() === 300);
  const reading = rig.value('humidity');
  assert.equal((await rig.once('queued')).holder.tool, 'flash');
  await (await box.api.post('/api/instruments/try', meter({ serial: pty.path }).instruments[0])).expect(409, /in use by flash/);
  await rig.stop(flash.id);
  assert.equal(await reading, 40);
  assert.equal(speed(), 115200);

  await pty.kill();
  await rig.fails('humidity', /is it plugged in/);
  pty = await arduino.pty(pty.path);
  assert.equal(await rig.value('humidity'), 40);
});

test('a connection that was dropped is opened again, but a write is never sent twice', async (t) => {
  const peer = await startPeer(t, (line, socket) => (line.endsWith('?') ? '1\n' : socket.destroy()));
  const points = { a: { read: 'A?', write: 'A {value}', ack: 'OK' } };
  const tools = toolsOf(await startBox(t, { config: meter({ tcp: peer.tcp, timeout: '30s' }, points) }), 'meter');
  await Promise.all([1, 2, 3].map(() => tools.value('a')));
  assert.equal(peer.sockets.length, 1);
  peer.sockets[0].destroy();
  assert.equal(await tools.value('a'), 1);
  assert.match((await tools.set('a', 5)).error, /connection was lost.*may or may not have taken effect/);
  assert.deepEqual(peer.heard.filter((line) => !line.endsWith('?')), ['A 5']);
});

test('a balance that talks unasked gives whole, recent lines only', async (t) => {
  const peer = await startPeer(t);
  const { path } = await peer.pty();
  const balance = toolsOf(await startBox(t, { config: recipe('balance', { serial: path, timeout: '3s', expire_after: '1s' }) }), 'balance');
  // Old lines, more than the port holds.
  peer.sockets[0].write('ST,+  99.000 g\r\n'.repeat(400));
  await balance.fails('mass', /timed out: no whole line/);

  let line = 'US,+   1.000 g\r\n';
  const talking = setInterval(() => peer.sockets[0].write(line), 50);
  atEnd(t, () => clearInterval(talking));
  await balance.fails('mass', /no line fits the pattern; the last was "US/);
  line = 'ST,-  12.345 g\r\n';
  assert.equal(await balance.value('mass'), -12.345);
  line = 'ST,+   0.012 kg\r\n';
  await waitFor('another unit to be refused', async () => /not a number alone/.test((await balance.read('mass')).error));
  clearInterval(talking);
  await waitFor('the last line to expire', async () => /timed out/.test((await balance.read('mass')).error));
});

test('a trial shows the bytes that went each way, and stores nothing', async (t) => {
  const peer = await startPeer(t, () => Buffer.from([0xfe, 0x80, 13, 10]));
  const box = await startBox(t);
  const definition = meter({ tcp: peer.tcp, timeout: '30s' }, { a: { read: 'A?' } }).instruments[0];
  const { readings, traffic } = await (await (await box.api.post('/api/instruments/try', definition)).expect(200)).json();
  assert.match(readings.a.error, /garbled/);
  assert.deepEqual(traffic, [
    { direction: 'sent', hex: '413f0a', text: 'A?\\n' },
    { direction: 'received', hex: 'fe800d0a', text: '\\xfe\\x80\\r\\n' },
  ]);
  await (await box.api.post('/api/instruments/try', { ...definition, buad: 1 })).expect(400, /did you mean `baud`/);
  await (await box.api.post('/api/instruments/try', Array(20_000).fill(0))).expect(400, /over 16384 keys and values/);
  assert.deepEqual(await box.api.json('/api/instruments'), { instruments: [] });
});
