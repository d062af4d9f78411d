// A chart of buckets: the mean as a line inside its min-max band, so that no spike is lost.

import { fill, h, svg } from '../app/dom.js';
import { exactMoment, figure, quantity } from './data.js';
import { timeTicks, valueTicks } from './scales.js';

/** @import { Bucket, Limit, PastEvent, Period } from './data.js' */
/**
 * @typedef {Period & {buckets: Bucket[], bucket_ms: number, unit?: string, limits?: Limit[], events?: PastEvent[],
 *   partial?: boolean, gapMs?: number | null}} Data A silence longer than `gapMs` is a gap.
 * @typedef {Omit<Bucket, 'time'> & {at: number}} Point
 * @typedef {(value: number) => number} Scale
 */

const MARGIN = { top: 12, right: 8, bottom: 24 };
const DIGIT_PX = 7.5;
const DRAG_PX_MIN = 8;

/** The points, split where readings are missing: a line across a gap would invent them. @param {Data} data */
function stretches({ buckets, bucket_ms: width, gapMs }) {
  const points = buckets.map(({ time, ...rest }) => ({ at: Date.parse(time) + Math.floor(width / 2), ...rest }));
  const spacings = points.slice(1).map((point, index) => point.at - points[index].at);
  const usual = spacings.toSorted((a, b) => a - b)[spacings.length >> 1];
  /** @type {Point[][]} */
  const all = [];
  points.forEach((point, index) => {
    if (index && spacings[index - 1] <= (gapMs ?? 10 * usual) + width) all.at(-1)?.push(point);
    else all.push([point]);
  });
  return all;
}

/** @param {Point[][]} all @param {Scale} x @param {Scale} y */
function curves(all, x, y) {
  /** @param {Point[]} points @param {'min' | 'max' | 'mean'} key */
  const through = (points, key) => points.map((it) => `${x(it.at).toFixed(1)} ${y(it[key]).toFixed(1)}`).join('L');
  const band = all.map((points) => `M${through(points, 'max')}L${through(points.toReversed(), 'min')}z`);
  return [
    svg('path', { class: 'band', d: band.join('') }),
    svg('path', { class: 'line', d: all.map((points) => `M${through(points, 'mean')}h0`).join('') }),
  ];
}

/** @param {Data} data */
const extremes = ({ buckets }) => [Math.min(...buckets.map((it) => it.min)), Math.max(...buckets.map((it) => it.max))];

