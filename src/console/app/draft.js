// What was written and not yet sent. Its text stays on this device until its user signs out, and its files until a reload.

import { me } from './api.js';
import { parsed } from './format.js';

/** @typedef {{id: string, text: string, files: File[]}} Draft The id is the message's, so that sending it twice runs it once. */

/** @type {Map<string, File[]>} */
const attached = new Map();
addEventListener('beforeunload', (event) => me.name && attached.size && event.preventDefault());

/** @param {string} session Empty for a new chat. */
const keyOf = (session) => `draft/${me.account}/${session}`;

/** @param {string} session @returns {Draft} */
export const loadDraft = (session) => ({
  ...(parsed(localStorage.getItem(keyOf(session)) ?? '') ?? { id: crypto.randomUUID(), text: '' }),
  files: attached.get(session) ?? [],
});

/** @param {string} session @param {Draft} [draft] */
export function saveDraft(session, { id, text, files } = { id: '', text: '', files: [] }) {
  if (files.length) attached.set(session, files);
  else attached.delete(session);
  if (text || files.length) localStorage.setItem(keyOf(session), JSON.stringify({ id, text }));
  else localStorage.removeItem(keyOf(session));
}

/** Adds a deleted chat's draft to the new chat's, and says whether there was one. @param {string} session */
export function rescueDraft(session) {
  const [lost, kept] = [loadDraft(session), loadDraft('')];
  if (!lost.text && !lost.files.length) return false;
  const text = [kept.text, lost.text].filter(Boolean).join('\n\n');
  saveDraft('', { id: crypto.randomUUID(), text, files: [...kept.files, ...lost.files] });
  saveDraft(session);
  return true;
}

export function forgetDrafts() {
  attached.clear();
  for (const key of Object.keys(localStorage)) if (key.startsWith(keyOf(''))) localStorage.removeItem(key);
}
