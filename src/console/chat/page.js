// The chat page: a conversation, its view and its composer.

import { agentName, me, Refusal, request } from '../app/api.js';
import { acceptDrops, button, fill, h, iconButton, keyedList, notice } from '../app/dom.js';
import { rescueDraft } from '../app/draft.js';
import { explain, sentence } from '../app/format.js';
import { confirm, menu, toast } from '../app/overlays.js';
import { avatar, go } from '../app/shell.js';
import { store } from '../app/store.js';
import { threadActions } from '../app/threads.js';
import { agentPicker } from './agents.js';
import { Composer } from './composer.js';
import { Conversation } from './conversation.js';
import { drawn } from './markdown.js';
import { describeTool, questionCard, tools } from './question.js';
import { COMPACTED } from './transcript.js';
import { keyOf, replyText } from './turn.js';
import { ThreadView } from './view.js';

const VIEWER =
  'You are a viewer. You can chat and use the tools that only read, but cannot change or approve anything.';

/** A wait for the model that is longer than this is explained. */
const PATIENCE_MS = 5000;

const pulse = () => h('span', { class: 'pulse', role: 'img', 'aria-label': 'Working' });

/** @param {import('./transcript.js').Part} part */
const isOver = (part) => (part.kind === 'tool' ? part.state !== 'running' : part.kind === 'file' || part.done);

function waiting() {
  const note = h('small', { class: 'note', role: 'status' });
  const text = 'Waiting for the model. One on a small computer can take minutes to begin.';
  setTimeout(() => (note.textContent = text), PATIENCE_MS);
  return h('div', 'awaiting-model', pulse(), note);
}

