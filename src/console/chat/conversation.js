// One thread, kept in step with the box.

import { api, events, me, Refusal, request, statusOf, upload } from '../app/api.js';
import { list, threads } from '../app/threads.js';
import { Transcript } from './transcript.js';

/** @import { Row } from '../app/threads.js' */
/** @typedef {{id: string, text: string, files: File[], replaces?: 'edit' | 'regenerate'}} Prompt */

/** The box pings every 15 s, so a stream this silent is dead, as after a phone's sleep. */
const SILENCE_MS = 35_000;

/** @param {Row} [row] */
const version = (row) => JSON.stringify([row?.updated, row?.running, row?.terminal, row?.summary]);

/** @param {string} thread */
async function sessionOf(thread) {
  const hash = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(`${me.identity}\0${thread}`));
  return `w-${[...new Uint8Array(hash)].map((byte) => byte.toString(16).padStart(2, '0')).join('')}`;
}

/** @param {File} file @returns {Promise<object>} */
const filePart = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ type: 'file', filename: file.name, mediaType: file.type, url: reader.result });
    reader.onerror = () => reject(new Error(`the file ${file.name} cannot be read`));
    reader.readAsDataURL(file);
  });

export class Conversation {
  transcript = new Transcript();
  /** @type {Row | undefined} */
  row;
  /** Whether a turn runs, as far as this page knows. */
  running = false;
  /** The sub-agent that was picked here, or empty for none. Unset, the thread keeps its own. @type {string | undefined} */
  agent;
  /** @type {AbortController | undefined} */
  #reading;
  #heard = 0;
  #stale = false;
  #thread = '';
  #changed;

  /** @param {string} session Empty for a new thread. @param {AbortSignal} signal @param {() => void} changed */
  constructor(session, signal, changed) {
    this.session = session;
    this.#changed = changed;
    signal.addEventListener('abort', () => this.#reading?.abort());
    // What fails is tried again at the next poll.
    threads.addEventListener('change', () => this.#check(signal).catch(() => {}), { signal });
  }

  get #kind() {
    return this.session.startsWith('a-') ? 'api' : 'web';
  }

  /** @param {AbortSignal} left */
  async #check(left) {
    const listing = this.#kind === 'api' ? await list({ id: this.session, kind: 'api' }) : threads.recent;
    if (left.aborted) return;
    const row = listing?.sessions.find(({ id }) => id === this.session);
    if (row && this.row) this.row.title = row.title;
    this.#changed();
    if (!this.session || threads.offline) return;
    const behind = this.#reading
      ? Date.now() - this.#heard > SILENCE_MS
      : this.#stale || (row && version(row) !== version(this.row));
    if (behind) await this.sync();
  }

  /** Runs `read` as the only reader. If it fails, the next poll reads the thread anew. @param {(signal: AbortSignal) => Promise<void>} read */
  async #alone(read) {
    this.#reading?.abort();
    const reading = (this.#reading = new AbortController());
    this.#heard = Date.now();
    try {
      await read(reading.signal);
    } catch (error) {
      if (!reading.signal.aborted) this.#stale = statusOf(error) !== 404;
      throw error;
    } finally {
      if (this.#reading === reading) this.#reading = undefined;
      reading.abort();
      this.#changed();
    }
  }

  async #loadRow() {
    [this.row] = (await list({ id: this.session, kind: this.#kind })).sessions;
    if (!this.row) throw new Refusal(404, 'there is no such chat; it may have been deleted');
    this.#thread = this.row.thread_id;
  }

  /** Reads the whole thread, then follows its turn if one runs. @returns {Promise<void>} Once it is read. */
  sync() {
    return new Promise((resolve, reject) => {
      this.#alone(async (signal) => {
        this.#stale = false;
        await this.#loadRow();
        // In this order, a turn that ends between the two requests is still seen whole.
        const live = await request('GET', `vercel/${this.session}/stream?detail`, undefined, signal);
        const replay = await request('GET', `vercel/sessions/${this.session}?detail`, undefined, signal);
        const fresh = new Transcript();
        await this.#read(replay, (chunk) => fresh.apply(chunk));
        this.transcript.adopt(fresh);
        this.running = live.status === 200;
        resolve();
        if (this.running) await this.#follow(live);
      }).catch(reject);
    });
  }

  /** @param {Response} response @param {(chunk: any) => void} take */
  async #read(response, take) {
    let last;
    for await (const chunks of events(response)) {
      this.#heard = Date.now();
      for (last of chunks) take(last);
      this.#changed();
    }
    if (last?.type !== 'finish') throw new Refusal();
  }

