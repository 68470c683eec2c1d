import js from '@eslint/js'
import globals from 'globals'

export default [
  { ignores: ['.venv/', 'dist/'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: ['extension/**'], languageOptions: { globals: { ...globals.browser, chrome: 'readonly' } } },
  { files: ['native_host/**', 'tests/**'], languageOptions: { globals: globals.node } },
]
