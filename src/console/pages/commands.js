// How a box with no terminal gets its commands: the configuration file, scripts and devices.

import { api, loadMe, request, upload } from '../app/api.js';
import { button, download, h, iconButton, notice, pickFiles } from '../app/dom.js';
import { bytes, moment, sentence } from '../app/format.js';
import { form } from '../app/forms.js';
import { ask, confirm, menu, toast } from '../app/overlays.js';
import { item, items, named, panel } from './panel.js';
import { askToRestart } from './system.js';

/** @typedef {() => Promise<void>} Again */

const EXAMPLE = `commands:
  - name: read_probe
    description: Read the pH probe
    run: [scripts/probe.py]`;

/** An edit outlives this page's drawing, until it is saved. @type {{text: string, revision: string} | undefined} */
let unsaved;
addEventListener('beforeunload', (event) => unsaved && event.preventDefault());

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

/** @param {Again} again */
async function configPanel(again) {
  const file = await api('GET', '/api/config');
  const { text, revision } = unsaved ?? file;
  const area = Object.assign(editor('Configuration', text), { placeholder: EXAMPLE, readOnly: !file.writable });
  area.addEventListener('input', () => (unsaved = { text: area.value, revision }));
  const afresh = () => ((unsaved = undefined), again());
  async function save() {
    await request('PUT', `/api/config?revision=${revision}`, new Blob([area.value])).catch((error) => {
      const line = /^\S+?:(\d+)/.exec(error.message)?.[1];
      if (line) selectLine(area, Number(line));
      throw error;
    });
    await Promise.all([loadMe(), afresh()]);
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
      ? form([area], 'Check and apply', save, button('Discard', afresh))
      : h('div', '', area, h('small', '', 'bothy may not write this file.')),
    h('small', '', `Tools now: ${file.tools.join(', ') || 'none'}`),
  );
}

/** @param {Again} again */
async function scriptsPanel(again) {
  /** @type {{scripts: {name: string, run: string, bytes: number, modified: string}[]}} */
  const { scripts } = await api('GET', '/api/scripts');
  const pathOf = (/** @type {string} */ name) => `/api/scripts/${encodeURIComponent(name)}`;
  /** @param {File[]} files */
  async function save(files) {
    const said = [];
    for (const file of files) {
      const { run, notes } = await (
        await upload('PUT', pathOf(file.name), file, {
          progress: (share) => toast(`${file.name}: ${Math.round(share * 100)}%`),
        })
      ).json();
      said.push(`Saved ${run}.`, ...notes.map(sentence));
      await again();
    }
    toast(said.join(' '));
  }
  /** @param {File[]} files */
  function add(files) {
    const taken = files.map(({ name }) => name).filter((name) => scripts.some((script) => script.name === name));
    return taken.length
      ? confirm('Replace?', `The box already has ${taken.join(', ')}.`, 'Replace', () => save(files))
      : save(files);
  }
  /** @param {string} name */
  async function edit(name) {
    const text = await (await request('GET', pathOf(name))).text();
    if (/[\0\ufffd]/.test(text)) throw new Error('this script is not UTF-8 text; download it instead');
    const area = editor('Script', text);
    ask(name, [area], 'Save', () => save([new File([area.value], name)])).classList.add('wide');
  }
  const rows = scripts.map(({ name, run, bytes: size, modified }) => {
    const remove = () =>
      confirm(`Delete ${name}?`, 'A command that runs it will fail.', 'Delete', () =>
        api('DELETE', pathOf(name)).then(again),
      );
    const actions = iconButton('more', `Actions for ${name}`, (anchor) =>
      menu(anchor, [
        ['edit', 'Edit', () => edit(name)],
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

/** @type {import('./panel.js').Panels} */
export const commandsPanels = (again) => Promise.all([configPanel(again), scriptsPanel(again), devicesPanel()]);
