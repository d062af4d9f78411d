// A box with a few commands and a scripted model, for the tests of stock clients.

import { existsSync, readFileSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { startBox } from './box.js';
import { startModel } from './model.js';
import { openPage } from './pages.js';

/** Each command first appends its name and its label to the file `ran`. */
function commands(box) {
  const command = (name, script, rest) => ({
    name,
    description: name,
    run: ['sh', '-c', `echo "$0 $1" >>"$HOME/ran"; ${script}`, name, '{label}'],
    parameters: { label: { default: 'x' } },
    directory: box.folder,
    ...rest,
  });
  return [
    command('probe', 'echo 21.5', { tags: ['ai:read_only'] }),
    command('valve', 'echo open', { tags: ['ai:confirm'] }),
    command('heater', 'echo on', { tags: ['mains'] }),
    command('pump', 'echo $$ >pump.pid; echo primed; until rm done 2>/dev/null; do sleep 0.02; done; echo empty', {
      lock: 'pump',
      cleanup: ['sh', '-c', 'echo cleanup >>"$HOME/ran"'],
    }),
  ];
}

export const shedConfig = (more = {}) => (box) => ({
  commands: commands(box),
  ...more,
  harness: { human_in_the_loop: { enabled: true }, confirm_tags: ['mains'], ...more.harness },
});

/** `ran()` gives the commands that ran since it was last called. */
export async function startShed(t, { config, files, env, listen = '127.0.0.1:0', ...modelOptions } = {}) {
  const model = await startModel(t, modelOptions);
  const box = await startBox(t, { model, config: shedConfig(config), files, env, listen });
  const ran = () => {
    const lines = existsSync(box.path('ran')) ? readFileSync(box.path('ran'), 'utf8').trimEnd().split('\n') : [];
    rmSync(box.path('ran'), { force: true });
    return lines;
  };
  return { model, box, ran };
}

/**
 * Runs each of `cases`, `{name: ({page, model, box, ran, client}) => …}`, with each client, on a
 * thread of its own. One box serves them all.
 */
export function withClients(title, clients, cases, options) {
  test(title, async (t) => {
    const shed = await startShed(t, options);
    for (const [name, body] of Object.entries(cases)) {
      for (const client of clients) {
        await t.test(`${name} (${client})`, () => {
          shed.model.reset();
          shed.ran();
          return body({ ...shed, client, page: openPage(client, shed.box) });
        });
      }
    }
  });
}
