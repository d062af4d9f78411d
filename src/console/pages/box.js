// How the box is doing.

import { api, me } from '../app/api.js';
import { button, h, notice, svg } from '../app/dom.js';
import { bytes, count, duration, moment, sentence } from '../app/format.js';
import { anyOf } from '../app/store.js';
import { item, items, named, pairs, panel, showPanels } from './panel.js';

/** The box takes no new turn below 32 MiB. This leaves time to act. */
const LOW_DISK_BYTES = 256 * 2 ** 20;
/** A Raspberry Pi slows itself down from here on. */
const HOT_CELSIUS = 80;
const HOUR_MS = 3_600_000;

/** The last hour, from zero up. @param {any[]} history @param {(sample: any, before: any) => number | null} read @param {number} least The top's least value. */
function plot(history, read, least = 1) {
  const end = history.at(-1).at;
  const points = history
    .map((sample, at) => [100 - ((end - sample.at) / HOUR_MS) * 100, read(sample, history[at - 1] ?? sample) ?? 0])
    .filter(([x]) => x >= 0 && x <= 100);
  const top = Math.max(least, ...points.map(([, y]) => y));
  const line = points.map(([x, y]) => `${x} ${10 - (y / top) * 10}`).join('L');
  const paths = [
    ['axis', 'M0 10H100'],
    ['area', `M${line}V10H${points[0][0]}z`],
    ['', `M${line}h0`],
  ];
  return svg(
    'svg',
    { viewBox: '0 0 100 10', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    ...paths.map(([kind, d]) => svg('path', { class: kind, d })),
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
      plot(history, (sample) => sample.slots_busy, box.slots_total),
    ),
    tile(
      'Tokens since start',
      count(counts.input_tokens + counts.output_tokens),
      tokens,
      plot(history, (sample, before) => sample.tokens - before.tokens),
    ),
    box.bothy_rss_bytes &&
      tile(
        'bothy’s memory',
        bytes(box.bothy_rss_bytes),
        `${bytes(box.bothy_peak_rss_bytes)} at most`,
        plot(history, (sample) => sample.rss_bytes),
      ),
    box.memory_total_bytes &&
      tile(
        'Free memory',
        bytes(box.memory_available_bytes),
        `of ${bytes(box.memory_total_bytes)}`,
        plot(history, (sample) => sample.memory_available_bytes, box.memory_total_bytes),
      ),
    box.load &&
      tile(
        'Load',
        count(box.load[0]),
        'over a minute',
        plot(history, (sample) => sample.load),
      ),
    box.cpu_celsius == null
      ? tile('Temperature', '–', 'This box has no sensor')
      : tile(
          'Temperature',
          `${count(box.cpu_celsius)} °C`,
          'of the processor',
          plot(history, (sample) => sample.cpu_celsius, 85),
        ),
  ];
}

/** @type {import('./panel.js').Panels} */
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
  const system = pairs({
    Host: box.hostname,
    Version: me.version,
    Uptime:
      duration(box.bothy_uptime_seconds * 1000) +
      (box.uptime_seconds ? `; the system ${duration(box.uptime_seconds * 1000)}` : ''),
    Model: model ? `${model.name}, ${model.reachable ? 'reachable' : 'not reachable'}` : 'None',
    Disk: box.disk_total_bytes && `${bytes(box.disk_free_bytes)} free of ${bytes(box.disk_total_bytes)}`,
    Power: box.under_voltage == null ? 'Not reported' : sagged ? 'Under-voltage' : 'Good',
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
    h('small', '', 'The plots show the last hour.'),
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
