// @ts-check
// What each of the worst inputs adds to memory, and whether that is given back. bothy runs under a cap.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { RUNNER, atEnd, call, inScope, startBox, startModel } from '../tests/support/index.js';
import { openSession, openSocket } from '../tests/support/iris.js';
import { INPUTS, KIB, MIB, SHAPES } from './inputs.js';
import { mib, table } from './report.js';

/** @import { Input } from './inputs.js' */

/** On all private memory, threads' stacks included. */
const CAP_BYTES = 64 * MIB;
const TIMES_MAX = 3;
/** What any request may take whatever its size: buffers, the largest tree, and the allocator's slack. */
const FIXED_KIB = 1536;
/** These miss the aim, as docs/performance.md says, and are only kept from getting worse. @type {Record<string, number>} */
const KNOWN_MISSES_KIB = { question: 4096, 'POST /api/markdown': 4096, 'PUT /api/config': 6144 };
/** After all the shapes of one input, with the threads and the sockets that they made. */
const KEPT_KIB_MAX = 1536;

/** An MCP server whose two tools take anything. `ask` needs approval. @param {object} scope */
async function startSink(scope) {
  const tools = ['take', 'ask'].map((name) => ({ name, inputSchema: { type: 'object' }, annotations: { readOnlyHint: name === 'take' } }));
  const server = createServer(async (request, response) => {
    const { id } = JSON.parse((await readText(request)) || '{}');
    const result = { protocolVersion: '2025-11-25', tools, content: [] };
    response.writeHead(id ? 200 : 202, { 'content-type': 'application/json' }).end(id && JSON.stringify({ jsonrpc: '2.0', id, result }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(scope, () => server.close().closeAllConnections());
  return { name: 'sink', url: `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}` };
}

/** A box, and the function that gives it one input and waits for the outcome. @param {object} scope */
async function startTarget(scope) {
  const model = (await startModel(scope)).always('ok');
  const config = {
    llm: { context_tokens: 100_000_000 },
    harness: { human_in_the_loop: { enabled: true } },
    commands: [{ name: 'echo', run: ['true', '{text}'], parameters: { text: {} } }],
    mcp_clients: [await startSink(scope)],
  };
  const box = await startBox(scope, { model, config, runner: ['prlimit', `--data=${CAP_BYTES}`, ...RUNNER] });
  const session = await openSession(box.api);
  let threads = 0;

  /** @param {string} way @param {string} text */
  async function send(way, text) {
    const thread = `t${threads++}`;
    model.requests.length = 0;
    if (way === 'frame') {
      // It stays open, so what an idle socket keeps is counted. Frames are taken in order.
      const socket = await openSocket(scope, box, { thread });
      socket.ws.send(text);
      await socket.turn('/box_status');
      return;
    }
    if (way === 'model') model.reply(call(text.slice(0, text.indexOf(' ')), text.slice(text.indexOf(' ') + 1)));
    const [method, pattern] = way.split(' ');
    const path = pattern?.replace(/^\/sessions\/\{id\}/, `/sessions/${session.id}`).replace(/\{\w+\}/g, 'a');
    const reply = await (path
      ? box.api.request(method, path, { body: text, headers: { 'content-type': 'application/json' } })
      : box.api.turn(thread, way === 'model' ? 'go' : `/${text}`));
    assert.ok(path ? reply.status !== 500 : reply.status === 200, `${way} gave ${reply.status}`);
    await reply.bytes();
  }
  return { box, send };
}

/**
 * What each shape added, and what all of them left behind.
 * @param {Awaited<ReturnType<typeof startTarget>>} target
 * @param {Input} input
 */
async function measure({ box, send }, { way, text, bytes, shapes = SHAPES }) {
  const fill = (/** @type {string} */ value) => text.replace('HOLE', () => value);
  // Small ones first, so that the code that they run is mapped.
  for (const shape of Object.values(shapes)) await send(way, fill(shape(2 * KIB)));
  const restingKiB = box.memoryKiB('RssAnon');
  const results = [];
  for (const [name, shape] of Object.entries(shapes)) {
    const sent = fill(shape(bytes));
    writeFileSync(`/proc/${box.pid}/clear_refs`, '5');
    const [ownKiB, codeKiB] = [box.memoryKiB('RssAnon'), box.memoryKiB('RssFile')];
    await send(way, sent);
    const addedKiB = Math.max(0, box.memoryKiB() - ownKiB - Math.max(codeKiB, box.memoryKiB('RssFile')));
    results.push({ name, sentKiB: sent.length / KIB, addedKiB });
  }
  const keptKiB = () => Math.max(0, box.memoryKiB('RssAnon') - restingKiB);
  // The reply's last byte may leave before its memory does.
  for (let tries = 0; tries < 20 && keptKiB() > KEPT_KIB_MAX; tries++) await sleep(50);
  return { results, keptKiB: keptKiB() };
}

/**
 * Returns what passed a limit.
 * @param {(input: Input) => boolean} isChosen
 * @returns {Promise<string[]>}
 */
export async function worst(isChosen) {
  const row = table('The worst inputs, MiB', ['Way in', 'Inputs', 'Costliest', 'Its size', 'Added', 'Most kept']);
  const inputs = INPUTS.filter(isChosen);
  const excesses = [];
  for (const way of new Set(inputs.map(({ way }) => way))) {
    let [costliest, mostKeptKiB, count] = [{ name: '', sentKiB: 0, addedKiB: -1 }, 0, 0];
    for (const input of inputs.filter((input) => input.way === way)) {
      const { results, keptKiB } = await inScope(async (/** @type {object} */ scope) => measure(await startTarget(scope), input));
      for (const result of results) {
        const { name, sentKiB, addedKiB } = result;
        if (!(addedKiB <= TIMES_MAX * sentKiB + (KNOWN_MISSES_KIB[way] ?? FIXED_KIB))) excesses.push(`${way} ${input.text}: ${name} of ${Math.round(sentKiB)} KiB added ${addedKiB} KiB`);
        if (addedKiB > costliest.addedKiB) costliest = result;
      }
      if (!(keptKiB <= (KNOWN_MISSES_KIB[way] ?? KEPT_KIB_MAX))) excesses.push(`${way} ${input.text}: ${keptKiB} KiB were not given back`);
      [mostKeptKiB, count] = [Math.max(mostKeptKiB, keptKiB), count + results.length];
    }
    row(way, String(count), costliest.name, mib(costliest.sentKiB), mib(costliest.addedKiB), mib(mostKeptKiB));
  }
  return excesses;
}
