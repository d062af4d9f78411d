// The card of a question or an approval that waits for the user.

import { me } from '../app/api.js';
import { button, fill, h, icon } from '../app/dom.js';
import { unmask } from '../app/format.js';
import { field, form, input } from '../app/forms.js';
import { anyOf, read, Resource } from '../app/store.js';

/** @import { Tool } from '../app/store.js' */
/** @import { Question } from './transcript.js' */

let areToolsWanted = false;
/** An application may have hundreds, so they are read only once one is to be shown. @type {Resource<Tool[] | undefined>} */
export const tools = new Resource(
  async () => (areToolsWanted ? (await read('/api/tools')).tools : undefined),
  anyOf('me', 'settings'),
);

export const loadTools = () => ((areToolsWanted = true), tools.refresh());

/** The tools that ask with a sentence in place of a command. @type {Map<string | undefined, string>} */
const PLANS = new Map([
  ['watch_set', 'Set up this watch?'],
  ['job_set', 'Schedule this job?'],
  ['lab_remove', 'Remove this?'],
]);

/** What a tool does, without the tags that the model is told. @param {string | undefined} name */
export function describeTool(name) {
  if (name && !areToolsWanted) loadTools();
  return tools.value?.find((tool) => tool.name === name)?.description.replace(/\s*Tags: .*$/, '') ?? '';
}

/** @param {Question} asked @param {(fields: object) => Promise<void>} answer */
export function questionCard({ kind, question, options = [], default: suggested, name = '', tool, tag }, answer) {
  /** @param {string} label @param {object} fields */
  const choice = (label, fields, style = '') => button(label, () => answer(fields), style);
  const element = h('section', { class: 'question stack', 'aria-label': kind === 'approve' ? 'Approval' : 'Question' });
  if (kind === 'input') {
    fill(element, form([field(question, input('value', { value: suggested }))], 'Answer', answer));
  } else if (kind === 'approve') {
    const needsTwo = tag === 'ai:two_person';
    const plan = PLANS.get(tool);
    // It asks only for the lab folder, where no approval covers other text.
    const isShared = tool === 'write_file' && tag === 'ai:confirm';
    const about = isShared ? 'Change a file in the lab folder, which everyone shares.' : describeTool(tool);
    const choices = h(
      'div',
      'buttons choices',
      choice('Deny', { approval: 'no' }),
      !needsTwo && !plan && !isShared && choice('Always', { approval: 'always' }),
      choice('Approve', { approval: 'once' }, 'primary'),
    );
    const hint = h(
      'small',
      '',
      needsTwo
        ? 'A second member must approve it too, in their own console.'
        : '“Always” lets this tool run unasked in this chat, with any arguments.',
    );
    fill(
      element,
      h('h2', '', icon('shield'), plan ?? 'Run this command?'),
      !plan && h('p', '', h('b', 'mono', unmask(name)), about && h('small', 'about', about)),
      h(plan ? 'p' : 'pre', { dir: 'ltr' }, unmask(question)),
      ...(me.role === 'viewer' ? ['A viewer cannot approve it.'] : [!plan && !isShared && hint, choices]),
    );
  } else {
    const choices =
      kind === 'confirm'
        ? h('div', 'buttons choices', choice('No', { confirmed: false }), choice('Yes', { confirmed: true }, 'primary'))
        : h('div', 'stack choices', ...options.map((option, index) => choice(option, { index })));
    fill(element, h('h2', { dir: 'auto' }, question), choices);
  }
  return element;
}
