// "Add an instrument": one point, which can be tried before it goes into the configuration file.

import { api, request } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { explain, sentence } from '../app/format.js';
import { field, input, select } from '../app/forms.js';
import { ask } from '../app/overlays.js';

/** @typedef {Record<string, any>} Definition */
/** @typedef {{kind: string, path: string, stable_path?: string, description?: string, usable: boolean}} Device */
/** @typedef {{devices: Device[], sensors: {file: string, description: string}[]}} Found */

const PROTOCOLS = [
  ['scpi', 'SCPI: a supply, a meter'],
  ['lines', 'Lines of text: an Arduino, a balance'],
  ['modbus', 'Modbus: a chiller, a controller'],
  ['mqtt', 'MQTT'],
  ['sysfs', 'A sensor on this box'],
  ['gpio', 'A GPIO input'],
];

/** @param {{value: number | string, unit?: string}} reading */
export const shownReading = ({ value, unit }) => (unit ? `${value} ${unit}` : String(value));

/**
 * Every field, with when it applies. A name that begins with a dot is a key of the point.
 * @param {Found} found @returns {[label: string, control: HTMLInputElement | HTMLSelectElement, applies: (values: Record<string, string>) => boolean, hint?: string][]}
 */
function controls({ devices, sensors }) {
  /** @param {string[]} protocols */
  const among =
    (...protocols) =>
    (/** @type {Record<string, string>} */ { protocol }) =>
      protocols.includes(protocol);
  const [always, isWired, isText] = [() => true, among('scpi', 'lines', 'modbus'), among('scpi', 'lines')];
  /** @param {Record<string, string>} values */
  const isSerial = (values) => isWired(values) && values.via === 'serial';
  /** @param {Record<string, string>} values */
  const isRegister = (values) => values.protocol === 'modbus' && ['holding', 'input'].includes(values['.register']);
  /** @param {string} name @param {string[]} values */
  const choice = (name, ...values) =>
    select(
      name,
      values.map((value) => [value]),
    );
  /** @param {string} name @param {string} [placeholder] */
  const needed = (name, placeholder) => input(name, { required: true, placeholder });
  /** @param {Device} device */
  const option = ({ path, stable_path: stable, description, usable }) => [
    stable ?? path,
    [path, description, !usable && 'no permission'].filter(Boolean).join(' · '),
  ];
  /** A list of what the box has, or else a path to type. @param {string} name @param {string[][]} options */
  const path = (name, options) =>
    options.length ? select(name, options) : needed(name, 'None was found; type its path');
  /** @param {string} name @param {string} kind */
  const device = (name, kind) => path(name, devices.filter((it) => it.kind === kind).map(option));
  const ways = [
    ['tcp', 'The network'],
    ['serial', 'A serial port'],
    ['usbtmc', 'USB (usbtmc)'],
  ];
  const types = [['', 'See its manual'], ...['int16', 'uint16', 'int32', 'uint32', 'float32'].map((type) => [type])];
  return [
    ['Name', needed('name', 'chiller'), always, 'Letters, digits, - and _.'],
    ['Kind', select('protocol', PROTOCOLS), always],
    ['Connected by', select('via', ways), isWired],
    [
      'Host and port',
      needed('tcp', '192.168.1.20:5025'),
      (it) => it.protocol === 'mqtt' || (isWired(it) && it.via === 'tcp'),
    ],
    ['Port', device('serial', 'serial'), isSerial],
    ['Device', device('usbtmc', 'usbtmc'), (it) => isWired(it) && it.via === 'usbtmc'],
    ['Baud', input('baud', { placeholder: '9600', inputmode: 'numeric' }), isSerial],
    ['Parity', choice('parity', 'none', 'even', 'odd'), isSerial],
    ['Data bits', choice('data_bits', '8', '7'), (it) => isSerial(it) && isText(it)],
    ['Wait after opening', input('settle'), isSerial, 'An Arduino restarts, and needs about 2s.'],
    ['End of a command', choice('terminator', 'lf', 'crlf', 'cr'), isText],
    ['Unit id', input('unit_id', { placeholder: '1', inputmode: 'numeric' }), among('modbus')],
    [
      'TLS',
      select('tls', [
        ['', 'Off'],
        ['true', 'On'],
      ]),
      among('mqtt'),
    ],
    ['User name', input('username'), among('mqtt')],
    ['Secret', input('secret'), among('mqtt'), 'The name under which its password is stored, under Secrets.'],
    ['Chip', device('chip', 'gpio'), among('gpio')],
    ['What it measures', needed('point', 'temperature'), always, 'The name of its first point.'],
    [
      'Query',
      input('.read', { placeholder: 'MEAS:VOLT?' }),
      isText,
      'For lines, leave it empty if the instrument talks unasked.',
    ],
    [
      'Pattern',
      input('.pattern'),
      isText,
      'If the line is more than the number: a regular expression, such as T=(\\S+)',
    ],
    ['Register', choice('.register', 'holding', 'input', 'coil', 'discrete'), among('modbus')],
    ['Address', needed('.address'), among('modbus'), 'From 0: a manual’s 40001 is holding register 0.'],
    ['Type', Object.assign(select('.type', types), { required: true }), isRegister],
    [
      'Word order',
      choice('.word_order', 'high_first', 'low_first'),
      (it) => isRegister(it) && it['.type'].endsWith('32'),
    ],
    ['Scale', input('.scale', { placeholder: '1' }), isRegister, '0.1 if it counts in tenths.'],
    ['Topic', needed('.topic'), among('mqtt')],
    ['JSON pointer', input('.pointer'), among('mqtt'), 'If its messages are JSON, such as /temperature'],
    [
      'Sensor',
      path(
        '.file',
        sensors.map(({ file, description }) => [file, description]),
      ),
      among('sysfs'),
    ],
    ['Line', needed('.line', '17'), among('gpio')],
    ['Bias', choice('.bias', 'none', 'pull_up', 'pull_down'), among('gpio')],
    ['Unit', input('.unit'), among('scpi', 'lines', 'modbus', 'mqtt')],
  ];
}

