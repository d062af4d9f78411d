// Real model servers, on one thread each, with a window that a short chat outgrows.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { atEnd, freePort } from '../support/index.js';

export const WINDOW = 512;

async function serve(scope, program, args, env, readyUrl) {
  const server = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, stdio: 'ignore' });
  const ended = once(server, 'close');
  // Ollama stops its own runner on SIGTERM.
  atEnd(scope, () => server.kill('SIGTERM') && ended);
  for (let tries = 0; !(await fetch(readyUrl).then(({ ok }) => ok, () => false)); tries += 1) {
    assert.ok(server.exitCode === null && tries < 1200, `${program} did not start`);
    await sleep(250);
  }
}

/** Without `tools` it has the stock template, which leaves them out and says nothing. */
export async function startLlamaServer(scope, weights, { tools }) {
  const port = await freePort();
  const options = `--host 127.0.0.1 --port ${port} -t 1 -c ${WINDOW} -np 1 --cache-ram 0 --temp 0 --offline --jinja`.split(' ');
  const template = tools ? ['--chat-template-file', join(import.meta.dirname, 'tools.jinja')] : [];
  const url = `http://127.0.0.1:${port}`;
  await serve(scope, 'llama-server', ['-m', weights, ...template, ...options], {}, `${url}/health`);
  return url;
}

/** It has the models `smol`, which can call tools, and `plain`, which cannot. */
export async function startOllama(scope, weights) {
  const home = mkdtempSync(join(tmpdir(), 'bothy-ollama-'));
  atEnd(scope, () => rmSync(home, { recursive: true }));
  const address = `127.0.0.1:${await freePort()}`;
  const env = { PATH: process.env.PATH, HOME: home, OLLAMA_HOST: address, OLLAMA_CONTEXT_LENGTH: `${WINDOW}`, OLLAMA_NO_CLOUD: '1' };
  await serve(scope, 'ollama', ['serve'], env, `http://${address}`);
  const templates = { smol: readFileSync(join(import.meta.dirname, 'tools.gotmpl'), 'utf8'), plain: '{{ .Prompt }}' };
  for (const [name, template] of Object.entries(templates)) {
    const lines = [`FROM ${weights}`, `TEMPLATE """${template}"""`, 'PARAMETER num_thread 1', 'PARAMETER temperature 0', 'PARAMETER repeat_penalty 1'];
    writeFileSync(join(home, 'Modelfile'), lines.join('\n'));
    await promisify(execFile)('ollama', ['create', name, '-f', join(home, 'Modelfile')], { env });
  }
  return `http://${address}`;
}
