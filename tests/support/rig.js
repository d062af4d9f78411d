// A box with a valve, and the people and requests that the tests of runs need.

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { startBox } from './box.js';
import { waitFor } from './wait.js';

/** A command that runs `script` in the box's folder, with `$1` as its argument `word`. */
export const shell = (box, name, script, more) => ({
  name,
  description: name,
  run: ['sh', '-c', script.replace(/[{}]/g, '$&$&'), name, '{word}'],
  parameters: { word: { default: 'a' } },
  directory: box.folder,
  ...more,
});

/** Fails while the file `jammed` is there. */
export const CLOSE = ['sh', '-c', 'if [ -e jammed ]; then echo stuck; exit 1; fi; echo "closed $0" >>log', '{word}'];
const HOLD = 'echo "open $1" >>log; echo flowing; until rm done 2>/dev/null; do sleep 0.02; done';

export const rigCommands = (box) => [
  shell(box, 'read', 'echo 21.5', { tags: ['ai:read_only'] }),
  shell(box, 'dose', 'echo "dosed $1" >>log; echo ok'),
  shell(box, 'exit', 'echo "open $1" >>log; echo Traceback; exit "$1"', { cleanup: CLOSE }),
  shell(box, 'flow', HOLD, { cleanup: CLOSE, lock: 'valve' }),
  shell(box, 'rinse', 'echo "rinsed $1" >>log', { lock: 'valve' }),
  shell(box, 'vent', 'echo "vented $1" >>log; echo hiss', { tags: ['ai:confirm'] }),
  shell(box, 'laser', 'echo "fired $1" >>log', { tags: ['ai:two_person'] }),
];

export const rigConfig = (more = () => []) => (box) => ({ commands: [...rigCommands(box), ...more(box)] });

/** Takes the options of `startBox`. */
export const startRig = (t, options) => startBox(t, { config: rigConfig(), ...options });

/** What the equipment has been through. */
export const logOf = (box) => (existsSync(box.path('log')) ? readFileSync(box.path('log'), 'utf8').trimEnd().split('\n') : []);

export const logged = (box, line) => waitFor(`"${line}" in the equipment's log`, () => logOf(box).includes(line));

/** The run routes, each of which must answer with `status`. */
export function runsOf(client) {
  const post = async (path, json, status, options) => (await (await client.post(path, json, options)).expect(status)).json();
  const runs = {
    client,
    run: (tool, word, status = 200, options) => post('/api/runs', { tool, arguments: { word } }, status, options),
    begin: (tool, word, options) => post('/api/runs?wait=false', { tool, arguments: { word } }, 202, options),
    list: async () => (await client.json('/api/runs')).runs,
    get: (id) => client.json(`/api/runs/${id}`),
    end: (id) => client.json(`/api/runs/${id}?wait=true`),
    answer: (id, approve, status = 200) => post(`/api/runs/${id}/answer`, { approve }, status),
    stop: (id, status = 200) => post(`/api/runs/${id}/stop`, undefined, status),
    stopAll: async () => (await post('/api/runs/stop', undefined, 200)).runs,
    clear: (id, status = 200) => post(`/api/runs/${id}/clear`, undefined, status),
    /** The first listed run in that state, once there is one. */
    once: (state) => waitFor(`a run that is ${state}`, async () => (await runs.list()).find((run) => run.state === state)),
  };
  return runs;
}

/** A new user's routes: by token, and as `.signedIn` by a login. */
export async function addPerson(box, name, role = 'member') {
  const password = 'long enough';
  const added = await box.run(['user', 'add', name, '--role', role], { env: { BOTHY_PASSWORD: password } });
  assert.equal(added.code, 0, added.stderr);
  const login = await (await box.client({ token: null }).post('/login', { user: name, password })).expect(200);
  const cookie = login.headers['set-cookie'][0].split(';')[0];
  const token = await box.createToken(`${name}-script`, '--user', name);
  return { ...runsOf(box.client({ token })), token, signedIn: runsOf(box.client({ token: null, headers: { cookie } })) };
}

/** `who action` of each audit entry about runs and approvals, oldest first. */
export async function deeds(box) {
  const { entries } = await box.api.json('/api/audit?limit=200');
  return entries.filter(({ action }) => /^(tool|approval|cleanup)\./.test(action)).map(({ who, action }) => `${who} ${action}`).reverse();
}
