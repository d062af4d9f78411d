// Chromium, trusting a box's root as a Linux user's does: through its NSS database, with no flag.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { atEnd } from './wait.js';

export const PASSWORD = 'correct horse';
export const PHONE = { viewport: { width: 360, height: 720 }, isMobile: true, hasTouch: true };

export async function addUser(box, name, role) {
  const { code, stderr } = await box.run(['user', 'add', name, '--role', role], { env: { BOTHY_PASSWORD: PASSWORD } });
  assert.equal(code, 0, stderr);
}

/** It reaches only loopback. */
export async function launchChromium(t, home) {
  const browser = await chromium.launch({
    executablePath: process.env.BOTHY_CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium']).toString().trim(),
    env: { PATH: process.env.PATH, HOME: home },
    args: ['--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'],
  });
  atEnd(t, () => browser.close());
  return browser;
}

/**
 * Returns `visit(t, {user, path, origin, ...contextOptions})`, which gives a page in a profile of its own,
 * signed in if `user` is given. Its test fails if a script throws, the page's policy refuses
 * something, or anything but the box is asked for.
 */
export async function startBrowser(t, box) {
  const home = mkdtempSync(join(tmpdir(), 'bothy-browser-'));
  atEnd(t, () => rmSync(home, { recursive: true, force: true }));
  const database = join(home, '.pki/nssdb');
  mkdirSync(database, { recursive: true });
  const certutil = (...args) => execFileSync('certutil', ['-d', `sql:${database}`, ...args], { input: box.root });
  certutil('-N', '--empty-password');
  certutil('-A', '-a', '-n', 'bothy', '-t', 'C,,');
  const browser = await launchChromium(t, home);

  return async function visit(t, { user = '', path = '/', origin = box.url, ...options } = {}) {
    const context = await browser.newContext({ baseURL: origin, permissions: ['clipboard-read', 'clipboard-write'], ...options });
    context.setDefaultTimeout(Number(process.env.BOTHY_DEADLINE_MS ?? 60_000));
    const faults = [];
    context.on('weberror', (thrown) => faults.push(thrown.error().stack));
    context.on('console', (message) => /Content Security Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
    context.on('request', (request) => new URL(request.url()).origin === origin || faults.push(`asked for ${request.url()}`));
    atEnd(t, async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    if (user) {
      const reply = await (await box.client({ token: null }).post('/login', { user, password: PASSWORD })).expect(200);
      const [name, value] = reply.headers['set-cookie'][0].split(';')[0].split('=');
      await context.addCookies([{ name, value, url: box.url, secure: true, httpOnly: true }]);
    }
    const page = await context.newPage();
    await page.goto(path);
    return page;
  };
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const link = (scope, name) => scope.getByRole('link', { name, exact: true });
export const field = (scope, label) => scope.getByLabel(label, { exact: true });

/** Waits until the text can be seen. */
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

export async function fillIn(scope, values) {
  for (const [label, value] of Object.entries(values)) await field(scope, label).fill(value);
}

export async function say(page, text) {
  await field(page, 'Message').fill(text);
  await button(page, 'Send').click();
}

/** Waits until these elements hold exactly these texts, so that nothing is lost or doubled. */
export async function holds(page, selector, texts) {
  const read = () => page.locator(selector).allTextContents();
  const same = ([selector, wanted]) => JSON.stringify([...document.querySelectorAll(selector)].map((one) => one.textContent)) === wanted;
  await page.waitForFunction(same, [selector, JSON.stringify(texts)]).catch(async () => assert.deepEqual(await read(), texts));
}

export const idle = (page) => button(page, 'Send').waitFor();
export const threadOf = (page) => new URL(page.url()).hash.split('/')[2];

export async function choose(page, action) {
  await button(page, 'Chat actions').click();
  await button(page, action).click();
}

export async function attach(page, files) {
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, 'Attach').click()]);
  await chooser.setFiles(files);
}
