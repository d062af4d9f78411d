// An alarm's action depends on a server that goes away. The box's timers are moved on, a round at a time.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, waitFor } from './support/index.js';
import { startHook, startLab } from './support/lab.js';
import { listen } from './support/listen.js';
import { onJetStream, startNats } from './support/nats.js';

const TANK = join(import.meta.dirname, 'support/mcp-server.js');
const KEY = 'tank-key-12345';

/** Each starts a server, and gives the box's configuration and a tool that needs that server. */
const SERVERS = {
  async 'an MCP server over HTTP'(t) {
    const PORT = await freePort();
    const start = () => listen(t, [TANK, 'json'], { PORT, KEY });
    const tank = { name: 'tank', url: `http://127.0.0.1:${PORT}/mcp/`, headers: { Authorization: `Bearer ${KEY}` } };
    return { start, kill: await start(), config: () => ({ mcp_clients: [tank] }), tool: 'tank_drain', cause: /`tank` is down/ };
  },
  async NATS(t) {
    const nats = await startNats(t);
    return { start: () => nats.start(), kill: () => nats.kill(), config: onJetStream({ url: nats.url }), tool: 'mark', cause: /NATS/ };
  },
};

for (const [name, startServer] of Object.entries(SERVERS)) {
  test(`an action that needs ${name} is an alarm while that stays away`, async (t) => {
    const [hook, server] = [await startHook(t), await startServer(t)];
    const config = (box) => ({ ...server.config(box), notify: [{ name: 'hook', webhook: hook.url }] });
    const { box, ...lab } = await startLab(t, { config, clock: 'all' });
    await waitFor('the tool', async () => (await box.api.json('card')).tools.some((tool) => tool.name === server.tool));
    await lab.define('watches/w', { alarms: [{ above: 0, run: { tool: server.tool } }] });
    let minutes = 0;
    const inTime = (wanted) => waitFor(`a notification: ${wanted}`, async () => {
      lab.setClock(`+${(minutes += 1)}m`);
      // A request wakes the box, which then finds its timers due. One of them may end the request.
      await box.api.json('card').catch(() => {});
      await sleep(200);
      return hook.requests.find(wanted);
    });

    await server.kill();
    const { text } = await inTime(({ event, text }) => event === 'raised' && text.includes(`alarm of w could not run ${server.tool}`));
    assert.match(text, server.cause);
    assert.ok(minutes > 5, `after ${minutes} minutes`);
    await server.start();
    await inTime(({ event, text }) => event === 'cleared' && /watch w no longer has an action that cannot run/.test(text));
  });
}

test('an action in the YAML runs while NATS is away', async (t) => {
  const [nats, hook] = [await startNats(t), await startHook(t)];
  const watches = [{ name: 'w', tool: 'probe', every: '1s', alarms: [{ above: -70, run: { tool: 'dose' } }] }];
  const lab = await startLab(t, { config: onJetStream({ url: nats.url }, { watches, notify: [{ name: 'hook', webhook: hook.url }] }) });
  await nats.kill();
  await waitFor('the box to miss NATS', async () => (await lab.box.api.get('sessions')).status === 503);
  lab.setProbe('-60\n');
  await hook.until(({ event }) => event === 'raised');
  await waitFor('the action', () => lab.marks().length > 0);
  assert.deepEqual(lab.marks(), ['dose']);
});
