// Reading and searching PDF, docx, xlsx and text, in the lab folder and in attachments.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { document, folderOf } from './support/folder.js';
import { call, promptBody, seededRandom, sessionId, startBox, startModel } from './support/index.js';

/** A docx file whose body is the value of a Python expression. */
const docx = (body) =>
  execFileSync('python3', ['-c', `import io, sys, zipfile
out = io.BytesIO()
with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as file: file.writestr("word/document.xml", "<w:document>" + ${body} + "</w:document>")
sys.stdout.buffer.write(out.getvalue())`]);

test('documents in the lab folder', async (t) => {
  const box = await startBox(t);
  const folder = folderOf(box.api);
  const read = (name, more) => folder.use('read_file', { path: `lab-folder/${name}`, ...more });
  const search = async (query, path) => (await folder.use('search_files', { query, path })).results;
  for (const name of ['manual.pdf', 'manual.docx', 'stock.xlsx', 'uncalculated.xlsx', 'half-scan.pdf']) await folder.put(name, document(name));

  await t.test('each is read by page or sheet, with its numbers as they are shown', async () => {
    assert.match((await read('manual.pdf')).content, /^\[Page 1\]\nCentrifuge C-200.*\[Page 2\]\nCleaning.*to 10\^6 cells.*\[Page 3\].*\nE-42 +Rotor imbalance/s);
    assert.equal((await read('MANUAL.docx', { page: 2, offset: 0 })).content, '[Page 2]\nCleaning: wipe the rotor with 70 % ethanol & let it dry.\nDilute to 10^6 cells in 50 µL.\n');
    assert.match((await read('manual.docx', { page: 3 })).content, /\nE-17\tThe lid is open\nE-42\t/);
    assert.deepEqual(await read('stock.xlsx'), {
      sheets: 2,
      content: '[Sheet 1: Orders]\n1:\tGloves\t0.1\t0.2\t0.3\n[Sheet 2: Freezer −80]\n1:\tSample\tBox\tFrozen\tChecked\n4:\tPlasmid pUC19\t\t2026-03-09\t8:30:00\n',
    });
    assert.match((await read('uncalculated.xlsx')).content, /0.2\t=B1\+C1\n/);
    assert.match((await read('half-scan.pdf')).content, /\[Page 2\]\n\(no text/);
    assert.match(await read('manual.pdf', { page: 4 }), /has only 3 pages/);
  });

  await t.test("Word's own marks give the pages, and deleted text is left out", async () => {
    const [mark, words] = ['<w:lastRenderedPageBreak/>', (text) => `<w:t>${text}</w:t>`];
    const cell = (text) => `<w:tc><w:p>${mark}${words(text)}</w:p></w:tc>`;
    await folder.put('word.docx', docx(`'<w:p>${words('one')}<w:del><w:delText>no</w:delText></w:del><w:br w:type="page"/></w:p><w:p>${mark}${words('two')}</w:p><w:tr>${cell('a')}${cell('b')}</w:tr>'`));
    assert.equal((await read('word.docx')).content, '[Page 1]\none\n[Page 2]\ntwo\n[Page 3]\na\tb\n');
  });

  await t.test('a long one comes in pieces that add up to it', async () => {
    await folder.put('long.docx', docx(`"<w:p><w:t>水🌡 µ</w:t></w:p>" * 7000`));
    let text = '';
    for (let piece = { next_offset: 0 }; piece.next_offset !== undefined; text += piece.content) piece = await read('long.docx', { offset: piece.next_offset });
    assert.equal(text, `[Page 1]\n${'水🌡 µ\n'.repeat(7000)}`);
  });

  await t.test("a question's words find the file and the page", async () => {
    const places = async (...given) => (await search(...given)).map(({ file, page, sheet }) => `${file.slice('lab-folder/'.length)} ${sheet ?? page}`);
    assert.deepEqual((await places('What does error E42 on the centrifuge mean?')).slice(0, 2).sort(), ['manual.docx 3', 'manual.pdf 3']);
    assert.equal((await places('how should I clean rotors', 'lab-folder/manual.pdf'))[0], 'manual.pdf 2');
    assert.deepEqual(await places('where is puc19', 'lab-folder/stock.xlsx'), ['stock.xlsx Freezer −80']);
    assert.deepEqual(await places('zeppelin'), []);
    await folder.put('valves/a.txt', 'Valve 3 is open. Never open valve 4. Valve 4 has 3 seals.');
    await folder.put('valves/b.txt', 'To drain the tank, open valve 3.');
    assert.match((await search('open valve 3', 'lab-folder/valves'))[0].file, /b.txt/);
  });

  await t.test('text is found in any encoding, with its line, and never as it was before a replacement', async () => {
    const text = `${'nothing here\r\n'.repeat(4000)}Kühlung: 5 µL\r\n`;
    for (const bytes of [Buffer.from(`\ufeff${text}`), Buffer.from(text, 'latin1'), Buffer.from(`\ufeff${text}`, 'utf16le')]) {
      await folder.put('log.txt', bytes);
      const [{ line, offset, encoding, text: excerpt }] = await search('kuhlung');
      assert.deepEqual([line, excerpt.split('\n').at(-1)], [4001, 'Kühlung: 5 µL']);
      assert.match((await read('log.txt', { offset, encoding })).content, /Kühlung: 5 µL/);
    }
    await folder.put('log.txt', 'other');
    assert.deepEqual(await search('kuhlung'), []);
  });

  await t.test('damaged, encrypted and enormous files, and scans, say what they are', async () => {
    const cases = {
      'scan.pdf': [document('scan.pdf'), /has no text, so it is probably a scan/],
      'encrypted.pdf': [document('encrypted.pdf'), /is encrypted/],
      'encrypted.xlsx': [document('encrypted.xlsx'), /is encrypted/],
      'cut.pdf': [document('manual.pdf').subarray(0, 2000), /is damaged/],
      'cut.docx': [document('manual.docx').subarray(0, 2000), /is damaged/],
      'text.xlsx': ['a,b\n', /is damaged, or is no xlsx file/],
      'empty.pdf': ['', /is empty/],
      'memory.docx': [docx('"x" * 2**28'), /too large to read: it takes over 256 MiB of memory/],
      'pages.docx': [docx(`'<w:br w:type="page"/>' * 100_001`), /too large to read: it has over 100000 pages/],
    };
    for (const [name, [bytes, cause]] of Object.entries(cases)) {
      await folder.put(`bad/${name}`, bytes);
      await folder.indexed('bad');
      assert.match((await folder.list('bad')).find((entry) => entry.name === name).problem, cause);
      assert.match(await read(`bad/${name}`), cause);
    }
    const found = await folder.search('scan of the centrifuge');
    assert.deepEqual([found.files_not_searched, found.not_searched.length, found.not_searched[0].file], [9, 5, 'lab-folder/bad/scan.pdf']);
    assert.ok(found.results.length > 0);
  });

  await t.test('a file with any bytes changed gives its text or a cause', async () => {
    const random = seededRandom(1);
    for (const name of Array(4).fill(['manual.pdf', 'manual.docx', 'stock.xlsx']).flat()) {
      const bytes = document(name);
      for (let count = 0; count < 5; count++) bytes[random(bytes.length)] ^= 0xff;
      await folder.put(name, bytes);
      const result = await read(name);
      assert.match(result.content ?? result, /^\[(Page|Sheet) 1|is damaged|has no text/);
    }
  });
});

test('an attachment is searched and read in its own thread alone, and its text goes with that', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model });
  model.reply('Hello.');
  await box.api.say('plain', 'hello');
  assert.ok(!model.requests[0].tools.includes('search_files'));

  const body = promptBody('t', 'What is E-42?');
  body.messages[0].parts.push({ type: 'file', mediaType: 'application/pdf', filename: 'C 200.pdf', url: `data:;base64,${document('manual.pdf').toString('base64')}` });
  model.reply(call('search_files', { query: 'E-42', path: '' })).reply('See page 3.');
  await (await box.api.post('vercel', body)).finished();
  assert.ok(model.requests[1].tools.includes('search_files'));
  const [{ file, page }] = JSON.parse(model.requests[2].results[0].content).results;
  const read = await box.api.say('t', `/read_file ${JSON.stringify({ path: file, page })}`);
  assert.match(JSON.parse(read.all('tool-output-available')[0].output).content, /^\[Page 3\].*imbalance/s);
  assert.deepEqual(await folderOf(box.api).use('search_files', { query: 'E-42' }), { results: [], files_searched: 0 });

  const kept = () => readdirSync(box.path('state/folder-cache/threads'), { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  assert.equal(kept().length, 1);
  await (await box.api.delete(`sessions/${sessionId('t')}`)).expect(204);
  assert.deepEqual(kept(), []);
});

test('a box without pdftotext says so, and reads the file once it has it', async (t) => {
  const box = await startBox(t, { env: { PATH: '/nowhere' } });
  const folder = folderOf(box.api);
  await folder.put('a.pdf', document('manual.pdf'));
  assert.match(await folder.use('read_file', { path: 'lab-folder/a.pdf' }), /install the package poppler-utils/);
  await box.restart({ env: {} });
  assert.equal((await folder.search('imbalance')).results[0].page, 3);
});
