// What a program prints, on its way to the model, the page and the thread's files.

import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, startBox, startModel } from './support/index.js';

const liveText = (turn) => turn.all('data-tool-output').map(({ data }) => data.delta).join('');

const filesOf = (turn) => turn.all('data-file').map(({ data }) => data);
const pathIn = (note) => /attachments\/[\w.-]+/.exec(note)[0];

async function startPrinter(t, script, more) {
  const model = (await startModel(t)).reply(call('print')).always('Seen.');
  const config = (box) => ({ commands: [{ name: 'print', run: ['bash', '-c', script], directory: box.folder, ...more }] });
  const box = await startBox(t, { model, config });
  return { model, box, result: () => JSON.parse(model.requests[1].results[0].content) };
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
  assert.deepEqual(filesOf(turn), []);
});

test('a colour inside a secret does not let it through', async (t) => {
  const { box, result } = await startPrinter(t, 'echo "$PUMP" | grep --color=always 123', { secrets: ['PUMP'] });
  await (await box.api.request('PUT', '/secrets/PUMP', { json: { value: 'pump-123-key' } })).expect(200);

  const turn = await box.api.say('a', 'go');

  assert.deepEqual([result().output, liveText(turn)], ['[REDACTED-SECRET]\n', '[REDACTED-SECRET]\n']);
});

test('long output is kept whole and redacted, where the model and the user can read it', async (t) => {
  const { box, model, result } = await startPrinter(t, 'seq -f "%g,-79.5" 20000; echo "-20,$PUMP"; seq -f "%g,-79.5" 20000', { secrets: ['PUMP'] });
  await (await box.api.request('PUT', '/secrets/PUMP', { json: { value: 'pump-123-key' } })).expect(200);
  const half = Array.from({ length: 20_000 }, (_, index) => `${index + 1},-79.5\n`).join('');
  model.reply(() => [call('read_file', { path: pathIn(result().note), offset: half.length })]);

  const [file] = filesOf(await box.api.say('a', 'go'));

  assert.ok(result().truncated && !result().output.includes('-20,'));
  assert.match(JSON.parse(model.requests[2].results[1].content).content, /^-20,\[REDACTED-SECRET\]\n1,/);
  assert.ok((await (await box.api.get(file.url)).text()) === `${half}-20,[REDACTED-SECRET]\n${half}`);
});

test('output past the limit for a file is kept up to it, and says so', async (t) => {
  const { box, result } = await startPrinter(t, 'yes | head -c 27000000');

  const [file] = filesOf(await box.api.say('a', 'go'));

  assert.match(result().note, /^The first 25 MiB/);
  assert.equal((await (await box.api.get(file.url)).bytes()).length, 25 * 2 ** 20);
});

test('rows that end in a bare CR are not lost, and plain output leaves no file', async (t) => {
  const { box, model, result } = await startPrinter(t, "[ -e again ] && printf '\\e[1m1\\r\\n' || printf '1,21.5\\r2,22.5\\r'; touch again");
  model.reply(() => [call('read_file', { path: pathIn(result().note) }), call('print')]);

  await box.api.say('a', 'go');

  const [, read, plain] = model.requests[2].results.map(({ content }) => JSON.parse(content));
  assert.deepEqual([result().output, read.content, plain.output, plain.note], ['2,22.5', '1,21.5\r2,22.5\r', '1\n', undefined]);
  assert.equal(readdirSync(`${box.stateDir}/store/files`, { recursive: true }).filter((path) => path.endsWith('.txt')).length, 1);
});
