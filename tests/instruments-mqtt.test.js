// MQTT against mosquitto and its own clients.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { startBox, waitFor } from './support/index.js';
import { recipe, scratch, startProgram, toolsOf } from './support/instruments.js';
import { freePort } from './support/wait.js';

const run = promisify(execFile);
const PASSWORD = 'open sesame';

async function startBroker(t) {
  const [folder, port, tlsPort] = [scratch(t), await freePort(), await freePort()];
  await run('mosquitto_passwd', ['-b', '-c', `${folder}/users`, 'bothy', PASSWORD]);
  const subject = ['-subj', '/CN=broker', '-addext', 'subjectAltName=IP:127.0.0.1', '-addext', 'basicConstraints=CA:FALSE'];
  await run('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', ...subject, '-keyout', `${folder}/key`, '-out', `${folder}/cert`]);
  const lines = [`user ${userInfo().username}`, `password_file ${folder}/users`, 'log_type all', `listener ${port} 127.0.0.1`, `listener ${tlsPort} 127.0.0.1`, `certfile ${folder}/cert`, `keyfile ${folder}/key`];
  writeFileSync(`${folder}/conf`, `${lines.join('\n')}\n`);
  const login = ['-h', '127.0.0.1', '-p', String(port), '-u', 'bothy', '-P', PASSWORD];
  const broker = {
    tcp: `127.0.0.1:${port}`,
    tls: { tcp: `127.0.0.1:${tlsPort}`, ca_file: `${folder}/cert` },
    start: async () => (broker.server = await startProgram(t, ['mosquitto', '-c', `${folder}/conf`], (log) => log.includes(' running'))),
    publish: (topic, message, ...flags) => run('mosquitto_pub', [...login, '-q', '1', '-t', topic, '-m', message, ...flags]),
    subscribed: (topic) => waitFor(`a subscription to ${topic}`, () => broker.server.printed.includes(` 0 ${topic}\n`)),
    /** A heater that reports what it is told. What it has been told is in `printed`. */
    async startHeater() {
      const heater = await startProgram(t, ['mosquitto_sub', ...login, '-t', 'shed/heater/set'], () => true);
      let obeyed = 0;
      const obeying = setInterval(() => {
        const orders = heater.printed.split('\n').slice(0, -1);
        if (orders.length > obeyed) broker.publish('shed/heater', orders[obeyed++], '-r').catch(() => {});
      }, 20).unref();
      t.after(() => clearInterval(obeying));
      await broker.subscribed('shed/heater/set');
      return heater;
    },
  };
  await broker.start();
  return broker;
}

const storePassword = async (box, value) => (await box.api.request('PUT', '/secrets/MQTT_PASSWORD', { json: { value } })).expect(200);

test('a topic is a point only while its message is fresh, and a broker may come and go', async (t) => {
  const broker = await startBroker(t);
  const reading = (celsius) => JSON.stringify({ probe: { celsius } });
  await broker.publish('shed/sensor', reading(4), '-r');
  const config = recipe('shed', { tcp: broker.tcp, timeout: '2s' });
  const box = await startBox(t, { config });
  const shed = toolsOf(box, 'shed');
  const shows = (pattern) => waitFor(`a read that shows ${pattern}`, async () => pattern.test(Object.values(await shed.read('temperature')).join()));
  await shows(/no secret named MQTT_PASSWORD/);
  await storePassword(box, 'not the password');
  await shows(/refused the connection: check `username` and `secret`/);
  await storePassword(box, PASSWORD);
  await shows(/only a retained message, whose age is unknown/);
  for (const [message, shown] of [[reading(21.5), /"value":21.5/], [reading(null), /no value at \/probe\/celsius/], ['x'.repeat(40_000), /too long/], ['offline', /not JSON/], [reading('-7'), /"value":-7/]]) {
    await broker.publish('shed/sensor', message);
    await shows(shown);
  }
  await (await box.api.request('PUT', '/api/config', { body: `${config}description: saved again\n` })).expect(200);
  assert.equal(await shed.value('temperature'), -7);
  assert.equal(broker.server.printed.match(/New client connected .* as bothy-/g).length, 1);

  await broker.server.kill();
  await shows(/cannot connect/);
  assert.match((await shed.set('heater', 1)).error, /^not written/);
  await broker.start();
  await broker.subscribed('shed/sensor');
  await broker.publish('shed/sensor', reading(8));
  assert.equal(await shed.value('temperature'), 8);
  assert.doesNotMatch(broker.server.printed, /Received PUBLISH from bothy-/);

  await (await box.api.request('PUT', '/api/config', { body: config.replace('unit: °C', 'expire_after: 100ms') })).expect(200);
  await shows(/the last message on shed\/sensor is \d+ s old/);
});

test('over TLS, a write is read back, and a timed one is undone after kill -9 with no configuration', async (t) => {
  const broker = await startBroker(t);
  const heater = await broker.startHeater();
  const box = await startBox(t, { config: recipe('shed', broker.tls) });
  await storePassword(box, PASSWORD);
  const shed = toolsOf(box, 'shed');
  await waitFor('a login', async () => !/no secret/.test((await shed.set('heater', 'off')).error ?? ''));
  assert.equal(await shed.value('heater'), 0);

  const stranger = { name: 'a', protocol: 'mqtt', tcp: broker.tls.tcp, tls: true, timeout: '30s', points: { a: { topic: 'a' } } };
  assert.match((await (await box.api.post('/api/instruments/try', stranger)).json()).readings.a.error, /TLS with .* failed/);

  const id = await shed.begin('heater', 1, 600);
  await waitFor('the heater to be on', async () => (await shed.value('heater')) === 1);
  await box.restart({ config: {} });
  assert.deepEqual([heater.printed, (await shed.get(id)).cleanup], ['OFF\nON\nOFF\n', 'done']);
  assert.match(broker.server.printed, /Received PUBLISH from bothy-\w+ \(d0, q1, r0,/);
});
