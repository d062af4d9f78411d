// One thread, kept in step with the box.

import { api, events, me, Refusal, request, reword, statusOf, upload, watchdog } from '../app/api.js';
import { listThreads, onChange, Resource } from '../app/store.js';
import { Transcript } from './transcript.js';

/** @import { Row } from '../app/store.js' */
/**
 * @typedef {{id: string, text: string, files: File[], replaces?: 'edit' | 'regenerate', revision?: number}} Prompt
 * `revision` is the thread's when the user decided on it, if that was earlier than now.
 */

/** Between a stream's failure and the next reading. */
const RETRY_MS = 1000;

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
  /** Absent until the thread has been read. @type {Row | undefined} */
  row;
  running = false;
  /** Whether this page has asked for a stop, and the turn has not ended yet. */
  stopping = false;
  /** Likewise for a compaction. */
  compacting = false;
  /** Whether the box has no such thread. */
  gone = false;
  /** The sub-agent that was picked here, or empty for none. Unset, the thread keeps its own. @type {string | undefined} */
  agent;
  /** The one stream that may write to the transcript. @type {AbortController | undefined} */
  #stream;
  /** Whether a change from this page waits for the box to take it. */
  #sending = false;
  /** Whether the transcript may differ from the thread, whatever its revision says. */
  #suspect = true;
  #thread = '';
  #changed;
  #left;

  /** @param {string} session Empty for a new thread. @param {AbortSignal} signal @param {() => void} changed */
  constructor(session, signal, changed) {
    this.session = session;
    this.#changed = changed;
    this.#left = signal;
    signal.addEventListener('abort', () => this.#stream?.abort());
    // What broke the box's events has probably broken this stream too.
    onChange(({ type }) => type === 'offline' && !this.#sending && this.#stream?.abort(new Refusal()), signal);
    /** Its readings bring all of the above up to date. */
    this.state = new Resource(
      () => this.#catchUp(),
      ({ type, id = this.session }) => type === 'thread' && id === this.session,
      signal,
    );
    this.state.subscribe(changed);
  }

  async #catchUp() {
    if (!this.session) return;
    const kind = this.session.startsWith('a-') ? 'api' : 'web';
    const [row] = (await listThreads({ id: this.session, kind, detail: '' })).sessions;
    // While a stream is open, it knows better. Its end brings another reading.
    if (row && !this.#stream && (this.#suspect || row.running || row.revision !== this.transcript.revision)) {
      await this.#reread(row);
    }
    if (!row && this.#sending) return;
    [this.row, this.gone, this.#thread] = [row, !row, row?.thread_id];
  }

  /**
   * Runs `read` as the only stream. Resolves when `read` calls `ready`, or else with its end.
   * @param {(signal: AbortSignal, heard: () => void, ready: () => void) => Promise<void>} read @returns {Promise<void>}
   */
  #open(read) {
    this.#stream?.abort();
    const stream = (this.#stream = new AbortController());
    /** @param {number} pause */
    const close = (pause) => {
      stream.abort();
      if (this.#stream !== stream) return;
      this.#stream = undefined;
      setTimeout(() => this.state.refresh(), pause);
    };
    return new Promise((resolve, reject) => {
      this.#left.throwIfAborted();
      read(stream.signal, watchdog(stream), resolve).then(
        () => (close(0), resolve()),
        (error) => {
          this.#suspect = true;
          close(statusOf(error) && !this.#sending ? RETRY_MS : 0);
          reject(error);
        },
      );
    });
  }

  /** @param {Response} response @param {AbortSignal} signal @param {() => void} heard @param {(chunk: any) => void} take */
  async #read(response, signal, heard, take) {
    let last;
    for await (const chunks of events(response)) {
      signal.throwIfAborted();
      heard();
      for (last of chunks) take(last);
      this.#changed();
    }
    signal.throwIfAborted();
    if (last?.type !== 'finish') throw new Refusal();
  }

  /** Takes in a chunk of a turn as it runs. @param {any} chunk @param {Prompt} [sent] */
  #follow(chunk, sent) {
    if (chunk.type === 'data-user-message') {
      this.transcript.rewind(chunk.data, Boolean(sent?.replaces) && chunk.data.messageId === sent?.id);
    }
    this.transcript.apply(chunk);
    this.running = chunk.type !== 'finish';
    // A compaction's stream starts after the turn, so it says nothing of that.
    if (chunk.compaction) this.#suspect = true;
  }

  /** Reads the whole thread, then follows its turn if one runs. Resolves once it is read. @param {Row} row */
  #reread(row) {
    return this.#open(async (signal, heard, ready) => {
      // In this order, a turn that ends between the two requests is still seen whole.
      const live = await request('GET', `vercel/${this.session}/stream?detail`, undefined, signal);
      const replay = await request('GET', `vercel/sessions/${this.session}?detail`, undefined, signal);
      const fresh = new Transcript();
      await this.#read(replay, signal, heard, (chunk) => fresh.apply(chunk));
      const [isLive, isOpen] = [live.status === 200, !fresh.reason];
      const isAbandoned = isOpen && !isLive && !row.running && row.revision === fresh.revision;
      if (isAbandoned) fresh.abandon();
      this.transcript.adopt(fresh);
      // A turn that began between the two requests is followed after the next reading.
      [this.running, this.#suspect] = [isOpen && !isAbandoned, isOpen && !isAbandoned && !isLive];
      ready();
      if (isLive) await this.#read(live, signal, heard, (chunk) => this.#follow(chunk));
    });
  }

  /**
   * Posts one change at a time, and follows the turn that comes of it. Resolves once the box has taken it.
   * @param {() => Promise<object>} body
   * @param {{key: string, sent?: Prompt, progress?: (share: number) => void}} options
   */
  async #post(body, { key, sent, progress }) {
    if (this.#sending) throw new Refusal(429, 'the box has not yet taken what you did before');
    const query = new URLSearchParams({ detail: '', revision: String(sent?.revision ?? this.transcript.revision) });
    if (this.agent !== undefined) query.set('agent', this.agent);
    this.#sending = true;
    const posting = this.#open(async (signal, heard, taken) => {
      const session = this.session || (await sessionOf(this.#thread));
      const json = new Blob([JSON.stringify({ id: this.#thread, ...(await body()) })], { type: 'application/json' });
      const response = await upload('POST', `vercel?${query}`, json, {
        headers: { 'idempotency-key': key },
        signal,
        progress: (share) => (heard(), progress?.(share)),
      });
      let isTaken = !sent;
      if (isTaken) taken();
      await this.#read(response, signal, heard, (chunk) => {
        this.#follow(chunk, sent);
        if (chunk.type !== 'data-user-message') return;
        [this.session, isTaken] = [session, true];
        taken();
        this.state.refresh();
      });
      if (!isTaken) throw new Error(this.transcript.error);
    });
    try {
      await posting;
    } catch (error) {
      // With no thread to read, nothing else would say that no turn runs.
      if (!this.session) this.running = false;
      this.#changed();
      reword(error);
    } finally {
      this.#sending = false;
    }
  }

  /** @param {Prompt} prompt @param {(share: number) => void} [progress] @returns {Promise<void>} Once the box has stored it. */
  send(prompt, progress) {
    const { id, text, files, replaces } = prompt;
    if (!this.session && !this.#sending) this.#thread = id;
    const body = async () => ({
      messages: [{ id, role: 'user', parts: [{ type: 'text', text }, ...(await Promise.all(files.map(filePart)))] }],
      trigger: replaces === 'regenerate' ? 'regenerate-message' : 'submit-message',
      messageId: replaces && id,
    });
    return this.#post(body, { key: replaces ? crypto.randomUUID() : id, sent: prompt, progress });
  }

  /** @param {import('./transcript.js').Question} question @param {object} fields @returns {Promise<void>} Once it is taken. */
  answer({ toolUseId, kind, attempt }, fields) {
    const body = async () => ({ fiskAnswer: { toolUseId, kind, attempt, ...fields } });
    return this.#post(body, { key: crypto.randomUUID() });
  }

  /** Resolves once the turn has ended, which may take as long as a command's cleanup. */
  async stop() {
    this.stopping = true;
    this.#changed();
    try {
      await api('POST', `sessions/${this.session}/stop`).catch(reword);
    } finally {
      this.stopping = false;
      this.#changed();
    }
  }

  /** Resolves once the transcript shows what came of it. @param {'compact' | 'reset'} command @param {number} revision */
  async command(command, revision) {
    this.compacting = command === 'compact';
    try {
      await api('POST', `sessions/${this.session}/${command}?revision=${revision}`).catch(reword);
    } finally {
      this.compacting = false;
      if (!this.#sending) this.#stream?.abort();
      if (this.#stream?.signal.aborted) this.#stream = undefined;
      this.#suspect = true;
      await this.state.refresh();
    }
  }

  /** Makes gated tools ask again. */
  withdrawAlways() {
    return api('DELETE', `sessions/${this.session}/always`).then(() => this.state.refresh(), reword);
  }
}
