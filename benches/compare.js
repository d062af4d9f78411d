// @ts-check
// bothy beside Prometheus and VictoriaMetrics, each with its default settings, on the same readings.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { atEnd, freePort, inScope, startBox, waitFor } from '../tests/support/index.js';
import { scratch, startPeer } from '../tests/support/instruments.js';
import { INTERVAL_MS, POINTS, YEAR_READINGS, plot, probe, pushHistory } from './equipment.js';
import { bytesIn } from './lab.js';
import { peakKiB, writtenBytes } from './proc.js';
import { median, mib, table } from './report.js';

const DAY_MS = 86_400_000;
const BUCKETS = 1000;
const YEAR_MS = YEAR_READINGS * INTERVAL_MS;
/** The year ends at the midnight before last. */
const START = (Math.floor(Date.now() / DAY_MS) - 1) * DAY_MS - YEAR_MS;
const WARM_UP_MS = 70_000;
const LIVE_MS = Number(process.env.BOTHY_SECONDS ?? 800) * 1000;

/**
 * @typedef {{url: string, pid: number, stop: () => Promise<unknown>}} Server
 * @typedef {object} Database
 * @property {string} name
 * @property {(data: string, address: string, config: string) => string[]} command Keeps two years.
 * @property {(scope: object, folder: string) => Promise<void>} fill Stores the year.
 */

/** The year as text, a month or so at a time. @param {(time: number, value: number) => string} line */
function* yearAsText(line) {
  const [next, piece] = [probe(), YEAR_READINGS / 12];
  for (let first = 0; first < YEAR_READINGS; first += piece) {
    yield Array.from({ length: piece }, (_, at) => line(START + (first + at) * INTERVAL_MS, next())).join('');
  }
}

/** @type {Database} */
const PROMETHEUS = {
  name: 'Prometheus',
  command: (data, address, config) => ['prometheus', `--storage.tsdb.path=${data}`, '--storage.tsdb.retention.time=2y', `--web.listen-address=${address}`, `--config.file=${config}`],
  // In blocks as long as those that it would have compacted the year into.
  async fill(_, folder) {
    const file = join(folder, 'year.txt');
    for (const text of yearAsText((time, value) => `reading ${value} ${time / 1000}\n`)) appendFileSync(file, text);
    appendFileSync(file, '# EOF\n');
    execFileSync('promtool', ['tsdb', 'create-blocks-from', 'openmetrics', '--quiet', '--max-block-duration=744h', file, join(folder, 'data')]);
  },
};

/** @type {Database} */
const VICTORIA_METRICS = {
  name: 'VictoriaMetrics',
  command: (data, address, config) => ['victoria-metrics', `-storageDataPath=${data}`, '-retentionPeriod=2y', `-httpListenAddr=${address}`, `-promscrape.config=${config}`],
  async fill(scope, folder) {
    const { url, stop } = await startDatabase(scope, VICTORIA_METRICS, folder);
    for (const body of yearAsText((time, value) => `reading ${value} ${time}\n`)) {
      assert.ok((await fetch(`${url}/api/v1/import/prometheus`, { method: 'POST', body })).ok);
    }
    await waitFor('every reading', async () => (await fetch(`${url}/internal/force_flush`)).ok && (await countOf(url)) === YEAR_READINGS);
    await fetch(`${url}/internal/force_merge`);
    await waitFor('the merge', async () => (await sleep(1000), /^vm_active_force_merges 0$/m.test(await (await fetch(`${url}/metrics`)).text())));
    await stop();
  },
};

/**
 * @param {object} scope
 * @param {Database} database
 * @param {string} folder
 * @param {string} [target] An address to scrape every 10 s.
 * @returns {Promise<Server>}
 */
async function startDatabase(scope, { name, command }, folder, target) {
  const [address, config] = [`127.0.0.1:${await freePort()}`, join(folder, 'config.yaml')];
  const jobs = target ? [{ job_name: 'lab', scrape_interval: '10s', static_configs: [{ targets: [target] }] }] : [];
  writeFileSync(config, JSON.stringify({ scrape_configs: jobs }));
  const [program, ...args] = command(join(folder, 'data'), address, config);
  const child = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: 'ignore' });
  const [ended, url] = [once(child, 'close'), `http://${address}`];
  atEnd(scope, () => (child.kill('SIGKILL'), ended));
  await waitFor(`${name} to start`, () => fetch(`${url}/-/ready`).then(({ ok }) => ok, () => false));
  return { url, pid: Number(child.pid), stop: () => (child.kill('SIGTERM'), ended) };
}

/** @param {string} url @returns {Promise<any[]>} */
async function results(url) {
  const answer = /** @type {any} */ (await (await fetch(`${url}&nocache=1`)).json());
  assert.equal(answer.status, 'success', answer.error);
  return answer.data.result;
}

