// A thread never dies of length, and a replay still shows all of it.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PROVIDERS, call, fail, gate, reasoning, stop, usage } from './support/index.js';
import { CLIENTS, openPage } from './support/pages.js';
import { startShed, withClients } from './support/shed.js';

const isSummarising = ({ system }) => system.startsWith('You summarise');
const heard = ({ history }) => history.map(({ type, text }) => text ?? type).join('|');

withClients(
  'compaction',
  CLIENTS,
  {
    async 'on command'({ page, model }) {
      model.reply(call('probe')).reply('Warm.').reply('SUMMARY').reply('Yes.');
      await page.send('how warm?');

      await page.send('/compact');

      assert.deepEqual([page.lines.at(-1), page.extras('compacted').length], ['text: The conversation so far is compacted.', 1]);
      assert.match(heard(model.requests[2]), /how warm\?[^]*21\.5[^]*Warm\./);
      await page.send('sure?');
      assert.match(heard(model.requests[3]), /^[^|]*summary:\W+SUMMARY\W+sure\?$/);
      assert.deepEqual((await page.reload()).lines, ['user: how warm?', 'call: done', 'text: Warm.', 'user: sure?', 'text: Yes.']);
    },

    async 'at 70% of the window, and not before'({ page, model }) {
      model.reply(usage(6900, 5), 'One.').reply(usage(7000, 5), reasoning('hm'), call('probe')).reply('SUMMARY').reply('Two.');
      await page.send(`first ${'x'.repeat(9000)}`);

      await page.send('second');

      assert.deepEqual(model.requests.map(isSummarising), [false, false, true, false]);
      assert.match(heard(model.requests[3]), /SUMMARY.*\|call\|result$/s);
      assert.doesNotMatch(heard(model.requests[3]), /first/);
      assert.deepEqual(page.lines.slice(1), ['text: One.', 'user: second', 'reasoning: hm', 'call: done', 'text: Two.']);
    },

    async 'that is cut off says so to both sides'({ page, model }) {
      model.reply('One.').reply('SUMM', stop('length')).reply('Two.');
      await page.send('first');

      assert.equal((await page.send('/compact')).extras('warning')[0].kind, 'summary_cut');

      await page.send('second');
      assert.match(heard(model.requests[2]), /SUMM\W+The summary was cut off/);
    },

    async 'that fails is warned of, and the turn goes on'({ page, model }) {
      model.reply(usage(8000, 5), 'One.').reply(fail(400)).reply('Two.');
      await page.send('first');

      await page.send('second');

      assert.deepEqual([page.extras('warning')[0].kind, page.lines.at(-1)], ['compaction_failed', 'text: Two.']);
    },

    async 'can be stopped, and loses nothing'({ page, model }) {
      const held = gate();
      model.reply('One.').reply('SUM', held).reply('Two.');
      await page.send('first');
      const compacting = page.send('/compact');
      await held.reached();

      await page.stop();
      await compacting;

      await page.send('second');
      assert.equal(heard(model.requests[2]), 'first|One.|second');
    },
  },
  { contextTokens: 10_000 },
);

test('an edit before the summary forgets it, and the route compacts too', async (t) => {
  const { model, box } = await startShed(t);
  model.always((request) => (isSummarising(request) ? 'SUMMARY' : 'Fine.'));
  const page = openPage('ai7', box);
  for (const text of ['a', 'b']) await page.send(text);
  await (await box.api.post(`sessions/${page.session}/compact`)).expect(204);
  await page.send('c');

  await page.edit(2, 'C');
  assert.match(heard(model.requests.at(-1)), /SUMMARY\W+C$/);
  await page.edit(1, 'B');
  assert.equal(heard(model.requests.at(-1)), 'a|Fine.|B');
});

for (const provider of PROVIDERS) {
  test(`a model with a far smaller window than it lists keeps answering (${provider})`, async (t) => {
    const big = { name: 'big', description: 'Print much', run: ['seq', '20000'] };
    const { model, box } = await startShed(t, { provider, config: { commands: [big] } });
    model.always((request) => {
      if (JSON.stringify(request.body).length > 20_000) return [fail(400, 'prompt is too long')];
      if (isSummarising(request)) return 'SUMMARY';
      return request.prompt === 'print' && request.results.length === 0 ? [call('big'), call('big')] : 'Fine.';
    });
    const page = openPage('ag-ui', box);
    const prompts = [...Array(8).fill('x'.repeat(4000)), 'print', 'short'];

    for (const text of prompts) assert.deepEqual([(await page.send(text)).error, page.lines.at(-1)], [undefined, 'text: Fine.']);

    await page.send('y'.repeat(50_000));
    assert.equal(page.all('RUN_ERROR')[0].code, 'context_exceeded');
    assert.equal((await page.send('sorry')).lines.at(-1), 'text: Fine.');
    assert.equal((await page.reload()).items.filter(({ type }) => type === 'user').length, prompts.length + 2);
  });
}
