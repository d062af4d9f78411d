// With no boot: each board's device tree, as the card would hand it to Linux, against the drivers on the card.
// QEMU has few of these devices, and never runs the firmware that picks the tree.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { after, test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { Tree } from './tree.js';
import { IMAGES, PARTS } from './vm.js';

/** What each job takes, by the paths of its nodes. */
const JOBS = {
  boot: /^\/(psci|timer)$|\/(watchdog|rng)@/,
  storage: /\/mmc@\w+$/,
  network: /\/(ethernet|wifi)@/,
  USB: /\/(usb|pcie)@/,
  clock: /\/rpi-firmware\/clocks$/,
  temperature: /^\/thermal-zones\/[^/]+$/,
};
const BUSES = { '1-Wire': /^\/onewire$/, SPI: /\/spi[^/]*\/device@/, I2C: /\/i2c@(7e804000|40074000)$/ };

// Devices that a driver makes or a bus finds, so that no tree has them, by the name that Linux asks for a driver with.
const MADE_BY_DRIVERS = ['platform:bcm2835-wdt', 'platform:raspberrypi-cpufreq', 'platform:cpufreq-dt'];
const XHCI_ON_PCI = 'pci:v00001106d00003483sv00001106sd00003483bc0Csc03i30';
const mdio = (id) => `mdio:${id.toString(2).padStart(32, '0')}`;
const usb = (vendor, product) => `usb:v${vendor}p${product}d0100dcFFdsc00dpFFicFFisc00ipFFin00`;
const [BCM54213PE, LAN8700, LAN88XX] = [0x600d84a2, 0x0007c0c3, 0x0007c132].map(mdio);
/** brcmfmac loads one of these, by the chip's maker. */
const WIFI = ['brcmfmac-wcc', 'brcmfmac-cyw'];
/** Nodes that describe a device which its bus finds. */
const FOUND_AS = {
  'brcm,bcm4329-fmac': 'sdio:c00v02D0dA9A6',
  'pci1de4,1': 'pci:v00001DE4d00000001sv00000000sd00000000bc02sc00i00',
  'usb424,ec00': usb('0424', 'EC00'),
  'usb424,7800': usb('0424', '7800'),
  'usb424,9514': 'usbcore',
  'usb424,2514': 'usbcore',
};

const PI_3 = { chip: 'bcm2835', card: 'mmc@7e202000', devices: [] };
const PI_4 = { chip: 'bcm2835', card: 'mmc@7e340000', devices: [XHCI_ON_PCI, BCM54213PE] };
const PI_5 = { chip: 'rp1', card: 'mmc@fff000', devices: ['platform:xhci-hcd', BCM54213PE] };
const BOARDS = {
  'Pi 3 B': { ...PI_3, file: 'bcm2837-rpi-3-b.dtb', devices: [LAN8700] },
  'Pi 3 B+': { ...PI_3, file: 'bcm2837-rpi-3-b-plus.dtb', devices: [LAN88XX] },
  'Pi 3 A+': { ...PI_3, file: 'bcm2837-rpi-3-a-plus.dtb' },
  'Zero 2 W': { ...PI_3, file: 'bcm2837-rpi-zero-2.dtb' },
  'Pi 4': { ...PI_4, file: 'bcm2711-rpi-4-b.dtb' },
  'Pi 400': { ...PI_4, file: 'bcm2711-rpi-400.dtb' },
  'Pi 5': { ...PI_5, file: 'bcm2712-rpi-5-b.dtb' },
  'Pi 5 D0': { ...PI_5, file: 'bcm2712-rpi-5-b.dtb', byFirmware: ['bcm2712d0.dtbo'] },
  'Pi 5 D0, by its own tree': { ...PI_5, file: 'bcm2712d0-rpi-5-b.dtb', byFirmware: ['bcm2712d0.dtbo'] },
};

const folder = mkdtempSync(join(IMAGES, 'boards-'));
after(() => rmSync(folder, { recursive: true }));
const run = (program, args, options) => execFileSync(program, args, { cwd: folder, encoding: 'utf8', stdio: 'pipe', ...options });
const card = join(IMAGES, 'bothy-1.img');
run('mkdir', ['boot', 'slot']);
run('mcopy', ['-s', '-i', `${card}@@4M`, '::*', 'boot']);
run('debugfs', ['-R', 'rdump /vmlinuz /initrd /overlays /root.erofs slot', `${card}?offset=${128 * 2 ** 20}`]);
run('fsck.erofs', ['--extract=root', 'slot/root.erofs']);

const moduleName = (path) => /([^/]+)\.ko(\.xz)?$/.exec(path)?.[1];
const [VERSION] = readdirSync(join(folder, 'root/usr/lib/modules'));
const KERNEL = gunzipSync(readFileSync(join(folder, 'slot/vmlinuz')));
const IN_ROOT = readdirSync(join(folder, 'root/usr/lib/modules'), { recursive: true }).map(moduleName);
const IN_INITRAMFS = run('cpio', ['--list'], { input: gunzipSync(readFileSync(join(folder, 'slot/initrd'))) })
  .split('\n')
  .map((path) => moduleName(path)?.replace(/^\d+-/, ''));

const answers = new Map();
/** The modules that Debian's whole kernel would load for it: none if it is built in, and null if there is no driver. */
function modulesFor(alias) {
  if (!answers.has(alias)) {
    const { stdout } = spawnSync('modprobe', ['--dirname', PARTS, '--set-version', VERSION, '--config', '/dev/null', '--show-depends', alias], { encoding: 'utf8' });
    answers.set(alias, stdout ? [...stdout.matchAll(/^insmod (\S+)/gm)].map(([, path]) => moduleName(path)) : null);
  }
  return answers.get(alias);
}

