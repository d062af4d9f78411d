// MCP clients send a broken call again under a new id. The equipment must move once.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { PROTOCOLS, seededRandom, waitFor } from './support/index.js';
import { isolate } from './support/isolated.js';
import { HANDSHAKE, STATELESS, begin, resultOf, send, textOf } from './support/mcp.js';
import { logOf, logged, rigConfig, runsOf, shell, startRig } from './support/rig.js';

// One test takes the network away.
isolate('true');

const REPEAT = /not started a second time/;
const finish = (box) => writeFileSync(box.path('done'), '');
const idle = (box) => waitFor('the run to end', async () => !(await runsOf(box.api).list()).length);

for (const protocol of PROTOCOLS) {
  test(`on ${protocol}, a call whose result arrived runs again, on any connection`, async (t) => {
    const box = await startRig(t);
    const [below, kept] = [seededRandom(1), box.client({ protocol })];
    for (let count = 1; count <= 12; count++) {
      const client = below(2) ? kept : box.client({ protocol });
      assert.equal(textOf(await resultOf(begin(client, 'dose', {}, { id: 1, version: below(2) ? HANDSHAKE : STATELESS }))), 'ok\n');
      if (client !== kept) client.close();
      assert.equal(logOf(box).length, count);
    }
  });

  test(`on ${protocol}, a call that is sent again joins its run, or gets its result`, async (t) => {
    const box = await startRig(t);
    const client = box.client({ protocol });
    for (const version of [HANDSHAKE, STATELESS]) {
      const first = await begin(client, 'flow', { word: version }, { version });
      await logged(box, `open ${version}`);
      first.close();
      const second = await begin(client, 'flow', { word: version }, { version });
      finish(box);
      const result = await resultOf(second);
      assert.deepEqual([result.isError, result.content[0].text], [false, 'flowing\n']);
      assert.match(textOf(result), REPEAT);
    }
    (await begin(client, 'flow')).close();
    await logged(box, 'open a');
    finish(box);
    await idle(box);
    // Spelt otherwise, and still the same call.
    assert.match(textOf(await resultOf(begin(client, 'flow', { word: 'a' }))), REPEAT);
    assert.deepEqual(logOf(box), [`open ${HANDSHAKE}`, `open ${STATELESS}`, 'open a']);
  });
}

test('it is asked about once, and another token makes a call of its own', async (t) => {
  const box = await startRig(t);
  const [runs, own, other] = [runsOf(box.api), ...(await Promise.all(['own', 'other'].map(async (name) => box.client({ token: await box.createToken(name) }))))];
  (await begin(own, 'vent')).close();
  const replies = [await begin(own, 'vent'), await begin(own, 'vent'), await begin(other, 'vent')];
  const waiting = await runs.list();
  assert.deepEqual(waiting.map((run) => run.mcp_client), ['own', 'other']);
  for (const { id } of waiting) await runs.answer(id, true);
  for (const reply of replies) assert.equal((await resultOf(reply)).content[0].text, 'hiss\n');
  assert.deepEqual(logOf(box), ['vented a', 'vented a']);
});

test('a client that timed out and cancelled hears that the first call had started', async (t) => {
  const box = await startRig(t);
  const first = await begin(box.api, 'flow', {}, { id: 7 });
  await logged(box, 'open a');
  await (await send(box.api, 'notifications/cancelled', { requestId: 7 }, { id: null })).expect(202);
  assert.equal(await first.text(), '');
  assert.match(textOf(await resultOf(begin(box.api, 'flow'))), /stopped, after it had started[^]*Call again to run it anew/);
  assert.deepEqual(logOf(box), ['open a', 'closed a']);
});

test('after a crash it hears that the call may have run', async (t) => {
  const box = await startRig(t);
  await begin(box.api, 'flow');
  await logged(box, 'open a');
  await box.kill();
  await box.restart();
  assert.match(textOf(await resultOf(begin(box.api, 'flow'))), /may or may not have taken effect[^]*not started a second time/);
  assert.deepEqual(logOf(box), ['open a', 'closed a']);
  finish(box);
  assert.equal(textOf(await resultOf(begin(box.api, 'flow'))), 'flowing\n');
});

test('a result that was written while the network was gone has not arrived', async (t) => {
  const box = await startRig(t);
  const lost = box.client({ protocol: 'http/1.1' });
  const first = await begin(lost, 'flow');
  await logged(box, 'open a');
  // Only this connection's packets are dropped, so neither end is told.
  const port = execFileSync('ss', ['-Htn', 'state', 'established', `dport = :${new URL(box.url).port}`], { encoding: 'utf8' }).match(/:(\d+) /)[1];
  execFileSync('sh', ['-ec', `ip rule add pref 1 dport ${port} blackhole; ip rule add pref 2 lookup local; ip rule del pref 0`]);
  finish(box);
  await idle(box);
  assert.match(textOf(await resultOf(begin(box.api, 'flow'))), REPEAT);
  assert.deepEqual(logOf(box), ['open a']);
  first.close();
});

test('results that nobody comes for are bounded, and hold up no read', async (t) => {
  const box = await startRig(t, { config: rigConfig((box) => [shell(box, 'hold', 'until [ -e done ]; do sleep 0.2; done')]) });
  for (let word = 0; word < 32; word++) (await begin(box.api, 'hold', { word: `${word}` })).close();
  await runsOf(box.api).list();
  finish(box);
  await idle(box);
  assert.match(textOf(await resultOf(begin(box.api, 'dose'))), /32 results wait to be collected/);
  assert.equal(textOf(await resultOf(begin(box.api, 'read'))), '21.5\n');
  assert.match(textOf(await resultOf(begin(box.api, 'hold', { word: '0' }))), REPEAT);
  assert.equal(textOf(await resultOf(begin(box.api, 'dose'))), 'ok\n');
});
