// Runs any tool with no model: a form from its schema makes the prompt `/NAME {json}`.

import { api } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { parsed } from '../app/format.js';
import { field, form, input, select } from '../app/forms.js';
import { dialog } from '../app/overlays.js';

/** @typedef {{name: string, description: string, gated: boolean, schema: {properties?: Record<string, any>, required?: string[]}}} Tool */

/** @param {Tool} tool */
const summary = ({ description }) => description.replace(/\s*Tags: .*$/, '');

/** A control, and how to read what it holds. @param {string} name @param {any} schema @returns {[HTMLElement, (text: string) => unknown]} */
function control(name, schema) {
  const { type, minimum: min, maximum: max } = schema;
  const placeholder = schema.default;
  /** @type {unknown[] | undefined} */
  const choices = schema.enum ?? (type === 'boolean' ? [true, false] : undefined);
  if (choices) {
    const options = choices.map((choice) => [JSON.stringify(choice), String(choice)]);
    return [select(name, [['', placeholder === undefined ? '' : `${placeholder} (default)`], ...options]), JSON.parse];
  }
  if (type === 'integer' || type === 'number') {
    return [input(name, { type: 'number', min, max, placeholder, step: type === 'number' && 'any' }), Number];
  }
  // A form's data has CRLF where Enter was pressed.
  if (type === 'string')
    return [
      h('textarea', { name, rows: 1, placeholder, autocapitalize: 'none' }),
      (text) => text.replaceAll('\r\n', '\n'),
    ];
  /** @param {string} text */
  const read = (text) => {
    if (parsed(text) === undefined) throw new Error(`“${name}” is not valid JSON`);
    return parsed(text);
  };
  return [h('textarea', { name, class: 'mono', placeholder: `JSON ${type ?? ''}` }), read];
}

/** @param {Tool} tool @param {(text: string) => Promise<void>} run @param {() => void} back */
function toolForm(tool, run, back) {
  const { properties = {}, required = [] } = tool.schema;
  const parameters = Object.entries(properties).map(([name, schema]) => {
    const [element, read] = control(name, schema);
    const isRequired = element.toggleAttribute('required', required.includes(name));
    const range = schema.minimum != null && schema.maximum != null && `${schema.minimum} to ${schema.maximum}`;
    return {
      name,
      read,
      field: field(
        isRequired ? name : `${name} (optional)`,
        element,
        [schema.description, range].filter(Boolean).join(' · '),
      ),
    };
  });
  /** @param {Record<string, string>} values */
  const submit = (values) => {
    const given = parameters
      .filter(({ name }) => values[name] !== '')
      .map(({ name, read }) => [name, read(values[name])]);
    return run(`/${tool.name} ${given.length ? JSON.stringify(Object.fromEntries(given)) : ''}`);
  };
  const gate = tool.gated && notice('info', 'You will see the exact command, to approve it before it runs.');
  const head = h('div', '', h('b', 'mono', tool.name), h('p', 'muted', summary(tool)));
  return form([head, ...parameters.map((parameter) => parameter.field), gate], 'Run', submit, button('Back', back));
}

/** @param {(id: string, text: string) => Promise<void>} send */
export async function pickTool(send) {
  /** @type {Tool[]} */
  const tools = (await api('GET', '/api/tools')).tools.filter(
    (/** @type {Tool} */ { name }) => !name.startsWith('ask_human'),
  );
  const filter = input('filter', {
    type: 'search',
    placeholder: 'Find a tool',
    'aria-label': 'Find a tool',
    oninput: list,
  });
  const [content, choices] = [h('div', 'stack'), h('div', 'tools')];
  /** The same call keeps its id, so that trying again after a lost answer runs it once. */
  let sent = { id: '', text: '' };

  /** @param {string} text */
  async function run(text) {
    if (sent.text !== text) sent = { id: crypto.randomUUID(), text };
    await send(sent.id, text);
    element.close();
  }

  /** @param {Tool} tool */
  function open(tool) {
    fill(content, toolForm(tool, run, back));
    /** @type {HTMLElement} */ (content.querySelector('[name], .primary')).focus();
  }

  function list() {
    const found = tools.filter((tool) =>
      `${tool.name} ${tool.description}`.toLowerCase().includes(filter.value.trim().toLowerCase()),
    );
    const rows = found.map((tool) => {
      const name = h('b', 'mono', tool.name, tool.gated && h('span', 'badge', 'needs approval'));
      return h('button', { class: 'row', onclick: () => open(tool) }, name, h('small', 'clip', summary(tool)));
    });
    fill(choices, ...rows, !rows.length && h('small', '', 'No tool was found.'));
  }

  function back() {
    fill(content, filter, choices);
    filter.focus();
  }

  list();
  back();
  const element = dialog('Run a tool', content);
}
