// What the pages other than the chat are built from.

import { button, copyButton, fill, h, notice } from './dom.js';
import { explain } from './format.js';
import { dialog } from './overlays.js';
import { isPassing, Resource } from './store.js';

/** @import { Child } from './dom.js' */
/** @typedef {(again: () => Promise<void>) => Promise<Child[]>} Panels `again` draws them afresh. */

/** @param {[title: string, about?: string, action?: Child]} head @param {Child[]} children */
export const panel = ([title, about, action], ...children) =>
  h(
    'section',
    'panel stack',
    h('header', '', h('h2', '', title), action, about && h('p', 'muted', about)),
    ...children,
  );

/** @param {Child} title @param {Child} detail @param {Child[]} controls */
export const item = (title, detail, ...controls) =>
  h('li', '', h('div', '', title, h('small', '', detail)), ...controls);

/** @param {Element[]} rows @param {string} none What to say if there are none. */
export const items = (rows, none = '') => (rows.length ? h('ul', 'items', ...rows) : none && h('small', '', none));

/** @param {string} name @param {Child} [badge] */
export const named = (name, badge) => h('b', '', name, badge && h('span', 'badge', badge));

/** A pair with no value is left out. @param {Record<string, Child>} values */
export const pairs = (values) =>
  h(
    'dl',
    'pairs',
    ...Object.entries(values).flatMap(([name, value]) => (value ? [h('dt', '', name), h('dd', '', value)] : [])),
  );

/** @param {string} title @param {string} text @param {string} value */
export const showOnce = (title, text, value) =>
  dialog(
    title,
    h(
      'div',
      'stack',
      h('p', '', text),
      h(
        'div',
        'secret',
        h('code', '', value),
        copyButton(() => value),
      ),
    ),
  );

/**
 * Shows what `make` gives, and again when the box says that it may have changed.
 * @param {import('./shell.js').Page} page @param {Panels} make
 * @param {(change: import('./store.js').Change) => boolean} isAffected
 */
export async function showPanels({ body, signal }, make, isAffected) {
  const element = body.appendChild(h('div', { class: 'panels stack', tabindex: 0 }));
  const panels = new Resource(() => make(again), isAffected, signal);
  let [isAskedFor, isEdited, isBehind, hasFailed] = [true, false, false, false];
  /** @returns {Promise<void>} */
  const again = () => ((isAskedFor = true), panels.refresh());
  // Drawing afresh would take away what someone has typed, is selecting, or has tabbed to.
  const isInUse = () =>
    isEdited ||
    element.querySelector(':focus-visible, [aria-busy]') ||
    (!getSelection()?.isCollapsed && element.contains(getSelection()?.anchorNode ?? null));
  function draw() {
    const { value = [], error } = panels;
    isBehind = !isAskedFor && !hasFailed && Boolean(isInUse() || isPassing(error));
    if (isBehind) return;
    const hadFocus = element.contains(document.activeElement);
    fill(element, ...(error ? [notice('bad', explain(error), button('Try again', again))] : value));
    [isAskedFor, isEdited, hasFailed] = [false, false, Boolean(error)];
    if (hadFocus) element.focus({ preventScroll: true });
  }
  panels.subscribe(draw);
  element.addEventListener('input', () => (isEdited = true));
  for (const name of ['selectionchange', 'focusin']) {
    document.addEventListener(name, () => isBehind && !isInUse() && panels.refresh(), { signal });
  }
  await panels.refresh();
}
