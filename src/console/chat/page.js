// The chat page: a conversation, its view and its composer.

import { agentName, me, request } from '../app/api.js';
import { button, fill, h, iconButton, notice } from '../app/dom.js';
import { sentence } from '../app/format.js';
import { confirm, menu, toast } from '../app/overlays.js';
import { avatar, go } from '../app/shell.js';
import { threadActions } from '../app/threads.js';
import { agentPicker } from './agents.js';
import { questionCard } from './cards.js';
import { Composer } from './composer.js';
import { Conversation } from './conversation.js';
import { drawn } from './markdown.js';
import { replyText } from './turn.js';
import { ThreadView } from './view.js';

/** @param {(prompt: string) => void} say */
function greeting(say) {
  const { description, prompts = [], model } = me.card;
  const fix = me.role === 'owner' && h('a', { href: '#/settings/model' }, 'Set one up');
  return h(
    'div',
    'greeting',
    avatar(),
    h('h2', '', agentName()),
    h('p', '', description ?? 'What shall we do?'),
    model
      ? h('div', 'suggestions', ...prompts.map((text) => button(text, () => say(text))))
      : notice('info', 'There is no model yet, but you can run tools by hand. ', fix),
  );
}

/** @param {HTMLElement} zone @param {(files: File[]) => void} take */
function acceptDrops(zone, take) {
  for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      zone.classList.toggle('dropping', type === 'dragover');
      if (type === 'drop') take([...event.dataTransfer.files]);
    });
  }
}

/** @param {import('../app/shell.js').Page} page @param {string} argument A session id, `tool` or nothing. */
export async function showChat({ body, actions, title, signal }, argument) {
  const session = argument === 'tool' ? '' : encodeURIComponent(argument);
  let frame = 0;
  const conversation = new Conversation(session, signal, () => (frame ||= requestAnimationFrame(draw)));
  const { transcript } = conversation;

  /** @type {Conversation['send']} */
  async function send(prompt, progress) {
    if (prompt.files.length && (conversation.agent ?? conversation.row?.agent))
      throw new Error('a sub-agent takes no files');
    if (prompt.text.trim() === '/compact' && conversation.session) return compact();
    await conversation.send(prompt, progress);
    if (signal.aborted) return;
    history.replaceState(null, '', `#/chat/${conversation.session}`);
    view.toEnd();
  }

  /** @type {import('./turn.js').Redo} */
  async function redo({ id, files }, replaces, text) {
    const again = files.map(async ({ url, title }) => new File([await (await request('GET', url)).blob()], title));
    await send({ id, text, replaces, files: await Promise.all(again) });
  }

  async function compact() {
    toast('Summarising earlier messages…');
    await conversation.command('compact');
    toast('The chat is compacted.');
  }

  const reset = () =>
    confirm(
      'Reset this chat?',
      'Its messages leave the page and the model starts afresh. Its files stay.',
      'Reset',
      () => conversation.command('reset'),
    );

  /** @param {string} id @param {string} text */
  function runTool(id, text) {
    // The form is of this box's tools.
    conversation.agent = '';
    return send({ id, text, files: [] });
  }

  const tool = async () => (await import('./tool-form.js')).pickTool(runTool);
  const view = new ThreadView(signal, redo);
  const composer = new Composer(session, { send, tool, stop: () => conversation.command('stop') });
  const picker = agentPicker(conversation, (name) => composer.address(name));
  const welcome = greeting((text) => composer.say(text));
  const announcer = h('div', { class: 'unseen', 'aria-live': 'polite' });
  const more = iconButton('more', 'Chat actions', (anchor) => {
    if (conversation.row)
      menu(anchor, [['compact', 'Compact', compact], ['redo', 'Reset', reset], ...threadActions(conversation.row)]);
  });

  function foot() {
    const { turns, question, error, reason } = transcript;
    const last = turns.at(-1);
    if (conversation.running && transcript.retrying)
      return h('small', { role: 'status' }, 'The model did not answer. Trying again…');
    if (conversation.running) return h('span', { class: 'pulse', role: 'img', 'aria-label': 'Working' });
    if (question) return questionCard(question, (fields) => conversation.answer(fields).then(() => composer.focus()));
    if (!last) return welcome;
    // After a failed compaction the turn is whole, and trying it again would run its tools again.
    if (error)
      return notice('bad', sentence(error), last.cut && button('Try again', () => redo(last, 'regenerate', last.text)));
    return (
      ['stopped', 'drained'].includes(reason) &&
      h('small', 'note', reason === 'stopped' ? 'Stopped.' : 'The box shut down before this was finished.')
    );
  }

  let [footShows, wasRunning] = ['', false];
  function draw() {
    frame = 0;
    if (signal.aborted) return;
    const { turns, question, error, reason } = transcript;
    const { running, row } = conversation;
    const last = turns.at(-1);
    title(row?.title ?? (session ? '' : 'New chat'));
    more.hidden = !row;
    body.classList.toggle('running', running);
    body.classList.toggle('asking', Boolean(question));
    body.classList.toggle('failed', Boolean(error && last?.cut));
    view.show(turns);
    composer.update(conversation);
    picker.update();
    const shows = JSON.stringify([running, transcript.retrying, question, error, reason, last?.at, Boolean(row)]);
    if (shows !== footShows) fill(view.foot, (!session || row) && foot());
    if (wasRunning && !running && last)
      announcer.textContent = question ? `Waiting for you: ${question.question}` : replyText(last).slice(0, 2000);
    [footShows, wasRunning] = [shows, running];
  }

  fill(
    actions,
    iconButton('chat', 'New chat', () => go('#/chat'), 'narrow'),
    more,
  );
  composer.extras.append(picker.element);
  composer.element.prepend(view.jump);
  fill(body, view.element, composer.element, announcer);
  acceptDrops(body, (files) => composer.attach(files));
  more.hidden = true;
  if (session) {
    view.element.ariaBusy = 'true';
    await conversation.sync();
  }
  draw();
  await drawn();
  view.element.ariaBusy = null;
  composer.focus();
  if (argument !== 'tool') return;
  history.replaceState(null, '', '#/chat');
  await tool();
}
