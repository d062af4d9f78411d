// Who the next message goes to: this box's agent, or one of its sub-agents.

import { agentName, me } from '../app/api.js';
import { h, keyedList } from '../app/dom.js';

/** @param {import('./conversation.js').Conversation} conversation @param {(name: string) => void} chosen */
export function agentPicker(conversation, chosen) {
  const element = h('select', { 'aria-label': 'Agent' });
  const show = keyedList(element);
  element.addEventListener('change', () => ((conversation.agent = element.value), update()));
  function update() {
    const name = conversation.agent ?? conversation.row?.agent ?? '';
    const options = me.agents.map(({ name, description }) => [name, description ? `${name}: ${description}` : name]);
    options.unshift(['', agentName()]);
    // The thread's agent may have left the configuration, and there must be a way back from it.
    if (!options.some(([value]) => value === name)) options.push([name, name]);
    show(options.map(([value, label]) => [`${value} ${label}`, () => h('option', { value }, label)]));
    if (element.value !== name) element.value = name;
    element.hidden = element.length === 1;
    chosen(name || agentName());
  }
  update();
  return { element, update };
}
