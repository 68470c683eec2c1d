// Node caches a module as it is right after compiling, when hardly any of its functions have been.
// So one boot goes without the cache, and Node is then asked to compile each module again: V8
// hands back the one that has run, and that is what gets cached.
const fs = require('node:fs')
const { createRequire, enableCompileCache, flushCompileCache } = require('node:module')
const { join } = require('node:path')
const { fileURLToPath } = require('node:url')

/** The addon through which DSH reaches Node's internal modules. */
const INTERNALS = 'node-addon-require-builtin'

/** @param {string} cache If it has been deleted, Node would make it and all its parents anew. */
function enableCache(cache) {
  if (fs.existsSync(cache)) enableCompileCache(join(cache, 'compiled'))
}

/** Compiles every loaded module again, without running any. */
function compileAgain() {
  const required = createRequire(__filename).cache // the single-file build replaces it, and parts of `fs`
  const addon = Object.values(required).find((m) => m?.id.includes(INTERNALS) && m.exports.requireBuiltin)
  const internal = (/** @type {string} */ name) => addon?.exports.requireBuiltin(`internal/modules/${name}`)
  const loader = internal('esm/loader').getOrInitializeCascadedLoader()
  const { compileSourceTextModule, SourceTextModuleTypes } = internal('esm/utils')
  const { wrapSafe } = internal('cjs/loader')
  for (const name of [...Object.keys(required), ...loader.loadCache.keys()]) {
    try {
      const file = name.startsWith('file:') ? fileURLToPath(name) : name
      if (!/\.[cm]?js$/.test(file) || (file !== name && file in required)) continue
      const source = fs.readFileSync(file, 'utf8')
      if (file === name) wrapSafe(file, source, undefined, 'commonjs')
      else compileSourceTextModule(name, source, SourceTextModuleTypes?.kUser ?? loader)
    } catch {
      // The file is gone, or is not of the module type that was tried.
    }
  }
}

/**
 * Node checks each entry against the source.
 * @param {string} cache
 * @returns {() => void} Saves what is new.
 */
exports.useCompileCache = (cache) => {
  enableCache(cache)
  return flushCompileCache
}

/**
 * @param {string} cache
 * @returns {() => void} Fills the cache.
 */
exports.fillCompileCache = (cache) => {
  let filled = false
  return () => {
    if (!filled) {
      filled = true
      enableCache(cache)
      compileAgain()
    }
    flushCompileCache()
  }
}
