// Equipment for the instruments' tests: other people's servers, scripted peers and pseudo-terminals.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runsOf } from './rig.js';
import { atEnd, freePort, waitFor } from './wait.js';

const GUIDE = readFileSync(join(import.meta.dirname, '../../docs/instruments.md'), 'utf8');

/** A configuration with the guide's recipe for `name`, whose connection is replaced by `keys`. */
export function recipe(name, keys = {}) {
  const text = new RegExp(`\`\`\`yaml\\n(- name: ${name}\\n.*?)\`\`\``, 's').exec(GUIDE)[1];
  const added = Object.entries({ timeout: '30s', ...keys }).map(([key, value]) => `  ${key}: ${value}\n`);
  return `instruments:\n${text.replace(/^ {2}(tcp|serial|chip|settle): .*\n/gm, '')}${added.join('')}`;
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'bothy-peer-'));
  atEnd(t, () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A program that ends with the test: `{printed, kill}`, once `isReady(printed)`. */
export async function startProgram(t, [program, ...args], isReady) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'pipe', 'pipe'] });
  const ended = once(child, 'close');
  const peer = { printed: '', kill: () => (child.kill('SIGKILL'), ended) };
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (peer.printed += text));
  atEnd(t, peer.kill);
  await waitFor(`${program} to start`, () => (assert.equal(child.exitCode, null, peer.printed), isReady(peer.printed)));
  return peer;
}

async function startPython(t, script, ...args) {
  const path = join(import.meta.dirname, '../instruments', script);
  const peer = await startProgram(t, ['python3', path, ...args], (printed) => printed.includes('ready\n'));
  /** What it has been sent. */
  const requests = () => peer.printed.split('\n').slice(0, -1).filter((line) => /^["[]/.test(line)).map((line) => JSON.parse(line));
  return Object.assign(peer, { requests });
}

export async function startScpi(t) {
  const port = await freePort();
  return Object.assign(await startPython(t, 'scpi.py', port), { tcp: `127.0.0.1:${port}` });
}

/** `kind` is `tcp`, `rtu` (over TCP) or `serial`. Its `keys` connect an instrument to it. */
export async function startModbus(t, kind) {
  if (kind === 'serial') {
    const far = join(scratch(t), 'far');
    const { path } = await startPty(t, `PTY,link=${far},raw,echo=0`);
    await waitFor('the far end', () => existsSync(far));
    return Object.assign(await startPython(t, 'modbus.py', kind, far), { keys: { serial: path } });
  }
  const port = await freePort();
  return Object.assign(await startPython(t, 'modbus.py', kind, port), { keys: { tcp: `127.0.0.1:${port}`, framing: kind } });
}

/** A serial port at `path`, whose far end is one of socat's addresses. */
export async function startPty(t, farEnd, path = join(scratch(t), 'tty')) {
  rmSync(path, { force: true });
  return Object.assign(await startProgram(t, ['socat', `PTY,link=${path},raw,echo=0`, farEnd], () => existsSync(path)), { path });
}

/**
 * A TCP server. `answer(request, socket)` gets each line, or with `binary` each piece, and what it
 * returns is sent. It has `tcp`, `heard`, `sockets`, and `pty()` for a serial port that leads to it.
 */
export async function startPeer(t, answer, { binary } = {}) {
  const peer = { heard: [], sockets: [], answer, tcp: '', pty };
  const server = createServer({ noDelay: true }, (socket) => {
    peer.sockets.push(socket.on('error', () => {}));
    let rest = '';
    socket.on('data', (piece) => {
      const requests = binary ? [piece] : (rest + piece).split('\n');
      if (!binary) rest = requests.pop();
      for (const request of requests) {
        peer.heard.push(request);
        const reply = peer.answer?.(request, socket);
        if (typeof reply === 'string' || Buffer.isBuffer(reply)) socket.write(reply);
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => (peer.sockets.forEach((socket) => socket.destroy()), server.close()));
  peer.tcp = `127.0.0.1:${server.address().port}`;
  async function pty(path = join(scratch(t), 'tty')) {
    const count = peer.sockets.length;
    const port = await startPty(t, `TCP:${peer.tcp},nodelay`, path);
    await waitFor('socat to connect', () => peer.sockets.length > count);
    return port;
  }
  return peer;
}

/** The guide's Arduino. `pump` is its state. */
export async function startArduino(t) {
  const arduino = await startPeer(t, (line) => {
    if (line === 'READ') return 'T=-3.5 H=40\r\n';
    if (line === 'PUMP?') return `${arduino.pump}\r\n`;
    if (arduino.isJammed) return 'JAMMED\r\n';
    arduino.pump = line.split(' ')[1];
    return 'OK\r\n';
  });
  return Object.assign(arduino, { pump: 'OFF', writes: () => arduino.heard.filter((line) => line.startsWith('PUMP ')) });
}

/** One instrument's tools, through `/api/runs`. */
export function toolsOf(box, name) {
  const runs = runsOf(box.api);
  const post = async (tool, args, status) => (await (await box.api.post('/api/runs', { tool: `${name}_${tool}`, arguments: args })).expect(status)).json();
  const tools = {
    ...runs,
    read: (point) => post('read', { point }, 200),
    /** The values, by point, of a read that must succeed. */
    async values(point) {
      const run = await tools.read(point);
      assert.equal(run.state, 'done', run.error);
      return Object.fromEntries(Object.entries(JSON.parse(run.output)).map(([key, { value }]) => [key, value]));
    },
    value: async (point) => (await tools.values(point))[point],
    async fails(point, cause) {
      const run = await tools.read(point);
      assert.equal(run.state, 'failed', run.output);
      assert.match(run.error, cause);
    },
    ask: (point, value, seconds) => post('set', { point, value, seconds }, 202),
    refuses: async (args, cause) => assert.match(JSON.stringify(await post('set', args, 400)), cause),
    /** Approves a write, and gives its id. */
    async begin(...args) {
      const { id } = await tools.ask(...args);
      await runs.answer(id, true);
      return id;
    },
    set: async (...args) => runs.end(await tools.begin(...args)),
  };
  return tools;
}
