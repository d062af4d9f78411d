// The settings' tabs. Most are the owner's.

import { me } from '../app/api.js';
import { h } from '../app/dom.js';
import { accountPanels, usersPanels } from './accounts.js';
import { agentPanels, modelPanels } from './agent.js';
import { auditPanels } from './audit.js';
import { commandsPanels } from './commands.js';
import { showPanels } from './panel.js';
import { secretsPanels } from './secrets.js';
import { logsPanels, systemPanels } from './system.js';

/** @type {[name: string, panels: import('./panel.js').Panels][]} */
const TABS = [
  ['Account', accountPanels],
  ['Model', modelPanels],
  ['Agent', agentPanels],
  ['Commands', commandsPanels],
  ['Secrets', secretsPanels],
  ['Users', usersPanels],
  ['Audit', auditPanels],
  ['Logs', logsPanels],
  ['System', systemPanels],
];

/** @param {import('../app/shell.js').Page} page @param {string} wanted */
export async function showSettings(page, wanted) {
  const tabs = me.role === 'owner' ? TABS : TABS.slice(0, 1);
  const [current, panels] = tabs.find(([name]) => name.toLowerCase() === wanted) ?? tabs[0];
  const links = tabs.map(([name]) =>
    h('a', { href: `#/settings/${name.toLowerCase()}`, 'aria-current': name === current && 'page' }, name),
  );
  page.title('Settings');
  if (links.length > 1) page.body.append(h('nav', { class: 'tabs', 'aria-label': 'Settings' }, ...links));
  const shown = links.find((link) => link.hasAttribute('aria-current'));
  shown?.scrollIntoView({ inline: 'center', block: 'nearest' });
  // The link that was used has gone with the page before.
  if (wanted) shown?.focus();
  await showPanels(page, panels);
}
