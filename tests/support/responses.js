// OpenAI's Responses wire, from the server's side. providers.test.js holds it to the SDK's types.

import { equal, fail, ok } from 'node:assert/strict';
import { checkHistory, checkTools } from './rules.js';

const REASONS = { length: 'max_output_tokens', refusal: 'content_filter' };

const parts = (content) => (typeof content === 'string' ? [{ type: 'input_text', text: content }] : content);
const encrypt = (model, text) => Buffer.from(JSON.stringify([model, text])).toString('base64');

/** Reads a request, and throws where the provider would answer 400. */
export function read(body) {
  equal(body.store, false, 'the conversation would be stored');
  ok((body.tools ?? []).every(({ strict }) => strict === false), 'a strict tool with optional parameters');
  const tools = checkTools((body.tools ?? []).map(({ name, parameters }) => ({ name, schema: parameters })));
  body.input.forEach(({ type }, index) => {
    const next = body.input.slice(index).find((item) => item.type !== 'reasoning');
    ok(type !== 'reasoning' || next?.role === 'assistant' || next?.type === 'function_call', 'reasoning without its following item');
  });
  return { system: body.instructions ?? '', tools, history: checkHistory(body.input.map((item) => readItem(item, body.model))) };
}

function readItem(item, model) {
  switch (item.type ?? 'message') {
    case 'message':
      return { role: item.role, items: parts(item.content).map((part) => readPart(part, item.role)) };
    case 'reasoning': {
      const [author, text] = JSON.parse(Buffer.from(item.encrypted_content, 'base64').toString());
      equal(author, model, 'the encrypted content could not be verified');
      return { role: 'assistant', items: [{ type: 'reasoning', text }] };
    }
    case 'function_call':
      ok(item.call_id.length <= 64 && !item.id, `call ${item.call_id} is malformed`);
      return { role: 'assistant', items: [{ type: 'call', id: item.call_id, name: item.name, input: JSON.parse(item.arguments) }] };
    case 'function_call_output':
      return { role: 'user', items: [{ type: 'result', id: item.call_id, content: parts(item.output)[0].text }] };
    default:
      return fail(`unknown item type ${item.type}`);
  }
}

function readPart(part, role) {
  if (part.type === 'input_text') return { type: role, text: part.text };
  const [, mediaType, data] = /^data:([^;]+);base64,(.*)$/.exec(part.image_url);
  return { type: 'image', mediaType, data };
}

/** Turns the steps of one reply into events, and keeps them in the request's `events`. */
export class Encoder {
  #body;
  #events;
  #output = [];
  #open;
  #text = '';

  constructor(request) {
    this.#body = request.body;
    this.#events = request.events = [];
  }

  open() {
    return this.#event('created', { response: this.#response('in_progress') });
  }

  text(delta) {
    const start = this.#enter({ type: 'message', role: 'assistant', status: 'in_progress', phase: 'final_answer', content: [] });
    this.#text += delta;
    return start + this.#piece('output_text.delta', { content_index: 0, delta, logprobs: [] });
  }

  reasoning(delta) {
    const start = this.#enter({ type: 'reasoning', summary: [] });
    this.#text += delta;
    return start + (this.#body.reasoning?.summary ? this.#piece('reasoning_summary_text.delta', { summary_index: 0, delta }) : '');
  }

  call(id, name, pieces) {
    const start = this.#enter({ type: 'function_call', status: 'in_progress', call_id: id, name, arguments: '' });
    this.#text = pieces.join('');
    return start + pieces.map((delta) => this.#piece('function_call_arguments.delta', { delta })).join('') + this.#leave();
  }

  error({ message }) {
    return this.#event('failed', { response: { ...this.#response('failed'), error: { code: 'server_error', message } } });
  }

  close({ reason, usage: { input, output } }) {
    const last = this.#leave();
    const status = REASONS[reason] ? 'incomplete' : 'completed';
    const usage = {
      input_tokens: input,
      input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0 },
      output_tokens: output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: input + output,
    };
    const details = REASONS[reason] ? { reason: REASONS[reason] } : null;
    return last + this.#event(status, { response: { ...this.#response(status), usage, incomplete_details: details } });
  }

  #enter(item) {
    if (this.#open?.type === item.type) return '';
    const end = this.#leave();
    this.#open = { id: `item_${this.#output.length}`, ...item };
    return end + this.#event('output_item.added', { output_index: this.#output.length, item: this.#open });
  }

  #leave() {
    if (!this.#open) return '';
    const text = this.#text;
    const whole = {
      message: { status: 'completed', content: [{ type: 'output_text', text, annotations: [] }] },
      function_call: { status: 'completed', arguments: text },
      reasoning: {
        summary: this.#body.reasoning?.summary ? [{ type: 'summary_text', text }] : [],
        encrypted_content: encrypt(this.#body.model, text),
      },
    }[this.#open.type];
    const item = { ...this.#open, ...whole };
    [this.#open, this.#text] = [undefined, ''];
    return this.#event('output_item.done', { output_index: this.#output.push(item) - 1, item });
  }

  #piece(type, fields) {
    return this.#event(type, { item_id: this.#open.id, output_index: this.#output.length, ...fields });
  }

  #response(status) {
    const { model, instructions = null, tools = [] } = this.#body;
    const unset = { access_programs: null, error: null, incomplete_details: null, metadata: null, temperature: null, top_p: null };
    const fixed = { id: 'resp_1', object: 'response', created_at: 0, output_text: '', parallel_tool_calls: true, tool_choice: 'auto' };
    return { ...fixed, ...unset, model, instructions, tools, status, output: [...this.#output] };
  }

  #event(name, fields) {
    const event = { type: `response.${name}`, sequence_number: this.#events.length, ...fields };
    this.#events.push(event);
    return `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
  }
}
