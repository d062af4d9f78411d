// bothy against real Ollama and llama-server, through the stock AI SDK client. Run by ../real-model.
// The model is tiny, so this checks the wire and the window, and never its judgement.

import assert from 'node:assert/strict';
import { DefaultChatTransport, readUIMessageStream } from 'ai7';
import { inScope, startBox } from '../support/index.js';
import { WINDOW, startLlamaServer, startOllama } from './servers.js';

const WEIGHTS = process.argv[2];
// A model this small calls a tool only when asked in the words of the template's examples.
const PROMPT = 'Read notes.md.';
const NOTES = 'The pump is on the north wall.';
const LOG = 'The pump on the north wall ran all morning, and the water in the second tank stayed clear. ';

const budget = { max_output_tokens: 40, max_iterations: 2 };
const parameters = { path: { type: 'string', required: true, description: 'The file' } };
const read = (folder) => ({ name: 'read', description: 'Read a file', run: ['cat', '{path}'], parameters, directory: folder });

/** The assistant's parts as a page would hold them, any error, and whether the thread was compacted. */
async function ask(box, text) {
  const transport = new DefaultChatTransport({ api: `${box.baseUrl}/vercel`, fetch: box.fetch, headers: { authorization: `Bearer ${box.token}` } });
  const messages = [{ id: crypto.randomUUID(), role: 'user', parts: [{ type: 'text', text }] }];
  const [stream, copy] = (await transport.sendMessages({ chatId: 'real', messages, trigger: 'submit-message' })).tee();
  const turn = { parts: [], error: '', compacted: false };
  for await (const { parts } of readUIMessageStream({ stream, onError: ({ message }) => (turn.error = message) })) turn.parts = parts;
  for await (const { type } of copy) turn.compacted ||= type === 'data-compacted';
  // It rambles.
  return { ...turn, error: turn.error.replace(/.*at the output limit.*/, '') };
}

const inputTokens = async (box) => (await box.api.json('sessions')).sessions[0].summary.context_tokens;

async function roundTrip(scope, model, api) {
  const config = ({ folder }) => ({ llm: { api, budget }, harness: { builtins: [] }, commands: [read(folder)] });
  const box = await startBox(scope, { model, config, files: { 'notes.md': NOTES } });
  const { parts, error } = await ask(box, PROMPT);
  console.log(JSON.stringify(parts.map(({ type, text, input }) => text ?? input ?? type)), error);
  const called = parts.find(({ type }) => type === 'dynamic-tool');
  assert.equal(JSON.parse(called.output).output, NOTES);
  const answer = parts.findLast(({ type }) => type === 'text').text;
  assert.equal(error, '');
  assert.deepEqual((await box.api.json('/api/box')).warnings.filter((text) => /tools/.test(text)), []);

  await box.restart();
  const replay = await box.api.replay('real');
  assert.ok(replay.said.endsWith(answer));
  assert.equal(replay.all('tool-output-available')[0].output, called.output);
  assert.ok((await inputTokens(box)) > 0);
}

/** No setting gives the window. The input may shrink only through a summary. */
async function outgrow(scope, model) {
  const box = await startBox(scope, { model, config: { llm: { budget }, harness: { builtins: [] } } });
  let [before, sent, summaries] = [0, 0, 0];
  while (sent < WINDOW * 1.2) {
    const { error, compacted } = await ask(box, `${LOG.repeat(5)}Say yes.`);
    const tokens = await inputTokens(box);
    console.log(`${tokens} input tokens${compacted ? ', after a summary' : ''} ${error}`);
    assert.ok(!error && tokens < WINDOW && (compacted || tokens > before));
    [before, sent, summaries] = [tokens, sent + 110, summaries + compacted];
  }
  assert.ok(summaries > 0);
  const { error } = await ask(box, LOG.repeat(40));
  console.log(`a prompt that cannot fit: ${error}`);
  assert.match(error, /context (length|size)/);
}

async function withoutTools(scope, model) {
  const box = await startBox(scope, { model, config: { llm: { budget } } });
  assert.match((await box.api.json('/api/box')).warnings.join(), /cannot use tools/);
  const { parts, error } = await ask(box, 'How cold is the freezer?');
  const said = error || parts.find(({ type }) => type === 'data-warning').data.error;
  console.log(said);
  assert.match(said, /does not support tools|leave out the tools/);
}

const failed = [];
let cases = 0;
async function check(name, body, ...args) {
  console.log(`\n== ${name}`);
  cases += 1;
  await inScope((scope) => body(scope, ...args)).catch((error) => (console.log(error), failed.push(name)));
}

await inScope(async (scope) => {
  const model = { provider: 'openai', url: await startOllama(scope, WEIGHTS), name: 'smol' };
  for (const api of [undefined, 'chat', 'responses']) await check(`Ollama: a tool call (${api ?? 'its own API'})`, roundTrip, model, api);
  await check('Ollama: a chat that outgrows the window', outgrow, model);
  await check('Ollama: a model without tools', withoutTools, { ...model, name: 'plain' });
});
await inScope(async (scope) => {
  const model = { provider: 'openai', url: await startLlamaServer(scope, WEIGHTS, { tools: true }), name: 'smol' };
  for (const api of ['chat', 'responses']) await check(`llama-server: a tool call (${api})`, roundTrip, model, api);
  await check('llama-server: a tool call (Messages)', roundTrip, { ...model, provider: 'anthropic' });
  await check('llama-server: a chat that outgrows the window', outgrow, model);
});
await inScope(async (scope) => {
  const url = await startLlamaServer(scope, WEIGHTS, { tools: false });
  await check('llama-server: a template without tools', withoutTools, { provider: 'openai', url, name: 'smol' });
});
console.log(`\n${cases - failed.length} passed, ${failed.length} failed`, ...failed);
process.exitCode = failed.length > 0 ? 1 : 0;
