// Before the console: signing in, or the first visit.

import { api, loadMe, statusOf } from '../app/api.js';
import { button, fill, h, logo } from '../app/dom.js';
import { field, form, input, newPassword, password } from '../app/forms.js';

const SETUP_CODE = 'setup-code';

/** @param {HTMLElement} root @param {string} title @param {string} about @param {import('../app/dom.js').Child[]} children */
function show(root, title, about, ...children) {
  document.title = `${title} · bothy`;
  const trust = h(
    'small',
    '',
    'Did the browser warn you? ',
    h('a', { href: '/trust' }, 'Trust this box'),
    ' on this device.',
  );
  const head = h('div', '', h('h1', '', title), h('p', 'muted', about));
  fill(root, h('main', 'entrance', h('div', 'stack', logo(), head, ...children, trust)));
  [...root.querySelectorAll('input')].find(({ value }) => !value)?.focus();
}

const userName = () => input('user', { required: true, autocomplete: 'username' });

/** @param {HTMLElement} root @returns {Promise<void>} Once signed in. */
export const signIn = (root) =>
  new Promise((resolve) => {
    const fields = [field('Name', userName()), field('Password', password('password', 'current-password'))];
    /** @type {import('../app/forms.js').Submit} */
    const submit = async (values) => {
      await api('POST', '/login', values).catch((error) => {
        throw statusOf(error) === 401 ? new Error('the name or the password is wrong') : error;
      });
      resolve(await loadMe());
    };
    const recovery = h(
      'small',
      '',
      'Forgot your password? An owner can set a new one, and so can ',
      h('code', '', 'bothy user passwd'),
      ' on the box.',
    );
    show(root, 'Sign in', location.hostname, form(fields, 'Sign in', submit), recovery);
  });

/** @param {HTMLElement} root */
export async function setUp(root) {
  // Trusting the box means leaving this page, and often restarting the browser.
  const code = new URLSearchParams(location.hash.slice(1)).get('setup') ?? localStorage.getItem(SETUP_CODE);
  if (code) localStorage.setItem(SETUP_CODE, code);
  await new Promise((resolve) => {
    const fields = [
      field(
        'Setup code',
        input('code', { required: true, value: code }),
        'The box shows it as it starts: on its screen, or in its log.',
      ),
      field('Your name', userName()),
      ...newPassword(),
    ];
    const submit = async (/** @type {object} */ values) => resolve(await api('POST', '/setup', values));
    show(root, 'Set up this box', 'Step 1 of 2. Make the owner’s account.', form(fields, 'Create account', submit));
  });
  localStorage.removeItem(SETUP_CODE);
  history.replaceState(null, '', '/');
  const [settings, { modelForm }] = await Promise.all([api('GET', '/api/settings'), import('./model.js')]);
  if (!settings.llm.model) {
    await new Promise((resolve) => {
      const done = () => resolve(null);
      show(
        root,
        'Connect a model',
        'Step 2 of 2. Tools also run without one.',
        modelForm(settings, done, button('Skip', done)),
      );
    });
  }
  await loadMe();
}
