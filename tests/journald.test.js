// Logging under systemd, to a real journald that runs in namespaces of its own.

import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { atEnd, createBox, sessionId, startModel, waitFor } from './support/index.js';

const SETTINGS = '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\nForwardToWall=no\nRuntimeMaxFileSize=1M\n';

/** Words that run a command with the box's folders in place of /run and /var/log, where journald lives. */
function inside(box, ...flags) {
  const script = 'mount -n --bind "$0/run" /run && mount -n --bind "$0/log" /var/log && mount -n --bind "$0/id" /etc/machine-id && exec "$@"';
  return ['unshare', '--map-root-user', '--mount', ...flags, 'sh', '-c', script, box.folder];
}

async function startJournald(t, box) {
  const files = { 'run/systemd/journald.conf.d/zz-test.conf': SETTINGS, 'log/.keep': '', id: `${'b0'.repeat(16)}\n` };
  box.configure({ files });
  const [program, ...args] = [...inside(box, '--net'), '/lib/systemd/systemd-journald'];
  const journald = spawn(program, args, { env: { PATH: process.env.PATH, SYSTEMD_LOG_TARGET: 'null' }, stdio: ['ignore', 'ignore', 'inherit'] });
  const ended = once(journald, 'close');
  atEnd(t, () => journald.kill('SIGKILL') && ended);
  await waitFor('journald', () => {
    assert.equal(journald.exitCode, null, 'journald did not start; this test needs unprivileged user namespaces, or root');
    return existsSync(box.path('run/log/journal'));
  });
  return () => {
    const { stdout } = spawnSync('journalctl', ['--directory', box.path('run/log/journal'), '--output', 'json'], { encoding: 'utf8' });
    return stdout.split('\n').filter(Boolean).map((line) => JSON.parse(line));
  };
}

test('as a service, bothy logs each line once, with fields that journalctl can match', async (t) => {
  const box = createBox(t, { model: (await startModel(t)).always('ok') });
  box.token = await box.createToken('test');
  const entries = await startJournald(t, box);
  const logged = (message) => waitFor(message, () => entries().find(({ MESSAGE }) => MESSAGE === message));

  // As systemd does for a service: stderr goes to the journal, and JOURNAL_STREAM names it.
  const named = ['sh', '-c', 'export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/self/fd/2); exec "$@"', 'sh'];
  box.launch({ runner: [...inside(box), 'systemd-cat', ...named] });
  box.attach((await waitFor('the address', () => entries().find(({ LISTEN }) => LISTEN))).LISTEN);
  await box.api.say('t', 'hi');

  const { CHANNEL, SESSION, REASON, PRIORITY, SYSLOG_IDENTIFIER } = await logged('A turn ended');
  assert.deepEqual([CHANNEL, SESSION, REASON, PRIORITY, SYSLOG_IDENTIFIER], ['web', sessionId('t'), 'completed', '6', 'bothy']);
  assert.equal(entries().filter(({ MESSAGE }) => MESSAGE.includes('A turn ended')).length, 1);
});

test('started by hand on a machine with journald, bothy logs to stderr', async (t) => {
  const box = createBox(t, { model: (await startModel(t)).always('ok') });
  await startJournald(t, box);
  // A terminal that was itself started by systemd passes this on.
  await box.start({ runner: inside(box), env: { JOURNAL_STREAM: '8:1' } });
  await box.api.say('t', 'hi');
  await box.waitForLog(/A turn ended/);
});
