// A fresh card in a machine with 512 MB, and what its owner then does with it.

import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, sessionId } from '../../tests/support/index.js';
import { toolsOf } from '../../tests/support/instruments.js';
import { IMAGES, PASSWORD, createVm, until } from './vm.js';

const CONFIG = `
expose: {agent: {web: {http_listen: "[::]:80"}}}
harness: {builtins: [shell], shell: {confirm: false}}
commands:
  - {name: devices, description: Test, run: [scripts/devices.py]}
  - {name: key, description: Test, run: [cat, /var/lib/bothy/ca/issuer.pem, /data/bothy/ca/issuer.pem]}
  - {name: switch, description: Test, run: [gpioget, --numeric, door]}
  - {name: libraries, description: Test, run: [sh, -c, "python3 -c 'import pymodbus.client, spidev' && pdftotext -v"]}
  - {name: runaway, description: Test, run: [python3, -c, "x = [b'x' * 2**20 for _ in range(2000)]"]}
  - {name: system, description: Test, run: [env, BOTHY_SYSTEM_SOCKET=/run/bothy-system.sock, /usr/bin/bothy, update]}
`;
const SCRIPT = `\ufeffimport gpiod, serial, smbus
serial.Serial("/dev/ttyUSB0").write(b"hello")
print(gpiod.Chip("/dev/gpiochip0").get_info().num_lines)
`.replaceAll('\n', '\r\n');

/** A simulated GPIO chip with one line, `door`, that is pulled up. */
const DOOR = `modprobe gpio-sim && mkdir /run/config && mount -t configfs none /run/config && cd /run/config/gpio-sim &&
  mkdir -p lab/bank/line0 && echo door >lab/bank/line0/name && echo 1 >lab/live && udevadm settle &&
  echo pull-up >/sys/devices/platform/$(cat lab/dev_name)/$(cat lab/bank/chip_name)/sim_gpio0/pull`;

test('the compressed image is under 250 MiB', (t) => {
  const mib = statSync(join(IMAGES, 'bothy-1.img.xz')).size / 2 ** 20;
  t.diagnostic(`${mib.toFixed(0)} MiB`);
  assert.ok(mib < 250);
});

