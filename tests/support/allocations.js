// A box whose allocations are counted. A static build ignores the preload, and its counts stay at zero.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createBox } from './box.js';

/** Takes the options of `createBox`. `allocations()` is how many it has made, and `heldBytes()` what it has not freed. */
export async function startCounted(t, options) {
  const box = createBox(t, { ...options, files: { allocations: Buffer.alloc(16) } });
  box.token = await box.createToken('test');
  execFileSync('cc', ['-shared', '-fPIC', '-o', box.path('count.so'), join(import.meta.dirname, 'count-allocations.c')]);
  await box.start({ env: { LD_PRELOAD: box.path('count.so'), ALLOCATIONS: box.path('allocations') } });
  const count = (offset) => Number(readFileSync(box.path('allocations')).readBigInt64LE(offset));
  return { box, allocations: () => count(0), heldBytes: () => count(8) };
}
