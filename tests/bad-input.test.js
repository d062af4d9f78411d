// Requests that are refused: each names its cause, reaches no model and costs the thread nothing.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PROTOCOLS, gate, promptBody, seededRandom, startBox, startModel } from './support/index.js';

const MIB = 1024 * 1024;
const good = JSON.stringify(promptBody('t', 'hi'));
const withField = (json) => `{"extra":${json},${good.slice(1)}`;
const withBytes = (text) => Buffer.from(text, 'latin1');
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const json = JSON.stringify;
const answering = (id, fiskAnswer) => json({ id, messages: [], fiskAnswer });

const REFUSED = [
  ['nothing', '', 400, /JSON/],
  ['a form', 'id=t&text=hi', 400, /JSON/],
  ['JSON that is cut off', good.slice(0, -5), 400, /JSON/],
  ['text after the JSON', `${good}x`, 400, /JSON/],
  ['a list', '[]', 400, /object/],
  ['invalid UTF-8 in the prompt', withBytes(good.replace('"hi"', '"h\xff"')), 400, /UTF-8/],
  ['invalid UTF-8 in an unknown field', withBytes(withField('"\xc3("')), 400, /UTF-8/],
  ['UTF-16', Buffer.from(`\ufeff${good}`, 'utf16le'), 400, /UTF-8|JSON/],
  ['nesting past 64', withField(nested(65)), 400, /nest|deep/i],
  ['nesting past any stack', withField(nested(200_000)), 400, /nest|deep/i],
  ['no thread id', json(promptBody(undefined, 'hi')), 400, /\bid\b/],
  ['an empty thread id', json(promptBody('', 'hi')), 400, /\bid\b/],
  ['a thread id that is a number', json(promptBody(7, 'hi')), 400, /\bid\b/],
  ['a thread id of 1 KB', json(promptBody('x'.repeat(1000), 'hi')), 400, /\bid\b.*256/],
  ['a thread id of 100 KB', json(promptBody('x'.repeat(100_000), 'hi')), 413, /\bid\b/],
  ['no messages', json({ id: 't' }), 400, /prompt/],
  ['messages that are no list', json({ id: 't', messages: 'hi' }), 400, /messages/],
  ['a blank prompt', json(promptBody('t', ' \n')), 400, /prompt/],
  ['text in `content`', json({ id: 't', messages: [{ role: 'user', content: 'hi' }] }), 400, /`parts`/],
  ['an image in a part of another API', good.replace('"parts":[', '"parts":[{"type":"image","image":"aGk="},'), 400, /`file`/],
  ["a last message that is not the user's", good.replace('"user"', '"system"'), 400, /prompt/],
  ['an answer without a call id', answering('t', { kind: 'approve', approval: 'once' }), 400, /toolUseId/],
  ['an answer of an unknown kind', answering('t', { toolUseId: 'c', kind: 'shrug' }), 400, /shrug.*approve/],
  ['an answer for no thread', answering('other', { toolUseId: 'c', kind: 'approve', approval: 'once' }), 404, /./],
  ['a prompt past 1 MiB', json(promptBody('t', 'x'.repeat(MIB + 1))), 413, /1 MiB/],
];

for (const protocol of PROTOCOLS) {
  test(`bad requests (${protocol})`, async (t) => {
    const model = (await startModel(t)).always('ok');
    const box = await startBox(t, { model });
    const client = box.client({ protocol });
    const post = (body) => client.request('POST', 'vercel', { body });
    await client.say('t', 'before');

    for (const [name, body, status, cause] of REFUSED) {
      await t.test(`${name}: ${status}`, async () => {
        const reply = await (await post(body)).expect(status, cause);
        assert.match(reply.headers['content-type'], /^text\/plain/);
        assert.match(await reply.text(), /^.{1,400}\n?$/, 'one short line');
      });
    }

    await t.test('a body past 64 MiB, with and without a length: 413', async () => {
      const pieces = ['{"extra":"', ...Array(65).fill('x'.repeat(MIB)), `",${good.slice(1)}`];
      for (const body of [pieces.join(''), pieces]) {
        const sender = box.client({ protocol });
        await (await sender.request('POST', 'vercel', { body })).expect(413, /64 MiB/);
        sender.close();
      }
    });

    await t.test('none of them touched a thread', async () => {
      await client.say('t', 'after');
      assert.deepEqual(model.requests.map(({ history }) => history.length), [1, 3]);
      assert.equal((await client.json('sessions')).sessions.length, 1);
    });
  });
}

test('what is odd but legal is taken as it is', async (t) => {
  const model = (await startModel(t)).always(({ prompt }) => [prompt]);
  const box = await startBox(t, { model, config: { llm: { context_tokens: 100_000_000 } } });
  const awkward = 'a\0b\x1b[2J\r\n\ndata: {"type":"finish"}\n\n\u2028\\"😀';

  for (const [thread, text] of [['../../ca/x', awkward], ['a b/é?#%\n', 'hi'], ['limit', 'é'.repeat(MIB / 2)]]) {
    assert.ok((await box.api.say(thread, text)).said === text, thread);
    assert.ok((await box.api.replay(thread)).said === text, thread);
  }
  const pretty = JSON.stringify(promptBody('t', 'hi'), null, '\t').replaceAll('\n', '\r\n');
  for (const body of [pretty, `\ufeff${good}`, withField(nested(60)), withField('1e999'), [...good]]) {
    assert.equal((await (await box.api.request('POST', 'vercel', { body })).finished()).said, 'hi');
  }
});

test('with every slot taken, a bad request is still told what is wrong with it', async (t) => {
  const model = (await startModel(t)).always(gate());
  const box = await startBox(t, { model });
  for (const thread of ['t', 'b', 'c', 'd', 'e']) await (await box.api.turn(thread, 'hi')).expect(200);

  for (const [, body, status] of REFUSED) await (await box.api.request('POST', 'vercel', { body })).expect(status);
  await (await box.api.turn('t', 'the slots come before the claim')).expect(503);
  assert.equal((await box.api.json('sessions')).sessions.length, 5);
});

test('bodies that never finish hold no slot', async (t) => {
  const box = await startBox(t, { model: (await startModel(t)).always('ok') });
  const never = gate();
  async function* half() {
    yield good.slice(0, 40);
    await never.wait();
  }
  for (const protocol of [...PROTOCOLS, ...PROTOCOLS, ...PROTOCOLS]) {
    box.client({ protocol }).request('POST', 'vercel', { body: half() }).catch(() => {});
  }
  await never.reached(6);
  assert.equal((await box.api.say('t', 'hi')).said, 'ok');
});

test('a request damaged at random is either served or refused as bad', async (t) => {
  const box = await startBox(t, { model: (await startModel(t)).always('ok') });
  const below = seededRandom(1);
  const seen = new Set();
  for (let round = 0; round < 200; round += 1) {
    const body = Buffer.from(good.replace(/[\da-f-]{36}/, 'u1'));
    body[below(body.length)] = below(256);
    const reply = await box.api.request('POST', 'vercel', { body });
    if (reply.status === 200) assert.equal((await reply.finished()).said, 'ok', body.toString());
    else await reply.expect(400, /\w/);
    seen.add(reply.status);
  }
  assert.equal(seen.size, 2);
});
