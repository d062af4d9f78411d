// bothy.txt, as people save it, and image/flash's refusals. image/test boots the whole image.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { BINARY, createBox } from './support/index.js';

const PROJECT = join(import.meta.dirname, '..');
const TEMPLATE = readFileSync(join(PROJECT, 'image/boot/bothy.txt'), 'utf8');
const KEY = `ssh-ed25519 ${Buffer.from(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`).toString('base64')}`;
const filled = (values) => Object.entries(values).reduce((text, [key, value]) => text.replace(`\n${key} =`, () => `\n${key} = ${value}`), TEMPLATE);

/** `boot(files)` puts files on the card and boots; what it returns reads the card and the system. */
function createCard(t) {
  const box = createBox(t);
  mkdirSync(box.path('card'));
  mkdirSync(box.path('root/usr/share/bothy'), { recursive: true });
  writeFileSync(box.path('root/usr/share/bothy/sensor-chips'), 'ads1115\nbme280\nsht3x\n');
  const read = (...path) => (existsSync(box.path(...path)) ? readFileSync(box.path(...path), 'utf8') : null);
  function boot(files = {}, { processor = 'bcm2711', options = 'bothy.overlays=' } = {}) {
    for (const [path, name, content] of [['root/proc', 'cmdline', `${options} quiet\n`], ['root/sys/firmware/devicetree/base', 'compatible', `a,board\0brcm,${processor}\0`]]) {
      mkdirSync(box.path(path), { recursive: true });
      writeFileSync(box.path(path, name), content);
    }
    for (const [name, content] of Object.entries(files)) writeFileSync(box.path('card', name), content);
    rmSync(box.path('root/run'), { recursive: true, force: true });
    const env = { PATH: process.env.PATH, PYTHONPATH: `${PROJECT}/systemd:${PROJECT}/image`, STATE_DIRECTORY: box.stateDir };
    const printed = execFileSync('python3', ['-B', join(PROJECT, 'tests/systemd/first_boot.py'), box.path('card'), box.path('root'), BINARY], { env });
    const settings = JSON.parse(read('root/data/system/settings.json') ?? '{}');
    return { ...JSON.parse(printed), settings, errors: read('card/bothy-errors.txt'), card: (name) => read('card', name), run: (path) => read('root/run', path) };
  }
  return { box, boot };
}

test('the template alone sets nothing, and leaves SSH off', (t) => {
  const { settings, errors, run, card } = createCard(t).boot({ 'bothy.txt': TEMPLATE });
  assert.deepEqual([settings, errors, run('bothy/ssh/authorized_keys'), card('bothy.txt')], [{}, null, null, TEMPLATE]);
});

test('every setting reads the same however it was saved, and secrets are wiped', (t) => {
  const clean = filled({
    hostname: 'pump',
    names: 'pump.lan, pump.example.org',
    wifi_name: 'IEEE',
    wifi_password: 'password',
    wifi_country: 'GB',
    address: '192.168.1.50/24',
    gateway: '192.168.1.1',
    ntp: 'time.lan',
    timezone: 'Europe/London',
    proxy: 'http://me:p@ss:w0rd@proxy.lan:3128',
    no_proxy: 'example.edu, 129.67.0.0/16',
    one_wire: 'yes',
    serial_pins: 'device',
    sensor: 'bme280 0x76\nsensor = sht3x 0x44',
    ssh_key: `${KEY} a comment`,
  });
  const variants = {
    clean,
    Notepad: `\ufeff${clean.replaceAll('\n', '\r\n')}`,
    'no comments, and a mark before the first key': `\ufeff${clean.replace(/^(#.*)?\n/gm, '').trimEnd()}`,
    'CR alone': clean.replaceAll('\n', '\r'),
    TextEdit: clean.replace(/^\w/gm, (first) => first.toUpperCase()).replace('IEEE', '“IEEE”').replace('= password', '=\u00a0‘password’ '),
    loose: clean.replace('hostname = pump', '\tHost Name: Pump.local ').replace('= GB', '=uk').replace('Europe/London\n\n', 'europe/london\n').replace('/24\ngateway', '/255.255.255.0\ngateway'),
    'loose about the pins and the proxy': clean.replace('one_wire = yes', '1-Wire: On').replace('sht3x 0x44', 'SHT31 at 0X44').replace('http://me:p@ss', 'me:p%40ss').replace('lan:3128', 'LAN:3128/').replace('example.edu, 129', '*.example.edu; 129'),
  };
  for (const [name, text] of Object.entries(variants)) {
    const { box, boot } = createCard(t);
    // The second boot finds the password gone.
    for (const { settings, errors, run, card } of [boot({ 'bothy.txt': text }), boot()]) {
      assert.deepEqual([errors, settings.hostname], [null, 'pump'], name);
      // The test vector of IEEE 802.11i.
      const psk = 'f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e';
      assert.equal(run('bothy/wifi/wpa_supplicant.conf'), `country=GB\nnetwork={\nssid=49454545\nscan_ssid=1\npsk=${psk}\n}\n`, name);
      assert.match(run('systemd/network/wifi.network.d/bothy.conf'), /DHCP=no\n.*\nAddress=192.168.1.50\/24\nGateway=192.168.1.1\nDNS=192.168.1.1\n/);
      const proxy = 'http://me:p%40ss%3Aw0rd@proxy.lan:3128';
      assert.equal(run('bothy/environment'), `BOTHY_NAMES=pump.lan,pump.example.org\nHTTPS_PROXY=${proxy}\nHTTP_PROXY=${proxy}\nNO_PROXY=localhost,127.0.0.1,::1,example.edu,129.67.0.0/16\n`, name);
      assert.doesNotMatch(card('bothy.txt'), /w0rd/, name);
      assert.equal(run('bothy/sensors'), 'bme280 0x76\nsht3x 0x44\n', name);
      assert.match(card('overlays.txt'), /\noverlays=bcm2835-one-wire bcm2835-serial\r\noverlay_options=console=tty1\r\n$/, name);
      assert.equal(run('systemd/timesyncd.conf.d/ntp.conf'), '[Time]\nNTP=time.lan\n');
      assert.equal(run('bothy/ssh/authorized_keys'), `${KEY}\n`);
      assert.equal(readlinkSync(box.path('root/run/bothy/localtime')), '/usr/share/zoneinfo/Europe/London');
      assert.match(card('bothy.txt'), /^wifi_password = +\r?$/im, name);
      assert.equal(Buffer.byteLength(card('bothy.txt')), Buffer.byteLength(text), 'written over in place');
    }
  }
});

