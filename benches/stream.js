// @ts-check
// Both ends of a timed stream. They share this process, and so one clock.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { DELTA, DELTAS, TURNS } from './cases.js';

/** @typedef {import('../tests/support/reply.js').Reply} Reply */

/**
 * @typedef {object} Figures
 * @property {number} peakKiB
 * @property {number} cpuMicros Per delta.
 * @property {number[]} delaysMs From the model's write to the client's read, sorted.
 * @property {number} firstDeltaMs From the requests to the first delta of the slowest turn.
 */

/** A turn's prompt is its thread's id, by which the model tells the streams apart. */
export const THREADS = Array.from({ length: TURNS }, (_, index) => `bench-${index}`);

/** The unit of CPU time in /proc, on every architecture that bothy is built for. */
const TICK_MICROS = 10_000;

export class Meter {
  /** @type {Map<string, number[]>} */
  #sent = new Map(THREADS.map((thread) => [thread, []]));
  /** @type {number[]} */
  #delays = [];
  #startedAt = performance.now();
  #firstDeltaMs = 0;
  #pid;
  #cpuBefore;

  /** @param {number} pid The server to measure, from now on. */
  constructor(pid) {
    this.#pid = pid;
    this.#cpuBefore = this.#cpuMicros();
  }

  /**
   * The model's side.
   * @param {string} thread
   * @returns {AsyncGenerator<string>}
   */
  async *write(thread) {
    for (let count = 0; count < DELTAS; count += 1) {
      await sleep(1);
      this.#sent.get(thread)?.push(performance.now());
      yield DELTA;
    }
  }

  /**
   * The client's side. Deltas are counted by their text, since a server may join them.
   * @param {string} thread
   * @param {Reply} reply
   */
  async read(thread, reply) {
    await reply.expect(200);
    const sent = this.#sent.get(thread) ?? [];
    let text = '';
    let count = 0;
    for (let event; (event = await reply.next()); ) {
      const now = performance.now();
      assert.notEqual(event.type, 'error', event.errorText);
      text += (event.type === 'text-delta' ? event.delta : event.delta?.text) ?? '';
      if (count === 0 && text) this.#firstDeltaMs = Math.max(this.#firstDeltaMs, now - this.#startedAt);
      while ((count + 1) * DELTA.length <= text.length) this.#delays.push(now - sent[count++]);
    }
    assert.ok(text === DELTA.repeat(DELTAS), `${thread} got ${count} of ${DELTAS} deltas`);
  }

  /** @returns {Figures} */
  figures() {
    return {
      peakKiB: Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${this.#pid}/status`, 'utf8'))?.[1]),
      cpuMicros: (this.#cpuMicros() - this.#cpuBefore) / (TURNS * DELTAS),
      delaysMs: this.#delays.toSorted((a, b) => a - b),
      firstDeltaMs: this.#firstDeltaMs,
    };
  }

  /** User and system time, of all threads. */
  #cpuMicros() {
    const stat = readFileSync(`/proc/${this.#pid}/stat`, 'utf8');
    const [user, system] = stat.slice(stat.lastIndexOf(')') + 2).split(' ').slice(11, 13);
    return (Number(user) + Number(system)) * TICK_MICROS;
  }
}
