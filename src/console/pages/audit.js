// Who did what, and when.

import { api } from '../app/api.js';
import { button, download, fill, h } from '../app/dom.js';
import { unmask } from '../app/format.js';
import { field, form, input } from '../app/forms.js';
import { item, panel } from '../app/panel.js';

/** @typedef {{tool: string, approved_by?: string[], state?: string, exit_code?: number, cleanup?: string}} Run */
/** @typedef {{seq: number, time: string, who: string, token?: string, action: string, detail: string, run?: Run}} Entry */

const PAGE_ENTRIES = 50;

/** @type {Record<string, string>} */
const DEEDS = {
  setup: 'set the box up',
  login: 'signed in',
  'login.failed': 'was tried with a wrong password',
  logout: 'signed out',
  settings: 'changed settings',
  'approval.once': 'approved',
  'approval.always': 'approved for the whole chat',
  'approval.no': 'denied',
  'approval.dropped': 'left unanswered the approval of',
  'approval.expired': 'got no approval in time for',
  'tool.run': 'ran',
  'tool.end': 'got the outcome of',
  'tool.not_run': 'did not get to run',
  'tool.stop': 'stopped',
  'tool.cleanup': 'had a cleanup run for',
  'cleanup.clear': 'cleared the failed cleanup of',
  'thread.delete': 'deleted a chat',
  'thread.handover': 'handed a chat over',
  'agent.task': 'handed a task on',
  config: 'changed the configuration',
  'folder.add': 'added to the lab folder',
  'folder.replace': 'replaced in the lab folder',
  'folder.remove': 'deleted from the lab folder',
  'script.save': 'saved a script',
  'script.remove': 'deleted a script',
  'secret.set': 'set a secret',
  'secret.read': 'read a secret',
  'secret.remove': 'deleted a secret',
  'secret.link': 'made a link for a secret',
  backup: 'took a backup',
  restore: 'restored a backup',
  update: 'installed an update',
  restart: 'restarted bothy',
  reboot: 'rebooted the box',
  poweroff: 'shut the box down',
  'token.create': 'made a token',
  'token.revoke': 'revoked a token',
  'user.add': 'added a user',
  'user.password': 'set a password',
  'user.remove': 'removed a user',
  'user.role': 'changed a role',
};

/** @param {Entry} entry */
function row({ time, who, token, action, detail, run }) {
  const deed = h('span', '', h('b', '', who), ` ${DEEDS[action] ?? action}`, run && ` ${run.tool}`);
  const facts = [
    token && `token ${token}`,
    run?.approved_by && `approved by ${run.approved_by.join(' and ')}`,
    // The state of that moment, which would read as today's.
    !['waiting', 'queued', 'running'].includes(run?.state ?? '') && run?.state,
    run?.exit_code !== undefined && `exit code ${run.exit_code}`,
    run?.cleanup && `cleanup ${run.cleanup}`,
  ].filter(Boolean);
  const details = h(
    'div',
    '',
    h('code', '', unmask(detail)),
    facts.length > 0 && h('div', '', unmask(facts.join(' · '))),
  );
  const when = new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });
  return item(deed, details, h('small', 'when', when));
}

/** The days are the browser's, as are the times shown. @param {Record<string, string>} values */
function filterOf({ q, who, from, to }) {
  const utc = (day = '', time = '') => day && new Date(`${day}T${time}`).toISOString();
  return new URLSearchParams({ q, who, from: utc(from, '00:00:00'), to: utc(to, '23:59:59') }).toString();
}

/** @type {import('../app/panel.js').Panels} */
export async function auditPanels() {
  const results = h('div', 'stack');
  /** @param {string} filter */
  async function search(filter) {
    const [list, more] = [h('ul', 'items'), button('Show older', load, 'quiet')];
    let before = '';
    async function load() {
      /** @type {{entries: Entry[]}} */
      const { entries } = await api('GET', `/api/audit?limit=${PAGE_ENTRIES}&before=${before}&${filter}`);
      list.append(...entries.map(row));
      before = String(entries.at(-1)?.seq ?? before);
      more.hidden = entries.length < PAGE_ENTRIES;
    }
    await load();
    fill(results, before ? list : h('small', { role: 'status' }, 'No entry matches.'), more);
  }
  const day = { type: 'date', max: '9999-12-31' };
  const fields = h(
    'div',
    'filters',
    field('Words', input('q', { type: 'search' })),
    field('Person', input('who')),
    field('From', input('from', day)),
    field('To', input('to', day)),
  );
  // The list is shown too, so that it never differs from the file.
  let isExport = false;
  const exportButton = button('Export CSV', () => ((isExport = true), filters.requestSubmit(), (isExport = false)));
  const filters = form(
    [fields],
    'Search',
    async (values) => {
      const [filter, exports] = [filterOf(values), isExport];
      await search(filter);
      if (exports) download(`/api/audit.csv?${filter}`);
    },
    exportButton,
  );
  await search('');
  const about = 'Sign-ins, changes, approvals and tool runs. The latest 400,000 actions are kept.';
  return [panel(['Audit log', about], filters, results)];
}
