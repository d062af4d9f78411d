// Clean-up, bounded waits and seeded chance.

import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Only there so that a hang names itself: far above any real wait, emulated or not. */
const DEADLINE_MS = Number(process.env.BOTHY_DEADLINE_MS ?? 120_000);

const cleanups = new WeakMap();

/** Runs `cleanup` when the test ends, last registered first, even if another one throws. */
export function atEnd(t, cleanup) {
  if (!cleanups.has(t)) {
    cleanups.set(t, []);
    t.after(async () => {
      const errors = [];
      for (const run of cleanups.get(t).reverse()) {
        try {
          await run();
        } catch (error) {
          errors.push(error);
        }
      }
      if (errors.length > 0) throw errors[0];
    });
  }
  cleanups.get(t).push(cleanup);
}

/** For scripts: runs `work` with a stand-in for a test's `t`, then ends what it started. */
export async function inScope(work) {
  let cleanup;
  try {
    return await work({ after: (run) => (cleanup = run) });
  } finally {
    await cleanup?.();
  }
}

/** The promise's value, or an error that says what never came. */
export async function withDeadline(what, promise) {
  let timer;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`gave up waiting for ${what}`)), DEADLINE_MS);
  });
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
  }
}

/** Polls until `probe` gives something truthy, and returns that. */
export async function waitFor(what, probe) {
  const deadline = performance.now() + DEADLINE_MS;
  while (performance.now() < deadline) {
    const found = await probe();
    if (found) return found;
    await sleep(10);
  }
  throw new Error(`gave up waiting for ${what}`);
}

const PORTS = { first: 12_000, count: 20_000, perProcess: 40 };
let portsTried = 0;

/**
 * A loopback port for a server that cannot be given port 0, or must come back on the same one.
 * It is below those that the kernel hands out, so another test's socket does not take it meanwhile.
 */
export async function freePort() {
  for (let tries = 1; ; tries++) {
    const port = PORTS.first + ((process.pid * PORTS.perProcess + portsTried++) % PORTS.count);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if (tries < PORTS.perProcess) continue;
      throw error;
    }
    await once(server.close(), 'close');
    return port;
  }
}

export const freeAddress = async () => `127.0.0.1:${await freePort()}`;

/** Returns `below(n)`, which gives the same integers in 0..n for the same seed. */
export function seededRandom(seed) {
  let state = BigInt(seed);
  return (n) => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 33n) % n;
  };
}
