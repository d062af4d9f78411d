import js from '@eslint/js';
import globals from 'globals';

/** What runs in a browser; everything else runs in Node. */
const pages = ['src/**/*.js'];

export default [
  { ignores: ['target/', '**/dist/'] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      'no-eval': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  { files: pages, languageOptions: { globals: globals.browser } },
  { ignores: pages, languageOptions: { globals: globals.nodeBuiltin } },
  // Browser tests and the examples hold code for both sides.
  { files: ['tests/**/*.js', 'examples/**/*.js'], languageOptions: { globals: globals.browser } },
];
