import { occupy, unsettle } from './buttons.js';
import { fill, h, notice } from './dom.js';
import { explain } from './format.js';

/** @import { Child } from './dom.js' */
/** @typedef {(values: Record<string, string>, data: FormData) => unknown} Submit */

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  const id = (control.id = crypto.randomUUID());
  if (hint) control.setAttribute('aria-describedby', `${id}-hint`);
  return h('div', 'field', h('label', { for: id }, label), control, hint && h('small', { id: `${id}-hint` }, hint));
}

/** @param {string} name @param {Record<string, unknown>} [props] */
export const input = (name, props) =>
  h('input', { name, autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false', ...props });

/** @param {string} name */
export const password = (name, autocomplete = 'new-password') =>
  input(name, { type: 'password', required: true, autocomplete });

/** Typed twice, as a slip would lock its user out. Only the first is submitted. */
export function newPassword(label = 'Password', least = 8) {
  const [first, second] = [password('password'), password('')];
  first.minLength = least;
  first.oninput = second.oninput = () =>
    second.setCustomValidity(first.value === second.value ? '' : 'The two differ.');
  return [field(label, first, `At least ${least} characters.`), field('The same again', second)];
}

/** @param {string} name @param {string[][]} options Each a value, and its label if that differs. @param {string} [chosen] */
export const select = (name, options, chosen) =>
  h(
    'select',
    { name },
    ...options.map(([value, label]) => h('option', { value, selected: value === chosen }, label ?? value)),
  );

/** @param {Child} label @param {Record<string, unknown>} props */
export const checkbox = (label, props) => h('label', 'check', h('input', { type: 'checkbox', ...props }), label);

/**
 * A form that is submitted once at a time, and shows what `submit` throws.
 * @param {Child[]} fields @param {string} action @param {Submit} submit @param {Child[]} others Further buttons.
 */
export function form(fields, action, submit, ...others) {
  const [problem, go] = [h('div'), h('button', 'button primary', action)];
  const element = h('form', 'stack', ...fields, problem, h('div', 'buttons', ...others, go));
  async function send() {
    fill(problem);
    try {
      const data = new FormData(element);
      await submit(/** @type {Record<string, string>} */ (Object.fromEntries(data)), data);
    } catch (error) {
      fill(problem, notice('bad', explain(error)));
      // Pressing it again may now replace what someone else did, so the refusal must be read first.
      unsettle(go);
      problem.scrollIntoView({ block: 'nearest' });
    }
  }
  element.addEventListener('submit', (event) => {
    event.preventDefault();
    if (!go.hasAttribute('aria-busy')) occupy(go, send());
  });
  return element;
}
