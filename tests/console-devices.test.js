// The console when two things happen close together, and when it would be easy to claim too much.

import assert from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { addUser, attach, button, choose, field, fillIn, holds, idle, link, PASSWORD, PHONE, say, see, startBrowser, threadOf } from './support/browser.js';
import { call, gate, sessionId, startBox, startModel, waitFor } from './support/index.js';
import { shedConfig } from './support/shed.js';

/** The shed's commands, and some more. `laser` prints a lot; its cleanup waits for the file `off`, which holds its exit code. */
const config = (box) => {
  const shed = shedConfig()(box);
  const command = (name, rest) => ({ name, description: `The ${name}`, directory: box.folder, run: ['echo', name], ...rest });
  const cleanup = ['sh', '-c', 'until [ -s off ]; do sleep 0.02; done; exit $(cat off)'];
  shed.commands.push(
    command('laser', { run: ['sh', '-c', 'seq 200; sleep 600'], cleanup }),
    command('camera', { tags: ['ai:read_only', 'ai:confirm'] }),
    command('furnace', { tags: ['ai:two_person'] }),
    command('label', { run: ['echo', '[{prototype}]'], parameters: { prototype: { required: true, pattern: '^[a-z]+$' } } }),
  );
  return shed;
};

/** Holds back what a page reads, so that it is a moment behind. Returns what lets it catch up. */
async function fallBehind(page) {
  const { promise, resolve } = deferred();
  const hold = (route) => promise.then(() => route.fallback());
  await page.route(/\/sessions\?/, hold);
  return resolve;
}

function deferred() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}

/** Taps a button, and at once whatever matches `next`, as soon as that can be seen. */
async function tapTwice(page, name, next) {
  await button(page, name).click({ trial: true });
  const tapped = button(page, name).evaluate((first, next) => {
    const look = (done) => {
      const second = [...document.querySelectorAll(next)].find((one) => one !== first && one.checkVisibility());
      return second ? done(second.click()) : setTimeout(look, 0, done);
    };
    first.click();
    first.click();
    return new Promise(look);
  }, next);
  await tapped;
}

