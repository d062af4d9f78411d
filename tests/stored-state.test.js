// What a release stored opens whole. Each folder of fixtures/ was written by one, and never changes.

import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CONFIG, PASSWORD, readEverything } from './fixtures/state.js';
import { createBox, startModel } from './support/index.js';
import { openSocket } from './support/iris.js';

const FIXTURES = join(import.meta.dirname, 'fixtures');
const names = readdirSync(FIXTURES).filter((name) => existsSync(join(FIXTURES, name, 'expected.json')));
assert.ok(names.includes('format-1'));

for (const name of names) {
  test(`the state in ${name} opens whole, and goes on`, async (t) => {
    const { token, expected } = JSON.parse(readFileSync(join(FIXTURES, name, 'expected.json')));
    const model = await startModel(t);
    const box = Object.assign(createBox(t, { model, config: CONFIG }), { token });
    cpSync(join(FIXTURES, name, 'state'), box.stateDir, { recursive: true });
    await box.start();

    assert.deepEqual(await readEverything(box), expected);
    await (await box.client({ token: null }).post('/login', { user: 'viewer', password: PASSWORD })).expect(200);
    assert.match((await box.api.say('new', '/memory_read {"key":"pump"}')).all('tool-output-available')[0].output, /North wall/);
    assert.match((await box.api.say('plain', '/read_file {"path":"ph.csv"}')).all('tool-output-available')[0].output, /7\.1/);
    assert.match((await box.api.replay('cut')).all('tool-output-error')[0].errorText, /may or may not have taken effect/);
    assert.ok(existsSync(box.path('cleaned')), 'the cleanup that was owed ran');

    model.always('Going on.');
    await box.api.say('compacted', 'three');
    assert.match(model.requests[0].system, /^A stored prompt\./);
    assert.match(JSON.stringify(model.requests[0].history), /The summary\./);
    const socket = await openSocket(t, box, { thread: 'asking' });
    socket.send({ type: 'answer', id: 'call_valve', approval: 'once' });
    assert.match((await socket.until('end')).find(({ phase }) => phase === 'end').result, /opened/);
    assert.equal(model.requests[1].prompt, 'and tell me');
    assert.equal(JSON.parse((await socket.until('end')).at(-2).text).output, '16\n', 'the stored secret opens');

    const verified = await box.run(['journal', 'verify']);
    assert.equal(verified.code, 0, verified.stdout + verified.stderr);
  });
}
