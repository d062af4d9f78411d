// Whatever a stock client does, and whatever a model sends in whichever order, a thread stays usable.
// The scripted model refuses any request that a hosted one would, which fails the test.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PROVIDERS, call, cutOff, fail, gate, reasoning, seededRandom, stop, streamError, usage } from './support/index.js';
import { CLIENTS, openPage } from './support/pages.js';
import { startShed } from './support/shed.js';

const FIRST_SEED = Number(process.env.SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 6);
const ACTIONS = 30;

const WORDS = ['a', ' ', '\n\n', 'é🌡', '"\\', '\u0000\u2028', 'data: [DONE]\n\n', 'x'.repeat(5000)];
const PROMPTS = ['hi', 'hi', 'half \ud83d', '/probe', '/valve', '/valve {', '/nothing', '/compact', '/ask_human_confirm {"question": "?"}', 'y'.repeat(20_000)];
const FILES = [
  { name: 'a.png', mediaType: 'image/png', bytes: Buffer.from('\x89PNG\r\n\x1a\n....', 'latin1') },
  { name: '', mediaType: 'text/plain', bytes: Buffer.alloc(0) },
];
const ANSWERS = { confirm: [{ confirmed: true }, { confirmed: false }], select: [{ index: 0 }, { index: 9 }], input: [{ value: '' }, { value: 'half \ud83d' }] };

class Play {
  trail = [];
  /** The labels of gated commands that were approved. */
  approved = new Set();
  #labels = 0;

  constructor(seed, shed) {
    Object.assign(this, shed, { below: seededRandom(seed) });
    this.page = openPage(this.pick(CLIENTS), shed.box);
    this.model.always((request) => this.#reply(request));
    this.ran();
  }

  pick(list) {
    return list[this.below(list.length)];
  }

  #step() {
    const label = `n${(this.#labels += 1)}`;
    const options = { id: this.pick([undefined, undefined, 'call_0', 'fn.read:0', '']) };
    return this.pick([
      this.pick(WORDS),
      this.pick(WORDS),
      reasoning(this.pick(WORDS)),
      call('probe', { label }, options),
      call('valve', { label }, options),
      this.pick([
        call('ask_human_confirm', { question: '?' }, options),
        call('ask_human_select', { question: '?', options: ['a'] }, options),
        call('ask_human_input', { question: '?' }, options),
      ]),
      call(this.pick(['box_status', 'no such', 'write_file']), this.pick(['', '{', '[]', 'null', '{"__proto__":1}']), options),
    ]);
  }

  #reply({ system }) {
    if (system.startsWith('You summarise')) return this.pick(['SUMMARY', 'SUMMARY', '']);
    if (this.held) return [this.#step(), this.held];
    const steps = Array.from({ length: this.below(4) }, () => this.#step());
    const endings = [[stop('length')], [stop('refusal')], ['!', cutOff()], [streamError('no', 'permission_error')]];
    if (this.below(12) === 0) return [this.pick([fail(400, 'prompt is too long'), fail(403)])];
    return [usage(this.pick([10, 10, 10, 190_000]), 5), ...steps, ...(this.below(6) === 0 ? this.pick(endings) : [])];
  }

  async act() {
    const { page } = this;
    const hasPrompt = page.items.some(({ type }) => type === 'user');
    const names = ['send', 'send', 'sendAndStop', ...(hasPrompt ? ['regenerate', 'edit', 'reload', 'switchClient', 'fallBehind'] : [])];
    const name = page.question && this.below(3) > 0 ? 'answer' : this.pick(names);
    this.trail.push(`${name} (${page.constructor.name})`);
    await this[name](page);
    // Only a page that fell behind can contradict an answer.
    if (!/already answered otherwise/.test(page.refusal?.text)) assert.equal(page.refusal, undefined);
  }

  send(page) {
    return page.send(this.pick(PROMPTS), this.below(5) === 0 ? FILES : []);
  }

  async sendAndStop(page) {
    this.held = gate();
    const turn = page.send('wait');
    await Promise.race([this.held.reached(), turn]);
    await page.stop();
    await turn;
    this.held.open();
    this.held = undefined;
  }

  answer(page) {
    const { kind, message } = page.question;
    if (kind !== 'approve') return page.answer(this.pick(ANSWERS[kind]));
    const approval = this.pick(['no', 'once', 'once']);
    if (approval === 'once') this.approved.add(message.split(' ').at(-1));
    return this.below(2) === 0 ? page.approve(approval) : page.answer({ approval });
  }

  #promptIndex(page) {
    return this.below(page.items.filter(({ type }) => type === 'user').length);
  }

