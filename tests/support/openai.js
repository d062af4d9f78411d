// The OpenAI chat completions wire, from the server's side.

import { ok } from 'node:assert/strict';
import { checkHistory, checkTools } from './rules.js';

const STOPS = { end: 'stop', calls: 'tool_calls', refusal: 'content_filter' };

const parts = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []));

/** Reads a request, and throws where the provider would answer 400. */
export function read(body) {
  ok(body.tools === undefined || (body.tools.length > 0 && body.tools.length <= 128), '`tools` must hold 1 to 128');
  const tools = checkTools((body.tools ?? []).map(({ function: { name, parameters } }) => ({ name, schema: parameters })));
  const hasSystem = ['system', 'developer'].includes(body.messages[0]?.role);
  const system = hasSystem ? parts(body.messages[0].content).map(({ text }) => text).join('') : '';
  const messages = body.messages.slice(hasSystem ? 1 : 0);
  messages.forEach(({ tool_calls: calls }, index) => {
    ok(!calls || (calls.length > 0 && messages[index + 1]?.role === 'tool'), 'a call has no result in the next message');
  });
  return { system, tools, history: checkHistory(messages.map(readMessage)) };
}

function readMessage({ role, content, tool_calls: calls = [], tool_call_id: id, reasoning_content: reasoning }) {
  if (role === 'tool') {
    ok(typeof content === 'string', 'a tool result that is not text');
    return { role: 'user', items: [{ type: 'result', id, content }] };
  }
  const said = parts(content === '' && calls.length > 0 ? null : content).map((part) => readPart(part, role));
  const items = [...said, ...calls.map(readCall)];
  if (reasoning && items.length > 0) items.unshift({ type: 'reasoning', text: reasoning });
  return { role, items };
}

function readPart(part, role) {
  if (part.type === 'text') return { type: role, text: part.text };
  const head = /^data:([^;]+);base64,/.exec(part.image_url?.url);
  ok(head, `unknown content part ${part.type}`);
  return { type: 'image', mediaType: head[1], data: head.input.slice(head[0].length) };
}

function readCall({ id, type, function: { name, arguments: json } }) {
  ok(type === 'function' && typeof json === 'string', `call ${id} is malformed`);
  ok(id?.length <= 40, `call id ${id} is over 40 characters`);
  return { type: 'call', id, name, input: JSON.parse(json) };
}

const event = (value) => `data: ${JSON.stringify(value)}\n\n`;

/** Turns the steps of one reply into chunks. */
export class Encoder {
  #body;
  #service;
  #calls = 0;

  constructor({ body }, service) {
    this.#body = body;
    this.#service = service;
  }

  open() {
    return this.#delta({ role: 'assistant', content: null });
  }

  text(content) {
    return this.#delta({ content });
  }

  reasoning(text) {
    if (this.#service.thinkTags) return ['<th', `ink>${text}`, '</think>'].map((piece) => this.text(piece)).join('');
    return this.#delta({ reasoning_content: text });
  }

  call(id, name, pieces) {
    const index = this.#calls++;
    const signed = this.#service.signsCalls && index === 0 && { extra_content: { google: { thought_signature: 'signed' } } };
    const steps = [{ id, type: 'function', function: { name, arguments: '' }, ...signed }, ...pieces.map((piece) => ({ function: { arguments: piece } }))];
    return steps.map((step) => this.#delta({ tool_calls: [{ index, ...step }] })).join('');
  }

  error({ type, message }) {
    return event({ error: { type, message, code: type } });
  }

  close({ reason, usage }) {
    const counts = { choices: [], usage: { prompt_tokens: usage.input, completion_tokens: usage.output } };
    const asked = this.#body.stream_options?.include_usage;
    return `${this.#delta({}, STOPS[reason] ?? reason)}${asked ? this.#chunk(counts) : ''}data: [DONE]\n\n`;
  }

  #delta(delta, reason = null) {
    return this.#chunk({ choices: [{ index: 0, delta, finish_reason: reason }] });
  }

  #chunk(fields) {
    return event({ id: 'chatcmpl-1', object: 'chat.completion.chunk', model: this.#body.model, ...fields });
  }
}
