// Loaded ahead of a DSH that we restart, to spare it work that its last boot did already.
// DSH still runs the code that is on disk, and sees the environment that the user gave it.
// The user may delete our files at any time: no step needs them later, and none makes them anew.
const { join } = require('node:path')
const { isMainThread } = require('node:worker_threads')

const CACHE = join(__dirname, '..', 'cache')
const BOOTED_MS = 4000
const FIRST_NODE_WITH_RELIABLE_HOOKS = 24

/** The keeper sends the user's own `NODE_OPTIONS` along: see `quick_boot.py`. */
function restoreEnvironment() {
  const saved = process.env.DSH_REBOUND_USER_NODE_OPTIONS
  if (!saved) return
  delete process.env.DSH_REBOUND_USER_NODE_OPTIONS
  const options = JSON.parse(saved)
  if (options === null) delete process.env.NODE_OPTIONS
  else process.env.NODE_OPTIONS = options
}

/** @param {() => void} step DSH boots without it if it fails. */
function attempt(step) {
  try {
    step()
  } catch {
    // A full disk, or a Node that lacks a function that the step needs.
  }
}

/** @param {() => void} save Runs soon after the boot, so that little is left for a stop to wait for. */
function afterBootAndAtExit(save) {
  setTimeout(attempt, BOOTED_MS, save).unref()
  process.on('exit', () => attempt(save))
}

function speedUpBoot() {
  const { fillCompileCache, useCompileCache } = require('./compiled.cjs')
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ')
  const otherLoaders = /(^| )--(import|loader|experimental-loader|preserve-symlinks)/.test(flags)
  if (otherLoaders || parseInt(process.versions.node) < FIRST_NODE_WITH_RELIABLE_HOOKS) {
    return afterBootAndAtExit(useCompileCache(CACHE))
  }
  const imports = require('./imports.cjs').cacheImports(CACHE, flags)
  afterBootAndAtExit(imports.save)
  afterBootAndAtExit(imports.isNew ? fillCompileCache(CACHE) : useCompileCache(CACHE))
  afterBootAndAtExit(require('./profile-check.cjs').delayProfileCheck())
  afterBootAndAtExit(require('./service-lookups.cjs').speedUpLookups())
}

if (isMainThread) {
  restoreEnvironment()
  attempt(() => require('./workers.cjs').keepPreloadOutOfWorkers())
  if (process.getBuiltinModule?.('node:sea').isSea()) {
    // The single-file build sets up its virtual files, and its hooks for them, after us.
    process.nextTick(attempt, speedUpBoot)
    process.nextTick(attempt, () => require('./lock-addon.cjs').unpackAlone(CACHE))
  } else {
    attempt(speedUpBoot)
  }
}
