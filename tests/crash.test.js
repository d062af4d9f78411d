// kill -9 amid busy turns. Set BOTHY_SEED to try other points, and BOTHY_KILLS for more of them.

import assert from 'node:assert/strict';
import { appendFileSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { PROVIDERS, call, reasoning, seededRandom, sessionId, startBox, startModel, waitFor } from './support/index.js';

const SEED = Number(process.env.BOTHY_SEED ?? 1);
const KILLS = Number(process.env.BOTHY_KILLS ?? 12);
const THREADS = ['a', 'b', 'c', 'd', 'e'];

/** `mark` leaves a line in a file for each time that it runs, then waits. */
function marking(box, seconds = 0.01) {
  const run = ['sh', '-c', `echo "$1" >> "$0"; sleep ${seconds}; echo "$1"`, box.path('marks'), '{word}'];
  return { commands: [{ name: 'mark', description: 'Leave a mark', run, parameters: { word: { type: 'string', required: true } } }] };
}

const marks = (box) => readFileSync(box.path('marks'), 'utf8').split('\n').filter(Boolean);
const answer = (prompt) => [`<${prompt}`, ...Array(5).fill('.'.repeat(1000)), '>'];

/** Two calls for each prompt, then an answer that spans records. */
function script({ prompt: prompts, history }) {
  // On the OpenAI wire, a prompt that got no reply is joined to the next.
  const prompt = prompts.split('\n').at(-1);
  if (history.at(-1).type === 'result') return answer(prompt);
  return [reasoning('Hm.'), 'Marking.', call('mark', { word: `${prompt}-1` }), call('mark', { word: `${prompt}-2` })];
}

/** Takes turns until the box dies. `acknowledged` gets each prompt that got a 200, with its reply so far. */
async function keepBusy(box, thread, round, acknowledged, onEvent) {
  for (let count = 0; ; count += 1) {
    const prompt = `${thread}${round}.${count}`;
    const reply = await box.api.turn(thread, prompt).catch(() => undefined);
    if (!reply) return;
    await reply.expect(200);
    acknowledged.push({ prompt, reply });
    while (await reply.next().catch(() => undefined)) onEvent();
    assert.equal(reply.errorText, undefined);
    if (!reply.finishReason) return;
  }
}

async function assertKept(box, thread, acknowledged) {
  if (acknowledged.length === 0) return;
  const replay = await box.api.replay(thread);
  const wanted = acknowledged.map(({ prompt }) => prompt);
  const prompts = replay.all('data-user-message').map(({ data }) => data.text);
  assert.deepEqual(prompts.filter((prompt) => wanted.includes(prompt)), wanted);
  const outputs = replay.all('tool-output-available').map(({ output }) => output);
  const { said } = replay;
  for (const { prompt, reply } of acknowledged) {
    for (const { output } of reply.all('tool-output-available')) assert.ok(outputs.includes(output), `lost: ${output}`);
    if (reply.finishReason) assert.ok(said.includes(answer(prompt).join('')), `lost: the answer to ${prompt}`);
  }
}

for (const provider of PROVIDERS) {
  test(`nothing acknowledged is lost, no tool runs twice and every history is valid (${provider}, seed ${SEED})`, async (t) => {
    const model = (await startModel(t, { provider })).always(script);
    const box = await startBox(t, { model, files: { marks: '' }, config: (self) => ({ ...marking(self), llm: { context_tokens: 100_000_000 } }) });
    const below = seededRandom(SEED + PROVIDERS.indexOf(provider));
    const acknowledged = THREADS.map(() => []);

    for (let round = 0; round < KILLS; round += 1) {
      // Counting events, not time, spreads the kills over a turn on a machine of any speed.
      let left = 1 + below(120);
      const lag = below(8);
      const onEvent = () => --left === 0 && sleep(lag).then(() => box.signal('SIGKILL'));
      await Promise.all(THREADS.map((thread, index) => keepBusy(box, thread, round, acknowledged[index], onEvent)));
      assert.equal((await box.exited()).signal, 'SIGKILL');

      await box.restart();
      assert.ok((await box.api.json('sessions')).sessions.every(({ running }) => !running));
      for (const [index, thread] of THREADS.entries()) await assertKept(box, thread, acknowledged[index]);
    }

    const calls = [];
    for (const thread of THREADS) {
      assert.equal((await box.api.say(thread, `${thread}-last`)).finishReason, 'stop');
      const { calls: made, results } = model.requests.at(-1);
      calls.push(...made.map(({ input }, index) => ({ word: input.word, result: results[index].content })));
    }
    const ran = marks(box);
    assert.equal(new Set(ran).size, ran.length, 'a tool ran twice');
    for (const word of ran) assert.match(calls.find((made) => made.word === word).result, /"exit_code":0|may or may not/, word);
    assert.ok(acknowledged.flat().some(({ reply }) => !reply.finishReason), 'no kill came amid a turn');
    assert.equal((await box.run(['journal', 'verify'])).code, 0);
  });
}

test('after a kill inside a tool, nothing runs unasked and the model hears of the doubt', async (t) => {
  const model = (await startModel(t)).reply(call('mark', { word: 'one' }), call('mark', { word: 'two' })).reply('Back.');
  const box = await startBox(t, { model, files: { marks: '' }, config: (self) => marking(self, 30) });
  await box.api.turn('t', 'go');
  await waitFor('the tool to start', () => marks(box).length > 0);

  await box.restart();
  assert.match((await box.api.replay('t')).all('tool-output-error')[0].errorText, /interrupted; it may or may not have taken effect/);
  assert.equal((await box.api.say('t', 'and?')).said, 'Back.');

  assert.deepEqual(model.requests[1].results.map(({ isError }) => isError), [true, true]);
  assert.deepEqual([marks(box), model.requests.length], [['one'], 2]);
});

async function boxWithTwoThreads(t) {
  const model = (await startModel(t)).always('ok');
  const box = await startBox(t, { model });
  for (const thread of ['hurt', 'sound']) await box.api.say(thread, `to ${thread}`);
  const logs = join(box.stateDir, 'journal/logs');
  const log = join(logs, readdirSync(logs, { recursive: true }).find((name) => name.includes(sessionId('hurt'))));
  return { model, box, log };
}

test('journal verify passes a sound journal beside the server, and names a damaged log without touching it', async (t) => {
  const { box, log } = await boxWithTwoThreads(t);
  const sound = await box.run(['journal', 'verify']);
  assert.equal(sound.code, 0);
  assert.match(sound.stdout, /2 threads/);

  const damaged = readFileSync(log, 'utf8').replace('"ok"', '"oK"');
  writeFileSync(log, damaged);
  const { code, stdout, stderr } = await box.run(['journal', 'verify']);

  assert.equal(code, 1);
  assert.match(stdout + stderr, new RegExp(`${sessionId('hurt')}.*record \\d+`));
  assert.ok(!(stdout + stderr).includes(sessionId('sound')));
  assert.equal(readFileSync(log, 'utf8'), damaged);
});

test('a record torn by a power cut is cut off, and the thread goes on', async (t) => {
  const { model, box, log } = await boxWithTwoThreads(t);
  await box.kill();
  appendFileSync(log, '0badc0de 99 {"torn');
  await box.start();

  await box.api.say('hurt', 'again');
  assert.deepEqual(model.requests.at(-1).history.map(({ text }) => text), ['to hurt', 'ok', 'again']);
  assert.equal((await box.run(['journal', 'verify'])).code, 0);
});

test('a lost table is rebuilt from the logs', async (t) => {
  const { box } = await boxWithTwoThreads(t);
  const before = await box.api.json('sessions');
  await box.kill();
  rmSync(join(box.stateDir, 'journal/table'), { recursive: true });
  await box.start();
  assert.deepEqual(await box.api.json('sessions'), before);
});
