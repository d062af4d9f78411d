// Iris's surfaces through clients that are not bothy's: `ws` and `eventsource`.

import { once } from 'node:events';
import { EventSource } from 'eventsource';
import { WebSocket } from 'ws';
import { atEnd, waitFor, withDeadline } from './wait.js';

/** Frames or events as they come, taken in order. */
class Inbox {
  all = [];
  #taken = 0;

  /** All that has not been taken yet, up to the first of a type or that a function accepts. */
  async until(wanted) {
    const accepts = typeof wanted === 'function' ? wanted : (frame) => (frame.type ?? frame.kind) === wanted;
    const find = () => this.all.findIndex((frame, index) => index >= this.#taken && accepts(frame)) + 1;
    const end = await waitFor(`${wanted} after ${JSON.stringify(this.all.slice(this.#taken)).slice(0, 500)}`, find);
    const frames = this.all.slice(this.#taken, end);
    this.#taken = end;
    return frames;
  }
}

/** Rejects with `{status}` if the box refuses it. A null token sends none. */
export async function openSocket(t, box, query, { token = box.token, headers, protocols } = {}) {
  const url = `wss://${box.address}/ws?${new URLSearchParams(query)}`;
  const ws = new WebSocket(url, protocols, { ca: box.root, headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers } });
  const socket = Object.assign(new Inbox(), {
    ws,
    box,
    send: (frame) => ws.send(JSON.stringify(frame)),
    say: (text, more) => socket.send({ type: 'message', text, ...more }),
    command: (action) => socket.send({ type: 'command', action }),
    /** Sends a message, and gives the frames up to the end of a turn. */
    turn: (text, more) => (socket.say(text, more), socket.until('end')),
    closed: new Promise((resolve) => ws.on('close', (code, reason) => resolve({ code, reason: String(reason) }))),
  });
  ws.on('message', (data) => socket.all.push(JSON.parse(data))).on('error', () => {});
  const refused = once(ws, 'unexpected-response').then(([, { statusCode }]) => Promise.reject({ status: statusCode }));
  atEnd(t, () => ws.terminate());
  await withDeadline('a socket to open', Promise.race([once(ws, 'open'), refused]));
  return socket;
}

export async function openStream(t, box, session) {
  const fetch = (url, init) => box.fetch(url, { ...init, headers: { ...init.headers, authorization: `Bearer ${box.token}` } });
  const source = new EventSource(`${box.url}/sessions/${session}/stream`, { fetch });
  const stream = new Inbox();
  for (const kind of ['thinking', 'status', 'tool', 'file', 'final', 'question', 'end']) {
    source.addEventListener(kind, ({ data }) => stream.all.push({ event: kind, named: kind, ...JSON.parse(data) }));
  }
  atEnd(t, () => source.close());
  await withDeadline('a stream to open', once(source, 'open'));
  return stream;
}

/** Each frame in a word or two, with bubbles named A, B… as they first appear. */
export function outline(frames) {
  const bubbles = [];
  return frames.map(({ type, id, phase, toolName, text, message }) => {
    if (type === 'tool') return `tool ${phase} ${toolName}`;
    if (type === 'error') return `error ${message}`;
    if (!id || type === 'end') return type;
    if (!bubbles.includes(id)) bubbles.push(id);
    return [type, 'ABCDEFGH'[bubbles.indexOf(id)], text].filter(Boolean).join(' ');
  });
}

/** A new session's id, and its routes. */
export async function openSession(client, fields) {
  const reply = await client.post('/sessions', { originChannel: 'C1', originThreadTs: '1.2', ...fields });
  const { sessionId: id } = await (await reply.expect(201)).json();
  const post = (route, json = {}, options) => client.post(`/sessions/${id}/${route}`, json, options);
  const ok = async (route, json) => (await (await post(route, json)).expect(200)).json();
  const history = async () => (await client.json(`/sessions/${id}/history`)).history;
  return { id, post, ok, history, say: (text, more) => ok('message', { text, ...more }) };
}

/** Waits until a running turn has stored `count` messages that wait for it or join it. */
export function waitForQueued(box, count) {
  return waitFor(`${count} queued messages`, () => (box.logs.match(/Stored a message/g)?.length ?? 0) >= count);
}
