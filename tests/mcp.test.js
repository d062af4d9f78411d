// MCP against real servers: server-everything, and one on the official SDK that also misbehaves.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { atEnd, call, freePort, isRunning, waitFor } from './support/index.js';
import { listen } from './support/listen.js';
import { CLIENTS, openPage } from './support/pages.js';
import { shedConfig, startShed } from './support/shed.js';

const here = (path) => join(import.meta.dirname, path);
const EVERYTHING = here('../node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const TANK = here('support/mcp-server.js');
const KEY = 'tank-key-12345';

const listenEverything = (t, PORT) => listen(t, ['--import', here('support/loopback.js'), EVERYTHING, 'streamableHttp'], { PORT });
const overStdio = (...args) => ({ command: process.execPath, args });
const tank = (more, ...args) => ({ name: 'tank', ...overStdio(TANK, 'stdio', ...args), env: { KEY }, ...more });

const card = (box) => box.api.json('card');
const offered = (box, name) => waitFor(`the tool ${name}`, async () => (await card(box)).tools.find((tool) => tool.name === name));
const noted = (box, pattern) => waitFor(`${pattern} in the notes`, async () => (await card(box)).notes?.find((note) => pattern.test(note)));

/** Runs a tool directly on a new thread, and gives the page. */
const run = (box, name, input = {}) => openPage('ai7', box).send(`/${name} ${JSON.stringify(input)}`);
const outcome = async (box, name, input) => (await run(box, name, input)).calls.map(({ state, output }) => `${state}: ${output}`).join();

for (const transport of ['stdio', 'streamable HTTP']) {
  test(`server-everything over ${transport}`, async (t) => {
    const port = await freePort();
    if (transport !== 'stdio') await listenEverything(t, port);
    const place = transport === 'stdio' ? { ...overStdio(EVERYTHING, 'stdio'), env: { SITE: 'at-${PLACE}' } } : { url: `http://127.0.0.1:${port}/mcp` };
    const config = { mcp_clients: [{ name: 'everything', alias: 'ev', ...place, exclude: { tools: ['^gzip'] } }] };
    const { model, box } = await startShed(t, { config, env: { PLACE: 'north', ANTHROPIC_API_KEY: 'test-key-1234' } });

    await t.test('its tools are on the card and in `check`, but for those excluded or that need tasks', async () => {
      const sum = await offered(box, 'ev_get-sum');
      assert.deepEqual([sum.input_schema.required, sum.behavior.read_only], [['a', 'b'], true]);
      const { tools, notes } = await card(box);
      assert.deepEqual([tools.filter(({ name }) => name.startsWith('ev_')).length, notes], [11, undefined]);
      const { stdout } = await box.run(['check']);
      assert.match(stdout, /^ev_echo +read-only/m);
      assert.match(stdout, /^ev_toggle-simulated-logging +gated/m);
    });

    for (const client of CLIENTS) {
      await t.test(`a read-only tool runs at once, and another is asked about (${client})`, async () => {
        model.reply(call('ev_echo', { message: 'é "🌡"\n' }), call('ev_toggle-subscriber-updates'), call('ev_toggle-simulated-logging')).reply('Done.');

        const page = await openPage(client, box).send('go');
        assert.deepEqual([page.calls[0].output, page.question.message], ['Echo: é "🌡"\n', "ev_toggle-subscriber-updates '{}'"]);
        await page.approve('no');
        await page.approve('once');

        assert.deepEqual(page.lines, ['user: go', 'call: done', 'call: denied', 'call: done', 'text: Done.']);
        assert.match(page.calls[2].output, /(Started|Stopped) simulated/);
      });
    }

    await t.test('an image reaches the model and the page', async () => {
      model.reply(call('ev_get-tiny-image')).reply('Seen.');

      const [file] = (await openPage('ag-ui', box).send('look')).extras('file');

      const [, { source }] = model.requests.at(-1).body.messages.at(-1).content[0].content;
      assert.deepEqual([file.mediaType, await (await box.api.get(file.url)).bytes()], ['image/png', Buffer.from(source.data, 'base64')]);
    });

    await t.test('other kinds of content, and bad arguments', async () => {
      assert.match(await outcome(box, 'ev_get-structured-content', { location: 'Chicago' }), /^done: \{"temperature":\d+[^\n]*\}$/);
      assert.match(await outcome(box, 'ev_get-resource-links', { count: 2 }), /^done: [^]*demo:\/\/resource/);
      assert.match(await outcome(box, 'ev_get-resource-reference'), /^done: [^]*plaintext resource/);
      assert.equal((await run(box, 'ev_get-resource-reference', { resourceType: 'Blob' })).extras('file').length, 1);
      assert.match(await outcome(box, 'ev_get-sum', { a: 1 }), /^error: .*`b` is required/);
      assert.match(await outcome(box, 'ev_get-sum', { a: 1, b: 'two' }), /^error: .*number/);
    });

    await t.test('a long call holds up no other, and can be stopped', async () => {
      const page = openPage('ai6', box);
      const turn = page.send('/ev_trigger-long-running-operation {"duration": 600, "steps": 2}');
      await page.shows('call: open');

      const sums = await Promise.all([1, 2, 3, 4].map((a) => outcome(box, 'ev_get-sum', { a, b: 10 })));
      assert.deepEqual(sums.map((sum) => /is (\d+)/.exec(sum)[1]), ['11', '12', '13', '14']);
      await page.stop();

      assert.match((await turn).calls[0].output, /^stopped.*may or may not/);
    });

    if (transport === 'stdio') {
      await t.test('it gets its own variables, and not the key of the model', async () => {
        const variables = JSON.parse((await run(box, 'ev_get-env')).calls[0].output);
        assert.deepEqual([variables.SITE, variables.PLACE, variables.ANTHROPIC_API_KEY], ['at-north', undefined, undefined]);
      });
    }
  });
}

test('a server that is down is noted and retried, and one that restarts loses no call', async (t) => {
  const port = await freePort();
  const servers = [{ name: 'ev', url: `http://127.0.0.1:${port}/mcp` }, { name: 'absent', command: 'no-such-server' }];
  const { box } = await startShed(t, { config: { mcp_clients: servers } });
  await noted(box, /`ev` is down and will be retried: .*refused/);
  await noted(box, /`absent` is down .*no-such-server/);
  assert.match(await outcome(box, 'probe'), /^done/);

  let kill = await listenEverything(t, port);
  await offered(box, 'ev_echo');
  assert.equal((await card(box)).notes.length, 1);

  await kill();
  kill = await listenEverything(t, port);
  assert.equal(await outcome(box, 'ev_echo', { message: 'a' }), 'done: Echo: a');

  await kill();
  assert.match(await outcome(box, 'ev_echo', { message: 'b' }), /^error: the MCP server `ev` is down/);
  await noted(box, /`ev` is down/);
});

for (const args of [['stdio'], ['stdio', 'stateless'], ['sse'], ['json', 'stateless'], ['sse', 'stateless']]) {
  test(`a server on the official SDK (${args.join(', ')})`, async (t) => {
    const [PORT, HOME] = [await freePort(), mkdtempSync(join(tmpdir(), 'bothy-'))];
    atEnd(t, () => rmSync(HOME, { recursive: true }));
    const overHttp = { name: 'tank', url: `http://127.0.0.1:${PORT}/mcp`, headers: { Authorization: 'Bearer ${TANK_KEY}' } };
    if (args[0] !== 'stdio') await listen(t, [TANK, ...args], { PORT, HOME, KEY });
    const server = args[0] === 'stdio' ? tank({ env: { KEY, HOME } }, ...args.slice(1)) : overHttp;
    const { box } = await startShed(t, { config: { mcp_clients: [server] }, env: { TANK_KEY: KEY } });
    await offered(box, 'tank_print');

    for (const place of ['north', ' Süd\n']) assert.equal(await outcome(box, 'tank_gr__e', { place }), `done: 7 l in ${place}`);
    assert.equal(await outcome(box, 'tank_half'), 'done: half \ufffd');
    assert.match(await outcome(box, 'tank_print', { bytes: 1e6 }), /^done: x{32768}\n.*truncated.*\nx{32768}\n\[The whole output.* attachments\/\S+\]$/);
    assert.match(await outcome(box, 'tank_print', { bytes: 3e6 }), /^error: .*limit of 1 MiB/);
    assert.equal(await outcome(box, 'tank_print', { bytes: 1 }), 'done: x');
    assert.match(await outcome(box, 'tank_crash'), /^error: .*may or may not have taken effect$/);
    await box.waitForLog(/An MCP server is down/);
    assert.ok(!box.logs.includes(KEY));
  });
}

test('a child server that hangs, dies, grows and is left behind', async (t) => {
  const { box, ran } = await startShed(t, { config: { mcp_clients: [tank()], harness: { tool_timeout: '2s' } } });
  await offered(box, 'tank_hang');

  assert.match(await outcome(box, 'tank_hang'), /^error: timed out after 2s; the server was told to cancel/);
  const lastWords = await outcome(box, 'tank_crash');
  assert.match(lastWords, /exit status: 3.*out of water, with the key \[REDACTED-SECRET\]/);
  assert.ok(!lastWords.includes(KEY.slice(-3)), lastWords);
  assert.deepEqual(ran(), ['hang', 'cancelled', 'crash']);

  await waitFor('the server to be back', async () => (await outcome(box, 'tank_grow')) === 'done: grew');
  await offered(box, 'tank_grown');
  assert.equal(await outcome(box, 'tank_grown'), 'done: new');

  const pids = JSON.parse((await run(box, 'tank_pids')).calls[0].output);
  assert.deepEqual(pids.map(isRunning), [true, true]);
  await box.kill();
  await waitFor('the server and its child to die', () => !pids.some(isRunning));
});

test('what is gated follows the hints and `confirm`, and "always" lapses when a tool changes', async (t) => {
  const servers = (WORDS) => [
    tank({ env: { WORDS } }),
    tank({ name: 'wary', confirm: 'always', include: { tools: ['^print$'] } }),
    tank({ name: 'bold', confirm: 'never', include: { tools: ['drain', 'bold_print'] } }),
  ];
  const { box, ran } = await startShed(t, { config: { mcp_clients: servers('Drains a cup') } });
  for (const name of ['tank_drain', 'wary_print', 'bold_drain']) await offered(box, name);
  await noted(box, /`bold` has no tool that matches `bold_print`/);

  assert.equal((await run(box, 'tank_torn')).question.kind, 'approve');
  assert.equal((await run(box, 'wary_print', { bytes: 1 })).question.message, `wary_print '{"bytes":1}'`);
  assert.equal(await outcome(box, 'bold_drain'), 'done: drained');
  const viewer = box.client({ token: await box.createToken('v', '--role', 'viewer') });
  const isServed = async (prompt) => (await viewer.say(prompt, prompt)).all('tool-output-available').length > 0;
  assert.deepEqual([await isServed('/tank_half'), await isServed('/tank_torn'), await isServed('/bold_drain')], [true, false, false]);
  const page = await (await run(box, 'tank_drain')).approve('always');
  assert.equal((await page.send('/tank_drain')).question, undefined);

  await box.restart({ config: shedConfig({ mcp_clients: servers('Drains the lake').slice(0, 1) }) });
  await offered(box, 'tank_drain');
  assert.equal((await page.send('/tank_drain')).question.kind, 'approve');
  assert.deepEqual(ran(), ['drain', 'drain', 'drain']);
});

test('a megabyte of small values reaches a server, but no built-in tool and no question', async (t) => {
  const { box } = await startShed(t, { config: { mcp_clients: [tank()] } });
  await offered(box, 'tank_count');
  const rows = Array(130_000).fill({ t: 0 });

  assert.equal(await outcome(box, 'tank_count', { rows }), 'done: 130000');
  assert.match(await outcome(box, 'box_status', { rows }), /^error: .*limit of 4096 names and values/);
  assert.match(await outcome(box, 'tank_drain', { rows }), /^error: .*needs approval may have 256 KiB/);
  const { question } = await openPage('ai7', box).send('/tank_drain { "id": 123456789012345678901, "at": "\\u0061" }');
  assert.equal(question.message, `tank_drain '{"id":123456789012345678901,"at":"a"}'`);
});

test('a key that a server refuses and quotes is not shown', async (t) => {
  const PORT = await freePort();
  await listen(t, [TANK, 'sse'], { PORT, KEY });
  const server = { name: 'tank', url: `http://127.0.0.1:${PORT}/mcp`, headers: { Authorization: 'Bearer wrong-key-123' } };

  const { box } = await startShed(t, { config: { mcp_clients: [server] } });

  await noted(box, /`tank` is down .*401.*not with Bearer \[REDACTED-SECRET\]/);
  assert.doesNotMatch(box.logs, /wrong-key/);
});
