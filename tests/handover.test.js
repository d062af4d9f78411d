// Handing a chat to a colleague, on both back ends.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { addUser, button, choose, field, link, PHONE, say, see, startBrowser } from './support/browser.js';
import { insertCard } from './support/card.js';
import { call, createBox, gate, promptBody, reasoning, seededRandom, sessionId, startBox, startModel, usage, waitFor } from './support/index.js';
import { openSocket } from './support/iris.js';
import { ran, sharedShed, startBoxes, startNats } from './support/nats.js';
import { CLIENTS, openPage } from './support/pages.js';
import { startShed } from './support/shed.js';

const MIB = 1024 * 1024;

async function colleague(box, name, role = 'member', on = box) {
  await (await box.api.post('/api/users', { name, role, password: 'correct horse' })).expect(201);
  const token = await box.createToken('t', '--user', name);
  return Object.assign(on.client({ token }), { token });
}

const handOver = (box, thread, to, query = '') => box.api.post(`sessions/${sessionId(thread)}/handover${query}`, { to });
const chats = async (client) => (await client.json('sessions')).sessions;
const heard = (model) => model.requests.at(-1).history.filter(({ type }) => type !== 'reasoning');

/** Hands a thread over, and gives the recipient's row of the copy. */
async function copyFor(client, box, thread, to = 'bo') {
  const { id } = await (await (await handOver(box, thread, to)).expect(201)).json();
  return (await chats(client)).find((row) => row.id === id);
}

function attaching(thread, text, bytes) {
  const body = promptBody(thread, text);
  body.messages[0].parts.push({ type: 'file', mediaType: 'application/octet-stream', filename: 'run 1.csv', url: `data:;base64,${bytes.toString('base64')}` });
  return body;
}

/** The files under `folder` that belong to a thread. */
const filesOf = (folder, session) =>
  readdirSync(folder, { recursive: true }).filter((path) => path.includes(session)).map((path) => join(folder, path)).filter((path) => statSync(path).isFile());

