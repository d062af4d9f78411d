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

/** @param {string} label @param {string} tool @param {() => unknown} onclick */
const control = (label, tool, onclick, kind = '') =>
  h('button', { type: 'button', class: `button ${kind}`, 'aria-label': `${label} ${tool}`, onclick }, label);

/** @param {string} tool @param {(approve: boolean) => unknown} answer */
export const approvalButtons = (tool, answer) => [
  control('Deny', tool, () => answer(false)),
  control('Approve', tool, () => answer(true), 'primary'),
];

/** @param {Run} run */
export function runButtons(run) {
  const { id, tool } = run;
  const clear = () =>
    confirm(
      'Is the equipment safe?',
      `This takes away the warning about ${tool} for everyone. It runs nothing.`,
      'It is safe',
      () => postToRuns(`${id}/clear`),
    );
  const buttons = [];
  if (run.state === 'waiting' && run.can_answer)
    buttons.push(...approvalButtons(tool, (approve) => postToRuns(`${id}/answer`, { approve })));
  else if (isActive(run) && !run.cleaning) buttons.push(control('Stop', tool, () => postToRuns(`${id}/stop`)));
  else if (run.needs_clearing) buttons.push(control('Clear', tool, clear));
  return h('div', 'buttons choices', ...buttons);
}
