// The bar on every page: what runs on the box, waits for this user, or failed its cleanup.

import { me } from './api.js';
import { unsettleMoved } from './buttons.js';
import { button, h, icon, keyedList } from './dom.js';
import { unmask } from './format.js';
import { CLEANUP_FAILED, isActive, postToRuns, runButtons, stateOf } from './runs.js';
import { onChange, store } from './store.js';

/** @import { Row, Run } from './store.js' */

/** @param {Run} run */
function runEntry(run) {
  const isUnsafe = run.needs_clearing;
  const mark = run.state === 'running' ? h('span', 'spinner') : icon(isUnsafe ? 'info' : 'shield');
  const who = run.mcp_client ? `${run.by}’s assistant “${run.mcp_client}”` : run.by;
  const state = h('small', '', `${who} · ${isUnsafe ? CLEANUP_FAILED : stateOf(run)}`);
  // Nobody approves what they cannot read.
  const command = run.can_answer && run.command && h('pre', { dir: 'ltr' }, unmask(run.command));
  const name = run.thread?.startsWith('w-') ? h('a', { href: `#/chat/${run.thread}` }, run.tool) : run.tool;
  return h('li', isUnsafe ? 'unsafe' : '', mark, h('div', '', h('b', 'mono', name), state, command), runButtons(run));
}

/** @param {Row[]} chats Those that wait for an answer, latest first. */
function chatsEntry([{ id, title }, ...others]) {
  const state = others.length ? `This chat and ${others.length} more wait for your answer` : 'Waits for your answer';
  const link = h('a', { class: 'clip', href: `#/chat/${id}` }, title || 'Untitled');
  return h('li', '', icon('shield'), h('div', '', link, h('small', '', state)));
}

/** The chat that is open shows its own question. @param {string} [id] */
const isOpen = (id) => location.hash === `#/chat/${id}`;

/** What this user is shown, the most urgent first. */
function runsOfNote() {
  /** @param {Run} run */
  const concerns = ({ state, can_answer: canAnswer, thread, by, approvals = [] }) =>
    state !== 'waiting' || (canAnswer ? !isOpen(thread) : [by, ...approvals].includes(me.name));
  /** @param {Run} run */
  const rank = (run) => (run.needs_clearing ? 0 : run.state === 'waiting' ? 2 : 1);
  return (store.runs.value ?? []).filter(concerns).sort((one, other) => rank(one) - rank(other));
}

/** @param {Run[]} runs @param {number} chats */
function tally(runs, chats) {
  const unsafe = runs.filter((run) => run.needs_clearing).length;
  const counts = {
    [unsafe > 1 ? 'failed cleanups' : 'failed cleanup']: unsafe,
    running: runs.filter(({ state }) => state === 'running').length,
    waiting: runs.filter(({ state }) => state === 'waiting' || state === 'queued').length + chats,
  };
  return Object.entries(counts)
    .flatMap(([word, count]) => (count ? `${count} ${word}` : []))
    .join(', ');
}

export function runBar() {
  const [list, counts] = [h('ul', { tabindex: 0, 'aria-label': 'Runs' }), h('span')];
  const stale = h('small', '', 'This is how it stood when the box last answered.');
  const stopAll = button('Stop everything', () => postToRuns('stop'), 'stop-all');
  const details = h('details', { open: true }, h('summary', '', counts, icon('fold')), list);
  const element = h(
    'section',
    { class: 'run-bar', 'aria-label': 'On the box now', hidden: true },
    details,
    stopAll,
    stale,
  );
  const show = keyedList(list);
  /** The runs that have called for this user. Another one unfolds the bar. @type {string[]} */
  let calling = [];

  function draw() {
    const runs = runsOfNote();
    const chats = (store.chats.value?.sessions ?? []).filter(
      ({ id, waiting }) => waiting && !isOpen(id) && !runs.some(({ thread }) => thread === id),
    );
    /** @type {Parameters<typeof show>[0]} */
    const entries = runs.map((run) => [JSON.stringify({ ...run, output: null }), () => runEntry(run)]);
    if (chats.length) entries.push([`${chats[0].id} ${chats[0].title} ${chats.length}`, () => chatsEntry(chats)]);
    const before = calling;
    calling = runs.filter((run) => run.needs_clearing || run.can_answer).map(({ id, state }) => id + state);
    // A row that comes or goes puts another run's button under the finger.
    unsettleMoved(list, () => {
      show(entries);
      details.open ||= !entries.length || calling.some((key) => !before.includes(key));
    });
    counts.textContent = tally(runs, chats.length);
    counts.classList.toggle(
      'unsafe',
      runs.some((run) => run.needs_clearing),
    );
    element.hidden = !entries.length;
    stale.hidden = !store.offline && !store.runs.error;
    stopAll.hidden = !runs.some(isActive);
  }

  store.runs.subscribe(draw);
  store.chats.subscribe(draw);
  onChange(({ type }) => type === 'offline' && draw());
  return { element, draw };
}
