// The model's settings, and their test.

import { api, loadMe } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { explain, sentence } from '../app/format.js';
import { field, form, input, select } from '../app/forms.js';
import { PRESETS, originOf, presetOf } from './presets.js';

/**
 * @typedef {{provider: string, model?: string, base_url: string, context_tokens?: number, has_key: boolean, revision: string}} Model
 * @typedef {{llm: Model, system_prompt: string, builtins: string[], available_builtins: string[], locked: string[]}} Settings
 */

export const LOCKED = 'Set by the configuration file, a flag or the environment.';

const PROVIDERS = Object.entries(PRESETS).map(([name, { label }]) => [name, label]);

/** @param {Settings} settings @param {() => unknown} saved @param {HTMLElement[]} buttons Further ones. */
export function modelForm({ llm, locked }, saved, ...buttons) {
  const stored = presetOf(llm.provider, llm.base_url);
  const controls = {
    provider: select('provider', PROVIDERS, stored),
    base_url: input('base_url', {
      value: llm.base_url,
      inputmode: 'url',
      required: true,
    }),
    key: input('key', { type: 'password', autocomplete: 'new-password' }),
    model: input('model', { value: llm.model, list: 'models' }),
    context_tokens: input('context_tokens', {
      type: 'number',
      min: 1,
      value: llm.context_tokens,
      placeholder: 'The server is asked',
    }),
  };
  const [models, results] = [h('datalist', { id: 'models' }), h('div', { class: 'steps', role: 'status' })];
  const addressHint = h('span', '');
  const preset = () => PRESETS[controls.provider.value];

  function describe() {
    const { provider, address, example, hint } = preset();
    const hasKey =
      llm.has_key && provider === llm.provider && originOf(controls.base_url.value) === originOf(llm.base_url);
    controls.key.placeholder = hasKey ? 'Stored. Type here to replace it' : '';
    controls.base_url.placeholder = address ?? example ?? '';
    addressHint.textContent = hint ?? 'As the box reaches it.';
  }

  /** @param {keyof typeof controls} name @param {string} label @param {string | HTMLElement} [hint] */
  function setting(name, label, hint) {
    controls[name].disabled = locked.includes(`llm.${name}`);
    return field(label, controls[name], controls[name].disabled ? LOCKED : hint);
  }

  function changes() {
    const free = Object.entries(controls).filter(
      ([name, { disabled, value }]) => !disabled && (value || name !== 'key'),
    );
    const typed = Object.fromEntries(
      free.map(([name, { value }]) => [name, (name === 'context_tokens' ? Number(value) : value) || null]),
    );
    return typed.provider ? { ...typed, provider: preset().provider } : typed;
  }

  async function runTest() {
    const trial = await api('POST', '/api/model/test', changes());
    fill(models, ...trial.models.map((/** @type {string} */ value) => h('option', { value })));
    if (!controls.model.value && trial.models.length === 1) {
      controls.model.value = trial.models[0];
      return runTest();
    }
    /** @type {{name: string, ok: boolean, detail: string}[]} */
    const steps = trial.steps;
    fill(
      results,
      ...steps.map(({ name, ok, detail }) => notice(ok ? 'good' : 'warn', h('b', '', name), sentence(detail))),
    );
    if (controls.model.value || !trial.models.length) return;
    const choice = select('', [['', ''], ...trial.models.map((/** @type {string} */ name) => [name])]);
    choice.addEventListener('change', () => ((controls.model.value = choice.value), test.click()));
    results.append(field('Choose one to go on', choice));
  }

  const test = button('Test', async () => {
    if (test.ariaBusy || !element.reportValidity()) return;
    test.ariaBusy = 'true';
    fill(results, h('small', '', 'Testing. A local model may take a minute to load.'));
    await runTest().catch((error) => fill(results, notice('bad', explain(error))));
    test.ariaBusy = null;
    test.scrollIntoView({ block: 'nearest' });
  });
  const fields = [
    setting('provider', 'Provider'),
    setting('base_url', 'Address', addressHint),
    setting('key', 'API key', 'A local server seldom needs one. It is kept for this server only.'),
    setting('model', 'Model', 'Leave it empty and press Test to see what the server has.'),
    setting('context_tokens', 'Context window, in tokens'),
  ];
  const save = async () => {
    if (!controls.model.value.trim()) throw new Error('Choose a model first. Test lists those that the server has.');
    await api('PATCH', '/api/settings', { llm: changes(), revision: llm.revision });
    await loadMe();
    await saved();
  };
  const element = form([...fields, models, results], 'Save', save, ...buttons, test);
  controls.provider.addEventListener('change', () => {
    const { provider, base_url: address, model, key, context_tokens: tokens } = controls;
    const isBack = provider.value === stored;
    if (!address.disabled) address.value = isBack ? llm.base_url : (preset().address ?? '');
    if (!model.disabled) model.value = (isBack && llm.model) || '';
    if (!tokens.disabled) tokens.value = String((isBack && llm.context_tokens) || '');
    // A key that was typed for one service must not reach the next.
    key.value = '';
    fill(results);
    describe();
  });
  controls.base_url.addEventListener('input', describe);
  describe();
  return element;
}
