// Tool calls, questions and files, as they appear in a thread.

import { me } from '../app/api.js';
import { button, fill, h, icon } from '../app/dom.js';
import { bytes, duration, parsed, unmask } from '../app/format.js';
import { field, form, input } from '../app/forms.js';

/** @import { Call, Question, Stored } from './transcript.js' */

const STATES = { running: 'Running', waiting: 'Waiting', done: '', failed: 'Failed', denied: 'Not allowed' };

const UNREAD_MS = 600;

/** Colours and cursor movements, which mean nothing here. */
const ESCAPES = /\p{Cc}\[[\d;?]*[A-Za-z]/gu;

/** @param {unknown} value */
const inline = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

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

/** @param {Call} call @param {boolean} direct Whether the user ran it, and so came for its output. */
export function toolCard(call, direct) {
  const [summary, inputs, output] = [h('summary'), h('dl', 'pairs'), h('pre', { tabindex: 0, 'aria-label': 'Output' })];
  const element = h('details', { class: 'tool', open: direct }, summary, inputs, output);
  let [state, length, touched] = ['', -1, direct];
  summary.addEventListener('click', () => (touched = true));
  const update = () => {
    if (state === call.state && length === call.text.length) return;
    const { code, output: text } = outcome(call);
    const failed = code !== 0 || call.state === 'failed';
    if (state !== call.state) {
      const given = Object.entries(call.input ?? {}).filter(([name]) => name !== 'tag' || !call.input.command);
      const status = [code ? `Exit ${code}` : STATES[call.state], call.ms != null && duration(call.ms)]
        .filter(Boolean)
        .join(' · ');
      const mark = call.state === 'done' && !failed ? 'check' : call.state === 'waiting' ? 'shield' : 'close';
      const gist = h('span', 'clip', given.map(([, value]) => inline(value).slice(0, 200)).join(' '));
      fill(
        summary,
        call.state === 'running' ? h('span', 'spinner') : icon(mark),
        h('b', 'clip', call.name),
        gist,
        h('small', '', status),
        icon('fold'),
      );
      fill(inputs, ...given.flatMap(([name, value]) => [h('dt', '', name), h('dd', '', unmask(inline(value)))]));
      element.dataset.state = failed ? 'failed' : call.state;
      // The question's own card stands in for it.
      element.hidden = call.state === 'waiting';
    }
    const atEnd = output.scrollTop + output.clientHeight > output.scrollHeight - 8;
    output.textContent = text.replace(ESCAPES, '') || (call.state === 'done' ? 'No output' : '');
    if (!touched) element.open = failed || (call.state === 'running' && text !== '');
    if (call.state === 'running' && atEnd) output.scrollTop = output.scrollHeight;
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

/** @param {Question} asked @param {(fields: object) => Promise<void>} answer */
export function questionCard({ kind, question, options = [], default: suggested }, answer) {
  const controls = h('fieldset', kind === 'select' ? 'stack choices' : 'buttons');
  // One approval may follow another in the same place, where a double click would approve it unread.
  controls.disabled = kind === 'approve';
  setTimeout(() => (controls.disabled = false), UNREAD_MS);
  /** @param {string} label @param {object} fields */
  const choice = (label, fields, style = '') => {
    const choose = () => {
      controls.disabled = true;
      return answer(fields).finally(() => (controls.disabled = false));
    };
    return button(label, choose, style);
  };
  const element = h('section', { class: 'question stack', 'aria-label': kind === 'approve' ? 'Approval' : 'Question' });
  if (kind === 'input') {
    fill(element, form([field(question, input('value', { value: suggested }))], 'Answer', answer));
  } else if (kind === 'approve') {
    fill(
      controls,
      choice('Deny', { approval: 'no' }),
      choice('Always', { approval: 'always' }),
      choice('Approve', { approval: 'once' }, 'primary'),
    );
    const command = h('pre', { dir: 'ltr' }, unmask(question));
    const hint = h('small', '', '“Always” lets this tool run unasked in this chat, with any arguments.');
    fill(
      element,
      h('h2', '', icon('shield'), 'Run this command?'),
      command,
      ...(me.role === 'viewer' ? ['A viewer cannot approve it.'] : [hint, controls]),
    );
  } else {
    if (kind === 'confirm')
      fill(controls, choice('No', { confirmed: false }), choice('Yes', { confirmed: true }, 'primary'));
    else fill(controls, ...options.map((option, index) => choice(option, { index })));
    fill(element, h('h2', '', question), controls);
  }
  return element;
}

/** @param {string} name @param {number} size */
export const fileLabel = (name, size) => h('span', 'clip', h('b', 'clip', unmask(name)), h('small', '', bytes(size)));

/** The box gives an image's type only to files that begin as one, and never to SVG. @param {Stored} file */
export const fileCard = ({ url, title, mediaType, bytes: size }) =>
  mediaType.startsWith('image/')
    ? h('a', { class: 'picture', href: url, target: '_blank' }, h('img', { src: url, alt: title, loading: 'lazy' }))
    : h('a', { class: 'file', href: url, download: title }, icon('file'), fileLabel(title, size));
