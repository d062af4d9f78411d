// The pages call their own server, which passes each request on to the box. So only this server
// holds the token and trusts the box's root, and the browser needs neither.

import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { defineConfig } from 'vite';

const { BOTHY_URL = 'https://127.0.0.1:8443', BOTHY_ROOT, BOTHY_TOKEN } = process.env;
if (!BOTHY_ROOT || !BOTHY_TOKEN) throw new Error('Set BOTHY_ROOT and BOTHY_TOKEN; see ../README.md');

export default defineConfig({
  server: {
    strictPort: true,
    cors: false,
    proxy: {
      '/fisk/v1': {
        target: BOTHY_URL,
        changeOrigin: true,
        agent: new Agent({ ca: readFileSync(BOTHY_ROOT) }),
        headers: { authorization: `Bearer ${BOTHY_TOKEN}` },
      },
    },
  },
});
