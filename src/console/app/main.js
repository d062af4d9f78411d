// Signs in, then shows the page that the address names.

import { showChat } from '../chat/page.js';
import { agentName, loadMe, me, Refusal } from './api.js';
import { button, fill, notice } from './dom.js';
import { explain } from './format.js';
import { toast } from './overlays.js';
import { Shell } from './shell.js';

/** @type {Record<string, (page: import('./shell.js').Page, argument: string) => unknown>} */
const PAGES = {
  chat: showChat,
  box: async (page) => (await import('../pages/box.js')).showBox(page),
  sessions: async (page, id) => (await import('../pages/sessions.js')).showSessions(page, id),
  settings: async (page, tab) => (await import('../pages/settings.js')).showSettings(page, tab),
};

const root = /** @type {HTMLElement} */ (document.getElementById('app'));

async function start() {
  try {
    await loadMe();
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 401) throw error;
    const { signIn, setUp } = await import('../pages/entrance.js');
    await (error.headers.has('x-bothy-setup') ? setUp : signIn)(root);
  }
  const shell = new Shell(root);
  const route = async () => {
    const [, name, argument = ''] = location.hash.split('/');
    const page = shell.turnPage(agentName());
    try {
      await (Object.hasOwn(PAGES, name) ? PAGES[name] : showChat)(page, argument);
    } catch (error) {
      fill(page.body, notice('bad', explain(error), button('Try again', route)));
    }
  };
  addEventListener('hashchange', route);
  route();
}

addEventListener('signedout', () => {
  me.name = '';
  location.reload();
});
// What a button's action throws has no other place to go.
addEventListener('unhandledrejection', (event) => {
  // The box saying no is no fault of the page.
  if (event.reason instanceof Refusal) event.preventDefault();
  if (event.reason?.name !== 'AbortError') toast(explain(event.reason));
});
start().catch((error) =>
  fill(
    root,
    notice(
      'bad',
      explain(error),
      button('Try again', () => location.reload()),
    ),
  ),
);