test('a mistake is reported by its line, quotes no secret, and leaves the earlier value', (t) => {
  const { boot } = createCard(t);
  boot({ 'bothy.txt': 'hostname = pump\nwifi_name = lab\nwifi_password = long enough' });
  const lines = ['hostname = my pump', 'pasword = hunter2hunter2', 'hunter2', 'timezone = Europe/Lundon', 'address = 10.0.0.5', `ssh_key = ${KEY.slice(0, -8)}`, 'wifi_name = guest', 'wifi_password = hunter2', 'password = hunter2', 'ntp = a', 'ntp = b', 'keep_logs = Yes', 'setup_code = hunter2\u00a0hunter2'];
  const { settings, errors } = boot({ 'bothy.txt': lines.join('\n') });
  for (const cause of [/1: hostname must be one word/, /2: .*Did you mean password/, /3: .*name = value/, /4: .*Europe\/London/, /5: .*\/24/, /6: ssh_key/, /8: .*8 to 63/, /9: password was refused/, /11: ntp is already on line 10/, /13: setup_code .*no-break space/]) {
    assert.match(errors, cause);
  }
  assert.doesNotMatch(errors, /hunter2/);
  assert.deepEqual(settings, { format: 1, hostname: 'pump', keep_logs: 'yes' });

  for (const [content, cause] of [[Buffer.from('\ufeffhostname = x', 'utf16le'), /UTF-8/], ['{\\rtf1 hostname = x}', /Make Plain Text/]]) {
    const unread = boot({ 'bothy.txt': content });
    assert.match(unread.errors, cause);
    assert.deepEqual(unread.settings, settings);
  }
  assert.equal(boot({ 'bothy.txt': '' }).errors, null);
});

