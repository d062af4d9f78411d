// Playwright drives only its own builds of these browsers, so Debian's are driven by the W3C's
// protocols. Each gives `open(url)`, `evaluate(expression)`, `perform(actions)` and `screenshot()`.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import WebSocket from 'ws';
import { atEnd, freePort, waitFor } from '../support/index.js';

function makeHome(t) {
  const home = mkdtempSync(join(tmpdir(), 'bothy-browser-'));
  atEnd(t, () => rmSync(home, { recursive: true, force: true, maxRetries: 10 }));
  return home;
}

function start(t, program, args, HOME) {
  const { PATH, DISPLAY, XAUTHORITY } = process.env;
  const child = spawn(program, args, { env: { PATH, DISPLAY, XAUTHORITY, HOME }, stdio: 'ignore', detached: true });
  const exit = once(child, 'exit');
  atEnd(t, () => (process.kill(-child.pid, 'SIGKILL'), exit));
}

/** Over WebDriver BiDi, with the box's root in its profile. */
export async function firefox(t, box) {
  const [home, port] = [makeHome(t), await freePort()];
  const certutil = (...args) => execFileSync('certutil', ['-d', `sql:${home}`, ...args], { input: box.root });
  certutil('-N', '--empty-password');
  certutil('-A', '-a', '-n', 'bothy', '-t', 'C,,');
  // Offline, Firefox reaches only loopback.
  start(t, 'firefox-esr', ['--headless', '--offline', '--profile', home, '--remote-debugging-port', String(port)], home);
  const socket = await waitFor('Firefox', () => {
    const attempt = new WebSocket(`ws://127.0.0.1:${port}/session`);
    return once(attempt, 'open').then(() => attempt, () => null);
  });
  atEnd(t, () => socket.terminate());
  const waiting = [];
  socket.on('message', (text) => {
    const message = JSON.parse(text);
    waiting[message.id]?.(message);
  });
  async function send(method, params) {
    const reply = await new Promise((resolve) => socket.send(JSON.stringify({ id: waiting.push(resolve) - 1, method, params })));
    if (reply.error) throw new Error(`${method}: ${reply.message}`);
    return reply.result;
  }
  const { capabilities } = await send('session.new', { capabilities: {} });
  const { context } = await send('browsingContext.create', { type: 'tab' });
  return {
    version: capabilities.browserVersion,
    open: (url) => send('browsingContext.navigate', { context, url, wait: 'complete' }),
    async evaluate(expression) {
      const { result, exceptionDetails } = await send('script.evaluate', { expression: `JSON.stringify((${expression}) ?? null)`, target: { context }, awaitPromise: false });
      if (exceptionDetails) throw new Error(exceptionDetails.text);
      return JSON.parse(result.value);
    },
    perform: (actions) => send('input.performActions', { context, actions }),
    screenshot: async () => Buffer.from((await send('browsingContext.captureScreenshot', { context })).data, 'base64'),
  };
}

/** Over WebDriver. It has only the system's trust store, so it is told to accept any certificate. */
export async function webkit(t) {
  const port = await freePort();
  start(t, 'WebKitWebDriver', [`--port=${port}`], makeHome(t));
  async function send(path, body) {
    const { value } = await (await fetch(`http://127.0.0.1:${port}${path}`, body && { method: 'POST', body: JSON.stringify(body) })).json();
    if (value?.error) throw new Error(`${path}: ${value.error} ${value.message}`);
    return value;
  }
  await waitFor('WebKit', () => send('/status').catch(() => null));
  const { sessionId, capabilities } = await send('/session', { capabilities: { alwaysMatch: { acceptInsecureCerts: true } } });
  const command = (path, body) => send(`/session/${sessionId}/${path}`, body);
  return {
    version: capabilities.browserVersion,
    open: (url) => command('url', { url }),
    evaluate: (expression) => command('execute/sync', { script: `return ${expression}`, args: [] }),
    perform: (actions) => command('actions', { actions }),
    screenshot: async () => Buffer.from(await command('screenshot'), 'base64'),
  };
}
