// A disk that is full, read-only or damaged, under the real binary.

import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { insertCard } from './support/card.js';
import { call, createBox, gate, seededRandom, sessionId, startBox, startModel } from './support/index.js';

const SEED = Number(process.env.BOTHY_SEED ?? 1);
const FLIPS = Number(process.env.BOTHY_FLIPS ?? 10);
const MIB = 1024 * 1024;

const marking = (box) => ({ commands: [{ name: 'mark', description: 'Leave a mark', run: ['touch', box.path('mark')] }] });
const texts = (model) => model.requests.at(-1).history.map(({ text }) => text);
const listed = async (box) => (await box.api.json('sessions')).sessions.map(({ thread_id: thread }) => thread);

async function boxOnCard(t) {
  const model = (await startModel(t)).always('ok');
  const box = createBox(t, { model, config: marking });
  const card = await insertCard(t, box, 48);
  await box.start();
  for (const thread of ['kept', 'spare']) await box.api.say(thread, 'before');
  return { model, box, card };
}

async function assertReadable(box) {
  assert.ok((await listed(box)).includes('kept'));
  assert.equal((await box.api.replay('kept')).said, 'ok');
}

async function assertWell(box, model) {
  assert.equal((await box.api.say('kept', 'after')).said, 'ok');
  assert.deepEqual(texts(model), ['before', 'ok', 'after']);
  assert.equal((await box.run(['journal', 'verify'])).code, 0);
}

for (const [how, leaveBytes] of [['nearly full', 8 * MIB], ['full to the last byte', 0]]) {
  for (const restarts of [false, true]) {
    test(`a disk ${how} takes no turn, but reads and deletes, and recovers by itself${restarts ? ', after a start in that state' : ''}`, async (t) => {
      const { model, box, card } = await boxOnCard(t);
      card.fill(leaveBytes);
      if (restarts) await box.restart();

      for (const thread of ['kept', 'new']) await (await box.api.turn(thread, 'refused')).expect(507, /disk/);
      await assertReadable(box);
      await (await box.api.delete(`sessions/${sessionId('spare')}`)).expect(204);
      assert.deepEqual(await listed(box), ['kept']);

      card.free();
      await assertWell(box, model);
      await box.restart();
      assert.deepEqual(await listed(box), ['kept']);
    });
  }
}

test('on a disk that keeps filling, people sign in, revoke a token and delete, and all of it is in the audit log', async (t) => {
  const { box, card } = await boxOnCard(t);
  const form = { user: 'ada', password: 'correct horse' };
  await (await box.api.post('/api/users', { name: form.user, role: 'owner', password: form.password })).expect(201);
  const leaked = box.client({ token: await box.createToken('leaked') });
  const whileFull = async (request, status) => (card.fill(), (await request()).expect(status));
  const logIn = () => box.client({ token: null }).post('/login', form);

  const [cookie] = (await whileFull(logIn, 200)).headers['set-cookie'][0].split(';');
  const ada = box.client({ token: null, headers: { cookie } });
  await whileFull(() => ada.delete('/api/tokens/leaked'), 204);
  await (await leaked.get('/api/me')).expect(401);
  await whileFull(() => box.api.delete(`sessions/${sessionId('spare')}`), 204);
  card.fill();
  await box.restart();
  await whileFull(logIn, 200);
  card.fill();
  assert.equal((await box.run(['token', 'revoke', 'test'])).code, 0);

  const { entries } = await ada.json('/api/audit?limit=5');
  assert.deepEqual(entries.map(({ action }) => action).reverse(), ['login', 'token.revoke', 'thread.delete', 'login', 'token.revoke']);

  const reserve = join(box.stateDir, '.reserve');
  truncateSync(reserve);
  assert.deepEqual(await (await whileFull(logIn, 507)).json(), { error: "the box's disk is full" });
  card.free();
  await (await logIn()).expect(200);
  assert.equal(statSync(reserve).size, 4 * MIB);
});

test('with no table and no room for one, the listing pages as before', async (t) => {
  const { box, card } = await boxOnCard(t);
  for (const thread of ['c', 'd', 'e', 'spare']) await box.api.say(thread, 'more');
  async function pages(query) {
    const page = await box.api.json(`sessions?limit=2&${query}`);
    return [page, ...(page.cursor ? await pages(`${query.split('&')[0]}&cursor=${page.cursor}`) : [])];
  }
  const all = () => Promise.all(['order=oldest', 'order=newest'].map(pages));
  const before = await all();
  await box.kill();
  rmSync(join(box.stateDir, 'journal/table'), { recursive: true });
  card.fill();
  await box.start();
  assert.deepEqual(await all(), before);
  assert.ok(!existsSync(join(box.stateDir, 'journal/table')));
});

test('a disk that fills amid five turns ends them with the cause, and runs no tool that it cannot record', async (t) => {
  const { model, box, card } = await boxOnCard(t);
  const [threads, held] = [['a', 'b', 'c', 'd', 'e'], gate()];
  threads.forEach(() => model.reply('Half', held, ...Array(10).fill('x'.repeat(4000)), call('mark')));
  const turns = await Promise.all(threads.map((thread) => box.api.turn(thread, 'first')));
  await held.reached(5);

  card.fill();
  held.open();

  for (const turn of turns) assert.match((await turn.finished()).errorText, /space|full/);
  await assertReadable(box);
  await (await box.api.delete(`sessions/${sessionId(threads.pop())}`)).expect(204);
  card.free();
  for (const thread of threads) {
    assert.equal((await box.api.say(thread, 'again')).said, 'ok');
    assert.equal(texts(model)[0], 'first');
  }
  assert.ok(!existsSync(box.path('mark')));
  await assertWell(box, model);
});

