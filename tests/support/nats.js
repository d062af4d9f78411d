// Real nats-servers on loopback, alone or as a cluster, and boxes that share them.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from '@nats-io/transport-node';
import { createBox } from './box.js';
import { shedConfig } from './shed.js';
import { atEnd, freeAddress, freePort, waitFor } from './wait.js';

/** `settings` is the server's configuration, as an object; `jetstream` is merged, or `false`. */
export async function startNats(t, settings = {}) {
  const server = new Server(settings);
  const kill = () => server.process.kill('SIGKILL');
  process.on('exit', kill);
  atEnd(t, async () => {
    await server.kill();
    process.off('exit', kill);
    rmSync(server.folder, { recursive: true, force: true });
  });
  return server.start();
}

/** Three servers, each with `settings`. `url` names them all. */
export async function startCluster(t, settings) {
  const routes = [await freeAddress(), await freeAddress(), await freeAddress()];
  const member = (listen, index) => ({ ...settings, server_name: `n${index}`, cluster: { name: 'lab', listen, routes: routes.map((at) => `nats://${at}`) } });
  // In turn: servers that dial each other at the same moment sometimes never form a cluster.
  const servers = [];
  for (const [index, listen] of routes.entries()) servers.push(await startNats(t, member(listen, index)));
  // A stream of three replicas can be placed only once the leader has heard from all.
  const probe = () => servers[0].api('STREAM.CREATE.probe', { name: 'probe', num_replicas: 3 }).catch(() => ({}));
  await waitFor('the cluster to form', async () => (await probe()).config);
  return { servers, url: servers.map(({ url }) => url).join(',') };
}

class Server {
  folder = mkdtempSync(join(tmpdir(), 'bothy-nats-'));
  port = 0;
  url = '';
  #settings;
  #ended;

  constructor(settings) {
    this.#settings = settings;
  }

  /** Again after `kill`, it has the same port and data. */
  async start() {
    this.port ||= await freePort();
    const { jetstream, ...rest } = this.#settings;
    const settings = { host: '127.0.0.1', port: this.port, jetstream: jetstream === false ? false : { store_dir: this.folder, ...jetstream }, ...rest };
    writeFileSync(join(this.folder, 'nats.conf'), JSON.stringify(settings, null, 2));
    this.process = spawn('nats-server', ['--config', join(this.folder, 'nats.conf')], { stdio: ['ignore', 'ignore', 'pipe'] });
    this.#ended = once(this.process, 'close');
    let log = '';
    this.process.stderr.on('data', (text) => (log += text));
    const early = this.#ended.then(() => Promise.reject(new Error(`nats-server ended:\n${log}`)));
    await Promise.race([early, waitFor('nats-server', () => /Server is ready/.test(log) || this.process.exitCode !== null)]);
    this.url = `nats://127.0.0.1:${this.port}`;
    return this;
  }

  async kill() {
    this.process.kill('SIGKILL');
    await this.#ended;
  }

  /** One request with the official client, whose answer is JSON. */
  async request(subject, body) {
    const client = await connect({ servers: this.url, reconnect: false });
    try {
      return (await client.request(subject, JSON.stringify(body), { timeout: 5000 })).json();
    } finally {
      await client.close();
    }
  }

  api(action, body = {}) {
    return this.request(`$JS.API.${action}`, body);
  }
}

/** A configuration, or a function of the box that gives one, with its threads on JetStream. */
export const onJetStream = (options, config = {}) => (box) => {
  const rest = typeof config === 'function' ? config(box) : config;
  return { ...rest, harness: { ...rest.harness, sessions: { backend: 'jetstream', options } } };
};

/** `count` boxes, started at once, that take the same token. Takes the options of `createBox`. */
export async function startBoxes(t, count, { url }, { config, ...options } = {}) {
  const boxes = Array.from({ length: count }, () => createBox(t, { ...options, config: onJetStream({ url }, config) }));
  const token = boxes[0].createToken('test');
  // Set, so that no box makes one of its own.
  for (const box of boxes) box.token = '';
  await Promise.all([token, ...boxes.map((box) => box.start())]);
  for (const box of boxes) box.token = await token;
  return boxes;
}

/** The shed's tools, the same on every box: an approval holds only for the very definition that it was asked about. */
export function sharedShed(box) {
  const shed = shedConfig({ harness: { memory: { enabled: true } } })(box);
  return { ...shed, commands: shed.commands.map((command) => ({ ...command, directory: undefined })) };
}

/** Those of the shed's commands that have run on this box. */
export const ran = (box) => (existsSync(box.path('ran')) ? readFileSync(box.path('ran'), 'utf8').trimEnd().split('\n') : []);

/** A thread's replay, without the first event, whose id is new each time. */
export const history = async (box, thread) => (await box.api.replay(thread)).events.slice(1);
