// For a test file that needs addresses or names which are not this machine's.

import { spawnSync } from 'node:child_process';

/**
 * Runs the calling file again in a network of its own, which has only loopback and what the shell
 * `script` adds. Call it before the first test. An empty /run hides this machine's resolvers.
 */
export function isolate(script) {
  if (process.env.BOTHY_ISOLATED) return;
  const prepare = `mount -t tmpfs tmpfs /run; ip link set lo up; ${script}; exec "$@"`;
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const env = { ...process.env, BOTHY_ISOLATED: '1' };
  const { status } = spawnSync('unshare', ['--map-root-user', '--mount', '--net', 'sh', '-ec', prepare, 'sh', ...again], { stdio: 'inherit', env });
  process.exit(status ?? 1);
}
