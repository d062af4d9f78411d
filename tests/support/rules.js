// What any hosted provider refuses, checked on the form that all wires are read into.

import { ok } from 'node:assert/strict';

const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'];

const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

export function checkTools(tools) {
  const names = tools.map(({ name }) => name);
  ok(new Set(names).size === names.length, 'tool names repeat');
  for (const { name, schema } of tools) {
    ok(/^[\w-]{1,64}$/.test(name), `illegal tool name ${name}`);
    ok(schema?.type === 'object', `the schema of ${name} is not an object`);
    ok(!(schema.oneOf ?? schema.anyOf ?? schema.allOf), `the schema of ${name} has a combinator at its root`);
  }
  return names;
}

/** `messages` is a list of `{role, items}`, with neighbours of one role not yet joined. */
export function checkHistory(messages) {
  ok(messages[0]?.role === 'user', 'the first message is not the user\'s');
  ok(messages.at(-1).role === 'user', 'the final message is the assistant\'s');
  const ids = new Set();
  const open = new Set();
  let previous;
  for (const { role, items } of messages) {
    ok(['user', 'assistant'].includes(role), `unknown role ${role}`);
    ok(items.length > 0, 'a message with empty content');
    ok(role === 'user' || previous === role || open.size === 0, `call ${[...open]} has no result in the next message`);
    for (const item of items) {
      checkItem(item, role);
      if (item.type === 'call') {
        ok(!ids.has(item.id), `call id ${item.id} repeats`);
        ids.add(item.id);
        open.add(item.id);
      } else if (item.type === 'result') {
        ok(open.delete(item.id), `result ${item.id} has no call in the message before`);
      } else if (role === 'user') {
        ok(open.size === 0, `text comes before the result of ${[...open]}`);
      }
    }
    previous = role;
  }
  ok(open.size === 0, `call ${[...open]} has no result in the next message`);
  const history = messages.flatMap(({ items }) => items);
  ok(history.filter(({ type }) => type === 'image').length <= 100, 'more than 100 images');
  return history;
}

function checkItem(item, role) {
  const speaker = ['assistant', 'reasoning', 'call'].includes(item.type) ? 'assistant' : 'user';
  ok(role === speaker, `${item.type} in a message of the ${role}`);
  if (item.type === role) ok(/\S/.test(item.text ?? ''), 'blank text');
  if (item.type === 'call') {
    ok(/^[\w-]+$/.test(item.id ?? ''), `illegal call id ${item.id}`);
    ok(/^[\w-]{1,64}$/.test(item.name ?? ''), `illegal tool name ${item.name}`);
    ok(isObject(item.input), `the arguments of ${item.id} are not an object`);
  }
  if (item.type === 'image') {
    ok(IMAGE_TYPES.includes(item.mediaType), `an image of type ${item.mediaType}`);
    ok(item.data.length <= 5 * 1024 * 1024, 'an image over 5 MiB of base64');
    ok(Buffer.from(item.data, 'base64').toString('base64') === item.data, 'an image that is not base64');
  }
}
