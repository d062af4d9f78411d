// The forms that define a watch, a job and a channel. Keys that a form has no field for are kept.

import { api } from '../app/api.js';
import { button, h, notice } from '../app/dom.js';
import { explain, sentence } from '../app/format.js';
import { field, select } from '../app/forms.js';
import { ask } from '../app/overlays.js';
import { figure, pathOf } from './data.js';
import { channelField, choices, given, NAME_HINT, nameInput, preview, save, textFields, toolField } from './fields.js';

/** @import { Child } from '../app/dom.js' */
/** @import { Tool } from '../app/store.js' */
/** @import { Channel, Job, Watch } from './data.js' */

/** For a preview before the name is typed. */
const UNNAMED = 'unnamed_';

/** @param {Child[]} fields */
const beside = (...fields) => h('div', 'beside', ...fields);

/** @param {boolean} open @param {Child[]} fields */
const more = (open, ...fields) =>
  h('details', { class: 'extra', open }, h('summary', '', 'More'), h('div', 'stack', ...fields));

/** @param {any} rule @param {Tool[]} tools @param {Channel[]} channels */
function ruleFields(rule, tools, channels) {
  const side = select(
    '',
    [
      ['above', 'Above'],
      ['below', 'Below'],
    ],
    rule.below == null ? 'above' : 'below',
  );
  const text = textFields({ ...rule, limit: rule.above ?? rule.below, after: rule.escalate?.after });
  const escalation = channelField('Escalate to (with none ticked, every channel)', channels, rule.escalate?.notify);
  const action = toolField('Also run, without asking', tools, rule.run ?? {}, 'Nothing');
  /** @type {HTMLElement} */
  const element = h(
    'fieldset',
    { class: 'rule stack', 'aria-label': 'Alarm' },
    beside(
      field('Alarm when', side),
      text.field('limit', 'Limit', '', { required: true }),
      text.field('for', 'For', '', { placeholder: 'such as 5m' }),
    ),
    more(
      Boolean(rule.run || rule.escalate),
      beside(
        text.field('clear', 'Ends at', '', { placeholder: 'the limit' }),
        text.field('repeat', 'Repeat every', '', { placeholder: '30m' }),
        text.field('after', 'Escalate after', '', { placeholder: 'never' }),
      ),
      escalation.element,
      action.element,
    ),
    button('Remove this alarm', () => element.remove(), 'quiet'),
  );
  function value() {
    const [{ limit, after, ...rest }, run] = [text.values(), action.values()];
    const escalate = after && given({ after, notify: escalation.value() });
    return given({
      ...rule,
      above: null,
      below: null,
      [side.value]: limit,
      ...rest,
      escalate,
      run: run.tool && { ...rule.run, ...run },
    });
  }
  return { element, value };
}

/** @param {Watch} [earlier] */
export async function editWatch(earlier) {
  const [tools, channels] = await choices();
  const readers = tools.filter((tool) => tool.read_only && !tool.gated);
  const definition = earlier?.definition ?? { every: '10s', tool: readers[0]?.name };
  const [name, text, trial, list] = [
    nameInput(earlier),
    textFields(definition),
    h('div', { role: 'status' }),
    h('div', 'stack'),
  ];
  const call = toolField(
    'Read with',
    readers,
    definition,
    definition.point ? `The point ${definition.point}` : 'Nothing: readings are pushed',
  );
  const notify = channelField('Notify (with none ticked, every channel)', channels, definition.notify);
  const picking = textFields(definition);
  const polling = h(
    'div',
    'stack',
    more(
      Boolean(definition.pattern || definition.pointer),
      picking.field('pattern', 'Pattern', 'If the tool prints several numbers: a regular expression, such as T=(\\S+)'),
      picking.field('pointer', 'JSON pointer', 'If it prints JSON, such as /temperature/value'),
    ),
    trial,
    text.field('every', 'Every', 'Such as 10s or 5m.'),
  );
  const source = h('div', 'stack', call.element, polling);
  const showPolling = () => (polling.hidden = !call.choice.value && !definition.point);
  call.choice.addEventListener('input', showPolling);
  showPolling();
  /** @type {ReturnType<typeof ruleFields>[]} */
  const rules = [];
  /** @param {object} rule */
  function addRule(rule) {
    rules.push(ruleFields(rule, tools, channels));
    list.append(rules[rules.length - 1].element);
  }
  (definition.alarms ?? []).forEach(addRule);
  const reading = () => ({ point: call.choice.value ? null : definition.point, ...call.values(), ...picking.values() });
  const fields = [
    beside(field('Name', name, NAME_HINT), text.field('label', 'Label', 'What people call it.')),
    source,
    text.field('unit', 'Unit'),
    list,
    button('Add an alarm', () => addRule({})),
    notify.element,
    more(
      Boolean(definition.stale_after || definition.keep),
      text.field(
        'stale_after',
        'Stale after',
        'Silence for this long is an alarm. If empty: three intervals, or never for pushed readings.',
      ),
      text.field('keep', 'Keep readings for', 'Such as 90d. Older ones are deleted. If empty: for ever.'),
    ),
  ];
  ask(earlier ? `Edit ${earlier.label}` : 'Add a watch', fields, 'Save', () => {
    const alarms = rules.filter(({ element }) => element.isConnected).map(({ value }) => value());
    return save(
      'watches',
      name.value,
      given({ ...definition, ...text.values(), ...reading(), notify: notify.value(), alarms }),
      earlier,
    );
  });
  preview(source, trial, async () => {
    if (polling.hidden) return null;
    const tried = api(
      'POST',
      `${pathOf('watches', earlier?.name ?? UNNAMED)}/trial`,
      given({ ...reading(), every: '10s' }),
    );
    const { value, error, output } = await tried.catch((cause) => ({ error: explain(cause) }));
    return error
      ? notice('warn', sentence(error))
      : notice('good', 'It reads ', h('b', '', figure(value, 15)), ` from “${output}”`);
  });
}

