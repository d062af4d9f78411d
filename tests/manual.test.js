// The manual, held against the tree and the binary.

import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { test } from 'node:test';
import { createBox } from './support/index.js';

const ROOT = join(import.meta.dirname, '..');
const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const exists = (path) => existsSync(join(ROOT, path));
const filesUnder = (folder, pattern) => readdirSync(join(ROOT, folder), { recursive: true }).filter((name) => pattern.test(name)).map((name) => join(folder, name));
const matches = (text, pattern) => [...text.matchAll(pattern)].map(([, group]) => group);

const DOCS = filesUnder('docs', /\.md$/);
const PAGES = [...DOCS, 'README.md', 'CHANGELOG.md', 'examples/README.md', 'fuzz/README.md', 'tests/README.md'];
const prose = (page) => read(page).replace(/^ *```.*?^ *```/gms, '');

/** As GitHub names them. */
const anchorsOf = (page) => matches(prose(page), /^#+ (.*)/gm).map((heading) => heading.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, '').replaceAll(' ', '-'));

function linksOf(page) {
  return matches(prose(page), /\]\((?!https?:)([^)\s]+)\)/g).map((link) => {
    const [path, anchor] = link.split('#');
    return { page, link, anchor, target: path ? normalize(join(dirname(page), path)) : page };
  });
}

test('every link leads to a file, and to its heading', () => {
  const links = PAGES.flatMap(linksOf);
  const broken = links.filter(({ target, anchor }) => !exists(target) || (anchor && !anchorsOf(target).includes(anchor)));
  assert.ok(links.length > 100);
  assert.deepEqual(broken.map(({ page, link }) => `${page}: ${link}`), []);
});

test('the index has every page', () => {
  const listed = linksOf('docs/README.md').map(({ target }) => target);
  assert.deepEqual(DOCS.filter((page) => page !== 'docs/README.md' && !listed.includes(page)), []);
});

test('the files that the manual names exist, and so do the pages that the source names', () => {
  const named = (files, pattern) => files.flatMap((file) => matches(read(file), pattern).map((path) => [file, path]));
  const paths = named([...DOCS, 'README.md'], /`((?:src|tests|benches|image|cross|systemd|examples|\.ci)\/[\w./-]+)`/g);
  const pages = named(['CHANGELOG.md', ...filesUnder('src', /\.(rs|js)$/)], /\b(docs\/[\w/-]+\.md)/g);
  assert.ok(paths.length > 10 && pages.length > 10);
  assert.deepEqual([...paths, ...pages].filter(([, path]) => !exists(path)), []);
});

/** "`GET`, `PUT /api/a?b`, `/api/c`" is both methods on both paths. */
function routesIn(text) {
  const paths = matches(text, /(\/api\/[^`?]*)/g);
  return matches(text, /`([A-Z]+)\b/g).flatMap((method) => paths.map((path) => `${method} ${path}`));
}

test("the reference has every /api route with its role, or as the console's own, and no other", () => {
  const source = read('src/web/routes.rs');
  const served = [...source.matchAll(/Route\("(\w+)", "(\/api\/[^"]*)", For\((\w+)/g)].map(([, method, path, role]) => [`${method} ${path.replace('...', '')}`, role.toLowerCase()]);
  assert.equal(served.length, source.match(/Route\(\s*"\w+",\s*"\/api\//g).length);

  const [reference, rest] = read('docs/api.md').split("## The console's own");
  const own = matches(rest, /`([A-Z]+ \/api\/[^`]*)`/g);
  const documented = [...reference.matchAll(/^\| (`[A-Z]+\b[^|]*)\| (\w+) \|/gm)].flatMap(([, cell, role]) => routesIn(cell).map((route) => `${route} ${role}`));
  const expected = served.map(([route, role]) => (own.includes(route) ? route : `${route} ${role}`));
  assert.deepEqual([...documented, ...own].sort(), expected.sort());
});

test('the YAML of the tasks, added to one file in their order, is valid', async (t) => {
  const tasks = matches(read('docs/README.md'), /^\d\. .*\((tasks\/.*)\)/gm);
  const blocks = tasks.flatMap((task) => matches(read(`docs/${task}`), /```yaml\n(.*?)```/gs));
  const [commands, others] = [true, false].map((wanted) => blocks.filter((block) => block.startsWith('commands:\n') === wanted));
  const config = [...others, 'commands:\n', ...commands.map((block) => block.replace('commands:\n', ''))].join('');
  const files = Object.fromEntries(matches(config, /(scripts\/[\w.]+)/g).map((script) => [script, '#!/bin/sh\n']));

  const { code, stdout, stderr } = await createBox(t, { config, files }).run(['check']);

  assert.equal(code, 0, stderr);
  for (const tool of ['chiller_set', 'valve_open', 'freezer_read']) assert.match(stdout, new RegExp(tool));
});
