// A run outside any chat, from its approval to its output.

import { h, keyedList, notice } from '../app/dom.js';
import { explain, sentence, unmask } from '../app/format.js';
import { dialog } from '../app/overlays.js';
import { CLEANUP_FAILED, runButtons, stateOf } from '../app/runs.js';
import { anyOf, read, Resource } from '../app/store.js';
import { me } from '../app/api.js';

/** @import { Run } from '../app/store.js' */

/** @param {Run} run */
const details = (run) =>
  h(
    'div',
    'stack run',
    run.command && h('pre', { dir: 'ltr' }, unmask(run.command)),
    h('b', '', stateOf(run)),
    run.cleanup === 'failed' && notice('bad', CLEANUP_FAILED),
    run.error && notice('warn', sentence(run.error)),
    run.output && h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Output' }, run.output),
    me.role !== 'viewer' && runButtons(run),
  );

/** @param {Run} first As the box answered when it took it. */
export function showRun(first) {
  const closed = new AbortController();
  const content = h('div', { class: 'stack', 'aria-live': 'polite' });
  const show = keyedList(content);
  /** @type {Resource<Run>} */
  const run = new Resource(() => read(`/api/runs/${first.id}`), anyOf('runs'), closed.signal);
  function draw() {
    const { value = first, error } = run;
    /** @type {Parameters<typeof show>[0]} */
    const entries = [[JSON.stringify(value), () => details(value)]];
    if (error) entries.push([explain(error), () => notice('bad', explain(error))]);
    show(entries);
  }
  run.subscribe(draw);
  draw();
  const why = h('p', 'muted', 'The chat could not take it now, so it runs outside the chat.');
  dialog(first.tool, h('div', 'stack', why, content)).addEventListener('close', () => closed.abort());
  run.refresh();
}
