// A thread's turns, folded from the chunks of its streams.

/**
 * @typedef {{url: string, title: string, mediaType: string, bytes: number}} Stored
 * @typedef {{kind: 'text' | 'reasoning' | 'note', text: string, done: boolean}} Said
 * @typedef {{kind: 'file', file: Stored}} Shared
 * @typedef {{kind: 'tool', id: string, name: string, input: any, text: string, ms?: number,
 *   command?: string, printed?: string, end?: {state: string, exit_code?: number, cleanup?: string},
 *   state: 'running' | 'waiting' | 'done' | 'failed' | 'denied'}} Call
 * @typedef {Said | Shared | Call} Part
 * @typedef {{id: string, at: number, text: string, files: Stored[], parts: Part[], cut: string}} Turn
 * @typedef {{toolUseId: string, kind: string, attempt?: number, question: string, options?: string[], default?: string,
 *   name?: string, tool?: string, tag?: string}} Question An approval has the name that is shown, and the tool's own.
 */

/** What stays under a turn that ended for this reason, so that its reply is not taken for whole. @param {string} reason */
const cut = (reason) =>
  ({ completed: '', asked: '', stopped: 'Stopped.', drained: 'The box shut down before this was finished.' })[reason] ??
  'This turn did not finish.';

export const COMPACTED = 'earlier messages were summarised for the model';

/** In a running command's output, a carriage return takes back the line so far. */
const drawn = (before = '', delta = '') =>
  delta.includes('\r') ? (before + delta).replace(/^.*\r/gm, '') : before + delta;

export class Transcript {
  /** @type {Turn[]} */
  turns = [];
  /** @type {Question | undefined} */
  question;
  error = '';
  /** Why the latest run ended. */
  reason = '';
  /** Whether that run was a compaction, and so no part of a turn. */
  compaction = false;
  /** How much of the thread this shows. A change names it, and the box refuses one that is out of date. */
  revision = 0;
  /** Whether the last thing heard is that the model failed, and is being tried again. */
  retrying = false;
  /** The call whose question was open as this stream began. */
  #asked = '';
  /** What the latest approval is about. */
  #approval = { name: '', tool: '', tag: '', question: '' };

  /** Takes over a newer reading, but keeps the turns that are the same, so that their views stay. @param {Transcript} fresh */
  adopt(fresh) {
    const same = (/** @type {Turn} */ turn, /** @type {number} */ at) =>
      JSON.stringify(turn) === JSON.stringify(this.turns[at]);
    Object.assign(this, fresh, { turns: fresh.turns.map((turn, at) => (same(turn, at) ? this.turns[at] : turn)) });
  }

