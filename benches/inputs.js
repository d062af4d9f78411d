// @ts-check
// The costliest inputs that are under the limits, for each route, frame and tool argument.

import { readFileSync } from 'node:fs';

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** @type {(open: string, item: (index: number) => string, close: string, bytes: number) => string} */
function filled(open, item, close, bytes) {
  const items = [];
  for (let length = 2; length + item(items.length).length < bytes; length += items[items.length - 1].length + 1) items.push(item(items.length));
  return open + items.join() + close;
}

/** JSON values of about `bytes`. @type {Record<string, (bytes: number) => string>} */
export const SHAPES = {
  'many numbers': (bytes) => filled('[', () => '0', ']', bytes),
  'many objects': (bytes) => filled('[', () => '{"t":0}', ']', bytes),
  'many names': (bytes) => filled('{', (index) => `"${index.toString(36)}":0`, '}', bytes),
  'as many objects as a tree may hold': (bytes) => filled('[', () => '{"t":0}', ']', Math.min(bytes, 1350 * 8)),
  'deep lists': (bytes) => filled('[', () => '['.repeat(50) + ']'.repeat(50), ']', bytes),
  'one bottomless list': (bytes) => '['.repeat(bytes / 2) + ']'.repeat(bytes / 2),
  'a long name': (bytes) => `{"${'k'.repeat(bytes - 6)}":0}`,
  'a long text': (bytes) => `"${'a '.repeat(bytes / 2 - 1)}"`,
  'a text of quotes': (bytes) => `"${"'\\n".repeat(bytes / 3 - 1)}"`,
};

/** @type {Record<string, (bytes: number) => string>} */
const MARKDOWN = Object.fromEntries(
  Object.entries({ 'a wide table': '\n', 'a wide table with CR': '\r' }).map(([name, end]) => [
    name,
    (bytes) => JSON.stringify(['a|'.repeat(120), '-|'.repeat(120), ...Array(Math.floor(bytes / 3 - 170)).fill('x')].join(end)),
  ]),
);
for (const [name, piece] of Object.entries({ emphasis: '*a* ', items: '- a\n', quotes: '>', brackets: '[' })) {
  MARKDOWN[`many ${name}`] = (bytes) => JSON.stringify(piece.repeat(bytes / piece.length));
}

/**
 * @typedef {object} Input
 * @property {string} way A route, or `frame`, or a call: in a `prompt`, by the `model`, or in a prompt that leads to a `question`.
 * @property {string} text With `HOLE` for the value.
 * @property {number} bytes The value's size, which the way's limit sets.
 * @property {typeof SHAPES} [shapes]
 * @property {boolean} [quick] Whether every change is held to it.
 */

const [SMALL, TEXT] = [62 * KIB, MIB - 2 * KIB];

const CALLS = [
  'box_status {"rows":HOLE}',
  'box_status HOLE',
  'write_file {"path":"a","content":HOLE}',
  'read_file {"path":HOLE}',
  'ask_human_select {"question":"Which?","options":HOLE}',
  'echo {"text":HOLE}',
  'sink_take {"rows":HOLE}',
  'sink_take HOLE',
  'sink_ask {"rows":HOLE}',
];

/** @type {Input[]} */
const CHOSEN = [
  ...['prompt', 'model'].flatMap((way) => CALLS.map((text) => ({ way, text, bytes: TEXT, quick: way === 'prompt' && text.includes('rows') }))),
  { way: 'question', text: 'sink_ask {"long":HOLE}', bytes: 255 * KIB },
  { way: 'frame', text: 'HOLE', bytes: TEXT },
  { way: 'frame', text: '{"type":"message","text":HOLE}', bytes: TEXT, quick: true },
  { way: 'frame', text: '{"type":"message","text":"a","attachments":HOLE}', bytes: TEXT },
  { way: 'frame', text: '{"type":"answer","id":"a","value":HOLE}', bytes: TEXT },
  { way: 'frame', text: '{"type":"command","action":HOLE}', bytes: TEXT },
  { way: 'POST vercel', text: '{"id":"t","messages":HOLE}', bytes: TEXT },
  { way: 'POST vercel', text: '{"id":"t","messages":[{"role":"user","parts":HOLE}]}', bytes: TEXT },
  { way: 'POST vercel', text: '{"id":"t","messages":[{"role":"user","parts":[{"type":"text","text":HOLE}]}]}', bytes: TEXT },
  { way: 'POST agui', text: '{"threadId":"t","messages":[{"role":"user","content":HOLE}]}', bytes: TEXT },
  { way: 'POST agui', text: '{"threadId":"t","messages":[],"resume":[{"interruptId":"a","status":"resolved","payload":HOLE}]}', bytes: SMALL },
  { way: 'POST /sessions', text: '{"originChannel":"a","originThreadTs":"1","metadata":{"a":HOLE}}', bytes: SMALL },
  { way: 'PATCH /sessions/{id}', text: '{"metadata":{"a":HOLE}}', bytes: SMALL },
  { way: 'POST /sessions/{id}/message', text: '{"text":HOLE}', bytes: TEXT },
  { way: 'POST /bridge', text: '{"text":"a","answer":HOLE}', bytes: SMALL },
  { way: 'PUT /secrets/{name}', text: '{"value":HOLE}', bytes: SMALL },
  { way: 'PATCH /api/settings', text: '{"system_prompt":HOLE}', bytes: SMALL },
  { way: 'POST /api/markdown', text: '{"text":HOLE}', bytes: 47 * KIB, shapes: MARKDOWN },
  { way: 'PUT /api/config', text: 'prompts: HOLE', bytes: TEXT },
  { way: 'PUT /api/config', text: 'prompts: HOLE', bytes: SMALL },
  { way: 'POST /api/runs', text: '{"tool":"box_status","arguments":{"rows":HOLE}}', bytes: SMALL },
  { way: 'POST /api/runs', text: '{"tool":"sink_take","arguments":{"rows":HOLE}}', bytes: SMALL },
  { way: 'POST /mcp', text: '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sink_take","arguments":{"rows":HOLE}}}', bytes: SMALL },
  { way: 'POST /mcp', text: '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"box_status","_meta":{"a":HOLE}}}', bytes: SMALL },
];

/** They act on the machine, or end the login that the other rows use. */
const LEFT_OUT = /^POST \/(api\/(system|update)|logout)/;

/** Every route that takes a body also gets each shape as its whole body, and under an unknown name. @returns {Input[]} */
function forEveryRoute() {
  const [, underBasePath, atRoot] = readFileSync(new URL('../src/web/routes.rs', import.meta.url), 'utf8').split(/^static /m);
  const routes = (/** @type {string} */ table) => [...table.matchAll(/Route\("(P\w+)", "([^"]+)"/g)].map(([, method, path]) => `${method} ${path}`);
  const ways = [...routes(underBasePath).map((way) => way.replace('/', '')), ...routes(atRoot)].filter((way) => !LEFT_OUT.test(way));
  return ways.flatMap((way) => [{ way, text: 'HOLE', bytes: SMALL }, { way, text: '{"a":HOLE}', bytes: TEXT }]);
}

export const INPUTS = [...CHOSEN, ...forEveryRoute()];
