// The lab folder's routes, and the tools that reach it.

import { readFileSync } from 'node:fs';
import { waitFor } from './wait.js';

/** Made by fixtures/documents/make.py. */
export const document = (name) => readFileSync(new URL(`../fixtures/documents/${name}`, import.meta.url));

export const urlOf = (path) => `/api/folder/files/${path.split('/').map(encodeURIComponent).join('/')}`;

export function folderOf(client) {
  const run = async (tool, given) => (await client.post('/api/runs', { tool, arguments: given })).json();
  const list = async (path = '') => (await client.json(`/api/folder?${new URLSearchParams({ path })}`)).entries;
  return {
    run,
    list,
    names: async (path) => (await list(path)).map(({ name }) => name),
    put: async (path, body) => (await (await client.request('PUT', urlOf(path), { body })).expect(200)).json(),
    get: async (path) => (await (await client.get(urlOf(path))).expect(200)).bytes(),
    remove: async (path) => (await client.delete(urlOf(path))).expect(204),
    search: (q) => client.json(`/api/folder/search?${new URLSearchParams({ q })}`),
    /** The result of a file tool, or its error. */
    async use(tool, given) {
      const { output, error } = await run(tool, given);
      return error ?? JSON.parse(output);
    },
    indexed: (path) => waitFor('the index', async () => (await list(path)).every(({ search }) => search !== 'waiting')),
  };
}