/** The recipient reads on `far`, which is another box where there are two. `logOf` gives all that a thread's log holds. */
async function stories(t, model, box, far, logOf) {
  const bo = await colleague(box, 'bo', 'member', far);
  const pageOn = (thread) => openPage('ai7', box, thread);
  const story = (name, body) => t.test(name, () => (model.reset(), body()));

  await story('the colleague sees it arrive, with its sender and its files, and continues it', async () => {
    const [data, long] = [randomBytes(100_000), 'é'.repeat(30_000)];
    model.reply(reasoning('hm'), 'Noting. ', call('write_file', { path: 'notes/a.txt', content: long })).reply('Noted.');
    await (await box.api.post('vercel', attaching('t', `Look. ${long}`, data))).finished();
    const name = /attachments\/(\S+)/.exec(model.requests[0].prompt)[1];
    const events = await bo.get('/api/events');
    await events.until('all');

    const copy = await copyFor(bo, box, 't');

    while ((await events.until('thread')).id !== copy.id);
    events.close();
    assert.deepEqual([copy.from, copy.title, copy.running], ['owner', (await chats(box.api))[0].title, false]);
    const [theirs, ours] = [await bo.replay(copy.id), await box.api.replay('t')];
    assert.deepEqual([theirs.said, theirs.reasoned], [ours.said, 'hm']);
    assert.equal(theirs.all('data-warning')[0].data.error, 'handed over by owner to bo');
    await (await box.api.get(`vercel/sessions/${copy.id}`)).expect(404);

    await (await box.api.delete(`sessions/${sessionId('t')}`)).expect(204);
    const file = await (await bo.get(`sessions/${copy.id}/files/${name}`)).expect(200);
    assert.match(file.headers['content-disposition'], /''run%201%2Ecsv$/);
    assert.ok(data.equals(await file.bytes()));
    const before = heard(model);
    model.reply(call('read_file', { path: 'notes/a.txt' }), call('list_files', { path: 'attachments' })).reply('Still here.');
    // A working folder is on the box that ran the tools.
    await box.client({ token: bo.token }).say(copy.thread_id, 'And now?');
    assert.deepEqual(heard(model).slice(0, before.length), before);
    assert.match(JSON.stringify(heard(model).slice(before.length)), /Noted\..*handed a copy.*And now\?/);
    const [note, listing] = model.requests.at(-1).results.slice(-2).map(({ content }) => JSON.parse(content));
    assert.deepEqual([note.bytes, listing.files.map((file) => file.name)], [60_000, [name]]);
  });

  await story('an open question, a standing approval and memories stay behind', async () => {
    const page = pageOn('asks');
    model.reply(call('memory_write', { key: 'k', description: 'a private habit', content: 'x' }), call('valve')).reply(call('heater', {}, { id: 'open' }), call('probe'));
    await (await page.send('go')).approve('always');
    const held = await box.api.json(`sessions?id=${page.session}&detail`);
    assert.deepEqual([held.sessions[0].always, held.sessions[0].waiting], [['valve'], true]);

    const copy = await copyFor(bo, box, 'asks');

    const [row] = (await bo.json(`sessions?id=${copy.id}&detail`)).sessions;
    assert.deepEqual([row.always, row.waiting], [[], false]);
    const asBo = { url: far.url, baseUrl: far.baseUrl, fetch: far.fetch, token: bo.token };
    for (const client of CLIENTS) {
      const theirs = await openPage(client, asBo, copy.thread_id).reload();
      assert.equal(theirs.question, undefined, client);
      assert.equal(theirs.lines[0], 'user: go');
    }
    model.reply(call('valve'));
    const theirs = await (await openPage('ai7', asBo, copy.thread_id).reload()).send('again');
    assert.equal(theirs.question.kind, 'approve');
    assert.doesNotMatch(model.requests.at(-1).system, /private habit/);
    assert.match(JSON.stringify(heard(model)), /not answered: the chat was handed over/);

    model.reply('Warm.');
    assert.equal((await page.approve('once')).lines.at(-1), 'text: Warm.');
    assert.deepEqual([...new Set([box, far])].flatMap(ran), ['valve x', 'heater x', 'probe x']);
  });

  await story('a message that waits behind a question stays behind', async () => {
    const [socket, held] = [await openSocket(t, box, { thread: 'waits' }), gate()];
    model.reply(held, call('valve')).reply('ok');
    socket.say('open it');
    await held.reached();
    socket.say('/probe');
    await box.waitForLog(/Stored a message for a busy thread/);
    held.open();
    await socket.until('end');

    const copy = await copyFor(bo, box, 'waits');

    assert.equal((await bo.say(copy.thread_id, 'go on')).said, 'ok');
    const prompts = (await bo.replay(copy.id)).all('data-user-message').map(({ data }) => data.text);
    assert.deepEqual(prompts, ['open it', 'go on']);
  });

  await story('a repeat gives the same copy, until the chat changes or the copy is deleted', async () => {
    model.always('ok');
    await box.api.say('twice', 'one');
    const count = (await chats(bo)).length;
    const replies = await Promise.all([handOver(box, 'twice', 'bo'), handOver(box, 'twice', 'BO')]);
    assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 201]);
    const { id, repeat } = await (await (await handOver(far, 'twice', 'bo')).expect(200)).json();
    assert.deepEqual([repeat, (await chats(bo)).length], [true, count + 1]);
    await (await bo.delete(`sessions/${id}`)).expect(204);
    assert.equal((await copyFor(bo, box, 'twice')).id, id);

    const [{ revision }] = (await box.api.json(`sessions?id=${sessionId('twice')}`)).sessions;
    await box.api.say('twice', 'two');
    await (await handOver(box, 'twice', 'bo', `?revision=${revision}`)).expect(412);
    assert.notEqual((await copyFor(bo, box, 'twice')).id, id);
    const { entries } = await box.api.json(`/api/audit?q=${sessionId('twice')}`);
    assert.deepEqual(entries.map(({ who, action }) => `${who} ${action}`), Array(3).fill('owner thread.handover'));
    assert.equal(entries.at(-1).detail, `${sessionId('twice')} to bo as ${id}`);
  });

  await story('a running turn and a wrong recipient are refused; a viewer can be one', async () => {
    const [vi, held] = [await colleague(box, 'vi', 'viewer'), gate()];
    await colleague(box, 'gone');
    await (await box.api.delete('/api/users/gone')).expect(204);
    model.reply('Half', held).always('ok');
    const turn = await box.api.turn('busy', 'go');
    await turn.until('text-delta');
    await (await handOver(far, 'busy', 'vi')).expect(409, /a turn is running/);
    await box.api.post('sessions/busy/stop');
    await turn.finished();
    await (await handOver(box, 'busy', 'gone')).expect(404, /no user "gone"/);
    await (await handOver(box, 'busy', 'owner')).expect(400, /yours already/);
    assert.deepEqual((await bo.json('/api/colleagues')).users, [{ name: 'owner', role: 'owner' }, { name: 'vi', role: 'viewer' }]);

    const copy = await copyFor(vi, box, 'busy', 'vi');

    assert.equal(copy.terminal, 'suspended');
    await vi.say(copy.thread_id, 'more');
    assert.doesNotMatch(JSON.stringify(model.requests.at(-1).tools), /valve/);
  });

  await story('whatever was edited, reset or compacted, the model hears the same from the copy, which holds no more', async () => {
    const below = seededRandom(Number(process.env.BOTHY_SEED ?? 1));
    const padded = (text) => text + ' pad'.repeat(below(2) * 6000);
    model.always(({ system, history }) => {
      if (system.startsWith('You summarise')) return padded('SUMMARY');
      return history.at(-1).type === 'user' && below(3) === 0 ? [reasoning(padded('hm')), call('box_status')] : [padded('Answer'), '.'];
    });
    for (const thread of ['r1', 'r2', 'r3']) {
      const [kept, gone] = [[], []];
      const deck = ['say', 'say', 'say', 'say', 'edit', 'edit', 'compact', 'compact', thread === 'r1' ? 'reset' : 'say'];
      const shuffled = deck.map((action) => [below(1000), action]).sort(([one], [other]) => one - other).map(([, action]) => action);
      for (const [step, action] of ['say', 'say', ...shuffled].entries()) {
        const mark = `<${thread}.${step}>`;
        const body = promptBody(thread, padded(mark));
        if (action === 'reset' || action === 'compact') {
          await (await box.api.post(`sessions/${sessionId(thread)}/${action}`)).expect(204);
          if (action === 'reset') gone.push(...kept.splice(0));
        } else {
          if (action === 'edit' && kept.length) {
            const replaced = kept.splice(below(kept.length));
            gone.push(...replaced);
            body.messageId = body.messages[0].id = replaced[0].id;
          }
          await (await box.api.post('vercel', body)).finished();
          kept.push({ id: body.messages[0].id, mark });
        }
      }
      // The title was made from the first message, and travels.
      await (await box.api.patch(`sessions/${sessionId(thread)}`, { title: thread })).expect(200);
      const copy = await copyFor(bo, box, thread);
      assert.equal((await bo.replay(copy.id)).said, (await box.api.replay(thread)).said);
      const firstRequest = async (client, id) => (model.reply('ok'), await client.say(id, 'END'), heard(model).map((item) => item.text ?? item.content ?? item.name).join(''));
      const [ours, theirs] = [await firstRequest(box.api, thread), await firstRequest(bo, copy.thread_id)];
      assert.ok(theirs.replace(/"owner" handed a copy.*holds for them\./, '') === ours, thread);
      const stored = await logOf(copy.id);
      assert.deepEqual([...kept, ...gone].filter(({ mark }) => stored.includes(mark)), kept);
    }
    assert.equal((await box.run(['journal', 'verify'])).code, 0);
  });
}

