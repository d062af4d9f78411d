// What can be done to a thread from a menu.

import { api, me, reword, statusOf } from './api.js';
import { download } from './dom.js';
import { field, input } from './forms.js';
import { ask, confirm } from './overlays.js';
import { listThreads, store } from './store.js';

/** @typedef {[import('./dom.js').Icon, string, () => unknown]} Action */

/** @param {string} id @returns {Action[]} */
export const exportActions = (id) => [
  ['download', 'Export as Markdown', () => download(`/api/export/${id}?format=markdown`)],
  ['download', 'Export as JSON', () => download(`/api/export/${id}?format=json`)],
];

/** @param {import('./store.js').Row} row As the user saw it. @returns {(Action | false)[]} */
export function threadActions({ id, title, revision }) {
  /** @param {Record<string, string>} values */
  async function rename(values) {
    await api('PATCH', `sessions/${id}`, { ...values, was: title }).catch(async (error) => {
      if (statusOf(error) !== 412) reword(error);
      [{ title }] = (await listThreads({ id })).sessions;
      throw new Error(`it was renamed “${title}” on another device. Press Rename again to replace that`);
    });
    await store.chats.refresh();
  }
  async function remove() {
    const deleting = () => api('DELETE', `sessions/${id}?revision=${revision}`);
    // 409: the turn that the user saw still runs.
    await deleting()
      .catch((error) => (statusOf(error) === 409 ? api('POST', `sessions/${id}/stop`).then(deleting) : reword(error)))
      .catch((error) => statusOf(error) === 404 || reword(error));
    if (location.hash.endsWith(id)) location.replace('#/chat');
    await store.chats.refresh();
  }
  const handOver = async () => (await import('./handover.js')).handOver(id, title, revision);
  const titleField = () => field('Title', input('title', { value: title, required: true, maxlength: 200 }));
  const warning = `“${title}” and its files will be gone for good.`;
  return [
    ['edit', 'Rename', () => ask('Rename chat', [titleField()], 'Rename', rename)],
    me.role !== 'viewer' && ['send', 'Hand over', handOver],
    ...exportActions(id),
    ['trash', 'Delete', () => confirm('Delete this chat?', warning, 'Delete', remove)],
  ];
}
