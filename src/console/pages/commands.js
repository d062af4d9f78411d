// How a box with no terminal gets its commands: the configuration file, scripts and devices.

import { api, me, request, statusOf, upload } from '../app/api.js';
import { button, download, fill, h, iconButton, notice, pickFiles } from '../app/dom.js';
import { bytes, explain, moment, sentence } from '../app/format.js';
import { form } from '../app/forms.js';
import { confirm, dialog, menu, toast } from '../app/overlays.js';
import { item, items, named, panel } from '../app/panel.js';
import { askToRestart } from './system.js';

/** @typedef {() => Promise<void>} Again */
/** @typedef {{text: string, revision: string}} Version A file's text, and the revision that it was made from. */

const EXAMPLE = `commands:
  - name: read_probe
    description: Read the pH probe
    run: [scripts/probe.py]`;

/** Edits outlive this page's drawing, until they are saved or discarded. By the file's route. @type {Map<string, Version>} */
const unsaved = new Map();
addEventListener('beforeunload', (event) => me.name && unsaved.size && event.preventDefault());

/** @param {string} label @param {string} text */
const editor = (label, text) =>
  h(
    'textarea',
    { class: 'editor mono', rows: 16, wrap: 'off', spellcheck: 'false', autocapitalize: 'none', 'aria-label': label },
    text,
  );

/** @param {HTMLTextAreaElement} area @param {number} line */
function selectLine(area, line) {
  const lines = area.value.split('\n');
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  area.scrollTop = (area.scrollHeight * (line - 5)) / lines.length;
}

/**
 * A file's editor. If someone else has saved the file meanwhile, it shows their text beside the draft.
 * @param {string} label @param {string} path @param {Version} stored
 * @param {() => Promise<Version>} load @param {(draft: Version) => Promise<unknown>} put
 */
function fileEditor(label, path, stored, load, put) {
  const draft = unsaved.get(path) ?? { text: stored.text, revision: stored.revision };
  const [area, conflict] = [editor(label, draft.text), h('div', 'stack')];
  area.addEventListener('input', () => unsaved.set(path, Object.assign(draft, { text: area.value })));
  /** @param {Version} theirs */
  function showConflict(theirs) {
    const advice =
      'Someone else saved this file after you began. Their text is below. Take what you need from it: saving now replaces it.';
    fill(
      conflict,
      notice('warn', advice),
      Object.assign(editor('The saved text', theirs.text), { readOnly: true, rows: 8 }),
    );
    seen = theirs.revision;
  }
  let seen = draft.revision;
  if (seen !== stored.revision) showConflict(stored);
  async function save() {
    try {
      await put({ text: area.value, revision: seen });
    } catch (error) {
      const theirs = statusOf(error) === 409 && (await load());
      if (!theirs || theirs.revision === seen) throw error;
      showConflict(theirs);
      throw new Error('nothing was saved', { cause: error });
    }
    unsaved.delete(path);
  }
  return { area, fields: [area, conflict], save };
}

/** @param {Again} again */
async function configPanel(again) {
  const path = '/api/config';
  const load = () => api('GET', path);
  const file = await load();
  const { area, fields, save } = fileEditor('Configuration', path, file, load, ({ text, revision }) =>
    request('PUT', `${path}?revision=${revision}`, new Blob([text])),
  );
  Object.assign(area, { placeholder: EXAMPLE, readOnly: !file.writable });
  async function apply() {
    await save().catch((error) => {
      const line = /^\S+?:(\d+)/.exec(error.message)?.[1];
      if (line) selectLine(area, Number(line));
      throw error;
    });
    await again();
    toast('Applied.');
  }
  return panel(
    ['Configuration', `The file ${file.path}. A mistake in it is refused, and changes nothing.`],
    file.restart_needed.length > 0 &&
      notice(
        'warn',
        `Only a restart applies ${file.restart_needed.join(', ')}.`,
        button('Restart bothy', askToRestart),
      ),
    ...file.warnings.map((/** @type {string} */ warning) => notice('warn', sentence(warning))),
    file.writable
      ? form(
          fields,
          'Check and apply',
          apply,
          button('Discard', () => (unsaved.delete(path), again())),
        )
      : h('div', '', area, h('small', '', 'bothy may not write this file.')),
    h('small', '', `Tools now: ${file.tools.join(', ') || 'none'}`),
  );
}

/** @param {string} name */
const pathOf = (name) => `/api/scripts/${encodeURIComponent(name)}`;

