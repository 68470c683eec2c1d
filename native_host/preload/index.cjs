// Loaded ahead of a DSH that we restart, to spare it work that its last boot did already.
// DSH still runs the code that is on disk, and sees the environment that the user gave it.
// The user may delete our files at any time: no step needs them later, and none makes them anew.
const { join } = require('node:path')
const { isMainThread } = require('node:worker_threads')

const CACHE = join(__dirname, '..', 'cache')
const BOOTED_MS = 4000
const FIRST_NODE_WITH_SOUND_HOOKS = 24

/** The keeper sends the user's own `NODE_OPTIONS` along: see `quick_boot.py`. */
function restoreEnvironment() {
  const saved = process.env.DSH_REBOUND_USER_NODE_OPTIONS
  if (!saved) return
  delete process.env.DSH_REBOUND_USER_NODE_OPTIONS
  const options = JSON.parse(saved)
  if (options === null) delete process.env.NODE_OPTIONS
  else process.env.NODE_OPTIONS = options
}

/** @param {() => void} shortcut DSH boots without it if it fails. */
function attempt(shortcut) {
  try {
    shortcut()
  } catch {
    // A full disk, or a Node that lacks what it takes.
  }
}

/** @param {() => void} save Soon, so that no stop waits for it, and again for what came later. */
function whenBooted(save) {
  setTimeout(attempt, BOOTED_MS, save).unref()
  process.on('exit', () => attempt(save))
}

function takeShortcuts() {
  const { learnCompiled, useCompiled } = require('./compiled.cjs')
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ')
  const otherLoaders = /(^| )--(import|loader|experimental-loader|preserve-symlinks)/.test(flags)
  if (otherLoaders || parseInt(process.versions.node) < FIRST_NODE_WITH_SOUND_HOOKS) {
    return whenBooted(useCompiled(CACHE))
  }
  const imports = require('./imports.cjs').rememberImports(CACHE, flags)
  whenBooted(imports.save)
  whenBooted(imports.unfamiliar ? learnCompiled(CACHE) : useCompiled(CACHE))
  whenBooted(require('./head-start.cjs').giveHeadStart())
  whenBooted(require('./service-lookups.cjs').speedUpLookups())
}

if (isMainThread) {
  restoreEnvironment()
  attempt(() => require('./workers.cjs').keepPreloadOutOfWorkers())
  if (process.getBuiltinModule?.('node:sea').isSea()) {
    // The single-file build sets up its virtual files, and its hooks for them, after us.
    process.nextTick(attempt, takeShortcuts)
    process.nextTick(attempt, () => require('./lock-addon.cjs').unpackAlone(CACHE))
  } else {
    attempt(takeShortcuts)
  }
}
