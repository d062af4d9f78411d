// Tool calls, answered questions and files, as they appear in a thread.

import { fill, h, icon, notice } from '../app/dom.js';
import { bytes, duration, inline, parsed, unmask } from '../app/format.js';
import { CLEANUP_FAILED } from '../app/runs.js';

/** @import { Call, Stored } from './transcript.js' */

/** By a call's state, or by that of its run if it has ended. @type {Record<string, string>} */
const STATES = {
  running: 'Running',
  waiting: 'Waiting',
  failed: 'Failed',
  denied: 'Not allowed',
  stopped: 'Stopped',
  expired: 'Expired',
  interrupted: 'Interrupted',
};
/** @type {Record<string, string>} */
const CLEANUPS = { done: 'cleaned up', failed: 'cleanup failed' };

/** Colours and cursor movements, which mean nothing here. */
const ESCAPES = /\p{Cc}\[[\d;?]*[A-Za-z]/gu;

/** A command's result is JSON around its output. @param {Call} call */
function outcome({ state, text }) {
  const result = state === 'done' ? parsed(text) : undefined;
  if (typeof result?.exit_code === 'number' && typeof result.output === 'string') {
    return { code: result.exit_code, output: result.output + (result.truncated ? '\n[truncated]' : '') };
  }
  // Laying out JSON anew would round long numbers.
  return {
    code: 0,
    output: result instanceof Object && JSON.stringify(result) === text ? JSON.stringify(result, null, 2) : text,
  };
}

/** @param {Call} call @param {number} code */
function statusOf({ state, end, ms }, code) {
  const ended = end?.state ?? state;
  const word = code && (ended === 'done' || ended === 'failed') ? `Exit ${code}` : STATES[ended];
  return [word, CLEANUPS[end?.cleanup ?? ''], ms != null && duration(ms)].filter(Boolean).join(' · ');
}

/** @param {Call} call @param {boolean} direct Whether the user ran it, and so came for its output. */
export function toolCard(call, direct) {
  const [summary, inputs, alarm] = [h('summary'), h('dl', { class: 'pairs', tabindex: 0 }), h('div')];
  const output = h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Output' });
  const details = h('details', { open: direct }, summary, inputs, output);
  // The alarm is outside what can be folded or scrolled away.
  const plot = h('div');
  const element = h('div', 'tool', details, alarm, plot);
  let [state, length, touched] = ['', -1, direct];
  summary.addEventListener('click', () => (touched = true));
  const update = () => {
    if (state === call.state && length === call.text.length) return;
    const { code, output: text } = outcome(call);
    const isUnsafe = call.end?.cleanup === 'failed';
    const failed = code !== 0 || call.state === 'failed' || isUnsafe;
    const isRunning = call.state === 'running';
    if (state !== call.state) {
      const given = Object.entries(call.command ? { command: call.command } : (call.input ?? {}));
      const mark = call.state === 'done' && !failed ? 'check' : call.state === 'waiting' ? 'shield' : 'close';
      const gist = h('span', 'clip', unmask(given.map(([, value]) => inline(value).slice(0, 200)).join(' ')));
      fill(
        summary,
        isRunning ? h('span', 'spinner') : icon(mark),
        h('b', 'clip', call.name),
        gist,
        h('small', '', statusOf(call, code)),
        icon('fold'),
      );
      fill(inputs, ...given.flatMap(([name, value]) => [h('dt', '', name), h('dd', '', unmask(inline(value)))]));
      fill(alarm, isUnsafe && notice('bad', CLEANUP_FAILED));
      const isCalm = call.end?.state === 'stopped' && !isUnsafe;
      element.dataset.state = isCalm ? 'stopped' : failed ? 'failed' : call.state;
      // The question's own card stands in for it.
      element.hidden = call.state === 'waiting';
    }
    const asked = call.name === 'watch_read' && call.state === 'done' && parsed(text.split('\n\n')[0])?.plot;
    if (asked) import('../lab/chat-plot.js').then(({ showPlot }) => showPlot(plot, asked));
    const atEnd = output.scrollTop + output.clientHeight > output.scrollHeight - 8;
    const whole = call.printed ? `${text}\n\n${call.printed}` : text;
    output.textContent = whole.replace(ESCAPES, '') || (call.state === 'done' ? 'No output' : '');
    if (!touched) details.open = failed || (isRunning && text !== '');
    // A result begins with what went wrong.
    if (atEnd && (isRunning || failed)) output.scrollTop = isRunning ? output.scrollHeight : 0;
    [state, length] = [call.state, call.text.length];
  };
  return { element, update };
}

/** A question that the model put, once it is settled. @param {Call} call */
export function answerCard(call) {
  const element = h('div', 'answered');
  let state = '';
  const update = () => {
    if (state === call.state) return;
    state = call.state;
    const { confirmed, selected, value } = parsed(call.text) ?? {};
    const answer = confirmed == null ? (selected ?? value) : confirmed ? 'Yes' : 'No';
    element.hidden = state === 'waiting' || state === 'running';
    fill(element, h('p', 'muted', String(call.input.question ?? '')), h('b', '', answer ?? 'Not answered'));
  };
  return { element, update };
}

/** @param {string} name @param {number} size */
export const fileLabel = (name, size) => h('span', 'clip', h('b', 'clip', unmask(name)), h('small', '', bytes(size)));

/** The box gives an image's type only to files that begin as one, and never to SVG. @param {Stored} file */
export const fileCard = ({ url, title, mediaType, bytes: size }) =>
  mediaType.startsWith('image/')
    ? h('a', { class: 'picture', href: url, target: '_blank' }, h('img', { src: url, alt: title, loading: 'lazy' }))
    : h('a', { class: 'file', href: url, download: title }, icon('file'), fileLabel(title, size));
