// What was typed and not yet sent, kept on this device until its user signs out.

import { me } from '../app/api.js';
import { parsed } from '../app/format.js';

/** @typedef {{id: string, text: string}} Draft The id is the message's, so that sending it twice runs it once. */

/** @param {string} session @returns {Draft | undefined} */
export const loadDraft = (session) => parsed(localStorage.getItem(`draft/${me.name}/${session}`) ?? '');

/** @param {string} session @param {Draft} [draft] */
export function saveDraft(session, draft) {
  const key = `draft/${me.name}/${session}`;
  if (draft?.text) localStorage.setItem(key, JSON.stringify(draft));
  else localStorage.removeItem(key);
}

export function forgetDrafts() {
  for (const key of Object.keys(localStorage)) if (key.startsWith(`draft/${me.name}/`)) localStorage.removeItem(key);
}
