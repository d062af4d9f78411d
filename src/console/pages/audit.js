// Who did what, and when.

import { api } from '../app/api.js';
import { button, h } from '../app/dom.js';
import { moment, unmask } from '../app/format.js';
import { item, panel } from './panel.js';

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
  'tool.run': 'ran',
  'agent.task': 'handed a task on',
  config: 'changed the configuration',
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

/** @type {import('./panel.js').Panels} */
export async function auditPanels() {
  const [list, more] = [h('ul', 'items'), button('Show older', load, 'quiet')];
  let before = '';
  async function load() {
    /** @type {{entries: {seq: number, time: string, who: string, action: string, detail: string}[]}} */
    const { entries } = await api('GET', `/api/audit?limit=50&before=${before}`);
    for (const { seq, time, who, action, detail } of entries) {
      if (before && seq >= Number(before)) continue;
      const deed = h('span', '', h('b', '', who), ` ${DEEDS[action] ?? action}`);
      list.append(item(deed, h('code', '', unmask(detail)), h('small', 'when', moment(time))));
      before = String(seq);
    }
    more.hidden = entries.length < 50;
  }
  await load();
  return [
    panel(['Audit log', 'Logins, changes, approvals and tool runs. The oldest make way for new ones.'], list, more),
  ];
}