test('on one box', async (t) => {
  const model = await startModel(t);
  const box = await startBox(t, { model, config: sharedShed });
  await stories(t, model, box, box, (id) => filesOf(box.stateDir, id).map((path) => readFileSync(path, 'utf8')).join());
});

test('on JetStream', async (t) => {
  const [model, nats] = [await startModel(t), await startNats(t)];
  const [a, b] = await startBoxes(t, 2, nats, { model, config: sharedShed });
  const stream = (await nats.api('STREAM.NAMES')).streams.find((name) => !name.endsWith('_values'));
  async function logOf(id, seq = 1) {
    const { message } = await nats.api(`STREAM.MSG.GET.${stream}`, { seq, next_by_subj: `bothy.${stream}.log.*.${id}` });
    return message ? atob(message.data) + (await logOf(id, message.seq + 1)) : '';
  }
  await stories(t, model, a, b, logOf);

  await t.test('another box removes what a dead one left half copied', async () => {
    const cy = await colleague(a, 'cy', 'member', b);
    model.always('ok');
    await (await a.api.post('vercel', attaching('big', 'Keep.', randomBytes(8 * MIB)))).finished();
    const messages = async () => (await nats.api(`STREAM.INFO.${stream}`)).state.messages;
    const before = await messages();
    const cut = handOver(a, 'big', 'cy').catch(() => 'cut');
    await waitFor('a part of the file', async () => (await messages()) > before + 10);
    await a.kill();
    assert.deepEqual([await cut, await chats(cy)], ['cut', []]);
    await waitFor('the half to go', async () => (await messages()) <= before);
  });
});