/** @param {(prompt: string) => unknown} say */
function greeting(say) {
  const { description, prompts = [], model } = me.card;
  const fix = me.role === 'owner' && h('a', { href: '#/settings/model' }, 'Set one up');
  return h(
    'div',
    'greeting',
    avatar(),
    h('h2', '', agentName()),
    h('p', '', description ?? 'What shall we do?'),
    me.role === 'viewer' && notice('info', VIEWER),
    model
      ? h('div', 'suggestions choices', ...prompts.map((text) => button(text, () => say(text))))
      : notice('info', 'There is no model yet, but you can run tools by hand. ', fix),
  );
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
    if (prompt.text.trim() === '/compact') return compact();
    await conversation.send(prompt, progress);
    if (signal.aborted) return;
    history.replaceState(null, '', `#/chat/${conversation.session}`);
    view.toEnd();
  }

  /** @type {import('./turn.js').Editing['redo']} */
  async function redo({ id, files }, replaces, text, revision = transcript.revision) {
    const again = files.map(async ({ url, title }) => new File([await (await request('GET', url)).blob()], title));
    await send({ id, text, replaces, revision, files: await Promise.all(again) });
  }

  const summaries = () =>
    transcript.turns.flatMap(({ parts }) => parts).filter((part) => part.kind === 'note' && part.text === COMPACTED)
      .length;

  async function compact(revision = transcript.revision) {
    if (!transcript.turns.length) return toast('There was nothing to compact.');
    const before = summaries();
    await conversation.command('compact', revision);
    if (transcript.reason === 'stopped') toast('Compacting was stopped.');
    else toast(summaries() > before ? 'The chat is compacted.' : 'There was nothing to compact.');
  }

  /** @param {number} revision */
  const reset = (revision) =>
    confirm(
      'Reset this chat?',
      'Its messages leave the page and the model starts afresh. Its files stay.',
      'Reset',
      () => conversation.command('reset', revision),
    );

  /** @param {string} id @param {string} text */
  function runTool(id, text) {
    if (conversation.running) return Promise.reject(new Refusal(409, 'this chat is running a turn'));
    // The form is of this box's tools.
    conversation.agent = '';
    return send({ id, text, files: [] });
  }

  const tool = async () => (await import('./tool-form.js')).pickTool(runTool);
  /** @type {import('./turn.js').Editing} */
  const editing = { redo, revision: () => transcript.revision, open: new Map() };
  const view = new ThreadView(signal, editing);
  const composer = new Composer(session, { send, tool, stop: () => conversation.stop() });
  const picker = agentPicker(conversation, (name) => composer.address(name));
  const announcer = h('div', { class: 'unseen', 'aria-live': 'polite' });
  const standing = h('div');
  const [showFoot, showStanding] = [keyedList(view.foot), keyedList(standing)];
  const more = iconButton('more', 'Chat actions', (anchor) => {
    const { revision } = transcript;
    if (!conversation.row) return;
    menu(anchor, [
      ['compact', 'Compact', () => compact(revision)],
      ['redo', 'Reset', () => reset(revision)],
      // A running turn is on the page, but counts in the transcript's revision only from its end.
      ...threadActions({ ...conversation.row, revision: conversation.running ? conversation.row.revision : revision }),
    ]);
  });

  /** What stands after the last turn, under a key that changes when it does. @returns {[string, () => Element] | undefined} */
  function foot() {
    const { turns, question, error, reason, compaction } = transcript;
    const { running, stopping, row, state } = conversation;
    const last = turns.at(-1);
    /** @param {string} text @returns {[string, () => Element]} */
    const status = (text) => [text, () => h('small', { class: 'note', role: 'status' }, text)];
    if (session && !row)
      return state.error ? [explain(state.error), () => notice('bad', explain(state.error))] : undefined;
    if (running && stopping) return status('Stopping. A command’s cleanup runs to its end first.');
    if (running && conversation.compacting) return status('Summarising earlier messages…');
    if (running && transcript.retrying) return status('The model did not answer. Trying again…');
    if (running && last && !conversation.agent && last.parts.every(isOver)) return ['waiting', waiting];
    if (running) return ['working', pulse];
    if (question) {
      /** @param {object} fields */
      const answer = (fields) => conversation.answer(question, fields).then(() => composer.focus());
      return [JSON.stringify([question, describeTool(question.tool)]), () => questionCard(question, answer)];
    }
    if (!last) return [JSON.stringify(me.card), () => greeting((text) => composer.say(text))];
    // After a failed compaction the turn is whole, and trying it again would run its tools again.
    const retry = () => !compaction && last.cut && button('Try again', () => redo(last, 'regenerate', last.text));
    if (error) return [`${transcript.revision} ${error}`, () => notice('bad', sentence(error), retry())];
    return compaction && reason === 'stopped' ? status('Compacting was stopped.') : undefined;
  }

  /** @returns {[string, () => Element][]} */
  function always() {
    const tools = conversation.row?.always ?? [];
    const text = `Runs here without asking: ${tools.join(', ')}`;
    const withdraw = () => button('Ask again', () => conversation.withdrawAlways(), 'quiet');
    return tools.length ? [[text, () => h('div', 'always', h('small', '', text), withdraw())]] : [];
  }

  /** An edit whose message another device has replaced goes on as a draft. */
  function rescueEdits() {
    for (const [key, { text }] of editing.open) {
      if (transcript.turns.some((turn) => keyOf(turn) === key)) continue;
      editing.open.delete(key);
      if (transcript.turns.at(-1)?.text === text.value) continue;
      composer.write(text.value);
      toast('The message that you were editing was replaced. Your text is in the message field.');
    }
  }

  function showGone() {
    editing.open.forEach(({ text }) => composer.write(text.value));
    editing.open.clear();
    if (rescueDraft(conversation.session)) toast('What you had written is kept under New chat.');
    title('No such chat');
    more.hidden = true;
    const start = button('Start a new one', () => go('#/chat'));
    fill(body, notice('info', 'There is no such chat; it may have been deleted.', start));
  }

  let wasRunning = false;
  function draw() {
    frame = 0;
    if (signal.aborted) return;
    const { turns, question, error, compaction } = transcript;
    const { running, row, gone } = conversation;
    const last = turns.at(-1);
    // A program may make a thread of the same id again.
    if (gone === view.element.isConnected) return gone ? showGone() : go(location.hash);
    if (gone) return;
    title(row?.title ?? (session ? '' : 'New chat'));
    more.hidden = !row;
    rescueEdits();
    view.show(turns, { running, asking: Boolean(question), failed: Boolean(error && last?.cut && !compaction) });
    composer.update(conversation);
    picker.update();
    showStanding(always());
    if (showFoot([foot()].filter((entry) => entry !== undefined)) && composer.isIdle)
      view.foot.querySelector('input')?.focus();
    if (wasRunning && !running && last)
      announcer.textContent = question ? `Waiting for you: ${question.question}` : replyText(last).slice(0, 2000);
    wasRunning = running;
  }

  fill(
    actions,
    iconButton('chat', 'New chat', () => go('#/chat'), 'narrow'),
    more,
  );
  composer.extras.append(picker.element);
  composer.element.prepend(view.jump, standing);
  fill(body, view.element, composer.element, announcer);
  acceptDrops(body, (files) => composer.attach(files));
  store.account.subscribe(draw, signal);
  tools.subscribe(draw, signal);
  more.hidden = true;
  if (session) {
    view.element.ariaBusy = 'true';
    await conversation.state.refresh();
  }
  draw();
  await drawn();
  view.element.ariaBusy = null;
  composer.focus();
  if (argument !== 'tool' || signal.aborted) return;
  history.replaceState(null, '', '#/chat');
  await tool();
}
