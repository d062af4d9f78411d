// Markdown as it streams. The box parses it; finished blocks stay, and only the rest is sent again.

import { api } from '../app/api.js';
import { copyButton, h } from '../app/dom.js';

/** @typedef {[tag: keyof HTMLElementTagNameMap, props: {at: number, lang?: string, href?: string}, ...children: any[]]} Tree */

/** UTF-16 units in one request; even as escaped JSON they fit the box's limit. */
const WINDOW = 10_000;
const PAUSE_MS = 80;
const RETRY_MS = 3000;
const TOKENS =
  /((?<!\S)(?:#|\/\/) .*)|("(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*')|\b(\d[\d.]*)\b|\b(as|async|await|class|const|def|do|done|elif|else|false|False|fi|fn|for|from|function|if|import|in|let|None|null|return|then|true|True|try|while|with)\b/;

/** Enough colour to read most languages by. @param {string} code */
const coloured = (code) =>
  code.split(TOKENS).map((piece, at) => piece && (at % 5 ? h('span', `token${at % 5}`, piece) : piece));

/** Addresses that stand bare in the text. @param {string} text */
const linked = (text) =>
  text
    .split(/(https?:\/\/[^\s<>"]*[\w/])/)
    .map((piece, at) => (at % 2 ? build(['a', { at, href: piece }, piece]) : piece));

/** @param {Tree | string} tree @returns {Node} */
function build(tree) {
  if (typeof tree === 'string') return new Text(tree);
  const [tag, { lang, ...props }, ...children] = tree;
  if (tag === 'pre') {
    const text = children.join('');
    const code = h('pre', { tabindex: 0 }, ...(lang && lang !== 'text' ? coloured(text) : [text]));
    return h(
      'div',
      'code',
      h(
        'div',
        '',
        h('small', 'clip', lang),
        copyButton(() => code.textContent, 'Copy code'),
      ),
      code,
    );
  }
  const away = tag === 'a' && { target: '_blank', rel: 'noopener noreferrer' };
  const inner = children.flatMap((child) =>
    typeof child === 'string' && !away && tag !== 'code' ? linked(child) : build(child),
  );
  const element = h(tag, { ...props, ...away, at: null }, ...inner);
  // Wrapping would part a number from its unit.
  if (tag === 'td' && element.textContent.length < 16) element.classList.add('short');
  return tag === 'table' ? h('div', { class: 'table', tabindex: 0 }, element) : element;
}

/** The work of every text that is not yet drawn as it stands. @type {Set<Promise<void>>} */
const drawing = new Set();

/** Waits, briefly, so that a thread appears in its final shape. */
export const drawn = () => Promise.race([Promise.all(drawing), new Promise((resolve) => setTimeout(resolve, 700))]);

export class Markdown {
  element = h('div', { class: 'prose', dir: 'auto' });
  #text = '';
  #done = false;
  #busy = false;
  /** How much of the text is drawn for good. */
  #settled = 0;
  /** The fence or header of a block too long for one request, which the rest goes on from. */
  #reopening = '';
  /** @type {ChildNode[]} */
  #unsettled = [];

  /** @param {string} text @param {boolean} done */
  update(text, done) {
    if (text.length === this.#text.length && done === this.#done) return;
    [this.#text, this.#done] = [text, done];
    if (!this.#unsettled.length && !this.#settled) this.#show([h('p', 'plain', text.slice(0, WINDOW))]);
    this.#start();
  }

  #start() {
    if (this.#busy) return;
    this.#busy = true;
    const work = this.#catchUp().finally(() => drawing.delete(work));
    drawing.add(work);
  }

  async #catchUp() {
    try {
      for (let text, done; text !== this.#text || done !== this.#done;) {
        [text, done] = [this.#text, this.#done];
        while (await this.#step(text));
        if (!done) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      }
    } catch {
      this.#show([h('p', 'plain', this.#text.slice(this.#settled))]);
      setTimeout(() => this.element.isConnected && this.#start(), RETRY_MS);
    }
    this.#busy = false;
  }

  /** Draws one window of the text, and says whether there is more. @param {string} whole */
  async #step(whole) {
    const reopening = this.#reopening;
    let text = reopening + whole.slice(this.#settled, this.#settled + WINDOW - reopening.length);
    const more = this.#settled + WINDOW - reopening.length < whole.length;
    if (more)
      text = text.slice(
        0,
        text.lastIndexOf('\n') < reopening.length ? text.search(/[\ud800-\udbff]?$/) : text.lastIndexOf('\n') + 1,
      );
    /** @type {Tree[]} */
    const blocks = await api('POST', '/api/markdown', { text });
    const nodes = blocks.map((block) => /** @type {HTMLElement} */ (build(block)));
    // Until its first line is whole, a block may still turn out to belong to the one before.
    let open = blocks.findLastIndex(([, { at }]) => at <= text.lastIndexOf('\n'));
    let through = blocks[open]?.[1].at;
    if (open <= 0 && !more) {
      this.#show(nodes);
      return false;
    }
    this.#reopening = '';
    if (open <= 0) {
      [open, through] = [nodes.length, text.length];
      const head = { pre: /^\s*(```|~~~).*\n/, table: /^\s*.*\n.*\n/ }[String(blocks[0]?.[0])]?.exec(text)?.[0] ?? '';
      if (head.length < WINDOW / 2) this.#reopening = head;
    }
    this.#show([]);
    const joined = reopening && [...this.element.querySelectorAll('pre, tbody')].at(-1);
    if (joined) joined.append(...(nodes[0].querySelector('pre')?.childNodes ?? nodes[0].querySelectorAll('tr + tr')));
    this.element.append(...nodes.slice(joined ? 1 : 0, open));
    this.#show(nodes.slice(open));
    this.#settled += through - reopening.length;
    return more;
  }

  /** @param {ChildNode[]} nodes */
  #show(nodes) {
    this.#unsettled.forEach((node) => node.remove());
    this.element.append(...(this.#unsettled = nodes));
  }
}