/** @param {Record<string, string>} values Those of the fields that apply. @returns {Definition} */
function definitionOf({ point, ...values }) {
  const given = Object.entries(values)
    .map(([key, value]) => [key, value.trim()])
    .filter(([key, value]) => value && key !== 'via');
  const own = Object.fromEntries(given.filter(([key]) => !key.startsWith('.')));
  const ofPoint = Object.fromEntries(
    given.filter(([key]) => key.startsWith('.')).map(([key, it]) => [key.slice(1), it]),
  );
  const listens = own.protocol === 'lines' && !ofPoint.read;
  return { ...own, ...(listens && { listen: 'true' }), points: { [point.trim()]: ofPoint } };
}

/** @param {Definition} definition @returns {string[]} */
function yamlLines(definition) {
  const scalar = (/** @type {string} */ text) => (/^(?!null$)[\w/][\w./-]*$/i.test(text) ? text : JSON.stringify(text));
  return Object.entries(definition).flatMap(([key, value]) =>
    typeof value === 'string'
      ? [`${scalar(key)}: ${scalar(value)}`]
      : [`${scalar(key)}:`, ...yamlLines(value).map((line) => `  ${line}`)],
  );
}

/** The file with one more instrument. All else stays as it was typed. @param {string} text @param {Definition} definition */
export function withInstrument(text, definition) {
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  /** @param {string} indent */
  const item = (indent) =>
    yamlLines(definition)
      .map((line, at) => `${indent}${at ? ' ' : '-'} ${line}`)
      .join(newline);
  const key = /^(\ufeff?["']?instruments["']?[ \t]*:)[ \t]*(?:\[[ \t]*\])?([ \t]*(?:#.*)?)$/m.exec(text);
  if (key) {
    const rest = text.slice(key.index + key[0].length);
    const indent = /^(?:\s*#.*)*\s*?\n( *)-\s/.exec(rest)?.[1] ?? '  ';
    return `${text.slice(0, key.index)}${key[1]}${key[2].replace(/^#/, ' #')}${newline}${item(indent)}${rest}`;
  }
  if (/^\s*\{|^["']?instruments\b/m.test(text.replace(/^[ \t].*/gm, ''))) {
    throw new Error(
      `the file is not laid out one key to a line, so add this to its instruments yourself: ${JSON.stringify(definition)}`,
    );
  }
  return `${text}${text && !text.endsWith('\n') ? newline : ''}instruments:${newline}${item('  ')}${newline}`;
}

/** @param {Definition} definition */
async function trial(definition) {
  /** @type {{readings: Record<string, any>, traffic: {direction: string, hex: string, text: string}[]}} */
  const { readings, traffic } = await api('POST', '/api/instruments/try', definition);
  const [reading] = Object.values(readings);
  if (!reading.error) return [notice('good', 'It reads ', h('b', '', shownReading(reading)), '.')];
  const lines = traffic.map(({ direction, hex, text }) => {
    const bytes = hex.replace(/..(?!$)/g, '$& ');
    return `${direction.padEnd(9)}${definition.protocol === 'modbus' ? bytes : `${text}\n${' '.repeat(9)}${bytes}`}`;
  });
  return [
    notice('bad', sentence(reading.error)),
    lines.length > 0 && h('pre', { tabindex: 0, 'aria-label': 'The bytes that went each way' }, lines.join('\n')),
  ];
}

/** @param {(name: string) => unknown} added */
export async function addInstrument(added) {
  const rows = controls(await api('GET', '/api/devices')).map(([label, control, applies, hint]) => ({
    element: field(label, control, hint),
    control,
    applies,
  }));
  const outcome = h('div', { class: 'stack', role: 'status' });
  /** @param {typeof rows} some */
  const valuesOf = (some) => Object.fromEntries(some.map(({ control }) => [control.name, control.value]));
  const definition = () => definitionOf(valuesOf(rows.filter(({ control }) => !control.disabled)));
  function update() {
    const values = valuesOf(rows);
    for (const { element, control, applies } of rows) element.hidden = control.disabled = !applies(values);
    // A reading from other settings says nothing about these.
    fill(outcome);
  }
  async function tryIt() {
    if (!rows[0].control.form?.reportValidity()) return;
    const tried = definition();
    const shown = await trial(tried).catch((error) => [notice('bad', explain(error))]);
    if (JSON.stringify(tried) !== JSON.stringify(definition())) return;
    fill(outcome, ...shown);
    outcome.scrollIntoView({ block: 'nearest' });
  }
  const fields = [...rows.map(({ element }) => element), h('div', '', button('Try a reading', tryIt)), outcome];
  const sheet = ask('Add an instrument', fields, 'Add', async () => {
    const [{ text, revision }, instrument] = [await api('GET', '/api/config'), definition()];
    await request('PUT', `/api/config?revision=${revision}`, new Blob([withInstrument(text, instrument)]));
    sheet.addEventListener('close', () => added(instrument.name));
  });
  sheet.addEventListener('input', update);
  update();
}
