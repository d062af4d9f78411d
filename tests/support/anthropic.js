// The Anthropic Messages wire, from the server's side.

import { fail, ok } from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { checkHistory, checkTools } from './rules.js';

const STOPS = { end: 'end_turn', calls: 'tool_use', length: 'max_tokens' };

const blocks = (content = []) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const joinText = (content) => blocks(content).map((block) => block.text ?? '').join('');

/** Reads a request, and throws where the provider would answer 400. */
export function read(body, headers) {
  const version = headers['anthropic-version'];
  ok(['2023-06-01', '2026-10-21'].includes(version), `anthropic-version is ${version}`);
  ok(version === '2023-06-01' || !['temperature', 'top_p', 'top_k'].some((key) => key in body), 'a sampling parameter');
  ok(Number.isInteger(body.max_tokens) && body.max_tokens > 0, 'max_tokens is required');
  if (body.thinking?.type === 'enabled') {
    ok(body.thinking.budget_tokens >= 1024 && body.thinking.budget_tokens < body.max_tokens, 'thinking budget out of range');
  }
  const system = body.system ? blocks(body.system) : [];
  ok(system.every(({ text }) => /\S/.test(text)), 'blank text in system');
  const all = [...system, ...(body.tools ?? []), ...body.messages.flatMap(({ content }) => blocks(content))];
  ok(all.filter((block) => block.cache_control).length <= 4, 'more than 4 cache_control blocks');
  const history = checkHistory(
    body.messages.map(({ role, content }) => ({ role, items: blocks(content).map((block) => readBlock(block, role)) })),
  );
  checkSignatures(body);
  const tools = checkTools((body.tools ?? []).map(({ name, input_schema: schema }) => ({ name, schema })));
  return { system: joinText(system), tools, history };
}

function readBlock(block, role) {
  switch (block.type) {
    case 'text':
      return { type: role, text: block.text };
    case 'thinking':
    case 'redacted_thinking':
      return { type: 'reasoning', text: block.thinking ?? '' };
    case 'image':
      return { type: 'image', mediaType: block.source.media_type, data: block.source.data };
    case 'tool_use':
      return { type: 'call', id: block.id, name: block.name, input: block.input };
    case 'tool_result':
      ok(!block.is_error || joinText(block.content), 'an error result with empty content');
      return { type: 'result', id: block.tool_use_id, content: joinText(block.content), isError: block.is_error === true };
    default:
      return fail(`unknown block type ${block.type}`);
  }
}

/** A signature binds its thinking to the system prompt, the tools and every earlier message. */
function sign(body, messageCount, thinking) {
  const earlier = body.messages.slice(0, messageCount).flatMap(({ content }) => blocks(content));
  const prefix = [joinText(body.system), body.tools ?? [], earlier, thinking];
  const text = JSON.stringify(prefix, (key, value) => (key === 'cache_control' ? undefined : value));
  return createHash('sha256').update(text).digest('base64');
}

function checkSignatures(body) {
  if (body.thinking?.block_binding?.prefix_mismatch_behavior === 'drop_block') return;
  body.messages.forEach(({ content }, index) => {
    for (const { thinking, signature } of blocks(content).filter(({ type }) => type === 'thinking')) {
      ok(signature === sign(body, index, thinking), `the thinking signature in message ${index} does not match its prefix`);
    }
  });
}

const event = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** Turns the steps of one reply into events. */
export class Encoder {
  #body;
  #index = -1;
  #block;
  #thinking = '';
  #hidesThinking;

  constructor({ body }, { omitsThinking = false }) {
    this.#body = body;
    this.#hidesThinking = omitsThinking && body.thinking?.display !== 'summarized';
  }

  open({ input }) {
    const message = { id: 'msg_1', type: 'message', role: 'assistant', model: this.#body.model, content: [] };
    return event('message_start', { message: { ...message, usage: { input_tokens: input, output_tokens: 1 } } }) + event('ping');
  }

  text(text) {
    return this.#enter({ type: 'text', text: '' }) + this.#delta({ type: 'text_delta', text });
  }

  reasoning(text) {
    const thinking = this.#hidesThinking ? '' : text;
    const start = this.#enter({ type: 'thinking', thinking: '', signature: '' });
    this.#thinking += thinking;
    return start + this.#delta({ type: 'thinking_delta', thinking });
  }

  call(id, name, pieces) {
    const start = this.#enter({ type: 'tool_use', id, name, input: {} });
    return start + pieces.map((piece) => this.#delta({ type: 'input_json_delta', partial_json: piece })).join('') + this.#leave();
  }

  error({ type, message }) {
    return event('error', { error: { type, message } });
  }

  close({ reason, usage }) {
    const last = { delta: { stop_reason: STOPS[reason] ?? reason }, usage: { output_tokens: usage.output } };
    return this.#leave() + event('message_delta', last) + event('message_stop');
  }

  #delta(delta) {
    return event('content_block_delta', { index: this.#index, delta });
  }

  #enter(block) {
    if (this.#block === block.type) return '';
    const end = this.#leave();
    this.#block = block.type;
    return end + event('content_block_start', { index: ++this.#index, content_block: block });
  }

  #leave() {
    if (!this.#block) return '';
    const signature = this.#block === 'thinking' && sign(this.#body, this.#body.messages.length, this.#thinking);
    this.#block = undefined;
    this.#thinking = '';
    return (signature ? this.#delta({ type: 'signature_delta', signature }) : '') + event('content_block_stop', { index: this.#index });
  }
}
