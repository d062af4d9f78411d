// What the lab's routes give, and how its values are worded.

import { me } from '../app/api.js';

/**
 * @typedef {{name: string, locked: boolean, by: string | null, definition?: any, revision?: string, about?: string}} Defined
 * @typedef {{above?: number, below?: number}} Limit
 * @typedef {Defined & {label: string, unit: string, value: number | null, time: string | null, state: string,
 *   alarm: boolean, error: string | null, limits: Limit[], every_ms: number | null, stale_after_ms: number | null}} Watch
 * @typedef {{id: string, watch?: string, kind: string, state: string, text: string, since: string, ended?: string,
 *   count: number, acknowledged_by?: string, muted_until?: string}} Alarm
 * @typedef {Defined & {schedule: string, upcoming: string[], paused: boolean,
 *   last: {time: string, state: string} | null}} Job
 * @typedef {Defined & {type: string, waiting: number, error: string | null}} Channel
 * @typedef {{type: string, kind?: string, watch?: string, text: string, from: string, to?: string,
 *   acknowledged_by?: string, acknowledged_at?: string}} PastEvent
 * @typedef {{time: string, min: number, max: number, mean: number, count: number}} Bucket
 * @typedef {{from: number, to: number}} Period
 */

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

export const mayChange = () => me.role !== 'viewer';

/** @param {'watches' | 'jobs' | 'notify' | 'alarms'} kind @param {string} name */
export const pathOf = (kind, name) => `/api/${kind}/${encodeURIComponent(name)}`;

/** @param {Period} period */
export const queryOf = ({ from, to }) =>
  `from=${new Date(Math.max(0, from)).toISOString()}&to=${new Date(Math.max(0, to)).toISOString()}`;

/** With a real minus sign, and no separator of thousands to be mistaken for a decimal comma. @param {number} value */
export const figure = (value, digits = 8) => String(Number(value.toPrecision(digits))).replace(/^-/, '−');

/** @param {number} value @param {string} unit */
export const quantity = (value, unit, digits = 8) => `${figure(value, digits)} ${unit}`.trim();

/** @param {Limit} limit @param {string} unit */
export const limitInWords = ({ above, below }, unit) =>
  `${above == null ? 'below' : 'above'} ${quantity(above ?? below ?? 0, unit)}`;

/** @param {string | number} time */
export const exactMoment = (time) => new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {number} ms */
export function roughly(ms) {
  if (ms < 2 * MINUTE_MS) return `${Math.max(0, Math.round(ms / 1000))} s`;
  if (ms < 2 * HOUR_MS) return `${Math.round(ms / MINUTE_MS)} min`;
  return ms < 2 * DAY_MS ? `${Math.round(ms / HOUR_MS)} h` : `${Math.round(ms / DAY_MS)} days`;
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
