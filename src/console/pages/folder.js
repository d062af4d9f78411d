// The lab folder: its files, uploads to it, and a search of what they say.

import { api, me, statusOf, upload } from '../app/api.js';
import { acceptDrops, button, fill, h, icon, iconButton, keyedList, notice, pickFiles } from '../app/dom.js';
import { bytes, count, explain, moment, sentence } from '../app/format.js';
import { field, input } from '../app/forms.js';
import { ask, confirm, menu, toast } from '../app/overlays.js';
import { item, items, panel } from '../app/panel.js';
import { go } from '../app/shell.js';
import { anyOf, read, Resource } from '../app/store.js';

/**
 * @typedef {{name: string, type: string, bytes: number, modified: string, search: string, problem?: string,
 *   pages?: number, pages_without_text?: number}} Entry A folder has only the first two.
 * @typedef {{file: string, page?: number, sheet?: string, line?: number, note?: string, text: string}} Match
 * @typedef {{path: string, file: File, mayReplace: boolean, share?: number, error?: unknown, stop: AbortController}} Upload
 */

const SEARCH_PATIENCE_MS = 400_000;

/** They go on while another page is shown. @type {Upload[]} */
const uploads = [];
const uploading = new EventTarget();
const tell = () => uploading.dispatchEvent(new Event('change'));
const isUnderWay = () => uploads.some(({ error }) => !error);
addEventListener('beforeunload', (event) => isUnderWay() && event.preventDefault());

const encoded = (/** @type {string} */ path) => path.split('/').map(encodeURIComponent).join('/');
const urlOf = (/** @type {string} */ path) => `/api/folder/files/${encoded(path)}`;
const hashOf = (/** @type {string} */ path) => `#/folder/${encodeURIComponent(path)}`;
const inside = (/** @type {string} */ folder, /** @type {string} */ name) => (folder ? `${folder}/${name}` : name);

/** @param {Upload} one */
function forget(one) {
  if (uploads.includes(one)) uploads.splice(uploads.indexOf(one), 1);
  tell();
}

/** One at a time, since the box reads only a few requests at once. @param {Omit<Upload, 'stop'>[]} added */
async function enqueue(added) {
  const isSending = uploads.some(({ share, error }) => share !== undefined && !error);
  uploads.push(...added.map((one) => ({ ...one, stop: new AbortController() })));
  tell();
  for (let next; !isSending && (next = uploads.find(({ share }) => share === undefined));) await send(next);
}

/** @param {Upload} one */
async function send(one) {
  const progress = (/** @type {number} */ share) => ((one.share = share), tell());
  progress(0);
  try {
    await upload('PUT', `${urlOf(one.path)}?replace=${one.mayReplace}`, one.file, {
      progress,
      signal: one.stop.signal,
    });
    forget(one);
  } catch (error) {
    if (one.stop.signal.aborted) return forget(one);
    one.error = error;
    if (!location.hash.startsWith('#/folder')) toast(`${one.path} was not uploaded. ${explain(error)}`);
    tell();
  }
}

/** @param {Upload} one */
function uploadRow(one) {
  const { path, file, mayReplace, error } = one;
  const isTaken = statusOf(error) === 409 && /already a file/.test(explain(error));
  const again = () => (forget(one), void enqueue([{ path, file, mayReplace: mayReplace || isTaken }]));
  const cancel = () => (one.stop.abort(), (error || one.share === undefined) && forget(one));
  return item(
    h('b', '', path),
    error ? h('span', { class: 'failed', role: 'alert' }, explain(error)) : h('progress', { 'aria-label': path }),
    Boolean(error) && button(isTaken ? 'Replace' : 'Try again', again),
    iconButton('close', `${error ? 'Dismiss' : 'Cancel'} ${path}`, cancel),
  );
}

/** @param {AbortSignal} signal */
function uploadsPanel(signal) {
  const list = h('ul', 'items');
  const [element, show] = [panel(['Uploads'], list), keyedList(list)];
  function draw() {
    element.hidden = uploads.length === 0;
    show(uploads.map((one, at) => [`${one.path} ${one.error} ${uploads.length - at}`, () => uploadRow(one)]));
    uploads.forEach(({ share = 0 }, at) =>
      list.children[at].querySelector('progress')?.setAttribute('value', `${share}`),
    );
  }
  uploading.addEventListener('change', draw, { signal });
  draw();
  return element;
}

/** @param {Entry} entry */
function details({ name, bytes: size, modified, search, problem, pages, pages_without_text: blank }) {
  const unit = /\.xls[xm]$/i.test(name) ? 'sheet' : 'page';
  const length = pages && !/\.doc[xm]$/i.test(name) && `${count(pages)} ${unit}${pages > 1 ? 's' : ''}`;
  const facts = [bytes(size), length && blank ? `${length}, ${count(blank)} with no text` : length, moment(modified)];
  if (search === 'waiting') facts.push('being indexed');
  const warning = problem && h('span', 'unsearched', sentence(`Not searched. It ${problem}`));
  return h('span', '', facts.filter(Boolean).join(' · '), warning);
}

