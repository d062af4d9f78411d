// What a program prints, on its way to the model, the page and the thread's files.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, startBox, startModel } from './support/index.js';

const liveText = (turn) => turn.all('data-tool-output').map(({ data }) => data.delta).join('');

async function startPrinter(t, script, more) {
  const model = (await startModel(t)).reply(call('print')).always('Seen.');
  const config = (box) => ({ commands: [{ name: 'print', run: ['bash', '-c', script], directory: box.folder, ...more }] });
  const box = await startBox(t, { model, config });
  return { model, box, result: () => JSON.parse(model.requests[1].results[0].content.split('\n')[0]) };
}

test('a progress line reaches the model as it was drawn last, and the page as it goes', async (t) => {
  const draw = (from, to) => `for n in $(seq ${from} ${to}); do printf '\\r\\e[K\\e[32m%d of 2000\\e[0m' $n; done`;
  const wait = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;
  const { box, result } = await startPrinter(t, ['echo start', draw(1, 1), wait('first'), draw(2, 1000), wait('half'), draw(1001, 2000), 'echo'].join(';'));

  const turn = await box.api.turn('a', 'go');
  for (const [shown, name] of [['1 of 2000', 'first'], ['\r1000 of 2000', 'half']]) {
    while (!liveText(turn).endsWith(shown)) await turn.until('data-tool-output');
    writeFileSync(box.path(name), '');
  }
  await turn.finished();

  assert.equal(result().output, 'start\n2000 of 2000\n');
  assert.equal(liveText(turn).replace(/[^\n]*\r/g, ''), 'start\n2000 of 2000\n');
  assert.ok(liveText(turn).length < 2000, liveText(turn));
});

test('a colour inside a secret does not let it through', async (t) => {
  const { box, result } = await startPrinter(t, 'echo "$PUMP" | grep --color=always 123', { secrets: ['PUMP'] });
  await (await box.api.request('PUT', '/secrets/PUMP', { json: { value: 'pump-123-key' } })).expect(200);

  const turn = await box.api.say('a', 'go');

  assert.deepEqual([result().output, liveText(turn)], ['[REDACTED-SECRET]\n', '[REDACTED-SECRET]\n']);
});
