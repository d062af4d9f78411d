// What both pages need of the box, beside what their libraries do.

export const api = '/fisk/v1';

/** The thread's id is kept in the address, so a reload or the other page finds it again. */
export const thread = (location.hash ||= `#${crypto.randomUUID()}`).slice(1);

export type Row = { id: string; thread_id: string; running: boolean };

/** The thread's row, if it is among the 100 that were last used. */
export async function findRow(): Promise<Row | undefined> {
  const response = await fetch(`${api}/sessions?order=recent&limit=100`);
  if (!response.ok) throw new Error(await response.text());
  const { sessions }: { sessions: Row[] } = await response.json();
  return sessions.find((row) => row.thread_id === thread);
}

/** The libraries' own stop only hangs up, and the turn would go on. After this, its stream ends. */
export async function stop(): Promise<void> {
  const response = await fetch(`${api}/sessions/${encodeURIComponent(thread)}/stop`, { method: 'POST' }).catch(() => undefined);
  if (!response?.ok && response?.status !== 404) alert('The box did not confirm the stop.');
}
