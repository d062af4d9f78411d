import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { createBox, startBox, startModel } from './support/index.js';

const LAB = `identity: lab
system_prompt: |
  Mind the 20 °C bath.
  Be brief.
harness:
  builtins: [box_status]
  pii: {mode: off}
commands:
  - name: valve_open
    description: Open a valve
    run: [echo, "{id}"]
    parameters:
      id: {required: true}
    tags: [ai:confirm]
  - {name: beep, description: Beep, run: [echo]}
`;
const onWindows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
const check = (t, config, options) => createBox(t, { config, ...options }).run(['check']);

test('check lists the tools on stdout, with their gates', async (t) => {
  const { code, stdout, stderr } = await check(t, LAB);
  assert.equal(code, 0, stderr);
  const rows = stdout.trimEnd().split('\n').map((line) => line.split(/ {2,}/));
  assert.deepEqual(rows[2].slice(0, 2), ['box_status', 'read-only']);
  assert.deepEqual(rows.slice(0, 2), [['valve_open', 'gated', 'Open a valve'], ['beep', 'ungated', 'Beep']]);
  assert.match(stderr, /^\S+agent.yaml is valid: 3 tools, no model.\n$/);
});

test('check and serve both stop on a fault, with its file, line and cause', async (t) => {
  for (const [config, expected] of [
    ['llm:\n  model: m\n  base_ulr: x\n', /agent.yaml:3: unknown key `base_ulr`.*did you mean `base_url`/],
    [onWindows('\n\nidentity: a b\n'), /agent.yaml:3: `identity` must be/],
    ['identity: a\nllm:\n\tmodel: m\n', /agent.yaml:3: not valid YAML/],
    [Buffer.from('\ufeffidentity: a\n', 'utf16le'), /agent.yaml:1: is not UTF-8/],
    ['harness:\n  pii: {mode: hide}\n', /agent.yaml:2: .*redact.*reject.*off/],
    ['\napplication_path: ./gone\n', /agent.yaml:2: .*gone --fisk-introspect` cannot be run/],
    ['commands:\n  - {name: box_status, run: [echo]}\n', /agent.yaml:2: the name `box_status` is taken/],
  ]) {
    const box = createBox(t, { config });
    for (const args of [['check'], ['serve', '--listen', '127.0.0.1:0']]) {
      const { code, stdout, stderr } = await box.run(args);
      assert.deepEqual([code, stdout], [1, ''], stderr);
      assert.match(stderr, expected);
    }
  }
});

test('a named file that is missing is an error, not the defaults', async (t) => {
  const box = createBox(t);
  rmSync(box.path('agent.yaml'));
  const { code, stderr } = await box.run(['check']);
  assert.equal(code, 1);
  assert.match(stderr, /agent.yaml: cannot be read/);
});

test('a file past the size limit is refused by name', async (t) => {
  const { code, stderr } = await check(t, '# note\n'.repeat(150_000));
  assert.equal(code, 1);
  assert.match(stderr, /agent.yaml: cannot be read: it is larger than the limit of 1024 KiB/);
});

test('check names each ignored key of Fisk', async (t) => {
  const { code, stderr } = await check(t, 'telemetry: {enabled: true}\nharness:\n  knowledge: {enabled: true}\n');
  assert.equal(code, 0);
  assert.match(stderr, /agent.yaml:1: `telemetry` is ignored/);
  assert.match(stderr, /agent.yaml:3: `harness.knowledge` is ignored/);
});

test('a file saved on Windows gives the model the same request', async (t) => {
  const model = await startModel(t);
  model.always('Yes.');
  for (const config of [LAB, onWindows(LAB)]) await (await startBox(t, { model, config })).api.say('t', 'hi');
  const [clean, windows] = model.requests;
  assert.match(clean.system, /Mind the 20 °C bath.\nBe brief./);
  assert.deepEqual([windows.system, windows.tools], [clean.system, clean.tools]);
});

test('the examples in the manual are valid', async (t) => {
  for (const page of ['configuration', 'tools']) {
    const text = await readFile(new URL(`../docs/${page}.md`, import.meta.url), 'utf8');
    const examples = [...text.matchAll(/```yaml\n(.*?)```/gs)];
    assert.ok(examples.length > 0);
    const files = { shedctl: `#!/bin/sh\necho '{"flags":[{"name":"site"}]}'` };
    for (const [, example] of examples) {
      const { code, stderr } = await check(t, example.replace('/usr/local/bin/', './'), { files });
      assert.equal(code, 0, stderr);
    }
  }
});
