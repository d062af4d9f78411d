// A probe that a test can set, a server that takes notifications, and the lab's routes.

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { createBox } from './box.js';
import { atEnd, waitFor } from './wait.js';

/** `probe` prints the file `probe`; `mark` and the gated `dose` add a line to the file `marks`. */
export const labCommands = (box) => [
  { name: 'probe', description: 'Read the probe', run: ['cat', box.path('probe')], tags: ['ai:read_only'] },
  ...[
    ['mark', []],
    ['dose', ['ai:confirm']],
  ].map(([name, tags]) => ({ name, description: 'Leave a mark', run: [box.path('mark.sh'), '{word}'], parameters: { word: { default: name } }, tags, directory: '.' })),
];

/** Takes the options of `createBox`; `config` is added to the commands. With `clock`, `lab.setClock('+1h')` moves the wall clock; with `clock: 'all'`, the timers too. */
export async function startLab(t, { config = {}, clock = false, ...options } = {}) {
  const withCommands = (config) => (box) => ({ commands: labCommands(box), ...(typeof config === 'function' ? config(box) : config) });
  const files = { probe: '-80.0 °C\n', 'mark.sh': '#!/bin/sh\necho "$1" >>marks\necho marked\n', clock: '+0' };
  const box = createBox(t, { ...options, config: withCommands(config), files });
  const replace = (name, content) => (writeFileSync(box.path('new'), content), renameSync(box.path('new'), box.path(name)));
  const preload = clock && execFileSync('faketime', ['-m', 'now', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim();
  const env = { LD_PRELOAD: preload, FAKETIME_TIMESTAMP_FILE: box.path('clock'), FAKETIME_NO_CACHE: '1', FAKETIME_DONT_FAKE_MONOTONIC: clock === 'all' ? '0' : '1', FAKETIME_FORCE_MONOTONIC_FIX: '0' };
  await box.start(clock ? { env } : {});
  const list = async (kind) => (await box.api.json(`/api/${kind}`))[kind === 'notify' ? 'channels' : kind];
  return {
    box,
    list,
    withCommands,
    setProbe: (output) => replace('probe', output),
    setClock: (offset) => replace('clock', offset),
    marks: () => (existsSync(box.path('marks')) ? readFileSync(box.path('marks'), 'utf8').trim().split('\n') : []),
    put: (path, json, client = box.api) => client.request('PUT', `/api/${path}`, { json }),
    define: async (path, json, client = box.api) => (await client.request('PUT', `/api/${path}`, { json })).expect(200),
    push: async (name, ...readings) => (await (await box.api.post(`/api/watches/${name}/readings`, readings.flat().map((it) => (typeof it === 'number' ? { value: it } : it)))).expect(202)).json(),
    csv: async (name, query = '') => (await (await (await box.api.get(`/api/watches/${name}/readings.csv${query}`)).expect(200)).text()).trim().split('\n').slice(1).map((line) => line.split(',')),
    /** The first of a kind that `test` accepts, once there is one. */
    until: (kind, test) => waitFor(`${kind}: ${test}`, async () => (await list(kind)).find(test)),
  };
}

/** Takes any request while `isUp`, and answers with `headers`. A GET of a `/json` stream stays open, in `streams`. */
export async function startHook(t, headers = {}) {
  const hook = { isUp: true, refused: 0, requests: [], streams: [], url: '' };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (!hook.isUp) return ((hook.refused += 1), response.writeHead(503).end());
    if (request.url.includes('/json')) return (response.write('{"event":"open"}\n'), hook.streams.push(response));
    hook.requests.push({ path: request.url, headers: request.headers, body, ...(body.startsWith('{') && JSON.parse(body)) });
    response.writeHead(200, headers).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(t, () => (server.closeAllConnections(), server.close()));
  return Object.assign(hook, {
    url: `http://127.0.0.1:${server.address().port}`,
    events: () => hook.requests.map(({ event }) => event),
    until: (test) => waitFor(`a notification: ${test}`, () => hook.requests.find(test)),
  });
}
