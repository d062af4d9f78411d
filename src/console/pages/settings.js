// The settings' tabs. Most are the owner's.

import { me } from '../app/api.js';
import { h } from '../app/dom.js';
import { showPanels } from '../app/panel.js';
import { anyOf } from '../app/store.js';

/** Each tab's code is fetched when it is opened. @type {Record<string, () => Promise<import('../app/panel.js').Panels>>} */
const TABS = {
  Account: async () => (await import('./accounts.js')).accountPanels,
  Connect: async () => (await import('./connect.js')).connectPanels(),
  Model: async () => (await import('./agent.js')).modelPanels,
  Agent: async () => (await import('./agent.js')).agentPanels,
  Commands: async () => (await import('./commands.js')).commandsPanels,
  Instruments: async () => (await import('./instruments.js')).instrumentsPanels,
  Secrets: async () => (await import('./secrets.js')).secretsPanels,
  Users: async () => (await import('./accounts.js')).usersPanels,
  Audit: async () => (await import('./audit.js')).auditPanels,
  Logs: async () => (await import('./system.js')).logsPanels,
  System: async () => (await import('./system.js')).systemPanels,
};

/** @param {import('../app/shell.js').Page} page @param {string} wanted */
export async function showSettings(page, wanted) {
  const tabs = me.role === 'owner' ? Object.keys(TABS) : ['Account', 'Connect'];
  const current = tabs.find((name) => name.toLowerCase() === wanted) ?? tabs[0];
  const links = tabs.map((name) =>
    h('a', { href: `#/settings/${name.toLowerCase()}`, 'aria-current': name === current && 'page' }, name),
  );
  page.title('Settings');
  if (links.length > 1) page.body.append(h('nav', { class: 'tabs', 'aria-label': 'Settings' }, ...links));
  const shown = links.find((link) => link.hasAttribute('aria-current'));
  shown?.scrollIntoView({ inline: 'center', block: 'nearest' });
  // The link that was used has gone with the page before.
  if (wanted) shown?.focus();
  await showPanels(page, await TABS[current](), anyOf('settings'));
}
