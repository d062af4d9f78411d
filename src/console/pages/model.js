// The model's settings, and their test.

import { api, loadMe } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { explain, sentence } from '../app/format.js';
import { field, form, input, select } from '../app/forms.js';

/**
 * @typedef {{provider: string, model?: string, base_url: string, context_tokens?: number, has_key: boolean}} Model
 * @typedef {{llm: Model, system_prompt: string, builtins: string[], available_builtins: string[], locked: string[]}} Settings
 */

export const LOCKED = 'Set by the configuration file, a flag or the environment.';

/** @type {Record<string, string>} */
const ADDRESSES = { anthropic: 'https://api.anthropic.com', openai: 'http://192.168.1.20:11434' };
const PROVIDERS = [
  ['anthropic', 'Anthropic'],
  ['openai', 'Ollama, or OpenAI-compatible'],
];

/** @param {Settings} settings @param {() => unknown} saved @param {HTMLElement[]} buttons Further ones. */
export function modelForm({ llm, locked }, saved, ...buttons) {
  const controls = {
    provider: select('provider', PROVIDERS, llm.provider),
    base_url: input('base_url', {
      value: llm.base_url,
      placeholder: ADDRESSES[llm.provider],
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
  const hasKey = () =>
    llm.has_key && controls.provider.value === llm.provider && controls.base_url.value === llm.base_url;
  const describeKey = () => (controls.key.placeholder = hasKey() ? 'Stored. Type here to replace it' : '');

  /** @param {keyof typeof controls} name @param {string} label @param {string} [hint] */
  function setting(name, label, hint) {
    controls[name].disabled = locked.includes(`llm.${name}`);
    return field(label, controls[name], controls[name].disabled ? LOCKED : hint);
  }

  function changes() {
    const free = Object.entries(controls).filter(
      ([name, { disabled, value }]) => !disabled && (value || name !== 'key'),
    );
    return Object.fromEntries(
      free.map(([name, { value }]) => [name, (name === 'context_tokens' ? Number(value) : value) || null]),
    );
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
    setting('base_url', 'Address', 'As the box reaches it. For Ollama, the other computer’s address with port 11434.'),
    setting('key', 'API key', 'A local server seldom needs one. It is kept for this address only.'),
    setting('model', 'Model', 'Leave it empty and press Test to see what the server has.'),
    setting('context_tokens', 'Context window, in tokens'),
  ];
  const save = async () => {
    await api('PATCH', '/api/settings', { llm: changes() });
    await loadMe();
    await saved();
  };
  const element = form([...fields, models, results], 'Save', save, ...buttons, test);
  controls.provider.addEventListener('change', () => {
    const { provider, base_url: address, model } = controls;
    const isBack = provider.value === llm.provider;
    address.placeholder = ADDRESSES[provider.value];
    if (!address.disabled)
      address.value = isBack ? llm.base_url : provider.value === 'anthropic' ? address.placeholder : '';
    if (!model.disabled) model.value = (isBack && llm.model) || '';
    fill(results);
    describeKey();
  });
  controls.base_url.addEventListener('input', describeKey);
  describeKey();
  return element;
}
