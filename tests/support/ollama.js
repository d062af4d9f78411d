// Ollama's own chat wire, from the server's side.

import { ok } from 'node:assert/strict';
import { checkHistory, checkTools } from './rules.js';

export const contentType = 'application/x-ndjson';

/** Reads a request, and throws where Ollama would refuse it or lose part of it. */
export function read(body) {
  ok(body.truncate === false && body.shift === false, 'a long prompt would be cut in silence');
  const tools = checkTools((body.tools ?? []).map(({ function: { name, parameters } }) => ({ name, schema: parameters })));
  const system = body.messages[0].role === 'system' ? body.messages[0].content : '';
  return { system, tools, history: checkHistory(body.messages.slice(system ? 1 : 0).map(readMessage)) };
}

function readMessage({ role, content, thinking, tool_calls: calls = [], tool_call_id: id, tool_name: tool }) {
  if (role === 'tool') {
    ok(tool, 'a result that names no tool');
    return { role: 'user', items: [{ type: 'result', id, content }] };
  }
  const items = calls.map(({ id, function: { name, arguments: input } }) => ({ type: 'call', id, name, input }));
  if (content) items.unshift({ type: role, text: content });
  if (thinking) items.unshift({ type: 'reasoning', text: thinking });
  return { role, items };
}

const line = (message, more) => `${JSON.stringify({ message: { role: 'assistant', content: '', ...message }, done: false, ...more })}\n`;

/** Turns the steps of one reply into lines. */
export class Encoder {
  open = () => '';
  text = (content) => line({ content });
  reasoning = (thinking) => line({ thinking });
  call = (id, name, pieces) => line({ tool_calls: [{ id, function: { name, arguments: JSON.parse(pieces.join('')) } }] });
  error = ({ message }) => `${JSON.stringify({ error: message })}\n`;
  close = ({ reason, usage }) =>
    line({}, { done: true, done_reason: reason === 'length' ? reason : 'stop', prompt_eval_count: usage.input, eval_count: usage.output });
}
