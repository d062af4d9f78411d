// A response that is read only on demand: not reading it is a stalled reader.

import assert from 'node:assert/strict';
import { withDeadline } from './wait.js';

export class Reply {
  /** The server-sent events read so far, parsed; `[DONE]` is `{type: '[DONE]'}`. */
  events = [];
  /** How many keep-alive comments came between them. */
  comments = 0;
  #stream;
  #chunks;
  #bytes;
  #decoder = new TextDecoder('utf-8', { fatal: true });
  #frames = [];
  #partial = '';

  constructor(status, headers, stream) {
    this.status = status;
    this.headers = headers;
    // Reading reports an error; a reply that nobody reads may be cut quietly.
    this.#stream = stream.on('error', () => {});
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  async #read() {
    return (await withDeadline('more of a reply', this.#chunks.next())).value;
  }

  async bytes() {
    if (!this.#bytes) {
      const chunks = [];
      for (let chunk; (chunk = await this.#read()); ) chunks.push(chunk);
      this.#bytes = Buffer.concat(chunks);
    }
    return this.#bytes;
  }

  async text() {
    return (await this.bytes()).toString();
  }

  async json() {
    return JSON.parse(await this.text());
  }

  /** Asserts the status and, given a pattern, the body. */
  async expect(status, pattern) {
    if (this.status !== status) {
      const body = this.headers['content-type']?.includes('event-stream') ? 'a stream' : await this.text();
      assert.fail(`expected ${status}, got ${this.status}: ${body.slice(0, 500)}`);
    }
    if (pattern) assert.match(await this.text(), pattern);
    return this;
  }

  /** The next event, or undefined at the end. */
  async next() {
    for (;;) {
      while (this.#frames.length > 0) {
        const event = this.#parse(this.#frames.shift());
        if (!event) continue;
        this.events.push(event);
        return event;
      }
      const chunk = await this.#read();
      if (!chunk) return undefined;
      this.#frames = (this.#partial + this.#decoder.decode(chunk, { stream: true })).split('\n\n');
      this.#partial = this.#frames.pop();
    }
  }

  #parse(frame) {
    assert.ok(!frame.includes('\r'), 'a CR in a stream breaks the AG-UI client');
    const lines = frame.split('\n');
    const field = (name) => lines.filter((line) => line.startsWith(name)).map((line) => line.slice(name.length).trimStart());
    this.comments += field(':').length;
    const data = field('data:').join('\n');
    if (data === '') return undefined;
    if (data === '[DONE]') return { type: data };
    const [name] = field('event:');
    return name ? { type: name, ...JSON.parse(data) } : JSON.parse(data);
  }

  /** Reads up to the next event of a type, or that a function accepts, and returns it. */
  async until(wanted) {
    await this.expect(200);
    const accepts = typeof wanted === 'function' ? wanted : (event) => event.type === wanted;
    for (let event; (event = await this.next()); ) if (accepts(event)) return event;
    assert.fail(`the stream ended without ${wanted}: ${JSON.stringify(this.events.slice(-5))}`);
  }

  /** Reads a 200 stream to its end. */
  async finished() {
    await this.expect(200);
    while (await this.next());
    assert.equal(this.#partial, '', 'the stream ended inside an event');
    return this;
  }

  /** Hangs up. */
  close() {
    this.#stream.destroy();
  }

  all(type) {
    return this.events.filter((event) => event.type === type);
  }

  get types() {
    return this.events.map((event) => event.type);
  }

  /** The assistant's text so far, in either protocol. */
  get said() {
    return this.#joined('text-delta') + this.#joined('TEXT_MESSAGE_CONTENT');
  }

  get reasoned() {
    return this.#joined('reasoning-delta') + this.#joined('REASONING_MESSAGE_CONTENT');
  }

  get finishReason() {
    return this.all('finish')[0]?.finishReason;
  }

  get errorText() {
    return this.all('error')[0]?.errorText ?? this.all('RUN_ERROR')[0]?.message;
  }

  #joined(type) {
    return this.all(type).map((event) => event.delta).join('');
  }
}
