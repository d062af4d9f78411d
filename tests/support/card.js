// A small file system for a box's state, which a test can fill or make read-only. It needs no root.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, statfsSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { atEnd } from './wait.js';

/** Puts the state directory of a box that has not run yet on a tmpfs of `mib`. */
export async function insertCard(t, box, mib) {
  const mount = box.path('card');
  mkdirSync(mount);
  const script = `mount -n -t tmpfs -o size=${mib}m card "$0" && mkdir -m 700 "$0/state" && echo mounted && exec cat`;
  const holder = spawn('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, mount], { stdio: ['pipe', 'pipe', 'inherit'] });
  atEnd(t, () => holder.kill('SIGKILL'));
  const [said] = await Promise.race([once(holder.stdout, 'data'), once(holder, 'close')]);
  assert.equal(String(said), 'mounted\n', 'this test needs unprivileged user namespaces, or root');

  // The mount is in the holder's namespace, which this path leads into.
  const card = `/proc/${holder.pid}/root${mount}`;
  symlinkSync(join(card, 'state'), box.stateDir);
  const inside = (...words) => execFileSync('nsenter', ['--target', holder.pid, '--user', '--mount', '--preserve-credentials', ...words]);
  let fillers = 0;
  return {
    /** As another program would. */
    fill(leaveBytes = 0) {
      const { bavail, bsize } = statfsSync(card);
      mkdirSync(join(card, 'others'), { recursive: true });
      writeFileSync(join(card, 'others', String(fillers++)), Buffer.alloc(bavail * bsize - leaveBytes));
    },
    free: () => rmSync(join(card, 'others'), { recursive: true }),
    /** Files that are open already stay writable. */
    lock: () => inside('mount', '-n', '--bind', '-o', 'ro', join(mount, 'state'), join(mount, 'state')),
    unlock: () => inside('umount', '-n', '--lazy', join(mount, 'state')),
  };
}
