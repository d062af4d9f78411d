// @ts-check
// A lab folder of 500 documents and 200 MB: how long a search takes, and what it costs the server.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { folderOf } from '../tests/support/folder.js';
import { inScope, seededRandom, startBox } from '../tests/support/index.js';
import { peakKiB } from './proc.js';
import { median, mib, table } from './report.js';

const DOCUMENTS = 500;
const DOCUMENT_BYTES = 400_000;
const QUESTIONS = 20;
const VOCABULARY = 30_000;
const SEARCH_MS_MAX = 1000;
const GROWTH_KIB_MAX = 1024;
const LINES_PER_PAGE = 40;

/** @param {number} rank */
const word = (rank) => [...(rank + 30).toString(20)].map((digit) => 'ba ko mi tu re sa lo ne pi du ga fo ri zu ve ha no ki mu ta'.split(' ')[parseInt(digit, 20)]).join('');
const WORDS = Array.from({ length: VOCABULARY }, (_, rank) => word(rank));

/** Two common words and two less so. Even the rarest is on about one page in a hundred. @param {number} number */
const question = (number) => [3, 40 + number, 600 + number, 4000 + number].map(word);

/**
 * Pages of lines, whose words have the frequencies of a language's (Zipf's law).
 * @param {number} count @param {(below: number) => number} random
 */
function pages(count, random) {
  const line = () => Array.from({ length: 12 }, () => WORDS[Math.floor(VOCABULARY ** (random(1e6) / 1e6)) - 1]).join(' ');
  return Array.from({ length: count }, () => Array.from({ length: LINES_PER_PAGE }, line));
}

/** What the text leaves of the size is a picture's bytes. @param {string[][]} text */
export function pdf(text) {
  const stream = (/** @type {string} */ content, about = '') => `<<${about}/Length ${content.length}>>stream\n${content}\nendstream`;
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    `<</Type/Pages/Count ${text.length}/Kids[${text.map((_, page) => `${4 + 2 * page} 0 R`).join(' ')}]>>`,
    '<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>',
    ...text.flatMap((lines, page) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>/Contents ${5 + 2 * page} 0 R>>`,
      stream(`BT /F 9 Tf 14 TL 40 800 Td ${lines.map((line) => `(${line})'`).join('\n')} ET`),
    ]),
  ];
  const rest = DOCUMENT_BYTES - objects.join('').length;
  objects.push(stream(randomBytes(rest).toString('latin1'), `/Subtype/Image/Width ${rest}/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8`));
  let [file, places] = ['%PDF-1.4\n', ''];
  for (const [index, object] of objects.entries()) {
    places += `${String(file.length).padStart(10, '0')} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const size = objects.length + 1;
  return Buffer.from(`${file}xref\n0 ${size}\n0000000000 65535 f \n${places}trailer<</Size ${size}/Root 1 0 R>>\nstartxref\n${file.length}\n%%EOF\n`, 'latin1');
}

const KINDS = [
  { name: 'PDFs of 30 pages', ending: 'pdf', length: 30, make: pdf },
  { name: 'Text throughout', ending: 'txt', length: 150, make: (/** @type {string[][]} */ text) => text.flat().join('\n').slice(0, DOCUMENT_BYTES) },
];

/** @param {any} t @param {(typeof KINDS)[number]} kind */
async function measure(t, { ending, length, make }) {
  const [box, random] = [await startBox(t), seededRandom(1)];
  const folder = folderOf(box.api);
  await folder.run('box_status', {});
  // Resets the peak, or that of the start would hide some growth.
  writeFileSync(`/proc/${box.pid}/clear_refs`, '5');
  const [before, started] = [peakKiB(box.pid), performance.now()];
  const pathOf = (/** @type {number} */ number) => `shelf ${number % 5}/document ${number}.${ending}`;
  for (let number = 0; number < DOCUMENTS; number++) {
    const text = pages(length, random);
    if (number < QUESTIONS) text[number][20] = question(number).join(' ');
    await folder.put(pathOf(number), make(text));
  }
  for (let shelf = 0; shelf < 5; shelf++) {
    while ((await folder.list(`shelf ${shelf}`)).some((/** @type {any} */ { search }) => search === 'waiting')) await sleep(1000);
  }
  const indexing = performance.now() - started;
  const times = [];
  const best = [];
  let found = 0;
  for (let number = 0; number < QUESTIONS; number++) {
    const asked = performance.now();
    const { results, files_searched: searched } = await folder.use('search_files', { query: question(number).join(' ') });
    times.push(performance.now() - asked);
    assert.equal(searched, DOCUMENTS);
    const [{ file, page, line }] = results;
    if (file === `lab-folder/${pathOf(number)}` && (page ?? Math.ceil(line / LINES_PER_PAGE)) === number + 1) found++;
    best.push({ path: file, page });
  }
  const searchedKiB = peakKiB(box.pid) - before;
  for (const place of best) assert.ok((await folder.use('read_file', place)).content);
  const indexKiB = parseInt(String(execFileSync('du', ['-sk', box.path('state/folder-cache')])));
  return { indexing, indexKiB, times, found, searchedKiB, growthKiB: peakKiB(box.pid) - before };
}

/** Returns what passed a limit. */
export async function folder() {
  const columns = ['Files', 'Upload and index, s', 'Index, MiB', 'Search, ms: median, worst', `Right page first, of ${QUESTIONS}`, 'Peak RSS grew, MiB', 'And with each page read'];
  const row = table(`A lab folder of ${DOCUMENTS} documents and 200 MB`, columns);
  const excesses = [];
  for (const kind of KINDS) {
    const { indexing, indexKiB, times, found, searchedKiB, growthKiB } = await inScope((/** @type {any} */ t) => measure(t, kind));
    row(kind.name, (indexing / 1000).toFixed(0), (indexKiB / 1024).toFixed(0), `${median(times).toFixed(0)}, ${Math.max(...times).toFixed(0)}`, String(found), mib(searchedKiB), mib(growthKiB));
    if (growthKiB >= GROWTH_KIB_MAX) excesses.push(`${kind.name}: the server grew by ${growthKiB} KiB`);
    if (median(times) >= SEARCH_MS_MAX) excesses.push(`${kind.name}: a search takes ${median(times).toFixed(0)} ms`);
  }
  return excesses;
}