  /** @param {string} id */
  #call(id) {
    return /** @type {Call | undefined} */ (
      this.turns.at(-1)?.parts.findLast((part) => part.kind === 'tool' && part.id === id)
    );
  }

  /** @param {string} id @param {Partial<Call>} change */
  #change(id, change) {
    Object.assign(this.#call(id) ?? {}, change);
  }

  /** @param {any} chunk */
  apply(chunk) {
    const { type, data, toolCallId: id } = chunk;
    const last = this.turns.at(-1);
    const parts = last?.parts ?? [];
    const block = () => /** @type {Said} */ (parts.findLast((part) => part.kind === type.split('-')[0]) ?? {});
    this.retrying = type === 'data-retry';
    switch (type) {
      case 'start':
        this.#asked = this.question?.toolUseId ?? '';
        this.#change(this.#asked, { state: 'running' });
        return Object.assign(this, { question: undefined, error: '', reason: '' });
      case 'data-user-message':
        // A message in place of an answer declines the question.
        if (this.#call(this.#asked)?.state === 'running') this.#change(this.#asked, { state: 'denied' });
        if (last && data.after) last.cut = cut(data.after);
        return this.turns.push({
          id: data.messageId,
          at: data.at,
          text: data.text,
          files: data.files ?? [],
          parts: [],
          cut: '',
        });
      case 'text-start':
      case 'reasoning-start':
        return parts.push({ kind: type.split('-')[0], text: '', done: false });
      case 'text-delta':
      case 'reasoning-delta':
        return (block().text += chunk.delta);
      case 'text-end':
      case 'reasoning-end':
        return (block().done = true);
      case 'tool-input-available':
        if (!this.#call(id)) parts.push({ kind: 'tool', id, name: '', input: {}, text: '', state: 'running' });
        if (!chunk.approval) return this.#change(id, { name: chunk.toolName, input: chunk.input });
        // A call that was put to a person comes with its command line, in place of its arguments.
        this.#approval = {
          name: chunk.toolName,
          tool: chunk.approval.far ? '' : chunk.approval.tool,
          tag: chunk.input.tag,
          question: chunk.input.command,
        };
        // A sub-agent may ask about many commands under one call.
        if (chunk.approval.far) return this.#change(id, { name: this.#call(id)?.name || chunk.approval.tool });
        return this.#change(id, { name: chunk.toolName, input: {}, command: chunk.input.command });
      case 'data-tool-output':
        return this.#change(data.toolCallId, { text: drawn(this.#call(data.toolCallId)?.text, data.delta) });
      case 'tool-output-available':
        return this.#change(id, { state: 'done', text: chunk.output, ms: chunk.durationMs, end: chunk.end });
      case 'tool-output-error':
        return this.#change(id, {
          state: 'failed',
          text: chunk.errorText,
          ms: chunk.durationMs,
          printed: chunk.printed && drawn('', chunk.printed),
          end: chunk.end,
        });
      case 'tool-output-denied':
        return this.#change(id, { state: 'denied' });
      case 'tool-approval-request': {
        // An id that was put again ends in ".attempt.record".
        const attempt = Number(chunk.approvalId.slice(`approval-${id}`.length).split('.')[1] ?? 1);
        return this.#ask({ toolUseId: id, kind: 'approve', attempt, ...this.#approval });
      }
      case 'data-question':
        return this.#ask(data);
      case 'data-file':
        return parts.push({ kind: 'file', file: data });
      case 'data-warning': {
        // A replay gives a call only once it starts, which is after the warnings about its question.
        const asked = this.#call(this.#asked);
        const place = asked?.state === 'running' ? parts.indexOf(asked) : parts.length;
        const text = data.error ?? `${data.kind.replaceAll('_', ' ')} ${data.name ?? ''}`;
        return parts.splice(place, 0, { kind: 'note', text, done: true });
      }
      case 'data-compacted':
        return parts.push({ kind: 'note', text: COMPACTED, done: true });
      case 'error':
        return (this.error = chunk.errorText);
      case 'finish':
        if (last && chunk.turnReason) last.cut = cut(chunk.turnReason);
        return Object.assign(this, {
          reason: chunk.reason ?? '',
          compaction: chunk.compaction,
          revision: chunk.revision,
        });
    }
  }

  /** For a turn that has no ending and that nothing runs, as when the disk failed under it. */
  abandon() {
    const last = this.turns.at(-1);
    if (!last || this.compaction) return;
    last.cut = cut('interrupted');
    for (const part of last.parts) {
      if (part.kind === 'tool' && part.state === 'running')
        Object.assign(part, { state: 'failed', end: { state: 'interrupted' } });
      else if ('done' in part) part.done = true;
    }
  }

  /** Makes way for a prompt that comes again: rejoined, or edited if `replaced`. @param {{messageId: string, at: number}} prompt */
  rewind({ messageId: id, at }, replaced = false) {
    const index = this.turns.findLastIndex((turn) => turn.id === id && (replaced || turn.at === at));
    if (index >= 0) this.turns.length = index;
  }

  /** @param {Question} question */
  #ask(question) {
    this.question = question;
    this.#change(question.toolUseId, { state: 'waiting' });
  }
}
