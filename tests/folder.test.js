// The lab folder: its routes, and every road by which the agent could change it.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { test } from 'node:test';
import { RUNNER } from './support/box.js';
import { insertCard } from './support/card.js';
import { document, folderOf, urlOf } from './support/folder.js';
import { PROTOCOLS, call, createBox, startBox, startModel, waitFor } from './support/index.js';
import { onJetStream, startBoxes, startNats } from './support/nats.js';
import { openPage } from './support/pages.js';
import { addPerson, runsOf } from './support/rig.js';

const sh = { name: 'sh', run: ['sh', '-c', 'eval "$1"', 'sh', '{command}'], parameters: { command: { required: true } } };
const config = { commands: [sh], harness: { builtins: ['list_files', 'read_file', 'write_file', 'attach', 'shell'], shell: { confirm: false } } };
const put = (client, path, body, headers) => client.request('PUT', path, { body, headers });
const incoming = (box) => readdirSync(box.path('state/store/.incoming'));

test('people upload, replace, download and delete', async (t) => {
  const box = await startBox(t);
  const folder = folderOf(box.api);

  await t.test('names are as people have them, and one name in any case or composition', async () => {
    const bytes = randomBytes(300_000);
    assert.deepEqual(await folder.put('SOPs/Ku\u0308hlung 5% + #1?.bin', bytes), { path: 'SOPs/Kühlung 5% + #1?.bin', bytes: 300_000, replaced: false });
    assert.ok(bytes.equals(await folder.get('SOPs/Kühlung 5% + #1?.bin')));
    assert.deepEqual(await folder.put('sops/KÜHLUNG 5% + #1?.BIN', 'new'), { path: 'SOPs/Kühlung 5% + #1?.bin', bytes: 3, replaced: true });
    await (await put(box.api, `${urlOf('SOPs/kühlung 5% + #1?.bin')}?replace=false`, 'x')).expect(409, /already a file/);
    await (await put(box.api, urlOf('sops'), 'x')).expect(409, /already a folder/);
    await (await put(box.api, urlOf('SOPs/Kühlung 5% + #1?.bin/a'), 'x')).expect(409, /is a file/);
    for (const path of ['..%2Faccounts', 'a%2F..%2F..%2Faccounts', '.hidden', 'a%00b', 'a%5Cb', '%FF', 'x'.repeat(256), 'a/'.repeat(17) + 'a', '', 'a/']) {
      await (await put(box.api, `/api/folder/files/${path}`, 'x')).expect(400);
    }
    await (await box.api.delete('/api/folder/files/')).expect(400);
    await folder.remove('sops/kühlung 5% + #1?.bin');
    assert.deepEqual(await folder.names(), []);
    const { entries } = await box.api.json('/api/audit');
    assert.deepEqual(entries.filter(({ action }) => action.startsWith('folder.')).map(({ action }) => action), ['folder.remove', 'folder.replace', 'folder.add']);
  });

  await t.test('a download never runs as a page', async () => {
    await folder.put('a.html', '<script>alert(1)</script>');
    const reply = await (await box.api.get(urlOf('a.html'), { headers: { range: 'bytes=1-6' } })).expect(206);
    assert.equal(String(await reply.bytes()), 'script');
    assert.equal(reply.headers['content-type'], 'application/octet-stream');
    assert.match(reply.headers['content-disposition'], /^attachment/);
    assert.match(reply.headers['content-security-policy'], /sandbox/);
  });

  for (const protocol of PROTOCOLS) {
    await t.test(`an upload that is cut off over ${protocol} leaves the old file`, async () => {
      await folder.put('kept.txt', 'old');
      const [client, body] = [box.client({ protocol }), new PassThrough()];
      const cut = put(client, urlOf('kept.txt'), body).catch(() => {});
      body.write(randomBytes(100_000));
      await waitFor('the upload', () => incoming(box).length > 0);
      await (await put(box.api, urlOf('KEPT.txt'), 'x')).expect(409, /someone else/);
      client.close();
      await cut;
      await waitFor('its remains to go', () => incoming(box).length === 0);
      assert.equal(String(await folder.get('kept.txt')), 'old');
    });
  }

  await t.test('an enormous file is refused before it is sent', async () => {
    const body = new PassThrough();
    body.write('x');
    await (await put(box.client(), urlOf('kept.txt'), body, { 'content-length': 2 ** 28 + 1 })).expect(413, /limit of 256 MiB/);
  });

  await t.test('a long listing comes in pages, and a folder goes whole', async () => {
    for (let number = 100; number < 301; number++) await folder.put(`many/${number}`, '');
    const first = await box.api.json('/api/folder?path=many');
    assert.deepEqual([first.entries.length, first.next_after], [200, '299']);
    assert.deepEqual((await box.api.json('/api/folder?path=many&after=299')).entries.map(({ name }) => name), ['300']);
    await folder.remove('many');
    await (await box.api.get('/api/folder?path=many')).expect(404);
    await waitFor('their indexes to go', () => readdirSync(box.path('state/folder-cache/index')).length === 2);
  });
});

test('an upload leaves the disk its reserve, and deleting works on a full one', async (t) => {
  const box = createBox(t);
  const card = await insertCard(t, box, 64);
  const folder = folderOf((await box.start()).api);
  await folder.put('a.txt', 'old');
  card.fill(34 * 2 ** 20);
  await (await put(box.api, urlOf('a.txt'), Array(64).fill(Buffer.alloc(2 ** 16)))).expect(507, /nearly full/);
  card.fill();
  assert.equal(String(await folder.get('a.txt')), 'old');
  await folder.remove('a.txt');
});

