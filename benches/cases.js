// @ts-check
// What is measured. In every case five turns run at once, each on a connection of its own.

import { call, promptBody } from '../tests/support/index.js';

export const TURNS = 5;
export const DELTAS = 2000;
export const DELTA = 'a word, ';

const MB = 1_000_000;
const LINE = 'Probe 3 reads 21.4 C and valve "a" is shut.\n';
const PIECE = LINE.repeat(100).slice(0, 4000);

/**
 * @typedef {object} Case
 * @property {string} name
 * @property {number} [pastLimitKiB] How far it may pass 8 MiB. Without this it may also add no more than 1 MiB to another case.
 * @property {string} [against] That case, if it is not the first.
 * @property {boolean} [quick] One of the few that CI measures.
 * @property {boolean} [timed] Whether CPU and delay are reported: the turn does little but stream.
 * @property {boolean} [firstStart] Measured in the process that made the CA; otherwise after a restart.
 * @property {boolean} [secureModel] The model is reached over TLS too.
 * @property {boolean} [console] The owner has just set the box up and used the console.
 * @property {number} [historyBytes] What each thread holds beforehand.
 * @property {number} [replyBytes] Sent at full speed, in place of the paced deltas.
 * @property {number} [connections] Open at once, those of the turns included.
 * @property {boolean} [stalled] Every connection follows a turn, and reads nothing until all have ended.
 * @property {number} [sockets] Iris's sockets on the turns' threads, of which five stall, while 25 MiB is uploaded.
 * @property {{name: string}} [call] A tool call that comes before the reply.
 * @property {(thread: string) => object} [body] The request, in place of a short prompt.
 */

/** The first is the one that the others' memory is compared with. @type {Case[]} */
export const CASES = [
  { name: 'new threads', quick: true, pastLimitKiB: 0, timed: true },
  { name: 'first start', pastLimitKiB: 0, firstStart: true },
  { name: 'model over TLS', pastLimitKiB: 0, secureModel: true },
  { name: 'after using the console', quick: true, pastLimitKiB: 0, console: true },
  { name: '500 KB of history', timed: true, historyBytes: MB / 2 },
  { name: '5 MB of history', quick: true, timed: true, historyBytes: 5 * MB },
  { name: '32 connections', quick: true, pastLimitKiB: 0, connections: 32 },
  { name: '100 connections', pastLimitKiB: (100 - 32) * 64, connections: 100 },
  { name: '20 MB reply', replyBytes: 20 * MB },
  { name: '30 MB resent', body: resending(30 * MB) },
  // More than the kernel's socket buffers take, so that bothy's writes do stall.
  { name: '5 stalled readers', stalled: true, replyBytes: 8 * MB },
  { name: '32 stalled readers', pastLimitKiB: 1024, connections: 32, stalled: true, replyBytes: 8 * MB },
  { name: '20 sockets and an upload', pastLimitKiB: 0, sockets: 20, replyBytes: 200_000 },
  { name: '20 sockets, an upload and 8 MB replies', pastLimitKiB: 1024, sockets: 20, replyBytes: 8 * MB },
  { name: '20 MB attachment', body: attaching(20 * MB) },
  { name: 'a line of tool output', quick: true, pastLimitKiB: 0, call: call('line') },
  { name: '1 GB of tool output', against: 'a line of tool output', call: call('flood') },
];

export const CONFIG = {
  // A window so wide that no history is compacted: the model is sent all of it.
  llm: { context_tokens: 100_000_000 },
  commands: [
    { name: 'line', description: 'Print a line', run: ['echo', 'a line of output'] },
    { name: 'flood', description: 'Print 1 GB', run: ['sh', '-c', `yes a line of output | head -c ${1000 * MB}`] },
  ],
};

/**
 * Deltas that add up to `bytes`, rounded up to a whole one.
 * @param {number} bytes
 * @returns {string[]}
 */
export function bulk(bytes) {
  return Array(Math.ceil(bytes / PIECE.length)).fill(PIECE);
}

/**
 * @param {number} bytes
 * @returns {(thread: string) => object}
 */
export function resending(bytes) {
  const roles = ['user', 'assistant'];
  const history = bulk(bytes).map((text, index) => ({ id: `m${index}`, role: roles[index % 2], parts: [{ type: 'text', text }] }));
  return (thread) => promptBody(thread, thread, history);
}

/**
 * @param {number} bytes
 * @returns {(thread: string) => object}
 */
export function attaching(bytes) {
  const mediaType = 'application/octet-stream';
  const file = { type: 'file', mediaType, filename: 'readings.bin', url: `data:${mediaType};base64,${Buffer.alloc(bytes, LINE).toString('base64')}` };
  return (thread) => ({ id: thread, messages: [{ id: 'u1', role: 'user', parts: [file, { type: 'text', text: thread }] }] });
}
