// What a stop leaves a program time for, and what is kept of its output.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { isRunning } from './support/box.js';
import { sessionId, startBox, waitFor } from './support/index.js';

const STAGE = `#!/usr/bin/env python3
import os, signal, sys, time
def park(*_):
    time.sleep(0.5)
    print("parked")
    sys.exit()
signal.signal(signal.SIGTERM, park)
print("moving")
open("pid", "w").write(str(os.getpid()))
time.sleep(600)
`;

async function startStage(t, script) {
  const stage = { name: 'stage', directory: '.', run: ['sh', '-c', script], cleanup: ['sh', '-c', 'echo cleaned >>log'] };
  const box = await startBox(t, { config: { commands: [stage] }, files: { 'stage.py': STAGE, log: '', pid: '' } });
  return { box, turn: await box.api.turn('t', '/stage'), read: (name) => readFileSync(box.path(name), 'utf8') };
}

for (const script of ['./stage.py >>log 2>&1; echo done', 'bash -c "set -m; ./stage.py & wait" >>log 2>/dev/null']) {
  test(`a stop lets a shell's child park before the cleanup: ${script}`, async (t) => {
    const { box, turn, read } = await startStage(t, script);
    const pid = await waitFor('the stage to move', () => read('pid'));
    await box.api.post(`sessions/${sessionId('t')}/stop`);
    await turn.finished();
    assert.equal(read('log'), 'moving\nparked\ncleaned\n');
    assert.ok(!isRunning(pid));
  });
}

test('what a command leaves running may park too', async (t) => {
  const { turn, read } = await startStage(t, './stage.py >>log 2>&1 & until [ -s pid ]; do sleep 0.02; done');
  await turn.finished();
  assert.equal(read('log'), 'moving\nparked\n');
});

test('an uploaded Python script streams, and a stop keeps what it printed', async (t) => {
  const box = await startBox(t, { config: { commands: [{ name: 'weigh', run: ['scripts/weigh.py'] }] } });
  const body = 'import time\r\nprint(6 * 7, "grams")\r\ntime.sleep(600)\r\n';
  await (await box.api.request('PUT', '/api/scripts/weigh.py', { body })).expect(200);

  const turn = await box.api.turn('t', '/weigh');
  await turn.until((event) => JSON.stringify(event).includes('grams'));
  await box.api.post(`sessions/${sessionId('t')}/stop`);
  assert.match((await turn.finished()).all('tool-output-error')[0].errorText, /42 grams/);
});
