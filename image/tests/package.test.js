// The Debian package, on a plain Debian 13 with no network. See package/steps.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CLOCK, IMAGES, SPEED } from './vm.js';

test('the package installs, upgrades in place, and leaves the state when purged', (t) => {
  const folder = mkdtempSync(join(IMAGES, 'package-'));
  t.after(() => rmSync(folder, { recursive: true }));
  execFileSync('fakeroot', ['image/tests/package/prepare', folder]);
  const options = 'rw quiet panic=-1 systemd.firstboot=no systemd.run=/root/steps systemd.run_success_action=poweroff systemd.run_failure_action=poweroff';
  const machine = ['-M', 'virt', '-cpu', 'cortex-a53', '-m', '512', '-nographic', '-nic', 'none', '-no-reboot', '-drive', `file=${folder}/disk,format=raw,if=virtio`];
  const boot = ['-kernel', `${folder}/vmlinuz`, '-initrd', `${folder}/initrd`, '-append', `${options} ${SPEED}`];
  assert.match(execFileSync('qemu-system-aarch64', [...CLOCK, ...machine, ...boot], { encoding: 'utf8', timeout: 30 * 60_000 }), /All 3 stages passed/);
});
