// What each service refuses beyond its wire's rules, in its own words, as its docs and public bug
// reports give them. `refuse` returns `[status, message]`, or nothing for a request that it takes.
//
// Other fields: `provider` and `base`, as the owner would set them; `entry`, its model in the list;
// `routes`, its further answers; and switches for its wire's encoder.

const replies = ({ messages = [] }) => messages.filter(({ role }) => role === 'assistant');
const limit = (body) => body.max_tokens ?? body.max_completion_tokens ?? 0;
const roughTokens = (body) => Math.ceil(JSON.stringify(body).length / 4);

function responsesOnly({ path, body }) {
  if (path.includes('/chat/completions') && body.tools) {
    return [400, `Function tools with reasoning_effort are not supported for ${body.model} in /v1/chat/completions. To use function tools, use /v1/responses.`];
  }
}

function mistralOrder({ body: { messages } }) {
  if (messages.some(({ role }, index) => role === 'user' && messages[index - 1]?.role === 'tool')) {
    return [400, "Unexpected role 'user' after role 'tool'"];
  }
  const ids = messages.flatMap(({ tool_calls: calls = [], tool_call_id: id }) => id ?? calls.map(({ id }) => id));
  const illegal = ids.find((id) => !/^[a-zA-Z0-9]{9}$/.test(id));
  if (illegal) return [400, `Tool call id was ${illegal} but must be a-z, A-Z, 0-9, with a length of 9.`];
}

export const SERVICES = {
  anthropic: {
    provider: 'anthropic',
    entry: { max_input_tokens: 200_000, max_tokens: 128_000 },
    omitsThinking: true,
    refuse({ body }) {
      if (body.thinking?.type === 'disabled') {
        return [400, '"thinking.type.disabled" is not supported for this model. Thinking defaults to adaptive mode when not specified.'];
      }
    },
  },

  openai: { entry: {}, refuse: responsesOnly },

  azure: {
    base: '?api-version=2025-04-01-preview',
    entry: { id: 'a-base-model' },
    refuse(request) {
      if (!/^\/openai\/.*\?api-version=2025-04-01-preview$/.test(request.path)) return [404, 'Resource not found'];
      if (!request.headers['api-key']) return [401, 'Access denied due to invalid subscription key.'];
      return responsesOnly(request);
    },
  },

  ollama: {
    entry: { id: 'scripted-1:latest', owned_by: 'library' },
    routes: {
      '/api/ps': { models: [{ name: 'scripted-1:latest', context_length: 200_000 }] },
      '/api/show': { capabilities: ['completion', 'tools', 'thinking'] },
    },
    refuse: ({ path }) => (path === '/api/chat' ? undefined : [400, 'this route would cut a long prompt in silence']),
  },

  'llama-server': {
    entry: { id: 'weights.gguf', owned_by: 'llamacpp', meta: { n_ctx: 200_000 } },
    routes: { '/props': { chat_template_caps: { supports_tools: true } } },
  },

  // One of Mistral's models, served with no reasoning parser.
  vllm: { entry: { max_model_len: 200_000 }, thinkTags: true, refuse: mistralOrder },

  mistral: {
    entry: { max_context_length: 200_000, capabilities: { function_calling: true } },
    refuse(request) {
      if (replies(request.body).some((reply) => 'reasoning_content' in reply)) {
        return [422, { detail: [{ type: 'extra_forbidden', loc: ['body', 'messages', 2, 'assistant', 'reasoning_content'], msg: 'Extra inputs are not permitted' }] }];
      }
      return mistralOrder(request);
    },
  },

  deepseek: {
    entry: {},
    refuse({ body }) {
      if (replies(body).some((reply) => reply.tool_calls) && replies(body).some((reply) => !reply.reasoning_content)) {
        return [400, 'The `reasoning_content` in the thinking mode must be passed back to the API.'];
      }
    },
  },

  gemini: {
    base: '/v1beta/openai',
    entry: { id: 'models/scripted-1' },
    signsCalls: true,
    refuse({ body: { messages } }) {
      const turn = messages.slice(messages.findLastIndex(({ role }) => role === 'user'));
      if (turn.some(({ tool_calls: calls }) => calls && !calls[0].extra_content?.google.thought_signature)) {
        return [400, 'Function call is missing a thought_signature in functionCall parts.'];
      }
    },
  },

  groq: {
    base: '/openai/v1',
    entry: { context_window: 131_072 },
    refuse({ body }) {
      const requested = roughTokens(body) + limit(body);
      if (requested > 8000) {
        return [413, `Request too large for model \`${body.model}\` on tokens per minute (TPM): Limit 8000, Requested ${requested}, please reduce your message size and try again.`];
      }
      if (replies(body).some((reply) => 'reasoning_content' in reply)) {
        return [400, "'messages.2' : for 'role:assistant' the following must be satisfied[('messages.2' : property 'reasoning_content' is unsupported)]"];
      }
    },
  },
};
