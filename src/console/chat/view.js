// The scrolling thread. Only its latest turns are built, so that a long one opens at once.

import { arrange, button, h, iconButton } from '../app/dom.js';
import { drawn } from './markdown.js';
import { turnView } from './turn.js';

/** @import { Turn } from './transcript.js' */

const PAGE_TURNS = 12;

export class ThreadView {
  /** What stands after the last turn. */
  foot = h('div', 'foot');
  jump = iconButton('down', 'Jump to the latest', () => this.toEnd(), 'jump');
  #earlier = button('Show earlier messages', () => this.#showEarlier(), 'quiet');
  #list = h('div', 'turns');
  #column = h('div', 'column', this.#earlier, this.#list, this.foot);
  element = h('div', { class: 'scroller', role: 'region', 'aria-label': 'Conversation', tabindex: 0 }, this.#column);
  /** @type {WeakMap<Turn, ReturnType<typeof turnView>>} */
  #views = new WeakMap();
  /** @type {Turn[]} */
  #turns = [];
  #first = 0;
  #following = true;
  #editing;
  #state = { running: false, asking: false, failed: false };

  /** @param {AbortSignal} signal @param {import('./turn.js').Editing} [editing] */
  constructor(signal, editing) {
    this.#editing = editing;
    this.jump.hidden = this.#earlier.hidden = true;
    const resizes = new ResizeObserver(() => this.#following && this.toEnd());
    const nearTop = new IntersectionObserver(
      ([seen]) => seen.isIntersecting && !this.#following && this.#showEarlier(),
    );
    [this.#column, this.element].forEach((element) => resizes.observe(element));
    nearTop.observe(this.#earlier);
    signal.addEventListener('abort', () => [resizes, nearTop].forEach((observer) => observer.disconnect()));
    let before = 0;
    this.element.addEventListener('scroll', () => {
      const { scrollTop, scrollHeight, clientHeight } = this.element;
      // Growth alone must not end the following: only scrolling up does.
      this.#following = scrollHeight - scrollTop - clientHeight < 24 || (this.#following && scrollTop >= before);
      this.jump.hidden = this.#following;
      before = scrollTop;
    });
    // What was just unfolded should stay where it is.
    this.#list.addEventListener(
      'click',
      ({ target }) => target instanceof Element && target.closest('summary') && (this.#following = false),
    );
  }

  toEnd() {
    this.#following = true;
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** @param {number} from */
  #build(from) {
    const turns = this.#turns.slice(from);
    const { running, asking, failed } = this.#state;
    // An edit finds its prompt by id, which a script may have used again.
    const latest = new Map(turns.map((turn) => [turn.id, turn]));
    return turns.map((turn) => {
      const view = this.#views.get(turn) ?? turnView(turn, this.#editing);
      this.#views.set(turn, view);
      const isLast = turn === turns.at(-1);
      view.update({
        editable: !running && latest.get(turn.id) === turn,
        repeatable: isLast && !failed,
        unfinished: isLast && (running || asking),
      });
      return view.element;
    });
  }

  /** @param {Turn[]} turns @param {{running: boolean, asking: boolean, failed: boolean}} state Of the last one. */
  show(turns, state) {
    [this.#turns, this.#state] = [turns, state];
    const latest = Math.max(0, turns.length - PAGE_TURNS);
    this.#first = this.#list.firstChild ? Math.min(this.#first, latest) : latest;
    this.#earlier.hidden = this.#first === 0;
    arrange(this.#list, this.#build(this.#first));
  }

  async #showEarlier() {
    const first = Math.max(0, this.#first - PAGE_TURNS);
    this.#build(first);
    await drawn();
    const { element } = this;
    const below = element.scrollHeight - element.scrollTop;
    this.#first = first;
    this.show(this.#turns, this.#state);
    element.scrollTop = element.scrollHeight - below;
  }
}
