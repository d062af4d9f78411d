// Signs in, then shows the page that the address names.

import { showChat } from '../chat/page.js';
import { loadMe, me, Refusal, statusOf } from '../app/api.js';
import { guardButtons } from '../app/buttons.js';
import { button, fill, notice } from '../app/dom.js';
import { explain } from '../app/format.js';
import { toast } from '../app/overlays.js';
import { Shell, tabs } from '../app/shell.js';
import { isPassing, keepInStep, onChange, store } from '../app/store.js';

const RETRY_MS = 3000;

/** Each is fetched when it is first opened. @type {Record<string, (page: import('../app/shell.js').Page, argument: string) => unknown>} */
const PAGES = {
  chat: showChat,
  lab: async (page, name) => (await import('../lab/page.js')).showLab(page, name),
  folder: async (page, path) => (await import('../pages/folder.js')).showFolder(page, path),
  box: async (page) => (await import('../pages/box.js')).showBox(page),
  sessions: async (page, id) => (await import('../pages/sessions.js')).showSessions(page, id),
  settings: async (page, tab) => (await import('../pages/settings.js')).showSettings(page, tab),
};

const root = /** @type {HTMLElement} */ (document.getElementById('app'));

/** A browser never asks again for a module that it failed to fetch, so only a reload helps. @param {unknown} error */
const isMissingModule = (error) => error instanceof TypeError && /module/i.test(error.message);

async function enter() {
  try {
    await loadMe();
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 401) throw error;
    const { signIn, setUp } = await import('../pages/entrance.js');
    await (error.headers.has('x-bothy-setup') ? setUp : signIn)(root);
    tabs.postMessage(me.account);
  }
}

async function start() {
  await enter();
  const shell = new Shell(root);
  const route = async () => {
    const [, name, argument = ''] = location.hash.split('/');
    const page = shell.turnPage();
    try {
      await (Object.hasOwn(PAGES, name) ? PAGES[name] : showChat)(page, argument);
    } catch (error) {
      const again = isMissingModule(error) ? () => location.reload() : route;
      const cause = isMissingModule(error) ? new Refusal() : error;
      fill(page.body, notice('bad', explain(cause), button('Try again', again)));
      onChange(({ type }) => type === 'all' && again(), page.signal);
    }
  };
  let { role } = me;
  const { version } = me;
  store.account.subscribe(() => {
    // The pages that are not fetched yet belong to the new version.
    if (me.version !== version) location.reload();
    if (me.role !== role) route();
    role = me.role;
  });
  if (!location.hash && me.has_watches) history.replaceState(null, '', '#/lab');
  addEventListener('hashchange', route);
  keepInStep();
  route();
}

/** Shows nothing more of a user who has left. */
function leave() {
  me.name = '';
  document.body.replaceChildren();
  location.reload();
}

guardButtons();
addEventListener('signedout', leave);
tabs.addEventListener('message', ({ data: account }) => account !== me.account && leave());
// What a button's action throws has no other place to go.
addEventListener('unhandledrejection', (event) => {
  const { reason } = event;
  // The box saying no is no fault of the page.
  if (statusOf(reason) !== undefined || reason?.name === 'AbortError') event.preventDefault();
  if (reason?.name !== 'AbortError' && me.name) toast(explain(reason));
});
start().catch(function failed(error) {
  const again = () => location.reload();
  fill(root, notice('bad', explain(error), button('Try again', again)));
  if (isPassing(error)) setTimeout(() => start().catch(failed), RETRY_MS);
});
