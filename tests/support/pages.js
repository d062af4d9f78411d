// The stock clients from npm, behind one interface. A client's own error or warning fails the test.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { HttpAgent } from '@ag-ui/client';
import * as ai6 from 'ai6';
import * as ai7 from 'ai7';
import { sessionId } from './client.js';
import { waitFor, withDeadline } from './wait.js';

export const AI_SDKS = ['ai6', 'ai7'];
export const CLIENTS = [...AI_SDKS, 'ag-ui'];

const REQUESTS_PER_ACTION_MAX = 3;

/** Early versions of `ai` 6 fail on a field that they do not know, where the ones here overlook it. */
const CHUNK_FIELDS = {
  start: 'messageId',
  finish: 'finishReason',
  error: 'errorText',
  'tool-input-available': 'toolCallId toolName input dynamic',
  'tool-output-available': 'toolCallId output dynamic providerExecuted',
  'tool-output-error': 'toolCallId errorText dynamic providerExecuted',
  'tool-approval-request': 'toolCallId approvalId',
  'tool-output-denied': 'toolCallId',
  'start-step': '',
  'finish-step': '',
  ...Object.fromEntries(['text', 'reasoning'].flatMap((kind) => [[`${kind}-start`, 'id'], [`${kind}-delta`, 'id delta'], [`${kind}-end`, 'id']])),
};

const warnings = [];
console.warn = console.error = (...words) => warnings.push(words.join(' '));

/**
 * A page on a thread. Its actions resolve with the page once it is at rest:
 * `send(text, files)`, `approve('no' | 'once' | 'always')`, `answer(fields)`, `regenerate()` and `reload()`.
 * It shows `items`, the open `question`, and the `error` that the box sent in the latest action.
 */
export function openPage(client, box, thread = randomUUID(), options = {}) {
  return client === 'ag-ui' ? new AgUiPage(box, thread) : new AiSdkPage({ ai6, ai7 }[client], box, thread, options);
}

class Page {
  /** The bodies that the client posted. */
  posted = [];
  /** The events of the latest action, as the client was given them. */
  events = [];
  /** The HTTP refusal that the latest action met: `{status, text}`. */
  refusal;
  /** How many keep-alive comments have come. */
  comments = 0;
  #requests = 0;
  #link;

  constructor(box, thread) {
    this.box = box;
    this.thread = thread;
    this.session = sessionId(thread);
    this.headers = { authorization: `Bearer ${box.token}` };
  }

