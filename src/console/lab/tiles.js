// A live tile for each watch.

import { arrange, fill, h, notice } from '../app/dom.js';
import { explain } from '../app/format.js';
import { anyOf, onChange, read, Resource, store } from '../app/store.js';
import { sparkline } from './chart.js';
import { DAY_MS, figure, HOUR_MS, limitInWords, MINUTE_MS, pathOf, pause, queryOf, roughly } from './data.js';

/** @import { Watch } from './data.js' */
/** @typedef {Resource<{watches: Watch[], skewMs: number}>} Live `skewMs` is how far the box's clock is ahead of this device's. */

/** A hundred watches change all the time, and nobody reads faster than this. */
const READ_EVERY_MS = 1000;
const SPARK_EVERY_MS = 10_000;

/** @param {AbortSignal} signal @returns {Live} */
export function liveWatches(signal) {
  let rested = Promise.resolve(/** @type {unknown} */ (null));
  async function load() {
    await rested;
    rested = pause(READ_EVERY_MS);
    const { watches, time } = await read('/api/watches');
    return { watches, skewMs: Date.parse(time) - Date.now() };
  }
  return new Resource(load, anyOf('readings', 'watches', 'alarms'), signal);
}

/** @param {Live} live */
export const boxTime = (live) => Date.now() + (live.value?.skewMs ?? 0);

/** What a plot of it first shows. @param {Watch} watch */
export const usualSpan = ({ every_ms: every }) =>
  !every || every > MINUTE_MS ? DAY_MS : every > 5000 ? HOUR_MS : 10 * MINUTE_MS;

/** A value is only shown as the present one while the box can vouch for it. @param {Watch} watch @param {Live} live */
export function face(watch, live) {
  const { value, unit, time, error, stale_after_ms: staleAfter } = watch;
  const age = time ? boxTime(live) - Date.parse(time) : Infinity;
  const isCutOff = store.offline || Boolean(live.error);
  const isOld = watch.state === 'stale' || (staleAfter != null && age > staleAfter);
  const isPast = watch.limits.some(
    ({ above = Infinity, below = -Infinity }) => value != null && (value > above || value < below),
  );
  /** @type {[boolean, string, string][]} */
  const cases = [
    [isCutOff, 'unknown', 'Not known now'],
    [watch.alarm, isOld ? 'stale alarm' : 'alarm', isOld ? 'Alarm, and stale' : 'Alarm'],
    [value == null && watch.state !== 'stale', 'unknown', 'No reading yet'],
    [isOld, 'stale', 'Stale'],
    [isPast, 'past', 'Past its limit'],
  ];
  const [, state, word] = cases.find(([applies]) => applies) ?? [true, 'ok', watch.limits.length ? 'OK' : ''];
  const details = [time && `${roughly(age)} ago`, ...watch.limits.map((limit) => `alarm ${limitInWords(limit, unit)}`)];
  const parts = [
    h('header', '', h('h2', '', watch.label), word && h('span', 'state', word)),
    h('p', 'value', h('b', '', value == null ? '–' : figure(value, 6)), ` ${unit}`),
    h('small', '', details.filter(Boolean).join(' · ')),
    error && h('small', 'failing', `The last poll failed: ${error}`),
  ];
  return { state, parts };
}

/** Calls `draw` after each reading of the box, and as the ages grow. @param {Live} live @param {() => void} draw @param {AbortSignal} signal */
export function keepDrawing(live, draw, signal) {
  const timer = setInterval(() => document.hidden || draw(), 5000);
  signal.addEventListener('abort', () => clearInterval(timer));
  onChange(({ type }) => type === 'offline' && draw(), signal);
  live.subscribe(draw, signal);
}

/** @param {Live} live @param {AbortSignal} signal */
export function tiles(live, signal) {
  const [grid, other] = [h('div', 'watches'), h('div')];
  /** @type {Map<string, {element: HTMLElement, text: HTMLElement, spark: HTMLElement, sparked: number}>} */
  const shown = new Map();
  let isSparking = false;

  /** @param {string} name */
  function tile(name) {
    const [text, spark] = [h('div'), h('div')];
    const made = shown.get(name) ?? {
      element: h('a', { href: `#/lab/${name}` }, text, spark),
      text,
      spark,
      sparked: 0,
    };
    shown.set(name, made);
    return made;
  }

  /** One at a time, and only for the tiles that can be seen. */
  async function drawSparks() {
    for (const watch of live.value?.watches ?? []) {
      const one = tile(watch.name);
      const { top, bottom } = one.element.getBoundingClientRect();
      if (signal.aborted || !watch.time || bottom < 0 || top > innerHeight || Date.now() - one.sparked < SPARK_EVERY_MS)
        continue;
      one.sparked = Date.now();
      const period = { from: boxTime(live) - usualSpan(watch), to: boxTime(live) + 1000 };
      const data = await read(`${pathOf('watches', watch.name)}/readings?${queryOf(period)}&buckets=100`).catch(
        () => null,
      );
      fill(one.spark, data && sparkline({ ...data, ...period, gapMs: watch.stale_after_ms }));
    }
  }

  function draw() {
    const watches = live.value?.watches;
    const elements = (watches ?? []).map((watch) => {
      const [one, { state, parts }] = [tile(watch.name), face(watch, live)];
      one.element.className = `watch ${state}`;
      fill(one.text, ...parts);
      return one.element;
    });
    arrange(grid, elements);
    const none =
      'Nothing is watched yet. A watch reads a tool again and again, keeps every reading, and raises the alarm.';
    fill(
      other,
      watches ? !watches.length && notice('info', none) : Boolean(live.error) && notice('bad', explain(live.error)),
    );
    if (isSparking) return;
    isSparking = true;
    drawSparks().finally(() => (isSparking = false));
  }
  keepDrawing(live, draw, signal);
  return h('div', '', other, grid);
}
