// One prompt and its reply.

import { statusOf } from '../app/api.js';
import { arrange, button, copyButton, fill, h, icon, iconButton } from '../app/dom.js';
import { moment, sentence } from '../app/format.js';
import { form } from '../app/forms.js';
import { answerCard, fileCard, toolCard } from './cards.js';
import { Markdown } from './markdown.js';

/** @import { Part, Turn } from './transcript.js' */
/**
 * @typedef {object} Editing What a turn's buttons need, where the thread is not only watched.
 * @property {(turn: Turn, how: 'edit' | 'regenerate', text: string, revision?: number) => Promise<void>} redo
 * @property {() => number} revision The thread's, as it is shown.
 * @property {Map<string, {text: HTMLTextAreaElement, revision: number}>} open The edits that are being typed, by `keyOf` their turn.
 */

/** It stays the same when the thread is read again. @param {Turn} turn */
export const keyOf = ({ at, id }) => `${at} ${id}`;

/** Whether it names a tool, so that no model took part. @param {Turn} turn */
const isDirect = ({ text, parts }) =>
  text.startsWith('/') && parts.find(({ kind }) => kind !== 'note')?.kind === 'tool';

/** @param {Turn} turn */
export const replyText = ({ parts }) => parts.flatMap((part) => (part.kind === 'text' ? part.text : [])).join('\n\n');

/** @param {Part} part @param {Turn} turn @returns {{element: Element, update?: () => void}} */
function partView(part, turn) {
  if (part.kind === 'tool')
    return part.name.startsWith('ask_human_') ? answerCard(part) : toolCard(part, isDirect(turn));
  if (part.kind === 'file') return { element: fileCard(part.file) };
  if (part.kind === 'note') return { element: h('small', 'note', sentence(part.text)) };
  const markdown = new Markdown();
  const draw = () => markdown.update(part.text, part.done);
  if (part.kind === 'text') return { element: markdown.element, update: draw };
  const label = h('span');
  const update = () => {
    label.textContent = part.done ? 'Reasoning' : 'Thinking…';
    if (element.open) draw();
  };
  const element = h(
    'details',
    { class: 'reasoning', ontoggle: update },
    h('summary', '', label, icon('fold')),
    markdown.element,
  );
  return { element, update };
}

/** @param {Turn} turn @param {Editing} [editing] */
export function turnView(turn, editing) {
  const [prompt, reply, cut] = [h('div', 'prompt'), h('div', 'reply'), h('small', 'cut')];
  const edit = iconButton('edit', 'Edit', () => startEditing().focus());
  const again = iconButton('redo', 'Regenerate', () => editing?.redo(turn, 'regenerate', turn.text));
  const copy = copyButton(() => replyText(turn), 'Copy reply');
  const actions = h('div', 'actions', copy, again, cut);
  /** @type {Map<Part, ReturnType<typeof partView>>} */
  const views = new Map();

  function showPrompt() {
    const files = turn.files.length > 0 && h('div', 'files', ...turn.files.map(fileCard));
    const actions = h(
      'div',
      'actions',
      h('small', '', moment(turn.at)),
      copyButton(() => turn.text, 'Copy message'),
      editing && edit,
    );
    fill(prompt, files, turn.text && h('div', { class: 'bubble', dir: 'auto' }, turn.text), actions);
  }

  function startEditing() {
    const { open, redo, revision } = /** @type {Editing} */ (editing);
    const props = { rows: 4, 'aria-label': 'Edit message', required: !turn.files.length };
    const draft = open.get(keyOf(turn)) ?? { text: h('textarea', props, turn.text), revision: revision() };
    open.set(keyOf(turn), draft);
    let wasRefused = false;
    async function send() {
      // Once told that the chat has moved on, the user decides again on what it shows now.
      if (wasRefused) draft.revision = revision();
      await redo(turn, 'edit', draft.text.value, draft.revision).catch((error) => {
        wasRefused = statusOf(error) === 412;
        throw error;
      });
      open.delete(keyOf(turn));
    }
    const hint = h('small', '', 'This replaces the rest of the chat. What tools have done stays done.');
    const cancel = button('Cancel', () => (open.delete(keyOf(turn)), showPrompt(), edit.focus()));
    fill(prompt, form([draft.text, hint], 'Send', send, cancel));
    return draft.text;
  }

  /** @param {{editable: boolean, repeatable: boolean, unfinished: boolean}} state */
  function update({ editable, repeatable, unfinished }) {
    if (views.size !== turn.parts.length) {
      const all = turn.parts.map((part) => views.get(part) ?? partView(part, turn));
      all.forEach((view, at) => views.set(turn.parts[at], view));
      arrange(
        reply,
        all.map(({ element }) => element),
      );
    }
    views.forEach((view) => view.update?.());
    if (cut.textContent !== turn.cut) cut.textContent = turn.cut;
    edit.hidden = !editable;
    again.hidden = !editing || !repeatable || isDirect(turn);
    actions.hidden = unfinished;
    copy.hidden = !turn.parts.some(({ kind }) => kind === 'text');
  }

  if (editing?.open.has(keyOf(turn))) startEditing();
  else showPrompt();
  return { element: h('article', 'turn', prompt, reply, actions), update };
}
