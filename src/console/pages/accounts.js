// One's own password and tokens, and the owner's list of users.

import { api, me } from '../app/api.js';
import { button, h, iconButton } from '../app/dom.js';
import { moment } from '../app/format.js';
import { checkbox, field, input, newPassword, password, select } from '../app/forms.js';
import { ask, confirm, menu, toast } from '../app/overlays.js';
import { item, items, named, panel, showOnce } from '../app/panel.js';

/** @import { Panels } from '../app/panel.js' */

/** In rising order. @type {Record<string, string>} */
const ROLES = {
  viewer: 'Uses read-only tools',
  member: 'Uses all tools, and approves',
  owner: 'Uses all tools, and administers',
};

/** Up to the user's own. @param {string} chosen */
function roleField(chosen) {
  const roles = Object.keys(ROLES);
  const options = roles
    .slice(0, roles.indexOf(me.role) + 1)
    .map((role) => [role, `${role}: ${ROLES[role].toLowerCase()}`]);
  return field('Role', select('role', options, chosen));
}

const nameField = (hint = '') => field('Name', input('name', { required: true }), hint);

/** @type {Panels} */
export async function accountPanels(again) {
  /** @type {{tokens: Record<string, string>[]}} */
  const { tokens } = await api('GET', '/api/tokens');
  const change = () =>
    ask(
      'Change password',
      [field('Current password', password('current', 'current-password')), ...newPassword('New password')],
      'Change',
      async (values) => {
        await api('POST', '/api/password', values);
        toast('Changed. Your other devices are signed out.');
      },
    );
  const create = () =>
    ask(
      'New token',
      [nameField('After the program that will use it.'), roleField(me.role === 'owner' ? 'member' : me.role)],
      'Create',
      async (values) => {
        const { token } = await api('POST', '/api/tokens', values);
        showOnce('Your new token', 'Copy it now. The box keeps only its hash, and cannot show it again.', token);
        await again();
      },
    );
  const rows = tokens.map(({ name, user, role, no_approvals: noApprovals, created }) => {
    const revoke = () => api('DELETE', `/api/tokens?${new URLSearchParams({ name, user })}`).then(again);
    const sure = () =>
      confirm('Revoke this token?', `Whatever uses “${name}” stops working at once.`, 'Revoke', revoke);
    return item(
      named(name, role),
      `Acts for ${user}${noApprovals ? ', and approves nothing' : ''} · made ${moment(created)}`,
      iconButton('trash', `Revoke ${name}`, sure),
    );
  });
  return [
    panel([me.name, `Signed in as ${me.role}.`, button('Change password', change)]),
    panel(
      [
        'API tokens',
        'For scripts, as Authorization: Bearer. A token reaches its user’s chats.',
        button('New token', create),
      ],
      items(rows, 'There are none.'),
    ),
  ];
}

/** @type {Panels} */
export async function usersPanels(again) {
  /** @type {{users: Record<string, string>[]}} */
  const { users } = await api('GET', '/api/users');
  const add = () =>
    ask('Add a user', [nameField(), roleField('member'), ...newPassword()], 'Add', (values) =>
      api('POST', '/api/users', values).then(again),
    );
  const rows = users.map(({ name, role }) => {
    /** @param {string} method @param {object} [values] */
    const change = (method, values) => api(method, `/api/users/${encodeURIComponent(name)}`, values).then(again);
    /** @param {string} title @param {HTMLElement[]} fields */
    const edit = (title, fields) => ask(title, fields, 'Save', (values) => change('PATCH', values));
    const remove = () =>
      ask(
        `Remove ${name}?`,
        [
          h('p', '', 'Their logins, tokens, links and running turns end. Nobody can open the chats that they leave.'),
          checkbox('Delete their chats, files and memories too', { name: 'chats', value: 'delete' }),
        ],
        'Remove',
        ({ chats = 'keep' }) => api('DELETE', `/api/users/${encodeURIComponent(name)}?chats=${chats}`).then(again),
      ).classList.add('danger');
    const actions = iconButton('more', `Actions for ${name}`, (anchor) =>
      menu(anchor, [
        ['shield', 'Change role', () => edit(`Role of ${name}`, [roleField(role)])],
        ['edit', 'Set password', () => edit(`New password for ${name}`, newPassword())],
        ['trash', 'Remove', remove],
      ]),
    );
    return item(named(name, role), ROLES[role], actions);
  });
  return [
    panel(['Users', 'Each sees only their own chats.', button('Add a user', add)], items(rows)),
    await removedUsersPanel(again),
  ];
}

/** @param {() => Promise<void>} again */
async function removedUsersPanel(again) {
  /** @type {{users: {id: string, name: string | null, removed: string | null}[]}} */
  const { users } = await api('GET', '/api/removed-users');
  const rows = users.map(({ id, name, removed }) => {
    const who = name ?? `account ${id}`;
    const erase = () =>
      confirm(
        `Delete the chats of ${who}?`,
        'They will be gone for good, with their files and memories.',
        'Delete',
        () => api('DELETE', `/api/removed-users/${id}`).then(again),
      );
    const when = removed ? `Removed ${moment(removed)}` : 'The name was not kept';
    return item(named(who), when, iconButton('trash', `Delete the chats of ${who}`, erase));
  });
  return rows.length > 0 && panel(['Removed users', 'Their chats are still on the box.'], items(rows));
}
