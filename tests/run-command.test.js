// `bothy run`, against a serving box.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { BINARY, atEnd, freeAddress } from './support/index.js';
import { addPerson, logOf, logged, rigConfig, runsOf, startRig } from './support/rig.js';

const envOf = (box, more) => ({ BOTHY_URL: box.url, BOTHY_TOKEN: box.token, BOTHY_ROOT: `${box.stateDir}/ca/root.crt`, ...more });

test("it prints the tool's output and exits with its code", async (t) => {
  const parameters = { id: {}, ml: { type: 'number' }, fast: { type: 'boolean' } };
  const box = await startRig(t, { config: rigConfig(() => [{ name: 'say', run: ['echo', '{id}', '{ml}', '{fast}'], parameters }]) });
  const run = (words, env) => box.run(['run', ...words.split(' ')], { env: envOf(box, env) });
  assert.deepEqual(await run('say id=007=x ml=1.5 fast=true'), { code: 0, signal: null, stdout: '007=x 1.5 true\n', stderr: '' });
  assert.deepEqual(await run('exit word=3'), { code: 3, signal: null, stdout: 'Traceback\n', stderr: 'bothy: its cleanup ran\n' });
  assert.equal(JSON.parse((await run('read --json')).stdout).output, '21.5\n');
  assert.equal((await run('vent --yes')).stdout, 'hiss\n');

  const viewer = await addPerson(box, 'vi', 'viewer');
  const mistakes = [
    ['dosee', /did you mean `dose`/],
    ['dose 5', /NAME=VALUE/],
    ['dose word=a word=b', /twice/],
    ['say ml=lots', /`ml`/],
    ['dose', /viewer/, { BOTHY_TOKEN: viewer.token }],
    ['dose', /set BOTHY_TOKEN/, { BOTHY_TOKEN: '' }],
    ['dose', /does not take this BOTHY_TOKEN/, { BOTHY_TOKEN: 'bothy_wrong' }],
    ['dose', /BOTHY_ROOT/, { BOTHY_ROOT: undefined }],
    ['dose', /BOTHY_URL/, { BOTHY_URL: box.url.replace('https', 'http') }],
  ];
  for (const [words, cause, env] of mistakes) {
    const { code, stdout, stderr } = await run(words, env);
    assert.deepEqual([code, stdout], [125, ''], words);
    assert.match(stderr, cause);
  }
  assert.deepEqual(logOf(box), ['open 3', 'closed 3', 'vented a']);
});

test('it waits for an approval through a restart, and Ctrl-C stops the run', async (t) => {
  const box = await startRig(t, { listen: await freeAddress() });
  const runs = runsOf(box.api);
  const venting = box.run(['run', 'vent'], { env: envOf(box) });
  const { id } = await runs.once('waiting');
  await box.stop();
  await box.restart();
  await runs.answer(id, true);
  assert.deepEqual([(await venting).code, (await venting).stdout], [0, 'hiss\n']);

  const child = spawn(BINARY, ['run', 'flow'], { env: envOf(box), stdio: 'ignore' });
  atEnd(t, () => child.kill('SIGKILL'));
  await logged(box, 'open a');
  child.kill('SIGINT');
  assert.deepEqual([(await once(child, 'close'))[0], logOf(box).at(-1)], [125, 'closed a']);
});

test("the manual's curl and Python work as written", async (t) => {
  const commands = [
    { name: 'freezer_read', run: ['echo', '-79.6'] },
    { name: 'dose', run: ['echo', '{ml} ml'], parameters: { ml: { type: 'number' } } },
  ];
  const box = await startRig(t, { config: { commands } });
  const manual = readFileSync(new URL('../docs/tasks/call-it-from-a-script.md', import.meta.url), 'utf8');
  const run = async (program, block) => (await promisify(execFile)(program, ['-c', block.exec(manual)[1]], { env: envOf(box, { PATH: process.env.PATH }) })).stdout;
  assert.equal(JSON.parse(await run('sh', /```sh\n(curl[^`]*)```/)).output, '-79.6\n');
  assert.equal(await run('python3', /```python\n([^`]*)```/), '5 ml\n');
});