test('a copy that is cut short leaves nothing, and can be sent again', async (t) => {
  const model = (await startModel(t)).always('ok');
  const box = createBox(t, { model });
  const card = await insertCard(t, box, 56);
  await box.start();
  const bo = await colleague(box, 'bo');
  const { account } = await bo.json('/api/me');
  const left = () => filesOf(box.stateDir, account).filter((path) => path.includes('/w-'));
  await (await box.api.post('vercel', attaching('t', 'First.', randomBytes(1000)))).finished();
  await (await box.api.post('vercel', attaching('t', 'Second.', randomBytes(4 * MIB)))).finished();

  card.fill(34 * MIB);
  await (await handOver(box, 't', 'bo')).expect(507, /disk/);
  assert.deepEqual([await chats(bo), left()], [[], []]);
  card.free();

  // Opening a FIFO waits, so the copy stands still at the second file.
  const second = filesOf(box.stateDir, sessionId('t')).find((path) => statSync(path).size === 4 * MIB);
  const bytes = readFileSync(second);
  rmSync(second);
  execFileSync('mkfifo', [second]);
  for (const losesTable of [false, true]) {
    const cut = handOver(box, 't', 'bo').catch(() => 'cut');
    await waitFor('the first file', () => left().some((path) => path.includes('/titles/')));
    assert.deepEqual(await chats(bo), []);
    await box.kill();
    if (losesTable) rmSync(box.path('state/journal/table'), { recursive: true });
    await box.start();
    bo.close();
    assert.deepEqual([await cut, await chats(bo), left()], ['cut', [], []]);
  }

  rmSync(second);
  writeFileSync(second, bytes);
  const copy = await copyFor(bo, box, 't');
  await box.kill();
  await box.start();
  bo.close();
  assert.equal((await bo.replay(copy.id)).said, 'okok');
});

