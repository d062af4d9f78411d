// image/flash, on a loop device of this test's own, which takes root.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMAGES } from './vm.js';

const MIB = 2 ** 20;
const FLASH = join(import.meta.dirname, '../flash');

test('image/flash', async (t) => {
  const folder = mkdtempSync(join(IMAGES, 'flash-'));
  const asRoot = process.getuid() === 0 ? [] : ['sudo'];
  const attempt = (script) => spawnSync('env', [...asRoot, 'sh', '-ec', script, FLASH], { cwd: folder, encoding: 'utf8' });
  function run(script) {
    const { status, stdout, stderr } = attempt(script);
    assert.equal(status, 0, stderr);
    return stdout.trim();
  }
  const disk = () => readFileSync(join(folder, 'disk'));
  function assertRefused(words, cause) {
    const before = disk();
    assert.match(attempt(`"$0" ${words}`).stderr, cause);
    assert.ok(disk().equals(before), 'nothing was written');
  }

  writeFileSync(join(folder, 'card.img'), randomBytes(3 * MIB));
  run('echo 1MiB, | sfdisk -q card.img; xz -0k card.img; sha256sum card.img.xz >card.sha256; truncate -s 8M disk');
  const device = run('losetup --find --show --partscan disk');
  t.after(() => {
    run(`losetup --detach ${device}`);
    rmSync(folder, { recursive: true });
  });

  await t.test('refuses a bad image, or an answer other than yes', () => {
    run('head -c 1M card.img.xz | tee cut.img.xz >other.img.xz; cp card.sha256 other.sha256; cp card.img large.img; truncate -s 9M large.img; : >empty.img');
    assertRefused(`--yes ${device} cut.img.xz`, /is damaged/);
    assertRefused(`--yes ${device} other.img.xz`, /does not match other.sha256/);
    assertRefused(`--yes ${device} large.img`, /too small/);
    for (const file of ['empty.img', 'card.sha256']) assertRefused(`--yes ${device} ${file}`, /not a card's image/);
    assertRefused(`${device} card.img.xz </dev/null`, /nothing was written/);
  });

  await t.test('writes an image, compressed or not', () => {
    for (const file of ['card.img.xz', 'card.img']) {
      assert.match(run(`dd if=/dev/zero of=${device} bs=1M count=8 conv=fsync; echo yes | "$0" ${device} ${file}`), /Written and verified/);
      assert.ok(disk().subarray(0, 3 * MIB).equals(readFileSync(join(folder, 'card.img'))));
    }
  });

  await t.test('refuses a partition, and a disk that is mounted', (t) => {
    run(`partx --update ${device}`);
    assertRefused(`--yes ${device}p1 card.img`, /name the whole card/);
    run(`mke2fs -q ${device}p1; mkdir mounted; mount -o ro ${device}p1 mounted`);
    t.after(() => run('umount mounted'));
    assertRefused(`--yes ${device} card.img`, /is in use, at .*mounted/);
  });
});
