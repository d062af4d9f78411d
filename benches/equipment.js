// @ts-check
// A simulated lab: 100 watched points on three instruments, and a probe's history.

import assert from 'node:assert/strict';
import { seededRandom } from '../tests/support/index.js';
import { startPeer } from '../tests/support/instruments.js';

/** @typedef {import('./bothy.js').Box} Box */

export const POINTS = 100;
export const INTERVAL_MS = 10_000;
export const YEAR_READINGS = (365 * 86_400_000) / INTERVAL_MS;
/** The most that one request may push. */
const BATCH = 10_000;

/** One input register, whichever was asked for. @param {Buffer} request */
const register = (request) => Buffer.from([...request.subarray(0, 5), 5, request[6], 4, 2, 0, request[1]]);

/**
 * Modbus TCP, SCPI over TCP and a serial port. The watches, `w0` and on, each have an alarm above 100.
 * @param {object} scope
 * @param {string} [every]
 */
export async function startEquipment(scope, every = '1s') {
  const below = seededRandom(2);
  const peers = [
    await startPeer(scope, register, { binary: true }),
    await startPeer(scope, () => `+4.9${80 + below(20)}00000E+00\n`),
    await startPeer(scope, () => `21.${below(10)}\r\n`),
  ];
  /** @type {{name: string, points: Record<string, object>, [key: string]: unknown}[]} */
  const instruments = [
    { name: 'plc', protocol: 'modbus', tcp: peers[0].tcp, points: {} },
    { name: 'meter', protocol: 'scpi', tcp: peers[1].tcp, points: {} },
    { name: 'rig', protocol: 'lines', serial: (await peers[2].pty()).path, points: {} },
  ];
  const watches = Array.from({ length: POINTS }, (_, at) => {
    const { name, points } = instruments[at % instruments.length];
    points[`p${at}`] = name === 'plc' ? { register: 'input', address: at, type: 'int16', scale: 0.1 } : { read: `P${at}?` };
    return { name: `w${at}`, point: `${name}.p${at}`, every, alarms: [{ above: 100 }] };
  });
  return { instruments, watches, polls: () => peers.reduce((sum, peer) => sum + peer.heard.length, 0) };
}

/** A probe that wanders by up to 0.2 from one reading to the next, in hundredths. */
export function probe(seed = 1) {
  const below = seededRandom(seed);
  let hundredths = -8000;
  return () => (hundredths += below(41) - 20) / 100;
}

/**
 * Pushes `count` readings, 10 s apart.
 * @param {Box} box
 * @param {string} name
 * @param {number} start The time of the first.
 * @param {number} count
 * @param {() => number} next
 */
export async function pushHistory(box, name, start, count, next) {
  for (let first = 0; first < count; first += BATCH) {
    const readings = Array.from({ length: Math.min(BATCH, count - first) }, (_, at) => ({ time: new Date(start + (first + at) * INTERVAL_MS), value: next() }));
    await (await box.api.post(`/api/watches/${name}/readings`, readings)).expect(202);
  }
}

/**
 * Asks for a plot of `count` readings, and checks that it has them all.
 * @param {Box['api']} client
 * @param {string} name
 * @param {number} start
 * @param {number} count
 */
export async function plot(client, name, start, count) {
  const [from, to] = [start, start + count * INTERVAL_MS].map((time) => new Date(time).toISOString());
  /** @type {{buckets: {count: number}[]}} */
  const { buckets } = await client.json(`/api/watches/${name}/readings?from=${from}&to=${to}&buckets=1000`);
  assert.equal(buckets.reduce((sum, bucket) => sum + bucket.count, 0), count);
}