test('a state directory that turns read-only takes no turn, still reads, and recovers by itself', async (t) => {
  const { model, box, card } = await boxOnCard(t);
  card.lock();
  for (const thread of ['kept', 'new']) await (await box.api.turn(thread, 'refused')).expect(500, /read-only/i);
  await (await box.api.delete(`sessions/${sessionId('kept')}`)).expect(500, /read-only/i);
  await assertReadable(box);
  card.unlock();
  await assertWell(box, model);
});

test('a start on a read-only state directory stops, and names it and the cause', async (t) => {
  const { model, box, card } = await boxOnCard(t);
  await box.kill();
  card.lock();
  for (const words of [['serve', '--listen', '127.0.0.1:0'], ['token', 'create', 'another']]) {
    const { code, stdout, stderr } = await box.run(words);
    assert.deepEqual([code, stdout], [1, ''], stderr);
    assert.match(stderr, /read-only/i);
  }
  card.unlock();
  await box.start();
  await assertWell(box, model);
});

/** Three threads of three turns, the last with a tool call, and a copy of the journal to go back to. */
async function stoppedBoxWithThreads(t, options) {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: marking, ...options });
  const threads = ['a', 'b', 'c'];
  for (const round of [1, 2, 3]) {
    if (round === 2) await box.restart();
    for (const thread of threads) {
      if (round === 3) model.reply(call('mark'));
      model.reply(`Answer ${round}.`);
      await box.api.say(thread, `Question ${round}.`);
    }
  }
  model.always('ok');
  const shown = async (chosen = threads) => Promise.all(chosen.map(async (thread) => (await box.api.replay(thread)).events.slice(1)));
  const [listing, replays] = [await box.api.json('sessions'), await shown()];
  await box.stop();
  const journal = join(box.stateDir, 'journal');
  cpSync(journal, box.path('sound'), { recursive: true });
  rmSync(box.path('mark'));
  async function startAfter(damage) {
    await box.kill();
    rmSync(journal, { recursive: true });
    cpSync(box.path('sound'), journal, { recursive: true });
    damage(journal);
    await box.start();
  }
  return { model, box, listing, replays, shown, startAfter };
}

function flip(path, choose) {
  const bytes = readFileSync(path);
  bytes[choose(bytes)] ^= 0x10;
  writeFileSync(path, bytes);
}

test(`a flipped byte in a log hurts that thread alone, which says so and goes on (seed ${SEED})`, async (t) => {
  const { model, box, replays, shown, startAfter } = await stoppedBoxWithThreads(t);
  const below = seededRandom(SEED);
  const places = [() => 0, ({ length }) => length - 1, (bytes) => bytes.indexOf('\n'), ...Array(FLIPS).fill(({ length }) => below(length))];
  for (const [round, place] of places.entries()) {
    await startAfter((journal) => {
      flip(join(journal, readdirSync(journal, { recursive: true }).find((name) => name.includes(sessionId('a')))), place);
      if (round % 2 === 0) rmSync(join(journal, 'table'), { recursive: true });
    });
    assert.deepEqual(await shown(['b', 'c']), replays.slice(1));
    const [hurt] = await shown(['a']);
    // The first record names the thread, and is no part of the conversation.
    if (!isDeepStrictEqual(hurt, replays[0])) assert.match(JSON.stringify(hurt), /damage/, `flip ${round}`);
    assert.equal((await box.api.say('a', 'And now?')).said, 'ok', `flip ${round}`);
    assert.ok(texts(model).filter((text) => /^Question/.test(text)).length >= 2, `flip ${round}: ${texts(model)}`);
    assert.ok(!existsSync(box.path('mark')), 'a tool ran again');
  }
});

test(`whatever happens to the table, every thread is there in full (seed ${SEED})`, async (t) => {
  const { box, listing, replays, shown, startAfter } = await stoppedBoxWithThreads(t);
  const below = seededRandom(SEED);
  const snapshot = (table) => join(table, readdirSync(table).find((name) => name.startsWith('snap')));
  const inUse = (bytes) => {
    for (;;) {
      const place = below(bytes.length);
      if (bytes[place] !== 0) return place;
    }
  };
  const damages = [
    ['no table', (table) => rmSync(table, { recursive: true })],
    ['no data file', (table) => rmSync(join(table, 'db'))],
    ['an empty data file', (table) => truncateSync(join(table, 'db'))],
    ['a data file without its last turn', (table) => truncateSync(join(table, 'db'), readFileSync(join(table, 'db')).lastIndexOf('claim/') - 3000)],
    ['text for a data file', (table) => writeFileSync(join(table, 'db'), 'junk'.repeat(200_000))],
    ['text for its settings', (table) => writeFileSync(join(table, 'conf'), 'junk'.repeat(9))],
    ['no snapshot', (table) => rmSync(snapshot(table))],
    ['a flipped byte in the snapshot', (table) => flip(snapshot(table), inUse)],
    ['half a snapshot', (table) => writeFileSync(`${snapshot(table)}.generating`, '')],
    ...Array.from({ length: FLIPS }, (_, round) => [`flipped byte ${round} in the data file`, (table) => flip(join(table, 'db'), inUse)]),
  ];
  for (const [name, damage] of damages) {
    await t.test(name, async () => {
      await startAfter((journal) => damage(join(journal, 'table')));
      assert.deepEqual(await box.api.json('sessions'), listing);
      assert.deepEqual(await shown(), replays);
      assert.equal((await box.api.say('c', 'And now?')).said, 'ok');
    });
  }
});
