// What the agent is: its model, its instructions and its built-in tools.

import { api } from '../app/api.js';
import { button, h } from '../app/dom.js';
import { checkbox, form } from '../app/forms.js';
import { confirm, toast } from '../app/overlays.js';
import { panel } from '../app/panel.js';
import { LOCKED, modelForm } from './model.js';

/** @import { Settings } from './model.js' */
/** @import { Panels } from '../app/panel.js' */

/** @type {Record<string, string>} */
const BUILTINS = {
  box_status: 'Read the box’s temperature, memory and disk.',
  list_files: 'List a chat’s files.',
  read_file: 'Read them.',
  write_file: 'Write them.',
  attach: 'Share one with the user.',
  shell: 'Run shell commands, in a sandbox.',
  lab: 'Read watches; and, with approval, set up watches and jobs.',
};

const saved = () => toast('Saved. The next turn uses it.');

/** @param {object} change */
const save = (change) => api('PATCH', '/api/settings', change).then(saved);

/** @type {Panels} */
export async function modelPanels(again) {
  /** @type {Settings} */
  const settings = await api('GET', '/api/settings');
  const forget = () =>
    confirm('Remove the key?', 'A model that needs it will stop answering.', 'Remove', () =>
      save({ llm: { key: null } }).then(again),
    );
  const remove =
    settings.llm.has_key && !settings.locked.includes('llm.key') ? [button('Remove key', forget, 'quiet')] : [];
  return [
    panel(
      ['Model', 'Test makes one real tool call, and stores nothing.'],
      modelForm(settings, () => again().then(saved), ...remove),
    ),
  ];
}

/** @type {Panels} */
export async function agentPanels() {
  /** @type {Settings} */
  const seen = await api('GET', '/api/settings');
  const { system_prompt: prompt, builtins, available_builtins: available, locked } = seen;
  /** Says so once if another owner has changed it meanwhile. @param {'system_prompt' | 'builtins'} key @param {unknown} value */
  async function replace(key, value) {
    const [was, now] = [String(seen[key]), (await api('GET', '/api/settings'))[key]];
    seen[key] = now;
    if (String(now) !== was)
      throw new Error(`nothing was saved: someone has changed this to “${now}”. Press Save again to replace that`);
    seen[key] = (await api('PATCH', '/api/settings', { [key]: value }))[key];
    saved();
  }
  /** @param {string} key @param {HTMLElement[]} fields @param {import('../app/forms.js').Submit} submit */
  const setting = (key, fields, submit) =>
    locked.includes(key)
      ? h('fieldset', { class: 'stack', disabled: true }, ...fields, h('small', '', LOCKED))
      : form(fields, 'Save', submit);
  const text = h('textarea', { rows: 8, 'aria-label': 'System prompt' }, prompt);
  const boxes = available.map((value) =>
    checkbox(h('span', '', h('b', 'mono', value), h('small', '', BUILTINS[value])), {
      name: 'tool',
      value,
      checked: builtins.includes(value),
    }),
  );
  return [
    panel(
      ['System prompt', 'What the model is told before every chat: where it is, and what to be careful with.'],
      setting('system_prompt', [text], () => replace('system_prompt', text.value)),
    ),
    panel(
      ['Built-in tools', 'Your own are under Commands.'],
      setting('harness.builtins', boxes, (_, data) => replace('builtins', data.getAll('tool'))),
    ),
  ];
}
