// The owner's secrets. A value goes in, and this page never shows it again.

import { api } from '../app/api.js';
import { button, h, iconButton } from '../app/dom.js';
import { moment } from '../app/format.js';
import { field, input } from '../app/forms.js';
import { ask, confirm, menu } from '../app/overlays.js';
import { item, items, named, panel, showOnce } from '../app/panel.js';

/** @type {import('../app/panel.js').Panels} */
export async function secretsPanels(again) {
  /** @type {{secrets: {name: string, updatedAt: string, proxyOnly: boolean}[]}} */
  const { secrets } = await api('GET', '/secrets');
  /** @type {{drops: Record<string, string>[]}} */
  const { drops } = await api('GET', '/secret-drops');
  const pathOf = (/** @type {string} */ name) => `/secrets/${encodeURIComponent(name)}`;
  const nameField = (value = '') =>
    field('Name', input('name', { value, required: true, readonly: value !== '' }), 'Letters, digits, - and _.');
  function set(name = '') {
    const value = h('textarea', {
      class: 'mono',
      required: true,
      spellcheck: 'false',
      autocomplete: 'off',
      autocapitalize: 'none',
    });
    // What is pasted often ends in a line break, which only a value of several lines means to have.
    const typed = () => (value.value.trim().includes('\n') ? value.value : value.value.trim());
    ask(name ? 'Replace a secret' : 'Add a secret', [nameField(name), field('Value', value)], 'Save', (values) =>
      api('PUT', pathOf(values.name), { value: typed(), replace: name !== '' }).then(again),
    );
  }
  const invite = () =>
    ask('Ask someone for a secret', [nameField()], 'Make a link', async (values) => {
      const { path, expiresAt } = await api('POST', '/secret-drops', values);
      const verb = secrets.some(({ name }) => name === values.name) ? 'replace' : 'set';
      showOnce(
        'A one-time link',
        `Whoever has it can ${verb} ${values.name} once, with no login, until ${moment(expiresAt)}.`,
        location.origin + path,
      );
      await again();
    });
  const rows = secrets.map(({ name, updatedAt, proxyOnly }) => {
    const remove = () =>
      confirm(`Delete ${name}?`, 'Whatever needs it will fail.', 'Delete', () =>
        api('DELETE', pathOf(name)).then(again),
      );
    const actions = iconButton('more', `Actions for ${name}`, (anchor) =>
      menu(anchor, [
        ['edit', 'Replace', () => set(name)],
        ['trash', 'Delete', remove],
      ]),
    );
    return item(named(name, proxyOnly && 'never released'), `Set ${moment(updatedAt)}`, actions);
  });
  const links = drops.map(({ id, name, by, expiresAt }) =>
    item(
      named(name),
      `${by ? `Made by ${by} · ` : ''}works until ${moment(expiresAt)}`,
      iconButton('trash', `Withdraw the link for ${name}`, () =>
        confirm('Withdraw this link?', `Nobody can then set ${name} with it.`, 'Withdraw', () =>
          api('DELETE', `/secret-drops/${id}`).then(again),
        ),
      ),
    ),
  );
  const about =
    'A command gets only those that its configuration names. One of under 8 characters is hidden only in what those commands print. They are encrypted, but the key is on the same disk.';
  return [
    panel(
      [
        'Secrets',
        about,
        h(
          'div',
          'buttons',
          button('Ask by link', invite),
          button('Add', () => set()),
        ),
      ],
      items(rows, 'There are none.'),
    ),
    links.length > 0 && panel(['Open links'], items(links)),
  ];
}
