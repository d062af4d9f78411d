// A tool round trip with llama-server on each wire, through the stock AI SDK client. Run by ../real-model.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { DefaultChatTransport, readUIMessageStream } from 'ai7';
import { PROVIDERS, atEnd, freePort, inScope, startBox, waitFor } from '../support/index.js';

// A model this small calls a tool only when asked in the words of the template's example.
const PROMPT = 'Read notes.md.';
const NOTES = 'The pump is on the north wall.';
const parameters = { path: { type: 'string', required: true, description: 'The file' } };
const config = ({ folder }) => ({
  llm: { budget: { max_output_tokens: 100, call_timeout: '10m' } },
  harness: { builtins: [] },
  commands: [{ name: 'read', description: 'Read a file', run: ['cat', '{path}'], parameters, directory: folder }],
});

async function startLlama(scope, weights) {
  const port = await freePort();
  const options = `--host 127.0.0.1 --port ${port} -t 1 -c 4096 -np 1 --cache-ram 0 --temp 0 --offline --jinja --log-disable`;
  const args = ['-m', weights, '--chat-template-file', join(import.meta.dirname, 'tools.jinja'), ...options.split(' ')];
  const server = spawn('llama-server', args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'ignore', 'inherit'] });
  const ended = once(server, 'close');
  atEnd(scope, () => server.kill('SIGKILL') && ended);
  const url = `http://127.0.0.1:${port}`;
  await waitFor('llama-server', () => {
    assert.equal(server.exitCode, null, 'llama-server stopped');
    return fetch(`${url}/health`).then(({ ok }) => ok, () => false);
  });
  return url;
}

/** The assistant's message, as a page would hold it. */
async function ask(box, chatId, text) {
  const transport = new DefaultChatTransport({ api: `${box.baseUrl}/vercel`, fetch: box.fetch, headers: { authorization: `Bearer ${box.token}` } });
  const messages = [{ id: 'u1', role: 'user', parts: [{ type: 'text', text }] }];
  const stream = await transport.sendMessages({ chatId, messages, trigger: 'submit-message' });
  let message;
  for await (message of readUIMessageStream({ stream, terminateOnError: true }));
  return message;
}

async function roundTrip(scope, provider, url) {
  const box = await startBox(scope, {
    model: { provider, url, name: 'SmolLM2-360M-Instruct' },
    config,
    files: { 'notes.md': NOTES },
  });
  console.log(`\n== ${provider} wire\nuser:      ${PROMPT}`);
  const { parts } = await ask(box, 'real-1', PROMPT);
  for (const { type, text, toolName, input, output, errorText } of parts) {
    if (type === 'text') console.log(`assistant: ${text}`);
    if (type === 'dynamic-tool') console.log(`call:      ${toolName} ${JSON.stringify(input)}\nresult:    ${output ?? errorText}`);
  }
  const called = parts.find(({ type }) => type === 'dynamic-tool');
  assert.equal(JSON.parse(called.output).output, NOTES);
  const answer = parts.findLast(({ type }) => type === 'text').text;
  assert.match(answer, /north wall/);

  await box.restart();
  const replay = await box.api.replay('real-1');
  assert.ok(replay.said.endsWith(answer));
  assert.equal(replay.all('tool-output-available')[0].output, called.output);
  const [{ terminal, summary }] = (await box.api.json('sessions')).sessions;
  assert.ok(summary.context_tokens > 0);
  console.log(`after kill -9: the replay matches; ${terminal}, ${JSON.stringify(summary)}`);
}

await inScope(async (scope) => {
  const url = await startLlama(scope, process.argv[2]);
  for (const provider of PROVIDERS) await roundTrip(scope, provider, url);
});
console.log(`\n${PROVIDERS.length} passed, 0 failed`);
