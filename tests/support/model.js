// A scripted model server, as strict about requests as the hosted providers are.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import * as anthropic from './anthropic.js';
import * as ollama from './ollama.js';
import * as openai from './openai.js';
import * as responses from './responses.js';
import { SERVICES } from './services.js';
import { atEnd, waitFor } from './wait.js';

export const PROVIDERS = ['anthropic', 'openai'];
const WIRES = { '/messages': anthropic, '/chat/completions': openai, '/responses': responses };
const API_ROUTE = /^(?:\/v1|\/openai\/v1|\/openai|\/v1beta\/openai)(\/[^?]+)/;

/**
 * Options: `provider`, which a box given this model is told to speak (every wire is always served),
 * `service`, a name in services.js, to behave as that one does,
 * `contextTokens`, the window that `/v1/models` reports, `bodyBytesMax`, past which a request gets 413,
 * and `pem`, a certificate chain and its key, to serve HTTPS with.
 */
export async function startModel(t, { service = '', provider = service ? (SERVICES[service].provider ?? 'openai') : 'anthropic', contextTokens = 200_000, bodyBytesMax = 32_000_000, pem = /** @type {Buffer | undefined} */ (undefined) } = {}) {
  const model = new Model(provider, contextTokens, bodyBytesMax, SERVICES[service] ?? {});
  const server = (pem ? https : http).createServer({ noDelay: true, cert: pem, key: pem }, (request, response) => {
    model.serve(request, response).catch((error) => {
      if (request.complete) model.faults.push(error.stack);
      response.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  model.url = `${pem ? 'https' : 'http'}://127.0.0.1:${server.address().port}${SERVICES[service]?.base ?? ''}`;
  /** Stops listening, like a model that is down. */
  model.close = () => server.close().closeAllConnections();
  atEnd(t, () => {
    model.close();
    assert.deepEqual(model.faults, [], 'the model refused requests');
  });
  return model;
}

class Model {
  name = 'scripted-1';
  url = '';
  /**
   * Each accepted request: `{path, headers, body}` as sent, `closed` once its connection or reply ended,
   * and, the same for every wire, `system`, `tools` (names), `prompt` (the last user text), `calls`,
   * `results`, and `history`: a list of `{type: 'user' | 'assistant' | 'reasoning', text}`,
   * `{type: 'call', id, name, input}`, `{type: 'result', id, content, isError}` and `{type: 'image', mediaType, data}`.
   */
  requests = [];
  /** Why requests were refused. Any entry fails the test. */
  faults = [];
  /** What its service refused, for bothy to learn from, less any numbers. */
  refusals = [];
  #service;
  #contextTokens;
  #bodyBytesMax;
  #queue = [];
  #fallback;
  #calls = 0;

  constructor(provider, contextTokens, bodyBytesMax, service) {
    this.provider = provider;
    this.#service = service;
    this.#contextTokens = contextTokens;
    this.#bodyBytesMax = bodyBytesMax;
  }

  /** Queues one reply: steps from script.js, or one function of the request that returns or yields them. */
  reply(...steps) {
    this.#queue.push(steps);
    return this;
  }

  /** The same, for every request that finds the queue empty. */
  always(...steps) {
    this.#fallback = steps;
    return this;
  }

  /** Forgets the script and the requests, for a test that shares this model with the one before. */
  reset() {
    [this.requests, this.#queue, this.#fallback] = [[], [], undefined];
  }

  /** The request of this index, once it has come. */
  request(index) {
    return waitFor(`request ${index} to the model`, () => this.requests[index]);
  }

  async serve(request, response) {
    const { method, url: path, headers } = request;
    const bytes = await buffer(request);
    const [route, own] = [API_ROUTE.exec(path)?.[1] ?? '', this.#service.routes];
    if (method === 'GET' && route.startsWith('/models')) return this.#describe(route, response);
    if (own?.[path]) return sendJson(response, 200, own[path]);
    const wire = path === '/api/chat' && own?.['/api/ps'] ? ollama : WIRES[route];
    if (method !== 'POST' || !wire) return sendError(response, 404, `no route ${method} ${path}`);
    if (bytes.length > this.#bodyBytesMax) return sendError(response, 413, { type: 'request_too_large', message: 'request too large' });
    const [status, refusal] = this.#service.refuse?.({ path, headers, body: JSON.parse(bytes.toString()) }) ?? [];
    if (status) {
      this.refusals.push(JSON.stringify(refusal).replace(/\S*\d\S*/g, ''));
      return sendError(response, status, refusal);
    }
    const steps = this.#queue.length > 0 ? this.#queue.shift() : this.#fallback;
    let seen;
    try {
      assert.ok(headers['content-length'], 'a chunked request');
      const body = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
      assert.ok(body.model && body.stream === true, 'a request needs `model` and `stream`');
      seen = summarise({ path, headers, body, closed: false, ...wire.read(body, headers) });
      assert.ok(steps, `no reply is scripted for request ${this.requests.length}: ${seen.prompt?.slice(0, 80)}`);
    } catch (error) {
      this.faults.push(error.message);
      return sendError(response, 400, error.message);
    }
    this.requests.push(seen);
    response.on('close', () => (seen.closed = true));
    const script = typeof steps[0] === 'function' ? await steps[0](seen) : steps;
    response.setHeader('content-type', wire.contentType ?? 'text/event-stream');
    await this.#play(typeof script === 'string' ? [script] : script, new wire.Encoder(seen, this.#service), response);
  }

  #describe(route, response) {
    const entry = { id: this.name, ...(this.#service.entry ?? { max_input_tokens: this.#contextTokens, meta: { n_ctx: this.#contextTokens } }) };
    sendJson(response, 200, route === '/models' ? { data: [entry] } : entry);
  }

  async #play(script, encoder, response) {
    const end = { usage: { input: 10, output: 5 }, reason: 'end' };
    let opened = false;
    let onlyRaw = false;
    const opening = () => (opened ? '' : ((opened = true), encoder.open(end.usage)));
    for await (const item of script) {
      if (response.destroyed) return;
      const step = typeof item === 'string' ? { kind: 'text', text: item } : item;
      switch (step.kind) {
        case 'text':
        case 'reasoning':
          await send(response, opening() + encoder[step.kind](step.text));
          break;
        case 'call': {
          const json = typeof step.input === 'string' ? step.input : JSON.stringify(step.input);
          await send(response, opening() + encoder.call(step.id ?? `call_${++this.#calls}`, step.name, halves(json)));
          end.reason = 'calls';
          break;
        }
        case 'raw':
          onlyRaw = true;
          await send(response, step.bytes);
          break;
        case 'wait':
          await step.wait();
          break;
        case 'usage':
          end.usage = step;
          break;
        case 'stop':
          end.reason = step.reason;
          break;
        case 'fail':
          return sendError(response, step.status, step.error, step.headers);
        case 'streamError':
          await send(response, opening() + encoder.error(step));
          return void response.end();
        case 'cutOff':
          return void (step.clean ? response.end() : response.socket.destroySoon());
        default:
          assert.fail(`not a step: ${JSON.stringify(item)}`);
      }
    }
    if (opened || !onlyRaw) await send(response, opening() + encoder.close(end));
    response.end();
  }
}

function summarise(request) {
  const ofType = (type) => request.history.filter((item) => item.type === type);
  return { ...request, prompt: ofType('user').at(-1)?.text, calls: ofType('call'), results: ofType('result') };
}

/** Arguments always arrive in pieces, as they do from real servers. */
function halves(text) {
  const characters = [...text];
  const middle = characters.length >> 1;
  return [characters.slice(0, middle).join(''), characters.slice(middle).join('')];
}

/** Resolves once the kernel has the bytes, so a script runs no faster than bothy reads. */
function send(response, bytes) {
  return new Promise((resolve) => response.write(bytes, resolve));
}

function sendJson(response, status, value, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(value));
}

function sendError(response, status, error, headers) {
  const type = { 401: 'authentication_error', 404: 'not_found_error', 429: 'rate_limit_error', 529: 'overloaded_error' }[status];
  const named = { type: type ?? (status < 500 ? 'invalid_request_error' : 'api_error'), message: error };
  sendJson(response, status, { type: 'error', error: typeof error === 'string' ? named : error }, headers);
}
