// Jobs, and the agent's tools for the lab. Calendars are tested on a moved clock in src/lab/jobs.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser } from './support/browser.js';
import { call, createBox, gate, startModel, waitFor } from './support/index.js';
import { labCommands, startHook, startLab } from './support/lab.js';
import { onJetStream, startBoxes, startNats } from './support/nats.js';

const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();

test('stopping everything pauses the jobs, through a restart, until someone resumes them', async (t) => {
  const { box, ...lab } = await startLab(t, { config: { jobs: [{ name: 'j', every: '1s', tool: 'dose' }] } });
  await waitFor('a run', () => lab.marks().length > 0);
  await (await box.api.post('/api/runs/stop')).expect(200);
  await box.restart();
  const [before, [{ paused, next }]] = [lab.marks().length, await lab.list('jobs')];
  assert.deepEqual([paused, next], [true, null]);
  await lab.define('jobs/other', { every: '2s', tool: 'mark' });
  await waitFor('the other job', () => lab.marks().includes('mark'));
  assert.equal(lab.marks().indexOf('mark'), before);
  await (await box.api.post('/api/jobs/j/resume')).expect(200);
  await waitFor('another run', () => lab.marks().slice(before).includes('dose'));
});

test('after an outage a tool is reported and not made up, and a prompt runs once in a thread of its own', async (t) => {
  const [model, hook] = [(await startModel(t)).always('A quiet night.'), await startHook(t)];
  const jobs = [{ name: 'dose', every: '1h', tool: 'dose' }, { name: 'report', every: '1h', prompt: 'Sum up the night.' }];
  const { box, ...lab } = await startLab(t, { model, clock: true, config: { jobs, notify: [{ name: 'hook', webhook: hook.url }] } });
  const [{ next }] = await lab.list('jobs');
  await box.kill();
  lab.setClock('+200m');
  await box.start();
  await hook.until(({ event, text }) => event === 'job' && text === 'A quiet night.');
  await hook.until(({ event, text }) => event === 'raised' && /job dose missed its runs from/.test(text));
  await box.stop();
  lab.setClock('+0');
  await box.start();
  await lab.until('alarms', ({ text }) => /clock is .* behind/.test(text));
  const after = await lab.list('jobs');
  assert.deepEqual(after.map(({ last }) => last.state), ['missed', 'done']);
  assert.equal(Date.parse(after[0].next) - Date.parse(next), 3 * 3_600_000);
  assert.deepEqual([lab.marks(), model.requests.length, (await box.api.json('sessions')).sessions.length], [[], 1, 1]);
});

test('a restore does not bring back a due time that has run since the backup', async (t) => {
  const [model, env] = [(await startModel(t)).always('A quiet night.'), { BOTHY_PASSPHRASE: 'correct horse battery' }];
  const { box, ...lab } = await startLab(t, { model, clock: true, config: { jobs: [{ name: 'report', every: '1h', prompt: 'Sum up the night.' }] } });
  await box.stop();
  assert.equal((await box.run(['backup', box.path('backup')], { env })).code, 0);
  async function runsAt(offset) {
    lab.setClock(offset);
    await box.start();
    await lab.until('jobs', ({ last }) => last?.state === 'done');
    await box.stop();
  }
  await runsAt('+90m');
  assert.equal((await box.run(['restore', box.path('backup')], { env })).code, 0);
  await box.start();
  await lab.until('alarms', ({ text }) => /report leaves out its run of .* may have run then/.test(text));
  await box.stop();
  assert.equal(model.requests.length, 1);
  await runsAt('+150m');
  assert.equal(model.requests.length, 2);
});

