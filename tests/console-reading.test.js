// How the console reads: its text, its size on the wire, and whether everyone can use it.

import assert from 'node:assert/strict';
import { mkdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { addUser, button, field, holds, link, PHONE, see, startBrowser } from './support/browser.js';
import { call, reasoning, seededRandom, sessionId } from './support/index.js';
import { startShed } from './support/shed.js';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');
const FIRST_LOAD_BYTES_MAX = 60_000;
/** A folder to keep a picture of every screen in. */
const SCREENSHOTS = process.env.BOTHY_SCREENSHOTS;

const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at)).join('');

const SAMPLE = String.raw`## Buffer

Mix **10 mM** Tris; see https://en.wikipedia.org/wiki/Tris_(buffer).

\[ \text{pH} = \text{p}K_a + \log_{10}\frac{[A^-]}{[HA]} \]

| Step | Amount |
|---|--:|
| Tris<br>base | $1.21 \pm 0.01$ g |

مرحبا بالعالم.

- [x] weigh

~~~py
print("done")  # at 21.5
~~~
`;

test('the console is read', async (t) => {
  const { model, box } = await startShed(t);
  await addUser(box, 'ada', 'owner');
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada', path: '/health' });
  let threads = 0;
  async function show(text) {
    model.reply(text);
    await box.api.say(`t${++threads}`, `case ${threads}`);
    await page.goto(`/#/chat/${sessionId(`t${threads}`)}`);
    await holds(page, '.bubble', [`case ${threads}`]);
    await page.locator('.prose:not([aria-busy])').waitFor();
  }

  await t.test('the first load is under 60 KB on the wire, and holds no other page', async (t) => {
    await page.goto('/');
    await see(page, 'Your chats will appear here.');
    const loaded = await page.evaluate(() => ['navigation', 'resource'].flatMap((type) => performance.getEntriesByType(type).map((entry) => entry.toJSON())));
    // A browser counts 300 bytes for each response's headers, which is more than h2 spends.
    const bytes = loaded.reduce((sum, { transferSize }) => sum + transferSize, 0);
    t.diagnostic(`${bytes} bytes in ${loaded.length} responses`);
    assert.ok(bytes > 20_000 && bytes < FIRST_LOAD_BYTES_MAX, `${bytes} bytes`);
    assert.deepEqual(loaded.filter(({ name }) => name.includes('/pages/')), []);
  });

  await t.test('Markdown of any length, streamed in any pieces, equals the whole text parsed at once', async () => {
    const below = seededRandom(7);
    const pieces = ['# h\n', '\n', '\n', 'a *b*\n', '1. x\n', '   - y\n', '```\n', '    z\n', '> q\n', '|a|b|\n', '|-|-|\n', '===\n', '[r]\n', '$x_1$ 😀\n', `${'long '.repeat(400)}\n`];
    const texts = [
      `1. Run:\n\n   \`\`\`py\n${lines(550, () => '   a*b*c + __name__ # ok\n')}   \`\`\`\n2. Done\n`,
      lines(150, (at) => `${at + 1}. **Step** ${'and so on '.repeat(9)}\n   - a*b*c\n${at === 140 ? '\n' : ''}`),
      `See [the manual][m].\n\n${lines(300, () => `${'word '.repeat(9)}\n\n`)}[m]: https://a.test/\n`,
      `*${'one line '.repeat(5000)}end*`,
      ...Array.from({ length: 4 }, () => lines(300, () => pieces[below(pieces.length)])),
    ];
    for (const text of texts) {
      const cuts = [...Array.from({ length: 6 }, () => below(text.length)).sort((a, b) => a - b), text.length];
      const [streamed, whole] = await page.evaluate(
        async ([text, cuts]) => {
          const [{ Markdown, drawn }, { build }, { api }] = await Promise.all(['chat/markdown', 'chat/prose', 'app/api'].map((name) => import(`/assets/${name}.js`)));
          const markdown = new Markdown();
          for (const cut of cuts) {
            markdown.update(text.slice(0, cut).toWellFormed(), cut === text.length);
            while (markdown.element.ariaBusy) await drawn();
          }
          const blocks = await api('POST', '/api/markdown', { text });
          return [markdown.element.innerHTML, blocks.map((block) => build(block).outerHTML).join('')];
        },
        [text, cuts],
      );
      assert.ok(streamed === whole, `the text that begins ${JSON.stringify(text.slice(0, 30))}, cut at ${cuts}`);
    }
  });

  await t.test('a block over the limit is shown whole, as plain text that says so', async () => {
    const list = lines(30_000, (at) => `- ${at}\n`);
    await show(`# Title\n\n${list}`);
    await holds(page, '.prose > *', ['Title', 'The rest is too long to format.', list]);
  });

  await t.test('links end where they should, and formulas, breaks and Arabic are drawn', async () => {
    await show(`${SAMPLE}\n(https://a.test/x) https://a.test/yを見て。 https://ja.test/wiki/東京です https://de.test/Zürich, $5-$10`);
    await holds(page, '.prose a', ['https://en.wikipedia.org/wiki/Tris_(buffer)', 'https://a.test/x', 'https://a.test/y', 'https://ja.test/wiki/東京', 'https://de.test/Zürich']);
    assert.deepEqual(await Promise.all(['math', 'math mfrac', 'td br'].map((tag) => page.locator(`.prose ${tag}`).count())), [2, 1, 1]);
    const direction = (text) => page.getByText(text).evaluate((block) => getComputedStyle(block).direction);
    assert.deepEqual([await direction('Mix'), await direction('مرحبا')], ['ltr', 'rtl']);
    await see(page, '$5-$10');
  });

  await t.test('axe finds nothing serious on any screen, and a phone’s buttons are 44 px', async (t) => {
    model.reply(reasoning('Hmm.'), SAMPLE, call('probe')).reply('It is 21.5.', call('valve'));
    await box.api.say('all', 'Make the buffer');
    await box.api.post('/sessions', { originChannel: 'cron', originThreadTs: '1' });
    const { id } = await (await box.api.post('/api/runs?wait=false', { tool: 'pump' })).json();
    await box.api.post('/api/runs', { tool: 'heater' });
    if (SCREENSHOTS) mkdirSync(SCREENSHOTS, { recursive: true });
    const found = [];

    // Layout depends on the width, and contrast on the colours, so two of the four cover both.
    const looks = [['wide', 'light'], ['phone', 'dark'], ...(SCREENSHOTS ? [['wide', 'dark'], ['phone', 'light']] : [])];
    for (const [width, colorScheme] of looks) {
      const options = { ...(width === 'phone' && PHONE), colorScheme, reducedMotion: 'reduce' };
      async function check(page, name) {
        if (await page.evaluate(() => !window.axe)) await page.evaluate(AXE);
        const violations = await page.evaluate(async () => (await window.axe.run({ resultTypes: ['violations'] })).violations);
        for (const { id, impact, nodes } of violations) {
          if (impact === 'serious' || impact === 'critical') found.push(`${name}, ${width}: ${id}: ${nodes[0].html.slice(0, 120)}`);
        }
        const faults = await page.evaluate(() => {
          const isSmall = (box) => box.width > 0 && Math.min(box.width, box.height) < 43.9;
          const small = [...document.querySelectorAll('button, summary, a.row, .tabs a')].filter((one) => isSmall(one.getBoundingClientRect()));
          const wide = [...document.querySelectorAll('html, .panels, .scroller, .run-bar, dialog')].filter((one) => one.scrollWidth > one.clientWidth);
          return [...small, ...wide].map((one) => one.outerHTML.slice(0, 120));
        });
        if (width === 'phone') found.push(...faults.map((html) => `${name}: too small or too wide: ${html}`));
        if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${width}-${colorScheme}-${name}.png` });
      }

      const stranger = await visit(t, options);
      await field(stranger, 'Password').waitFor();
      await check(stranger, 'sign-in');
      await stranger.goto('/trust');
      await check(stranger, 'trust');
      await stranger.close();

      const page = await visit(t, { ...options, user: 'ada', path: '/#/settings' });
      await link(page, 'Audit').waitFor();
      await button(page, 'Approve heater').waitFor();
      const hashes = await page.locator('.tabs a, .side > a:not([href^="#/chat"], [href="#/settings"])').evaluateAll((links) => links.map(({ hash }) => hash));
      await check(page, 'bar');
      await page.locator('.run-bar summary').click();
      for (const hash of [...hashes, `#/chat/${sessionId('all')}`, '#/chat']) {
        await page.evaluate((hash) => new Promise((done) => ((onhashchange = done), (location.hash = hash))), hash);
        await page.locator('.panel:not([hidden]), .greeting, .scroller:not([aria-busy]) math').first().waitFor();
        await check(page, hash.slice(2, 20).replace('/', '-'));
      }
      await button(page, 'Run a tool').click();
      await field(page, 'Find a tool').waitFor();
      await check(page, 'tools');
      await page.getByRole('dialog').getByRole('button', { name: /^valve/ }).click();
      await check(page, 'tool-form');
      await page.close();
    }

    await box.api.post(`/api/runs/${id}/stop`);
    assert.deepEqual(found, []);
  });
});
