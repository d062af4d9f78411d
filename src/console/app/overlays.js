// Toasts, dialogs and menus. A modal <dialog> brings Escape and the handling of focus with it.

import { unsettle } from './buttons.js';
import { button, h, icon, iconButton, notice } from './dom.js';
import { form } from './forms.js';

/** @import { Child, Icon } from './dom.js' */

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = /** @type {HTMLElement} */ (document.getElementById('toast'));
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ''), 2500 + 40 * text.length);
}

/** @param {string} kind @param {string} label @param {Child[]} children */
function modal(kind, label, ...children) {
  const element = h('dialog', { class: kind, 'aria-label': label, onclose: () => element.remove() }, ...children);
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {string} title @param {Child[]} children */
export function dialog(title, ...children) {
  const close = iconButton('close', 'Close', () => element.close());
  const element = modal('sheet', title, h('h2', '', title), ...children, close);
  const warning = notice('info', 'Escape does not discard what you typed. Use a button to leave.');
  /** @type {Element | null} */
  let edited = null;
  /** @param {Event} event */
  const keepInput = (event) => {
    if (!edited?.isConnected) return;
    event.preventDefault();
    edited.prepend(warning);
  };
  element.addEventListener('input', ({ target }) => target instanceof Element && (edited = target.closest('form')));
  // A browser lets `cancel` be refused only once, and a file picker fires one of its own.
  element.addEventListener('keydown', (event) => event.key === 'Escape' && keepInput(event));
  element.addEventListener('cancel', (event) => event.target === element && keepInput(event));
  // What it covered has just appeared.
  element.addEventListener('close', () => unsettle(document.body));
  return element;
}

/**
 * A form in a dialog, which closes once `submit` has succeeded.
 * @param {string} title @param {Child[]} fields @param {string} action @param {import('./forms.js').Submit} submit
 */
export function ask(title, fields, action, submit) {
  const cancel = button('Cancel', () => element.close());
  const element = dialog(
    title,
    form(fields, action, async (...given) => (await submit(...given), element.close()), cancel),
  );
  return element;
}

/** For what cannot be undone. @param {string} title @param {string} text @param {string} action @param {() => unknown} act */
export const confirm = (title, text, action, act) =>
  ask(title, [h('p', '', text)], action, act).classList.add('danger');

/** @param {HTMLElement} anchor @param {([Icon, string, () => unknown] | false)[]} items */
export function menu(anchor, items) {
  const buttons = items
    .filter((item) => item !== false)
    .map(([name, label, act]) =>
      h('button', { class: 'row', onclick: () => (element.close(), act()) }, icon(name), label),
    );
  const element = modal('menu', anchor.title, ...buttons);
  element.addEventListener('click', () => element.close());
  element.addEventListener('keydown', ({ key }) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step) buttons.at((buttons.findIndex((one) => one === document.activeElement) + step) % buttons.length)?.focus();
  });
  const { left, top, bottom } = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = element;
  element.style.left = `min(${left}px, 100vw - ${width + 8}px)`;
  element.style.top = `clamp(8px, ${bottom + height + 8 < innerHeight ? bottom + 4 : top - height - 4}px, 100dvh - ${height + 8}px)`;
}
