// What can be done to a thread from a menu.

import { api, me, Refusal, statusOf } from './api.js';
import { download, h } from './dom.js';
import { explain } from './format.js';
import { field, input, select } from './forms.js';
import { ask, confirm, toast } from './overlays.js';
import { listThreads, read, store } from './store.js';

/** @typedef {[import('./dom.js').Icon, string, () => unknown]} Action */

/** The box words these for programs. @type {Record<number, string>} */
const CONFLICTS = {
  404: 'There is no such chat; it may have been deleted.',
  409: 'This chat is already running a turn, perhaps from another device. Wait for it, or stop it.',
  412: 'This chat changed on another device just now, so nothing was done. Read it first.',
};

/** Throws a refusal to change a thread again, in a person's words. @param {unknown} error @returns {never} */
export function reword(error) {
  const status = statusOf(error) ?? 0;
  throw status in CONFLICTS ? new Refusal(status, CONFLICTS[status]) : error;
}

/** @param {string} id @returns {Action[]} */
export const exportActions = (id) => [
  ['download', 'Export as Markdown', () => download(`/api/export/${id}?format=markdown`)],
  ['download', 'Export as JSON', () => download(`/api/export/${id}?format=json`)],
];

/** @param {string} id @param {string} title @param {number} revision */
async function handOver(id, title, revision) {
  /** @type {{users: {name: string, role: string}[]}} */
  const { users } = await read('/api/colleagues');
  if (!users.length) return toast('Nobody else has an account on this box. An owner can add users in Settings.');
  const names = users.map(({ name, role }) => [name, role === 'viewer' ? `${name} (viewer)` : name]);
  const colleague = select('to', [['', 'Choose…'], ...names]);
  colleague.required = true;
  const about = `They get a copy of “${title}” to continue, with its attachments and the files that its tools wrote. You keep yours, and cannot take theirs back.`;
  const hint = 'Open questions, approvals and your memories stay with you.';
  ask('Hand over chat', [h('p', '', about), field('Colleague', colleague, hint)], 'Send copy', async ({ to }) => {
    const sent = await api('POST', `sessions/${id}/handover?revision=${revision}`, { to }).catch((error) => {
      if (statusOf(error) === 404) throw new Error(`this chat or the account of ${to} has been deleted`);
      reword(error);
    });
    toast(sent.repeat ? `${to} already has a copy of this chat as it is now.` : `Sent a copy to ${to}.`);
  });
}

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
  const titleField = () => field('Title', input('title', { value: title, required: true, maxlength: 200 }));
  const warning = `“${title}” and its files will be gone for good.`;
  return [
    ['edit', 'Rename', () => ask('Rename chat', [titleField()], 'Rename', rename)],
    me.role !== 'viewer' && [
      'send',
      'Hand over',
      () => handOver(id, title, revision).catch((error) => toast(explain(error))),
    ],
    ...exportActions(id),
    ['trash', 'Delete', () => confirm('Delete this chat?', warning, 'Delete', remove)],
  ];
}
