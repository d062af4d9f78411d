// The steps of a scripted reply. A plain string is one text delta.

import { setTimeout as sleep } from 'node:timers/promises';
import { withDeadline } from './wait.js';

/** One reasoning delta. On the Anthropic wire its block is signed, and checked when it comes back. */
export const reasoning = (text) => ({ kind: 'reasoning', text });

/** A tool call. `input` is a value, or a string to send as the arguments' exact text. */
export const call = (name, input = {}, { id } = {}) => ({ kind: 'call', name, input, id });

/** The token counts to report, in place of 10 and 5. Give it first. */
export const usage = (input, output) => ({ kind: 'usage', input, output });

/** Ends for another reason than the natural one: `length`, `refusal`, or the wire's own word. */
export const stop = (reason) => ({ kind: 'stop', reason });

/** An HTTP error in place of a reply. `error` is a message or the whole error object. */
export const fail = (status, error = 'scripted failure', headers = {}) => ({ kind: 'fail', status, error, headers });

/** An error event inside a 200 stream, which then ends. */
export const streamError = (message, type = 'overloaded_error') => ({ kind: 'streamError', message, type });

/** Drops the connection; with `{clean: true}`, ends the body properly but with no stop reason. */
export const cutOff = ({ clean = false } = {}) => ({ kind: 'cutOff', clean });

/** Exact bytes in one write. A reply made only of these gets no opening or closing events. */
export const raw = (bytes) => ({ kind: 'raw', bytes });

export const delay = (ms) => ({ kind: 'wait', wait: () => sleep(ms, undefined, { ref: false }) });

/** Holds every reply that comes to it until `open()`. `await reached(n)` waits for n of them. */
export function gate() {
  let release;
  const opened = new Promise((resolve) => (release = resolve));
  const watchers = [];
  let arrivals = 0;
  const tell = () => watchers.filter(({ count }) => count <= arrivals).forEach(({ resolve }) => resolve());
  return {
    kind: 'wait',
    open: () => release(),
    wait() {
      arrivals += 1;
      tell();
      return opened;
    },
    reached(count = 1) {
      const reached = new Promise((resolve) => watchers.push({ count, resolve }));
      tell();
      return withDeadline(`${count} at the model's gate`, reached);
    },
  };
}
