// What the page knows of the box. `GET /api/events` says what has changed, that is read again, and
// the screens are drawn from the result. Nothing is patched by hand, so nothing can drift.

import { api, events, loadMe, me, request, statusOf, watchdog } from './api.js';

/**
 * @typedef {{id: string, thread_id: string, title: string, created: string, updated: string, running: boolean, revision: number,
 *   waiting: boolean, agent?: string, from?: string, always?: string[]}} Row `from` handed it over. `always` comes with `detail`.
 * @typedef {{sessions: Row[], cursor?: string, partial?: boolean}} Listing
 * @typedef {{id: string, tool: string, by: string, since: string, state: string, command?: string, exit_code?: number,
 *   output?: string, error?: string, cleanup?: string, holder?: string, approvals?: string[], can_answer?: boolean,
 *   approvals_needed?: number, cleaning?: boolean, needs_clearing?: boolean, cleanup_error?: string, thread?: string,
 *   mcp_client?: string}} Run
 * @typedef {{name: string, description: string, gated: boolean, read_only: boolean,
 *   schema: {properties?: Record<string, any>, required?: string[]}}} Tool
 * @typedef {{type: string, id?: string}} Change An event of the box's. With the type `all`, anything may have changed.
 */

const RECONNECT_MS = 200;
const RETRY_MS = 2000;
const PATIENCE_MS = 15_000;

const changes = new EventTarget();

/** @param {Change} change */
const announce = (change) => changes.dispatchEvent(new CustomEvent('change', { detail: change }));

/** @param {(change: Change) => unknown} take @param {AbortSignal} [signal] */
export const onChange = (take, signal) =>
  changes.addEventListener('change', (event) => take(/** @type {CustomEvent} */ (event).detail), { signal });

/** @param {string[]} types @returns {(change: Change) => boolean} */
export const anyOf =
  (...types) =>
  ({ type }) =>
    types.includes(type);

/** Whether the same request may work later. @param {unknown} error */
export const isPassing = (error) => [0, 408, 502, 503].includes(statusOf(error) ?? -1);

/** Something that is read from the box, and read again whenever it may have changed. @template T */
export class Resource {
  /** The latest reading. It outlasts a failure. @type {T | undefined} */
  value;
  /** Why the latest attempt failed. @type {unknown} */
  error;
  #drawers = new EventTarget();
  #latest = Promise.resolve();
  #isQueued = false;
  #retry = 0;
  #load;
  #signal;

  /** @param {() => Promise<T>} load @param {(change: Change) => boolean} isAffected @param {AbortSignal} [signal] */
  constructor(load, isAffected, signal) {
    this.#load = load;
    this.#signal = signal;
    onChange((change) => (change.type === 'all' || isAffected(change)) && this.refresh(), signal);
  }

  /** One reading at a time, so an old one never overtakes a new one. Resolves after one that began after this call. */
  refresh() {
    if (!this.#isQueued) this.#latest = this.#latest.then(() => this.#read());
    this.#isQueued = true;
    return this.#latest;
  }

  async #read() {
    this.#isQueued = false;
    clearTimeout(this.#retry);
    if (this.#signal?.aborted) return;
    try {
      [this.value, this.error] = [await this.#load(), undefined];
    } catch (error) {
      this.error = error;
      if (isPassing(error)) this.#retry = setTimeout(() => this.refresh(), RETRY_MS);
    }
    if (!this.#signal?.aborted) this.#drawers.dispatchEvent(new Event('read'));
  }

  /** Calls `draw` after each reading. @param {() => unknown} draw @param {AbortSignal} [signal] */
  subscribe(draw, signal) {
    this.#drawers.addEventListener('read', () => draw(), { signal });
  }
}

/** A reading that hangs would hold up all later ones. @param {string} path */
export const read = (path, patience = PATIENCE_MS) => api('GET', path, undefined, AbortSignal.timeout(patience));

/** @param {Record<string, string>} query @returns {Promise<Listing>} */
export const listThreads = (query) => read(`sessions?${new URLSearchParams(query)}`, (query.q ? 8 : 1) * PATIENCE_MS);

/** The latest threads, however many pages they take. @param {Record<string, string>} query @param {number} pages */
export async function latestThreads(query, pages) {
  /** @type {Listing} */
  let found = { sessions: [], cursor: '' };
  for (let page = 0; page < pages && found.cursor !== undefined; page++) {
    const next = await listThreads({ ...query, order: 'recent', limit: '40', cursor: found.cursor });
    const unseen = next.sessions.filter(({ id }) => !found.sessions.some((row) => row.id === id));
    found = { sessions: [...found.sessions, ...unseen], cursor: next.cursor, partial: found.partial || next.partial };
  }
  return found;
}

/** @param {string} prefix Of the threads' ids. @returns {(change: Change) => boolean} */
export const anyThread =
  (prefix) =>
  ({ type, id = prefix }) =>
    type === 'thread' && id.startsWith(prefix);

export const store = {
  /** Whether the box cannot be reached. An `offline` change tells of it. */
  offline: false,
  /** Fills in `me`. */
  account: new Resource(loadMe, anyOf('me', 'settings')),
  /** A viewer may not list them. @type {Resource<Run[]>} */
  runs: new Resource(async () => (me.role === 'viewer' ? [] : (await read('/api/runs')).runs), anyOf('runs')),
  /** @type {Resource<import('../lab/data.js').Alarm[]>} */
  alarms: new Resource(async () => (await read('/api/alarms')).alarms, anyOf('alarms')),
  chats: new Resource(() => latestThreads({}, 1), anyThread('w-')),
};

store.account.subscribe(() => store.runs.refresh());

/** @param {boolean} offline */
function setOffline(offline) {
  if (store.offline === offline) return;
  store.offline = offline;
  announce({ type: 'offline' });
}

/** Follows the box's events until they end, and says whether any came. @param {AbortController} connection */
async function listen(connection) {
  const heard = watchdog(connection);
  let hasHeard = false;
  try {
    for await (const batch of events(await request('GET', '/api/events', undefined, connection.signal))) {
      hasHeard = true;
      heard();
      setOffline(false);
      batch.forEach(announce);
    }
  } catch (error) {
    const status = statusOf(error);
    if (status !== undefined && !hasHeard) setOffline(status === 0);
    // The box is there but has no stream to spare, so each attempt stands in for the events.
    if (status) announce({ type: 'all' });
  }
  return hasHeard;
}

/** Keeps the store in step with the box. A hidden tab holds no stream, and catches up when it is shown. */
export async function keepInStep() {
  let connection = new AbortController();
  for (const name of ['online', 'offline', 'visibilitychange']) addEventListener(name, () => connection.abort());
  while (me.name) {
    const { signal } = (connection = new AbortController());
    const hadWorked = !document.hidden && (await listen(connection));
    if (signal.reason?.name !== 'AbortError') {
      await new Promise((resolve) => {
        setTimeout(resolve, hadWorked ? RECONNECT_MS : RETRY_MS);
        signal.addEventListener('abort', resolve);
      });
    }
    connection.abort();
  }
}
