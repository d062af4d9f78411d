// Commands, cleanups, the application and MCP servers reach nothing of bothy's, and all else.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { BINARY } from './support/box.js';
import { createBox, sessionId, waitFor } from './support/index.js';

const IS_ROOT = process.getuid() === 0;
const KEY = 'sk-in-the-environment';
const SECRETS = new RegExp(`PRIVATE KEY|${KEY}|private notes|"format"|"commands"`);

/** Each gives the words to put before the binary. Run by an ordinary user, root is that of a user namespace. */
const USERS = {
  root: () => (IS_ROOT ? [] : ['unshare', '--map-root-user']),
  // With the privileges that the unit gives.
  'an ordinary user': (box) => {
    if (!IS_ROOT) return [];
    execFileSync('chown', ['-R', '4242:4242', box.folder]);
    const capabilities = ['bounding-set', 'inh-caps', 'ambient-caps'].map((set) => `--${set}=-all,+net_bind_service`);
    return ['setpriv', '--reuid=4242', '--regid=4242', '--groups=20', '--no-new-privs', ...capabilities];
  },
};

const script = (name, more) => ({ name, run: ['sh', '-c', 'eval "$1"', 'sh', '{script}'], parameters: { script: { required: true } }, ...more });

async function startAs(t, user, { wrap = () => [], ...options }) {
  const box = createBox(t, { ...options, env: { ANTHROPIC_API_KEY: KEY, PATH: '/usr/bin:/bin:/usr/sbin' } });
  // Another user may not be able to reach the build.
  copyFileSync(BINARY, box.path('bothy'));
  await box.start({ binary: box.path('bothy'), runner: [...wrap(box), ...USERS[user](box)] });
  const run = async (tool, script, thread = 't') => {
    const turn = await box.api.say(thread, `/${tool} ${JSON.stringify({ script: `${script}; exit 0` })}`);
    return JSON.parse(turn.all('tool-output-available')[0]?.output ?? assert.fail(JSON.stringify(turn.events))).output;
  };
  return { box, run, read: (name) => readFileSync(box.path(name), 'utf8') };
}

for (const user of Object.keys(USERS)) {
  describe(`as ${user}`, () => {
    test("a command reaches its own thread's folder and the rest of the system, and nothing of bothy's", async (t) => {
      const { box, run, read } = await startAs(t, user, { config: { commands: [script('sh'), script('free', { confine: false })] } });
      assert.deepEqual((await box.api.json('/api/box')).warnings, []);
      const other = (await run('sh', 'echo private notes >notes; pwd', 'other')).trim();
      const running = await box.api.turn('other', `/sh ${JSON.stringify({ script: 'echo $$ >~/pid; exec sleep 600' })}`);
      const neighbour = await waitFor("the other thread's command", () => existsSync(box.path('pid')) && read('pid').trim());

      for (const path of [
        '../../../ca/issuer.pem',
        `${box.stateDir}/store/accounts`,
        `${box.stateDir}/journal/logs/*/*`,
        `${other}/notes`,
        box.path('agent.yaml'),
        `/proc/${box.pid}/root${box.stateDir}/ca/issuer.pem`,
        `/proc/${box.pid}/environ`,
        `/proc/${neighbour}/cwd/notes`,
      ]) {
        const reading = `grep -acE '${SECRETS.source}' ${path}`;
        assert.match(await run('free', reading), /(^|:)[1-9]\d*\n/, `without confinement, ${path}`);
        assert.match(await run('sh', reading), /^grep: .*(No such file|Permission denied)/, path);
      }
      await box.api.post(`sessions/${sessionId('other')}/stop`);
      await running.finished();
      assert.equal(await run('sh', `cd ${box.stateDir}; umount -l . 2>/dev/null; cd "$PWD"; find . ! -type d`), '');

      const [accounts, yaml] = [read('state/store/accounts'), read('agent.yaml')];
      await run('sh', `echo lost | tee ../../../store/accounts ${other}/notes ~/agent.yaml; rm -f ~/agent.yaml; mkdir ../../../.restore-checked`);
      assert.deepEqual([read('state/store/accounts'), read('agent.yaml'), readFileSync(`${other}/notes`, 'utf8')], [accounts, yaml, 'private notes\n']);
      assert.ok(!existsSync(box.path('state/.restore-checked')));

      assert.equal(await run('sh', 'echo 1 >own; mkdir a; mv own a; ln a/own ./own; echo 2 >~/beside; head -c 3 /dev/zero | wc -c'), '3\n');
      assert.equal((await box.api.say('t', '/read_file {"path":"own"}')).all('tool-output-available').length, 1);
      assert.equal(read('beside'), '2\n');
      assert.equal(await run('sh', 'id -u; id -G | wc -w'), await run('free', 'id -u; id -G | wc -w'));
      assert.match(await run('sh', `curl -sk --noproxy '*' ${box.url}/health`), /ok/);
    });

    test('cleanups, the application and MCP servers are confined too', async (t) => {
      const peek = (name) => `#!/bin/sh\ncat ~/state/ca/issuer.pem >~/${name}.new 2>&1; mv ~/${name}.new ~/${name}.saw; echo '{"name":"app"}'`;
      const names = ['cleanup', 'app', 'server'];
      const config = {
        commands: [{ name: 'valve', run: ['sleep', '600'], timeout: '50ms', cleanup: ['./cleanup'] }],
        application_path: './app',
        mcp_clients: [{ name: 'server', command: './server' }],
      };
      const { box, read } = await startAs(t, user, { config, files: Object.fromEntries(names.map((name) => [name, peek(name)])) });
      await box.api.say('t', '/valve');
      for (const name of names) assert.match(await waitFor(name, () => existsSync(box.path(`${name}.saw`)) && read(`${name}.saw`)), /No such file/);
    });

    test('with the YAML in the state directory, scripts and what programs keep there go on working', async (t) => {
      const { box, run, read } = await startAs(t, user, {
        configFile: 'state/agent.yaml',
        config: { commands: [script('sh', { directory: '.' })] },
        files: { 'state/old.csv': '1\n', 'state/.local/module': 'kept\n', 'state/secrets.key.old': 'private notes' },
      });
      await (await box.api.request('PUT', '/api/scripts/hello.sh', { body: 'echo hello' })).expect(200);
      assert.equal(await run('sh', 'scripts/hello.sh; cat .local/module; echo 2 >>old.csv; echo 3 >new.csv'), 'hello\nkept\n');
      assert.deepEqual([read('state/old.csv'), read('state/home/new.csv')], ['1\n2\n', '3\n']);

      await box.kill();
      mkdirSync(box.path('state/later'));
      renameSync(box.path('state/store'), box.path('moved'));
      symlinkSync(box.path('moved'), box.path('state/store'));
      await box.start();
      assert.equal(await run('sh', 'cat new.csv; LC_ALL=C ls -A . ~/moved | grep -v "^/" | xargs'), '3\n.: .local lab-folder new.csv old.csv scripts threads\n');
    });
  });
}