test('a box that starts without NATS watches and raises alarms meanwhile, and runs its jobs once NATS is there', async (t) => {
  const [nats, hook] = [await startNats(t), await startHook(t)];
  const box = createBox(t, { config: onJetStream({ url: nats.url }), files: { probe: '-60\n' } });
  box.token = await box.createToken('test');
  await nats.kill();
  const watches = [{ name: 'w', tool: 'probe', every: '1s', alarms: [{ above: -70 }] }];
  const lab = { commands: labCommands(box), watches, notify: [{ name: 'hook', webhook: hook.url }], jobs: [{ name: 'j', every: '1s', tool: 'probe', notify: ['hook'] }] };
  box.launch({ config: onJetStream({ url: nats.url }, lab) });
  await hook.until(({ event, watch }) => event === 'raised' && watch === 'w');
  await hook.until(({ text }) => /job j cannot run.*NATS/.test(text));
  assert.equal((await box.stop()).code, 0);

  const starting = box.start({ files: { probe: '-80\n' } });
  await hook.until(({ event, watch }) => event === 'cleared' && watch === 'w');
  assert.ok(!hook.events().includes('job'));
  await nats.start();
  await starting;
  await hook.until(({ event }) => event === 'job');
  assert.match(await (await box.api.get('/api/watches/w/readings.csv')).text(), /,-60\n.*,-80\n/s);
});

test('a run that kill -9 cuts short is reported, and not run again', async (t) => {
  const commands = [{ name: 'long', run: ['sh', '-c', 'echo long >>marks; sleep 100'], directory: '.' }];
  const { box, ...lab } = await startLab(t, { config: { commands } });
  await (await lab.put('jobs/j', { at: inHours(-1), tool: 'long' })).expect(400, /would never run/);
  await lab.define('jobs/j', { every: '3s', tool: 'long' });
  await waitFor('the run', () => lab.marks().length > 0);
  await (await box.api.post('/api/jobs/j/run')).expect(409, /is running/);
  await (await box.api.post('/api/jobs/j/pause')).expect(200);
  await box.restart();
  await lab.until('alarms', ({ text }) => /stopped as the job j was due or running/.test(text));
  assert.deepEqual(lab.marks(), ['long']);
});

test('a stored job acts with its maker’s present role, and one person cannot approve for two', async (t) => {
  const pair = (box) => ({ ...labCommands(box)[1], name: 'pair', tags: ['ai:two_person'] });
  const { box, ...lab } = await startLab(t, { config: (box) => ({ commands: [...labCommands(box), pair(box)] }) });
  await addUser(box, 'ada', 'member');
  const ada = box.client({ token: await box.createToken('ada', '--user', 'ada') });
  await lab.define('jobs/j', { cron: '0 8 * * *', tool: 'dose' }, ada);
  await (await box.api.patch('/api/users/ada', { role: 'viewer' })).expect(200);
  await (await box.api.post('/api/jobs/j/run')).expect(202);
  await lab.until('alarms', ({ text }) => /job j failed: not run: a viewer/.test(text));
  await lab.define('jobs/two', { cron: '0 8 * * *', tool: 'pair' });
  await (await box.api.post('/api/jobs/two/run')).expect(202);
  await lab.until('runs', ({ by, state }) => by === 'job two' && state === 'waiting');
  assert.equal((await box.stop()).code, 0);
  assert.deepEqual(lab.marks(), []);
});

test('a scheduled prompt leaves the last turn slot free, and keeps to its budget', async (t) => {
  const [model, held] = [await startModel(t), gate()];
  const { box, ...lab } = await startLab(t, { model, config: { jobs: [{ name: 'j', cron: '0 8 * * *', prompt: 'Go.', max_tokens: 1 }] } });
  model.always('One ', held, 'moment.');
  const turns = await Promise.all([1, 2, 3, 4].map((index) => box.api.turn(`t${index}`, 'hello')));
  await waitFor('four turns', () => model.requests.length === 4);
  await (await box.api.post('/api/jobs/j/run')).expect(202);
  await lab.until('jobs', ({ last }) => last?.state === 'running');
  await box.api.json('/api/box');
  assert.equal((await box.api.json('sessions')).sessions.length, 4);
  model.always(call('probe'));
  held.open();
  await Promise.all(turns.map((turn) => turn.finished()));
  await lab.until('alarms', ({ text }) => /job j failed: .*token budget/.test(text));
  assert.equal(model.requests.length, 5);
});

