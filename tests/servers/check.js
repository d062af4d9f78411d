// Run by tests/real-servers.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { atEnd, createBox, freePort, waitFor } from '../support/index.js';
import { startLab } from '../support/lab.js';

const watches = [{ name: 'freezer', label: 'Gefrierschrank Süd', unit: '°C', alarms: [{ above: -70 }] }];
const fetched = (url) => fetch(url).then((response) => response.ok && response.text(), () => false);

function start(t, program, ...args) {
  const server = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: ['ignore', 'pipe', 'ignore'] });
  const closed = once(server, 'close');
  atEnd(t, () => (server.kill('SIGKILL'), closed));
  return server;
}

async function startNtfy(t, port) {
  const url = `http://127.0.0.1:${port}`;
  start(t, 'ntfy', 'serve', '--listen-http', `127.0.0.1:${port}`, '--visitor-request-limit-exempt-hosts', '127.0.0.1');
  await waitFor('ntfy', () => fetched(`${url}/v1/health`));
  return async (topic) => (await fetched(`${url}/${topic}/json?poll=1`)).split('\n').filter(Boolean).map(JSON.parse);
}

describe('real servers', { concurrency: true }, () => {
  test('ntfy: after an outage the alarm and its end arrive in order, and the button acknowledges', async (t) => {
    const port = await freePort();
    const lab = await startLab(t, { config: { watches, notify: [{ name: 'phone', ntfy: `http://127.0.0.1:${port}/lab` }] } });
    await lab.push('freezer', -60, -80);
    await lab.until('alarms', ({ text }) => /channel phone cannot deliver/.test(text));
    await lab.box.restart();
    const messages = await startNtfy(t, port);
    await lab.until('notify', ({ waiting }) => !waiting);
    const [raised, cleared, ...rest] = await messages('lab');
    assert.deepEqual([raised.title, raised.priority, cleared.title, rest], ['Alarm: Gefrierschrank Süd (bothy)', 5, 'All clear: Gefrierschrank Süd (bothy)', []]);
    assert.match(raised.message, /went above -70 °C/);
    const [{ url, body }] = raised.actions;
    assert.ok((await fetch(url, { method: 'POST', body })).ok);
    await waitFor('the acknowledgement', async () => (await lab.list('alarms')).every(({ watch }) => !watch));
  });

  test('ntfy: the heartbeat is silent while the box lives, and tells of its death once', async (t) => {
    const port = await freePort();
    const messages = await startNtfy(t, port);
    const notify = [{ name: 'phone', ntfy: `http://127.0.0.1:${port}/lab` }];
    const lab = await startLab(t, { config: { notify, heartbeat: { notify: 'phone', every: '2s' } } });
    await waitFor('three times the delay', async () => (await lab.box.api.json('/api/box')).bothy_uptime_seconds >= 30);
    assert.deepEqual(await messages('lab'), []);
    await lab.box.kill();
    await waitFor('the notice', async () => (await messages('lab')).length);
    assert.deepEqual((await messages('lab')).map(({ title }) => title), ['Silent: bothy']);
  });

  for (const [scheme, mode] of [['smtp', 'starttls'], ['smtps', 'wrapped']]) {
    test(`SMTP, ${mode}: the certificate and the password are checked, and the mail arrives`, async (t) => {
      const [keys, port, mails] = [createBox(t), await freePort(), []];
      const [certificate, key] = [keys.path('mail.crt'), keys.path('mail.key')];
      const extensions = ['subjectAltName=IP:127.0.0.1', 'basicConstraints=CA:FALSE'].flatMap((it) => ['-addext', it]);
      execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=mail', '-keyout', key, '-out', certificate, ...extensions], { stdio: 'ignore' });
      const server = start(t, 'python3', join(import.meta.dirname, 'mail.py'), String(port), certificate, key, mode);
      createInterface({ input: server.stdout }).on('line', (line) => mails.push(JSON.parse(line)));
      await waitFor('the mail server', () => mails.shift());
      const { box, ...lab } = await startLab(t, { config: { watches } });
      const channel = { smtp: `${scheme}://127.0.0.1:${port}`, from: 'box@example.org', to: 'lab@example.org', secret: 'MAIL' };
      const setPassword = (value) => box.api.request('PUT', '/secrets/MAIL', { json: { value } });
      await setPassword('wrong password');
      await lab.define('notify/mail', channel);
      await (await box.api.post('/api/notify/mail/test')).expect(424, /certificate/);
      await lab.define('notify/mail', { ...channel, ca_file: certificate });
      await (await box.api.post('/api/notify/mail/test')).expect(424, /535/);
      await lab.push('freezer', -60, -80);
      await setPassword('mail password');
      await waitFor('both mails', () => mails.length === 2);
      assert.deepEqual(mails.map(({ to, subject }) => [...to, subject]), ['Alarm', 'All clear'].map((it) => ['lab@example.org', `${it}: Gefrierschrank Süd (bothy)`]));
      assert.match(mails[0].text, /it read -60 °C/);
    });
  }

  test('Prometheus scrapes a reading and its alarm', async (t) => {
    const [{ box, ...lab }, port] = [await startLab(t, { config: { watches } }), await freePort()];
    await lab.push('freezer', -60.25);
    const scrape = { job_name: 'box', scheme: 'https', scrape_interval: '2s', authorization: { credentials: await box.createToken('prometheus', '--role', 'viewer') }, tls_config: { ca_file: box.path('state/ca/root.crt') }, static_configs: [{ targets: [box.address] }] };
    writeFileSync(box.path('prometheus.yml'), JSON.stringify({ scrape_configs: [scrape] }));
    start(t, 'prometheus', `--config.file=${box.path('prometheus.yml')}`, `--storage.tsdb.path=${box.path('tsdb')}`, `--web.listen-address=127.0.0.1:${port}`);
    const query = (name) => waitFor(name, async () => JSON.parse(await fetched(`http://127.0.0.1:${port}/api/v1/query?query=${name}{watch="freezer"}`)).data?.result[0]?.value[1]);
    assert.deepEqual([await query('bothy_reading'), await query('bothy_watch_alarm')], ['-60.25', '1']);
  });
});
