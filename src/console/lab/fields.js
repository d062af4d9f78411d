// The parts that the forms for watches, jobs and channels share.

import { api, upload } from '../app/api.js';
import { fill, h } from '../app/dom.js';
import { inline, parsed } from '../app/format.js';
import { checkbox, field, input, select } from '../app/forms.js';
import { read } from '../app/store.js';
import { pathOf } from './data.js';

/** @import { Tool } from '../app/store.js' */
/** @import { Channel, Defined } from './data.js' */

/** These are the agent's own, or need a chat. */
const NOT_UNATTENDED = /^(watch_read|watch_set|job_set|lab_remove|delegate|attach|request_secret|ask_human_.*)$/;

/** @returns {Promise<[Tool[], Channel[]]>} */
export async function choices() {
  const [{ tools }, { channels }] = await Promise.all([read('/api/tools'), read('/api/notify')]);
  return [tools.filter((/** @type {Tool} */ { name }) => !NOT_UNATTENDED.test(name)), channels];
}

/** Without what was left empty. @param {Record<string, unknown>} object */
export const given = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value != null && value !== ''));

/** Text fields for some of a definition's keys. @param {Record<string, any>} definition */
export function textFields(definition) {
  /** @type {Record<string, HTMLInputElement>} */
  const inputs = {};
  return {
    /** @param {string} key @param {string} label @param {string} [hint] @param {Record<string, unknown>} [props] */
    field: (key, label, hint, props) =>
      field(label, (inputs[key] = input('', { value: definition[key], ...props })), hint),
    /** A field that is not on show has no value. */
    values: () =>
      Object.fromEntries(
        Object.entries(inputs).map(([key, it]) => [key, it.closest('[hidden]') ? '' : it.value.trim()]),
      ),
  };
}

/** @param {Defined | undefined} earlier */
export const nameInput = (earlier) =>
  input('', { value: earlier?.name, readonly: Boolean(earlier), required: true, pattern: '[A-Za-z0-9_\\-]{1,64}' });

export const NAME_HINT = 'With no spaces.';

/** A tool, with a field for each of its arguments. @param {string} label @param {Tool[]} tools @param {{tool?: string, arguments?: any}} call @param {string} [none] */
export function toolField(label, tools, call, none) {
  const names = [...new Set([...tools.map(({ name }) => name), ...(call.tool ? [call.tool] : [])])];
  const choice = select('', [...(none ? [['', none]] : []), ...names.map((name) => [name])], call.tool);
  const parameters = h('div', 'stack');
  /** @type {[string, () => unknown][]} */
  let readers = [];
  function draw() {
    const earlier = (choice.value === call.tool && call.arguments) || {};
    const schema = tools.find(({ name }) => name === choice.value)?.schema;
    const properties = schema?.properties ?? Object.fromEntries(Object.keys(earlier).map((name) => [name, {}]));
    readers = [];
    const fields = Object.entries(properties).map(([name, { type, description, enum: options, default: usual }]) => {
      const value = inline(earlier[name]);
      const control = options
        ? select(
            '',
            ['', ...options].map((option) => [inline(option)]),
            value,
          )
        : input('', { value, placeholder: inline(usual) });
      control.required = schema?.required?.includes(name) ?? false;
      readers.push([name, () => (['object', 'array'].includes(type) && parsed(control.value)) || control.value]);
      return field(name, control, description);
    });
    fill(parameters, ...fields);
  }
  choice.addEventListener('change', draw);
  draw();
  const values = () => ({
    tool: choice.value,
    arguments: choice.value ? given(Object.fromEntries(readers.map(([name, value]) => [name, value()]))) : null,
  });
  return { element: h('div', 'stack', field(label, choice), parameters), choice, values };
}

/** With none ticked it gives no list, and the definition's default applies. @param {string} legend @param {Channel[]} channels @param {string | string[] | undefined} chosen */
export function channelField(legend, channels, chosen) {
  const boxes = channels.map(({ name }) => checkbox(name, { value: name, checked: [chosen].flat().includes(name) }));
  const element = h('fieldset', { hidden: !boxes.length }, h('legend', '', legend), ...boxes);
  function value() {
    const ticked = [...element.querySelectorAll('input')].filter((box) => box.checked).map((box) => box.value);
    // An empty list means that nobody is told, which the boxes cannot show but must not undo.
    return ticked.length || chosen?.length === 0 ? ticked : null;
  }
  return { element, value };
}

/**
 * It replaces no definition but `earlier`, as that was when the form opened.
 * @param {'watches' | 'jobs' | 'notify'} kind @param {string} name @param {object} definition @param {import('./data.js').Defined} [earlier]
 */
export function save(kind, name, definition, earlier) {
  if (earlier) return api('PUT', `${pathOf(kind, name)}?revision=${earlier.revision}`, definition);
  const body = new Blob([JSON.stringify(definition)], { type: 'application/json' });
  return upload('PUT', pathOf(kind, name), body, { headers: { 'if-none-match': '*' } });
}

/** Shows in `place` what `look` gives, now and soon after each change to `watched`. @param {Element} watched @param {Element} place @param {() => Promise<import('../app/dom.js').Child>} look */
export function preview(watched, place, look) {
  let [timer, latest] = [0, 0];
  async function show() {
    const own = ++latest;
    const result = place.isConnected && (await look());
    if (own === latest) fill(place, result);
  }
  watched.addEventListener('input', () => (clearTimeout(timer), (timer = setTimeout(show, 600))));
  show();
}
