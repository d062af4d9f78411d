// The bar on every page: what runs on the box, waits for this user, or failed its cleanup.

import { me, request } from './api.js';
import { unsettleMoved } from './buttons.js';
import { button, h, icon, keyedList } from './dom.js';
import { unmask } from './format.js';
import { approvalButtons, CLEANUP_FAILED, isActive, postToRuns, runButtons, stateOf } from './runs.js';
import { listThreads, onChange, Resource, store } from './store.js';
import { reword } from './threads.js';

/** @import { Row, Run } from './store.js' */

/** @param {Run} run */
function runEntry(run) {
  const isUnsafe = run.needs_clearing;
  const mark = run.state === 'running' ? h('span', 'spinner') : icon(isUnsafe ? 'info' : 'shield');
  const state = h('small', '', `${run.by} · ${isUnsafe ? CLEANUP_FAILED : stateOf(run)}`);
  // Nobody approves what they cannot read.
  const command = run.can_answer && run.command && h('pre', { dir: 'ltr' }, unmask(run.command));
  const name = run.thread?.startsWith('w-') ? h('a', { href: `#/chat/${run.thread}` }, run.tool) : run.tool;
  return h('li', isUnsafe ? 'unsafe' : '', mark, h('div', '', h('b', 'mono', name), state, command), runButtons(run));
}

/** Latest first. The chat that is open shows its own question, and a run its own row. */
const waitingChats = () =>
  (store.chats.value?.sessions ?? []).filter(
    ({ id, waiting }) =>
      waiting && !location.hash.endsWith(id) && !store.runs.value?.some(({ thread }) => thread === id),
  );

/** @param {Row} chat @param {number} others How many more wait. */
function chatEntry({ id, thread_id: thread, title, revision, approval }, others) {
  /** @param {string} given */
  async function answer(given) {
    const fiskAnswer = { toolUseId: approval?.toolUseId, attempt: approval?.attempt, kind: 'approve', approval: given };
    const turn = await request('POST', `vercel?revision=${revision}`, { id: thread, fiskAnswer }).catch(reword);
    // The turn goes on without a reader.
    await turn.body?.cancel();
    await store.chats.refresh();
  }
  const state = h(
    'small',
    '',
    `Waits for your answer${others ? `; so ${others > 1 ? `do ${others} more chats` : 'does another chat'}` : ''}`,
  );
  const link = h('a', { class: 'clip', href: `#/chat/${id}` }, title || 'Untitled');
  const asked = me.role !== 'viewer' && approval;
  const command = asked && h('pre', { dir: 'ltr' }, unmask(asked.command));
  const choices =
    asked && h('div', 'buttons choices', ...approvalButtons(asked.tool, (approve) => answer(approve ? 'once' : 'no')));
  return h('li', '', icon('shield'), h('div', '', link, state, command), choices);
}

export function runBar() {
  const list = h('ul', { tabindex: 0, 'aria-label': 'Runs' });
  const stale = h('small', '', 'This is how it stood when the box last answered.');
  const stopAll = button('Stop everything', () => postToRuns('stop'), 'stop-all');
  const element = h(
    'section',
    { class: 'run-bar', 'aria-label': 'On the box now', hidden: true },
    list,
    stale,
    stopAll,
  );
  const show = keyedList(list);
  /** The first of the waiting chats, with its approval. */
  const latest = new Resource(
    async () => {
      const [first] = waitingChats();
      return first && (await listThreads({ id: first.id, detail: '' })).sessions[0];
    },
    () => false,
  );

  function draw() {
    const runs = store.runs.value ?? [];
    const [first, ...others] = waitingChats();
    /** @type {Parameters<typeof show>[0]} */
    const entries = runs.map((run) => [JSON.stringify({ ...run, output: null }), () => runEntry(run)]);
    const chat =
      first && latest.value?.id === first.id && latest.value.revision === first.revision ? latest.value : first;
    if (chat) entries.push([JSON.stringify([chat, others.length]), () => chatEntry(chat, others.length)]);
    // A row that comes or goes puts another run's button under the finger.
    unsettleMoved(list, () => show(entries));
    element.hidden = !entries.length;
    stale.hidden = !store.offline && !store.runs.error;
    stopAll.hidden = !runs.some(isActive);
  }

  store.runs.subscribe(draw);
  latest.subscribe(draw);
  store.chats.subscribe(() => latest.refresh());
  addEventListener('hashchange', () => latest.refresh());
  onChange(({ type }) => type === 'offline' && draw());
  return { element, draw };
}
