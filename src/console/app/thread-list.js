// The sidebar's search field and list of threads.

import { button, h, icon, iconButton, keyedList } from './dom.js';
import { explain } from './format.js';
import { menu, toast } from './overlays.js';
import { anyThread, latestThreads, Resource, store } from './store.js';
import { threadActions } from './threads.js';

/** @import { Row } from './store.js' */

const TYPING_PAUSE_MS = 250;

/** @param {Row} row */
function period({ updated }) {
  const days = (new Date().setHours(24, 0, 0, 0) - Date.parse(updated)) / 86_400_000;
  return days <= 1 ? 'Today' : days <= 2 ? 'Yesterday' : days <= 7 ? 'This week' : 'Earlier';
}

/** @param {Row} row @param {() => Row} latest The same thread, as it is listed by then. */
function entry(row, latest) {
  const href = `#/chat/${row.id}`;
  const running = row.running && h('span', { class: 'spinner', role: 'img', 'aria-label': 'running' });
  const props = { class: 'row', href, 'aria-current': location.hash === href && 'page' };
  const from = row.from && h('small', 'clip from', 'from ', h('bdi', '', row.from));
  const link = h('a', props, h('span', { class: 'clip', dir: 'auto' }, row.title || 'Untitled', from), running);
  const actions = iconButton('more', `Actions for ${row.title}`, (anchor) => menu(anchor, threadActions(latest())));
  return h('div', 'thread', link, actions);
}

/** Says when a colleague's chat arrives, since on a phone the list is out of sight. */
function announceArrivals() {
  /** When the newest chat that has been listed was made. @type {string | undefined} */
  let newest;
  let seen = new Set();
  store.chats.subscribe(() => {
    const rows = store.chats.value?.sessions;
    if (!rows) return;
    const arrived = rows.find(
      ({ from, id, created }) => from && newest !== undefined && created >= newest && !seen.has(id),
    );
    if (arrived) toast(`${arrived.from} handed you a chat: “${arrived.title}”`);
    seen = new Set(rows.map(({ id }) => id));
    newest = rows.reduce((latest, { created }) => (created > latest ? created : latest), newest ?? '');
  });
}

export function threadList() {
  const search = h('input', {
    type: 'search',
    placeholder: 'Search chats',
    'aria-label': 'Search chats',
    maxlength: 80,
  });
  const element = h('div', 'threads');
  const show = keyedList(element);
  let [phrase, pages] = ['', 1];
  /** What a search or "Show more" asks for, beyond the store's own list. */
  const wanted = new Resource(
    async () => (phrase || pages > 1 ? { q: phrase, ...(await latestThreads({ q: phrase }, pages)) } : undefined),
    anyThread('w-'),
  );
  const listing = () => wanted.value ?? store.chats.value;

  function draw() {
    const failure = wanted.value?.q !== phrase && wanted.error;
    const { sessions = [], cursor, partial } = (!failure && listing()) || {};
    /** @type {Parameters<typeof show>[0]} */
    const entries = sessions.flatMap((row) => [
      [period(row), () => h('h2', '', period(row))],
      [
        `${row.id}${row.running}${row.title}`,
        () => entry(row, () => listing()?.sessions.find(({ id }) => id === row.id) ?? row),
      ],
    ]);
    const none = wanted.value?.q ? 'Nothing found.' : 'Your chats will appear here.';
    const remark =
      (failure && explain(failure)) ||
      (partial && 'Older chats were searched by title only.') ||
      (!sessions.length && listing() && none);
    if (typeof remark === 'string') entries.push([remark, () => h('small', '', remark)]);
    if (cursor) entries.push(['more', () => button('Show more', () => (pages++, wanted.refresh()), 'quiet')]);
    show(entries);
  }

  let typing = 0;
  search.addEventListener('input', () => {
    clearTimeout(typing);
    typing = setTimeout(() => (([phrase, pages] = [search.value.trim(), 1]), wanted.refresh()), TYPING_PAUSE_MS);
  });
  wanted.subscribe(draw);
  store.chats.subscribe(draw);
  announceArrivals();
  return [h('label', 'row search', icon('search'), search), element];
}
