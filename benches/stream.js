// @ts-check
// Both ends of a timed stream. They share this process, and so one clock.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isRunning } from '../tests/support/box.js';
import { DELTA, DELTAS, TURNS } from './cases.js';
import { anonymousKiB, cpuMicros, peakKiB } from './proc.js';

/** @typedef {import('../tests/support/reply.js').Reply} Reply */

/**
 * @typedef {object} Figures
 * @property {number} peakKiB
 * @property {number} anonymousKiB The most that was seen; Linux keeps no peak of it.
 * @property {number} cpuMicros Per delta.
 * @property {number[]} delaysMs From the model's write to the client's read.
 * @property {number} firstDeltaMs From the requests to the first delta of the slowest turn.
 */

/** A turn's prompt is its thread's id, by which the model tells the streams apart. */
export const THREADS = Array.from({ length: TURNS }, (_, index) => `bench-${index}`);

const SAMPLE_MS = 25;

export class Meter {
  /** @type {Map<string, number[]>} */
  #sent = new Map();
  /** @type {number[]} */
  #delays = [];
  #startedAt = performance.now();
  #firstDeltaMs = 0;
  #pid;
  #cpuBefore;
  #anonymousKiB = 0;
  #sampling = setInterval(() => this.#sample(), SAMPLE_MS).unref();

  /** @param {number} pid The server to measure, from now on. */
  constructor(pid) {
    this.#pid = pid;
    this.#cpuBefore = cpuMicros(this.#pid);
  }

  #sample() {
    if (!isRunning(this.#pid)) return clearInterval(this.#sampling);
    this.#anonymousKiB = Math.max(this.#anonymousKiB, anonymousKiB(this.#pid));
  }

  /** @param {string} thread */
  #timesOf(thread) {
    const times = this.#sent.get(thread) ?? [];
    this.#sent.set(thread, times);
    return times;
  }

  /**
   * The model's side.
   * @param {string} thread
   * @returns {AsyncGenerator<string>}
   */
  async *write(thread) {
    const sent = this.#timesOf(thread);
    for (let count = 0; count < DELTAS; count += 1) {
      await sleep(1);
      sent.push(performance.now());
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
    const sent = this.#timesOf(thread);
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
    clearInterval(this.#sampling);
    this.#sample();
    return {
      peakKiB: peakKiB(this.#pid),
      anonymousKiB: this.#anonymousKiB,
      cpuMicros: (cpuMicros(this.#pid) - this.#cpuBefore) / (TURNS * DELTAS),
      delaysMs: this.#delays,
      firstDeltaMs: this.#firstDeltaMs,
    };
  }
}
