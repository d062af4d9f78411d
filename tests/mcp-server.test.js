// The box as an MCP server, driven by the official clients over HTTP and through `bothy mcp`.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { BINARY, call as modelCall, freeAddress, startModel, waitFor } from './support/index.js';
import { startPeer } from './support/instruments.js';
import { openSession } from './support/iris.js';
import { HANDSHAKE, STATELESS, answerOf, begin, bridgeEnv, connect, resultOf, send, textOf } from './support/mcp.js';
import { addPerson, deeds, logOf, logged, rigCommands, runsOf, startRig } from './support/rig.js';

const assistant = (box, name = 'assistant', ...flags) => box.createToken(name, '--no-approvals', ...flags);

// Together, since one of them waits out the 45 s of a call.
describe('the MCP server', { concurrency: 2 }, () => {
  test('before a client gives up, a call says that it has not run, and its handle outlives a restart', async (t) => {
    const box = await startRig(t, { listen: await freeAddress() });
    const token = await assistant(box);
    const { call } = await connect(t, box, token, { sdk: 1, over: 'stdio' });
    const [waiting, running] = await Promise.all([call('vent'), call('flow')]);
    assert.deepEqual([waiting.isError, running.isError, logOf(box)], [true, true, ['open a']]);
    const [run, flow] = [waiting.structuredContent.id, running.structuredContent.id];
    assert.ok(textOf(waiting).includes(`not run yet: it is waiting for a person's approval at ${box.url}/. Call bothy_collect with {"run":"${run}"}`));
    assert.match(textOf(running), /still running/);
    assert.match(textOf(await call('bothy_stop', { run: flow })), /stopped, after it had started.*\nIts cleanup ran/);

    await box.stop();
    await assert.rejects(call('read'), /cannot connect/);
    await box.restart();
    const other = await connect(t, box, await assistant(box, 'other'));
    for (const tool of ['bothy_collect', 'bothy_stop']) assert.match(textOf(await other.call(tool, { run })), /made no such run/);
    const collecting = call('bothy_collect', { run });
    await runsOf(box.api).answer(run, true);
    for (const result of [await collecting, await call('bothy_collect', { run })]) assert.deepEqual([textOf(result), result.isError], ['hiss\n', false]);
    assert.deepEqual(logOf(box), ['open a', 'closed a', 'vented a']);
  });

  for (const [sdk, over] of [1, 2].flatMap((sdk) => ['http', 'stdio'].map((over) => [sdk, over]))) {
    test(`TypeScript SDK ${sdk} over ${over}`, async (t) => {
      const box = await startRig(t);
      const runs = runsOf(box.api);
      const { client, call } = await connect(t, box, await assistant(box), { sdk, over });
      assert.ok((await client.listTools()).tools.some(({ name }) => name === 'vent'));
      assert.equal(textOf(await call('read')), '21.5\n');
      const failed = await call('exit', { word: '3' });
      assert.deepEqual([textOf(failed), failed.isError], ['Traceback\n\nIt exited with 3.\nIts cleanup ran.', true]);
      assert.match(textOf(await call('dose', { wrod: 'a' })), /did you mean `word`/);
      await assert.rejects(call('dosee'), /did you mean `dose`/);

      for (const [approve, text] of [[true, /^hiss\n$/], [false, /denied, and did not run: owner refused it/]]) {
        const progress = [];
        const venting = call('vent', { word: 'é "x"\n' }, { onprogress: ({ message }) => progress.push(message) });
        await waitFor('progress', () => progress.some((message) => message.includes('approval')));
        const waiting = await runs.once('waiting');
        assert.equal(waiting.mcp_client, 'assistant');
        await runs.answer(waiting.id, approve);
        assert.match(textOf(await venting), text);
      }

      const cancel = new AbortController();
      const flowing = call('flow', {}, { signal: cancel.signal });
      await logged(box, 'open a');
      cancel.abort();
      await assert.rejects(flowing);
      await logged(box, 'closed a');
      assert.deepEqual(logOf(box), ['open 3', 'closed 3', 'vented é "x"', '', 'open a', 'closed a']);
      const { entries } = await box.api.json('/api/audit?limit=200');
      assert.deepEqual([...new Set(entries.filter(({ action }) => action === 'tool.run').map(({ token }) => token))], ['assistant']);
    });
  }

  test('the Python SDK, in both eras, over HTTP and stdio', async (t) => {
    const box = await startRig(t);
    const [runs, env] = [runsOf(box.api), { ...bridgeEnv(box, await assistant(box)), PATH: process.env.PATH }];
    for (const over of ['http', 'stdio']) {
      for (const [mode, version] of [['legacy', HANDSHAKE], ['auto', STATELESS]]) {
        const driving = promisify(execFile)('python3', [`${import.meta.dirname}/mcp/client.py`, BINARY, over, mode], { env });
        const [{ stdout }] = await Promise.all([driving, runs.once('waiting').then(({ id }) => runs.answer(id, true))]);
        const seen = JSON.parse(stdout);
        assert.deepEqual([seen.version, seen.results], [version, [['21.5\n', false], ['hiss\n', false]]]);
        assert.ok(seen.tools.includes('dose') && seen.progress.length > 0, stdout);
      }
    }
    assert.equal(logOf(box).length, 4);
  });

  test('it offers commands, instruments, readings and alarms, and a viewer only what reads', async (t) => {
    const meter = await startPeer(t, () => '4.5\n');
    const points = { level: { read: 'L?', write: 'L {value}', minimum: 0, maximum: 9 } };
    const config = (box) => ({
      commands: rigCommands(box),
      harness: { human_in_the_loop: { enabled: true }, memory: { enabled: true } },
      instruments: [{ name: 'tank', protocol: 'lines', tcp: meter.tcp, points }],
      watches: [{ name: 'level', point: 'tank.level', every: '1s', alarms: [{ above: 4 }] }],
    });
    const box = await startRig(t, { config });
    const member = await connect(t, box, await assistant(box));
    const viewer = await connect(t, box, await assistant(box, 'looker', '--role', 'viewer'));
    const hintsOf = async ({ client }) => Object.fromEntries((await client.listTools()).tools.map(({ name, annotations }) => [name, annotations]));
    const [all, reads] = [await hintsOf(member), await hintsOf(viewer)];
    for (const hints of Object.values(all)) assert.deepEqual(Object.keys(hints), ['readOnlyHint', 'destructiveHint', 'idempotentHint', 'openWorldHint']);
    assert.deepEqual(all.dose, { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true });
    assert.deepEqual(Object.keys(reads), Object.keys(all).filter((name) => all[name].readOnlyHint));
    assert.deepEqual(Object.keys(reads).sort(), ['bothy_alarms', 'bothy_collect', 'box_status', 'read', 'tank_read', 'watch_read']);
    assert.deepEqual(Object.keys(all).filter((name) => /_file|attach|memory|ask_human/.test(name)), []);
    await assert.rejects(member.call('write_file', { path: 'a', content: 'b' }), /unknown tool/);

    assert.equal(JSON.parse(textOf(await viewer.call('tank_read'))).level.value, 4.5);
    await waitFor('the alarm', async () => JSON.parse(textOf(await viewer.call('bothy_alarms'))).alarms[0]?.watch === 'level');
    assert.equal(JSON.parse(textOf(await viewer.call('watch_read', { watch: 'level' }))).readings.max.value, 4.5);
    await assert.rejects(viewer.call('dosee'), (error) => /unknown tool/.test(error.message) && !/`dose`|vent/.test(error.message));
    for (const tool of ['dose', 'vent']) assert.match(textOf(await viewer.call(tool)), /a viewer may only/);
    assert.deepEqual(logOf(box), []);
  });

  test('it shares locks with everybody else', async (t) => {
    const box = await startRig(t);
    const { call } = await connect(t, box, await assistant(box));
    await runsOf(box.api).begin('flow');
    await logged(box, 'open a');
    const progress = [];
    const rinsing = call('rinse', {}, { onprogress: ({ message }) => progress.push(message) });
    await waitFor('word of the lock', () => progress.includes('waiting for flow, run by owner'));
    writeFileSync(box.path('done'), '');
    assert.equal(textOf(await rinsing), 'Done, with no output.');
    assert.deepEqual(logOf(box), ['open a', 'rinsed a']);
  });

  test('approvals stay with people', async (t) => {
    const model = await startModel(t);
    const box = await startRig(t, { model });
    const ann = await addPerson(box, 'ann');
    const agent = runsOf(box.client({ token: await assistant(box, 'agent', '--user', 'ann') }));

    const venting = resultOf(begin(ann.client, 'vent'));
    const { id } = await ann.once('waiting');
    for (const approve of [true, false]) for (const token of [ann, agent]) await token.answer(id, approve, 403);
    await ann.signedIn.answer(id, true);
    assert.equal(textOf(await venting), 'hiss\n');
    assert.ok((await deeds(box)).includes('ann approval.once'));

    await agent.answer((await agent.run('vent', 'b', 202)).id, true, 403);
    await (await agent.client.post('/api/tokens', { name: 'stronger' })).expect(403, /no approvals/);
    await (await agent.client.delete('/api/tokens/ann-script')).expect(403);
    await (await ann.signedIn.client.post('/mcp', {})).expect(403, /bearer token/);
    assert.match((await box.run(['token', 'create', 'x', '--no-approvals', '--role', 'owner'])).stderr, /cannot be an owner's/);
    assert.match((await box.run(['token', 'list'])).stdout, /agent\tann\tmember\t\S+\tno approvals\n/);

    // In a chat it answers nothing, and is not covered by its person's Always.
    const session = await openSession(ann.client);
    const post = (route, json) => agent.client.post(`/sessions/${session.id}/${route}`, json);
    model.reply(modelCall('vent', { word: 'c' })).reply('Vented.').reply(modelCall('vent', { word: 'd' }));
    const { question } = await session.ok('message', { text: 'vent' });
    await (await post('answer', { id: question.id, approval: 'once' })).expect(403, /no approvals/);
    await session.ok('answer', { id: question.id, approval: 'always' });
    assert.ok((await (await post('message', { text: 'again' })).json()).question);
    assert.deepEqual(logOf(box), ['vented a', 'vented c']);
  });

  test('a bad message gets an error that names the cause', async (t) => {
    const box = await startRig(t);
    const raw = (body, headers) => box.api.request('POST', '/mcp', { body, headers });
    const dose = (options) => begin(box.api, 'dose', {}, { version: STATELESS, ...options });
    const cases = [
      [raw('{'), 400, -32700],
      [raw('[{"jsonrpc":"2.0","id":1,"method":"ping"}]'), 400, -32600],
      [raw('{"jsonrpc":"2.0","id":null,"method":"ping"}'), 400, -32600],
      [send(box.api, 'ping', {}, { version: '1999-01-01' }), 400, -32022],
      [send(box.api, 'prompts/list'), 200, -32601],
      [send(box.api, 'ping', {}, { version: STATELESS }), 404, -32601],
      [send(box.api, 'tools/call'), 200, -32602],
      [dose({ headers: { 'mcp-name': 'read' } }), 400, -32020],
      [dose({ headers: { 'mcp-method': null } }), 400, -32020],
      [dose({ headers: { 'mcp-protocol-version': HANDSHAKE } }), 400, -32020],
    ];
    for (const [reply, status, code] of cases) assert.deepEqual([(await reply).status, (await answerOf(reply)).error.code], [status, code]);
    const twice = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"dose","arguments":{"word":"x"},"arguments":{}}}';
    assert.equal((await resultOf(raw(twice))).isError, true);
    await (await dose({ headers: { origin: 'https://elsewhere.example' } })).expect(403);
    await (await begin(box.api, 'dose', { word: 'x'.repeat(70_000) })).expect(413, /64 KiB/);
    await (await box.api.get('/mcp')).expect(405);
    assert.deepEqual(logOf(box), []);

    const plain = await raw('\ufeff{"jsonrpc":"2.0","id":"007","method":"tools/call","params":{"name":"read"}}\r\n');
    assert.deepEqual([plain.headers['content-type'], (await plain.json()).id], ['application/json', '007']);
  });

  test('`bothy mcp` says what is wrong with its settings, and answers all that it read', async (t) => {
    const box = await startRig(t);
    const input = '\ufeff{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"}}\r\n\r\nnonsense\n';
    const bridge = (env) => box.run(['mcp'], { env: { ...bridgeEnv(box, box.token), ...env }, input });
    const answers = (await bridge()).stdout.trim().split('\n').map((line) => JSON.parse(line));
    assert.deepEqual(answers.map(({ result, error }) => result?.content[0].text ?? error.code).sort(), [-32700, '21.5\n']);
    assert.match((await bridge({ BOTHY_TOKEN: '' })).stderr, /set BOTHY_TOKEN/);
    for (const [env, cause] of [[{ BOTHY_TOKEN: 'bothy_wrong' }, /does not take this BOTHY_TOKEN/], [{ BOTHY_ROOT: undefined }, /BOTHY_ROOT/]]) {
      assert.match(JSON.parse((await bridge(env)).stdout).error.message, cause);
    }
  });
});
