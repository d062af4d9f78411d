// One prompt and its reply.

import { button, copyButton, fill, h, icon, iconButton } from '../app/dom.js';
import { moment, sentence } from '../app/format.js';
import { form } from '../app/forms.js';
import { answerCard, fileCard, toolCard } from './cards.js';
import { Markdown } from './markdown.js';

/** @import { Part, Turn } from './transcript.js' */
/** @typedef {(turn: Turn, how: 'edit' | 'regenerate', text: string) => Promise<void>} Redo */

/** Whether it names a tool, so that no model took part. @param {Turn} turn */
export const isDirect = ({ text, parts }) => text.startsWith('/') && parts[0]?.kind === 'tool';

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

/** @param {Turn} turn @param {Redo} [redo] Absent where the thread is only watched. */
export function turnView(turn, redo) {
  const [prompt, reply, cut] = [h('div', 'prompt'), h('div', 'reply'), h('small', 'cut')];
  const edit = iconButton('edit', 'Edit', startEditing, 'idle');
  const again = iconButton('redo', 'Regenerate', () => redo?.(turn, 'regenerate', turn.text), 'idle last');
  const copy = copyButton(() => replyText(turn), 'Copy reply');
  /** @type {ReturnType<typeof partView>[]} */
  const views = [];

  function showPrompt() {
    const files = turn.files.length > 0 && h('div', 'files', ...turn.files.map(fileCard));
    const actions = h(
      'div',
      'actions',
      h('small', '', moment(turn.at)),
      copyButton(() => turn.text, 'Copy message'),
      redo && edit,
    );
    fill(prompt, files, turn.text && h('div', { class: 'bubble', dir: 'auto' }, turn.text), actions);
  }

  function startEditing() {
    const text = h(
      'textarea',
      { name: 'text', rows: 4, 'aria-label': 'Edit message', required: !turn.files.length },
      turn.text,
    );
    const hint = h('small', '', 'This replaces the rest of the chat. What tools have done stays done.');
    const cancel = button('Cancel', () => (showPrompt(), edit.focus()));
    fill(
      prompt,
      form([text, hint], 'Send', (values) => redo?.(turn, 'edit', values.text), cancel),
    );
    text.focus();
  }

  /** @param {boolean} editable An edit finds its prompt by id, which a script may have used again. */
  function update(editable) {
    for (const part of turn.parts.slice(views.length)) {
      const view = partView(part, turn);
      views.push(view);
      reply.append(view.element);
    }
    views.forEach((view) => view.update?.());
    if (cut.textContent !== turn.cut) cut.textContent = turn.cut;
    edit.hidden = !editable;
    again.hidden = !redo || isDirect(turn);
    copy.hidden = !turn.parts.some(({ kind }) => kind === 'text');
  }

  showPrompt();
  return { element: h('article', 'turn', prompt, reply, h('div', 'actions', copy, again, cut)), update };
}
