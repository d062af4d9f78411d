// Elements are only ever built, never parsed from text, so that text stays text.

import { occupy } from './buttons.js';
import { ICONS } from './icons.js';

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {keyof typeof ICONS} Icon */
/** @typedef {string | Record<string, unknown>} Props A class, or attributes and `on…` listeners. */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @template {Element} E @param {E} element @param {Props} props @param {Child[]} children */
function build(element, props, children) {
  for (const [name, value] of Object.entries(typeof props === 'string' ? { class: props || null } : props)) {
    if (typeof value === 'function' && name === 'onclick' && element instanceof HTMLButtonElement)
      element.addEventListener('click', (event) => occupy(element, value(event)));
    else if (typeof value === 'function') element.addEventListener(name.slice(2), (event) => value(event));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...present(children));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Props} props @param {Child[]} children */
export const h = (tag, props = '', ...children) => build(document.createElement(tag), props, children);

/** @param {string} tag @param {Props} props @param {Child[]} children */
export const svg = (tag, props, ...children) =>
  build(document.createElementNS('http://www.w3.org/2000/svg', tag), props, children);

/** @param {Element} element @param {Child[]} children */
export const fill = (element, ...children) => element.replaceChildren(...present(children));

/** As `fill`, but what stays keeps its focus and selection. @param {Element} parent @param {Element[]} wanted */
export function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Gives a function that shows a list in `parent`. An entry is made again only when its key is new,
 * and the function says whether any was added or taken away.
 * @param {Element} parent
 */
export function keyedList(parent) {
  /** @type {Map<string, Element>} */
  let shown = new Map();
  /** @param {[key: string, make: () => Element][]} entries */
  return (entries) => {
    const before = shown;
    shown = new Map(entries.map(([key, make]) => [key, before.get(key) ?? make()]));
    arrange(parent, [...shown.values()]);
    return [...before.keys()].join() !== [...shown.keys()].join();
  };
}

/** @param {Icon} name */
export const icon = (name) =>
  svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: ICONS[name] }));

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, kind = '') =>
  h('button', { type: 'button', class: `button ${kind}`, onclick }, label);

/** @param {Icon} name @param {string} label @param {(button: HTMLButtonElement) => unknown} act */
export function iconButton(name, label, act, kind = '') {
  const element = h(
    'button',
    { type: 'button', class: `round ${kind}`, title: label, 'aria-label': label },
    icon(name),
  );
  element.addEventListener('click', () => occupy(element, act(element)));
  return element;
}

/** @param {() => string} text */
export const copyButton = (text, label = 'Copy') =>
  iconButton('copy', label, async (element) => {
    await navigator.clipboard.writeText(text());
    fill(element, icon('check'));
    setTimeout(() => fill(element, icon('copy')), 1500);
  });

/** @param {'info' | 'good' | 'warn' | 'bad'} tone @param {Child[]} children */
export const notice = (tone, ...children) =>
  h(
    'div',
    { class: `notice ${tone}`, role: tone === 'bad' && 'alert' },
    icon(tone === 'good' ? 'check' : 'info'),
    h('div', '', ...children),
  );

export const logo = () => h('img', { class: 'logo', src: '/assets/style/icon.svg', alt: '' });

/** @param {string} href */
export const download = (href, name = '') => h('a', { href, download: name }).click();

/** @param {Record<string, unknown>} props @param {(files: File[]) => unknown} take */
export function pickFiles(props, take) {
  const picker = h('input', { type: 'file', ...props, onchange: () => take([...(picker.files ?? [])]) });
  picker.click();
}

/** @param {HTMLElement} zone @param {(files: File[]) => void} take */
export function acceptDrops(zone, take) {
  for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      zone.classList.toggle('dropping', type === 'dragover');
      if (type === 'drop') take([...event.dataTransfer.files]);
    });
  }
}
