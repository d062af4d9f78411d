// @ts-check
// A baseline: the smallest chat server that one would write on the AI SDK. It stores nothing.

import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createAnthropic } from '@ai-sdk/anthropic';
import { convertToModelMessages, streamText } from 'ai7';

const [port, leaf, modelUrl] = process.argv.slice(2);
const model = createAnthropic({ baseURL: `${modelUrl}/v1`, apiKey: 'unused' })('scripted-1');
const pem = readFileSync(leaf);

createSecureServer({ cert: pem, key: pem, allowHTTP1: true, noDelay: true }, async (request, response) => {
  if (request.method !== 'POST') return void response.end('ok');
  const { messages } = /** @type {{messages: import('ai7').UIMessage[]}} */ (await json(request));
  const result = streamText({ model, messages: await convertToModelMessages(messages), maxOutputTokens: 8192 });
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  await pipeline(/** @type {ReadableStream} */ (result.toUIMessageStreamResponse().body), response);
}).listen(Number(port), '127.0.0.1');