function modulesOf(node) {
  const names = node.parent ? node.strings('compatible') : [];
  // The drivers that start first, such as the timer's, have no alias. The kernel holds the name that they match.
  const drivers = names.map((name) => modulesFor(FOUND_AS[name] ?? `of:NxT(null)C${name}`) ?? (KERNEL.includes(`\0${name}\0`) ? [] : null));
  return names.length === 0 ? [] : (drivers.find(Boolean) ?? null);
}

/** What is wrong, if `modules` are all that there is to load. */
function lacks(modules, nodes, devices = []) {
  const needs = [...nodes.map((node) => [node.path, modulesOf(node)]), ...devices.map((alias) => [alias, modulesFor(alias)])];
  const missing = needs.flatMap(([what, needed]) => (needed ?? ['any driver']).filter((name) => !modules.includes(name)).map((name) => `${what} lacks ${name}`));
  return [...new Set([...missing, ...nodes.filter((node) => !node.isEnabled).map((node) => `${node.path} is disabled`)])];
}

function treeOf({ file, byFirmware = [] }, byUBoot = []) {
  const overlays = [...byFirmware.map((name) => `boot/overlays/${name}`), ...byUBoot.map((name) => `slot/overlays/${name}`)];
  if (overlays.length > 0) run('fdtoverlay', ['-i', `boot/${file}`, '-o', 'merged.dtb', ...overlays]);
  return new Tree(join(folder, overlays.length > 0 ? 'merged.dtb' : `boot/${file}`));
}

function lacksOfBoard(modules, board, tree, jobs) {
  const nodes = Object.entries(jobs).flatMap(([job, pattern]) => {
    assert.notDeepEqual(tree.enabled(pattern), [], `the tree has nothing for ${job}`);
    return tree.enabled(pattern);
  });
  return lacks(modules, tree.withSuppliers(nodes), [...MADE_BY_DRIVERS, ...WIFI, ...board.devices]);
}

for (const [name, board] of Object.entries(BOARDS)) {
  test(name, async (t) => {
    const tree = treeOf(board);
    const slot = tree.nodes.find((node) => node.name === board.card);

    await t.test('boot, storage, network, USB, clock and temperature have their drivers', () => {
      assert.deepEqual(lacksOfBoard(IN_ROOT, board, tree, JOBS), []);
    });

    await t.test('the initramfs reaches the card, and can reboot', () => {
      assert.deepEqual(lacks(IN_INITRAMFS, tree.withSuppliers([slot, ...tree.enabled(/\/watchdog@/)]), ['mmc_block', 'platform:bcm2835-wdt']), []);
    });

    await t.test('U-Boot looks for its environment on the card', () => {
      assert.equal((tree.alias('mmc0') ?? tree.enabled(JOBS.storage)[0]).path, slot.path);
    });

    await t.test('with every overlay, the buses on the pins have theirs too', () => {
      const full = treeOf(board, readdirSync(join(folder, 'slot/overlays')).filter((overlay) => overlay.startsWith(`${board.chip}-`)));
      assert.deepEqual(lacksOfBoard(IN_ROOT, board, full, { ...JOBS, ...BUSES }), []);
      assert.deepEqual(lacks(IN_ROOT, full.withSuppliers([full.alias('serial0')]), ['w1-family-0x28', 'i2c-dev']), []);
      assert.match(full.alias('i2c1').path, BUSES.I2C);
      assert.deepEqual(full.enabled(new RegExp(`^${full.alias('serial0').path}/`)), [], 'a child would take the port for itself');
    });
  });
}

test("the D0 overlay makes Debian's tree for that chip", () => {
  const facts = (tree) => tree.nodes.flatMap((node) => [...node.properties].filter(([name]) => name !== 'gpio-line-names').map(([name, value]) => `${node.path} ${name} ${value.toString('hex')}`));
  assert.deepEqual(facts(treeOf(BOARDS['Pi 5 D0'])).sort(), facts(treeOf({ file: 'bcm2712-d-rpi-5-b.dtb' })).sort());
});

test('the check notices a driver that is taken out', () => {
  for (const [name, module, what] of [
    ['Pi 3 B', 'cpufreq-dt', 'platform:cpufreq-dt'],
    ['Pi 4', 'genet', 'ethernet@7d580000'],
    ['Pi 5', 'clk-rp1', 'clocks@40018000'],
    ['Pi 5 D0', 'bcm2711_thermal', 'thermal'],
  ]) {
    const others = IN_ROOT.filter((other) => other !== module);
    assert.deepEqual(lacksOfBoard(others, BOARDS[name], treeOf(BOARDS[name]), JOBS).map((fault) => basename(fault)), [`${what} lacks ${module}`]);
  }
});

test('every chip that the guide names can be named in bothy.txt', () => {
  const guide = readFileSync(join(import.meta.dirname, '../../docs/raspberry-pi.md'), 'utf8');
  const named = [.../^\| Measures \|[^]*?\n\n/m.exec(guide)[0].matchAll(/`(\w+)`/g)].map(([, chip]) => chip);
  const known = readFileSync(join(folder, 'root/usr/share/bothy/sensor-chips'), 'utf8').split('\n');
  assert.ok(named.length > 20);
  assert.deepEqual(named.filter((chip) => !known.includes(chip)), []);
});