test('a fresh card boots to a login and five turns', async (t) => {
  const serialPort = ['-device', 'qemu-xhci', '-chardev', 'null,id=balance', '-device', 'usb-serial,chardev=balance,always-plugged=on'];
  const spareDisk = ['-blockdev', 'null-co,node-name=spare,read-zeroes=on', '-device', 'virtio-blk-pci,drive=spare'];
  const devices = [...serialPort, ...spareDisk, '-device', 'i6300esb', '-action', 'watchdog=none'];
  const vm = await createVm(t, { settings: 'Hostname = Pump\r\nnames = pump.example.org\r\ntimezone = Asia/Tokyo\r\nntpp = x\r\nspi = yes\r\nproxy = lab:hunter2@127.0.0.1:3128\r\n', devices });
  const said = await vm.firstBoot(t);
  const pid = () => vm.ssh('systemctl show --value -p MainPID bothy');

  await t.test('the card reports the box, its mistakes, and no secret', async () => {
    assert.match(vm.readCard('bothy-status.txt'), /Open: https:\/\/pump.local\r\n +Cable: connected \(MAC 52:54:00:12:34:56\)\r\n +Address: https:\/\/10.0.2.15\r\n[^]*Root SHA-256/);
    assert.match(vm.readCard('bothy-errors.txt'), /no setting ntpp. Did you mean ntp/);
    assert.ok(!vm.readCard('bothy.txt').includes(PASSWORD));
    assert.equal(await vm.ssh(`grep -c '${PASSWORD}' /run/bothy/disks/boot; date +%Z`), '0\nJST\n');
    const { names } = (await vm.api.json('/api/box')).certificate;
    for (const name of ['pump.local', 'pump.example.org', '10.0.2.15']) assert.ok(names.includes(name), name);
  });

  await t.test('no report blames the network before it is up', () => {
    assert.doesNotMatch(vm.serial, /no network adapter|no cable|no DHCP/);
    assert.match(vm.serial, /bothy.txt: spi is not in use: this machine is not a Raspberry Pi/);
  });

  await t.test('the service has the proxy, and the card has lost its password', async () => {
    assert.match(await vm.ssh(`tr '\\0' '\\n' </proc/${(await pid()).trim()}/environ`), /^HTTPS_PROXY=http:\/\/lab:hunter2@127.0.0.1:3128$/m);
    assert.match(vm.readCard('bothy.txt'), /^proxy = lab@127.0.0.1:3128 +\r$/m);
  });

  await t.test('the root is read-only, the data has grown, logs are in memory, and the watchdog is armed', async () => {
    const facts = await vm.ssh('findmnt -no FSTYPE /; df --output=size -BG /data | tail -1 | xargs; findmnt -no FSTYPE -T /var/log; cat /sys/class/watchdog/watchdog0/timeout');
    assert.equal(facts, 'erofs\n3G\ntmpfs\n14\n');
  });

  await t.test('structured fields reach journald, and the console', async () => {
    const entries = await vm.ssh(`journalctl -o json -u bothy SESSION=${sessionId('first-1')}`);
    assert.equal(JSON.parse(entries.split('\n')[0]).SYSLOG_IDENTIFIER, 'bothy');
    const logs = await (await (await vm.api.get('/api/logs')).expect(200)).text();
    assert.match(logs, /bothy: Answering in a browser .*workers="5"/);
  });

  // This machine has no I2C bus. The Pi 3 has.
  await t.test('a script from Windows reaches serial and GPIO devices, and not the state', async () => {
    await vm.ok(vm.api.request('PUT', '/api/scripts/devices.py', { body: SCRIPT }));
    await vm.ok(vm.api.request('PUT', '/api/config', { body: CONFIG }));
    assert.equal((await vm.runTool('/devices')).output, '8\n');
    await vm.assertKeyIsHidden();
    await vm.ssh(DOOR);
    assert.equal((await vm.runTool('/switch')).output, '1\n');
    assert.match((await vm.runTool('/libraries')).output, /^pdftotext version/);
    const { devices } = await vm.api.json('/api/devices');
    assert.match(devices.find(({ path, usable }) => path === '/dev/ttyUSB0' && usable).stable_path, /by-id\/usb-QEMU/);
  });

  await t.test('an instrument drives a GPIO line, and Stop returns it to its safe value', async () => {
    const made = await vm.ssh(`cd /run/config/gpio-sim && mkdir -p relays/bank && echo 2 >relays/bank/num_lines && echo 1 >relays/live &&
      udevadm settle && cat relays/dev_name relays/bank/chip_name`);
    const [device, chip] = made.split('\n');
    const level = async () => (await vm.ssh(`cat /sys/devices/platform/${device}/${chip}/sim_gpio0/value`)).trim();
    const points = { valve: { line: 0, writable: true, active_low: true, safe: 0 }, float: { line: 1, bias: 'pull_up' } };
    const instruments = JSON.stringify([{ name: 'relays', protocol: 'gpio', chip: `/dev/${chip}`, timeout: '30s', points }]);
    await vm.ok(vm.api.request('PUT', '/api/config', { body: `${CONFIG}instruments: ${instruments}\n` }));
    const relays = toolsOf(vm, 'relays');
    assert.deepEqual([await relays.values(), await level()], [{ valve: 0, float: 1 }, '1']);
    const id = await relays.begin('valve', 1, 600);
    await until('the valve to open', async () => (await level()) === '0');
    assert.deepEqual([(await relays.stop(id)).cleanup, await level()], ['done', '1']);
    await vm.ok(vm.api.request('PUT', '/api/config', { body: CONFIG }));
  });

  await t.test('the shell is confined, and tools cannot use the privileged service', async () => {
    assert.match((await vm.runTool('/shell {"command": "echo fine; cat /var/lib/bothy/ca/issuer.pem"}')).output, /^fine\n.*Permission denied/);
    assert.match((await vm.runTool('/system')).output, /only the bothy service and root/);
  });

  await t.test('a runaway tool is killed, and bothy is not', async () => {
    const before = await pid();
    vm.model.reply(call('runaway')).reply('It ended.');
    assert.equal((await vm.api.say('runaway', 'go')).said, 'It ended.');
    assert.match(await vm.ssh('journalctl -k -g "Killed process"'), /\(python3\)/);
    assert.equal(await pid(), before);
  });

  await t.test("root's commands leave files that the server can read", async () => {
    const token = (await vm.ssh('bothy token create by-root')).trim();
    await (await vm.api.get('sessions', { headers: { authorization: `Bearer ${token}` } })).expect(200);
  });

  await t.test("image/flash, run here, refuses this machine's own disks, mounted or not", async () => {
    const script = readFileSync(join(import.meta.dirname, '../flash'), 'base64');
    const flash = (device) => vm.ssh(`echo ${script} | base64 -d >/run/flash; bash /run/flash --yes ${device} /run/flash`);
    await assert.rejects(flash('/dev/vda'), { stderr: /vda is in use, at / });
    await assert.rejects(flash('/dev/vdb'), { stderr: /vdb is one of this computer's own disks/ });
  });

  await t.test('systemd replaces a server that has stopped answering', async () => {
    const before = await pid();
    await vm.ssh(`kill -STOP ${before}`);
    await until('a new process', async () => (await vm.ssh('systemctl show --value -p NRestarts -p SubState bothy')) === '1\nrunning\n', 10_000);
    assert.match(await vm.ssh('journalctl -u bothy -g Watchdog'), /Watchdog timeout/);
    vm.api.close();
    await vm.assertHolds(said);
  });

  await t.test('the console shuts the box down', async () => {
    await vm.ok(vm.api.post('/api/system/poweroff'));
    await until('the power to go', () => !vm.isOn);
    assert.doesNotMatch(vm.serial, /FAILED/);
  });
});
