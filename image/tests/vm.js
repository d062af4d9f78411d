// A card, and an emulated machine that boots it through U-Boot. Its network leads only to this test.

import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn, spawnSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Client } from '../../tests/support/client.js';
import { atEnd, freePort, gate, startModel } from '../../tests/support/index.js';
import { startHook } from '../../tests/support/lab.js';

export const IMAGES = process.env.BOTHY_IMAGES;
export const PASSWORD = 'a password for the test';
export const PARTS = process.env.BOTHY_PARTS;
const MODEL_ADDRESS = '10.0.2.100';
/** Where the machine reaches `vm.hook`, a server that takes notifications. */
export const HOOK_ADDRESS = '10.0.2.101';
/** Emulation on a busy host is a hundred times slower than a Pi. */
const DEADLINE_MS = 30 * 60_000;
/** Page table isolation makes QEMU flush its caches at every system call. */
export const SPEED = 'mitigations=off';
/** The machine's clock counts two nanoseconds for each instruction, so a busy host trips none of its timeouts. */
export const CLOCK = ['-icount', 'shift=1'];

const output = async (program, args) => (await promisify(execFile)(program, args, { maxBuffer: 1 << 24 })).stdout;

export async function until(what, probe, everyMs = 500) {
  for (const start = performance.now(); performance.now() - start < DEADLINE_MS; await sleep(everyMs)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** Flash memory for QEMU's own U-Boot, which then boots the card with no countdown or search, as the Pi's does. */
function makeFlash(path) {
  const input = 'bootdelay=-2\nfdt_addr=0x40000000\nscriptaddr=0x40200000\ndevtype=virtio\ndevnum=0\nbootcmd=virtio scan; load virtio 0:1 ${scriptaddr} boot.scr; source ${scriptaddr}\n';
  execFileSync('mkenvimage', ['-s', '0x40000', '-o', path, '-'], { input });
  truncateSync(path, 64 * 2 ** 20);
  return path;
}

/** QEMU stands in for a Pi's firmware, which would load these two from the card. */
function firmware(card, tree) {
  for (const name of ['u-boot.bin', tree]) execFileSync('mcopy', ['-o', '-i', `${card}@@4M`, `::${name}`, `${card}.${name}`]);
  return ['-kernel', `${card}.u-boot.bin`, '-dtb', `${card}.${tree}`];
}

const BOARDS = {
  virt: {
    kernel: '',
    words: (card) => [
      ...['-M', 'virt,acpi=off', '-cpu', 'cortex-a53', '-m', '512', '-bios', `${PARTS}/usr/lib/u-boot/qemu_arm64/u-boot.bin`, '-serial', 'stdio'],
      ...['-drive', `file=${makeFlash(`${card}.flash`)},format=raw,if=pflash,index=1`],
      ...['-drive', `file=${card},format=raw,if=none,id=card`, '-device', 'virtio-blk-pci,drive=card'],
      ...['-device', 'virtio-net-pci,netdev=lan,romfile=,mac=52:54:00:12:34:56'],
    ],
  },
  // QEMU resets this board as soon as its watchdog is armed.
  pi3: {
    kernel: 'systemd.watchdog_sec=0',
    words: (card, port) => [
      ...['-M', 'raspi3b', ...firmware(card, 'bcm2837-rpi-3-b.dtb'), '-serial', `tcp:127.0.0.1:${port}`, '-serial', 'stdio'],
      ...['-drive', `file=${card},format=raw,if=sd`, '-device', 'usb-net,netdev=lan'],
    ],
  },
  pi4: {
    kernel: 'earlycon=uart8250,mmio32,0xfe215040 ignore_loglevel',
    words: (card) => [
      ...['-M', 'raspi4b', ...firmware(card, 'bcm2711-rpi-4-b.dtb'), '-serial', 'null', '-serial', 'stdio'],
      // Left to itself, QEMU puts the card where a real board has its Wi-Fi chip.
      ...['-drive', `file=${card},format=raw,if=none,id=card`, '-device', 'sd-card,drive=card,bus=/generic-sdhci/sd-bus'],
    ],
  },
};

/** The far end of the Pi's full UART, where equipment would be. */
async function openPort(t) {
  let line;
  const server = createServer((socket) => (line = socket.on('data', (bytes) => (port.heard += bytes)).on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => server.close());
  const port = { number: server.address().port, heard: '', write: (text) => line.write(text) };
  return port;
}

/** A freshly flashed 4 GiB card. `settings` are bothy.txt's lines; a password and an SSH key are added. */
export async function createVm(t, { board = 'virt', version = 1, settings = '', devices = [] } = {}) {
  const vm = new Vm(BOARDS[board], devices, { model: await startModel(t), hook: await startHook(t), port: await openPort(t) }, [await freePort(), await freePort(), await freePort()]);
  atEnd(t, async () => {
    await vm.cutPower();
    for (const name of readdirSync(vm.folder)) if (name !== 'serial.log') rmSync(join(vm.folder, name));
    t.diagnostic(`the serial console's log is in ${vm.folder}`);
  });
  execFileSync('cp', ['--sparse=always', join(IMAGES, `bothy-${version}.img`), vm.card]);
  truncateSync(vm.card, 4 * 2 ** 30);
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', join(vm.folder, 'key')]);
  vm.writeCard('kernel.txt', `options=systemd.show_status=1 ${SPEED} ${BOARDS[board].kernel}\r\n`);
  vm.writeCard('bothy.txt', `\ufeff${vm.readCard('bothy.txt')}password = ${PASSWORD}\r\nssh_key = ${readFileSync(join(vm.folder, 'key.pub'))}${settings}`);
  return vm;
}

class Vm {
  folder = mkdtempSync(join(IMAGES, `${basename(process.argv[1], '.test.js')}-`));
  card = join(this.folder, 'card.img');
  /** What the serial console has shown since power came on, or since `reboot`. */
  serial = '';
  /** Without one, the report is read from the card, where only a first boot's is sure to be fresh. */
  hasConsole = true;
  api = new Client(this);
  #board;
  #devices;
  #qemu;
  #ended;

  constructor(board, devices, peers, [httpsPort, httpPort, sshPort]) {
    [this.#board, this.#devices] = [board, devices];
    Object.assign(this, peers, { httpsPort, httpPort, sshPort, url: `https://127.0.0.1:${httpsPort}` });
    this.baseUrl = `${this.url}/fisk/v1`;
  }

  writeCard(name, content) {
    execFileSync('mcopy', ['-o', '-i', `${this.card}@@4M`, '-', `::${name}`], { input: content });
  }

  /** Null if there is no such file. */
  readCard(name) {
    const { status, stdout } = spawnSync('mcopy', ['-i', `${this.card}@@4M`, `::${name}`, '-'], { encoding: 'utf8' });
    return status === 0 ? stdout : null;
  }

  /** `lan` replaces QEMU's own network, with its DHCP server. */
  powerOn(lan) {
    const forwards = [[this.httpsPort, 443], [this.httpPort, 80], [this.sshPort, 22]].map(([from, to]) => `hostfwd=tcp:127.0.0.1:${from}-:${to}`);
    const toPeers = [[MODEL_ADDRESS, this.model], [HOOK_ADDRESS, this.hook]].map(([address, { url }]) => `guestfwd=tcp:${address}:80-cmd:socat - TCP:${new URL(url).host}`);
    const network = ['-netdev', `${lan ?? ['user', 'restrict=on', ...forwards, ...toPeers]},id=lan`];
    const monitor = ['-monitor', 'unix:monitor,server,wait=off'];
    this.#qemu = spawn('qemu-system-aarch64', ['-display', 'none', ...monitor, ...CLOCK, ...this.#board.words(this.card, this.port.number), ...network, ...this.#devices], { cwd: this.folder });
    // What is typed as the power goes has nowhere to go.
    this.#qemu.stdin.on('error', () => {});
    this.#ended = once(this.#qemu, 'exit');
    [this.serial, this.poweredAt] = ['', performance.now()];
    for (const stream of [this.#qemu.stdout, this.#qemu.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.serial += text;
        appendFileSync(join(this.folder, 'serial.log'), text);
      });
    }
  }

  /** Into the serial console. */
  type(bytes) {
    if (!this.#qemu.stdin.writableNeedDrain) this.#qemu.stdin.write(bytes);
  }

  /** Gives QEMU's monitor a command. */
  monitor(command) {
    execFileSync('socat', ['-t', '10', '-', 'UNIX-CONNECT:monitor'], { cwd: this.folder, input: `${command}\n` });
  }

  async cutPower() {
    this.#qemu?.kill('SIGKILL');
    await this.#ended;
    this.api.close();
  }

  get isOn() {
    return this.#qemu.exitCode === null && this.#qemu.signalCode === null;
  }

  shows(pattern) {
    return until(`${pattern} on the serial console`, () => pattern.exec(this.serial) ?? assert.ok(this.isOn, this.serial.slice(-2000)), 20);
  }

  /** Waits for the first report with an address, and checks the root that it serves against the one reported. */
  async ready() {
    const report = /Address: https:\/\/10.0.2.15\s[^]*?Root SHA-256: (\S{95})/;
    const [, fingerprint] = await (this.hasConsole ? this.shows(report) : until('the report', () => report.exec(this.readCard('bothy-status.txt')), 2000));
    const root = await output('curl', ['-fsS', '--noproxy', '*', `http://127.0.0.1:${this.httpPort}/ca.crt`]);
    assert.equal(new X509Certificate(root).fingerprint256, fingerprint);
    this.root ??= root;
    assert.equal(root, this.root, 'the CA is the same as at the last boot');
    this.api.close();
  }

  async boot() {
    this.powerOn();
    await this.ready();
  }

  async reboot() {
    await this.ok(this.api.post('/api/system/reboot'));
    await until('the reboot', () => /Restarting system/.test(this.serial), 20);
    this.serial = '';
  }

  async ok(request) {
    const reply = await request;
    return (await reply.expect(reply.status === 201 ? 201 : 200)).json();
  }

  /** As the owner does it: logs in, and sets the model. */
  async setUp() {
    const login = await (await this.api.post('/login', { password: PASSWORD })).expect(200);
    const headers = { cookie: [login.headers['set-cookie']].flat()[0].split(';')[0], origin: this.url };
    this.token = (await this.ok(this.api.post('/api/tokens', { name: 'test' }, { headers }))).token;
    await this.ok(this.api.patch('/api/settings', { llm: { provider: this.model.provider, model: this.model.name, base_url: `http://${MODEL_ADDRESS}` } }));
  }

  ssh(command) {
    const options = ['-F', 'none', '-i', join(this.folder, 'key'), '-o', 'IdentitiesOnly=yes', '-o', 'IdentityAgent=none', '-o', 'BatchMode=yes'];
    const hosts = ['-o', `UserKnownHostsFile=${this.folder}/known_hosts`, '-o', 'StrictHostKeyChecking=accept-new'];
    return output('ssh', [...options, ...hosts, '-p', this.sshPort, 'root@127.0.0.1', command]);
  }

  /** With curl, which waits as long as it takes: `{status, body}`. */
  async upload(path, file, ...words) {
    writeFileSync(join(this.folder, 'root.crt'), this.root);
    const access = ['--noproxy', '*', '--cacert', join(this.folder, 'root.crt'), '-H', `authorization: Bearer ${this.token}`];
    const text = await output('curl', ['-sS', ...access, '-X', 'POST', '-T', file, '-w', '%{http_code}', ...words, this.url + path]);
    return { status: Number(text.slice(-3)), body: text.slice(0, -3) };
  }

  /** Five turns that all stream before any ends. Returns what each thread said. */
  async fiveTurns(prefix) {
    const threads = [1, 2, 3, 4, 5].map((number) => `${prefix}-${number}`);
    const words = (thread) => Array.from({ length: 100 }, (_, index) => `${thread}/${index} `);
    const together = gate();
    this.model.always(({ prompt }) => ['Wait. ', together, ...words(prompt)]);
    const turns = await Promise.all(threads.map((thread) => this.api.turn(thread, thread)));
    for (const turn of turns) await turn.until('text-delta');
    together.open();
    const said = Object.fromEntries(threads.map((thread) => [thread, `Wait. ${words(thread).join('')}`]));
    assert.deepEqual(await Promise.all(turns.map(async (turn) => (await turn.finished()).said)), Object.values(said));
    return said;
  }

  async runTool(prompt) {
    return JSON.parse((await this.api.say(`tool-${performance.now()}`, prompt)).all('tool-output-available')[0].output);
  }

  /** From the command `key`, which tries both paths to it. */
  async assertKeyIsHidden() {
    await this.ssh('grep -q BEGIN /data/bothy/ca/issuer.pem');
    assert.match((await this.runTool('/key')).output, /^(cat: .*: (No such file or directory|Permission denied)\n){2}$/);
  }

  async assertHolds(said) {
    for (const [thread, text] of Object.entries(said)) assert.equal((await this.api.replay(thread)).said, text);
  }

  async assertNoUnitFailed() {
    assert.equal(await this.ssh('systemctl is-system-running --wait; systemctl --failed --no-legend'), 'running\n');
  }

  /** Boots, logs in and runs five turns, and reports how long that took and in how much memory. */
  async firstBoot(t) {
    this.powerOn();
    await (this.hasConsole ? this.shows(/Started .*bothy.service/) : this.ready());
    const seconds = (performance.now() - this.poweredAt) / 1000;
    const ticks = readFileSync(`/proc/${this.#qemu.pid}/stat`, 'utf8').split(' ').slice(13, 15);
    await this.ready();
    await this.setUp();
    const said = await this.fiveTurns('first');
    const status = await this.ssh('cat /proc/$(systemctl show --value -p MainPID bothy)/status');
    const resident = (key) => 1024 * new RegExp(`${key}:\\s+(\\d+)`).exec(status)[1];
    await t.test('in no more than 8 MiB', () => assert.ok(resident('VmHWM') <= 8 * 2 ** 20, status));
    await this.assertNoUnitFailed();
    const box = await this.api.json('/api/box');
    const ownMicroseconds = await this.ssh('systemctl show --value -p ActiveEnterTimestampMonotonic bothy');
    const mib = (bytes) => (bytes / 2 ** 20).toFixed(1);
    t.diagnostic(`first answer after ${seconds.toFixed(0)} s, for ${((Number(ticks[0]) + Number(ticks[1])) / 100).toFixed(0)} s of the host's CPU; ${(ownMicroseconds / 1e6).toFixed(0)} s by the machine's own clock`);
    t.diagnostic(`bothy's peak RSS ${mib(resident('VmHWM'))} MiB, and now ${mib(resident('VmRSS'))}, with ${mib(resident('RssAnon'))} anonymous; the system uses ${mib(box.memory_total_bytes - box.memory_available_bytes)} of ${mib(box.memory_total_bytes)} MiB`);
    return said;
  }
}