/** Shows only the one of `parts` that is chosen. @param {string} label @param {[key: string, label: string, part: HTMLElement][]} parts @param {any} definition */
function oneOf(label, parts, definition) {
  const choice = select(
    '',
    parts.map(([key, text]) => [key, text]),
    parts.find(([key]) => definition[key])?.[0],
  );
  const groups = parts.map(([, , part]) => h('fieldset', '', part));
  // Disabled, or a required field that is hidden would block the form.
  const show = () => groups.forEach((group, at) => (group.hidden = group.disabled = parts[at][0] !== choice.value));
  choice.addEventListener('input', show);
  show();
  return { element: h('div', 'stack', field(label, choice), ...groups), choice };
}

/** @param {Job} [earlier] */
export async function editJob(earlier) {
  const [[tools, channels], definition] = [await choices(), earlier?.definition ?? {}];
  const [name, text, next] = [nameInput(earlier), textFields(definition), h('div', { role: 'status' })];
  const times = oneOf(
    'When',
    [
      [
        'cron',
        'At set times',
        text.field('cron', 'Times', 'Minute, hour, day, month and weekday: 0 8 * * 1-5 is 08:00 on weekdays.'),
      ],
      ['every', 'At an interval', text.field('every', 'Every', 'Such as 30m or 2h, counted from now.')],
      ['at', 'Once', text.field('at', 'At', 'Such as 2027-01-05T08:00, in the box’s time zone.')],
    ],
    definition,
  );
  const until = text.field('until', 'Until', 'Such as 2027-01-05T08:00. If empty: for ever.');
  const showUntil = () => (until.hidden = times.choice.value === 'at');
  times.choice.addEventListener('input', showUntil);
  showUntil();
  const [call, prompt] = [
    toolField('Tool', tools, definition),
    h('textarea', { rows: 3, required: true }, definition.prompt),
  ];
  call.element.append(h('small', '', 'Saving approves it with these arguments. Nobody is asked when it runs.'));
  const task = oneOf(
    'What',
    [
      ['tool', 'Run a tool', call.element],
      ['prompt', 'Ask the agent', field('Prompt', prompt)],
    ],
    definition,
  );
  const notify = channelField(
    'Send the result to (with none ticked, a prompt’s goes to every channel)',
    channels,
    definition.notify,
  );
  const schedule = h('div', 'stack', times.element, until);
  const fields = [field('Name', name, NAME_HINT), schedule, next, task.element, notify.element];
  ask(earlier ? `Edit ${earlier.name}` : 'Add a job', fields, 'Save', () => {
    const work =
      task.choice.value === 'tool'
        ? { ...call.values(), prompt: null, max_tokens: null }
        : { tool: null, arguments: null, prompt: prompt.value };
    return save(
      'jobs',
      name.value,
      given({ ...definition, ...text.values(), ...work, notify: notify.value() }),
      earlier,
    );
  });
  preview(schedule, next, async () => {
    if (!text.values()[times.choice.value]) return null;
    return api(
      'POST',
      `${pathOf('jobs', earlier?.name ?? UNNAMED)}/preview`,
      given({ ...text.values(), prompt: '.' }),
    ).then(
      ({ schedule, upcoming }) =>
        notice('good', h('b', '', schedule), ...upcoming.map((/** @type {string} */ time) => `\n${time}`)),
      (cause) => notice('warn', explain(cause)),
    );
  });
}

/** @param {Channel} [earlier] */
export function editChannel(earlier) {
  const definition = earlier?.definition ?? {};
  const [name, text] = [nameInput(earlier), textFields({ ...definition, to: [definition.to ?? []].flat().join(', ') })];
  const required = { required: true };
  const mail = h(
    'div',
    'stack',
    text.field('smtp', 'Server', 'Such as smtp://mail.example.org:587', required),
    text.field('from', 'From', '', required),
    text.field('to', 'To', 'Separate addresses with commas.', required),
  );
  const transport = oneOf(
    'Kind',
    [
      [
        'ntfy',
        'ntfy, for phones',
        text.field('ntfy', 'Topic', 'Such as https://ntfy.sh/ and then a name that nobody can guess.', required),
      ],
      ['webhook', 'Webhook', text.field('webhook', 'Address', 'It gets a POST with JSON.', required)],
      ['smtp', 'E-mail', mail],
    ],
    definition,
  );
  const fields = [
    field('Name', name, NAME_HINT),
    transport.element,
    beside(
      text.field('user', 'User', 'If the server wants one.'),
      text.field('secret', 'Secret', 'The name of a token or password in Settings, Secrets.'),
    ),
  ];
  ask(earlier ? `Edit ${earlier.name}` : 'Add a channel', fields, 'Save', () => {
    const values = text.values();
    const to = values.to && values.to.split(/\s*[,;]\s*/).filter(Boolean);
    return save('notify', name.value, given({ ...definition, ...values, to }), earlier);
  });
}
