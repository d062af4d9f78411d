// Timed writes: however they end, the point is left at its safe value.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call, createBox, startBox, startModel, waitFor } from './support/index.js';
import { recipe, startArduino, toolsOf } from './support/instruments.js';
import { addPerson } from './support/rig.js';

async function startPump(t, options) {
  const arduino = await startArduino(t);
  const { path } = await arduino.pty();
  const config = `${recipe('rig', { serial: path })}commands: [{name: flash, run: [test, -c, ${path}]}]\n`;
  const box = await startBox(t, { config, ...options });
  const rig = toolsOf(box, 'rig');
  const turnOn = async (seconds) => {
    const id = await rig.begin('pump', 1, seconds);
    await waitFor('the pump to run', () => arduino.pump === 'ON');
    return id;
  };
  return { arduino, box, rig, config, turnOn };
}

test('it returns when its time is up, when it is stopped, and when the box is', async (t) => {
  const { arduino, box, rig, turnOn } = await startPump(t);
  const timed = await rig.set('pump', 'on', 2);
  assert.deepEqual([timed.state, JSON.parse(timed.output), arduino.pump], ['done', { pump: { value: 1, returned_to: 0 } }, 'OFF']);

  const stopped = await rig.stop(await turnOn());
  assert.deepEqual([stopped.state, stopped.cleanup, arduino.pump], ['stopped', 'done', 'OFF']);
  assert.equal(stopped.command, 'rig_set pump 1 for 600 s, then 0 (sends "PUMP ON")');
  for (const seconds of [601, 0, -1, 'soon']) await rig.refuses({ point: 'pump', value: 1, seconds }, /at most 600/);

  await turnOn(60);
  box.signal('SIGTERM');
  await box.waitForLog(/Draining/);
  await box.stop();
  assert.deepEqual(arduino.writes().join(), Array(3).fill('PUMP ON,PUMP OFF').join());
});

test('after kill -9 the next start returns it, even though the configuration is broken', async (t) => {
  const { arduino, box, rig, config, turnOn } = await startPump(t);
  const id = await turnOn(60);
  await box.kill();
  assert.equal(arduino.pump, 'ON');
  box.launch({ config: 'instruments: [' });
  assert.equal((await box.exited()).code, 1);
  assert.equal(arduino.pump, 'OFF');
  await box.start({ config });
  const { state, cleanup } = await rig.get(id);
  assert.deepEqual([state, cleanup, arduino.writes()], ['interrupted', 'done', ['PUMP ON', 'PUMP OFF']]);
});

test('meanwhile reads and writes go on, a command waits, and writing again does not extend `max_on`', async (t) => {
  const { arduino, box, rig, turnOn } = await startPump(t);
  const first = await turnOn(300);
  const flash = await (await box.api.post('/api/runs?wait=false', { tool: 'flash' })).json();
  assert.equal((await rig.once('queued')).holder.tool, 'rig_set');
  assert.equal(await rig.value('humidity'), 40);
  assert.match((await rig.set('pump', 1)).error, /not written: it is on already/);

  const second = await rig.begin('pump', 1, 200);
  assert.equal(JSON.parse((await rig.end(first)).output).pump.superseded, true);
  assert.equal(arduino.pump, 'ON');
  assert.equal((await rig.set('pump', 0)).state, 'done');
  assert.deepEqual([(await rig.end(second)).state, (await rig.end(flash.id)).state], ['done', 'done']);
  assert.deepEqual(arduino.writes(), ['PUMP ON', 'PUMP ON', 'PUMP OFF']);
});

test('a return that fails is shown and tried again, even once the instrument has left the file', async (t) => {
  const { arduino, box, rig, turnOn } = await startPump(t);
  const id = await turnOn(60);
  await (await box.api.request('PUT', '/api/config', { body: 'instruments: []\n' })).expect(200);
  arduino.isJammed = true;
  const stopped = await rig.stop(id);
  assert.deepEqual([stopped.cleanup, stopped.needs_clearing], ['failed', true]);
  assert.match(stopped.cleanup_error, /return of rig.pump to 0 failed.*JAMMED/);
  arduino.isJammed = false;
  await waitFor('the cleanup', async () => (await rig.get(id)).cleanup === 'done');
  assert.equal(arduino.pump, 'OFF');
});

test('a viewer and the model may read, and nothing is written without a yes to this very definition', async (t) => {
  const model = await startModel(t);
  const { arduino, box, rig, config } = await startPump(t, { model });
  const viewer = (await addPerson(box, 'vi', 'viewer')).client;
  await (await viewer.post('/api/runs', { tool: 'rig_read' })).expect(200, /-3.5/);
  await (await viewer.post('/api/runs', { tool: 'rig_set', arguments: { point: 'pump', value: 1 } })).expect(403);
  model.reply(call('rig_read', { point: 'humidity' })).reply(call('rig_set', { point: 'pump', value: 1 }));
  await box.api.say('a', 'water the plants');
  assert.match(model.requests[1].results[0].content, /"humidity":{"value":40/);

  const { id } = await rig.ask('pump', 1, 5);
  await (await box.api.request('PUT', '/api/config', { body: config.replace('115200', '9600') })).expect(200);
  await rig.answer(id, true, 409);
  assert.deepEqual(arduino.writes(), []);
});

test('`check` refuses a safe value that cannot be written, and a name that is taken', async (t) => {
  const chiller = recipe('chiller', { tcp: '127.0.0.1:1' });
  for (const [config, cause] of [
    [chiller.replace('safe: 0', 'safe: 0.4'), /agent.yaml:2: the `safe` value of `pump` cannot be sent exactly/],
    [`${chiller}commands: [{name: chiller_read, run: [date]}]`, /the name `chiller_read` is taken/],
  ]) {
    assert.match((await createBox(t, { config }).run(['check'])).stderr, cause);
  }
  assert.match((await createBox(t, { config: chiller }).run(['check'])).stdout, /chiller_read +read-only.*\nchiller_set +gated/);
});