/** @param {string} folder @param {Entry} entry */
function entryRow(folder, entry) {
  const [{ name }, path, isFolder] = [entry, inside(folder, entry.name), entry.type === 'folder'];
  const loss = isFolder ? 'All that is in it goes too, for everyone.' : 'It goes for everyone.';
  const remove = () => confirm(`Delete ${name}?`, loss, 'Delete', () => api('DELETE', urlOf(path)));
  const replace = () => pickFiles({}, ([file]) => file && enqueue([{ path, file, mayReplace: true }]));
  const actions = iconButton('more', `Actions for ${name}`, (anchor) =>
    menu(anchor, [!isFolder && ['up', 'Replace', replace], ['trash', 'Delete', remove]]),
  );
  const link = h('a', isFolder ? { href: hashOf(path) } : { href: urlOf(path), download: name }, name);
  const row = item(link, !isFolder && details(entry), me.role !== 'viewer' && actions);
  row.prepend(icon(isFolder ? 'folder' : 'file'));
  return row;
}

/** @param {Match} match */
function matchRow({ file, page, sheet, line, note, text }) {
  const path = file.replace('lab-folder/', '');
  const place = sheet ? `sheet ${sheet}` : page ? `${note ? 'about ' : ''}page ${page}` : `line ${line}`;
  const link = h('a', { href: urlOf(path), download: '' }, path);
  return item(h('span', '', link, h('span', 'badge', place)), text);
}

function searchPanel() {
  const words = input('q', {
    type: 'search',
    placeholder: 'Search the documents',
    'aria-label': 'Search the documents',
  });
  const found = h('div', { class: 'stack', role: 'status' });
  let latest = 0;
  /** @param {Event} event */
  async function search(event) {
    event.preventDefault();
    const mine = ++latest;
    if (!words.value.trim()) return fill(found);
    fill(found, h('span', 'spinner'));
    const shown = await read(`/api/folder/search?q=${encodeURIComponent(words.value)}`, SEARCH_PATIENCE_MS).then(
      ({ results, files_not_searched: skipped }) => [
        items(results.map(matchRow), 'Nothing was found.'),
        skipped && h('small', '', `Files that could not be searched: ${count(skipped)}.`),
      ],
      (error) => [notice('bad', explain(error))],
    );
    if (mine === latest) fill(found, h('section', { class: 'panel stack matches', 'aria-label': 'Matches' }, ...shown));
  }
  words.addEventListener('input', (event) => words.value || search(event));
  return h('div', 'stack', h('form', { role: 'search', onsubmit: search }, words), found);
}

/** A folder that has no file yet does not exist, and shows as empty. @param {string} path */
async function load(path) {
  const listing = { entries: /** @type {Entry[]} */ ([]), behind: false };
  try {
    for (let after = ''; after !== undefined;) {
      const page = await read(`/api/folder?${new URLSearchParams({ path, after })}`);
      listing.entries.push(...page.entries);
      [after, listing.behind] = [page.next_after, page.behind];
    }
  } catch (error) {
    if (statusOf(error) !== 404) throw error;
  }
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  listing.entries.sort((a, b) => byName(b.type, a.type) || byName(a.name, b.name));
  return listing;
}

/** @param {string} path */
function trail(path) {
  const names = path ? path.split('/') : [];
  const steps = ['All files', ...names].flatMap((name, depth) =>
    depth < names.length ? [h('a', { href: hashOf(names.slice(0, depth).join('/')) }, name), ' / '] : [name],
  );
  return h('h2', '', ...steps);
}

/** @param {import('../app/shell.js').Page} page @param {string} argument */
export async function showFolder({ body, title, signal }, argument) {
  const [path, mayChange] = [decodeURIComponent(argument), me.role !== 'viewer'];
  /** @param {File[]} files */
  const add = (files) =>
    void enqueue(
      files
        .map((file) => ({ path: inside(path, file.webkitRelativePath || file.name), file, mayReplace: false }))
        // A picked folder brings the likes of .DS_Store with it.
        .filter(({ file }) => !/(^|\/)(\.|~\$|Thumbs\.db$)/.test(file.webkitRelativePath)),
    );
  const newFolder = () =>
    ask(
      'New folder',
      [field('Name', input('name', { required: true }), 'It is kept once it has a file.')],
      'Open',
      ({ name }) => go(hashOf(inside(path, name.trim()))),
    );
  const controls = h(
    'div',
    'buttons',
    iconButton('more', 'More ways to add', (anchor) =>
      menu(anchor, [
        ['plus', 'New folder', newFolder],
        ['folder', 'Upload a folder', () => pickFiles({ webkitdirectory: true }, add)],
      ]),
    ),
    button('Upload', () => pickFiles({ multiple: true }, add), 'primary'),
  );
  const [list, state] = [h('ul', 'items entries'), h('div')];
  const files = h('section', 'panel stack', h('header', '', trail(path), mayChange && controls), state, list);
  title('Lab folder');
  body.classList.add('lab-folder');
  body.append(h('div', 'panels stack', searchPanel(), uploadsPanel(signal), files));
  if (mayChange) acceptDrops(body, add);

  const [listing, show] = [new Resource(() => load(path), anyOf('folder'), signal), keyedList(list)];
  listing.subscribe(() => {
    const { entries = [], behind = false } = listing.value ?? {};
    const invitation = 'Upload manuals, procedures and data. Everyone on this box, and the agent, can read them.';
    list.hidden = entries.length === 0;
    show(entries.map((entry) => [JSON.stringify(entry), () => entryRow(path, entry)]));
    fill(
      state,
      Boolean(listing.error) && notice('bad', explain(listing.error)),
      behind && notice('warn', 'This box is still copying changes from the others.'),
      list.hidden && !listing.error && h('small', '', `There are no files here. ${mayChange ? invitation : ''}`),
    );
  });
  await listing.refresh();
}
