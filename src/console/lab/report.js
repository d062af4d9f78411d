// A period on paper: each watch's extremes, excursions and gaps, and who acknowledged what.

import { agentName, me } from '../app/api.js';
import { button, fill, h, notice } from '../app/dom.js';
import { count, moment } from '../app/format.js';
import { field, form, input, select } from '../app/forms.js';
import { pairs, panel } from '../app/panel.js';
import { read } from '../app/store.js';
import { eventTable, table } from './alarms.js';
import { Chart } from './chart.js';
import { DAY_MS, exactMoment, limitInWords, MINUTE_MS, pathOf, quantity, queryOf, roughly } from './data.js';
import { legend, watchData } from './plot.js';

/** @import { PastEvent, Period, Watch } from './data.js' */

const PATIENCE_MS = 120_000;
const PARTIAL = 'There are more events than can be listed, and the earliest are left out. Choose a shorter period.';

/** As a `datetime-local` field has it. @param {number} time */
const local = (time) => new Date(time - new Date(time).getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);

/** @param {Watch} watch @param {Period} period */
async function section(watch, period) {
  const [path, { unit }] = [pathOf('watches', watch.name), watch];
  const [summary, data] = await Promise.all([
    read(`${path}/summary?${queryOf(period)}`, PATIENCE_MS),
    watchData(watch)(period, 500),
  ]);
  const chart = new Chart(watch.label);
  chart.show(data);
  const extreme = (/** @type {{value: number, time: string} | null} */ it) =>
    it && `${quantity(it.value, unit, 15)}, ${exactMoment(it.time)}`;
  const alarms = (data.events ?? []).filter((event) => event.type === 'alarm' && event.watch);
  /** @type {{from: string, to: string}[]} */
  const gaps = summary.gaps;
  const gapRows = gaps.map(({ from, to }) => [
    exactMoment(from),
    exactMoment(to),
    roughly(Date.parse(to) - Date.parse(from)),
  ]);
  const unlisted = summary.gap_count > gaps.length ? `, of which ${gaps.length} are listed` : '';
  const figures = pairs({
    Readings: count(summary.count),
    Lowest: extreme(summary.min),
    Highest: extreme(summary.max),
    Mean: summary.mean != null && quantity(summary.mean, unit, 5),
    'Alarm limits now': watch.limits.map((limit) => limitInWords(limit, unit)).join(', ') || 'None',
    Alarms: `${alarms.length}${data.partial ? ' or more' : ''}`,
    Gaps: watch.stale_after_ms
      ? `${summary.gap_count} of over ${roughly(watch.stale_after_ms)}${unlisted}`
      : 'Not judged: it has no stale_after',
  });
  const csv = h('a', { href: `${path}/readings.csv?${queryOf(period)}`, download: true, class: 'on-screen' }, 'CSV');
  return panel(
    [watch.label, '', csv],
    chart.element,
    legend(),
    figures,
    Boolean(data.partial) && notice('warn', PARTIAL),
    alarms.length > 0 && eventTable(alarms),
    gaps.length > 0 && table(['No readings from', 'Until', 'For'], gapRows),
  );
}

/** @param {import('../app/shell.js').Page} page */
export async function showReport({ body, actions, title, signal }) {
  title('Report');
  /** @type {{watches: Watch[], time: string}} */
  const { watches, time } = await read('/api/watches');
  const [now, paper] = [Date.parse(time), h('div', 'stack')];

  /** @param {Record<string, string>} values */
  async function make({ from, to, watch: chosen }) {
    const made = Date.parse((await read('/api/watches')).time);
    const period = { from: Date.parse(from), to: Math.min(made, Date.parse(to)) };
    if (!(period.from < period.to)) throw new Error('the period must begin before it ends, and before now');
    /** @type {{events: PastEvent[], partial: boolean}} */
    const { events, partial } = await read(`/api/history?${queryOf(period)}`, PATIENCE_MS);
    const own = events.filter((event) => event.type !== 'alarm' || !event.watch);
    const sections = [];
    for (const watch of watches.filter(({ name }) => !chosen || name === chosen)) {
      signal.throwIfAborted();
      sections.push(await section(watch, period));
    }
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    fill(
      paper,
      h(
        'div',
        '',
        h('h1', '', `${agentName()}: ${moment(period.from)} to ${moment(period.to)}`),
        h('small', '', `Times are in ${zone}. Made by ${me.name}, ${moment(made)}.`),
      ),
      ...sections,
      panel(
        ['The box, runs and notes'],
        partial && notice('warn', PARTIAL),
        own.length ? eventTable(own) : h('small', '', 'There are none.'),
      ),
    );
  }

  const initial = { from: local(now - DAY_MS), to: local(now + MINUTE_MS), watch: '' };
  const when = (/** @type {'from' | 'to'} */ name) =>
    input(name, { type: 'datetime-local', required: true, value: initial[name] });
  const which = select('watch', [['', 'All'], ...watches.map(({ name, label }) => [name, label])]);
  const chooser = form(
    [h('div', 'beside', field('From', when('from')), field('To', when('to')), field('Watch', which))],
    'Show',
    make,
  );
  chooser.classList.add('on-screen');
  fill(
    actions,
    button('Print', () => print()),
  );
  body.append(h('div', { class: 'panels stack report', tabindex: 0 }, chooser, paper));
  await make(initial);
}
