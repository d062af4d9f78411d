// A Fisk-built application, the shell and locks, through the real server.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { call, waitFor } from './support/index.js';
import { CLIENTS, openPage } from './support/pages.js';
import { startShed } from './support/shed.js';

const shedctl = {
  name: 'shedctl',
  flags: [{ name: 'site', help: 'Site' }],
  commands: [
    {
      name: 'valve',
      commands: [
        {
          name: 'open',
          help: 'Open a valve',
          tags: ['ai:confirm'],
          flags: [{ name: 'minutes' }],
          args: [{ name: 'id', required: true }],
          restricted_schema: { type: 'object', required: ['id'], properties: { id: { type: 'string' }, minutes: { type: 'integer' } } },
        },
        { name: 'wipe', tags: ['admin'] },
      ],
    },
  ],
};

const output = (page) => JSON.parse(page.calls.at(-1).output);

test("a Fisk application's command is approved and run from each client, and it is read once", async (t) => {
  const files = { shedctl: readFileSync(new URL('../src/tools/tests/application.sh', import.meta.url)), 'shedctl.json': JSON.stringify(shedctl) };
  const config = { commands: [], application_path: './shedctl', global_flags: ['site'], exclude: { tags: ['admin'] } };
  const { model, box } = await startShed(t, { files, config });
  model.always(({ results }) => (results.length > 0 ? 'Open.' : [call('valve_open', { id: '-2; ls', minutes: 5, site: 'north shed' })]));

  for (const client of CLIENTS) {
    const page = await openPage(client, box).send('open it');
    const command = "valve open '--site=north shed' --minutes=5 -- '-2; ls'";
    assert.equal(page.question.message, command);
    assert.equal(page.calls[0].name, client === 'ag-ui' ? 'valve_open' : 'valve open');
    assert.deepEqual(output(await page.approve('once')), { command, exit_code: 0, output: '<valve><open><--site=north shed><--minutes=5><--><-2; ls>' });
  }

  assert.deepEqual(model.requests[0].tools.filter((name) => name.startsWith('valve')), ['valve_open']);
  assert.equal(readFileSync(box.path('shedctl.log'), 'utf8'), 'started\n');
});

test("the shell is gated, works on the thread's files, and reaches nothing of bothy's", async (t) => {
  const env = { ANTHROPIC_API_KEY: 'test-key-1234', LAB_PASSWORD: 'test-password' };
  const { model, box } = await startShed(t, { env, config: { harness: { builtins: ['shell'] } } });
  const page = openPage('ai7', box);
  const shell = async (command) => output(await page.send(`/shell ${JSON.stringify({ command })}`));
  model.reply(call('shell', { command: 'cat attachments/* | tr a-z A-Z >big.txt; cat big.txt' })).reply('Done.');

  await page.send('shout', [{ name: 'a.txt', mediaType: 'text/plain', bytes: Buffer.from('quiet') }]);
  assert.equal(output(await page.approve('always')).output, 'QUIET');

  for (const path of [box.path('state/ca/issuer.pem'), box.path('agent.yaml'), `/proc/${box.pid}/environ`]) {
    assert.match((await shell(`cat ${path}`)).output, /Permission denied/);
  }
  assert.match((await shell(`ls ${box.path('state/journal')}`)).output, /Permission denied/);
  assert.doesNotMatch((await shell('env')).output, /test-key|test-password/);
});

test('two people never share a locked command, and a stop while waiting runs nothing', async (t) => {
  const { box, ran } = await startShed(t);
  const [first, second, third] = CLIENTS.map((client) => openPage(client, box));
  const primed = (page) => waitFor('the pump', () => page.extras('tool_output').some(({ delta }) => delta.includes('primed')));
  const turns = [first.send('/pump {"label": "1"}')];
  await primed(first);
  turns.push(second.send('/pump {"label": "2"}'), third.send('/pump {"label": "3"}'));
  await Promise.all([second.shows('call: open'), third.shows('call: open')]);

  await second.stop();
  assert.deepEqual(ran(), ['pump 1']);
  await first.stop();
  await primed(third);
  writeFileSync(box.path('done'), '');
  await Promise.all(turns);

  assert.deepEqual(ran(), ['cleanup', 'pump 3']);
});
