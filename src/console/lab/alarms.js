// The alarms that are not over, and what has happened in a period.

import { api } from '../app/api.js';
import { unsettleMoved } from '../app/buttons.js';
import { button, h, keyedList } from '../app/dom.js';
import { moment } from '../app/format.js';
import { field, select } from '../app/forms.js';
import { ask } from '../app/overlays.js';
import { store } from '../app/store.js';
import { exactMoment, mayChange, pathOf, roughly } from './data.js';

/** @import { Alarm, PastEvent } from './data.js' */

const ORDER = ['active', 'returned', 'acknowledged'];

/** @param {Alarm} alarm */
function card(alarm) {
  const { id, state, text, since, ended, count, acknowledged_by: by, muted_until: muted } = alarm;
  /** @param {string} action @param {object} [body] */
  const post = (action, body) =>
    api('POST', `${pathOf('alarms', id)}/${action}`, body).finally(() => store.alarms.refresh());
  const spans = [
    ['30m', '30 minutes'],
    ['2h', '2 hours'],
    ['12h', '12 hours'],
    ['1d', 'A day'],
    ['7d', 'A week'],
  ];
  const mute = () =>
    ask(
      'Mute this alarm',
      [
        h('p', '', 'Nobody is notified of it meanwhile, even if it ends and comes back.'),
        field('For', select('for', spans)),
      ],
      'Mute',
      (values) => post('mute', values),
    );
  const lasted = ended && Date.parse(ended) - Date.parse(since);
  const details = [
    ended ? `${moment(since)}${lasted ? `, for ${roughly(lasted)}; it has ended` : ''}` : `Since ${moment(since)}`,
    count > 1 && `${count} times`,
    by && `Acknowledged by ${by}`,
    muted && `Muted until ${moment(muted)}`,
  ];
  const buttons = [
    muted ? button('Unmute', () => post('mute', { for: '0' })) : !by && button('Mute', mute),
    !by && button('Acknowledge', () => post('ack'), 'primary'),
  ];
  return h(
    'li',
    `alarm ${state}`,
    h(
      'div',
      { role: state === 'active' && 'alert' },
      h('b', '', text),
      h('small', '', details.filter(Boolean).join(' · ')),
    ),
    mayChange() && h('div', 'buttons choices', ...buttons),
  );
}

/** @param {AbortSignal} signal @param {string} [watch] Only this one's. */
export function alarmList(signal, watch) {
  const element = h('ul', { class: 'alarms', 'aria-label': 'Alarms' });
  const show = keyedList(element);
  function draw() {
    const alarms = (store.alarms.value ?? []).filter((alarm) => !watch || alarm.watch === watch).reverse();
    alarms.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
    /** A mute's end is worked out anew for each listing. @param {Alarm} alarm */
    const keyOf = (alarm) => JSON.stringify({ ...alarm, muted_until: alarm.muted_until?.slice(0, 16) });
    unsettleMoved(element, () => show(alarms.map((alarm) => [keyOf(alarm), () => card(alarm)])));
  }
  store.alarms.subscribe(draw, signal);
  draw();
  return element;
}

/** @param {string[]} heads @param {string[][]} rows */
export const table = (heads, rows) =>
  h(
    'table',
    'log-table',
    h('thead', '', h('tr', '', ...heads.map((text) => h('th', '', text)))),
    h('tbody', '', ...rows.map((row) => h('tr', '', ...row.map((text) => h('td', '', text))))),
  );

/** @param {PastEvent[]} events */
export function eventTable(events) {
  /** @param {PastEvent} event */
  const row = ({ type, text, from, to, acknowledged_by: by, acknowledged_at: at = '' }) => [
    exactMoment(from),
    to ? (to === from ? '' : roughly(Date.parse(to) - Date.parse(from))) : 'Not over',
    text,
    by ? `${by}, ${moment(at)}` : type === 'alarm' ? 'Nobody' : '',
  ];
  return table(['When', 'Lasted', 'What', 'Acknowledged by'], events.map(row));
}
