// A chart that reads its own data, with buttons for the period. It follows the present until it is moved.

import { button, fill, h, notice } from '../app/dom.js';
import { explain } from '../app/format.js';
import { read, Resource } from '../app/store.js';
import { Chart } from './chart.js';
import { DAY_MS, HOUR_MS, MINUTE_MS, pathOf, queryOf } from './data.js';

/** @import { Data } from './chart.js' */
/** @import { Period, Watch } from './data.js' */
/** @typedef {(period: Period, buckets: number) => Promise<Data>} Load */

/** @type {[string, number][]} */
const RANGES = [
  ['10 min', 10 * MINUTE_MS],
  ['Hour', HOUR_MS],
  ['Day', DAY_MS],
  ['Week', 7 * DAY_MS],
  ['Month', 30 * DAY_MS],
  ['Year', 365 * DAY_MS],
];
const [SPAN_MS_MIN, SPAN_MS_MAX] = [10_000, 50 * 365 * DAY_MS];
const REFRESH_MS_MIN = 2000;

/** @param {Watch} watch @returns {Load} */
export const watchData = (watch) => async (period, buckets) => {
  const [readings, { events, partial }] = await Promise.all([
    read(`${pathOf('watches', watch.name)}/readings?${queryOf(period)}&buckets=${buckets}`),
    read(`/api/history?${queryOf(period)}&watch=${encodeURIComponent(watch.name)}`),
  ]);
  return {
    ...readings,
    ...period,
    events,
    partial,
    unit: watch.unit,
    limits: watch.limits,
    gapMs: watch.stale_after_ms,
  };
};

export const legend = () =>
  h(
    'p',
    'legend',
    ...Object.entries({ band: 'Lowest to highest', alarm: 'Alarm', gap: 'No readings', run: 'A tool ran' }).map(
      ([kind, text]) => h('span', kind, text),
    ),
  );

/**
 * @param {string} label @param {Load} load
 * @param {{span: number, end?: number, now: () => number, signal?: AbortSignal, shown?: (data: Data) => void}} options
 *   Without `end` it follows `now`, which is the box's time.
 */
export function plot(label, load, { span, end, now, signal, shown }) {
  const chart = new Chart(label, ({ from, to }) => move(to - from, to));
  const [problem, ranges] = [h('div'), RANGES.map(([text, ms]) => button(text, () => move(ms), 'quiet'))];
  /** @param {string} text @param {string} label @param {() => void} onclick */
  const control = (text, label, onclick) =>
    h('button', { type: 'button', class: 'button quiet', 'aria-label': label, title: label, onclick }, text);
  const controls = [
    control('‹', 'Earlier', () => move(span, (end ?? now()) - span / 2)),
    control('−', 'Zoom out', () => move(span * 2, end && end + span / 2)),
    control('+', 'Zoom in', () => move(span / 2, end && end - span / 4)),
    control('›', 'Later', () => move(span, end && end + span / 2)),
  ];
  const bar = h('div', 'ranges', h('div', '', ...ranges), h('div', '', ...controls));
  const element = h('div', 'plot', bar, problem, chart.element);
  const buckets = () => Math.max(100, Math.round(element.clientWidth / 2) || 400);
  const data = new Resource(
    () => {
      const to = end ?? now();
      return load({ from: Math.max(0, to - span), to }, buckets());
    },
    ({ type }) => type === 'alarms' && element.isConnected,
    signal,
  );
  let timer = 0;
  data.subscribe(() => {
    fill(problem, Boolean(data.error) && notice('bad', explain(data.error)));
    if (data.value) [chart.show.bind(chart), shown].forEach((show) => show?.(/** @type {Data} */ (data.value)));
    clearTimeout(timer);
    const again = () => element.isConnected && !document.hidden && data.refresh();
    if (end === undefined) timer = setTimeout(again, Math.min(MINUTE_MS, Math.max(REFRESH_MS_MIN, span / buckets())));
  });

  /** @param {number} newSpan @param {number} [newEnd] */
  function move(newSpan, newEnd) {
    span = Math.round(Math.min(SPAN_MS_MAX, Math.max(SPAN_MS_MIN, newSpan)));
    end = newEnd !== undefined && newEnd < now() ? Math.max(span, Math.round(newEnd)) : undefined;
    ranges.forEach((range, index) => (range.ariaPressed = String(end === undefined && RANGES[index][1] === span)));
    data.refresh();
  }
  move(span, end);
  return element;
}
