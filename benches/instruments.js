// @ts-check
// What it costs to watch 100 points each second, on Modbus TCP, SCPI over TCP and a serial port.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { inScope, startBox } from '../tests/support/index.js';
import { startPeer } from '../tests/support/instruments.js';
import { cpuMicros, peakKiB } from './proc.js';
import { mib, table } from './report.js';

const POINTS = 100;
const WARM_UP_MS = 10_000;
const MEASURED_MS = Number(process.env.BOTHY_SECONDS ?? 120) * 1000;

/** One input register, whichever was asked for. @param {Buffer} request */
const register = (request) => Buffer.from([...request.subarray(0, 5), 5, request[6], 4, 2, 0, request[1]]);

/** @param {object} scope */
async function measure(scope) {
  const peers = [await startPeer(scope, register, { binary: true }), await startPeer(scope, () => '+4.99800000E+00\n'), await startPeer(scope, () => '21.5\r\n')];
  /** @type {{name: string, points: Record<string, object>, [key: string]: unknown}[]} */
  const instruments = [
    { name: 'plc', protocol: 'modbus', tcp: peers[0].tcp, points: {} },
    { name: 'meter', protocol: 'scpi', tcp: peers[1].tcp, points: {} },
    { name: 'rig', protocol: 'lines', serial: (await peers[2].pty()).path, points: {} },
  ];
  const watches = Array.from({ length: POINTS }, (_, at) => {
    const { name, points } = instruments[at % instruments.length];
    points[`p${at}`] = name === 'plc' ? { register: 'input', address: at, type: 'int16', scale: 0.1 } : { read: `P${at}?` };
    return { name: `w${at}`, point: `${name}.p${at}`, every: '1s', alarms: [{ above: 100 }] };
  });
  const box = await startBox(scope, { config: { instruments, watches } });
  await sleep(WARM_UP_MS);
  const counts = () => [cpuMicros(box.pid), peers.reduce((sum, peer) => sum + peer.heard.length, 0)];
  const before = counts();
  await sleep(MEASURED_MS);
  const [micros, polls] = counts().map((count, at) => count - before[at]);
  const peak = mib(peakKiB(box.pid));
  /** @type {{watches: {state: string, value: number | null}[]}} */
  const shown = await box.api.json('/api/watches');
  assert.equal(shown.watches.filter(({ state, value }) => state === 'ok' && value !== null).length, POINTS);
  const row = table(`${POINTS} points at 1 s on three instruments`, ['Polls a second', 'CPU, % of a core', 'CPU a poll, µs', 'Peak RSS, MiB']);
  row(((polls * 1000) / MEASURED_MS).toFixed(1), (micros / MEASURED_MS / 10).toFixed(2), (micros / polls).toFixed(0), peak);
}

/** `BOTHY_SECONDS` chooses another length. */
export const instruments = () => inScope(measure);
