// HTTP over TLS with Node's own stack, which shares no code with bothy's.

import { createHash, randomUUID } from 'node:crypto';
import http2 from 'node:http2';
import https from 'node:https';
import { Readable } from 'node:stream';
import { Reply } from './reply.js';
import { withDeadline } from './wait.js';

export const PROTOCOLS = ['h2', 'http/1.1'];

export function sessionId(thread, identity = 'bothy') {
  return `w-${createHash('sha256').update(`${identity}\0${thread}`).digest('hex')}`;
}

/** What the AI SDK posts for a new prompt. */
export function promptBody(thread, text, history = []) {
  const message = { id: randomUUID(), role: 'user', parts: [{ type: 'text', text }] };
  return { id: thread, messages: [...history, message], trigger: 'submit-message' };
}

/** Paths resolve like links: `sessions` is under the base path, `/health` is not. */
export class Client {
  #box;
  #options;
  #session;
  #agent = new https.Agent({ keepAlive: true });

  constructor(box, options = {}) {
    this.#box = box;
    this.#options = { protocol: 'h2', ...options };
  }

  /**
   * Resolves with a `Reply` once the head is in. `body` is text, bytes or an iterable of them
   * (sent with no length); `json` is any value. A header set to null is left out.
   */
  request(method, path, { json, body = JSON.stringify(json), headers } = /** @type {any} */ ({})) {
    const { protocol, token = this.#box.token } = this.#options;
    const whole = typeof body === 'string' || Buffer.isBuffer(body);
    const all = Object.entries({
      authorization: token && `Bearer ${token}`,
      'content-type': json === undefined ? null : 'application/json',
      'content-length': whole ? Buffer.byteLength(body) : null,
      ...this.#options.headers,
      ...headers,
    });
    const head = {
      method,
      path: path.startsWith('/') ? path : new URL(`${this.#box.baseUrl}/`).pathname + path,
      headers: Object.fromEntries(all.filter(([, value]) => value != null)),
    };
    const reply = new Promise((resolve, reject) => {
      const request = protocol === 'h2' ? this.#overH2(head, body, resolve) : this.#overHttp1(head, resolve);
      request.on('error', reject).on('close', () => reject(new Error(`${method} ${path}: closed with no reply`)));
      if (body !== undefined && !whole) Readable.from(body).pipe(request);
      else request.end(body);
    });
    return withDeadline(`a reply to ${method} ${path}`, reply);
  }

  #overH2({ method, path, headers: { host, ...headers } }, body, resolve) {
    if (!this.#session || this.#session.closed || this.#session.destroyed) {
      const options = { ca: this.#box.root, maxSessionMemory: 200, localAddress: this.#options.localAddress };
      // A session's error also reaches each of its streams.
      this.#session = http2.connect(this.#box.url, options).on('error', () => {});
    }
    const pseudo = { ':method': method, ':path': path, ...(host && { ':authority': host }) };
    const stream = this.#session.request({ ...pseudo, ...headers }, { endStream: body === undefined });
    return stream.on('response', (head) => resolve(new Reply(head[':status'], head, stream)));
  }

  #overHttp1(head, resolve) {
    // Without an empty `servername`, Node would check the certificate against a test's Host header.
    const options = { ...head, ca: this.#box.root, servername: '', agent: this.#agent };
    return https.request(this.#box.url, options, (body) => resolve(new Reply(body.statusCode, body.headers, body)));
  }

  get(path, options) {
    return this.request('GET', path, options);
  }

  delete(path, options) {
    return this.request('DELETE', path, options);
  }

  post(path, json, options) {
    return this.request('POST', path, { json, ...options });
  }

  patch(path, json, options) {
    return this.request('PATCH', path, { json, ...options });
  }

  /** The JSON of a GET that must succeed. */
  async json(path) {
    return (await (await this.get(path)).expect(200)).json();
  }

  /** Starts a turn on `/vercel`, and resolves at the head, whatever its status. */
  turn(thread, text, options) {
    return this.post('vercel', promptBody(thread, text), options);
  }

  /** A whole turn: it must be accepted, and is read to its end. */
  async say(thread, text, options) {
    return (await this.turn(thread, text, options)).finished();
  }

  /** The AI SDK replay of a session or thread, read to its end. */
  async replay(id) {
    const session = /^w-[\da-f]{64}$/.test(id) ? id : sessionId(id, this.#box.identity);
    return (await this.get(`vercel/sessions/${session}`)).finished();
  }

  /** Drops every connection; the next request opens a new one. */
  close() {
    this.#session?.destroy();
    this.#agent.destroy();
  }
}
