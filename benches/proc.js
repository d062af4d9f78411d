// @ts-check
// What Linux has counted for a process, over all its threads.

import { existsSync, readFileSync, readdirSync, statSync } from 'node:fs';

/** The unit of CPU time in /proc, on every architecture that bothy is built for. */
const TICK_MICROS = 10_000;

/**
 * @param {string} path
 * @param {string} name
 */
function field(path, name) {
  return Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(readFileSync(path, 'utf8'))?.[1]);
}

/** @param {number} pid */
export const peakKiB = (pid) => field(`/proc/${pid}/status`, 'VmHWM');

/** What no file backs: the heap, the stacks and changed data. @param {number} pid */
export const anonymousKiB = (pid) => field(`/proc/${pid}/status`, 'RssAnon');

/**
 * Whole pages that the process made dirty. The file system's own journal is not among them.
 * @param {number} pid
 */
export const writtenBytes = (pid) => field(`/proc/${pid}/io`, 'write_bytes');

/**
 * All that was written to the device that holds `path`, by any process and by the file system itself.
 * @param {string} path
 */
export function deviceBytes(path) {
  const { dev } = statSync(path);
  const stat = `/sys/dev/block/${(dev >> 8) & 0xfff}:${(dev & 0xff) | ((dev >> 12) & 0xfff00)}/stat`;
  return existsSync(stat) ? Number(readFileSync(stat, 'utf8').trim().split(/\s+/)[6]) * 512 : NaN;
}

/**
 * User and system time.
 * @param {number} pid
 */
export function cpuMicros(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.slice(stat.lastIndexOf(')') + 2).split(' ').slice(11, 13);
  return (Number(user) + Number(system)) * TICK_MICROS;
}

/**
 * How often the living threads have gone to sleep: sled's, and all the others.
 * @param {number} pid
 */
export function sleeps(pid) {
  const counts = { sled: 0, own: 0 };
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    const folder = `/proc/${pid}/task/${thread}`;
    const whose = readFileSync(`${folder}/comm`, 'utf8').startsWith('sled') ? 'sled' : 'own';
    counts[whose] += field(`${folder}/status`, 'voluntary_ctxt_switches');
  }
  return counts;
}