  /** @param {Response} response @param {Prompt} [sent] @param {() => void} [taken] */
  async #follow(response, sent, taken) {
    this.running = true;
    await this.#read(response, (chunk) => {
      if (chunk.type === 'data-user-message') {
        this.transcript.rewind(chunk.data, Boolean(sent?.replaces) && chunk.data.messageId === sent?.id);
        taken?.();
      }
      this.transcript.apply(chunk);
      this.running = chunk.type !== 'finish';
    });
    await this.#loadRow();
    this.#stale ||= this.row?.running ?? false;
    threads.refresh();
  }

  /** @param {object} body @param {string} key @param {AbortSignal} signal @param {(share: number) => void} [progress] */
  #post(body, key, signal, progress) {
    const agent = this.agent === undefined ? '' : `&agent=${encodeURIComponent(this.agent)}`;
    return upload(
      'POST',
      `vercel?detail${agent}`,
      new Blob([JSON.stringify({ id: this.#thread, ...body })], { type: 'application/json' }),
      {
        headers: { 'idempotency-key': key },
        signal,
        progress: (share) => ((this.#heard = Date.now()), progress?.(share)),
      },
    );
  }

  /** @param {Prompt} prompt @param {(share: number) => void} [progress] @returns {Promise<void>} Once the box has stored it. */
  send(prompt, progress) {
    const { id, text, files, replaces } = prompt;
    return new Promise((resolve, reject) => {
      this.#alone(async (signal) => {
        const known = version(this.row);
        if (this.session) await this.#loadRow();
        else this.#thread = id;
        // Another device may have spoken since the last poll.
        this.#stale ||= known !== version(this.row);
        const session = this.session || (await sessionOf(id));
        const parts = [{ type: 'text', text }, ...(await Promise.all(files.map(filePart)))];
        const trigger = replaces === 'regenerate' ? 'regenerate-message' : 'submit-message';
        const body = { messages: [{ id, role: 'user', parts }], trigger, messageId: replaces && id };
        const response = await this.#post(body, replaces ? crypto.randomUUID() : id, signal, progress);
        this.session = session;
        await this.#follow(
          response,
          prompt,
          () => (
            resolve(),
            this.#loadRow().then(
              () => threads.refresh(),
              () => {},
            )
          ),
        );
        // Past `resolve` this does nothing; before it, the box declined the prompt.
        reject(new Error(this.transcript.error));
      }).catch(reject);
    });
  }

  /** @param {object} fields The answer to the open question. @returns {Promise<void>} Once it is taken. */
  answer(fields) {
    const { toolUseId, kind, attempt } = this.transcript.question ?? {};
    return new Promise((resolve, reject) => {
      this.#alone(async (signal) => {
        const response = await this.#post(
          { fiskAnswer: { toolUseId, kind, attempt, ...fields } },
          crypto.randomUUID(),
          signal,
        );
        resolve();
        await this.#follow(response);
      }).catch(reject);
    });
  }

  /** @param {'stop' | 'compact' | 'reset'} command */
  async command(command) {
    await api('POST', `sessions/${this.session}/${command}`);
    if (command !== 'stop') await this.sync();
  }
}
