// One bothy: a folder of its own, the real binary, and clients that trust only its root.

import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { Agent, fetch } from 'undici';
import { Client } from './client.js';
import { atEnd, waitFor, withDeadline } from './wait.js';

export const BINARY = resolve(process.env.BOTHY_BIN ?? join(import.meta.dirname, '../../target/debug/bothy'));
/** Such as an emulator: `qemu-aarch64-static -cpu cortex-a53`. */
export const RUNNER = process.env.BOTHY_RUNNER?.split(' ').filter(Boolean) ?? [];

const children = new Set();
process.on('exit', () => children.forEach((child) => child.kill('SIGKILL')));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

/** Whether a process exists and is more than a zombie. */
export function isRunning(pid) {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
}

/**
 * A box that is not serving yet, for commands such as `check`. Options, all optional:
 * - `model`: from `startModel`, or any `{provider, url, name}`; passed as `serve`'s three flags.
 * - `config`: an object, or the file's exact text or bytes; or a function of the box that gives one. Null leaves the file alone.
 * - `configFile`: where that is, in the box's folder; default `agent.yaml`.
 * - `files`: `{name: content}`, written (executable) into the box's folder.
 * - `env`: added to an environment that holds only PATH and HOME.
 * - `listen`: default `127.0.0.1:0`; null leaves it to the configuration.
 * - `basePath`: where the configuration moves `/fisk/v1`.
 * - `binary`: default `$BOTHY_BIN`, else the debug build.
 * - `runner`: words to put before the binary; default `$BOTHY_RUNNER`.
 */
export function createBox(t, options = {}) {
  const box = new Box(options);
  atEnd(t, async () => {
    await box.kill();
    // Only root can empty a folder that a tool has made read-only.
    if (process.getuid() !== 0) spawnSync('chmod', ['-R', 'u+rwX', box.folder]);
    rmSync(box.folder, { recursive: true, force: true });
    if (t.passed === false) t.diagnostic(`bothy's log ends:\n${box.logs.slice(-3000)}`);
    assert.doesNotMatch(box.logs, /panicked at/);
  });
  return box;
}

/** A serving box with an owner's token. Takes the options of `createBox`. */
export function startBox(t, options) {
  return createBox(t, options).start();
}

/** Runs `cause`, and follows the server to its next start. */
export async function followRestart(box, cause) {
  const before = box.logs.length;
  const outcome = await cause();
  const [, address] = await waitFor('the next banner', () => /Listen: https:\/\/(\S+)\n/.exec(box.logs.slice(before)));
  box.api.close();
  box.attach(address);
  return outcome;
}

class Box {
  /** The working directory and HOME; it holds agent.yaml and the state directory. */
  folder = mkdtempSync(join(tmpdir(), 'bothy-'));
  stateDir = this.path('state');
  /** What the server has printed, over all its starts. */
  logs = '';
  port = 0;
  #options = { config: {}, configFile: 'agent.yaml', listen: '127.0.0.1:0', basePath: '/fisk/v1', binary: BINARY, runner: RUNNER };
  #server;
  #clients = [];
  #dispatcher;

  constructor(options) {
    /** The default client: the owner's token, over h2. */
    this.api = this.client();
    this.configure(options);
  }

  path(...names) {
    return join(this.folder, ...names);
  }

