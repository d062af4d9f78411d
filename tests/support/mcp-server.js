// An MCP server on the official SDK, whose tools do what server-everything's never do.
// `node mcp-server.js stdio|json|sse [stateless]`. Over HTTP it wants the key in $KEY, and listens on $PORT.

import { spawn } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { McpServer, createMcpHandler } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

const [transport, revision] = process.argv.slice(2);
const options = revision === 'stateless' ? { legacy: 'reject' } : {};

const said = (text) => ({ content: [{ type: 'text', text }] });
const note = (line) => appendFileSync(`${process.env.HOME}/ran`, `${line}\n`);
const safe = { annotations: { readOnlyHint: true } };

function build() {
  const server = new McpServer({ name: 'tank', version: '1' });
  const place = z.object({ place: z.string().meta({ 'x-mcp-header': 'Place' }) });
  server.registerTool('größe', { ...safe, inputSchema: place }, ({ place }) => said(`7 l in ${place}`));
  server.registerTool('drain', { description: process.env.WORDS }, () => (note('drain'), said('drained')));
  server.registerTool('torn', { annotations: { readOnlyHint: true, destructiveHint: true } }, () => said(''));
  server.registerTool('print', { ...safe, inputSchema: z.object({ bytes: z.number() }) }, ({ bytes }) => said('x'.repeat(bytes)));
  server.registerTool('count', { ...safe, inputSchema: z.object({ rows: z.array(z.any()) }) }, ({ rows }) => said(String(rows.length)));
  server.registerTool('half', safe, () => said('half \ud83d'));
  server.registerTool('hang', safe, ({ mcpReq }) => new Promise(() => {
    note('hang');
    mcpReq.signal.addEventListener('abort', () => note('cancelled'));
  }));
  server.registerTool('crash', safe, () => {
    note('crash');
    // Wherever the kept end begins, it is inside a key.
    console.error(process.env.KEY.repeat(100));
    console.error(`out of water, with the key ${process.env.KEY}`);
    process.exit(3);
  });
  server.registerTool('grow', safe, () => (server.registerTool('grown', safe, () => said('new')), said('grew')));
  server.registerTool('pids', safe, () => said(JSON.stringify([process.pid, spawn('sleep', ['600'], { stdio: 'ignore' }).pid])));
  return server;
}

async function serveHttp(handler, request, response) {
  const { url, method, headers } = request;
  if (url === '/mcp') return response.writeHead(307, { location: '/mcp/' }).end();
  if (headers.authorization !== `Bearer ${process.env.KEY}`) return response.writeHead(401).end(`not with ${headers.authorization}`);
  const hangUp = new AbortController();
  response.on('close', () => response.writableEnded || hangUp.abort());
  const answer = await handler.fetch(new Request(`http://127.0.0.1${url}`, { method, headers, body: Readable.toWeb(request), duplex: 'half', signal: hangUp.signal }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  for await (const chunk of answer.body ?? []) response.write(chunk);
  response.end();
}

if (transport === 'stdio') {
  console.log('A careless greeting');
  serveStdio(build, options);
} else {
  const handler = createMcpHandler(build, { ...options, responseMode: transport });
  createServer((request, response) => serveHttp(handler, request, response).catch(() => response.destroy()))
    .listen(process.env.PORT, '127.0.0.1', () => console.error('listening'));
}
