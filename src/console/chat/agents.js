// Who the next message goes to: this box's agent, or one of its sub-agents.

import { agentName, me } from '../app/api.js';
import { h } from '../app/dom.js';

/** @param {import('./conversation.js').Conversation} conversation @param {(name: string) => void} chosen */
export function agentPicker(conversation, chosen) {
  const options = me.agents.map(({ name, description }) =>
    h('option', { value: name }, description ? `${name}: ${description}` : name),
  );
  const element = h('select', { 'aria-label': 'Agent' }, h('option', { value: '' }, agentName()), ...options);
  element.addEventListener('change', () => ((conversation.agent = element.value), update()));
  function update() {
    const name = conversation.agent ?? conversation.row?.agent ?? '';
    // The thread's agent may have left the configuration, and there must be a way back from it.
    if (![...element.options].some(({ value }) => value === name)) element.append(h('option', { value: name }, name));
    if (element.value !== name) element.value = name;
    element.hidden = element.length === 1;
    chosen(name || agentName());
  }
  update();
  return { element, update };
}