  /** Replaces the given options and writes agent.yaml again. Other files are written only when given. */
  configure(options) {
    const { config, configFile } = Object.assign(this.#options, options);
    const value = typeof config === 'function' ? config(this) : config;
    const exact = typeof value === 'string' || Buffer.isBuffer(value);
    if (value !== null) {
      // JSON is YAML. It is put in place whole, since a command may be reading the file.
      writeFileSync(this.path('agent.new'), exact ? value : JSON.stringify(value, null, 2));
      mkdirSync(dirname(this.path(configFile)), { recursive: true, mode: 0o700 });
      renameSync(this.path('agent.new'), this.path(configFile));
    }
    for (const [name, content] of Object.entries(options?.files ?? {})) {
      mkdirSync(dirname(this.path(name)), { recursive: true });
      writeFileSync(this.path(name), content, { mode: 0o755 });
    }
  }

  #spawn(args, env) {
    const place = ['--config', this.path(this.#options.configFile), '--state-dir', this.stateDir];
    const [program, ...rest] = [...this.#options.runner, this.#options.binary, ...args, ...place];
    const child = spawn(program, rest, {
      cwd: this.folder,
      env: { PATH: process.env.PATH, HOME: this.folder, ...this.#options.env, ...env },
    });
    children.add(child);
    const result = { code: null, signal: null, stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (result[name] += text));
    // A command may exit without reading its input.
    child.stdin.on('error', () => {});
    const ended = once(child, 'close').then(([code, signal]) => {
      children.delete(child);
      return Object.assign(result, { code, signal });
    });
    return { child, result, ended };
  }

  /** Runs `bothy ...args` on this box's configuration and state: `{code, signal, stdout, stderr}`. */
  run(args, { env, input } = {}) {
    const { child, ended } = this.#spawn(args, env);
    child.stdin.end(input);
    return withDeadline(`bothy ${args.join(' ')}`, ended).finally(() => child.kill('SIGKILL'));
  }

  async createToken(name, ...flags) {
    const { code, stdout, stderr } = await this.run(['token', 'create', name, ...flags]);
    assert.equal(code, 0, stderr);
    return stdout.trim();
  }

  /** Starts `bothy serve` without waiting for it. */
  launch(options) {
    this.configure(options);
    const { listen, model } = this.#options;
    const args = ['serve'];
    if (listen) args.push('--listen', listen);
    if (model) args.push('--provider', model.provider, '--base-url', model.url, '--model', model.name);
    this.#server = this.#spawn(args);
    this.#server.child.stderr.on('data', (text) => (this.logs += text));
    this.pid = this.#server.child.pid;
  }

  /** Serves, and sets `address`, `port`, `url`, `baseUrl`, `root`, `setupCode` and `token`. */
  async start(options) {
    this.launch(options);
    const { child, result, ended } = this.#server;
    const address = new Promise((resolve, reject) => {
      child.stderr.on('data', function look() {
        const banner = /Listen: https:\/\/((?:[\d.]+|\[[\da-f:]+\]):\d+)\D/.exec(result.stderr);
        if (!banner) return;
        child.stderr.off('data', look);
        resolve(banner[1]);
      });
      ended.then(() => reject(new Error(`bothy serve exited with ${result.code}:\n${result.stderr}`)), reject);
    });
    this.attach(await withDeadline('the banner', address));
    this.token ??= await this.createToken('test');
    return this;
  }

  /** Points the clients at a launched server. */
  attach(address) {
    this.address = address;
    this.port = Number(address.split(':').at(-1));
    this.url = `https://${address}`;
    this.baseUrl = this.url + this.#options.basePath;
    this.root = readFileSync(join(this.stateDir, 'ca/root.crt'), 'utf8');
  }

  get identity() {
    return /^Serving (.+)\//m.exec(this.#server.result.stderr)?.[1];
  }

  get setupCode() {
    return /Setup code: (\S+)/.exec(this.#server.result.stderr)?.[1];
  }

  signal(name) {
    this.#server.child.kill(name);
  }

  /** Waits for the server to end: `{code, signal, stdout, stderr}`. */
  exited() {
    return withDeadline('bothy to exit', this.#server.ended);
  }

  /** SIGTERM, then waits for the drain. */
  stop() {
    this.signal('SIGTERM');
    return this.exited();
  }

  /** kill -9. */
  async kill() {
    if (!this.#server) return;
    this.signal('SIGKILL');
    await this.exited();
    this.#clients.forEach((client) => client.close());
    await this.#dispatcher?.destroy();
    this.#dispatcher = undefined;
  }

  /** kill -9 and start again, on a new port unless it was started on a `freeAddress()`. Clients follow. */
  async restart(options) {
    await this.kill();
    return this.start(options);
  }

  /** The first match of `pattern` in the log, once it is there. */
  waitForLog(pattern) {
    return waitFor(`${pattern} in the log`, () => pattern.exec(this.logs));
  }

  /** A field of /proc/PID/status; the default is peak RSS. */
  memoryKiB(field = 'VmHWM') {
    return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${this.pid}/status`, 'utf8'))[1]);
  }

  /** Another client: `{protocol: 'h2' | 'http/1.1', token, headers}`. A null token sends none. */
  client(options) {
    const client = new Client(this, options);
    this.#clients.push(client);
    return client;
  }

  /** A `fetch` for the stock clients. It trusts this box's root and adds no header. */
  fetch = (url, init) => {
    this.#dispatcher ??= new Agent({ connect: { ca: this.root } });
    return fetch(url, { ...init, dispatcher: this.#dispatcher });
  };
}
