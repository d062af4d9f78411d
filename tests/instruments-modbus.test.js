// Modbus against pymodbus, and against a bus that misbehaves.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startBox } from './support/index.js';
import { recipe, startModbus, startPeer, toolsOf } from './support/instruments.js';

const device = (name, keys, points) => ({ name, protocol: 'modbus', timeout: '30s', ...keys, points });
const input = (address, type = 'int16') => ({ register: 'input', address, type });

for (const kind of ['tcp', 'rtu', 'serial']) {
  test(`the recipe, with pymodbus on ${kind}`, async (t) => {
    const plc = await startModbus(t, kind);
    const many = Object.fromEntries(Array.from({ length: 130 }, (_, at) => [`p${at}`, input(100 + at)]));
    const wide = { register: 'holding', address: 4, type: 'float32', word_order: 'low_first', writable: true };
    const others = [
      device('second', { ...plc.keys, unit_id: 2, write_multiple: true }, { a: input(0), nan: input(5, 'float32'), absent: input(30001), wide, narrow: { ...wide, address: 0, type: 'uint16', word_order: null } }),
      device('many', plc.keys, many),
    ];
    const box = await startBox(t, { config: recipe('chiller', plc.keys) + others.map((it) => `- ${JSON.stringify(it)}\n`).join('') });
    const [chiller, second] = [toolsOf(box, 'chiller'), toolsOf(box, 'second')];
    const requests = (from) => plc.requests().slice(from).map((request) => request.slice(0, 3).join());

    assert.deepEqual(await chiller.values(), { temperature: -80, flow: 21.1, hours: 70000, setpoint: 0, pump: 0, door: 1 });
    assert.equal((await chiller.read('temperature')).output, '{"temperature":{"value":-80.0,"unit":"°C"}}');
    assert.deepEqual(requests(0).slice(0, 4), ['1,0,1', '2,2,1', '4,0,5', '3,1,1']);
    assert.deepEqual(Object.values(await toolsOf(box, 'many').values()), [...Array(130).keys()]);
    assert.deepEqual(requests(5), ['4,100,125', '4,225,5']);

    assert.deepEqual(await Promise.all([second.value('a'), chiller.value('temperature'), second.value('a')]), [55, -80, 55]);
    await second.fails('absent', /exception 2.*40001 is 0/);
    const partial = await second.read();
    assert.deepEqual([partial.state, JSON.parse(partial.output).a], ['failed', { value: 55 }]);
    assert.match(partial.error, /second.nan: it reports no number/);

    await chiller.refuses({ point: 'setpoint', value: 20.04 }, /nearest that can is 20/);
    await chiller.refuses({ point: 'setpoint', value: -20.1 }, /at least -20/);
    await chiller.refuses({ point: 'setpoint', value: 1, seconds: 5 }, /needs a `safe` value/);
    await chiller.refuses({ point: 'pump', value: 2 }, /from 0 to 1/);
    for (const [tools, ...write] of [[chiller, 'setpoint', -12.3], [second, 'wide', 1.5], [second, 'narrow', 65535], [chiller, 'pump', true, 1]]) {
      const run = await tools.set(...write);
      assert.equal(run.state, 'done', run.error);
    }
    const writes = plc.requests().filter(([code]) => code > 4).map(([code, address, , values]) => [code, address, values]);
    assert.deepEqual(writes, [[6, 1, [65413]], [16, 4, [0, 0x3fc0]], [16, 0, [65535]], [5, 0, [1]], [5, 0, [0]]]);
  });
}

function withCrc(...bytes) {
  let crc = 0xffff;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xa001 : 0);
  }
  return Buffer.from([...bytes, crc & 255, crc >> 8]);
}

test('an RTU bus that echoes, stutters, garbles and answers late', async (t) => {
  const bus = await startPeer(t, undefined, { binary: true });
  const keys = { serial: (await bus.pty()).path, timeout: '2s' };
  const instruments = [device('plain', keys, { a: input(1), b: input(2) }), device('echoing', { ...keys, unit_id: 2, echo: true }, { a: input(1) })];
  const box = await startBox(t, { config: { instruments } });
  const plain = toolsOf(box, 'plain');
  /** Each register holds its address. */
  const reply = (request) => withCrc(request[0], 4, 2, 0, request[3]);

  bus.answer = (request, socket) => (setTimeout(() => socket.write(reply(request).subarray(4)), 50), reply(request).subarray(0, 4));
  assert.equal(await plain.value('a'), 1);
  bus.answer = (request) => Buffer.concat([request, reply(request)]);
  assert.equal(await toolsOf(box, 'echoing').value('a'), 1);
  await plain.fails('a', /set `echo: true`/);
  bus.answer = (request) => reply(request).fill(9, 4, 5);
  await plain.fails('a', /CRC is wrong/);

  bus.answer = () => undefined;
  await plain.fails('a', /timed out: no reply to a read of unit 1/);
  // Busy with the first request, it answers that one and misses the second.
  const late = reply(bus.heard.at(-1));
  bus.answer = () => ((bus.answer = reply), late);
  assert.equal(await plain.value('b'), 2);
});
