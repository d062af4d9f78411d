// Links with no DHCP server, and Wi-Fi on the kernel's simulated radios.

import assert from 'node:assert/strict';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { test } from 'node:test';
import { atEnd, freePort } from '../../tests/support/index.js';
import { createVm, until } from './vm.js';

test('on a cable straight to a laptop, the box takes a link-local address and announces it', async (t) => {
  const vm = await createVm(t);
  vm.writeCard('bothy.txt', '');
  // The other end of the cable: each datagram is an Ethernet frame.
  const [laptop, frames] = [createSocket('udp4').bind(0, '127.0.0.1'), []];
  atEnd(t, () => laptop.close());
  await once(laptop.on('message', (frame) => frames.push(frame)), 'listening');
  vm.powerOn(`socket,udp=127.0.0.1:${laptop.address().port},localaddr=127.0.0.1:${await freePort()}`);

  const [, address] = await vm.shows(/no DHCP server.*\s+Address: https:\/\/(169\.254\.\d+\.\d+)\s[^]*Setup code: \w{12}/);
  const record = Buffer.from([0, 4, ...address.split('.').map(Number)]);
  await until('an mDNS answer', () => frames.some((frame) => frame.includes('\x05bothy') && frame.includes(record)));
  assert.match(vm.readCard('bothy-status.txt'), /Setup code: \w{12}/);
  assert.doesNotMatch(vm.serial, /Started .*bothy-ssh/);
});

test('Wi-Fi reports a wrong password, and joins with the right one', async (t) => {
  const vm = await createVm(t, { settings: 'wifi_name = Café "lab"\nwifi_password = the right one\nwifi_country = gb\naddress = 192.168.9.2/24\n' });
  await vm.boot();
  assert.match(vm.serial, /Wi-Fi: no Wi-Fi chip was found/);
  await vm.ssh('modprobe mac80211_hwsim radios=2 && udevadm settle');

  const offer = (password) =>
    vm.ssh(`systemctl stop access-point; printf 'network={\\nssid="Café "lab""\\nmode=2\\nfrequency=2412\\nproto=RSN\\npairwise=CCMP\\nkey_mgmt=WPA-PSK\\npsk="${password}"\\n}\\n' >/run/ap.conf &&
      systemd-run --quiet --unit access-point wpa_supplicant -i wlan1 -c /run/ap.conf`);
  await offer('another password');
  await vm.shows(/Wi-Fi: the password is wrong/);
  await offer('the right one');
  await vm.ssh('systemctl restart bothy-wifi');
  await vm.shows(/Wi-Fi: connected \(MAC 02:00:00:00:00:00\)\s+Address: https:\/\/192.168.9.2/);
});
