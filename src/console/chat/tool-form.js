// Runs any tool with no model. A form from its schema makes the prompt `/NAME {json}`, or a run of its own when the chat cannot take one.

import { api, me, statusOf, upload } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { inline, parsed } from '../app/format.js';
import { field, form, input, select } from '../app/forms.js';
import { dialog } from '../app/overlays.js';
import { describeTool, loadTools, tools as known } from './question.js';
import { showRun } from './run-dialog.js';

/** @import { Tool } from '../app/store.js' */

/** The chat has a turn, the box has no room for one, or its disk is full. */
const NO_TURN = [409, 503, 507];

/** A number field's text as JSON, digit for digit: a double would round a long serial number. @param {string} text */
const numberJson = (text) => text.replace(/^(-?)0*(?=\d)/, '$1').replace(/^(-?)\./, (_, sign) => `${sign}0.`);

/** @param {any} schema */
function textControl({ pattern, default: placeholder }) {
  const area = h('textarea', { rows: 1, placeholder, autocapitalize: 'none', enterkeyhint: 'go' });
  area.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    area.form?.requestSubmit();
  });
  area.addEventListener('input', () => {
    // The box has the last word on a pattern that this browser cannot read.
    const fits = !pattern || !area.value || (compiled(pattern)?.test(area.value) ?? true);
    area.setCustomValidity(fits ? '' : 'This is not in the form that the tool takes.');
  });
  return area;
}

/** @param {string} pattern */
function compiled(pattern) {
  try {
    return new RegExp(pattern, 'u');
  } catch {
    return undefined;
  }
}

/** A control, and how its text becomes JSON. It has no name, which could hide a property of its form. @param {string} name @param {any} schema @returns {[HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement, (text: string) => string]} */
function control(name, schema) {
  const { type } = schema;
  const [min, max, placeholder] = [schema.minimum, schema.maximum, schema.default].map(inline);
  /** @type {unknown[] | undefined} */
  const choices = schema.enum ?? (type === 'boolean' ? [true, false] : undefined);
  if (choices) {
    const options = choices.map((choice) => [JSON.stringify(choice), inline(choice)]);
    return [select('', [['', placeholder === undefined ? '' : `${placeholder} (default)`], ...options]), String];
  }
  if (type === 'integer' || type === 'number') {
    return [input('', { type: 'number', min, max, placeholder, step: type === 'number' && 'any' }), numberJson];
  }
  if (type === 'string') return [textControl(schema), JSON.stringify];
  /** @param {string} text */
  const checked = (text) => {
    if (parsed(text) === undefined) throw new Error(`“${name}” is not valid JSON`);
    return text.trim();
  };
  return [h('textarea', { class: 'mono', placeholder: `JSON ${type ?? ''}` }), checked];
}

/** @param {Tool} tool @param {(json: string) => Promise<void>} run @param {() => void} back */
function toolForm(tool, run, back) {
  const { properties = {}, required = [] } = tool.schema;
  const parameters = Object.entries(properties).map(([name, schema]) => {
    const [element, toJson] = control(name, schema);
    const isRequired = element.toggleAttribute('required', required.includes(name));
    const range =
      schema.minimum != null && schema.maximum != null && `${inline(schema.minimum)} to ${inline(schema.maximum)}`;
    const hint = [schema.description, range].filter(Boolean).join(' · ');
    return {
      field: field(isRequired ? name : `${name} (optional)`, element, hint),
      json: () => (element.value === '' ? [] : `${JSON.stringify(name)}:${toJson(element.value)}`),
    };
  });
  const submit = () => run(`{${parameters.flatMap(({ json }) => json()).join()}}`);
  const gate = tool.gated && notice('info', 'You will see the exact command, to approve it before it runs.');
  const head = h('div', '', h('b', 'mono', tool.name), h('p', 'muted', describeTool(tool.name)));
  return form([head, ...parameters.map((parameter) => parameter.field), gate], 'Run', submit, button('Back', back));
}

/** @param {(id: string, text: string) => Promise<void>} send */
export async function pickTool(send) {
  await loadTools();
  if (!known.value) throw known.error;
  const tools = known.value.filter(({ name }) => !name.startsWith('ask_human'));
  const filter = input('filter', {
    type: 'search',
    placeholder: 'Find a tool',
    'aria-label': 'Find a tool',
    oninput: list,
  });
  const [content, choices] = [h('div', 'stack'), h('div', 'tools')];
  /** The same call keeps its id and its way, so that trying again after a lost answer runs it once. */
  let sent = { id: '', text: '', way: '' };

  /** @param {Tool} tool @param {string} json */
  async function run({ name }, json) {
    const text = json === '{}' ? `/${name}` : `/${name} ${json}`;
    if (sent.text !== text) sent = { id: crypto.randomUUID(), text, way: '' };
    const call = new Blob([`{"tool":${JSON.stringify(name)},"arguments":${json}}`], { type: 'application/json' });
    // So that a mistake is shown here, while the form still holds it.
    await api('POST', '/api/tools/check', call);
    if (sent.way !== 'run') {
      await send(sent.id, text).catch((error) => {
        if (statusOf(error) === 0) sent.way = 'chat';
        if (sent.way === 'chat' || !NO_TURN.includes(statusOf(error) ?? 0)) throw error;
        sent.way = 'run';
      });
    }
    const headers = { 'idempotency-key': sent.id };
    const alone = sent.way === 'run' && (await upload('POST', '/api/runs?wait=false', call, { headers }));
    const started = alone && (await alone.json());
    element.close();
    if (started) showRun(started);
  }

  /** @param {Tool} tool */
  function open(tool) {
    fill(
      content,
      toolForm(tool, (json) => run(tool, json), back),
    );
    /** @type {HTMLElement} */ (content.querySelector('input, select, textarea, .primary')).focus();
  }

  function list() {
    const found = tools.filter((tool) =>
      `${tool.name} ${tool.description}`.toLowerCase().includes(filter.value.trim().toLowerCase()),
    );
    const rows = found.map((tool) => {
      const name = h('b', 'mono', tool.name, tool.gated && h('span', 'badge', 'needs approval'));
      return h(
        'button',
        { class: 'row', onclick: () => open(tool) },
        name,
        h('small', 'clip', describeTool(tool.name)),
      );
    });
    fill(choices, ...rows, !rows.length && h('small', '', 'No tool was found.'));
  }

  function back() {
    const limit =
      me.role === 'viewer' && h('small', '', 'A viewer may run only these: they read, and need no approval.');
    fill(content, filter, limit, choices);
    filter.focus();
  }

  list();
  back();
  const element = dialog('Run a tool', content);
}
