// The dialog that sends a colleague a copy of a chat.

import { api, reword, statusOf } from './api.js';
import { h } from './dom.js';
import { field, select } from './forms.js';
import { ask, toast } from './overlays.js';
import { read } from './store.js';

/** @param {string} id @param {string} title @param {number} revision */
export async function handOver(id, title, revision) {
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