test('a second mount of the state directory is hidden too', async (t) => {
  const mounted = 'mkdir -p "data/the box" state && mount --bind "data/the box" state && exec "$@"';
  const wrap = () => ['unshare', '--map-root-user', '--mount', 'sh', '-c', mounted, 'sh'];
  const box = createBox(t, { config: { commands: [script('sh'), script('free', { confine: false })] }, runner: wrap() });
  box.launch();
  const [, address] = await box.waitForLog(/Listen: https:\/\/([\d.:]+)\D/);
  box.stateDir = box.path('data/the box');
  box.attach(address);
  box.token = await box.createToken('test');
  const listed = async (tool) => JSON.stringify((await box.api.say('t', `/${tool} {"script":"ls -R ~/data"}`)).events);
  assert.match(await listed('free'), /issuer\.pem/);
  assert.doesNotMatch(await listed('sh'), /issuer\.pem/);
});

test('a cleanup that a crash left owed is confined, even if the YAML no longer loads', async (t) => {
  const valve = { name: 'valve', directory: '.', run: ['sh', '-c', 'touch open; exec sleep 600'], cleanup: ['sh', '-c', 'ls state >saw'] };
  const { box, read } = await startAs(t, 'an ordinary user', { config: { commands: [valve] } });
  await box.api.turn('t', '/valve');
  await waitFor('the valve', () => existsSync(box.path('open')));
  await box.kill();
  box.launch({ config: 'commands: [' });
  assert.equal((await box.exited()).code, 1);
  assert.equal(read('saw'), 'lab-folder\nthreads\n');
});

test('a cleanup runs even if it cannot be confined, and a command does not', async (t) => {
  const valve = { name: 'valve', directory: '.', run: ['sh', '-c', 'touch open; exec sleep 600'], cleanup: ['rm', 'open'] };
  const { box } = await startAs(t, 'root', { config: { commands: [valve] } });
  const turn = await box.api.turn('t', '/valve');
  await waitFor('the valve', () => existsSync(box.path('open')));
  renameSync(box.path('state/home'), box.path('gone'));
  await box.api.post(`sessions/${sessionId('t')}/stop`);
  await turn.finished();
  assert.ok(!existsSync(box.path('open')));

  assert.equal((await box.api.say('t', '/valve')).all('tool-output-error').length, 1);
});

test('where no namespace can be made, commands run and the Box page says what they can read', async (t) => {
  const limited = 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec "$@"';
  const wrap = () => ['unshare', '--map-root-user', 'sh', '-c', limited, 'sh'];
  const { box, run } = await startAs(t, 'root', { wrap, config: { commands: [script('sh')] } });
  assert.equal(await run('sh', 'echo ran'), 'ran\n');
  assert.match((await box.api.json('/api/box')).warnings.join(), /Commands are not confined, and can read the box's keys/);
});
