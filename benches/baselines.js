// @ts-check
// The same five streams through two other servers: the least that TLS costs, and the usual choice.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { atEnd, promptBody, startBox, startModel, waitFor } from '../tests/support/index.js';
import { Meter, THREADS } from './stream.js';

/**
 * @typedef {object} Place
 * @property {string} folder
 * @property {number} port
 * @property {string} leaf A file with the certificate chain and its key.
 * @property {string} modelUrl
 *
 * @typedef {object} Baseline
 * @property {string} name
 * @property {(place: Place) => string[]} command
 * @property {(client: import('../tests/support/client.js').Client, thread: string) => Promise<import('./stream.js').Reply>} ask
 */

/** @type {Baseline[]} */
export const BASELINES = [
  {
    name: 'nginx, a bare relay',
    command: nginx,
    ask(client, thread) {
      const request = { model: 'm', stream: true, max_tokens: 8192, messages: [{ role: 'user', content: thread }] };
      return client.post('/v1/messages', request, { headers: { 'anthropic-version': '2023-06-01' } });
    },
  },
  {
    name: 'Node with the AI SDK',
    command: ({ port, leaf, modelUrl }) => [process.execPath, join(import.meta.dirname, 'node-server.js'), String(port), leaf, modelUrl],
    ask: (client, thread) => client.post('/', promptBody(thread, thread)),
  },
];

/**
 * @param {object} scope Ends what is started here.
 * @param {Baseline} baseline
 * @param {string} protocol
 * @returns {Promise<import('./stream.js').Figures>}
 */
export async function measureBaseline(scope, { name, command, ask }, protocol) {
  const model = await startModel(scope);
  // The baseline takes over a stopped bothy's port and certificate.
  const box = await startBox(scope, { model });
  await box.stop();
  const [program, ...args] = command({ folder: box.folder, port: box.port, leaf: join(box.stateDir, 'ca/leaf.pem'), modelUrl: model.url });
  const server = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'ignore', 'inherit'] });
  const ended = once(server, 'close');
  atEnd(scope, () => server.kill() && ended);

  const clients = THREADS.map(() => box.client({ protocol, token: null }));
  for (const client of clients) await waitFor(name, () => client.get('/health').then((reply) => reply.text(), () => false));
  const worker = readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, 'utf8');
  const meter = new Meter(Number(worker || server.pid));
  model.always((/** @type {{prompt: string}} */ { prompt }) => meter.write(prompt));
  await Promise.all(THREADS.map(async (thread, index) => meter.read(thread, await ask(clients[index], thread))));
  return meter.figures();
}

/**
 * @param {Place} place
 * @returns {string[]}
 */
function nginx({ folder, port, leaf, modelUrl }) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${folder}/${kind};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; worker_processes 1; pid ${folder}/nginx.pid; events {}
    http {
      access_log off; ${temporary.join(' ')}
      server {
        listen 127.0.0.1:${port} ssl http2;
        ssl_protocols TLSv1.3; ssl_certificate ${leaf}; ssl_certificate_key ${leaf};
        location /health { return 200 ok; }
        location / { proxy_pass ${modelUrl}; proxy_http_version 1.1; proxy_buffering off; }
      }
    }`,
  );
  return ['nginx', '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'];
}
