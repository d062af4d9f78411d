// An MCP server on the official SDK that keeps sessions, and closes a call's stream while it works.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { McpServer, WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/server';
import { atEnd, startBox, waitFor } from './support/index.js';
import { openPage } from './support/pages.js';

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message }) - 1),
    async replayEventsAfter(id, { send }) {
      const { stream } = events[id];
      for (const [at, event] of events.entries()) if (at > Number(id) && event.stream === stream) await send(String(at), event.message);
      return stream;
    },
  };
}

/** Its tool `bake` closes its stream, and answers once bothy has come back for the rest. */
async function startOven(t) {
  const oven = { sessions: new Map(), bakes: 0, returns: 0, forgets: false };
  async function open() {
    const server = new McpServer({ name: 'oven', version: '1' });
    server.registerTool('bake', { annotations: { readOnlyHint: true } }, async ({ http }) => {
      oven.bakes += 1;
      const before = oven.returns;
      http.closeSSE();
      await waitFor('bothy to come back', () => oven.returns > before);
      return { content: [{ type: 'text', text: 'baked' }] };
    });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: eventStore(),
      retryInterval: 50,
      onsessioninitialized: (id) => void oven.sessions.set(id, transport),
      onsessionclosed: (id) => void oven.sessions.delete(id),
    });
    await server.connect(transport);
    return transport;
  }
  async function serve(request, response) {
    const { method, headers } = request;
    if (method === 'GET') oven.returns += 1;
    const transport = headers['mcp-session-id'] ? oven.sessions.get(headers['mcp-session-id']) : await open();
    if (!transport || (method === 'GET' && oven.forgets)) return response.writeHead(404).end('no such session');
    const body = method === 'POST' ? Readable.toWeb(request) : undefined;
    const answer = await transport.handleRequest(new Request('http://127.0.0.1/mcp', { method, headers, body, duplex: 'half' }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  }
  const server = createServer((request, response) => serve(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => (oven.sessions.forEach((transport) => transport.close()), server.close().closeAllConnections()));
  return Object.assign(oven, { config: { mcp_clients: [{ name: 'oven', url: `http://127.0.0.1:${server.address().port}/mcp` }] } });
}

const bake = async (box) => (await openPage('ai7', box).send('/oven_bake')).calls.map(({ state, output }) => `${state}: ${output}`).join();

test('a stream that the server closes is taken up again, and the call is never repeated', async (t) => {
  const oven = await startOven(t);
  const box = await startBox(t, { config: oven.config });

  assert.deepEqual([await bake(box), await bake(box), oven.bakes], ['done: baked', 'done: baked', 2]);

  oven.forgets = true;
  assert.match(await bake(box), /^error: .*could not be resumed.*404.*may or may not have taken effect$/);
  assert.equal(oven.bakes, 3);
});

test('a session is ended by `check`, by a change of configuration, and when bothy ends', async (t) => {
  const oven = await startOven(t);
  const box = await startBox(t, { config: oven.config });
  const [first] = await waitFor('a session', () => oven.sessions.size === 1 && [...oven.sessions.keys()]);

  assert.match((await box.run(['check'])).stdout, /^oven_bake/m);
  assert.deepEqual([...oven.sessions.keys()], [first]);

  oven.config.mcp_clients[0].alias = 'kiln';
  await (await box.api.request('PUT', '/api/config', { body: JSON.stringify(oven.config) })).expect(200);
  await waitFor('only a new session', () => oven.sessions.size === 1 && !oven.sessions.has(first));

  assert.equal((await box.stop()).code, 0);
  assert.equal(oven.sessions.size, 0);
});
