// Clients of the box's MCP server: the official ones, and bare requests.

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as FirstClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as FirstStdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as FirstHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { BINARY } from './box.js';
import { atEnd } from './wait.js';

export const STATELESS = '2026-07-28';
export const HANDSHAKE = '2025-11-25';

export const bridgeEnv = (box, token) => ({ BOTHY_URL: box.url, BOTHY_TOKEN: token, BOTHY_ROOT: `${box.stateDir}/ca/root.crt` });

/** `sdk` is 1, which has a handshake, or 2, which is held to the stateless revision. */
export async function connect(t, box, token, { sdk = 2, over = 'http' } = {}) {
  const info = { name: 'test', version: '1' };
  const client = sdk === 1 ? new FirstClient(info) : new Client(info, { versionNegotiation: { mode: { pin: STATELESS } } });
  const [Http, Stdio] = sdk === 1 ? [FirstHttp, FirstStdio] : [StreamableHTTPClientTransport, StdioClientTransport];
  const transport =
    over === 'http'
      ? new Http(new URL('/mcp', box.url), { fetch: box.fetch, requestInit: { headers: { authorization: `Bearer ${token}` } } })
      : new Stdio({ command: BINARY, args: ['mcp'], env: bridgeEnv(box, token) });
  atEnd(t, () => client.close());
  await client.connect(transport);
  const call = (name, given = {}, options = {}) => client.callTool({ name, arguments: given }, ...(sdk === 1 ? [undefined, options] : [options]));
  return { client, call };
}

export const textOf = (result) => result.content.map(({ text }) => text).join('\n');

let lastId = 0;

/** Sends one request with a client of `box.client`, and gives its `Reply`. */
export function send(client, method, params = {}, { version = HANDSHAKE, id = ++lastId, headers: more } = {}) {
  const headers = { accept: 'application/json, text/event-stream', 'mcp-protocol-version': version };
  if (version === STATELESS) {
    const _meta = { 'io.modelcontextprotocol/protocolVersion': version, 'io.modelcontextprotocol/clientCapabilities': {} };
    params = { ...params, _meta: { ..._meta, ...params._meta } };
    Object.assign(headers, { 'mcp-method': method, 'mcp-name': params.name });
  }
  return client.post('/mcp', { jsonrpc: '2.0', id: id ?? undefined, method, params }, { headers: { ...headers, ...more } });
}

export const begin = (client, name, given = {}, options = {}) => send(client, 'tools/call', { name, arguments: given }, options);

/** The last message of a reply, as JSON or as events. */
export const answerOf = async (reply) => JSON.parse((await (await reply).text()).trim().split('\ndata: ').at(-1));

export const resultOf = async (reply) => (await answerOf(reply)).result;