test('a long chat is copied in flat memory, with a budget of its own, and links in its folder lead nowhere', async (t) => {
  const model = await startModel(t, { contextTokens: 100_000_000 });
  const box = await startBox(t, { model, config: { llm: { budget: { max_tokens: 1000 } } } });
  const bo = await colleague(box, 'bo');
  model.reply('ok').reply(usage(2000, 5), ...Array(1024).fill('x'.repeat(8192))).reply('Going on.');
  await box.api.say('short', 'hi');
  await box.api.say('long', 'hi');
  assert.match((await box.api.say('long', 'more')).errorText, /token budget/);
  const folder = box.path('state/threads', (await box.api.json('/api/me')).account, sessionId('long'));
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'run.sh'), Buffer.alloc(8 * MIB), { mode: 0o700 });
  symlinkSync(box.path('state/store/accounts'), join(folder, 'link'));
  await copyFor(bo, box, 'short');
  const before = box.memoryKiB();

  const copy = await copyFor(bo, box, 'long');

  assert.ok(box.memoryKiB() - before < 2048, `${box.memoryKiB() - before} KiB more`);
  const theirs = box.path('state/threads', (await bo.json('/api/me')).account, copy.id);
  const { size, mode } = statSync(join(theirs, 'run.sh'));
  assert.deepEqual([size, mode & 0o777, existsSync(join(theirs, 'link'))], [8 * MIB, 0o700, false]);
  assert.equal((await bo.say(copy.thread_id, 'more')).said, 'Going on.');
  assert.equal(heard(model)[1].text.length, 8 * MIB);
});

test("a sub-agent's chat goes on with this box's model", async (t) => {
  const far = await startShed(t);
  const pump = { bridge_url: far.box.url, description: 'Dosing', token: far.box.token, ca_file: far.box.path('state/ca/root.crt') };
  const { model, box } = await startShed(t, { config: { agents: { pump } } });
  const bo = await colleague(box, 'bo');
  far.model.reply('Dosed.').reply(call('valve'));
  for (const text of ['dose', 'open']) await (await box.api.post('vercel?agent=pump', promptBody('t', text))).finished();

  const copy = await copyFor(bo, box, 't');

  assert.deepEqual([copy.agent, copy.waiting], [undefined, false]);
  model.reply('At home.');
  assert.equal((await bo.say(copy.thread_id, 'and now?')).said, 'At home.');
  assert.match(JSON.stringify(heard(model)), /dose.*Dosed\..*open/);
  assert.deepEqual(far.ran(), []);
});

test('in the console', async (t) => {
  const { model, box } = await startShed(t);
  for (const [name, role] of [['ada', 'member'], ['bo', 'member'], ['cy', 'viewer']]) await addUser(box, name, role);
  const visit = await startBrowser(t, box);
  const [ada, bo] = [await visit(t, { ...PHONE, user: 'ada' }), await visit(t, { user: 'bo' })];
  const picture = (page, name) => process.env.BOTHY_SCREENSHOTS && page.screenshot({ path: join(process.env.BOTHY_SCREENSHOTS, `${name}.png`), animations: 'disabled' });
  await see(bo, 'Your chats will appear here.');
  model.reply('I will open it.', call('valve')).reply('Where we left off.');
  await say(ada, 'Flush the line');
  await ada.getByLabel('Approval').waitFor();

  for (const outcome of ['Sent a copy to bo.', 'bo already has a copy']) {
    await choose(ada, 'Hand over');
    await field(ada, 'Colleague').selectOption('bo');
    assert.deepEqual(await field(ada, 'Colleague').locator('option').allTextContents(), ['Choose…', 'owner', 'bo', 'cy (viewer)']);
    await picture(ada, 'handover-dialog');
    await button(ada, 'Send copy').click();
    await see(ada, outcome);
    if (outcome.startsWith('Sent')) await see(bo, 'ada handed you a chat');
  }

  await link(bo, 'Flush the line from ada').click();
  await see(bo, 'Handed over by ada to bo');
  await picture(bo, 'handover-copy');
  assert.equal(await button(bo.locator('.turn'), 'Approve').count() + (await bo.getByLabel('Approval').count()), 0);
  await say(bo, 'Where were we?');
  await see(bo, 'Where we left off.');
});
