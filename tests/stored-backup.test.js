// What a release backed up restores whole. Each folder of fixtures/backups/ was written by one, and never changes.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { PASSPHRASE, PASSWORD, readEverything } from './fixtures/state.js';
import { createBox } from './support/index.js';

const BACKUPS = join(import.meta.dirname, 'fixtures/backups');
const names = readdirSync(BACKUPS);
assert.ok(names.includes('format-1'));

const outputOf = (turn) => turn.all('tool-output-available')[0].output;

for (const name of names) {
  test(`the backup in ${name} restores whole`, async (t) => {
    const { token, viewerToken, expected } = JSON.parse(readFileSync(join(BACKUPS, name, 'expected.json')));
    const box = Object.assign(createBox(t, { config: null, configFile: 'state/agent.yaml' }), { token });
    const restored = await box.run(['restore', join(BACKUPS, name, 'lab.backup')], { env: { BOTHY_PASSPHRASE: PASSPHRASE } });
    assert.equal(restored.code, 0, restored.stderr);
    await box.start();

    assert.deepEqual(await readEverything(box), expected);
    assert.equal((await box.api.json('/api/settings')).system_prompt, 'A stored prompt.');
    await (await box.client({ token: null }).post('/login', { user: 'viewer', password: PASSWORD })).expect(200);
    assert.match(outputOf(await box.client({ token: viewerToken }).replay('mine')), /5 µg/);
    assert.match(outputOf(await box.api.say('new', '/weigh')), /5 µg/, 'the command and its script are back');
    assert.match(outputOf(await box.api.say('key', '/key')), /16/, 'the stored secret opens');
    assert.equal((await box.api.json('/secrets/PIN')).value, '739155');
    assert.match(outputOf(await box.api.say('note', '/memory_read {"key":"pump"}')), /North wall/);
    assert.match(outputOf(await box.api.say('archived', '/read_file {"path":"run1/raw.csv"}')), /1/);
    const verified = await box.run(['journal', 'verify']);
    assert.equal(verified.code, 0, verified.stdout + verified.stderr);
  });
}
