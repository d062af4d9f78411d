// The machine: updates, backups, power and logs.

import { api, request, statusOf, upload } from '../app/api.js';
import { button, download, h, notice } from '../app/dom.js';
import { sentence } from '../app/format.js';
import { field, input, newPassword, password } from '../app/forms.js';
import { ask, confirm, dialog, toast } from '../app/overlays.js';
import { item, items, panel } from '../app/panel.js';

/** @import { Panels } from '../app/panel.js' */

/** @type {Record<string, string>} */
const UPDATES = {
  waiting: 'is installed. The next boot tries it.',
  trying: 'is on trial.',
  kept: 'started well, and was kept.',
  rolled_back: 'did not start, so the box went back.',
};

/** Reloads the page once a bothy that started after this call answers. @param {string} text */
async function awaitReturn(text) {
  // It may have started before this page had read its reply.
  const since = Date.now() - 5000;
  dialog('Restarting…', h('p', '', text));
  for (let box; !(box?.bothy_uptime_seconds <= (Date.now() - since) / 1000);) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    box = await api('GET', '/api/box', undefined, AbortSignal.timeout(15_000)).catch(() => {});
  }
  location.reload();
}

/** @param {string} title @param {string} action */
const askToCycle = (title, action) =>
  confirm(`${title}?`, 'Running turns are cut short.', title, async () => {
    await api('POST', `/api/system/${action}`);
    awaitReturn('This page comes back by itself, unless the box’s address has changed.');
  });

export const askToRestart = () => askToCycle('Restart bothy', 'restart');
const askToReboot = () => askToCycle('Reboot', 'reboot');

const askToShutDown = () =>
  confirm(
    'Shut the box down?',
    'It starts again only when someone unplugs it and plugs it back in.',
    'Shut down',
    async () => {
      await api('POST', '/api/system/poweroff');
      dialog('Shutting down', h('p', '', 'Unplug it once its activity light has gone out.'));
    },
  );

/**
 * A file's field and its progress, how to send it, and how to give that up.
 * @param {string} label @param {string} path
 */
function uploader(label, path) {
  const [file, bar] = [
    input('file', { type: 'file', required: true }),
    h('progress', { hidden: true, 'aria-label': 'Upload' }),
  ];
  const cancelled = new AbortController();
  /** @param {Record<string, string>} [headers] */
  async function send(headers) {
    [bar.hidden, bar.value] = [false, 0];
    const sending = upload('POST', path, /** @type {File} */ (file.files?.[0]), {
      headers,
      signal: cancelled.signal,
      progress: (share) => (bar.value = share),
    });
    return sending.then((response) => response.json()).finally(() => (bar.hidden = true));
  }
  const awaitsReply = () => !bar.hidden && bar.value === 1;
  return { fields: [field(label, file), bar], send, awaitsReply, cancel: () => cancelled.abort() };
}

function backUp() {
  ask(
    'Back up',
    [h('p', '', 'Nobody can open the backup without its passphrase.'), ...newPassword('Passphrase', 10)],
    'Download',
    async (values) => {
      const response = await request('POST', '/api/backup', { passphrase: values.password });
      const address = URL.createObjectURL(await response.blob());
      download(address, response.headers.get('content-disposition')?.split('"')[1]);
      setTimeout(() => URL.revokeObjectURL(address), 60_000);
    },
  );
}

function restore() {
  const { fields, send, cancel } = uploader('Backup', '/api/restore');
  const warning = h('p', '', 'The backup’s chats, accounts, commands and certificates replace this box’s.');
  const asked = ask(
    'Restore',
    [warning, ...fields, field('Passphrase', password('passphrase', 'off'))],
    'Restore',
    async ({ passphrase }) => {
      const { warnings } = await send({ 'bothy-passphrase': encodeURIComponent(passphrase) });
      awaitReturn(
        `${warnings.map(sentence).join(' ')} Sign in with an account from the backup. If it came from another box, reload this page and trust that box’s root.`,
      );
    },
  );
  asked.classList.add('danger');
  asked.addEventListener('close', cancel);
}

/** @param {{version: string, slot: string, update?: Record<string, string>}} image @param {() => Promise<void>} again */
function updatePanel({ version, slot, update }, again) {
  const install = () => {
    const { fields, send, awaitsReply, cancel } = uploader('Signed update', '/api/update');
    ask('Install an update', fields, 'Install', () =>
      send()
        .then(again)
        .then(() => toast('Installed.')),
    ).addEventListener('close', () =>
      awaitsReply() ? toast('All of the update had been sent, so the box goes on to install it.') : cancel(),
    );
  };
  const outcome = update && `Version ${update.version} ${UPDATES[update.state]} ${sentence(update.cause ?? '')}`;
  return panel(
    [
      'Update',
      `Image ${version}, in slot ${slot}. If a new one does not start, the box goes back by itself.`,
      button('Install', install),
    ],
    update &&
      notice(
        update.state === 'rolled_back' ? 'warn' : 'info',
        outcome,
        update.state === 'waiting' && button('Reboot now', askToReboot),
      ),
  );
}

/** @type {Panels} */
export async function systemPanels(again) {
  // A backup must stay within reach when the privileged service is down.
  const { managed, image, fault } = await api('GET', '/api/system').catch((error) => ({ fault: error.message }));
  /** @param {string} name @param {string} about @param {() => unknown} act */
  const row = (name, about, act) => item(about, '', button(name, act));
  const power = managed
    ? [
        row('Reboot', 'Start the whole box afresh.', askToReboot),
        row('Shut down', 'Make it safe to unplug.', askToShutDown),
      ]
    : [];
  return [
    fault && notice('warn', sentence(fault)),
    image && updatePanel(image, again),
    panel(
      ['Backup'],
      items([
        row('Back up', 'Chats, files, commands, accounts and certificates, in one encrypted file.', backUp),
        row('Restore', 'Go back to a backup, or move in from another card.', restore),
      ]),
    ),
    panel(['Power'], items([row('Restart bothy', 'Start the program afresh.', askToRestart), ...power])),
  ];
}

let wholeSystem = false;

/** @type {Panels} */
export async function logsPanels(again) {
  const response = await request('GET', `/api/logs?all=${wholeSystem}`).catch((error) => {
    if (statusOf(error) !== 501) throw error;
  });
  if (!response)
    return [
      panel([
        'Logs',
        'They are shown here on bothy’s image, and with its Debian package. This bothy logs to wherever it was started from.',
      ]),
    ];
  const text = h('pre', { tabindex: 0, 'aria-label': 'Log' }, await response.text());
  const scope = button(wholeSystem ? 'Only bothy' : 'Whole system', () => ((wholeSystem = !wholeSystem), again()));
  return [panel(['Logs', '', h('div', 'buttons', scope, button('Refresh', again))], h('div', 'log', text))];
}
