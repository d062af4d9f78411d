// The main job, end to end. CI also runs this file against the aarch64 build, under qemu.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { openSync } from 'node:fs';
import { test } from 'node:test';
import { BINARY, PROTOCOLS, PROVIDERS, RUNNER, call, gate, startBox, startModel } from './support/index.js';

const THREADS = ['a', 'b', 'c', 'd', 'e'];
const words = (thread) => Array.from({ length: 200 }, (_, index) => `${thread}${index}é `);
const echo = { name: 'echo', description: 'Print a word', run: ['echo', '{word}'], parameters: { word: { type: 'string', required: true } } };

for (const protocol of PROTOCOLS) {
  for (const provider of PROVIDERS) {
    test(`five turns stream at once, run a command and survive kill -9 (${protocol}, ${provider})`, async (t) => {
      const model = await startModel(t, { provider });
      const box = await startBox(t, { model, config: { commands: [echo] } });
      const client = box.client({ protocol });
      const together = gate();
      model.always(({ prompt, results }) => (results.length > 0 ? words(prompt) : ['Wait. ', together, call('echo', { word: prompt })]));

      const turns = await Promise.all(THREADS.map((thread) => client.turn(thread, thread)));
      for (const turn of turns) await turn.until('text-delta');
      const sixth = await (await client.turn('f', 'f')).expect(503);
      assert.equal(sixth.headers['retry-after'], '5');
      together.open();
      await Promise.all(turns.map((turn) => turn.finished()));

      await box.restart();
      for (const [index, thread] of THREADS.entries()) {
        for (const reply of [turns[index], await client.replay(thread)]) {
          assert.equal(reply.said, `Wait. ${words(thread).join('')}`);
          assert.deepEqual(JSON.parse(reply.all('tool-output-available')[0].output), { command: `echo ${thread}`, exit_code: 0, output: `${thread}\n` });
          assert.equal(reply.finishReason, 'stop');
        }
      }
      assert.equal((await client.json('sessions')).sessions.length, 5);
    });
  }
}

test('a panic unwinds', () => {
  // Rust panics when it cannot print an error. Had it aborted, there would be a signal and no status.
  const [program, ...args] = [...RUNNER, BINARY, 'ca', '--config', '/dev/null/agent.yaml'];
  const { status, signal } = spawnSync(program, args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'ignore', openSync('/dev/full', 'w')] });
  assert.deepEqual({ status, signal }, { status: 101, signal: null });
});
