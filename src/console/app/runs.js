// How a run is worded and what can be done to it, in the bar and in its own dialog.

import { api } from './api.js';
import { h } from './dom.js';
import { confirm } from './overlays.js';
import { store } from './store.js';

/** @import { Run } from './store.js' */

/** @type {Record<string, string>} */
const STATES = {
  waiting: 'Waits for approval',
  running: 'Running',
  done: 'Done',
  failed: 'Failed',
  stopped: 'Stopped',
  denied: 'Not allowed',
  expired: 'Nobody approved it in time',
  interrupted: 'Interrupted; it may or may not have taken effect',
};

export const CLEANUP_FAILED = 'The cleanup failed, so the equipment may not be safe. Check it by hand.';

/** @param {Run} run */
export const isActive = ({ state }) => ['waiting', 'queued', 'running'].includes(state);

/** @param {Run} run */
export function stateOf({ state, holder, approvals = [], exit_code: code, cleaning }) {
  if (cleaning) return 'Cleaning up';
  if (state === 'queued') return `Waits for ${holder ?? 'its lock'}`;
  if (state === 'waiting' && approvals.length) return `Approved by ${approvals.join(', ')}; waits for a second person`;
  return state === 'failed' && code ? `Exit ${code}` : (STATES[state] ?? state);
}

/** @param {string} path @param {object} [body] */
export const postToRuns = (path, body) => api('POST', `/api/runs/${path}`, body).finally(() => store.runs.refresh());

/** @param {Run} run */
export function runButtons(run) {
  const { id, tool } = run;
  /** @param {string} label @param {() => unknown} onclick */
  const control = (label, onclick, kind = '') =>
    h('button', { type: 'button', class: `button ${kind}`, 'aria-label': `${label} ${tool}`, onclick }, label);
  /** @param {boolean} approve */
  const answer = (approve) => () => postToRuns(`${id}/answer`, { approve });
  const clear = () =>
    confirm(
      'Is the equipment safe?',
      `This takes away the warning about ${tool} for everyone. It runs nothing.`,
      'It is safe',
      () => postToRuns(`${id}/clear`),
    );
  const buttons = [];
  if (run.state === 'waiting' && run.can_answer)
    buttons.push(control('Deny', answer(false)), control('Approve', answer(true), 'primary'));
  else if (isActive(run) && !run.cleaning) buttons.push(control('Stop', () => postToRuns(`${id}/stop`)));
  else if (run.needs_clearing) buttons.push(control('Clear', clear));
  return h('div', 'buttons choices', ...buttons);
}