  regenerate(page) {
    return page.regenerate(this.pick([-1, -1, this.#promptIndex(page)]));
  }

  edit(page) {
    return page.edit ? page.edit(this.#promptIndex(page), this.pick(PROMPTS)) : this.send(page);
  }

  reload(page) {
    return page.reload();
  }

  async switchClient(page) {
    this.page = await openPage(this.pick(CLIENTS), this.box, page.thread).reload();
  }

  /** Another page acts, and this one does not hear of it. */
  async fallBehind(page) {
    const other = await openPage(this.pick(CLIENTS), this.box, page.thread).reload();
    await (other.question ? this.answer(other) : this.send(other));
  }
}

for (const provider of PROVIDERS) {
  test(`random clients and a random model (${provider})`, async (t) => {
    const shed = await startShed(t, { provider });
    for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed += 1) {
      await t.test(`SEED=${seed}`, async (t) => {
        const play = new Play(`${seed}${PROVIDERS.indexOf(provider)}`, shed);
        t.after(() => t.passed === false && t.diagnostic(play.trail.slice(-8).join(', ')));

        for (let action = 0; action < ACTIONS; action += 1) await play.act();

        shed.model.always('Still here.');
        assert.deepEqual([(await play.page.send('there?')).error, play.page.lines.at(-1)], [undefined, 'text: Still here.']);
        assert.deepEqual(shed.model.faults.splice(0), []);
        const labelled = shed.ran().filter((line) => !line.endsWith(' x'));
        assert.deepEqual(labelled, [...new Set(labelled)], 'a command ran twice');
        assert.deepEqual(labelled.filter((line) => line.startsWith('valve') && !play.approved.has(line.slice(6))), [], 'ran unapproved');
        const replays = [];
        for (const client of CLIENTS) {
          const { items } = await openPage(client, shed.box, play.page.thread).reload();
          replays.push(items.filter(({ type }) => type === 'user' || type === 'call').map(({ text, id, state }) => text ?? `${id} ${state}`));
        }
        assert.deepEqual(replays.slice(1), [replays[0], replays[0]]);
      });
    }
  });
}

test('a cursor, a query or a credential that is damaged at random is never a fault of the box', async (t) => {
  const { model, box } = await startShed(t);
  model.always('ok');
  for (const thread of ['a', 'b']) await box.api.say(thread, 'hi');
  const { cursor } = await box.api.json('sessions?limit=1');
  const below = seededRandom(FIRST_SEED);
  const junk = ['', '%', '%00', '%ff', '%F0%9F', '=', ';', ',', '&', '-', '.', '/', '%22', '9'.repeat(30)];
  const damage = (text, at = below(text.length)) => text.slice(0, at) + junk[below(junk.length)] + text.slice(at + below(3));

  const seen = new Set();
  for (let round = 0; round < 10 * SEEDS; round += 1) {
    for (const query of [`cursor=${encodeURIComponent(cursor)}`, 'limit=1&order=newest&q=hi', 'id=a&id=b']) {
      const reply = await box.api.get(`sessions?${damage(query)}`);
      assert.ok(reply.status === 200 ? (await reply.json()).sessions.length <= 2 : await reply.expect(400, /\w/));
      seen.add(reply.status);
    }
    const token = damage(box.token);
    const reply = await box.api.request('GET', 'card', { headers: { authorization: `Bearer ${token}`, cookie: damage('a=b; iris_webui_session=00') } });
    await (await reply.expect(token === box.token ? 200 : 401)).text();
  }
  assert.equal(seen.size, 2);
});
