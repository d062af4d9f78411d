// A seeded random walk: two devices on one chat, with double taps, delays and dropped connections.
// The seed fixes the actions; how they interleave with the box is left to chance.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { addUser, field, PHONE, say, see, startBrowser } from './support/browser.js';
import { atEnd, call, cutOff, delay, seededRandom, sessionId, waitFor } from './support/index.js';
import { startShed } from './support/shed.js';

const SEED = Number(process.env.BOTHY_SEED ?? 1);
const ROUNDS = Number(process.env.BOTHY_ROUNDS ?? 5);
const STEPS = 10;

/** A device's network: it can lag, in order, and drop what is open. */
async function startNetwork(t, box) {
  const sockets = new Set();
  const network = { lag: 0, drop: () => sockets.forEach((socket) => socket.destroy()) };
  const server = createServer((near) => {
    const far = connect(new URL(box.url).port, '127.0.0.1');
    for (const [from, to] of [[near, far], [far, near]]) {
      let sent = Promise.resolve();
      sockets.add(from.setNoDelay());
      from.on('data', (bytes) => (sent = Promise.all([sent, network.lag && sleep(network.lag)]).then(() => to.write(bytes))));
      from.on('error', () => {}).on('close', () => (sockets.delete(from), sent.then(() => to.destroy())));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => (network.drop(), server.close()));
  return Object.assign(network, { origin: `https://127.0.0.1:${server.address().port}` });
}

/** Runs in the page. It taps as a finger does, without asking whether the button is ready. */
function act({ action, word, pick, gap }) {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  const type = (area, text) => ((area.value += ` ${text}`), area.dispatchEvent(new Event('input', { bubbles: true })));
  function tap(selector) {
    const choose = () => shown(selector).at(pick % shown(selector).length)?.click();
    choose();
    if (gap !== undefined) setTimeout(choose, gap);
  }
  shown('.prompt form .button:not(.primary)').forEach((cancel) => cancel.click());
  if (action === 'rest') return;
  if (action === 'edit' && shown('.turn:last-child [title=Edit]').length) {
    // It keeps the old words, so that only a stale edit could lose any.
    shown('.turn:last-child [title=Edit]')[0].click();
    shown('.turn:last-child textarea').forEach((area) => type(area, 'edited'));
    return tap('.turn:last-child .prompt .primary');
  }
  if (action === 'send') type(document.querySelector('.well textarea'), word);
  tap(action === 'send' ? '.bar .primary' : '.foot button, .always button, [title=Regenerate], .bar [title=Stop]');
}

/** Runs in the page. */
function screen() {
  const parts = 'h1, .thread a, .bubble, .prose, .note, .cut, .tool :is(summary, pre), .answered, .foot, .always, .run-bar, .offline';
  const isShown = (one) => one.checkVisibility() || (one.matches('pre') && one.closest('.tool').checkVisibility());
  const texts = [...document.querySelectorAll(parts)].filter(isShown).map((one) => one.textContent);
  const controls = [...document.querySelectorAll('.bar .primary, [title=Regenerate]')].filter(isShown).map((one) => one.title);
  return { latest: texts.slice(-25), title: texts.slice(0, 2), controls };
}

test(`two devices at random agree with a reload, and lose nothing (seed ${SEED})`, async (t) => {
  const { model, box, ran } = await startShed(t);
  const [below, modelBelow] = [seededRandom(SEED), seededRandom(SEED + 1)];
  let replies = 0;
  model.always(() => {
    const n = ++replies;
    const [probe, valve] = ['probe', 'valve'].map((name) => [call(name, { label: `n${n}` })]);
    const endings = [[], valve, probe, valve, [cutOff()], [call('ask_human_confirm', { question: `Sure ${n}?` })], valve];
    return [`Reply ${n}`, delay(modelBelow(400)), ' *ends*.', ...endings[n % endings.length]];
  });
  await addUser(box, 'ada', 'owner');
  await box.api.say('walk', 'start');
  const [visit, path] = [await startBrowser(t, box), `/#/chat/${sessionId('walk')}`];
  const devices = [];
  for (const options of [{}, PHONE]) {
    const network = await startNetwork(t, box);
    const page = await visit(t, { ...options, user: 'ada', path, origin: network.origin });
    await see(page, 'Reply 1');
    devices.push({ page, network });
  }
  const fresh = await visit(t, { user: 'ada', path: '/health' });
  const [typed, stored, commands] = [[], new Set(), []];

  for (let round = 0; round < ROUNDS; round++) {
    for (let step = 0; step < STEPS; step++) {
      const { page, network } = devices[below(2)];
      const action = ['send', 'send', 'send', 'tap', 'tap', 'tap', 'edit', 'lag', 'drop'][below(9)];
      const word = `w${round}x${step}`;
      if (action === 'send') typed.push(word);
      if (action === 'lag') network.lag = below(400);
      else if (action === 'drop') network.drop();
      else await page.evaluate(act, { action, word, pick: below(12), gap: [undefined, 0, 150][below(3)] });
      await sleep(below(3) * below(450));
    }

    for (const { network } of devices) network.lag = 0;
    let [screens, revision] = [[], -1];
    await waitFor(`round ${round} to come to rest`, async () => {
      const [row] = (await box.api.json('sessions')).sessions;
      if (row.running) return false;
      if (row.revision !== revision) await fresh.goto('/health').then(() => fresh.goto(path));
      revision = row.revision;
      for (const { page } of devices) await page.evaluate(act, { action: 'rest' });
      await sleep(200);
      screens = await Promise.all([fresh, ...devices.map(({ page }) => page)].map((page) => page.evaluate(screen)));
      return screens[0].latest.length > 3 && screens.every((one) => isDeepStrictEqual(one, screens[0]));
    }).catch((error) => (screens.forEach((one) => assert.deepEqual(one, screens[0])), Promise.reject(error)));

    const drafts = (await Promise.all(devices.map(({ page }) => page.locator('.well textarea').inputValue()))).join(' ').split(/\s+/);
    const said = (await box.api.replay('walk')).all('data-user-message').flatMap(({ data }) => data.text.split(/\s+/));
    for (const word of typed) {
      if (said.includes(word)) stored.add(word);
      else assert.ok(!stored.has(word) && drafts.includes(word), `${word} is lost in round ${round}`);
    }
    // A page that is up to date is never refused.
    const { page } = devices[round % 2];
    await say(page, `${await field(page, 'Message').inputValue()} calm${round}`);
    await see(page.locator('.bubble'), `calm${round}`);
    typed.push(`calm${round}`);
    commands.push(...ran());
    assert.deepEqual(commands, [...new Set(commands)], 'a command ran twice');
  }
  t.diagnostic(`${stored.size} of ${typed.length} words sent, ${replies} replies, ${commands.length} commands`);
});
