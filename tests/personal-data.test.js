// `harness.pii`: what the model is kept from seeing, and what the user still sees.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { PROVIDERS, atEnd, call, reasoning, sessionId, startBox, startModel } from './support/index.js';
import { isolate } from './support/isolated.js';

const PUBLIC = '192.0.2.10';
isolate(`ip address add ${PUBLIC}/32 dev lo`);

const [EMAIL, PHONE] = ['al@example.org', '+44 20 7946 0958'];
const READINGS = '+1.23456789E+01 1798270053184 4111111111111111 2026-01-05T08:00:00+01:00';
const commands = [
  { name: 'contacts', run: ['printf', '%s\\n', 'name', EMAIL, PHONE, READINGS] },
  { name: 'mail', run: ['echo', 'sent to', '{to}'], parameters: { to: { type: 'string' } } },
];
const configFor = (mode) => ({ commands, llm: { allow_http: true }, harness: { memory: { enabled: true }, ...(mode && { pii: { mode } }) } });
const warnings = (turn) => turn.all('data-warning').map(({ data }) => data.kind);
const assertUnseen = (model) => assert.doesNotMatch(JSON.stringify(model.requests), /al@|example\.org|7946/);

/** Moves the model to an address beyond the local network. */
async function moveAway(t, model) {
  const { port } = new URL(model.url);
  const sockets = [];
  const server = createServer((socket) => {
    const onward = connect(Number(port), '127.0.0.1');
    sockets.push(socket);
    for (const [from, to] of [[socket, onward], [onward, socket]]) from.on('error', () => to.destroy()).pipe(to);
  });
  await once(server.listen(0, PUBLIC), 'listening');
  atEnd(t, () => (server.close(), sockets.forEach((socket) => socket.destroy())));
  model.url = `http://${PUBLIC}:${server.address().port}`;
}

for (const provider of PROVIDERS) {
  test(`by default a distant ${provider} model gets placeholders, and the user the original`, async (t) => {
    const model = await startModel(t, { provider });
    await moveAway(t, model);
    const box = await startBox(t, { model, config: configFor() });
    model.reply('Hello.');
    assert.deepEqual(warnings(await box.api.say('t', `I read ${READINGS}`)), []);
    assert.equal(model.requests[0].prompt, `I read ${READINGS}`);

    model.reply(reasoning('Hm.'), call('contacts'), call('mail', { to: '[EMAIL-REDACTED]' }), call('mail', { to: 'email: PHONE-REDACTED' })).reply('Done.');
    const turn = await box.api.say('t', `Write to ${EMAIL}`);
    assert.equal(model.requests[1].prompt, 'Write to [EMAIL-REDACTED]');
    const [listed, ...mailed] = model.requests[2].results;
    assert.equal(JSON.parse(listed.content).output, `name\n[EMAIL-REDACTED]\n[PHONE-REDACTED]\n${READINGS}\n`);
    for (const { content } of mailed) assert.match(content, /not run: its arguments hold a placeholder/);
    assert.deepEqual(warnings(turn), ['pii_redacted']);
    assert.ok(turn.all('tool-output-available')[0].output.includes(PHONE));

    await box.restart();
    assert.match((await box.api.say('t', `/mail {"to":"${EMAIL}"}`)).all('tool-output-available')[0].output, /sent to al@example.org/);
    await box.api.say('t', `/memory_write {"key":"al","description":"Reach ${EMAIL}","content":"x"}`);
    model.reply('Again.').reply('The summary.');
    assert.deepEqual(warnings(await box.api.say('t', `${'Ünïcode '.repeat(20)}${EMAIL}\n`.repeat(1000))), []);
    assert.equal(model.requests[3].prompt.split('[EMAIL-REDACTED]').length, 1001);
    assert.match(model.requests[3].system, /Reach \[EMAIL-REDACTED\]/);
    await box.api.say('t', '/compact');
    assert.match(model.requests[4].prompt, /Write to \[EMAIL-REDACTED\]/);
    assertUnseen(model);

    const replay = await box.api.replay('t');
    assert.equal(replay.all('data-user-message')[1].data.text, `Write to ${EMAIL}`);
    assert.deepEqual(warnings(replay), ['pii_redacted']);
    await (await box.api.get(`/api/export/${sessionId('t')}?format=markdown`)).expect(200, /Write to al@example.org/);
  });
}

test('a local model gets all unless the YAML says `redact`, and a distant one if it says `off`', async (t) => {
  const model = await startModel(t);
  model.always('Noted.');
  const box = await startBox(t, { model, config: configFor() });
  const seen = async (thread) => (await box.api.say(thread, EMAIL), model.requests.at(-1).prompt);
  assert.equal(await seen('a'), EMAIL);
  await box.restart({ config: configFor('Redact') });
  assert.equal(await seen('b'), '[EMAIL-REDACTED]');
  await moveAway(t, model);
  await box.restart({ config: configFor('off') });
  assert.equal(await seen('c'), EMAIL);
});

test('`reject` sends no prompt and no result that holds personal data, and the thread goes on', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: configFor('reject') });
  assert.match((await box.api.say('t', `My diagnosis, from ${PHONE}`)).errorText, /holds a phone number, so it was not sent/);
  assert.equal(model.requests.length, 0);

  model.reply(call('contacts'), call('mail', { to: 'the lab' })).reply('Done.');
  const turn = await box.api.say('t', 'List the contacts');
  assert.deepEqual([turn.said, warnings(turn)], ['Done.', ['pii_withheld']]);
  const [listed, mailed] = model.requests[1].results;
  assert.match(listed.content, /^\[Withheld/);
  assert.match(mailed.content, /sent to the lab/);
  assert.doesNotMatch(JSON.stringify(model.requests), /diagnosis/);
  assertUnseen(model);
});
