// An MCP server over HTTP, as a process of its own.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { atEnd, waitFor } from './wait.js';

/** Starts a server on a port, and gives a function that kills it. */
export async function listen(t, args, env) {
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const [closed, printed] = [once(child, 'close'), []];
  const kill = () => (child.kill('SIGKILL'), closed);
  atEnd(t, kill);
  child.stderr.on('data', (text) => printed.push(text));
  await waitFor('an MCP server', () => printed.join('').includes('listening') || assert.equal(child.exitCode, null, printed.join('')));
  return kill;
}
