// Gives the quick boot to each DSH of the tests that no restart has given it, to keep the suite short.
const byRestart = Object.keys(require.cache).some((file) => file.includes('quick-boot'))
if (!byRestart && 'getBuiltinModule' in process && process.getBuiltinModule('node:sea').isSea()) {
  // A trial must meet DSH's second look at its profile when a user's would.
  if (process.env.DSH_REBOUND_REHEARSAL) require('./preload/profile-check.cjs').delayProfileCheck = () => () => {}
  require('./preload/index.cjs')
}
