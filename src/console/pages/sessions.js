// The account's API sessions, and one of them as it runs. A program writes to them; this page only watches.

import { button, fill, h, iconButton, notice } from '../app/dom.js';
import { explain, moment, sentence, unmask } from '../app/format.js';
import { menu } from '../app/overlays.js';
import { item, items, panel, showPanels } from '../app/panel.js';
import { anyThread, latestThreads } from '../app/store.js';
import { exportActions } from '../app/threads.js';
import { Conversation } from '../chat/conversation.js';
import { ThreadView } from '../chat/view.js';

/** @import { Page } from '../app/shell.js' */

/** @param {Page} page @param {string} session */
async function watch({ body, actions, title, signal }, session) {
  let frame = 0;
  const conversation = new Conversation(session, signal, () => (frame ||= requestAnimationFrame(draw)));
  const view = new ThreadView(signal);
  const stop = button('Stop', () => conversation.stop());
  const state = h('small', { class: 'note', role: 'status' });
  const outcome = h('div');
  function draw() {
    frame = 0;
    const {
      row,
      running,
      transcript: { turns, question, error },
    } = conversation;
    title(row?.title || 'API session');
    stop.hidden = !running;
    view.show(conversation.gone ? [] : turns, { running, asking: Boolean(question), failed: false });
    const words = running ? 'Working…' : 'Watching. Only the session’s program writes here.';
    const unread = conversation.gone
      ? 'There is no such session.'
      : !row && conversation.state.error
        ? explain(conversation.state.error)
        : '';
    const problem =
      unread || (running ? '' : question ? `It waits for an answer: ${unmask(question.question)}` : sentence(error));
    if (state.textContent !== words) state.textContent = words;
    if (outcome.textContent !== problem) fill(outcome, problem && notice(question ? 'info' : 'bad', problem));
  }
  await conversation.state.refresh();
  fill(view.foot, outcome, state);
  fill(
    actions,
    stop,
    iconButton('more', 'Session actions', (anchor) => menu(anchor, exportActions(session))),
  );
  fill(body, view.element, h('div', 'composer', view.jump));
  draw();
}

/** @param {Page} page @param {string} session Empty for the list. */
export async function showSessions(page, session) {
  if (session) return watch(page, encodeURIComponent(session));
  page.title('API sessions');
  let pages = 1;
  /** @type {import('../app/panel.js').Panels} */
  async function panels(again) {
    const { sessions, cursor } = await latestThreads({ kind: 'api' }, pages);
    const rows = sessions.map(({ id, title, thread_id: name, updated, running }) => {
      const link = h('a', { class: 'clip', href: `#/sessions/${id}` }, title || 'No message yet');
      return item(link, `${moment(updated)} · ${name}`, running && h('span', 'badge', 'running'));
    });
    const more = cursor && button('Show more', () => (pages++, again()), 'quiet');
    const about = 'Programs made these with your tokens. Open one to watch it.';
    return [panel(['Latest first', about], items(rows, 'There are none.'), more)];
  }
  await showPanels(page, panels, anyThread('a-'));
}
