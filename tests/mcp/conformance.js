// The official suite, for both eras. `not-applicable.yaml` lists what a server of tools leaves out.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { atEnd, startBox } from '../support/index.js';
import { HANDSHAKE, STATELESS } from '../support/mcp.js';

const SUITE = `${import.meta.dirname}/../../node_modules/@modelcontextprotocol/conformance/dist/index.js`;

/** The tools that its scenarios call. */
const commands = Object.entries({
  test_simple_text: 'echo This is a simple text response for testing.',
  test_error_handling: 'echo This tool intentionally returns an error for testing; exit 1',
  test_tool_with_progress: 'sleep 2.5; echo done',
  test_logging_tool: 'echo done',
  test_streaming_elicitation: 'echo done',
}).map(([name, script]) => ({ name, description: name, run: ['sh', '-c', script], tags: ['ai:read_only'] }));

/** The suite sends no token and trusts no root. A foreign Host or Origin is passed on as it is. */
async function startProxy(t, box) {
  const server = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${box.token}` };
    if (headers.host === own.host) headers.host = new URL(box.url).host;
    if (headers.origin === own.origin) headers.origin = box.url;
    const passed = request(box.url + incoming.url, { method: incoming.method, headers, ca: box.root, servername: '' }, (response) => {
      response.pipe(outgoing.writeHead(response.statusCode, response.headers));
    });
    outgoing.on('close', () => passed.destroy());
    incoming.pipe(passed.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => server.close().closeAllConnections());
  const own = new URL(`http://127.0.0.1:${server.address().port}/mcp`);
  return own.href;
}

for (const version of [HANDSHAKE, STATELESS]) {
  test(`the conformance suite for ${version}`, async (t) => {
    const box = await startBox(t, { config: { commands } });
    const flags = ['--url', await startProxy(t, box), '--suite', 'all', '--spec-version', version, '--expected-failures', `${import.meta.dirname}/not-applicable.yaml`];
    const suite = spawn(process.execPath, [SUITE, 'server', ...flags], { cwd: box.folder, env: {}, stdio: ['ignore', 'pipe', 'inherit'] });
    const [printed, [code]] = await Promise.all([text(suite.stdout), once(suite, 'close')]);
    assert.equal(code, 0, printed);
    t.diagnostic(/Total: .*/.exec(printed)[0]);
  });
}
