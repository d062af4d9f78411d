// How the box is doing.

import { api, me } from '../app/api.js';
import { button, h, notice } from '../app/dom.js';
import { bytes, count, duration, moment, sentence } from '../app/format.js';
import { dialog } from '../app/overlays.js';
import { item, items, named, pairs, panel, showPanels } from '../app/panel.js';
import { anyOf } from '../app/store.js';
import { sparkline } from '../lab/chart.js';
import { DAY_MS, HOUR_MS, MINUTE_MS, queryOf } from '../lab/data.js';
import { plot } from '../lab/plot.js';

/** The box takes no new turn below 32 MiB. This leaves time to act. */
const LOW_DISK_BYTES = 256 * 2 ** 20;
/** A Raspberry Pi slows itself down from here on. */
const HOT_CELSIUS = 80;

/** The last hour. @param {any[]} history @param {(sample: any, before: any) => number | null} read */
function lastHour(history, read) {
  const to = history.at(-1).at;
  const buckets = history.flatMap((sample, at) => {
    const value = read(sample, history[at - 1] ?? sample);
    const isShown = value != null && sample.at >= to - HOUR_MS && sample.at <= to;
    return isShown ? [{ time: new Date(sample.at).toISOString(), min: 0, max: value, mean: value, count: 1 }] : [];
  });
  return sparkline({ from: to - HOUR_MS, to, buckets, bucket_ms: 0, gapMs: 3 * MINUTE_MS });
}

/** The last hour of a stored reading, which opens its longer plot. @param {any} box @param {string} key @param {string} label */
function trend(box, key, label, unit = '') {
  const scale = unit === 'MiB' ? 2 ** 20 : 1;
  /** @type {import('../lab/plot.js').Load} */
  async function load(period, count) {
    /** @type {import('../lab/chart.js').Data} */
    const data = await api('GET', `/api/box/readings/${key}?${queryOf(period)}&buckets=${count}`);
    const buckets = data.buckets.map((it) => ({
      ...it,
      min: it.min / scale,
      max: it.max / scale,
      mean: it.mean / scale,
    }));
    return { ...data, ...period, buckets, unit, gapMs: 3 * MINUTE_MS };
  }
  const skewMs = Date.parse(box.time) + 1000 - Date.now();
  const open = () =>
    dialog(label, plot(label, load, { span: DAY_MS, now: () => Date.now() + skewMs })).classList.add('wide');
  return h(
    'button',
    { type: 'button', 'aria-label': `Plot ${label}`, onclick: open },
    lastHour(box.history, (sample) => sample[key]),
  );
}

/** @param {string} title @param {string} value @param {string} detail @param {Element} [chart] */
const tile = (title, value, detail, chart) =>
  h('section', 'tile', h('h2', '', title), h('b', '', value), h('small', '', detail), chart);

/** @param {any} box */
function tiles(box) {
  const { history, since_start: counts } = box;
  const tokens = `${count(counts.input_tokens)} in, ${count(counts.output_tokens)} out`;
  return [
    tile(
      'Turns running',
      `${box.slots_busy} of ${box.slots_total}`,
      `${count(counts.turns)} ended, ${count(counts.failed_turns)} failed`,
      trend(box, 'slots_busy', 'Turns running'),
    ),
    tile(
      'Tokens since start',
      count(counts.input_tokens + counts.output_tokens),
      tokens,
      lastHour(history, (sample, before) => sample.tokens - before.tokens),
    ),
    box.bothy_rss_bytes &&
      tile(
        'bothy’s memory',
        bytes(box.bothy_rss_bytes),
        `${bytes(box.bothy_peak_rss_bytes)} at most`,
        trend(box, 'rss_bytes', 'bothy’s memory', 'MiB'),
      ),
    box.memory_total_bytes &&
      tile(
        'Free memory',
        bytes(box.memory_available_bytes),
        `of ${bytes(box.memory_total_bytes)}`,
        trend(box, 'memory_available_bytes', 'Free memory', 'MiB'),
      ),
    box.load && tile('Load', count(box.load[0]), 'over a minute', trend(box, 'load', 'Load')),
    box.cpu_celsius == null
      ? tile('Temperature', '–', box.on_image ? 'This image cannot tell' : 'This box has no sensor')
      : tile(
          'Temperature',
          `${count(box.cpu_celsius)} °C`,
          'of the processor',
          trend(box, 'cpu_celsius', 'Temperature', '°C'),
        ),
  ];
}

/** @type {import('../app/panel.js').Panels} */
async function boxPanels(again) {
  const box = await api('GET', '/api/box');
  const { model, certificate } = box;
  const sagged = box.history.some((/** @type {any} */ sample) => sample.under_voltage);
  const warnings = [
    box.disk_total_bytes > 0 &&
      box.disk_free_bytes < LOW_DISK_BYTES &&
      `The disk has only ${bytes(box.disk_free_bytes)} free. When it is full, no chat can go on. Delete chats or files.`,
    box.cpu_celsius >= HOT_CELSIUS &&
      `The processor is at ${count(box.cpu_celsius)} °C, where it slows down and may fail. Give the box more air.`,
    sagged &&
      'The power supply sagged in the last hour, which can corrupt the card. Use a stronger supply or a shorter cable.',
    model && !model.reachable && `The model cannot be reached: ${model.error}`,
    Math.abs(Date.parse(box.time) - Date.now()) > 300_000 &&
      `The box’s clock says ${moment(box.time)}, and this device’s does not.`,
    ...box.warnings,
  ];
  const running = box.running.map((/** @type {Record<string, string>} */ { user, session }) =>
    item(
      named(user),
      session.slice(0, 12),
      button('Stop', () => api('POST', `sessions/${session}/stop`).then(again)),
    ),
  );
  const unreported = box.on_image ? 'This image cannot tell' : 'Not reported';
  const system = pairs({
    Host: box.hostname,
    Version: me.version,
    Uptime:
      duration(box.bothy_uptime_seconds * 1000) +
      (box.uptime_seconds ? `; the system ${duration(box.uptime_seconds * 1000)}` : ''),
    Model: model ? `${model.name}, ${model.reachable ? 'reachable' : 'not reachable'}` : 'None',
    Disk: box.disk_total_bytes && `${bytes(box.disk_free_bytes)} free of ${bytes(box.disk_total_bytes)}`,
    Power: box.under_voltage == null ? unreported : sagged ? 'Under-voltage' : 'Good',
    Clock: `${moment(box.time)}, ${box.clock_trusted ? 'set by a time server' : 'not confirmed by a time server'}`,
    Prometheus: h('a', { href: '/metrics', target: '_blank' }, '/metrics'),
  });
  const trust = pairs({
    Names: certificate.names.join(', '),
    Expires: moment(certificate.expires) + (certificate.is_site ? '' : '; it renews itself'),
    'Root SHA-256': h('code', '', certificate.root_fingerprint),
    'New device': h('a', { href: '/trust', target: '_blank' }, 'How to trust this box'),
  });
  return [
    ...warnings.map((text) => text && notice('warn', sentence(text))),
    h('div', 'tiles', ...tiles(box)),
    h('small', '', 'The plots show the last hour. Choose one for up to 30 days.'),
    running.length > 0 && panel(['Running now'], items(running)),
    panel(['System'], system),
    panel(['Certificate'], trust),
  ];
}

/** @param {import('../app/shell.js').Page} page */
export async function showBox(page) {
  page.title('Box');
  await showPanels(page, boxPanels, anyOf('box', 'settings'));
}
