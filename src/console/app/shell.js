// The frame around every page: the sidebar, which is a drawer on a phone, and the title bar.

import { agentName, api, me } from './api.js';
import { fill, h, icon, iconButton, logo } from './dom.js';
import { forgetDrafts } from './draft.js';
import { runBar } from './run-bar.js';
import { anyThread, listThreads, onChange, Resource, store } from './store.js';
import { threadList } from './thread-list.js';

/** @typedef {{body: HTMLElement, actions: HTMLElement, title: (text: string) => void, signal: AbortSignal}} Page */

/** @param {import('./dom.js').Icon} name @param {string} label @param {string} href */
const link = (name, label, href) => h('a', { class: 'row', href }, icon(name), label);

export const avatar = () => (me.card.icon ? h('span', { class: 'logo', 'aria-hidden': 'true' }, me.card.icon) : logo());

/** Tells this browser's other tabs which account it is now signed in to, or '' for none. */
export const tabs = new BroadcastChannel('account');

async function signOut() {
  await api('POST', '/logout');
  forgetDrafts();
  tabs.postMessage('');
  me.name = '';
  location.replace('/');
}

/** Shows a page afresh, even if it is the current one. @param {string} hash */
export function go(hash) {
  if (location.hash === hash) dispatchEvent(new Event('hashchange'));
  else location.hash = hash;
}

export class Shell {
  #leaving = new AbortController();
  #main = h('main');
  #opener = iconButton('menu', 'Open the sidebar', () => this.#slide(true), 'narrow');
  #closer = iconButton('close', 'Close the sidebar', () => this.#slide(false), 'narrow');
  #brand = h('div');
  #bar = runBar();
  #role = h('small');
  #title = '';
  #offline = h('div', { class: 'offline', role: 'status' });
  #restored = h('div', { class: 'offline', role: 'status' });
  #sessions = Object.assign(link('eye', 'API sessions', '#/sessions'), { hidden: true });
  #lab = link('lab', 'Lab', '#/lab');
  #alarm = h('a', { class: 'alarm-bar', href: '#/lab' });
  #side = h(
    'nav',
    { class: 'side', 'aria-label': 'Sidebar' },
    h('div', 'brand', this.#brand, this.#closer),
    this.#lab,
    link('chat', 'New chat', '#/chat'),
    link('tool', 'Run a tool', '#/chat/tool'),
    ...threadList(),
    this.#sessions,
    link('folder', 'Lab folder', '#/folder'),
    link('box', 'Box', '#/box'),
    link('settings', 'Settings', '#/settings'),
    h('div', 'whoami', h('b', 'clip', me.name), this.#role, iconButton('leave', 'Sign out', signOut)),
  );

  /** @param {HTMLElement} root */
  constructor(root) {
    fill(root, this.#side, h('div', { class: 'scrim', onclick: () => this.#slide(false) }), this.#main);
    this.#side.addEventListener(
      'click',
      ({ target }) => target instanceof Element && target.closest('a') && this.#slide(false),
    );
    matchMedia('(width > 800px)').addEventListener('change', () => this.#slide(false));
    addEventListener('keydown', (event) => this.#shortcut(event));
    onChange(({ type }) => {
      if (type === 'offline')
        this.#offline.textContent = store.offline ? 'The box cannot be reached. Trying again…' : '';
    });
    const sessions = new Resource(() => listThreads({ kind: 'api', limit: '1' }), anyThread('a-'));
    sessions.subscribe(() => (this.#sessions.hidden = !sessions.value?.sessions.length));
    store.account.subscribe(() => this.#drawNames());
    store.alarms.subscribe(() => this.#drawAlarm());
  }

  /** The Lab page shows them itself. */
  #drawAlarm() {
    const unseen = (store.alarms.value ?? []).filter(({ state }) => state !== 'acknowledged');
    const active = unseen.filter(({ state }) => state === 'active');
    const first = active.at(-1) ?? unseen.at(-1);
    this.#alarm.hidden = !first || location.hash === '#/lab' || location.hash === `#/lab/${first.watch}`;
    this.#alarm.classList.toggle('active', active.length > 0);
    const others = unseen.length > 1 ? ` (and ${unseen.length - 1} more)` : '';
    this.#alarm.textContent = first ? `${active.length ? 'Alarm' : 'Earlier'}${others}: ${first.text}` : '';
  }

  #drawNames() {
    fill(this.#brand, avatar(), h('b', 'clip', agentName()));
    this.#role.textContent = me.role;
    const why = h('a', { href: '#/box' }, 'See why');
    fill(this.#restored, ...(me.restore_incomplete ? ['Not all of the backup’s configuration is in use. ', why] : []));
    document.title = this.#title ? `${this.#title} · ${agentName()}` : agentName();
  }

  /** @param {KeyboardEvent} event */
  #shortcut(event) {
    const key = event.ctrlKey || event.metaKey ? `${event.shiftKey ? '⇧' : ''}⌘${event.key.toLowerCase()}` : event.key;
    if (key === 'Escape') return this.#slide(false);
    if (key === '⇧⌘o') go('#/chat');
    else if (key === '⌘k') {
      if (this.#opener.offsetWidth) this.#slide(true);
      this.#side.querySelector('input')?.focus();
    } else return;
    event.preventDefault();
  }

  /** @param {boolean} open */
  #slide(open) {
    if (this.#main.inert === open) return;
    this.#main.inert = this.#side.classList.toggle('open', open);
    (open ? this.#closer : this.#opener).focus();
  }

  /** Ends the current page and gives an empty one. @returns {Page} */
  turnPage() {
    this.#leaving.abort();
    this.#leaving = new AbortController();
    document.querySelectorAll('dialog').forEach((dialog) => dialog.close());
    const [heading, actions, body] = [h('h1', 'clip'), h('div', 'buttons'), h('div', 'body')];
    fill(
      this.#main,
      h('header', '', this.#opener, heading, actions),
      this.#offline,
      this.#restored,
      this.#alarm,
      this.#bar.element,
      body,
    );
    this.#drawAlarm();
    /** @param {string} text */
    const title = (text) => {
      if (!heading.isConnected) return;
      if (text !== heading.textContent || !text) {
        heading.textContent = this.#title = text;
        this.#drawNames();
      }
      this.#bar.draw();
      for (const link of this.#side.querySelectorAll('a')) {
        link.ariaCurrent = link.hash !== '#/chat' && location.hash.startsWith(link.hash) ? 'page' : null;
      }
    };
    title('');
    return { body, actions, title, signal: this.#leaving.signal };
  }
}