test('a bad sensor line costs only itself', (t) => {
  const lines = ['bme280 0x76', 'bme280 77', 'bme820 0x77', 'sht3x 0x76', 'ads1115 0x90', 'DS18B20 0x28', 'ads1115 0x48'];
  const { errors, run } = createCard(t).boot({ 'bothy.txt': lines.map((line) => `sensor = ${line}\n`).join('') });
  for (const cause of [/2: .*with 0x/, /3: .*no I2C driver \(the nearest is bme280/, /4: .*0x76, which an earlier/, /5: .*7-bit/, /6: .*one_wire = yes/]) assert.match(errors, cause);
  assert.equal(run('bothy/sensors'), 'bme280 0x76\nads1115 0x48\n');
});

test('a change of buses takes one restart, and what is not in use is reported', (t) => {
  const { boot } = createCard(t);
  const outcome = ({ restarts, faults, card }) => [restarts, faults.join(), /^overlays=(.*?)\r/m.exec(card('overlays.txt'))?.[1]];
  const [settings, pi5] = [{ 'bothy.txt': 'spi = yes\nsensor = bme280 0x76' }, { processor: 'bcm2712' }];

  assert.match(boot(settings, { options: '' }).faults.join(), /^spi is not in use: it needs a card written with this version[^,]*, [^,]*$/);
  assert.deepEqual(outcome(boot({}, { processor: 'other' })), [false, 'spi is not in use: this machine is not a Raspberry Pi.,sensor is not in use: this machine is not a Raspberry Pi.', undefined]);
  assert.equal(boot().restarts, true);
  assert.deepEqual(outcome(boot({}, { options: 'bothy.overlays=bcm2835-spi,' })), [false, '', 'bcm2835-spi']);
  // The card moves to a Pi 5, where the overlays then fail: it must not restart for ever.
  assert.equal(boot({}, pi5).restarts, true);
  assert.deepEqual(outcome(boot({}, pi5)), [false, ['spi', 'sensor'].map((key) => `${key} is not in use: its overlay could not be applied at this boot.`).join(), 'rp1-i2c rp1-spi']);
  // A shorter note is padded to the old one's length.
  assert.deepEqual([boot({ 'bothy.txt': 'i2c = yes' }, pi5).restarts, boot({}, pi5).restarts], [true, false]);
  assert.deepEqual([outcome(boot({ 'bothy.txt': 'i2c = no' }, pi5)), boot({}, pi5).restarts], [[true, '', undefined], false]);
});

test("a proxy's password goes to no other proxy, and into no message", (t) => {
  const { boot } = createCard(t);
  const proxy = (line) => /^HTTPS_PROXY=(.*)/m.exec(boot({ 'bothy.txt': `proxy = ${line}` }).run('bothy/environment'))?.[1];
  assert.equal(proxy('“CAMPUS\\zoë:hunter2 $`@[fd00::1]:80”'), 'http://CAMPUS%5Czo%C3%AB:hunter2%20%24%60@[fd00::1]:80');
  assert.equal(proxy('me:hunter2@a.lan:3128'), 'http://me:hunter2@a.lan:3128');
  for (const [line, cause] of [['me:hunter2@b.lan', /host and a port/], ['me:hunter2@b.lan:99999', /host and a port/], ['socks5://me:hunter2@b.lan:1080', /http:/], ['http://b.lan/proxy.pac', /not a script/]]) {
    const { errors, run } = boot({ 'bothy.txt': `proxy = ${line}` });
    assert.match(errors, cause);
    assert.doesNotMatch(errors, /hunter2/);
    assert.match(run('bothy/environment'), /me:hunter2@a.lan/);
  }
  assert.deepEqual([proxy('me@b.lan:3128'), proxy('me@a.lan:3128'), proxy('')], ['http://me@b.lan:3128', 'http://me@a.lan:3128', undefined]);
});

test('the file chooses the setup code, then sets and resets the password', async (t) => {
  const { box, boot } = createCard(t);
  assert.doesNotMatch(boot({ 'bothy.txt': filled({ setup_code: 'open-sesame' }) }).card('bothy.txt'), /sesame/);
  await box.start();
  assert.equal(box.setupCode, 'open-sesame');
  for (const password of ['größe #1 = $HOME', 'the second one']) {
    assert.equal(boot({ 'bothy.txt': filled({ password }) }).card('bothy.txt').replace(/ +$/gm, ''), TEMPLATE);
    await (await box.api.post('/login', { password })).expect(200);
  }
});

test('a whole wpa_supplicant.conf is taken off the card and kept', (t) => {
  const { boot } = createCard(t);
  const text = 'network={\n ssid="campus"\n key_mgmt=WPA-EAP\n password="secret"\n}\n';
  assert.match(boot({ 'wpa_supplicant.conf': text.replace('"campus"', '“campus”') }).errors, /curly quotes/);
  for (const { card, run, errors } of [boot({ 'wpa_supplicant.conf': `\ufeff${text.replaceAll('\n', '\r\n')}` }), boot({ 'bothy.txt': TEMPLATE })]) {
    assert.deepEqual([errors, card('wpa_supplicant.conf'), run('bothy/wifi/wpa_supplicant.conf')], [null, null, `${text}\n`]);
  }
});

test('image/flash writes to nothing but a whole disk', (t) => {
  const box = createBox(t, { files: { file: 'intact', 'card.img': 'image' } });
  const { status, stderr } = spawnSync(join(PROJECT, 'image/flash'), ['--yes', box.path('file'), box.path('card.img')], { encoding: 'utf8' });
  assert.deepEqual([status, readFileSync(box.path('file'), 'utf8')], [1, 'intact']);
  assert.match(stderr, /is not a disk/);
});

test('the report tells a restart that was asked for from a failure', () => {
  const script = `import sys
from bothy_image import report
report.os.path.ismount = lambda path: True
report.output = lambda program, *words: sys.argv[1] if program == "systemctl" else "bothy: the YAML is wrong"
print(*report.service_rows()[0], sep=": ")`;
  const env = { PATH: process.env.PATH, PYTHONPATH: `${PROJECT}/systemd:${PROJECT}/image` };
  const row = (state, result) => execFileSync('python3', ['-Bc', script, `ActiveState=${state}\nResult=${result}`], { env, encoding: 'utf8' });
  for (const state of ['deactivating', 'activating']) assert.equal(row(state, 'success'), 'Note: bothy is restarting\n');
  assert.equal(row('activating', 'exit-code'), 'Problem: bothy is not running: the YAML is wrong\n');
  assert.match(row('inactive', 'success'), /^Problem: bothy is not running/);
});
