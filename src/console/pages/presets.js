// The services that the model's form offers. docs/models.md has the same list.

/**
 * `address` is filled in. Where each lab has its own, `example` shows its form.
 * @typedef {{label: string, provider: string, address?: string, example?: string, hint?: string}} Preset
 */

const LOCAL = 'As the box reaches it: the other computer’s address, not localhost.';

/** @type {Record<string, Preset>} */
export const PRESETS = {
  anthropic: { label: 'Anthropic', provider: 'anthropic', address: 'https://api.anthropic.com' },
  'openai-hosted': { label: 'OpenAI', provider: 'openai', address: 'https://api.openai.com' },
  azure: {
    label: 'Azure OpenAI',
    provider: 'openai',
    example: 'https://NAME.openai.azure.com',
    hint: 'The endpoint or the target URI. As the model, enter the deployment’s name.',
  },
  gemini: { label: 'Gemini', provider: 'openai', address: 'https://generativelanguage.googleapis.com/v1beta/openai' },
  mistral: { label: 'Mistral', provider: 'openai', address: 'https://api.mistral.ai/v1' },
  deepseek: { label: 'DeepSeek', provider: 'openai', address: 'https://api.deepseek.com' },
  groq: { label: 'Groq', provider: 'openai', address: 'https://api.groq.com/openai/v1' },
  openrouter: { label: 'OpenRouter', provider: 'openai', address: 'https://openrouter.ai/api/v1' },
  ollama: { label: 'Ollama', provider: 'openai', example: 'http://192.168.1.20:11434', hint: LOCAL },
  'llama-server': { label: 'llama-server', provider: 'openai', example: 'http://192.168.1.20:8080', hint: LOCAL },
  vllm: { label: 'vLLM', provider: 'openai', example: 'http://192.168.1.20:8000', hint: LOCAL },
  openai: { label: 'Another OpenAI-compatible server', provider: 'openai', example: 'https://HOST/api/v1' },
};

/** The scheme, host and port, or the text itself if it is no address. @param {string} address */
export const originOf = (address) => (URL.canParse(address) ? new URL(address).origin : address);

/** The name of the preset that stored settings belong to. @param {string} provider @param {string} address */
export function presetOf(provider, address) {
  if (provider === 'openai' && /\.azure\.com$/.test(originOf(address))) return 'azure';
  if (provider === 'openai' && originOf(address).endsWith(':11434')) return 'ollama';
  const fits = (/** @type {Preset} */ preset) =>
    preset.provider === provider && preset.address && originOf(preset.address) === originOf(address);
  return Object.keys(PRESETS).find((name) => fits(PRESETS[name])) ?? provider;
}
