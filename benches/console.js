// @ts-check
// How long the console takes to show a thread of 2,000 messages. Run it with `node benches/console.js`.

import { addUser, startBrowser } from '../tests/support/browser.js';
import { inScope, sessionId, startBox, startModel } from '../tests/support/index.js';

const [TURNS, RUNS] = [1000, 7];
const REPLY = `**Bed B is dry.** ${'The probes were read, and the other beds are fine. '.repeat(8)}\n\n| Bed | Moisture |\n|-|-|\n| A | 41% |\n| B | 18% |`;

await inScope(async (/** @type {any} */ t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  await addUser(box, 'ada', 'owner');
  for (let turn = 1; turn <= TURNS; turn++) {
    model.reset();
    model.always(REPLY);
    await box.api.say('long', `How are the beds on day ${turn}?`);
    // As a real one would have been. The page still shows every message.
    if (turn % 40 === 20) await (await box.api.post(`sessions/${sessionId('long')}/compact`)).expect(204);
  }
  const visit = await startBrowser(t, box);
  const page = await visit(t, { user: 'ada' });
  await page.addInitScript(`new MutationObserver(() => {
    if (document.querySelector('.scroller:not([aria-busy]) .turn:last-child table')) window.shownAt ??= performance.now();
  }).observe(document, { subtree: true, childList: true, attributes: true })`);
  await page.goto(`/#/chat/${sessionId('long')}`);
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await page.reload();
    times.push(Math.round(await (await page.waitForFunction(() => Reflect.get(globalThis, 'shownAt'))).jsonValue()));
  }
  times.sort((a, b) => a - b);
  console.log(`From reload to the last of ${2 * TURNS} messages: median ${times[RUNS >> 1]} ms, ${times[0]} to ${times.at(-1)} ms`);
});
