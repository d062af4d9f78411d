// Connecting another assistant to the box, over MCP: a token, and what to paste where.

import { api, me } from '../app/api.js';
import { button, copyButton, fill, h, notice } from '../app/dom.js';
import { field, input, select } from '../app/forms.js';
import { ask } from '../app/overlays.js';
import { panel } from '../app/panel.js';

/** @typedef {{token: string, root: string}} Given */

const url = `${location.origin}/mcp`;
/** @param {object} value */
const pretty = (value) => JSON.stringify(value, null, 2);
/** @param {Given} given */
const overHttp = ({ token }) => ({ url, headers: { Authorization: `Bearer ${token}` } });

/** Where each one's text goes, the text, and whether it names the root's file.
 * @type {Record<string, [string, (given: Given) => string, boolean?]>} */
const ASSISTANTS = {
  'Claude Code': [
    'Run this in a terminal.',
    ({ token }) => `claude mcp add --transport http bothy "${url}" --header "Authorization: Bearer ${token}"`,
  ],
  'Claude Desktop': [
    'Add this to claude_desktop_config.json (Settings, Developer, Edit Config). It needs bothy on that computer.',
    ({ token, root }) => {
      const env = { BOTHY_URL: location.origin, BOTHY_TOKEN: token, BOTHY_ROOT: root };
      return pretty({ mcpServers: { bothy: { command: 'bothy', args: ['mcp'], env } } });
    },
    true,
  ],
  'Claude Desktop, with Node.js': [
    'Add this to claude_desktop_config.json (Settings, Developer, Edit Config). It fetches the program mcp-remote.',
    ({ token, root }) => {
      const args = ['-y', 'mcp-remote', url, '--header', 'Authorization:${AUTHORIZATION}'];
      const env = { AUTHORIZATION: `Bearer ${token}`, NODE_EXTRA_CA_CERTS: root };
      return pretty({ mcpServers: { bothy: { command: 'npx', args, env } } });
    },
    true,
  ],
  Cursor: ['Add this to ~/.cursor/mcp.json.', (given) => pretty({ mcpServers: { bothy: overHttp(given) } })],
  'VS Code': [
    'Add this to mcp.json (the command “MCP: Open User Configuration”).',
    (given) => pretty({ servers: { bothy: { type: 'http', ...overHttp(given) } } }),
  ],
};

/** The token is shown only until the page is left. @returns {import('../app/panel.js').Panels} */
export function connectPanels() {
  let token = '';
  const assistant = select(
    'assistant',
    Object.keys(ASSISTANTS).map((name) => [name]),
  );
  const root = input('root', { placeholder: '/path/to/ca.crt' });
  const rootField = field('The file on that computer', root, 'The full path at which you saved the certificate.');
  const [made, where, snippet] = [h('div'), h('p', 'muted'), h('code')];
  function draw() {
    const [place, text, needsRoot] = ASSISTANTS[assistant.value];
    rootField.hidden = !needsRoot;
    where.textContent = place;
    // Windows copies a path with quotes around it.
    const path = root.value.trim().replace(/^"(.*)"$/, '$1');
    snippet.textContent = text({ token: token || 'YOUR_TOKEN', root: path || root.placeholder });
    fill(made, token && notice('info', 'The token is in the text below. Copy it now: it cannot be shown again.'));
  }
  assistant.onchange = root.oninput = draw;
  const roles = [
    ['member', 'Read, and ask to move equipment'],
    ['viewer', 'Only read'],
  ].slice(me.role === 'viewer' ? 1 : 0);
  const create = () =>
    ask(
      'New token for an assistant',
      [
        field('Name', input('name', { required: true }), 'Shown beside each run that it asks for.'),
        field('It may', select('role', roles)),
      ],
      'Create',
      async (values) => {
        ({ token } = await api('POST', '/api/tokens', { ...values, no_approvals: true }));
        draw();
      },
    );
  draw();
  const panels = [
    panel(
      [
        '1. Make a token',
        'With it, the assistant that you already use reaches this box’s tools, in your name. It approves nothing: that stays with you, in this console. Revoke it under Account.',
        button('New token', create),
      ],
      made,
    ),
    panel(
      ['2. Trust the box', 'The assistant’s computer needs the box’s root certificate.'],
      h('p', '', h('a', { href: '/trust', target: '_blank' }, 'Download and install it'), ' there.'),
    ),
    panel(
      ['3. Tell the assistant'],
      field('Assistant', assistant),
      rootField,
      where,
      h(
        'div',
        'secret snippet',
        snippet,
        copyButton(() => snippet.textContent),
      ),
    ),
  ];
  return async () => panels;
}
