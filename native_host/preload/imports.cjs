// Remembers which file each import within DSH's own installation leads to. Plugins' imports are
// left to Node, and the files themselves are always read afresh.
const { hash } = require('node:crypto')
const fs = require('node:fs')
const { registerHooks } = require('node:module')
const { basename, dirname, join, sep } = require('node:path')
const { isSea } = require('node:sea')
const { fileURLToPath, pathToFileURL } = require('node:url')
const { replace } = require('./files.cjs')

const FORMAT = 3

/**
 * @typedef {object} ImportCache
 * @property {Record<string, string>} stamps Paths that decided the imports, each with its stamp.
 * @property {Record<string, {url: string, format?: string | null}>} imports
 */

/** @param {string} path For a folder, it changes when an entry comes, goes or is linked anew. */
function stamp(path) {
  const stats = fs.statSync(path, { throwIfNoEntry: false })
  return stats ? `${stats.ino} ${stats.ctimeMs}` : ''
}

/** The folder that holds DSH with all that it depends on. A checkout has none. */
function installation() {
  if (isSea()) return pathToFileURL('/snapshot/').href
  return /^.*?\/node_modules\//.exec(pathToFileURL(fs.realpathSync(process.argv[1])).href)?.[0]
}

/**
 * Everything that Node looks at around a file when it resolves an import from it or to it.
 * @param {string} file
 * @param {string} specifier
 */
function* consultedPaths(file, specifier) {
  const scope = specifier.startsWith('@') ? specifier.split('/')[0] : ''
  const isInstalled = (/** @type {string} */ path) => `${path}${sep}`.includes(`${sep}node_modules${sep}`)
  for (let folder = file; isInstalled(folder);) {
    folder = dirname(folder)
    if (basename(folder) === 'node_modules') continue
    if (isInstalled(folder)) yield folder
    yield* ['package.json', 'node_modules', join('node_modules', scope)].map((name) => join(folder, name))
  }
}

/**
 * @param {string} file
 * @returns {ImportCache} Empty if anything has changed.
 */
function load(file) {
  try {
    /** @type {ImportCache} */
    const stored = JSON.parse(fs.readFileSync(file, 'utf8'))
    const unchanged = Object.entries(stored.stamps).every(([path, then]) => stamp(path) === then)
    if (stored.imports && unchanged) return stored
  } catch {
    // There is none yet.
  }
  return { stamps: { [process.execPath]: stamp(process.execPath) }, imports: {} }
}

/**
 * @param {string} cache
 * @param {string} flags Node's own, which can change what an import means.
 * @returns {{isNew: boolean, save: () => void}} Whether this installation is new or has
 * changed. `save` stores the new entries, and leaves all later imports to Node.
 */
exports.cacheImports = (cache, flags) => {
  const root = installation()
  if (!root) return { isNew: false, save() {} }

  const setUp = hash('sha256', `${FORMAT} ${process.execPath} ${root} ${flags}`)
  const file = join(cache, `imports-${setUp}.json`)
  const known = load(file)
  /** @type {Map<string, {specifier: string, urls: string[]}>} */
  const added = new Map()

  const hooks = registerHooks({
    resolve(specifier, context, next) {
      const { parentURL, conditions, importAttributes } = context
      const how = conditions.includes('import') ? 'import' : 'require'
      // DSH's own hooks have already rewritten an `import`. They see a `require` only after us, so it is
      // cached only where the single-file build finds the file next to its parent.
      const settled = how === 'import' || (isSea() && specifier.startsWith('.'))
      const plain = settled && !importAttributes?.type && !specifier.startsWith('#')
      if (!plain || !parentURL?.startsWith(root)) return next(specifier, context)
      const key = `${parentURL} ${how} ${specifier}`
      if (known.imports[key]) return { ...known.imports[key], shortCircuit: true }
      const found = next(specifier, context)
      if (found.url.startsWith(root)) {
        known.imports[key] = { url: found.url, format: found.format }
        added.set(key, { specifier, urls: [parentURL, found.url] })
      }
      return found
    },
  })

  function save() {
    hooks.deregister()
    if (!added.size) return
    // The single-file build's files can't change unless the executable does.
    for (const { specifier, urls } of isSea() ? [] : added.values()) {
      for (const path of urls.flatMap((url) => [...consultedPaths(fileURLToPath(url), specifier)])) {
        if (path in known.stamps) continue
        const changedAt = fs.statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0
        if (changedAt >= performance.timeOrigin) return // it may have changed after Node resolved the import
        known.stamps[path] = stamp(path)
      }
    }
    added.clear()
    replace(file, JSON.stringify(known))
  }
  return { isNew: !Object.keys(known.imports).length, save }
}
