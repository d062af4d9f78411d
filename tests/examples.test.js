// examples/: the lab's configuration, and both pages in a real browser, served as their README says.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { button, launchChromium } from './support/browser.js';
import { atEnd, call, fail, freePort, gate, startBox, startModel, waitFor } from './support/index.js';

const example = (path) => join(import.meta.dirname, '../examples', path);
const config = readFileSync(example('lab/agent.yaml'), 'utf8');
const files = { simulator: readFileSync(example('lab/simulator')) };

async function servePages(t, box, port) {
  const env = { PATH: process.env.PATH, BOTHY_URL: box.url, BOTHY_ROOT: box.path('state/ca/root.crt'), BOTHY_TOKEN: box.token };
  const vite = spawn(process.execPath, ['node_modules/vite/bin/vite.js', '--port', port], { cwd: example('pages'), env, stdio: ['pipe', 'pipe', 'inherit'] });
  const [closed, printed] = [once(vite, 'close'), []];
  atEnd(t, () => (vite.kill('SIGKILL'), closed));
  vite.stdout.on('data', (text) => printed.push(text));
  await waitFor('the pages', () => printed.join('').includes('ready') || assert.equal(vite.exitCode, null));
}

test('the lab is valid, and its probe reads with no model', async (t) => {
  const box = await startBox(t, { config, files });

  const { stdout, stderr } = await box.run(['check']);
  assert.match(stdout, /^probe_read +read-only .*simulated[^]*^valve_open +gated .*simulated/m);
  assert.doesNotMatch(stderr, /warning|note/);
  assert.match((await box.api.say('t', '/probe_read')).all('tool-output-available')[0].output, /simulated probe: 21\.\d °C/);
});

test("the lab's freezer warms while its door is open", async (t) => {
  const box = await startBox(t, { config, files });
  const freezer = async () => (await box.api.json('/api/watches')).watches[0].value;
  assert.ok(Math.abs((await waitFor('a reading', freezer)) + 80) < 1);
  await box.api.say('t', '/freezer_door {"position": "open"}');
  await waitFor('it to warm', async () => (await freezer()) > -78);
});

test('the pages', async (t) => {
  const [model, port] = [await startModel(t), await freePort()];
  const box = await startBox(t, { model, config: config.replace('5173', port), files });
  await servePages(t, box, port);
  const browser = await launchChromium(t, box.folder);

  for (const name of ['use-chat', 'assistant-ui']) {
    const page = await browser.newPage();
    const [complaints, received] = [[], []];
    page.setDefaultTimeout(120_000);
    page.on('console', (message) => ['warning', 'error'].includes(message.type()) && complaints.push(message.text()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('dialog', (dialog) => (complaints.push(dialog.message()), dialog.dismiss()));
    page.on('response', (response) => received.push(response.text().catch(() => '')));
    const press = (label) => button(page, label).click();
    const shows = (text) => page.locator('main').getByText(text).last().waitFor();
    const count = (text) => page.locator('article').getByText(text).count();
    const send = async (text) => (await page.getByLabel('Message').fill(text), press('Send'));
    const step = (title, body) => t.test(`${name}: ${title}`, async () => {
      await body();
      assert.deepEqual(complaints.splice(0), []);
    });
    await page.goto(`http://localhost:${port}/${name}.html`);

    await step('a reading, a refusal, and an approval after a reload', async () => {
      const open = call('valve_open', { valve: 'inlet', seconds: 1 });
      model.reply('Looking.', call('probe_read')).reply('Warm <b>enough</b>.', open).reply('As you wish.').reply('Opening.', open).reply('Filled.');

      await send('how warm?');
      await shows('simulated probe: 21.');
      await shows('Warm <b>enough</b>.');
      await press('Refuse');
      await shows('As you wish.');
      await shows('valve_open: refused');
      await send('fill it');
      await shows('simulator open inlet 1');
      await page.reload();
      await press('Approve');
      await shows('Filled.');

      assert.deepEqual([await count('Looking.'), await count('Opening.'), await count('simulated valve inlet: closed')], [1, 1, 1]);
    });

    await step('a reload in mid-answer catches up', async () => {
      const held = gate();
      model.reply('Half, ', held, 'and the rest.');
      await send('talk');
      await shows('Half,');

      const rejoined = page.waitForResponse(/\/stream$/);
      await page.reload();
      await rejoined;
      held.open();

      await shows('Half, and the rest.');
      assert.equal(await count('Half,'), 1);
    });

    await step('Stop ends the command and closes the valve', async () => {
      model.reply('Stopped it.');
      await send('/valve_open {"valve": "drain", "seconds": 120}');
      await press('Approve');
      await waitFor('the turn', async () => (await box.api.json('sessions?order=recent')).sessions[0].running);
      const running = await box.api.get(`vercel/${new URL(page.url()).hash.slice(1)}/stream`);
      await running.until('data-tool-output');

      await press('Stop');

      await shows(/stopped[^]*cleanup/);
      await send('what happened?');
      await shows('Stopped it.');
    });

    await step('a failure is shown, and the browser never gets the token', async () => {
      model.reply(fail(401, 'bad key'));
      await send('hello?');

      await page.getByRole('alert').getByText('bad key').waitFor();
      // assistant-ui's libraries also print it.
      complaints.splice(0, Infinity, ...complaints.filter((text) => !text.includes('bad key')));
      await page.close();
      const bodies = await Promise.all(received);
      assert.deepEqual([bodies.some((body) => body.includes('/fisk/v1')), bodies.some((body) => body.includes(box.token))], [true, false]);
    });
  }

  await t.test("another site's page cannot borrow the token", async () => {
    const response = await fetch(`http://localhost:${port}/fisk/v1/card`, { headers: { origin: 'http://other.example' } });
    assert.equal(response.status, 403);
  });
});
