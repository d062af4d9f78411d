// The box's instruments: reading one, watching a point, and adding another.

import { api, upload } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { sentence } from '../app/format.js';
import { field, input } from '../app/forms.js';
import { ask, toast } from '../app/overlays.js';
import { item, items, named, panel } from '../app/panel.js';
import { addInstrument, shownReading } from './instrument-form.js';

/** @typedef {{name: string, unit: string | null, readable: boolean, writable: boolean, text: boolean}} Point */
/** @typedef {{name: string, description: string | null, points: Point[]}} Instrument */

/** @param {string} instrument @param {Point} point */
function offerWatch(instrument, { name, unit }) {
  const point = `${instrument}.${name}`;
  const fields = [
    h('p', '', `The box can read ${point} by itself, and keep its history. Alarms are added on the Lab page.`),
    field('Name of the watch', input('name', { value: `${instrument}-${name}`, required: true })),
    field('Every', input('every', { value: '10s', required: true })),
  ];
  ask(`Watch ${point}?`, fields, 'Watch', async ({ name: watch, every }) => {
    const definition = new Blob([JSON.stringify({ point, every, unit })], { type: 'application/json' });
    await upload('PUT', `/api/watches/${encodeURIComponent(watch)}`, definition, { headers: { 'if-none-match': '*' } });
    toast(`Watching ${point}.`);
  });
}

/** @param {Instrument} instrument */
function instrumentPanel({ name, description, points }) {
  const rows = points.map((point) => {
    const value = h('span', { role: 'status' });
    async function read() {
      const run = await api('POST', '/api/runs', { tool: `${name}_read`, arguments: { point: point.name } });
      const reading = run.state === 'done' && JSON.parse(run.output)[point.name];
      fill(value, reading ? `${shownReading(reading)} at ${new Date().toLocaleTimeString()}` : sentence(run.error));
    }
    return item(
      named(point.name, point.writable && 'writable'),
      value,
      point.readable && button('Read', read),
      point.readable && !point.text && button('Watch', () => offerWatch(name, point)),
    );
  });
  return panel([name, description ?? undefined], items(rows));
}

/** @type {import('../app/panel.js').Panels} */
export async function instrumentsPanels(again) {
  /** @returns {Promise<Instrument[]>} */
  const list = async () => (await api('GET', '/api/instruments')).instruments;
  /** @param {string} name */
  async function added(name) {
    await again();
    const [point] = (await list()).find((instrument) => instrument.name === name)?.points ?? [];
    if (point?.readable) offerWatch(name, point);
  }
  const instruments = await list();
  return [
    panel(
      [
        'Instruments',
        'They stand in the configuration file. Add points and writes to them there, under Commands.',
        button('Add an instrument', () => addInstrument(added)),
      ],
      !instruments.length && notice('info', 'There are none yet.'),
    ),
    ...instruments.map(instrumentPanel),
  ];
}
