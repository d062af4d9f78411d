// @ts-check
// Prints cross/layout.ld for the unstripped x86-64 and aarch64 binaries that it is given. cross/lay-out runs this.
//
// It looks for few words, or pairs of words, that occur in the names of much code that did not run
// and of none that did. Unlike whole names, those outlast most changes to the code.

import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { CALLGRIND, QEMU, profile } from './profile.js';

/**
 * @typedef {object} Code
 * @property {string} name As mangled.
 * @property {string} readable The same on every architecture.
 * @property {string[]} words
 * @property {number} bytes
 * @property {number} tier Its place in TIERS.
 */

/** From the most used to the least. Whatever no pattern names stays with the first. */
const TIERS = /** @type {const} */ (['main', 'shared', 'tool', 'console', 'lab', 'socket', 'secure', 'appliance', 'owner', 'folder', 'common', 'start', 'labStart', 'jetStream', 'rare']);
/** What several of these run has a tier of its own, so that none of them maps another's for it. */
const SHARERS = [['tool', 'console'], ['lab'], ['socket'], ['secure'], ['folder'], ['start']];
/** A pattern that sets less aside is not worth its line. */
const PATTERN_BYTES_MIN = 120;
/** How far apart in a name the two words of a pattern may be. */
const WORDS_APART_MAX = 12;
/**
 * Tables that are seldom read follow a tier. Each tier is then a mapping of its own, so the kernel
 * maps none of it along with its neighbour.
 * @type {Record<string, string>}
 */
const SPACERS = {
  rare: '  .gcc_except_table : { *(.gcc_except_table*) }\n',
  start: '  .eh_frame_hdr : { *(.eh_frame_hdr) }\n  .eh_frame : { KEEP(*(.eh_frame)) }\n',
  common: '  .rodata.rare : { *(.rodata.*encoding_rs*) *(.rodata.*unicode_normalization*) *(.rodata.*math_core*) }\n',
  secure: '  .rodata.common : { *(.rodata.*dec2flt*) }\n',
};
/** These run only on a CPU, or at a moment, that callgrind does not offer. */
const UNSEEN = /sha2\d+sha256|aes_gcm|fxhash|sled\d+oneshot|6health|5tools8readings|12keep_current|crc32fast|memchr|cpufeatures|std_detect|parking_lot|futex|crossbeam|sys\W*\d*process|[Pp]idfd|decode_error_kind/;
/** The profile has no journald to log to. */
const JOURNALD = /journald/;

/** @param {string} binary @param {string[]} flags */
const symbols = (binary, ...flags) =>
  execFileSync('nm', ['--defined-only', '--print-size', '--no-sort', ...flags, binary], { encoding: 'utf8', maxBuffer: Infinity }).split('\n');

