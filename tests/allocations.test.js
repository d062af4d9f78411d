// Counts what the real binary allocates while it streams.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startCounted } from './support/allocations.js';
import { PROTOCOLS, PROVIDERS, gate, startModel } from './support/index.js';

const DELTAS = 100;
/** rustls makes a buffer for each record that it encrypts, and a list for a chunk that comes in slices. */
const BY_RUSTLS = { h2: 1, 'http/1.1': 2 };

for (const provider of PROVIDERS) {
  test(`a delta allocates only what rustls needs (${provider})`, async (t) => {
    const model = await startModel(t, { provider });
    const { box, allocations } = await startCounted(t, { model });

    for (const protocol of PROTOCOLS) {
      // One delta at a time, or several would share a record.
      const gates = Array.from({ length: DELTAS }, gate);
      model.reply(...gates.flatMap((next) => [next, 'a "word", é\n']));
      const turn = await box.client({ protocol }).turn(protocol, 'go');
      const counts = [];
      for (const next of gates) {
        const before = allocations();
        next.open();
        await turn.until('text-delta');
        counts.push(allocations() - before);
      }
      await turn.finished();
      // The median passes over the first delta, and the writes to the log at every 4 KiB or 250 ms.
      assert.equal(counts.toSorted((a, b) => a - b)[DELTAS / 2], BY_RUSTLS[protocol], `${protocol}: ${counts}`);
    }
  });
}
