// The sidebar's search field and list of threads.

import { arrange, button, h, icon, iconButton } from './dom.js';
import { menu } from './overlays.js';
import { list, RECENT, threadActions, threads } from './threads.js';

/** @import { Listing, Row } from './threads.js' */

/** @param {Row} row */
function period({ updated }) {
  const days = (new Date().setHours(24, 0, 0, 0) - Date.parse(updated)) / 86_400_000;
  return days <= 1 ? 'Today' : days <= 2 ? 'Yesterday' : days <= 7 ? 'This week' : 'Earlier';
}

/** @param {Row} row */
function entry(row) {
  const href = `#/chat/${row.id}`;
  const running = row.running && h('span', { class: 'spinner', role: 'img', 'aria-label': 'running' });
  const props = { class: 'row', href, 'aria-current': location.hash === href && 'page' };
  const link = h('a', props, h('span', { class: 'clip', dir: 'auto' }, row.title || 'Untitled'), running);
  return h(
    'div',
    'thread',
    link,
    iconButton('more', `Actions for ${row.title}`, (anchor) => menu(anchor, threadActions(row))),
  );
}

export function threadList() {
  const search = h('input', {
    type: 'search',
    placeholder: 'Search chats',
    'aria-label': 'Search chats',
    maxlength: 80,
  });
  const element = h('div', 'threads');
  /** What a search or "Show more" fetched. @type {Listing | undefined} */
  let fetched;
  let phrase = '';
  /** @type {Map<string, Element>} */
  let shown = new Map();

  function draw() {
    const { sessions = [], cursor, partial } = fetched ?? threads.recent ?? {};
    const recent = phrase ? [] : (threads.recent?.sessions ?? []);
    const rows = [...recent, ...sessions.filter(({ id }) => !recent.some((row) => row.id === id))];
    const before = shown;
    shown = new Map();
    /** @param {string} key @param {() => Element} make */
    const add = (key, make) => shown.set(key, before.get(key) ?? make());
    for (const row of rows) {
      if (!shown.has(period(row))) add(period(row), () => h('h2', '', period(row)));
      add(`${row.id}${row.running}${row.title}`, () => entry(row));
    }
    const remark = partial
      ? 'Older chats were searched by title only.'
      : phrase
        ? 'Nothing found.'
        : 'Your chats will appear here.';
    if (partial || (!rows.length && threads.recent)) add(remark, () => h('small', '', remark));
    if (cursor) add(phrase + cursor, () => button('Show more', () => load(search.value.trim(), cursor), 'quiet'));
    arrange(element, [...shown.values()]);
  }

  /** @param {string} q */
  async function load(q, cursor = '') {
    const page = q || cursor ? await list({ ...RECENT, q, cursor }) : undefined;
    if (q !== search.value.trim()) return;
    if (cursor) page?.sessions.unshift(...((fetched ?? threads.recent)?.sessions ?? []));
    [phrase, fetched] = [q, page];
    draw();
  }

  let typing = 0;
  search.addEventListener('input', () => {
    clearTimeout(typing);
    typing = setTimeout(() => load(search.value.trim()), 250);
  });
  threads.addEventListener('change', draw);
  threads.addEventListener('edit', (event) => {
    const { id, row } = /** @type {CustomEvent} */ (event).detail;
    if (fetched) fetched.sessions = fetched.sessions.flatMap((old) => (old.id === id ? (row ?? []) : old));
  });
  return [h('label', 'row search', icon('search'), search), element];
}