for (const [user, runner] of Object.entries({ root: ['unshare', '--map-root-user'], 'an ordinary user': ['unshare', '--map-user=1000', '--map-group=1000'] })) {
  test(`as ${user}, commands and the shell read it and cannot change it`, async (t) => {
    const box = await startBox(t, { config, runner: [...runner, ...RUNNER] });
    const folder = folderOf(box.api);
    await folder.put('a b/c.txt', 'kept');
    await folder.put('manual.pdf', document('manual.pdf'));
    for (const tool of ['sh', 'shell']) {
      const run = (command) => folder.run(tool, { command: `F=$BOTHY_LAB_FOLDER; ${command}` });
      const path = (await run('ls "$F"/a*/c.txt')).output.trim();
      assert.equal((await run(`cat "${path}"`)).output, 'kept');
      assert.equal((await folder.use('read_file', { path })).content, 'kept');
      for (const change of ['echo x >>"$F/a b/c.txt"', 'touch "$F/new"', 'rm "$F/a b/c.txt"', 'mv "$F/a b" "$F/d"', 'ln "$F/a b/c.txt" own', 'cat "$F/../accounts" "$F/../tokens"']) {
        assert.equal((await run(change)).state, 'failed', `${tool}: ${change}`);
      }
      await run('ln -sf "$F/a b/c.txt" link');
      for (const path of ['link', `${box.stateDir}/store/folder/new`]) assert.equal(typeof (await folder.use('write_file', { path, content: 'x', append: true })), 'string');
    }
    assert.deepEqual([await folder.names(), String(await folder.get('a b/c.txt'))], [['a b', 'manual.pdf'], 'kept']);
    assert.equal((await folder.use('read_file', { path: 'lab-folder/manual.pdf' })).pages, 3);
  });
}

test("each of the agent's writes needs a person's yes", async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  const [folder, runs] = [folderOf(box.api), runsOf(box.api)];
  const write = (content, append) => call('write_file', { path: './lab-folder/notes/log.txt', content, append });
  model.reply(write('one\n')).reply(write('two\n', true)).reply(write('three\n')).reply('Done.');
  const page = await openPage('ai7', box).send('note it');
  assert.match(page.question.message, /lab-folder\/notes\/log.txt --replace .*one/s);
  assert.deepEqual(await folder.names(), []);
  await page.approve('always');
  await page.approve('once');
  await page.approve('no');
  assert.equal(String(await folder.get('notes/log.txt')), 'one\ntwo\n');
  assert.match(JSON.stringify(await box.api.json('/api/audit')), /write_file lab-folder\/notes\/log.txt --append/);

  const given = { path: 'lab-folder/notes/log.txt', content: 'x' };
  const waiting = await folder.run('write_file', given);
  assert.equal(waiting.state, 'waiting');
  await runs.answer(waiting.id, false);
  const viewer = await addPerson(box, 'vi', 'viewer');
  await (await viewer.client.post('/api/runs', { tool: 'write_file', arguments: given })).expect(403);
  assert.equal((await folderOf(viewer.client).use('read_file', { path: given.path })).content, 'one\ntwo\n');
  assert.deepEqual(await folder.use('list_files', {}), { files: [{ name: 'lab-folder', type: 'folder' }] });
});

test('it is in a backup, and goes to JetStream with the threads', async (t) => {
  const [box, fresh, env] = [await startBox(t), createBox(t), { BOTHY_PASSPHRASE: 'long enough' }];
  const path = `Geräte/${'long name '.repeat(20)}.pdf`;
  await folderOf(box.api).put(path, document('manual.pdf'));
  await folderOf(box.api).indexed('Geräte');
  assert.equal((await box.run(['backup', box.path('b')], { env })).code, 0);
  assert.equal((await fresh.run(['restore', box.path('b')], { env })).code, 0);
  assert.ok(!readdirSync(fresh.stateDir).includes('folder-cache'));
  fresh.token = box.token;
  const found = async () => (await folderOf(fresh.api).search('imbalance')).results.map(({ file, page }) => [file, page]);
  await fresh.start();
  assert.deepEqual(await found(), [[`lab-folder/${path}`, 3]]);

  await fresh.stop();
  fresh.configure({ config: onJetStream({ url: (await startNats(t)).url }) });
  assert.equal((await fresh.run(['journal', 'copy', '--to', 'jetstream'])).code, 0);
  await fresh.start();
  assert.deepEqual(await found(), [[`lab-folder/${path}`, 3]]);
});

test('boxes on JetStream share it', async (t) => {
  const [a, b] = await startBoxes(t, 2, await startNats(t), { config });
  const [here, there, events] = [folderOf(a.api), folderOf(b.api), await b.api.get('/api/events')];
  const seen = async () => (await there.run('sh', { command: 'cd "$BOTHY_LAB_FOLDER" && grep -r .' })).output;
  await events.until('all');
  await here.put('Zähler 1/a.b.txt', 'first');
  await events.until('folder');
  assert.equal(await seen(), 'Zähler 1/a.b.txt:first\n');
  assert.equal((await there.put('zähler 1/A.B.txt', 'again')).replaced, true);
  assert.equal(String(await here.get('Zähler 1/a.b.txt')), 'again');
  await here.put('manual.docx', document('manual.docx'));
  assert.equal((await there.search('ethanol')).results[0].page, 2);
  await here.remove('manual.docx');
  assert.deepEqual(await there.names(), ['Zähler 1']);

  events.close();
  await b.stop();
  await here.remove('Zähler 1');
  await here.put('Zähler 1', 'now a file');
  await b.start();
  await waitFor('the box that was off to catch up', async () => (await seen()) === 'Zähler 1:now a file\n');
});
