// One watch: its value, its plot, and what happened in the period shown.

import { api } from '../app/api.js';
import { button, download, fill, h, iconButton, notice } from '../app/dom.js';
import { confirm, menu } from '../app/overlays.js';
import { panel } from '../app/panel.js';
import { go } from '../app/shell.js';
import { anyOf, onChange, read } from '../app/store.js';
import { alarmList, eventTable } from './alarms.js';
import { mayChange, pathOf, queryOf } from './data.js';
import { editWatch } from './forms.js';
import { legend, plot, watchData } from './plot.js';
import { boxTime, face, keepDrawing, liveWatches, usualSpan } from './tiles.js';

/** @import { Data } from './chart.js' */
/** @import { Watch } from './data.js' */

const EVENTS_SHOWN = 50;

/** @param {import('../app/shell.js').Page} page @param {string} name */
export async function showWatch({ body, actions, title, signal }, name) {
  const [path, live] = [pathOf('watches', name), liveWatches(signal)];
  /** @type {[Watch, void]} */
  const [watch] = await Promise.all([read(path), live.refresh()]);
  const [head, past] = [h('section'), h('div')];
  let [period, listed] = ['', ''];
  title(watch.label);
  onChange(
    async (change) => anyOf('watches', 'all')(change) && Object.assign(watch, await read(path).catch(() => ({}))),
    signal,
  );

  const remove = () =>
    confirm(
      `Stop watching ${watch.label}?`,
      'Its alarms end. Its readings are kept for a later watch of the same name.',
      'Stop watching',
      () => api('DELETE', path).then(() => go('#/lab')),
    );
  const isEditable = mayChange() && !watch.locked;
  const more = iconButton('more', 'Actions for this watch', (anchor) =>
    menu(anchor, [
      ['download', 'CSV of this period', () => download(`${path}/readings.csv?${period}`)],
      ['download', 'CSV of all readings', () => download(`${path}/readings.csv`)],
      isEditable && ['trash', 'Stop watching', remove],
    ]),
  );
  // A copy, so that the form keeps the revision that it was filled from.
  fill(actions, isEditable && button('Edit', () => editWatch({ ...watch })), more);

  /** @param {Data} data */
  function shown({ events = [], ...data }) {
    period = queryOf(data);
    if (listed === (listed = JSON.stringify(events))) return;
    const latest = events.slice(-EVENTS_SHOWN).reverse();
    const rest = events.length > EVENTS_SHOWN && h('small', '', 'Earlier ones are in the report.');
    fill(past, events.length ? eventTable(latest) : h('small', '', 'No alarm, and no tool ran.'), rest);
  }
  const about = h('small');
  function draw() {
    const present = live.value?.watches.find((one) => one.name === name);
    const { state, parts } = present
      ? face(present, live)
      : { state: '', parts: [notice('info', 'It is no longer watched.')] };
    head.className = `watch ${state}`;
    fill(head, ...parts);
    about.textContent = `${watch.about ?? ''} ${watch.locked ? 'It stands in the YAML.' : `Set up by ${watch.by}.`}`;
  }
  keepDrawing(live, draw, signal);
  draw();
  const chart = plot(watch.label, watchData(watch), {
    span: usualSpan(watch),
    now: () => boxTime(live),
    signal,
    shown,
  });
  body.append(
    h(
      'div',
      { class: 'panels stack lab', tabindex: 0 },
      alarmList(signal, name),
      head,
      h('section', 'panel', chart, legend()),
      panel(['In this period'], past),
      about,
    ),
  );
}
