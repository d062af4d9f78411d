// The account's recent threads. Polling them is how this device learns of the others, and of outages.

import { api, statusOf } from './api.js';
import { download } from './dom.js';
import { field, input } from './forms.js';
import { ask, confirm } from './overlays.js';

/** @typedef {{id: string, thread_id: string, title: string, updated: string, running: boolean, agent?: string, terminal?: string, summary?: object}} Row */
/** @typedef {{sessions: Row[], cursor?: string, partial?: boolean}} Listing */

const POLL_MS = 3000;
const PATIENCE_MS = 15_000;

/** @param {Record<string, string>} query @returns {Promise<Listing>} */
export const list = (query) =>
  api(
    'GET',
    `sessions?${new URLSearchParams(query)}`,
    undefined,
    AbortSignal.timeout(query.q ? 8 * PATIENCE_MS : PATIENCE_MS),
  );

export const RECENT = { order: 'recent', limit: '40' };

/** Fires `change` after each poll, and `edit` when a thread was renamed or deleted here. */
class Threads extends EventTarget {
  /** @type {Listing | undefined} */
  recent;
  offline = false;
  #polls = 0;

  async refresh() {
    const poll = ++this.#polls;
    const listing = await list(RECENT).catch((error) => (statusOf(error) ? this.recent : undefined));
    if (poll !== this.#polls) return;
    this.offline = !listing;
    this.recent = listing ?? this.recent;
    this.dispatchEvent(new Event('change'));
  }

  async keepFresh() {
    const refresh = () => document.hidden || this.refresh();
    for (const name of ['online', 'offline', 'visibilitychange']) addEventListener(name, refresh);
    for (;;) {
      await refresh();
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  /** @param {string} id @param {Row} [row] Absent once deleted. */
  edited(id, row) {
    this.dispatchEvent(new CustomEvent('edit', { detail: { id, row } }));
    return this.refresh();
  }
}

export const threads = new Threads();

/** @typedef {[import('./dom.js').Icon, string, () => unknown]} Action */

/** @param {string} id @returns {Action[]} */
export const exportActions = (id) => [
  ['download', 'Export as Markdown', () => download(`/api/export/${id}?format=markdown`)],
  ['download', 'Export as JSON', () => download(`/api/export/${id}?format=json`)],
];

/** @param {Row} row @returns {Action[]} */
export function threadActions({ id, title }) {
  const rename = () =>
    ask(
      'Rename chat',
      [field('Title', input('title', { value: title, required: true, maxlength: 200 }))],
      'Rename',
      async (values) => threads.edited(id, await api('PATCH', `sessions/${id}`, values)),
    );
  const remove = async () => {
    await api('POST', `sessions/${id}/stop`);
    await api('DELETE', `sessions/${id}`);
    if (location.hash.endsWith(id)) location.replace('#/chat');
    await threads.edited(id);
  };
  return [
    ['edit', 'Rename', rename],
    ...exportActions(id),
    [
      'trash',
      'Delete',
      () => confirm('Delete this chat?', `“${title}” and its files will be gone for good.`, 'Delete', remove),
    ],
  ];
}