/** Stores a script over that revision of it, or '' for a new one, and says what was done. @param {File} file @param {string} revision */
async function putScript(file, revision) {
  const progress = (/** @type {number} */ share) => toast(`${file.name}: ${Math.round(share * 100)}%`);
  const response = await upload('PUT', `${pathOf(file.name)}?revision=${revision}`, file, { progress }).catch(
    (error) => {
      toast('');
      throw error;
    },
  );
  const { run, notes } = await response.json();
  return [`Saved ${run}.`, ...notes.map(sentence)].join(' ');
}

/** @param {string} name @param {Again} again */
async function editScript(name, again) {
  const path = pathOf(name);
  async function load() {
    const response = await request('GET', path).catch((error) => {
      if (statusOf(error) !== 404) throw error;
    });
    const text = (await response?.text()) ?? '';
    if (/[\0\ufffd]/.test(text)) throw new Error('this script is not UTF-8 text; download it instead');
    return { text, revision: response?.headers.get('etag')?.replaceAll('"', '') ?? '' };
  }
  const { fields, save } = fileEditor('Script', path, await load(), load, ({ text, revision }) =>
    putScript(new File([text], name), revision).then(toast),
  );
  const discard = button('Discard', () => (unsaved.delete(path), element.close()));
  const element = dialog(
    name,
    form(
      fields,
      'Save',
      () =>
        save()
          .then(again)
          .then(() => element.close()),
      discard,
    ),
  );
  element.classList.add('wide');
}

/** @param {Again} again */
async function scriptsPanel(again) {
  /** @type {{scripts: {name: string, run: string, bytes: number, modified: string, revision: string}[]}} */
  const { scripts } = await api('GET', '/api/scripts');
  const revisionOf = (/** @type {File} */ file) => scripts.find(({ name }) => name === file.name)?.revision ?? '';
  /** One that is refused does not keep the others back. @param {File[]} files */
  async function save(files) {
    /** @type {['good' | 'bad', string][]} */
    const outcomes = [];
    for (const file of files) {
      await putScript(file, revisionOf(file)).then(
        (said) => outcomes.push(['good', said]),
        (error) => outcomes.push(['bad', `${file.name} was not saved. ${explain(error)}`]),
      );
    }
    await again();
    if (outcomes.every(([tone]) => tone === 'good')) return toast(outcomes.map(([, said]) => said).join(' '));
    toast('');
    dialog('Upload', h('div', 'stack', ...outcomes.map(([tone, said]) => notice(tone, said))));
  }
  /** @param {File[]} files */
  function add(files) {
    const taken = files.filter(revisionOf).map(({ name }) => name);
    return taken.length
      ? confirm('Replace?', `The box already has ${taken.join(', ')}.`, 'Replace', () => save(files))
      : save(files);
  }
  const rows = scripts.map(({ name, run, bytes: size, modified, revision }) => {
    const remove = () =>
      confirm(`Delete ${name}?`, 'A command that runs it will fail.', 'Delete', () =>
        api('DELETE', `${pathOf(name)}?revision=${revision}`).then(again),
      );
    const actions = iconButton('more', `Actions for ${name}`, (anchor) =>
      menu(anchor, [
        ['edit', 'Edit', () => editScript(name, again)],
        ['download', 'Download', () => download(pathOf(name), name)],
        ['trash', 'Delete', remove],
      ]),
    );
    return item(h('code', '', run), `${bytes(size)} · ${moment(modified)}`, actions);
  });
  return panel(
    [
      'Scripts',
      'A command names one in its run list, as shown here.',
      button('Upload', () => pickFiles({ multiple: true }, add)),
    ],
    items(rows),
  );
}

async function devicesPanel() {
  /** @type {{devices: Record<string, string>[]}} */
  const { devices } = await api('GET', '/api/devices');
  const rows = devices.map(({ kind, path, stable_path: stable, description, usable }) =>
    item(named(path, usable ? kind : `${kind}, no permission`), [description, stable].filter(Boolean).join(' · ')),
  );
  return panel(
    ['Devices', 'A path under /dev/serial/by-id stays the same after replugging.'],
    items(rows, 'No serial, I2C or GPIO device was found.'),
  );
}

/** @type {import('../app/panel.js').Panels} */
export const commandsPanels = (again) => Promise.all([configPanel(again), scriptsPanel(again), devicesPanel()]);
