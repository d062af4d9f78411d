// What an owner does with no SSH: editing the YAML, uploading scripts and restarting.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { followRestart, gate, startBox, startModel } from './support/index.js';

const yamlFor = (name, run) => `commands:\n  - {name: ${name}, description: Test, run: ${JSON.stringify(run)}}\n`;
const put = (box, path, body) => box.api.request('PUT', path, { body });
const answer = async (request, status = 200) => (await (await request).expect(status)).json();

async function outputOf(box, tool) {
  const turn = await box.api.say(`thread-${randomBytes(4).toString('hex')}`, `/${tool}`);
  return JSON.parse(turn.all('tool-output-available')[0].output).output;
}

test('an edited configuration is checked, and a bad one changes nothing', async (t) => {
  const box = await startBox(t, { config: yamlFor('greet', ['echo', 'old']) });
  const opened = await box.api.json('/api/config');
  assert.equal(opened.text, yamlFor('greet', ['echo', 'old']));

  const text = `\ufeff${yamlFor('greet', ['echo', 'new'])}`.replaceAll('\n', '\r\n');
  const saved = await answer(put(box, `/api/config?revision=${opened.revision}`, text));
  assert.deepEqual([saved.restart_needed, saved.tools[0]], [[], 'greet']);
  assert.equal(await outputOf(box, 'greet'), 'new\n');

  const other = await startBox(t);
  writeFileSync(box.path('junk.pem'), 'junk');
  for (const [bad, cause] of [
    ['\ncomands: []', /agent.yaml:2: .*commands/],
    [yamlFor('box_status', ['true']), /taken by another tool/],
    [Buffer.from('\ufeffcommands: []', 'utf16le'), /UTF-8/],
    [`expose: {agent: {web: {http_listen: "${other.address}"}}}`, /cannot listen on/],
    ['tls: {cert_file: junk.pem, key_file: junk.pem}', /junk.pem/],
  ]) {
    await (await put(box, '/api/config', bad)).expect(400, cause);
  }
  await (await put(box, `/api/config?revision=${opened.revision}`, '')).expect(409, /has changed since/);
  assert.equal(readFileSync(box.path('agent.yaml'), 'utf8'), text);
  assert.equal(await outputOf(box, 'greet'), 'new\n');
});

test('keys that only a start reads wait for a restart, which lets a turn finish', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const saved = await answer(put(box, '/api/config', 'tls: {names: [pump.lan]}'));
  assert.deepEqual(saved.restart_needed, ['tls.names']);
  const asPump = () => box.api.get('/health', { headers: { host: 'pump.lan' } });
  await (await asPump()).expect(403);

  const held = gate();
  model.reply('Before ', held, 'and after.');
  const turn = await box.api.turn('thread', 'go');
  await turn.until('text-delta');
  await followRestart(box, async () => {
    await answer(box.api.post('/api/system/restart'));
    held.open();
    assert.equal((await turn.finished()).said, 'Before and after.');
  });
  await (await asPump()).expect(200);
  assert.deepEqual((await box.api.json('/api/config')).restart_needed, []);
});

test('a script saved on Windows runs, and other files stay as they are', async (t) => {
  const box = await startBox(t, { config: yamlFor('weigh', ['scripts/weigh.sh']) });
  assert.match((await box.api.json('/api/config')).warnings.join(), /weigh.sh, which is missing/);

  for (const start of ['#!/bin/sh\r\n', '\ufeff#!/bin/sh\r\n', '\ufeff', '']) {
    const saved = await answer(put(box, '/api/scripts/weigh.sh', `${start}if true; then\r\n  echo "5 µg"\r\nfi\r\n`));
    assert.equal(saved.run, 'scripts/weigh.sh');
    assert.equal(await outputOf(box, 'weigh'), '5 µg\n');
  }
  assert.deepEqual((await box.api.json('/api/config')).warnings, []);
  assert.match((await answer(put(box, '/api/scripts/other', '#!/usr/bin/env matlab-2\r\n'))).notes[0], /will not run.*matlab-2/);
  await (await put(box, '/api/scripts/wide.py', Buffer.from('\ufeffprint(1)', 'utf16le'))).expect(400, /UTF-8/);
  for (const name of ['..%2Fagent.yaml', '.hidden', '-rf']) await (await put(box, `/api/scripts/${name}`, 'x')).expect(400, /a script's name/);

  const table = Buffer.concat([Buffer.from('a,b\r\n'), randomBytes(200_000)]);
  await answer(put(box, '/api/scripts/table.csv', table));
  const fetched = await box.fetch(`${box.url}/api/scripts/table.csv`, { headers: { authorization: `Bearer ${box.token}` } });
  assert.deepEqual(Buffer.from(await fetched.arrayBuffer()), table);
  await (await box.api.delete('/api/scripts/other')).expect(204);
  await (await box.api.delete('/api/scripts/other')).expect(404);
  assert.deepEqual((await box.api.json('/api/scripts')).scripts.map(({ name }) => name), ['table.csv', 'weigh.sh']);
});

test('a script whose first line is from another machine runs, as the page names it, whatever root_directory is', async (t) => {
  const config = `root_directory: data\n${yamlFor('weigh', ['scripts/weigh.py'])}`;
  const box = await startBox(t, { config, files: { 'data/readme': '' } });

  for (const line of ['/usr/bin/env python', ' python3', '/usr/bin/env python3 -u', '/home/al/venv/bin/python', 'C:\\Python312\\python.exe']) {
    const saved = await answer(put(box, '/api/scripts/weigh.py', `#!${line}\r\nprint(5)\r\n`));
    assert.deepEqual([saved.run, await outputOf(box, 'weigh')], ['scripts/weigh.py', '5\n'], line);
  }
});
