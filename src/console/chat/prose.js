// Elements from the tree that the box makes of Markdown.

import { copyButton, h } from '../app/dom.js';

/** @typedef {[tag: string, props: {at?: number, lang?: string, href?: string, style?: string}, ...children: any[]]} Tree */

const TOKENS =
  /((?<!\S)(?:#|\/\/) .*)|("(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*')|\b(\d[\d.]*)\b|\b(as|async|await|class|const|def|do|done|elif|else|false|False|fi|fn|for|from|function|if|import|in|let|None|null|return|then|true|True|try|while|with)\b/;

/** Enough colour to read most languages by. @param {string} code */
const coloured = (code) =>
  code.split(TOKENS).map((piece, at) => piece && (at % 5 ? h('span', `token${at % 5}`, piece) : piece));

/** Chinese, Japanese and Korean put no space after an address, so their letters count only as a whole segment. */
const ADDRESS =
  /https?:\/\/(?:[!#-;=?-_a-~\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{sc=Arabic}\p{sc=Hebrew}]|(?<=[/=#_])[\p{sc=Han}\p{sc=Katakana}\p{sc=Hangul}ー]+)+/gu;

/** Without the punctuation of the sentence around it. A bracket that it opened is its own. @param {string} address */
function trimmed(address) {
  const count = (/** @type {string} */ mark) => address.split(mark).length;
  const spare = { ')': count(')') - count('('), ']': count(']') - count('[') };
  let end = address.length;
  for (let last; (last = address[end - 1]); end--) {
    if (last === ')' || last === ']' ? spare[last]-- <= 0 : !".,;:!?'*}،؟".includes(last)) break;
  }
  return address.slice(0, end);
}

/** Makes links of the addresses that stand bare in the text. @param {string} text */
function linked(text) {
  const pieces = [];
  let from = 0;
  for (const { 0: found, index } of text.matchAll(ADDRESS)) {
    const href = trimmed(found);
    pieces.push(text.slice(from, index), build(['a', { href }, href]));
    from = index + href.length;
  }
  return [...pieces, text.slice(from)];
}

/** @param {Tree | string} tree @returns {Node} */
function formula(tree) {
  if (typeof tree === 'string') return new Text(tree);
  const [tag, { style = '', ...attributes }, ...children] = tree;
  const element = document.createElementNS('http://www.w3.org/1998/Math/MathML', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  // The page's policy refuses a style attribute.
  if (style) element.style.cssText = style;
  element.append(...children.map(formula));
  return element;
}

/** @param {string} text @param {string} [lang] */
function codeBlock(text, lang) {
  const code = h('pre', { tabindex: 0 });
  for (const piece of lang && lang !== 'text' ? coloured(text) : [text]) if (piece) code.append(piece);
  const head = h(
    'div',
    '',
    h('small', 'clip', lang),
    copyButton(() => text, 'Copy code'),
  );
  return h('div', { class: 'code', dir: 'ltr' }, head, code);
}

/** @param {Tree | string} tree @returns {Node} */
export function build(tree) {
  if (typeof tree === 'string') return new Text(tree);
  const [tag, { lang, at, ...props }, ...children] = tree;
  if (tag === 'math') return formula(tree);
  if (tag === 'pre') return codeBlock(children.join(''), lang);
  const away = tag === 'a' && { target: '_blank', rel: 'noopener noreferrer' };
  // Each outermost block has the direction of its own text.
  const element = h(/** @type {'p'} */ (tag), { ...props, ...away, dir: at !== undefined && 'auto' });
  for (const child of children) {
    element.append(...(typeof child === 'string' && !away && tag !== 'code' ? linked(child) : [build(child)]));
  }
  // Wrapping would part a number from its unit.
  if (tag === 'td' && element.textContent.length < 16) element.classList.add('short');
  return tag === 'table' ? h('div', { class: 'table', tabindex: 0 }, element) : element;
}