/** A small chart with no axes. @param {Data} data */
export function sparkline(data) {
  const [low, high] = extremes(data);
  const x = (/** @type {number} */ time) => (300 * (time - data.from)) / (data.to - data.from);
  const y = (/** @type {number} */ value) => (high > low ? (40 * (high - value)) / (high - low) : 20);
  const frame = { class: 'spark', viewBox: '0 0 300 40', preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return svg('svg', frame, ...curves(stretches(data), x, y));
}

export class Chart {
  #drawing = svg('svg', { role: 'img', tabindex: 0 });
  #readout = h('p', { class: 'readout', 'aria-live': 'polite' });
  #cursor = svg('g', '');
  element = h('div', 'chart', this.#readout, this.#drawing);
  /** @type {Data | undefined} */
  #data;
  /** @type {Point[]} */
  #points = [];
  /** The time under the finger. @type {number | undefined} */
  #at;
  /** Where a drag began, in pixels. @type {number | undefined} */
  #dragged;
  #frame = { left: 0, right: 0, bottom: 0, x: Number, y: Number };

  /** @param {string} label @param {(period: Period) => void} [zoom] Gets the period that a mouse drags over. */
  constructor(label, zoom) {
    const drawing = /** @type {SVGSVGElement} */ (this.#drawing);
    drawing.ariaLabel = `Plot of ${label}. The arrow keys go through its values.`;
    new ResizeObserver(() => this.#draw()).observe(this.element);
    const place = (/** @type {PointerEvent} */ event) => event.clientX - drawing.getBoundingClientRect().left;
    drawing.addEventListener('pointerdown', (event) => {
      if (zoom && event.pointerType === 'mouse' && !event.button) {
        this.#dragged = place(event);
        drawing.setPointerCapture(event.pointerId);
      }
      this.#point(this.#timeAt(place(event)));
    });
    drawing.addEventListener('pointermove', (event) => this.#point(this.#timeAt(place(event))));
    drawing.addEventListener('pointerleave', ({ pointerType }) => pointerType === 'mouse' && this.#point(undefined));
    drawing.addEventListener('pointerup', (event) => {
      const [start, end] = [this.#dragged ?? place(event), place(event)];
      this.#dragged = undefined;
      const [from, to] = [Math.min(start, end), Math.max(start, end)].map((px) => this.#timeAt(px));
      if (Math.abs(end - start) >= DRAG_PX_MIN) zoom?.({ from, to });
    });
    drawing.addEventListener('keydown', ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const nearest = this.#nearest();
      if (step)
        this.#point(
          (nearest ? (this.#points[this.#points.indexOf(nearest) + step] ?? nearest) : this.#points.at(-1))?.at,
        );
    });
  }

  /** @param {Data} data */
  show(data) {
    this.#data = data;
    this.#draw();
  }

  /** @param {number} px */
  #timeAt(px) {
    const { left, right } = this.#frame;
    const { from = 0, to = 0 } = this.#data ?? {};
    return Math.round(from + Math.min(1, Math.max(0, (px - left) / (right - left))) * (to - from));
  }

  #draw() {
    const [data, width, height] = [this.#data, this.element.clientWidth, this.#drawing.clientHeight];
    if (!data || !width) return;
    const { from, to, unit = '', events = [], gapMs } = data;
    const limits = (data.limits ?? []).map(({ above, below }) => above ?? below ?? 0);
    const values = [...(data.buckets.length ? extremes(data) : []), ...limits];
    const ticks = values.length ? valueTicks(Math.min(...values), Math.max(...values), height / 60) : [];
    const labels = ticks.map((tick) => figure(tick, 12));
    const left = 10 + DIGIT_PX * Math.max(1, ...labels.map((text) => text.length));
    const [right, top, bottom] = [width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
    const x = (/** @type {number} */ time) =>
      left + Math.min(1, Math.max(0, (time - from) / (to - from))) * (right - left);
    const y = (/** @type {number} */ value) =>
      bottom - ((value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0])) * (bottom - top);
    /** @param {string} kind @param {number} start @param {number} end */
    const span = (kind, start, end, upper = top, lower = bottom) =>
      svg('rect', { class: kind, x: x(start), y: upper, width: Math.max(2, x(end) - x(start)), height: lower - upper });
    /** @param {PastEvent} event */
    const timesOf = (event) => /** @type {const} */ ([Date.parse(event.from), event.to ? Date.parse(event.to) : to]);

    const all = stretches(data);
    const edges = [from, ...all.flatMap((points) => [points[0].at, points[points.length - 1].at]), to];
    const gaps = edges.flatMap((start, index) =>
      index % 2 === 0 && gapMs && edges[index + 1] - start > gapMs + data.bucket_ms
        ? [span('gap', start, edges[index + 1])]
        : [],
    );
    [this.#points, this.#frame] = [all.flat(), /** @type {any} */ ({ left, right, bottom, x, y })];
    this.#drawing.setAttribute('viewBox', `0 0 ${width} ${height}`);
    fill(
      this.#drawing,
      ...gaps,
      ...events.filter(({ kind }) => kind === 'above' || kind === 'below').map((it) => span('alarm', ...timesOf(it))),
      ...ticks.flatMap((tick, index) => [
        svg('path', { class: 'grid', d: `M${left} ${y(tick)}H${right}` }),
        svg('text', { x: left - 6, y: y(tick) + 4, 'text-anchor': 'end' }, labels[index]),
      ]),
      ...timeTicks(from, to, (right - left) / 75).flatMap(([time, text]) => [
        svg('path', { class: 'grid', d: `M${x(time)} ${bottom}v5` }),
        svg('text', { x: x(time), y: height - 5, 'text-anchor': x(time) > right - 25 ? 'end' : 'middle' }, text),
      ]),
      ...curves(all, x, y),
      ...limits.flatMap((limit) => [
        svg('path', { class: 'limit', d: `M${left} ${y(limit)}H${right}` }),
        svg('text', { class: 'limit', x: left + 4, y: y(limit) - 4 }, quantity(limit, unit)),
      ]),
      ...events.filter(({ type }) => type === 'run').map((it) => span('run', ...timesOf(it), bottom - 8)),
      !all.length &&
        svg('text', { x: width / 2, y: height / 2, 'text-anchor': 'middle' }, 'No readings in this period'),
      this.#cursor,
    );
    this.#point(this.#at);
  }

  #nearest() {
    const at = this.#at;
    if (at === undefined || !this.#points.length) return undefined;
    return this.#points.reduce((best, point) => (Math.abs(point.at - at) < Math.abs(best.at - at) ? point : best));
  }

  /** @param {number | undefined} at */
  #point(at) {
    this.#at = at;
    const [point, { x, y, bottom }] = [this.#nearest(), this.#frame];
    const { unit = '', events = [] } = this.#data ?? {};
    if (!point || at === undefined) return [this.#cursor, this.#readout].forEach((it) => fill(it));
    const drag = this.#dragged === undefined ? undefined : [this.#dragged, x(at)];
    fill(
      this.#cursor,
      drag && svg('rect', { class: 'drag', x: Math.min(...drag), width: Math.abs(drag[1] - drag[0]), height: bottom }),
      svg('path', { class: 'cursor', d: `M${x(point.at)} 0V${bottom}` }),
      svg('circle', { cx: x(point.at), cy: y(point.mean), r: 4 }),
    );
    const isUnder = (/** @type {PastEvent} */ { type, from, to }) =>
      type === 'run' && x(Date.parse(from)) - 5 <= x(at) && x(at) <= x(Date.parse(to ?? from)) + 5;
    const isOne = point.min === point.max;
    const details = [
      !isOne && `${figure(point.min)} to ${figure(point.max)}`,
      exactMoment(point.at),
      events.find(isUnder)?.text,
    ];
    fill(
      this.#readout,
      h('b', '', quantity(point.mean, unit, isOne ? 15 : 5)),
      ` ${details.filter(Boolean).join(' · ')}`,
    );
  }
}