  /** Follows the box to its new port, and keeps a copy of what passes. */
  fetch = async (url, init) => {
    assert.ok((this.#requests += 1) <= REQUESTS_PER_ACTION_MAX, 'the client keeps posting');
    if (init.body) this.posted.push(JSON.parse(init.body));
    const response = await this.box.fetch(this.box.url + new URL(url).pathname, init);
    if (!response.ok) this.refusal = { status: response.status, text: await response.clone().text() };
    if (response.status !== 200) return response;
    const decoder = new TextDecoder();
    let rest = '';
    const tap = new TransformStream({
      start: (controller) => void (this.#link = controller),
      transform: (chunk, controller) => {
        const frames = (rest + decoder.decode(chunk, { stream: true })).split('\n\n');
        rest = frames.pop();
        this.comments += frames.filter((frame) => frame.startsWith(':')).length;
        this.events.push(...frames.filter((frame) => frame.startsWith('data: {')).map((frame) => JSON.parse(frame.slice(6))));
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(tap), { headers: response.headers });
  };

  /** Fails the open stream as a browser does when the network goes. */
  dropLink() {
    this.#link.error(new TypeError('network error'));
  }

  async act(action) {
    [this.events, this.refusal, this.#requests] = [[], undefined, 0];
    await withDeadline('a page to come to rest', action());
    assert.deepEqual(warnings.splice(0), [], 'the client warned');
    assert.deepEqual(this.events.filter((event) => Object.values(event).includes(null)), [], 'a null in place of an absent field');
    assert.ok(!this.events.slice(0, -1).some(({ type }) => ['finish', 'RUN_FINISHED', 'RUN_ERROR'].includes(type)) || this.#requests > 1, 'events after the ending');
    return this;
  }

  /** Presses a Stop button that is wired to the stop route. */
  async stop() {
    return (await (await this.box.api.post(`sessions/${encodeURIComponent(this.thread)}/stop`)).expect(200)).json();
  }

  all(type) {
    return this.events.filter((event) => event.type === type);
  }

  get error() {
    return this.refusal?.text ?? this.all('error')[0]?.errorText ?? this.all('RUN_ERROR')[0]?.message;
  }

  get calls() {
    return this.items.filter(({ type }) => type === 'call');
  }

  /** The conversation in short, such as `['user: hi', 'call: done', 'text: Hello.']`. */
  get lines() {
    return this.items.map(({ type, text, state }) => `${type}: ${text ?? state}`);
  }

  shows(line) {
    return waitFor(`"${line}" on the page`, () => this.lines.includes(line));
  }
}

const STATES = { 'output-available': 'done', 'output-error': 'error', 'output-denied': 'denied' };
const isDenial = (output) => output?.startsWith('{"allowed":false');

class AiSdkPage extends Page {
  #ai;
  #errors = [];

  /** `sendWhen` names the SDK's own rule for posting by itself. */
  constructor(ai, box, thread, { sendWhen = 'lastAssistantMessageIsCompleteWithApprovalResponses' }) {
    super(box, thread);
    this.#ai = ai;
    const state = {
      status: 'ready',
      messages: [],
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: structuredClone,
    };
    this.chat = new (class extends ai.AbstractChat {})({
      id: thread,
      state,
      transport: new ai.DefaultChatTransport({ api: `${box.baseUrl}/vercel`, headers: this.headers, fetch: this.fetch }),
      sendAutomaticallyWhen: ai[sendWhen],
      onError: (error) => this.#errors.push(error),
    });
  }

  async act(action) {
    await super.act(async () => {
      await action();
      // The SDK starts its automatic request without waiting for it.
      await new Promise(setImmediate);
      await waitFor('the SDK to finish', () => ['ready', 'error'].includes(this.chat.status));
    });
    for (const { type, ...fields } of this.events) {
      const known = (type.startsWith('data-') ? 'id data transient' : CHUNK_FIELDS[type]).split(' ');
      assert.deepEqual(Object.keys(fields).filter((name) => !known.includes(name)), [], `unknown fields in ${type}`);
    }
    for (const error of this.#errors.splice(0)) if (![this.error, 'network error'].includes(error.message)) throw error;
    return this;
  }

  #message(text, files = []) {
    const part = ({ name, mediaType, bytes }) => ({ type: 'file', filename: name, mediaType, url: `data:${mediaType};base64,${bytes.toString('base64')}` });
    return { text, files: files.map(part) };
  }

  send(text, files) {
    return this.act(() => this.chat.sendMessage(this.#message(text, files)));
  }

  /** Replaces the user's message of this index. */
  edit(index, text) {
    return this.act(() => this.chat.sendMessage({ text, messageId: this.#prompts.at(index).id }));
  }

  regenerate(index = -1) {
    return this.act(() => this.chat.regenerate({ messageId: this.#prompts.at(index).id }));
  }

  resume() {
    return this.act(() => this.chat.resumeStream());
  }

  /** With the SDK's own approval, which has no "always". */
  approve(approval) {
    if (approval === 'always') return this.answer({ approval });
    return this.act(() => this.chat.addToolApprovalResponse({ id: this.question.id, approved: approval === 'once' }));
  }

  answer(fields) {
    const { call: toolUseId, kind } = this.question;
    return this.act(() => this.chat.sendMessage(undefined, { body: { fiskAnswer: { toolUseId, kind, ...fields } } }));
  }

  /** Shows the replay, which is one message, split where the user spoke. */
  reload() {
    return this.act(async () => {
      const response = await this.fetch(`${this.box.baseUrl}/vercel/sessions/${this.session}`, { headers: this.headers });
      const stream = this.chat.transport.processResponseStream(response.body);
      let whole = { parts: [] };
      for await (whole of this.#ai.readUIMessageStream({ stream, onError: (error) => this.#errors.push(error) }));
      const messages = [];
      for (const part of whole.parts) {
        if (part.type === 'data-user-message') {
          messages.push({ id: part.data.messageId, role: 'user', parts: [{ type: 'text', text: part.data.text }] });
          continue;
        }
        if (messages.at(-1)?.role !== 'assistant') messages.push({ id: randomUUID(), role: 'assistant', parts: [] });
        messages.at(-1).parts.push(part);
      }
      this.chat.messages = messages;
    });
  }

  get #prompts() {
    return this.chat.messages.filter(({ role }) => role === 'user');
  }

  get items() {
    return this.chat.messages.flatMap(({ role, parts }) =>
      parts.flatMap(({ type, text, state, toolCallId: id, toolName: name, input, output, errorText }) => {
        if (type === 'text' || type === 'reasoning') return { type: role === 'user' ? role : type, text };
        if (type !== 'dynamic-tool') return [];
        return { type: 'call', id, name, input, output: output ?? errorText, state: isDenial(output) ? 'denied' : (STATES[state] ?? 'open') };
      }),
    );
  }

  get question() {
    const parts = this.chat.lastMessage?.parts ?? [];
    const open = parts.findLast(({ state }) => state === 'approval-requested' || state === 'input-available');
    if (open?.state === 'approval-requested') return { kind: 'approve', id: open.approval.id, call: open.toolCallId, message: open.input.command };
    const asked = open && parts.find(({ type, id }) => type === 'data-question' && id === open.toolCallId)?.data;
    return asked && { kind: asked.kind, call: asked.toolUseId, message: asked.question, options: asked.options, default: asked.default };
  }

  /** The values of bothy's own events of this name, in the latest action. */
  extras(name) {
    return this.all(`data-${name.replace('_', '-')}`).map(({ data }) => data);
  }
}

class AgUiPage extends Page {
  #failedCalls = new Set();

  constructor(box, thread) {
    super(box, thread);
    this.agent = new HttpAgent({ url: `${box.baseUrl}/agui`, threadId: thread, headers: this.headers, fetch: this.fetch });
  }

  /** Runs the agent. Unless they are answered, its open interrupts are cancelled, as assistant-ui does. */
  run(payload) {
    const status = payload ? 'resolved' : 'cancelled';
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload }));
    return this.act(async () => {
      try {
        await this.agent.runAgent(resume.length > 0 ? { resume } : {});
      } catch (error) {
        if (!this.refusal) throw error;
        // The client also prints the refusal.
        warnings.pop();
      }
      this.extras('tool_error').forEach(({ toolCallId }) => this.#failedCalls.add(toolCallId));
    });
  }

  send(text, files = []) {
    const part = ({ name, mediaType, bytes }) => ({
      type: mediaType.startsWith('image/') ? 'image' : 'document',
      source: { type: 'data', value: bytes.toString('base64'), mimeType: mediaType },
      metadata: { filename: name },
    });
    const content = files.length > 0 ? [{ type: 'text', text }, ...files.map(part)] : text;
    this.agent.addMessage({ id: randomUUID(), role: 'user', content });
    return this.run();
  }

  regenerate() {
    const { messages } = this.agent;
    this.agent.setMessages(messages.slice(0, messages.findLastIndex(({ role }) => role === 'user') + 1));
    return this.run();
  }

  approve(approval) {
    return this.run({ approved: approval !== 'no', ...(approval === 'always' && { approval }) });
  }

  answer(fields) {
    return this.run(fields);
  }

  reload() {
    const url = `${this.box.baseUrl}/agui/sessions/${this.session}`;
    const reader = new HttpAgent({ url, initialMessages: this.agent.messages, fetch: () => this.fetch(url, { headers: this.headers }) });
    return this.act(async () => {
      await reader.runAgent();
      this.agent.setMessages(reader.messages);
      this.agent.pendingInterrupts = reader.pendingInterrupts;
    });
  }

  get items() {
    const { messages } = this.agent;
    const calls = messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id));
    const results = messages.filter(({ role }) => role === 'tool').map(({ toolCallId }) => toolCallId);
    assert.deepEqual(results.filter((id, index) => !calls.includes(id) || results.indexOf(id) < index), [], 'results without a call of their own');
    const call = ({ id, function: { name, arguments: json } }) => {
      const result = messages.find(({ toolCallId }) => toolCallId === id);
      const failed = result?.error || this.#failedCalls.has(id);
      const state = !result ? 'open' : isDenial(result.content) ? 'denied' : failed ? 'error' : 'done';
      return { type: 'call', id, name, input: json && JSON.parse(json), output: result?.content, state };
    };
    return messages.flatMap(({ role, content, toolCalls = [] }) => {
      const said = content && role !== 'tool' ? [{ type: role === 'assistant' ? 'text' : role, text: content[0].text ?? content }] : [];
      return [...said, ...toolCalls.map(call)];
    });
  }

  get question() {
    const [open] = this.agent.pendingInterrupts;
    if (!open) return undefined;
    const { id, toolCallId: call, message, metadata, responseSchema } = open;
    return { kind: metadata.kind, id, call, message, options: metadata.options, default: responseSchema.properties.value?.default };
  }

  extras(name) {
    return this.all('CUSTOM').filter((event) => event.name.split('.')[1] === name).map(({ value }) => value);
  }
}
