// Markdown as it streams. The box parses it; finished blocks stay, and only the rest is sent again.
// A block is never sent in pieces, so the result is that of the whole text parsed at once.

import { api, statusOf } from '../app/api.js';
import { h } from '../app/dom.js';
import { build } from './prose.js';

/** @import { Tree } from './prose.js' */

/** UTF-16 units in one request, which spares the box's memory. It doubles until a block fits. */
const WINDOW = 10_000;
const PAUSE_MS = 80;
const RETRY_MS = 3000;
/** A link's definition changes blocks anywhere in the text. */
const DEFINITION = /^[ \t>*+\-\d.)]*\[[^[\]]+\]:/m;

/** The work of every text that is not yet drawn as it stands. @type {Set<Promise<void>>} */
const drawing = new Set();

/** Waits, briefly, so that a thread appears in its final shape. */
export const drawn = () => Promise.race([Promise.all(drawing), new Promise((resolve) => setTimeout(resolve, 700))]);

/** @param {string} text */
const plain = (text) => h('p', { class: 'plain', dir: 'auto' }, text);

export class Markdown {
  element = h('div', 'prose');
  #text = '';
  #done = false;
  #busy = false;
  /** How much of the text is drawn for good. */
  #settled = 0;
  /** @type {Node[]} */
  #unsettled = [];

  /** @param {string} text @param {boolean} done */
  update(text, done) {
    if (text.length === this.#text.length && done === this.#done) return;
    [this.#text, this.#done] = [text, done];
    if (!this.element.firstChild) this.#show([plain(text.slice(0, WINDOW))]);
    this.#start();
  }

  #start() {
    if (this.#busy) return;
    this.#busy = true;
    this.element.ariaBusy = 'true';
    const work = this.#catchUp().finally(() => drawing.delete(work));
    drawing.add(work);
  }

  async #catchUp() {
    try {
      for (let text, done; text !== this.#text || done !== this.#done;) {
        [text, done] = [this.#text, this.#done];
        await this.#draw(text, done);
        // A long block is sent less often.
        const pause = Math.max(PAUSE_MS, (text.length - this.#settled) / 100);
        if (!done) await new Promise((resolve) => setTimeout(resolve, pause));
      }
      this.element.ariaBusy = null;
    } catch {
      this.#show([plain(this.#text.slice(this.#settled))]);
      setTimeout(() => this.element.isConnected && this.#start(), RETRY_MS);
    }
    this.#busy = false;
  }

  /** @param {string} whole @param {boolean} done */
  async #draw(whole, done) {
    const all = done && DEFINITION.test(whole) && (await parse(whole));
    if (all) {
      [this.#settled, this.#unsettled] = [0, all.map(build)];
      return this.element.replaceChildren(...this.#unsettled);
    }
    for (let [size, wasRefused] = [WINDOW, false]; ;) {
      const rest = whole.slice(this.#settled);
      const isLast = rest.length <= size;
      const text = isLast ? rest : rest.slice(0, rest.lastIndexOf('\n', size) + 1);
      const blocks = await parse(text);
      const settled = blocks && this.#settle(text, blocks, isLast);
      if (blocks && isLast) return;
      if (settled) [size, wasRefused] = [WINDOW, false];
      // Doubling may overshoot a block that would fit.
      else if (!blocks) [size, wasRefused] = [Math.min(size, rest.length) - WINDOW, true];
      else size = wasRefused ? 0 : 2 * size;
      if (size <= 0) return this.#show([h('small', 'note', 'The rest is too long to format.'), plain(rest)]);
    }
  }

  /** Draws the finished blocks for good, and says whether there were any. @param {string} text @param {Tree[]} blocks @param {boolean} isLast */
  #settle(text, blocks, isLast) {
    // Until two of its lines are whole, as a table needs, a block may still turn out to belong to the one before.
    const sure = text.lastIndexOf('\n', text.lastIndexOf('\n') - 1);
    const open = Math.max(
      0,
      blocks.findLastIndex(([, { at = 0 }]) => at <= sure),
    );
    if (!open && !isLast) return false;
    this.#show([]);
    this.element.append(...blocks.slice(0, open).map(build));
    this.#show(blocks.slice(open).map(build));
    if (open) this.#settled += blocks[open][1].at ?? 0;
    return open > 0;
  }

  /** @param {Node[]} nodes */
  #show(nodes) {
    this.#unsettled.forEach((node) => this.element.removeChild(node));
    this.element.append(...(this.#unsettled = nodes));
  }
}

/** @param {string} text @returns {Promise<Tree[] | undefined>} Undefined if it is over the box's limit. */
const parse = (text) =>
  api('POST', '/api/markdown', { text }).catch((error) => {
    if (statusOf(error) !== 413) throw error;
  });