test('two devices and double taps', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config });
  for (const [name, role] of [['ada', 'owner'], ['bo', 'member'], ['cy', 'viewer']]) await addUser(box, name, role);
  const visit = await startBrowser(t, box);
  const [a, b] = [await visit(t, { user: 'ada' }), await visit(t, { ...PHONE, user: 'ada' })];
  const [dialog, bar] = [a.getByRole('dialog'), (page) => page.getByLabel('On the box now')];
  const ran = () => readFileSync(box.path('ran'), 'utf8').split('\n').filter(Boolean);
  const story = (name, body) =>
    t.test(name, async (t) => {
      model.reset();
      writeFileSync(box.path('ran'), '');
      await a.goto('/#/chat');
      await a.locator('.greeting').waitFor();
      await body(t);
    });
  async function onBoth(text, shown) {
    await say(a, text);
    await see(a, shown);
    await b.goto(a.url());
    await see(b.locator('.scroller'), shown);
  }

  await story('a device that is behind regenerates nothing, and follows a rename and a deletion', async () => {
    model.reply('First.').reply('Second.');
    await onBoth('one', 'First.');
    const catchUp = await fallBehind(b);
    await say(a, 'two');
    await see(a, 'Second.');
    await button(b, 'Regenerate').tap();
    await see(b, 'This chat changed on another device');
    catchUp();
    for (const page of [a, b]) await holds(page, '.bubble, .prose', ['one', 'First.', 'two', 'Second.']);

    await box.api.patch(`sessions/${threadOf(a)}`, { title: 'Renamed' });
    await holds(b, 'h1', ['Renamed']);
    await fillIn(b, { Message: 'unsent' });
    await choose(a, 'Delete');
    await button(dialog, 'Delete').click();
    await button(b, 'Start a new one').tap();
    assert.equal(await field(b, 'Message').inputValue(), 'unsent');
    await fillIn(b, { Message: '' });
  });

  await story('an approval that was passed over elsewhere runs nothing, and never shows as running', async () => {
    model.reply(call('valve')).reply('Left shut.');
    await onBoth('open', 'Run this command?');
    await holds(b, '.question p', ['valvevalve']);
    const catchUp = await fallBehind(b);
    await say(a, 'no, leave it shut');
    await see(a, 'Left shut.');
    await button(b, 'Always').tap();
    await see(b, 'nothing was done');
    catchUp();
    await holds(b, '.bubble, .tool summary small, .prose', ['open', 'Not allowed', 'no, leave it shut', 'Left shut.']);
    assert.deepEqual(ran(), []);
  });

  await story('Always shows on both, and is withdrawn; the approved line outlasts a reload', async () => {
    model.reply(call('valve', { label: 'a' })).reply('Open.').reply(call('valve', { label: 'b' }));
    await onBoth('open', 'Run this command?');
    await button(a, 'Always').click();
    await see(a, 'Open.');
    await b.reload();
    await see(b.locator('.tool summary'), /sh -c .* valve a$/);
    await see(a, 'Runs here without asking: valve');
    await button(b, 'Ask again').tap();
    await holds(a, '.always', []);
    await say(a, 'again');
    await b.goto('/#/box');
    await see(bar(b), /valve b$/);
    await button(b, 'Deny valve').tap();
    await see(a, 'Not allowed');
    assert.deepEqual(ran(), ['valve a']);
  });

  await story('after an edit far back, the other device shows the turns before it', async () => {
    model.always((request) => `Re: ${request.prompt}`);
    for (let n = 1; n <= 16; n++) await box.api.say('long', `n${n}`);
    await b.goto(`/#/chat/${sessionId('long')}`);
    await see(b, 'Re: n16');
    const { messageId } = (await box.api.replay('long')).all('data-user-message')[4].data;
    await (await box.api.post('vercel', { id: 'long', messageId, messages: [{ id: messageId, role: 'user', parts: [{ type: 'text', text: 'new' }] }] })).finished();
    await holds(b, '.bubble', ['n1', 'n2', 'n3', 'n4', 'new']);
  });

  await story('a double tap does one thing', async () => {
    const hold = gate();
    const ask = (question) => call('ask_human_confirm', { question });
    model.reply(ask('First?')).reply(ask('Second?')).reply('One.').reply('Two.').reply('Slow', hold);
    await say(a, 'ask');
    await tapTwice(a, 'Yes', '.question .primary');
    await button(a, 'No').click();
    await holds(a, '.answered, .prose', ['First?Yes', 'Second?No', 'One.']);
    await button(a, 'Regenerate').dblclick();
    await holds(a, '.bubble, .prose', ['ask', 'Two.']);
    await idle(a);
    await fillIn(a, { Message: 'go' });
    await tapTwice(a, 'Send', '.bar [title=Stop]');
    await see(a, 'Slow');
    await fillIn(a, { Message: 'waiting' });
    await tapTwice(a, 'Stop', '.bar [title=Send]');
    await holds(a, '.bubble, .cut', ['ask', '', 'go', 'Stopped.']);
    assert.deepEqual([await field(a, 'Message').inputValue(), model.requests.length], ['waiting', 5]);
  });

  await story('compacting claims only what it did, and hides no mark', async () => {
    await say(a, '/compact');
    await see(a, 'There was nothing to compact.');
    model.reply('Half', gate()).reply(gate()).reply('A summary.');
    await say(a, 'talk');
    await see(a, 'Half');
    await button(a, 'Stop').click();
    await idle(a);
    await choose(a, 'Compact');
    await button(a, 'Stop').click();
    await holds(a, '#toast', ['Compacting was stopped.']);
    await choose(a, 'Compact');
    await holds(a, '#toast', ['The chat is compacted.']);
    await a.reload();
    await holds(a, '.prose, .cut', ['Half', 'Stopped.']);
  });

  await story('a stop shows its cleanup, and a failed one stays on every page until it is cleared', async (t) => {
    const bo = await visit(t, { user: 'bo', path: '/#/box' });
    for (const [code, stop, status] of [[0, button(a, 'Stop'), /^Stopped · cleaned up/], [1, button(bo, 'Stop everything'), /^Stopped · cleanup failed/]]) {
      rmSync(box.path('off'), { force: true });
      await say(a, '/laser');
      await see(bar(bo), 'ada · Running');
      await stop.click();
      for (const page of [a, bo]) await see(bar(page), 'Cleaning up');
      writeFileSync(box.path('off'), String(code));
      await see(a.locator('.tool summary').nth(code), status);
      await idle(a);
      assert.equal(await a.locator('.tool .notice').count(), code);
    }
    await see(bar(bo), 'The cleanup failed');
    await button(bo, 'Clear laser').click();
    await button(bo, 'It is safe').click();
    await bar(a).waitFor({ state: 'hidden' });
  });

  await story('a second member approves from the bar', async (t) => {
    const bo = await visit(t, { user: 'bo' });
    await say(a, '/furnace');
    await see(a, 'A second member must approve it too');
    assert.equal(await button(a, 'Always').count(), 0);
    await button(a, 'Approve').click();
    await see(bar(bo), 'Approved by ada');
    await button(bo, 'Approve furnace').click();
    await see(a.getByLabel('Output'), 'furnace');
  });

  await story('a tool’s form keeps a wrong value, runs on Enter, and needs no free turn', async () => {
    await button(a, 'Run a tool').click();
    await a.getByRole('button', { name: 'The label' }).click();
    await field(dialog, 'prototype').fill('NO');
    await a.keyboard.press('Enter');
    await a.keyboard.press('Escape');
    assert.equal(await field(dialog, 'prototype').inputValue(), 'NO');
    await field(dialog, 'prototype').fill('ok');
    await a.keyboard.press('Enter');
    await holds(a, '.tool :is(dt, dd, pre)', ['prototype', 'ok', '[ok]\n']);

    const hold = gate();
    model.always(hold, 'Free.');
    await idle(a);
    await say(a, 'wait');
    const turns = await Promise.all([1, 2, 3, 4].map((n) => box.api.turn(`busy-${n}`, 'wait')));
    await hold.reached(5);
    await button(a, 'Run a tool').click();
    await dialog.getByRole('button', { name: /^valve/ }).click();
    await button(dialog, 'Run').click();
    await button(dialog, 'Approve valve').click();
    await see(dialog.getByLabel('Output'), 'open');
    hold.open();
    await Promise.all(turns.map((turn) => turn.finished()));
  });

  await story('files outlast a visit to another page, and a question takes the focus', async () => {
    model.reply(call('ask_human_input', { question: 'How long?' })).reply('Fine.');
    await attach(a, [{ name: 'log.csv', mimeType: 'text/csv', buffer: Buffer.from('1') }]);
    await link(a, 'Box').click();
    await link(a, 'New chat').click();
    await holds(a, '.composer .file b', ['log.csv']);
    await say(a, 'here');
    await a.locator('.question input:focus').waitFor();
    await a.keyboard.type('5 min\n');
    await holds(a, '.bubble, .answered b, .prose', ['here', '5 min', 'Fine.']);
  });

  await story('a chat and a search that are opened offline recover', async () => {
    await a.context().setOffline(true);
    await a.evaluate((id) => (location.hash = `#/chat/${id}`), sessionId('long'));
    await fillIn(a, { 'Search chats': 'n4' });
    for (const place of ['.threads', '.foot']) await see(a.locator(place), 'The box cannot be reached');
    await a.context().setOffline(false);
    await see(a, 'Re: new');
    await holds(a, '.thread a', ['n1']);
  });

  await story('scripts: one bad name skips nothing, and a rival’s save is shown, not lost', async () => {
    const put = (text) => box.api.request('PUT', '/api/scripts/a.sh', { body: text });
    await a.goto('/#/settings/commands');
    const [chooser] = await Promise.all([a.waitForEvent('filechooser'), button(a, 'Upload').click()]);
    await chooser.setFiles(['a.sh', '-b.sh', 'c.sh'].map((name) => ({ name, mimeType: 'text/plain', buffer: Buffer.from('#!/bin/sh\n') })));
    for (const text of ['-b.sh was not saved', 'Saved scripts/c.sh']) await see(dialog, text);
    await a.keyboard.press('Escape');
    await button(a, 'Actions for a.sh').click();
    await button(a, 'Edit').click();
    await fillIn(dialog, { Script: '#!/bin/sh\n# mine' });
    await a.keyboard.press('Escape');
    await put('#!/bin/sh\n# theirs');
    await button(dialog, 'Save').click();
    assert.match(await field(dialog, 'The saved text').inputValue(), /theirs/);
    assert.match(readFileSync(box.path('scripts/a.sh'), 'utf8'), /theirs/);
    await button(dialog, 'Save').click();
    await waitFor('the second save', () => readFileSync(box.path('scripts/a.sh'), 'utf8').includes('mine'));
  });

  await story('a changed configuration is shown beside the draft, and Discard drops that', async () => {
    const yaml = readFileSync(box.path('agent.yaml'), 'utf8');
    await a.goto('/#/settings/commands');
    await fillIn(a, { Configuration: `${yaml}\n# mine` });
    await box.api.request('PUT', '/api/config', { body: `${yaml}\n# theirs` });
    await button(a, 'Check and apply').click();
    assert.match(await field(a, 'The saved text').inputValue(), /theirs$/);
    await button(a, 'Discard').click();
    await field(a, 'The saved text').waitFor({ state: 'detached' });
    assert.match(await field(a, 'Configuration').inputValue(), /theirs$/);
  });

  await story('the Box page warns of a full disk and of heat', async () => {
    const real = await box.api.json('/api/box');
    await a.route('**/api/box', (route) => route.fulfill({ json: { ...real, disk_free_bytes: 0, cpu_celsius: 92 } }));
    await link(a, 'Box').click();
    for (const text of ['The disk has only 0 B free', 'The processor is at 92 °C']) await see(a, text);
  });

  await story('a viewer is told their limits; a role and a sign-out reach every tab', async (t) => {
    const cy = await visit(t, { user: 'cy', path: '/#/chat/tool' });
    for (const text of ['You are a viewer', 'A viewer may run only these', 'probe']) await see(cy, text);
    assert.equal(await cy.getByText('camera').count(), 0);
    await box.api.patch('/api/users/cy', { role: 'member' });
    await holds(cy, '.whoami small', ['member']);

    await fillIn(cy, { Message: 'private' });
    const other = await cy.context().newPage();
    await other.goto('/');
    await box.api.delete('/api/users/cy');
    await addUser(box, 'cy', 'member');
    await fillIn(other, { Name: 'cy', Password: PASSWORD });
    await button(other, 'Sign in').click();
    for (const tab of [other, cy]) assert.equal(await field(tab, 'Message').inputValue(), '');
  });
});