/** @param {string} binary */
function functionsOf(binary) {
  const demangled = symbols(binary, '--demangle');
  return symbols(binary).flatMap((line, index) => {
    const [head, address, size, name] = /^(\w+) (\w+) [tT] (_R.+)/.exec(line) ?? [];
    if (!head) return [];
    const readable = demangled[index].slice(head.length - name.length);
    return [{ address, name, readable, bytes: parseInt(size, 16), words: ` ${readable}`.match(/(?<=[\s<:&(])[A-Za-z_]\w{2,}/g) ?? [] }];
  });
}

/**
 * @param {string} binary
 * @returns {Promise<Code[]>}
 */
async function readCode(binary) {
  const [ran, all] = [await profile(binary, CALLGRIND), functionsOf(binary)];
  /** @type {Record<string, Set<string>>} */
  const addresses = {};
  for (const [use, names] of Object.entries(ran)) {
    const named = new Set(names);
    addresses[use] = new Set(all.filter(({ name }) => named.has(name) || UNSEEN.test(name)).map(({ address }) => address));
  }
  for (const { name, address } of all) if (JOURNALD.test(name)) addresses.appliance.add(address);
  // The start's last steps come after its code is unmapped, and so count with every job.
  for (const address of addresses.start) if (addresses.appliance.has(address) && addresses.lab.has(address)) addresses.main.add(address);
  const isShared = (/** @type {string} */ address) =>
    addresses.bodies.has(address) || SHARERS.filter((uses) => uses.some((use) => addresses[use].has(address))).length > 1;
  const tierOf = (/** @type {string} */ address) =>
    TIERS.findIndex((tier) => (tier === 'shared' ? isShared(address) : (addresses[tier]?.has(address) ?? true)));
  return all.map((code) => ({ ...code, tier: tierOf(code.address) }));
}

/**
 * What runs on aarch64, though on x86-64 it does not, or is inlined. These few small functions stay
 * with the main job, since each would otherwise map 64 KiB of the rarest code.
 * @param {string} binary
 * @param {Code[]} known
 * @returns {Promise<Code[]>}
 */
async function armsOwn(binary, known) {
  const ran = new Set(Object.values(await profile(binary, QEMU)).flat());
  const placed = new Set(known.filter(({ tier }) => TIERS[tier] !== 'rare').map(({ readable }) => readable));
  return functionsOf(binary).filter(({ name, readable }) => ran.has(name) && !placed.has(readable)).map((code) => ({ ...code, tier: 0 }));
}

/**
 * @param {string} name
 * @param {string[]} words
 */
function matches(name, words) {
  let from = 0;
  return words.every((word) => (from = name.indexOf(word, from)) >= 0 && (from += word.length));
}

/**
 * The patterns that could stand for each of `wanted`, with all that they stand for.
 * @param {Code[]} wanted
 */
function candidates(wanted) {
  /** @type {Map<string, Set<Code>>} */
  const found = new Map();
  for (const code of wanted) {
    for (const [index, word] of code.words.entries()) {
      for (const words of [[word], ...code.words.slice(index + 1, index + 1 + WORDS_APART_MAX).map((next) => [word, next])]) {
        if (matches(code.name, words)) found.set(words.join('*'), (found.get(words.join('*')) ?? new Set()).add(code));
      }
    }
  }
  return found;
}

/**
 * Takes a pattern that covers nearly the most of what is left, again and again.
 * @param {Code[]} wanted
 * @param {Code[]} spared
 */
function cover(wanted, spared) {
  const left = new Set(wanted);
  const worth = (/** @type {Set<Code>} */ codes) => [...codes].reduce((sum, code) => sum + (left.has(code) ? code.bytes : 0), 0);
  /** @type {Map<string, Code[]>} */
  const sparedWith = new Map();
  const spares = (/** @type {string[]} */ words) => {
    if (!sparedWith.has(words[0])) sparedWith.set(words[0], spared.filter(({ name }) => name.includes(words[0])));
    return !sparedWith.get(words[0])?.some(({ name }) => matches(name, words));
  };
  let open = [...candidates(wanted)]
    .map(([pattern, codes]) => ({ pattern, words: pattern.split('*'), codes, bytes: worth(codes) }))
    .filter(({ words, bytes }) => bytes >= PATTERN_BYTES_MIN && spares(words));
  const patterns = [];
  while (open.length > 0) {
    // A pattern's worth only falls, so those far behind need no new look yet.
    const bar = Math.max(PATTERN_BYTES_MIN, 0.8 * open.reduce((most, { bytes }) => Math.max(most, bytes), 0));
    for (const one of open.filter(({ bytes }) => bytes >= bar).sort((a, b) => b.bytes - a.bytes)) {
      one.bytes = worth(one.codes);
      if (one.bytes < bar) continue;
      patterns.push(one.pattern);
      for (const code of left) if (matches(code.name, one.words)) left.delete(code);
      one.bytes = 0;
    }
    open = open.filter(({ bytes }) => bytes >= PATTERN_BYTES_MIN);
  }
  return { patterns, left: [...left] };
}

/**
 * @param {string} name
 * @param {string[]} patterns
 */
function section(name, patterns) {
  // `_R` begins Rust's names, and so spares libc. A function's jump tables bear its name, but so may a table that is in use.
  const hasTables = (/** @type {string} */ pattern) => name === 'rare' && !tables.some((table) => matches(table, pattern.split('*')));
  const line = (/** @type {string} */ pattern) => `    *(.text.*_R*${pattern}*${hasTables(pattern) ? ` .rodata._R*${pattern}*` : ''})\n`;
  return `  .text.${name} : {\n${patterns.map(line).join('')}  }\n`;
}

const [binary, armBinary] = process.argv.slice(2).map((path) => resolve(path));
const tables = symbols(binary).flatMap((line) => /^\w+ \w+ [rR] (.+)/.exec(line)?.[1] ?? []);
const code = await readCode(binary);
code.push(...(await armsOwn(armBinary, code)));
let sections = '';
/** @type {Code[]} */
let unplaced = [];
for (let tier = TIERS.length - 1; tier > 0; tier -= 1) {
  const { patterns, left } = cover([...unplaced, ...code.filter((it) => it.tier === tier)], code.filter((it) => it.tier < tier));
  sections += section(TIERS[tier], patterns) + (SPACERS[TIERS[tier]] ?? '');
  unplaced = left;
}

console.log(`/* Written by cross/lay-out. It sets aside the code that the main job does not run; see docs/performance.md. */
SECTIONS {
${sections}} INSERT BEFORE .text;`);
