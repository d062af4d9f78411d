// @ts-check
// Measures $BOTHY_BIN, prints the figures as Markdown, and fails if memory passes a limit.

import { statSync } from 'node:fs';
import { cpus, release } from 'node:os';
import { parseArgs } from 'node:util';
import { BINARY } from '../tests/support/index.js';
import { compare } from './compare.js';
import { folder } from './folder.js';
import { instruments } from './instruments.js';
import { card, lab } from './lab.js';
import { memory } from './memory.js';
import { scale } from './scale.js';
import { shared } from './shared.js';
import { speed } from './speed.js';
import { stop } from './stop.js';
import { wear } from './wear.js';
import { worst } from './worst.js';

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { quick: { type: 'boolean', default: false }, only: { type: 'string', default: '' } },
});
const only = new RegExp(options.only);

/** @type {Record<string, () => Promise<string[] | void>>} */
const PARTS = { memory: () => memory(({ name, quick }) => (options.quick ? quick === true : only.test(name))), worst: () => worst(({ way, text, quick }) => (options.quick ? quick === true : only.test(`${way} ${text}`))), speed: () => speed(only), shared, scale, stop, wear, lab, card, compare: () => compare(only), instruments, folder };
const parts = positionals.length > 0 ? positionals : Object.keys(PARTS);
for (const part of parts) if (!Object.hasOwn(PARTS, part)) throw new Error(`${part} is none of ${Object.keys(PARTS).join(', ')}`);

const machine = `${cpus().length} cores of ${cpus()[0].model}, Linux ${parseFloat(release())}, Node ${process.versions.node}`;
console.log(`## Figures\n\nThe static build, ${(statSync(BINARY).size / 1e6).toFixed(1)} MB, on ${machine}.`);

const excesses = [];
for (const part of parts) excesses.push(...((await PARTS[part]()) ?? []));
if (excesses.length > 0) {
  // Not console.error, which the rig takes over to catch the stock clients' warnings.
  process.stderr.write(`\nToo much memory:\n${excesses.join('\n')}\n`);
  process.exitCode = 1;
}
