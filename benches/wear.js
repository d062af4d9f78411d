// @ts-check
// What turns write to the disk, and what an idle box does.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { call, inScope, startBox, startModel } from '../tests/support/index.js';
import { DELTA } from './cases.js';
import { cpuMicros, sleeps, writtenBytes } from './proc.js';
import { table } from './report.js';

const TURNS_EACH = 100;
/** Until the disk threads have ended and the last connection has closed. */
const SETTLE_MS = 15_000;
const IDLE_MS = 120_000;

const commands = [{ name: 'probe', description: 'Read the probe', run: ['echo', '21.4'] }];
const answer = Array(250).fill(DELTA);

/** @type {{name: string, thread: (turn: number) => string, callsFirst?: boolean}[]} */
const KINDS = [
  { name: 'The first of a thread', thread: (turn) => `new-${turn}` },
  { name: 'A later one', thread: () => 'old' },
  { name: 'A later one, with a tool call', thread: () => 'old', callsFirst: true },
];

/** @param {object} scope */
async function measure(scope) {
  const model = await startModel(scope);
  const box = await startBox(scope, { model, config: { commands } });

  const row = table('Disk writes for a turn with a 2 KB answer', ['Turn', 'KiB']);
  for (const { name, thread, callsFirst } of KINDS) {
    const before = writtenBytes(box.pid);
    for (let turn = 0; turn < TURNS_EACH; turn += 1) {
      if (callsFirst) model.reply(call('probe'));
      model.reply(...answer);
      assert.equal((await box.api.say(thread(turn), 'How warm is it?')).finishReason, 'stop');
    }
    const bytes = writtenBytes(box.pid) - before;
    assert.ok(bytes > 0, `${box.folder} is on no disk; set TMPDIR to a folder that is`);
    row(name, (bytes / TURNS_EACH / 1024).toFixed(0));
  }

  box.api.close();
  await sleep(SETTLE_MS);
  const counts = () => [...Object.values(sleeps(box.pid)), cpuMicros(box.pid) / 1000, writtenBytes(box.pid)];
  const before = counts();
  await sleep(IDLE_MS);
  const idle = table('Idle', ['Time', "Wake-ups of sled's threads", 'Other wake-ups', 'CPU, ms', 'Bytes written']);
  idle(`${IDLE_MS / 1000} s`, ...counts().map((count, index) => String(count - before[index])));
}

export const wear = () => inScope(measure);
