// mDNS, and the certificate following the box's addresses, on a link that exists only in this test's namespaces.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { atEnd, createBox, waitFor, withDeadline } from './support/index.js';

/** Namespaces that last as long as the test: `enter` is the words that run a command in them. */
async function hold(t, words, script) {
  const holder = spawn(words[0], [...words.slice(1), 'sh', '-ec', `${script}; echo ready; exec cat`], { stdio: ['pipe', 'pipe', 'inherit'] });
  atEnd(t, () => holder.kill('SIGKILL'));
  await withDeadline('the namespaces', once(holder.stdout, 'data'));
  const enter = ['nsenter', `--target=${holder.pid}`, '--user', '--mount', '--net', '--uts', '--preserve-credentials'];
  const run = async (...command) => (await promisify(execFile)(enter[0], [...enter.slice(1), ...command])).stdout;
  return { pid: holder.pid, enter, run };
}

async function startLink(t) {
  // An empty /run hides any Avahi on this machine.
  const laptop = await hold(
    t,
    ['unshare', '--map-root-user', '--mount', '--net', '--uts'],
    'mount -t tmpfs tmpfs /run; ip link add lan type bridge mcast_snooping 0; ip address add 192.168.77.1/24 dev lan; ip link set lan up; ip route add default dev lan',
  );
  const ask = async (name, type) => JSON.parse(await laptop.run(process.execPath, join(import.meta.dirname, 'mdns/ask.js'), name, type));
  return {
    laptop,
    ask,
    addressesOf: async (name) => [...new Set((await ask(name, 'A')).filter((record) => record.type === 'A' && record.name === name && record.ttl > 0).map(({ data }) => data))].join(),
    /** Whether curl, trusting only the box's root, gets an answer. */
    reaches: (box, host, address) =>
      laptop.run('curl', '-fsS', '-m5', '--noproxy', '*', '--cacert', join(box.stateDir, 'ca/root.crt'), '--connect-to', `::${address}:`, `https://${host}:8443/health`).then(() => true, () => false),
    async plugIn(number, listen = '[::]:8443') {
      const host = await hold(t, [...laptop.enter, 'unshare', '--net', '--uts'], 'hostname Pump; ip link set lo up');
      await laptop.run('sh', '-ec', `ip link add port${number} type veth peer name eth0 netns ${host.pid}; ip link set port${number} master lan up`);
      await host.run('sh', '-ec', `ip address add 192.168.77.${number}/24 dev eth0; ip link set eth0 up`);
      const box = createBox(t, { listen, runner: host.enter });
      box.launch();
      await box.waitForLog(/Listen:/);
      return { box, host };
    },
  };
}

test('mDNS', { concurrency: true }, async (t) => {
  const cases = {
    async 'a box announces its name and service, and follows a new address'(t) {
      const link = await startLink(t);
      const { box, host } = await link.plugIn(10);
      await waitFor('its address', async () => (await link.addressesOf('pump.local')) === '192.168.77.10');
      const service = await waitFor('its service', async () => (await link.ask('_https._tcp.local', 'PTR')).find(({ type }) => type === 'SRV'));
      assert.deepEqual([service.name, service.data.target, service.data.port], ['pump._https._tcp.local', 'pump.local', 8443]);
      assert.ok(await link.reaches(box, 'pump.local', '192.168.77.10'));
      assert.ok(!(await link.reaches(box, 'other.local', '192.168.77.10')));

      await host.run('sh', '-ec', 'ip address del 192.168.77.10/24 dev eth0; ip address add 192.168.77.20/24 dev eth0');
      await waitFor('its new address', async () => (await link.addressesOf('pump.local')) === '192.168.77.20');
      await waitFor('a certificate for it', () => link.reaches(box, '192.168.77.20', '192.168.77.20'));
      assert.doesNotMatch(box.logs, /Another device/);
    },

    async 'a second box of the same name takes another, which its certificate covers'(t) {
      const link = await startLink(t);
      const first = await link.plugIn(10);
      await waitFor('the first', async () => (await link.addressesOf('pump.local')) === '192.168.77.10');
      const second = await link.plugIn(11);
      await second.box.waitForLog(/Another device is pump.local, so this one is pump-2.local/);
      await waitFor('the second', async () => (await link.addressesOf('pump-2.local')) === '192.168.77.11');
      await waitFor('its certificate', () => link.reaches(second.box, 'pump-2.local', '192.168.77.11'));
      assert.equal(await link.addressesOf('pump.local'), '192.168.77.10');
      assert.doesNotMatch(first.box.logs, /Another device/);
    },

    async 'a box on loopback stays silent, and so leaves its name to another'(t) {
      const link = await startLink(t);
      await link.plugIn(10, '127.0.0.1:8443');
      const { box } = await link.plugIn(11, '192.168.77.11:8443');
      assert.equal(await waitFor('an answer', () => link.addressesOf('pump.local')), '192.168.77.11');
      assert.doesNotMatch(box.logs, /Another device/);
    },
  };
  await Promise.all(Object.entries(cases).map(([name, run]) => t.test(name, run)));
});
