// What the pages other than the chat are built from.

import { button, copyButton, fill, h, notice } from '../app/dom.js';
import { explain } from '../app/format.js';
import { dialog } from '../app/overlays.js';

/** @import { Child } from '../app/dom.js' */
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

/** @param {import('../app/shell.js').Page} page @param {Panels} make @returns {Promise<() => Promise<void>>} Draws afresh. */
export async function showPanels({ body }, make) {
  const element = body.appendChild(h('div', { class: 'panels stack', tabindex: 0 }));
  async function again() {
    const hadFocus = element.contains(document.activeElement);
    fill(element, ...(await make(again).catch((error) => [notice('bad', explain(error), button('Try again', again))])));
    if (hadFocus) element.focus({ preventScroll: true });
  }
  await again();
  return again;
}
