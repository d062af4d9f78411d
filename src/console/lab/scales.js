// Round numbers and round times for a chart's axes.

import { DAY_MS, HOUR_MS, MINUTE_MS } from './data.js';

const TIME_STEPS = [
  ...[1, 5, 15, 30].map((count) => count * 1000),
  ...[1, 2, 5, 15, 30].map((count) => count * MINUTE_MS),
  ...[1, 3, 6, 12].map((count) => count * HOUR_MS),
  ...[1, 2, 7, 14, 30, 90, 180, 360].map((count) => count * DAY_MS),
];

/** About `count` ticks, the first at or below `low` and the last at or above `high`. @param {number} low @param {number} high @param {number} count */
export function valueTicks(low, high, count) {
  const span = Math.max(high - low, Math.abs(high) * 1e-9) || 1;
  const rough = (low === high ? Math.abs(high) / 50 || 1 : span) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step - 0.05), Math.ceil(high / step + 0.05)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** At most about `count`, in this device's time zone. @param {number} from @param {number} to @param {number} count @returns {[number, string][]} */
export function timeTicks(from, to, count) {
  const wanted = (to - from) / count;
  const step = TIME_STEPS.find((step) => step >= wanted) ?? Math.ceil(wanted / (360 * DAY_MS)) * 360 * DAY_MS;
  const months = Math.floor(step / (30 * DAY_MS));
  const date = new Date(from);
  date.setHours(0, 0, 0, 0);
  if (months) date.setMonth(0, 1);
  else if (step < HOUR_MS) date.setTime(+date + Math.floor((from - +date) / step) * step);
  /** @type {[number, string][]} */
  const ticks = [];
  while (+date <= to) {
    if (+date >= from) ticks.push([+date, label(date, step)]);
    if (months) date.setMonth(date.getMonth() + months);
    else if (step >= DAY_MS) date.setDate(date.getDate() + step / DAY_MS);
    else if (step > HOUR_MS) date.setHours(date.getHours() + step / HOUR_MS);
    else date.setTime(+date + step);
  }
  return ticks;
}

/** @param {Date} date @param {number} step */
function label(date, step) {
  if (step >= 30 * DAY_MS) return date.toLocaleDateString([], { month: 'short', year: 'numeric' });
  if (!(date.getHours() || date.getMinutes() || date.getSeconds()))
    return date.toLocaleDateString([], { day: 'numeric', month: 'short' });
  return date.toLocaleTimeString([], { timeStyle: step < MINUTE_MS ? 'medium' : 'short', hourCycle: 'h23' });
}