/** One figure for each bucket. No reading lies on an edge. @param {string} url @param {string} what */
async function overYear(url, what) {
  const step = YEAR_MS / BUCKETS / 1000;
  const range = `start=${START / 1000 + step - 1}&end=${(START + YEAR_MS) / 1000 - 1}&step=${step}`;
  /** @type {{values: [number, string][]}[]} */
  const [series] = await results(`${url}/api/v1/query_range?query=${what}_over_time(reading[${step}s])&${range}`);
  return series?.values.map(([, value]) => Number(value)) ?? [];
}

/** @param {string} url */
const countOf = async (url) => (await overYear(url, 'count')).reduce((sum, count) => sum + count, 0);

/** @param {() => Promise<unknown>} work */
async function medianMs(work) {
  const times = [];
  for (let round = 0; round < 5; round += 1) {
    const began = performance.now();
    await work();
    times.push(performance.now() - began);
  }
  return median(times).toFixed(0);
}

/** Each is started anew on its year, and asked for the minimum, maximum and mean of 1,000 buckets. @param {object} scope */
async function year(scope) {
  const row = table('A year at 10 s', ['Program', 'Bytes a reading', 'Plot, ms', 'Peak RSS, MiB']);
  const size = (/** @type {string} */ folder) => (bytesIn(folder) / YEAR_READINGS).toFixed(2);
  const box = await startBox(scope, { config: { watches: [{ name: 'w' }] } });
  await pushHistory(box, 'w', START, YEAR_READINGS, probe());
  await box.restart();
  row('bothy', size(join(box.stateDir, 'series')), await medianMs(() => plot(box.api, 'w', START, YEAR_READINGS)), mib(box.memoryKiB()));
  for (const database of [PROMETHEUS, VICTORIA_METRICS]) {
    const folder = scratch(scope);
    await database.fill(scope, folder);
    const [bytes, { url, pid, stop }] = [size(join(folder, 'data')), await startDatabase(scope, database, folder)];
    const plotMs = await medianMs(() => Promise.all(['min', 'max', 'avg'].map(async (what) => assert.equal((await overYear(url, what)).length, BUCKETS))));
    row(database.name, bytes, plotMs, mib(peakKiB(pid)));
    assert.equal(await countOf(url), YEAR_READINGS);
    await stop();
  }
}

/** All at once: bothy polls an instrument, and the others scrape the same values from an exporter. @param {object} scope */
async function live(scope) {
  const probes = Array.from({ length: POINTS }, (_, seed) => probe(seed + 1));
  let values = probes.map((next) => next());
  const timer = setInterval(() => (values = probes.map((next) => next())), INTERVAL_MS);
  const exporter = createServer((_, response) => {
    response.writeHead(200, { 'content-type': 'text/plain' }).end(values.map((value, at) => `reading{watch="w${at}"} ${value}\n`).join(''));
  });
  const port = await freePort();
  await once(exporter.listen(port, '127.0.0.1'), 'listening');
  atEnd(scope, () => (clearInterval(timer), exporter.closeAllConnections(), exporter.close()));

  const { tcp } = await startPeer(scope, (/** @type {string} */ query) => `${values[Number(query)]}\n`);
  const points = Object.fromEntries(values.map((_, at) => [`p${at}`, { read: String(at) }]));
  const watches = values.map((_, at) => ({ name: `w${at}`, point: `rig.p${at}`, every: '10s' }));
  const box = await startBox(scope, { config: { instruments: [{ name: 'rig', protocol: 'lines', tcp, points }], watches } });
  const databases = [PROMETHEUS, VICTORIA_METRICS];
  const servers = await Promise.all(databases.map((database) => startDatabase(scope, database, scratch(scope), `127.0.0.1:${port}`)));
  const pids = [box.pid, ...servers.map(({ pid }) => pid)];
  await sleep(WARM_UP_MS);
  const before = pids.map(writtenBytes);
  await sleep(LIVE_MS);
  const row = table(`${POINTS} series at 10 s, for ${LIVE_MS / 1000} s`, ['Program', 'Written, MB a day', 'Peak RSS, MiB']);
  for (const [at, name] of ['bothy', ...databases.map(({ name }) => name)].entries()) {
    row(name, (((writtenBytes(pids[at]) - before[at]) * DAY_MS) / LIVE_MS / 1e6).toFixed(0), mib(peakKiB(pids[at])));
  }
  for (const { url } of servers) assert.equal((await results(`${url}/api/v1/query?query=reading`)).length, POINTS);
  /** @type {{watches: {state: string}[]}} */
  const shown = await box.api.json('/api/watches');
  assert.equal(shown.watches.filter(({ state }) => state === 'ok').length, POINTS);
}

/** `BOTHY_SECONDS` chooses another length for the live part. @param {RegExp} only */
export async function compare(only) {
  for (const [name, part] of Object.entries({ year, live })) if (only.test(name)) await inScope(part);
}
