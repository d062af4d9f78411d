import { Chat, useChat } from '@ai-sdk/react';
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, readUIMessageStream } from 'ai';
import type { DynamicToolUIPart, UIMessage } from 'ai';
import type { SubmitEvent } from 'react';
import { createRoot } from 'react-dom/client';
import { api, findRow, stop, thread } from './box.ts';

type Message = UIMessage<unknown, { 'user-message': { messageId: string; text: string } }>;

const chat = new Chat<Message>({
  id: thread,
  transport: new DefaultChatTransport({ api: `${api}/vercel` }),
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
});

/** A replay comes as one message, which is split here where the user spoke. */
async function replay(session: string): Promise<Message[]> {
  const transport = new DefaultChatTransport({ prepareReconnectToStreamRequest: () => ({ api: `${api}/vercel/sessions/${session}` }) });
  let parts: Message['parts'] = [];
  for await ({ parts } of readUIMessageStream<Message>({ stream: (await transport.reconnectToStream({ chatId: thread }))! }));
  const messages: Message[] = [];
  for (const part of parts) {
    if (part.type === 'data-user-message') messages.push({ id: part.data.messageId, role: 'user', parts: [{ type: 'text', text: part.data.text }] });
    else if (messages.at(-1)?.role === 'assistant') messages.at(-1)!.parts.push(part);
    else messages.push({ id: crypto.randomUUID(), role: 'assistant', parts: [part] });
  }
  return messages;
}

async function catchUp(): Promise<void> {
  const row = await findRow();
  if (!row) return;
  if (row.running) {
    // A resumed stream gives the whole answer again.
    const messages = await replay(row.id);
    chat.messages = messages.slice(0, messages.findLastIndex(({ role }) => role === 'user') + 1);
    await chat.resumeStream();
  }
  chat.messages = await replay(row.id);
}

function Call({ part }: { part: DynamicToolUIPart }) {
  const answer = (approved: boolean) => chat.addToolApprovalResponse({ id: part.approval!.id, approved });
  if (part.state !== 'approval-requested') {
    return <pre>{part.toolName}: {part.state === 'output-denied' ? 'refused' : String(part.output ?? part.errorText ?? 'running')}</pre>;
  }
  return (
    <fieldset>
      <pre>{(part.input as { command: string }).command}</pre>
      <button onClick={() => answer(true)}>Approve</button> <button onClick={() => answer(false)}>Refuse</button>
    </fieldset>
  );
}

function Page() {
  const { messages, status, error } = useChat({ chat });
  const send = (event: SubmitEvent<HTMLFormElement>) => {
    event.preventDefault();
    const form = event.currentTarget;
    chat.sendMessage({ text: form.text.value });
    form.reset();
  };
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, key) => (part.type === 'dynamic-tool' ? <Call key={key} part={part} /> : part.type === 'text' && <p key={key}>{part.text}</p>))}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" required />
        <button disabled={status === 'submitted' || status === 'streaming'}>Send</button>
        <button type="button" onClick={stop}>Stop</button>
      </form>
    </>
  );
}

createRoot(document.querySelector('main')!).render(<Page />);
catchUp().catch(alert);
