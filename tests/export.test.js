// Whatever was said, an export holds it, and no text can pose as another's.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, reasoning, seededRandom, sessionId, startBox, startModel } from './support/index.js';

const PIECES = ['word', ' ', '\n', '\n\n', '\r\n', '\r', '\t', '```', '~~~\n', '## ada', '**Result**', '> ', '- ', '===', '<!--', '"', '\\', '[a]: b', 'é🌡', '\u2028'];
const commands = [{ name: 'say', description: 'Say', run: ['printf', '%s', '{text}'], parameters: { text: { required: true } } }];

/** The text of a node from `/api/markdown`. */
const textOf = (node) => (typeof node === 'string' ? node : node.slice(2).map(textOf).join(''));

test('any conversation is exported whole as JSON, and in its own blocks as Markdown', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: { commands } });
  const below = seededRandom(Number(process.env.SEED ?? 1));
  const anyText = () => `${['a\n', '```\n'][below(2)]}${Array.from({ length: below(8) }, () => PIECES[below(PIECES.length)]).join('')}z`;

  for (let round = 0; round < 40; round += 1) {
    const [prompt, thought, lead, answer] = Array.from({ length: 4 }, anyText);
    // In a program's output a carriage return draws over the line.
    const text = anyText().replaceAll('\r', '');
    model.reply(reasoning(thought), lead, call('say', { text })).reply(answer);
    await box.api.say(`thread-${round}`, prompt);
    const path = `/api/export/${sessionId(`thread-${round}`)}`;

    const { title, messages } = await box.api.json(`${path}?format=json`);
    const texts = messages.map((message) => message.text);
    assert.deepEqual(messages.map(({ type }) => type), ['user', 'reasoning', 'assistant', 'call', 'result', 'assistant']);
    assert.deepEqual([...texts.slice(0, 3), JSON.parse(texts[3]).text, JSON.parse(texts[4]).output, texts[5]], [prompt, thought, lead, text, text, answer]);

    const markdown = await (await box.api.get(path)).text();
    const blocks = await (await (await box.api.post('/api/markdown', { text: markdown })).expect(200)).json();
    assert.deepEqual(
      blocks.slice(2).map((block) => (block[0] === 'p' ? textOf(block) : block[0])),
      ['blockquote', 'Reasoning', 'blockquote', 'Assistant', 'blockquote', 'Call say', 'pre', 'Result', 'pre', 'Assistant', 'blockquote'],
      markdown,
    );
    assert.equal(textOf(blocks[0]), title);
    assert.equal(textOf(blocks[10]).trimEnd(), texts[4]);
  }
});
