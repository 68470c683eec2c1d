// Loaded ahead of a DSH that we restart, to spare it work that its last boot did already.
// It runs the code that is on disk all the same, and sees the environment that it had.
const { join } = require('node:path')
const { isMainThread } = require('node:worker_threads')
const { learnCompiled, useCompiled } = require('./compiled.cjs')

const CACHE = join(__dirname, '..', 'cache')
const COMPILED = join(CACHE, 'compiled')
const BOOTED_MS = 4000
const FIRST_NODE_WITH_SOUND_HOOKS = 24

function hideOurselves() {
  const theirs = process.env.NODE_OPTIONS?.replace(/^--require "(\\.|[^"])*index\.cjs" ?/, '')
  if (theirs) process.env.NODE_OPTIONS = theirs
  else delete process.env.NODE_OPTIONS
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
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ')
  const otherLoaders = /(^| )--(import|loader|experimental-loader|preserve-symlinks)/.test(flags)
  if (otherLoaders || parseInt(process.versions.node) < FIRST_NODE_WITH_SOUND_HOOKS) {
    return whenBooted(useCompiled(COMPILED))
  }
  const imports = require('./imports.cjs').rememberImports(CACHE, flags)
  whenBooted(imports.save)
  whenBooted(imports.unfamiliar ? learnCompiled(COMPILED) : useCompiled(COMPILED))
  whenBooted(require('./head-start.cjs').giveHeadStart())
  whenBooted(require('./service-lookups.cjs').speedUpLookups())
}

if (isMainThread) {
  hideOurselves()
  if (process.getBuiltinModule?.('node:sea').isSea()) {
    // The single-file build sets up its virtual files, and its hooks for them, after us.
    process.nextTick(attempt, takeShortcuts)
    process.nextTick(attempt, () => require('./lock-addon.cjs').unpackAlone(CACHE))
  } else {
    attempt(takeShortcuts)
  }
}
