// Three boxes on a NATS cluster of three, and what happens when one of either fails.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, gate, sessionId, startModel, waitFor } from './support/index.js';
import { history, startBoxes, startCluster } from './support/nats.js';

/** `mark` leaves its word in the box's file `marks`. With the word `slow` it then waits. */
function marking(box) {
  const run = ['sh', '-c', 'echo "$1" >>"$0"; [ "$1" != slow ] || sleep 100; echo "$1"', box.path('marks'), '{word}'];
  return { commands: [{ name: 'mark', description: 'Leave a mark', run, parameters: { word: { type: 'string', required: true } } }] };
}

const mark = (word) => call('mark', { word });
const prompts = (replay) => replay.all('data-user-message').map(({ data }) => data.text);
const rowOf = async (box, thread) => (await box.api.json('sessions')).sessions.find(({ thread_id: id }) => id === thread);

test('three boxes on three servers', async (t) => {
  const [model, cluster] = [await startModel(t), await startCluster(t)];
  const boxes = await startBoxes(t, 3, cluster, { model, config: marking, files: { marks: '' } });
  const [a, b, c] = boxes;
  const marks = (word) => boxes.flatMap((box) => readFileSync(box.path('marks'), 'utf8').split('\n')).filter((line) => line === word).length;
  t.beforeEach(() => model.reset());

  await t.test('fifty racing POSTs give one turn, on a new thread and on an old one', async () => {
    for (const round of [1, 2]) {
      const held = gate();
      model.reply(held, mark('race')).reply('Done.');
      const replies = await Promise.all(Array.from({ length: 50 }, (_, index) => boxes[index % 3].api.turn('race', `racer ${index}`)));
      const winners = replies.filter(({ status }) => status === 200);
      assert.equal(winners.length, 1);
      for (const reply of replies) if (reply !== winners[0]) await reply.expect(409, /stop/);
      held.open();
      assert.equal((await winners[0].finished()).said, 'Done.');
      assert.deepEqual([prompts(await b.api.replay('race')).length, marks('race'), model.requests.length], [round, round, 2 * round]);
    }
  });

  await t.test('racing repeats of one request all follow its turn', async () => {
    const held = gate();
    model.reply('Once', held, ' only.');
    const headers = { 'idempotency-key': 'the-same' };
    const replies = await Promise.all([...boxes, ...boxes].map((box) => box.api.turn('repeat', 'go', { headers })));
    held.open();
    for (const reply of replies) assert.equal((await reply.finished()).said, 'Once only.');
  });

  await t.test('after kill -9 of one holder and SIGSTOP of another, the third goes on and no tool runs twice', async () => {
    model.reply(mark('before'), mark('slow'), mark('never'));
    const killed = await a.api.turn('killed', 'first');
    await killed.until('tool-output-available');
    await waitFor('the slow tool', () => marks('slow'));
    const follower = await c.api.get('vercel/killed/stream');
    const held = gate();
    model.reply('Thinking.', held, mark('late'));
    const paused = await b.api.turn('paused', 'first');
    await paused.until('text-delta');

    await a.kill();
    b.signal('SIGSTOP');
    // The paused box will wake to a whole reply that asks for a tool.
    held.open();
    for (const thread of ['killed', 'paused']) await (await c.api.turn(thread, 'too soon')).expect(409);
    assert.match((await follower.finished()).errorText, /interrupted/);
    for (const thread of ['killed', 'paused']) await waitFor('the turn to be ended', async () => (await rowOf(c, thread)).terminal === 'error');

    model.reply('Back.').reply('Taken over.');
    await c.api.say('killed', 'second');
    const results = model.requests.at(-1).results.map(({ content }) => content);
    [/"exit_code":0/, /may or may not/, /not run/].forEach((pattern, index) => assert.match(results[index], pattern));
    await c.api.say('paused', 'second');
    const before = await history(c, 'paused');

    b.signal('SIGCONT');
    assert.match((await paused.finished()).errorText, /another box has taken the thread over/);
    assert.deepEqual(await history(b, 'paused'), before);
    assert.deepEqual(['before', 'slow', 'never', 'late'].map(marks), [1, 1, 0, 0]);
    await a.start();
    for (const thread of ['killed', 'paused']) assert.deepEqual(prompts(await a.api.replay(thread)), ['first', 'second']);
  });

  await t.test('a turn on each box outlives the NATS leader', async () => {
    const [before, after] = ['<', '>'].map((sign) => Array.from({ length: 30 }, (_, index) => `${index}${sign.repeat(1000)}`));
    const held = gate();
    model.always(({ results, prompt }) => (results.length > 0 ? 'End.' : [...before, held, ...after, mark(prompt)]));
    const turns = await Promise.all(boxes.map((box, index) => box.api.turn(`leader${index}`, `leader${index}`)));
    for (const turn of turns) await turn.until('text-delta');
    const { leader } = (await cluster.servers[0].api('STREAM.INFO.BOTHY')).cluster;

    held.open();
    await cluster.servers[Number(leader.slice(1))].kill();

    for (const [index, turn] of turns.entries()) {
      const whole = [...before, ...after, 'End.'].join('');
      assert.equal((await turn.finished()).errorText, undefined);
      assert.ok(turn.said === whole && (await boxes[(index + 1) % 3].api.replay(`leader${index}`)).said === whole);
      assert.equal(marks(`leader${index}`), 1);
    }
    await (await c.api.delete(`sessions/${sessionId('race')}`)).expect(204);
    assert.match((await a.run(['journal', 'verify'])).stdout, /^ok: 6 threads/);
  });
});
