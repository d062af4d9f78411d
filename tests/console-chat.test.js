// The console's chat, in Chromium.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { addUser, attach, button, choose, field, fillIn, holds, idle, PHONE, say, see, startBrowser, threadOf } from './support/browser.js';
import { call, cutOff, fail, freeAddress, gate, reasoning, sessionId } from './support/index.js';
import { startShed } from './support/shed.js';

const PNG = Buffer.from('iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==', 'base64');

test('the console’s chat', async (t) => {
  const { model, box, ran } = await startShed(t, { listen: await freeAddress() });
  await addUser(box, 'ada', 'owner');
  await addUser(box, 'bo', 'member');
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada' });
  const story = (name, body) =>
    t.test(name, async (t) => {
      model.reset();
      ran();
      await page.goto('/#/chat');
      await page.locator('.greeting').waitFor();
      await body(t);
    });

  await story('an approval waits through a reload, and runs only what was approved', async () => {
    model.reply(call('valve', { label: 'a' }), call('heater', { label: 'b' })).reply('One of two.');
    await say(page, 'both');
    await see(page.getByLabel('Approval'), 'valve a');
    await page.reload();
    assert.deepEqual(ran(), []);
    await button(page, 'Approve').waitFor();
    await page.locator('.foot').evaluate((foot) => {
      const clickAtOnce = () => foot.querySelector('.primary')?.click();
      new MutationObserver(clickAtOnce).observe(foot, { childList: true });
    });
    await button(page, 'Approve').click();
    await see(page.getByLabel('Approval'), 'heater b');
    await button(page, 'Deny').click();
    await holds(page, '.prose', ['One of two.']);
    assert.deepEqual(ran(), ['valve a']);
    assert.match((await page.locator('.tool summary small').allTextContents()).join(), /^[\d.]+ m?s,Not allowed$/);
  });

  await story('a long wait for the model is explained', async () => {
    const [slow, held] = [gate(), gate()];
    model.reply(slow, 'At last', held);
    await say(page, 'hello');
    await see(page, 'Waiting for the model');
    slow.open();
    await see(page, 'At last');
    assert.equal(await page.getByText('Waiting for the model').count(), 0);
    held.open();
    await idle(page);
  });

  await story('a call that was denied or passed over never looks as if it ran', async () => {
    model.reply(call('valve')).reply(call('heater')).reply('As you like.');
    await say(page, 'open');
    await button(page, 'Deny').click();
    await see(page.getByLabel('Approval'), 'heater');
    await say(page, 'no, wait');
    await see(page, 'As you like.');
    await holds(page, '.tool summary small', ['Not allowed', 'Not allowed']);
    await page.reload();
    await holds(page, '.tool summary small', ['Not allowed', 'Not allowed']);
    assert.deepEqual(ran(), []);
  });

  await story('a reply that broke off or was stopped stays marked, in an export too', async () => {
    model.reply('The dose is 1', cutOff()).reply('Or 2', gate()).reply('Whole.').reply('Again.');
    await say(page, 'dose?');
    await button(page, 'Try again').waitFor();
    await say(page, 'sure?');
    await see(page, 'Or 2');
    await button(page, 'Stop').click();
    await see(page, 'Stopped.');
    for (const [text, reply] of [['well?', 'Whole.'], ['thanks', 'Again.']]) {
      await say(page, text);
      await see(page, reply);
      await idle(page);
    }
    const marks = ['This turn did not finish.', 'Stopped.', '', ''];
    await holds(page, '.cut', marks);
    await page.reload();
    await holds(page, '.cut', marks);
    const { messages } = await box.api.json(`/api/export/${threadOf(page)}?format=json`);
    assert.deepEqual(messages.filter(({ unfinished }) => unfinished).map(({ text }) => text), ['The dose is 1', 'Or 2']);
  });

  await story('questions of each kind are answered, and stay readable', async () => {
    model.reply(call('ask_human_select', { question: 'Which?', options: ['A', 'B'] }));
    model.reply(call('ask_human_input', { question: 'How long?' })).reply(call('ask_human_confirm', { question: 'Sure?' })).reply('Fine.');
    await say(page, 'ask');
    await button(page, 'B').click();
    await field(page, 'How long?').fill('5 min');
    await page.keyboard.press('Enter');
    await button(page, 'No').click();
    await see(page, 'Fine.');
    await holds(page, '.answered', ['Which?B', 'How long?5 min', 'Sure?No']);
  });

  await story('a reload, a second device and a dropped connection rejoin a running turn', async (t) => {
    const [first, second] = [gate(), gate()];
    model.reply(reasoning('Hmm.'), 'Before.', call('probe')).reply('One, ', first, 'two, ', second, 'three.');
    await say(page, 'count');
    await see(page, 'One,');
    await page.reload();
    const phone = await visit(t, { ...PHONE, user: 'ada', path: page.url() });
    await see(phone, 'One,');
    first.open();
    for (const device of [page, phone]) await holds(device, '.reply > .prose', ['Before.', 'One, two,']);
    await phone.context().setOffline(true);
    await see(phone, 'The box cannot be reached');
    second.open();
    await idle(page);
    await phone.context().setOffline(false);
    for (const device of [page, phone]) {
      await holds(device, '.bubble, .reply > .prose, .tool b', ['count', 'Before.', 'probe', 'One, two, three.']);
    }
    assert.equal(await page.getByText('Hmm.').count(), 0);
    await page.getByText('Reasoning').click();
    await see(page, 'Hmm.');

    model.reply('Heard.');
    await say(phone, 'from the bench');
    await holds(page, '.bubble', ['count', 'from the bench']);
    assert.deepEqual([ran(), model.requests.length], [['probe x'], 3]);
  });

  await story('a tool’s output is live, and Stop ends it', async () => {
    model.reply(call('pump'));
    await say(page, 'pump');
    await see(page.getByLabel('Output'), 'primed');
    await button(page, 'Stop').click();
    await see(page, 'Stopped.');
    assert.deepEqual(ran(), ['pump x', 'cleanup']);
  });

  await story('the page says when the model is being tried again', async () => {
    const hold = gate();
    model.reply(fail(529, 'overloaded', { 'retry-after': '0' })).reply(hold, 'Back.');
    await say(page, 'hello');
    await see(page, 'The model did not answer. Trying again');
    hold.open();
    await holds(page, '.prose, .foot', ['Back.', '']);
  });

  await story('try again, regenerate, edit, copy, compact and reset', async () => {
    model.reply(call('probe')).reply(fail(400, 'no good')).reply('First.').reply('Second.').reply('Third.').reply('*Fourth.*');
    await say(page, 'one');
    await button(page, 'Try again').click();
    await holds(page, '.bubble, .tool b, .prose', ['one', 'probe', 'First.']);
    assert.deepEqual(ran(), ['probe x']);
    await say(page, 'two');
    await see(page, 'Second.');
    await button(page, 'Regenerate').click();
    await holds(page, '.bubble, .prose', ['one', 'First.', 'two', 'Third.']);
    await button(page, 'Edit').first().click();
    await field(page, 'Edit message').fill('uno');
    await button(page.locator('.prompt'), 'Send').click();
    await holds(page, '.bubble, .prose', ['uno', 'Fourth.']);
    await page.reload();
    await holds(page, '.bubble, .prose', ['uno', 'Fourth.']);
    await button(page, 'Copy reply').click();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), '*Fourth.*');

    model.reply(fail(400, 'no summary'));
    await choose(page, 'Compact');
    await see(page.locator('.foot'), 'no summary');
    assert.equal(await button(page, 'Try again').count(), 0, 'it would regenerate a turn that is whole');

    model.always('A summary.');
    await choose(page, 'Compact');
    await see(page, 'The chat is compacted.');
    await choose(page, 'Reset');
    await button(page, 'Reset').click();
    await holds(page, '.bubble', []);
    await say(page, 'afresh');
    await see(page, 'A summary.');
    assert.deepEqual(model.requests.at(-1).history, [{ type: 'user', text: 'afresh' }]);
  });

  await story('streamed Markdown ends as it would have whole, however long its blocks', async () => {
    const lines = (count, line) => Array.from({ length: count }, (_, at) => line(at)).join('');
    const code = lines(1500, (at) => `print(${at}) 😀\n`);
    const text = `# Title\n\n1. a\n\n2. b\n\n\`\`\`py\n${code}\`\`\`\n\n|n|\n|-|\n${lines(2500, (at) => `|${at}|\n`)}\nSee https://a.test/x_y_z?a=1&b=2.\n\nEnd`;
    const cuts = [3, 10, 14, 16, 17, 22, 24, 29, 40, text.indexOf('|n|') + 3, text.indexOf('|0|'), text.length - 1];
    const gates = cuts.map(() => gate());
    model.reply(...cuts.flatMap((cut, at) => [text.slice(cuts[at - 1], cut), gates[at]]), 'd');
    let parsed = page.waitForResponse('**/api/markdown');
    await say(page, 'write');
    for (const hold of gates) {
      await parsed;
      parsed = page.waitForResponse('**/api/markdown');
      hold.open();
    }
    const shown = async () => {
      await see(page, /^End$/);
      return page.locator('.prose').evaluate((prose) => ({
        blocks: [...prose.children].map((block) => block.className || block.localName).join(),
        code: prose.querySelector('pre').textContent,
        counts: ['li', 'th', 'td'].map((tag) => prose.querySelectorAll(tag).length),
        link: prose.querySelector('a').href,
      }));
    };
    const expected = { blocks: 'h2,ol,code,table,p,p', code, counts: [2, 1, 2500], link: 'https://a.test/x_y_z?a=1&b=2' };
    assert.deepEqual(await shown(), expected);
    await page.reload();
    assert.deepEqual(await shown(), expected);
  });

  await story('files come by button, drop, paste and camera, and go back out', async (t) => {
    model.reply(call('write_file', { path: 'out.csv', content: 'a,b' }), call('attach', { path: 'out.csv' })).reply('Got them.');
    await attach(page, [{ name: 'bed.png', mimeType: 'image/png', buffer: PNG }]);
    await field(page, 'Message').evaluate((message) => {
      const holding = (name) => {
        const data = new DataTransfer();
        data.items.add(new File([name === 'huge' ? new Uint8Array(26 << 20) : '1,2'], name));
        return data;
      };
      message.dispatchEvent(new ClipboardEvent('paste', { clipboardData: holding('pasted ü.csv') }));
      for (const name of ['dropped.csv', 'huge']) message.dispatchEvent(new DragEvent('drop', { dataTransfer: holding(name), bubbles: true }));
    });
    await see(page, 'huge was not attached');
    await button(page, 'Send').click();
    await see(page, 'Got them.');
    await holds(page, '.file b', ['pasted ü.csv', 'dropped.csv', 'out.csv']);
    await page.waitForFunction(() => document.querySelector('.picture img').naturalWidth === 1);
    assert.equal(model.requests[0].history.find(({ type }) => type === 'image').data, PNG.toString('base64'));
    const [download] = await Promise.all([page.waitForEvent('download'), page.locator('.reply .file').click()]);
    assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path(), 'utf8')], ['out.csv', 'a,b']);

    const phone = await visit(t, { ...PHONE, user: 'ada' });
    await button(phone, 'Attach').tap();
    const [camera] = await Promise.all([phone.waitForEvent('filechooser'), button(phone, 'Take a photo').tap()]);
    assert.equal(await camera.element().getAttribute('capture'), 'environment');
  });

  await story('a photo too large for the model goes with a smaller copy', async () => {
    model.reply('Seen.');
    await field(page, 'Message').evaluate(async (message) => {
      const canvas = new OffscreenCanvas(3000, 300);
      canvas.getContext('2d');
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([await canvas.convertToBlob(), new Uint8Array(4 << 20)], 'gel.png', { type: 'image/png' }));
      message.dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
      // Before the copy can have been made.
      message.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
    });
    await see(page, 'Seen.');
    assert.deepEqual(model.requests[0].history.flatMap(({ mediaType }) => mediaType ?? []), ['image/jpeg']);
    await page.waitForFunction(() => [...document.querySelectorAll('.picture img')].map((one) => one.naturalWidth).join() === '3000,2000');
  });

  await story('hostile text stays text, and an uploaded page never runs', async () => {
    const html = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>';
    const links = '[a](javascript:window.ran=1) [b](data:text/html,x) [c](/logout) <javascript:x> ![d](https://remote.test/d.png)';
    model.reply(reasoning(html), `${html}\n\n${links}\n\n\`\`\`"><b>\n${html}\n\`\`\``, call('probe', { label: html }), call('valve', { label: `\u202e${html}` }));
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" onload="localStorage.ran=1"/>';
    await attach(page, [
      { name: '<img src=x onerror=ran=1>.html', mimeType: 'text/html', buffer: Buffer.from('<script>localStorage.ran=1</script>') },
      { name: 'a.svg', mimeType: 'image/svg+xml', buffer: Buffer.from(svg) },
      { name: 'a.png', mimeType: 'image/png', buffer: Buffer.from(svg) },
    ]);
    await say(page, html);
    await see(page.getByLabel('Approval'), '\\xe2\\x80\\xae<img');
    await page.getByText('Reasoning').click();
    await holds(page, '.bubble, .prose p:first-child, .prose pre, .tool:not([hidden]) dd', [html, html, html, `${html}\n`, html]);
    assert.equal(await page.locator('#app :is(script, img:not(.logo))').count(), 0);
    assert.deepEqual(await page.locator('.prose a').evaluateAll((all) => all.map(({ href }) => href)), ['https://remote.test/d.png']);
    const addresses = await page.locator('a.file').evaluateAll((all) => all.map(({ href }) => href));
    assert.equal(addresses.length, 3);
    for (const address of addresses) await assert.rejects(page.goto(address), /Download is starting/);
    await page.goto('/#/settings/audit');
    await see(page, html);
    assert.deepEqual(await page.evaluate(() => [window.ran, localStorage.ran]), [undefined, undefined]);
  });

  await story('chats are searched, renamed, exported and deleted', async () => {
    model.reply('The *culture* is cloudy.', call('probe', { label: 'jar' })).reply('Done.');
    await say(page, 'look at "it"\nplease');
    await see(page, 'Done.');
    await choose(page, 'Rename');
    await field(page, 'Title').fill('Jar #3');
    await page.keyboard.press('Enter');
    await holds(page, 'h1', ['Jar #3']);
    await page.keyboard.press('Control+k');
    await page.keyboard.type('CLOUDY');
    await holds(page, '.thread a', ['Jar #3']);

    const exported = async (format) => {
      const [download] = await Promise.all([page.waitForEvent('download'), choose(page, `Export as ${format}`)]);
      return [download.suggestedFilename(), readFileSync(await download.path(), 'utf8')];
    };
    const [name, markdown] = await exported('Markdown');
    assert.equal(name, 'Jar #3.md');
    assert.match(markdown, /^# Jar \\#3\n\n## ada, .+\n\n> look at "it"\n> please\n\n\*\*Assistant\*\*\n\n> The \*culture\* is cloudy\.\n\n\*\*Call\*\* probe\n\n {4}\{"label":"jar"\}/);
    const { messages } = JSON.parse((await exported('JSON'))[1]);
    assert.deepEqual(messages.map(({ type }) => type), ['user', 'assistant', 'call', 'result', 'assistant']);
    assert.equal(messages[0].text, 'look at "it"\nplease');

    const session = threadOf(page);
    await choose(page, 'Delete');
    await button(page, 'Delete').click();
    await see(page, 'Nothing found.');
    await (await box.api.get(`/api/export/${session}`)).expect(404);
  });

  await story('two users cannot see each other', async (t) => {
    model.reply('For Ada.').reply('For Bo.');
    const bo = await visit(t, { user: 'bo' });
    await say(page, 'ada’s secret');
    await see(page, 'For Ada.');
    await say(bo, 'bo’s secret');
    await see(bo, 'For Bo.');
    await holds(bo, '.thread a', ['bo’s secret']);
    const [hers, his] = [page.url(), bo.url()];
    for (const [one, other] of [[page, his], [bo, hers]]) {
      await one.goto(other);
      await see(one, 'There is no such chat');
    }
    await fillIn(page, { 'Search chats': 'secret' });
    await holds(page, '.thread a', ['ada’s secret']);
  });

  await story('ten tabs follow one turn', async () => {
    const hold = gate();
    model.reply('Start, ', hold, 'end.');
    await say(page, 'ten');
    await see(page, 'Start,');
    const tabs = [page, ...(await Promise.all(Array.from({ length: 9 }, () => page.context().newPage())))];
    await Promise.all(tabs.slice(1).map((tab) => tab.goto(page.url()).then(() => see(tab, 'Start,'))));
    hold.open();
    for (const tab of tabs) await holds(tab, '.prose', ['Start, end.']);
    for (const tab of tabs.slice(1)) await tab.close();
  });

  await story('busy, claimed and offline are explained, and the draft is kept', async () => {
    const hold = gate();
    model.always(hold, 'Free.');
    const turns = await Promise.all([1, 2, 3, 4, 5].map((n) => box.api.turn(`busy-${n}`, 'wait')));
    await say(page, 'my draft');
    await see(page.getByRole('alert'), /five|5/);
    await page.reload();
    assert.equal(await field(page, 'Message').inputValue(), 'my draft');
    await page.context().setOffline(true);
    await button(page, 'Send').click();
    await see(page.getByRole('alert'), 'The box cannot be reached. Your message is kept');
    hold.open();
    await Promise.all(turns.map((turn) => turn.finished()));
    await page.context().setOffline(false);
    await button(page, 'Send').click();
    await holds(page, '.bubble, .prose', ['my draft', 'Free.']);
    await idle(page);

    const rival = gate();
    model.reply('Theirs', rival).reply('Mine.');
    await page.route(/vercel\?detail/, async (route) => (await box.api.turn(threadOf(page), 'first'), route.continue()), { times: 1 });
    await say(page, 'second');
    await see(page.getByRole('alert'), 'changed on another device');
    await see(page, 'Theirs');
    rival.open();
    await button(page, 'Send').click();
    await holds(page, '.bubble', ['my draft', 'first', 'second']);
    await see(page, 'Mine.');
  });

  await story('a long thread shows its end first, and the rest on scrolling up', async () => {
    model.always((request) => `Re: ${request.prompt}`);
    for (let n = 1; n <= 20; n++) await box.api.say('long', `n${n}`);
    await page.goto(`/#/chat/${sessionId('long')}`);
    await see(page, 'Re: n20');
    assert.equal(await page.locator('.turn').count(), 12);
    await page.locator('.scroller:not([aria-busy])').hover();
    await page.mouse.wheel(0, -10_000);
    await see(page, /^Re: n1$/);
  });

  await story('after a power cut in mid-tool the page says so, and runs nothing again', async () => {
    model.reply('Pumping.', call('pump'));
    await say(page, 'go');
    await see(page, 'primed');
    await fillIn(page, { Message: 'unsent' });
    await box.restart();
    await see(page, 'it may or may not have taken effect');
    await page.reload();
    await see(page.getByLabel('Output'), /taken effect\s+primed/);
    await holds(page, '.bubble, .prose', ['go', 'Pumping.']);
    assert.equal(await field(page, 'Message').inputValue(), 'unsent');
    assert.deepEqual(ran(), ['pump x', 'cleanup']);
  });
});
