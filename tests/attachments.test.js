// Files from the stock clients to the model and its tools, and from tools back to the page.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { PROVIDERS, call, fail, reasoning, sessionId } from './support/index.js';
import { CLIENTS, openPage } from './support/pages.js';
import { startShed, withClients } from './support/shed.js';

const png = (size = 50_000) => ({ name: 'leaf.png', mediaType: 'image/png', bytes: Buffer.concat([Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'), randomBytes(size)]) });
const csv = { name: 'Größen 1.csv', mediaType: 'text/csv', bytes: Buffer.from('\ufeffday,°C\r\n1,21.5\r\n') };

const images = ({ history }) => history.filter(({ type }) => type === 'image').map(({ data }) => Buffer.from(data, 'base64'));
const paths = (text) => text.match(/attachments\/\S+/g);
const download = async (box, { url }) => (await (await box.api.get(url)).expect(200)).bytes();
const replayedFiles = (page) => [...page.extras('user_message').flatMap(({ files = [] }) => files), ...page.extras('file')];

for (const provider of PROVIDERS) {
  withClients(
    `attachments (${provider})`,
    CLIENTS,
    {
      async 'an image goes to the model, another file is a path for tools, and a replay names both'({ page, model, box }) {
        const image = png();
        model.reply(({ prompt }) => [call('read_file', { path: paths(prompt)[1] })]).always('Seen.');

        await page.send('look', [image, csv]);
        await page.send('and again');

        assert.deepEqual(model.requests.map(images), [[image.bytes], [image.bytes], [image.bytes]]);
        assert.match(page.calls[0].output, /day,°C/);
        const files = replayedFiles(await page.reload());
        assert.deepEqual(files.map(({ title, mediaType }) => [title, mediaType]), [['leaf.png', 'image/png'], [csv.name, 'text/csv']]);
        assert.deepEqual(await Promise.all(files.map((file) => download(box, file))), [image.bytes, csv.bytes]);
      },

      async 'a model that takes no images gets their paths, and is not sent them again'({ page, model }) {
        model.always((request) => [images(request).length > 0 ? fail(500, 'image input is not supported') : 'Blind.']);

        await page.send('', [png()]);
        await page.send('and now?');

        assert.deepEqual(page.lines.filter((line) => line.startsWith('text')), ['text: Blind.', 'text: Blind.']);
        assert.deepEqual(model.requests.map((request) => images(request).length), [1, 0, 0]);
        assert.match(model.requests[1].prompt, /attachments\/\S+leaf\.png/);
      },
    },
    { provider },
  );
}

withClients('files', CLIENTS, {
  async 'what only claims to be an image, or is empty, is a plain file'({ page, model }) {
    model.reply('Seen.');

    await page.send('look', [{ ...png(), name: '../../x.png', bytes: Buffer.from('<svg/>') }, { ...csv, bytes: Buffer.alloc(0) }]);

    assert.deepEqual(images(model.requests[0]), []);
    assert.match(model.requests[0].prompt, /attachments\/\w+_x\.png \(application\/octet-stream, 6 bytes\)[^]*, 0 bytes/);
  },

  async 'a tool gives the user a file'({ page, model, box }) {
    model.reply(call('write_file', { path: 'out/r.txt', content: 'ph 7\n' }), call('attach', { path: 'out/r.txt' })).reply('There.');

    const live = (await page.send('report')).extras('file');

    assert.equal(String(await download(box, live[0])), 'ph 7\n');
    assert.deepEqual(replayedFiles(await page.reload()), live);
  },

  async 'regenerating keeps the image, and stores it once'({ page, model, box }) {
    const image = png();
    model.always('Seen.');
    await page.send('look', [image]);

    await page.regenerate();

    assert.deepEqual(images(model.requests[1]), [image.bytes]);
    const stored = readdirSync(`${box.stateDir}/store/files`, { recursive: true });
    assert.equal(stored.filter((path) => path.includes(`${sessionId(page.thread)}/`)).length, 1);
  },

  async 'a file is downloaded under the name that it came with'({ page, model, box }) {
    const names = ['résumé (final) 50%.csv', 'résumé "a"; b=c..csv'.normalize('NFD'), 'ताप.csv'];
    model.reply('Seen.');
    await page.send('look', names.map((name) => ({ ...csv, name })));

    const replies = await Promise.all(replayedFiles(await page.reload()).map(({ url }) => box.api.get(url)));

    assert.deepEqual(replies.map(({ headers }) => decodeURIComponent(/^attachment; filename\*=UTF-8''([\w%]+)$/.exec(headers['content-disposition'])[1])), names);
  },
});

test('attachments in their other forms, and past their limits', async (t) => {
  const { model, box } = await startShed(t);
  model.always('Seen.');
  const data = png(300).bytes.toString('base64');
  const vercel = (...parts) => box.api.post('vercel', { id: 't', messages: [{ role: 'user', parts }] });
  const agui = (...content) => box.api.post('agui', { threadId: 't', messages: [{ role: 'user', content }] });
  const file = (url) => ({ type: 'file', mediaType: 'text/plain', url });
  const prompt = async (reply) => (await (await reply).finished()) && model.requests.at(-1).prompt;

  assert.match(await prompt(agui({ type: 'binary', mimeType: 'image/png', data })), /attachment\.png \(image\/png, 308 bytes/);
  assert.match(await prompt(agui({ type: 'image', source: { type: 'url', value: `data:image/png;base64,${data}` } })), /image\/png, 308 bytes/);
  assert.match(await prompt(vercel(file(`data:text/plain,${'a%20'.repeat(10_000)}`))), /text\/plain, 20000 bytes/);
  assert.match(await prompt(vercel(file(`data:;base64,${data.replace(/.{76}/g, '$&\r\n')}`))), /image\/png, 308 bytes/);
  assert.equal(await prompt(vercel(file(`${model.url}/x.txt`))), `Attached as a link, which was not fetched: ${model.url}/x.txt`);

  await (await vercel(file('data:,fine'), file('data:;base64,not*base64'))).expect(400, /not valid base64/);
  await (await vercel(...Array(17).fill(file('data:,x')))).expect(413, /16 attachments/);
  await (await vercel(file(`data:,${'x'.repeat(25 * 2 ** 20 + 1)}`))).expect(413, /25 MiB/);
  assert.equal((await box.api.say('t', 'still there?')).said, 'Seen.');
  assert.equal(model.requests.at(-1).history.filter(({ type }) => type === 'user').length, 6);
});

test('a history that holds a large attachment does not end the thread', async (t) => {
  const { model, box } = await startShed(t);
  model.always('Seen.');
  const page = openPage('ai7', box);

  await page.send('too large for a model', [png(5_000_000)]);
  await page.send('and now?');

  assert.deepEqual([page.lines.at(-1), images(model.requests[1])], ['text: Seen.', []]);
});

test('an image that has to go takes along the thinking that was signed over it', async (t) => {
  const { model, box } = await startShed(t);
  model.reply(reasoning('hm'), 'Seen.').reply(fail(400, 'image does not decode')).always('Blind.');
  const page = await openPage('ai7', box).send('look', [png()]);

  await page.send('and now?');

  assert.match(model.faults.shift(), /signature/);
  assert.deepEqual([page.lines.at(-1), model.requests[2].history.map(({ type }) => type)], ['text: Blind.', ['user', 'assistant', 'user']]);
});
