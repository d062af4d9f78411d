import { HttpAgent } from '@ag-ui/client';
import { AssistantRuntimeProvider, ComposerPrimitive, ErrorPrimitive, MessagePrimitive, ThreadPrimitive, useAuiState } from '@assistant-ui/react';
import type { AssistantRuntime, ThreadMessageLike, ToolCallMessagePartProps } from '@assistant-ui/react';
import { fromAgUiMessages, useAgUiInterrupts, useAgUiRuntime } from '@assistant-ui/react-ag-ui';
import { useEffect } from 'react';
import { createRoot } from 'react-dom/client';
import { api, findRow, stop, thread } from './box.ts';

const agent = new HttpAgent({ url: `${api}/agui`, threadId: thread });

/** A replay is a run that is fetched with GET. assistant-ui looks for its open question on the call's message. */
async function replay(session: string): Promise<ThreadMessageLike[]> {
  const reader = new HttpAgent({ url: `${api}/agui/sessions/${session}`, fetch: (url) => fetch(url) });
  await reader.runAgent();
  const { messages, pendingInterrupts: interrupts } = reader;
  const asking = interrupts.length > 0 && messages.findLast(({ role }) => role === 'assistant');
  return fromAgUiMessages(messages.map((message) => (message === asking ? { ...message, metadata: { custom: { agui: { interrupts } } } } : message)));
}

async function catchUp(runtime: AssistantRuntime): Promise<void> {
  const row = await findRow();
  if (!row) return;
  runtime.thread.reset(await replay(row.id));
  if (!row.running) return;
  // AG-UI cannot rejoin a run, so wait for the end of the other protocol's stream.
  await (await fetch(`${api}/vercel/${row.id}/stream`)).text();
  runtime.thread.reset(await replay(row.id));
}

function Call({ toolName, result, approval, respondToApproval }: ToolCallMessagePartProps) {
  const question = useAgUiInterrupts().find(({ id }) => id === approval?.id);
  if (!question) {
    return <pre>{toolName}: {approval?.approved === false ? 'refused' : typeof result === 'object' ? JSON.stringify(result) : String(result ?? 'running')}</pre>;
  }
  return (
    <fieldset>
      <pre>{question.message}</pre>
      <button onClick={() => respondToApproval({ approved: true })}>Approve</button> <button onClick={() => respondToApproval({ approved: false })}>Refuse</button>
    </fieldset>
  );
}

function Message() {
  return (
    <article className={useAuiState(({ message }) => message.role)}>
      <MessagePrimitive.Parts components={{ tools: { Fallback: Call } }} />
      <MessagePrimitive.Error>
        <ErrorPrimitive.Root><ErrorPrimitive.Message /></ErrorPrimitive.Root>
      </MessagePrimitive.Error>
    </article>
  );
}

function Page() {
  const runtime = useAgUiRuntime({ agent });
  useEffect(() => void catchUp(runtime).catch(alert), [runtime]);
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <ThreadPrimitive.Messages>{() => <Message />}</ThreadPrimitive.Messages>
      <ComposerPrimitive.Root>
        <ComposerPrimitive.Input aria-label="Message" cancelOnEscape={false} />
        <ComposerPrimitive.Send>Send</ComposerPrimitive.Send>
        <button type="button" onClick={stop}>Stop</button>
      </ComposerPrimitive.Root>
    </AssistantRuntimeProvider>
  );
}

createRoot(document.querySelector('main')!).render(<Page />);