test('boxes that share a store run each due time once', async (t) => {
  const hook = await startHook(t);
  const until = new Date(Date.now() + 3_600_000).toISOString();
  const config = { commands: [{ name: 'now', run: ['date', '+%s'] }], notify: [{ name: 'hook', webhook: hook.url }], jobs: [{ name: 'j', cron: '*/2 * * * * *', until, tool: 'now', notify: ['hook'] }] };
  const boxes = await startBoxes(t, 2, await startNats(t), { config });
  const runs = () => hook.requests.filter(({ event }) => event === 'job');
  const [before, began] = [runs().length, Date.now()];
  await waitFor('four runs', () => runs().length >= before + 4);
  assert.ok(Date.now() - began > 3000, 'four runs came in the time of two');
  await (await boxes[0].api.post('/api/jobs/j/pause')).expect(200);
  assert.equal((await boxes[1].api.json('/api/jobs')).jobs[0].paused, true);
});

test('the agent sets up a watch with one approval, and reads it back with a plot and a CSV', async (t) => {
  const model = await startModel(t);
  const { box, ...lab } = await startLab(t, { model });
  const offered = () => model.requests.at(-1).tools.filter((name) => /^(watch|job|lab)_/.test(name));
  /** Has the model make a call, and gives the run that waits. */
  async function asked(name, input) {
    model.reply(call(name, input));
    await box.api.say('t', 'Please.');
    return (await lab.list('runs'))[0];
  }
  async function approve({ id }) {
    const count = model.reply('Done.').requests.length;
    await (await box.api.post(`/api/runs/${id}/answer`, { approve: true })).expect(200);
    await waitFor('the turn to end', async () => model.requests.length > count && !(await box.api.json('/api/box')).slots_busy);
    return model.requests.at(-1).results.at(-1).content;
  }

  const run = await asked('watch_set', { name: 'Freezer 2', tool: 'probe', above: -70, below: null, for: '5m', unit: '°C', pattern: '' });
  assert.deepEqual(offered(), ['watch_set', 'job_set']);
  assert.match(run.command, /^Watch “Freezer 2” with probe every 10 s\. Raise an alarm when it is above -70 °C for 5 min\. Alarms show only in the console/);
  assert.deepEqual(await lab.list('watches'), []);
  assert.match(await approve(run), /It reads -80 °C now/);
  await lab.until('watches', ({ name, value, by }) => name === 'Freezer-2' && value === -80 && by === 'owner');
  assert.match(await approve(await asked('watch_set', { name: 'freezer-2', below: -90 })), /above -70 °C for 5 min\..*below -90 °C\./);

  model.reply(call('watch_read', { watch: 'freezer 2', last: '1h', csv: true })).reply('Cold.');
  const turn = await box.api.say('t', 'What happened?');
  const { readings, plot } = JSON.parse(model.requests.at(-1).results.at(-1).content.split('\n')[0]);
  assert.deepEqual([readings.max.value, plot.watch], [-80, 'Freezer-2']);
  assert.match(await (await box.api.get(turn.all('data-file')[0].data.url)).text(), /^time,value\n.*Z,-80\n/);

  const job = await asked('job_set', { name: 'dose', cron: '0 8 * * 1-5', tool: 'dose', arguments: { word: 'x' } });
  assert.match(job.command, /run dose \{"word":"x"\}\. Nobody is asked again\. Next: (\w+ \d+ \w+ \d+ 08:00 \w+[;.] ?){3}$/);
  await approve(job);
  await approve(await asked('lab_remove', { watch: 'Freezer-2' }));
  assert.deepEqual([await lab.list('watches'), (await lab.list('jobs')).length], [[], 1]);
});

test('Always for one job approves no other', async (t) => {
  const { box, ...lab } = await startLab(t);
  const ask = (word) => box.api.say('t', `/job_set {"name": "${word}", "every": "1h", "tool": "dose", "arguments": {"word": "${word}"}}`);
  const [{ toolCallId: toolUseId }] = (await ask('one')).all('tool-approval-request');
  await (await box.api.post('vercel', { id: 't', fiskAnswer: { toolUseId, kind: 'approve', approval: 'always' } })).finished();
  assert.equal((await ask('two')).all('tool-approval-request').length, 1);
  assert.deepEqual((await lab.list('jobs')).map(({ name }) => name), ['one']);
});
