// Every other test leans on the scripted model to refuse what a hosted provider would.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, reasoning, startModel } from './support/index.js';

const user = (...content) => ({ role: 'user', content });
const assistant = (...content) => ({ role: 'assistant', content });
const text = (value) => ({ type: 'text', text: value });
const use = (id) => ({ type: 'tool_use', id, name: 'probe', input: {} });
const result = (id) => ({ type: 'tool_result', tool_use_id: id, content: 'ok' });
const calls = (id, json = '{}') => ({ role: 'assistant', tool_calls: [{ id, type: 'function', function: { name: 'probe', arguments: json } }] });
const tool = (id) => ({ role: 'tool', tool_call_id: id, content: 'ok' });
const hi = user(text('hi'));

function post(model, path, messages, extra, wrap = (body) => body) {
  const body = wrap(JSON.stringify({ model: 'm', stream: true, max_tokens: 9, messages, ...extra }));
  return fetch(`${model.url}/v1/${path}`, { method: 'POST', headers: { 'anthropic-version': '2023-06-01' }, body, duplex: 'half' });
}

async function assertRefused(model, response, cause) {
  assert.equal(response.status, 400, String(cause));
  assert.match((await response.json()).error.message, cause);
  assert.match(model.faults.pop(), cause);
}

test('a broken history is refused on either wire', async (t) => {
  const model = (await startModel(t)).always('fine');
  const cases = [
    ['messages', /no result/, [hi, assistant(use('a'), use('b')), user(result('a'))]],
    ['messages', /no call/, [hi, assistant(text('x')), user(result('a'))]],
    ['messages', /before the result/, [hi, assistant(use('a')), user(text('x'), result('a'))]],
    ['messages', /blank text/, [hi, assistant(text(' \n')), hi]],
    ['messages', /empty content/, [hi, assistant(), hi]],
    ['messages', /repeats/, [hi, assistant(use('a')), user(result('a')), assistant(use('a')), user(result('a'))]],
    ['messages', /illegal call id/, [hi, assistant(use('fn.read:0')), user(result('fn.read:0'))]],
    ['messages', /final message/, [hi, assistant(text('x'))]],
    ['messages', /combinator/, [hi], { tools: [{ name: 'a', input_schema: { type: 'object', anyOf: [] } }] }],
    ['chat/completions', /no result/, [hi, calls('a'), hi]],
    ['chat/completions', /no call/, [hi, tool('a')]],
    ['chat/completions', /JSON/, [hi, calls('a', ''), tool('a')]],
    ['chat/completions', /40 characters/, [hi, calls('a'.repeat(41)), tool('a'.repeat(41))]],
    ['chat/completions', /empty content/, [hi, { role: 'assistant', content: null }, hi]],
  ];
  for (const [path, cause, messages, extra] of cases) await assertRefused(model, await post(model, path, messages, extra), cause);
  await assertRefused(model, await post(model, 'messages', [hi], {}, (body) => new Blob([body]).stream()), /chunked/);
});

test('a sound history reads the same from both wires', async (t) => {
  const model = (await startModel(t)).always('fine', call('probe', { a: 1 }));
  assert.match(await (await post(model, 'messages', [hi, assistant(use('a')), user(result('a'), text('more'))])).text(), /message_stop/);
  assert.match(await (await post(model, 'chat/completions', [hi, calls('a'), tool('a'), user(text('more'))])).text(), /\[DONE\]/);
  for (const { history } of model.requests) assert.deepEqual(history.map(({ type }) => type), ['user', 'call', 'result', 'user']);
});

test('thinking is accepted only behind the prefix that it was signed for', async (t) => {
  const model = (await startModel(t)).always(reasoning('h'), reasoning('m'), 'fine');
  const [, signature] = /"signature":"([^"]+)"/.exec(await (await post(model, 'messages', [hi])).text());
  const history = [hi, assistant({ type: 'thinking', thinking: 'hm', signature }, text('fine')), hi];
  assert.match(await (await post(model, 'messages', history)).text(), /message_stop/);
  await assertRefused(model, await post(model, 'messages', history, { system: 'changed' }), /signature/);
});
