// To open its first conversation, DSH loads a small addon that locks files. The single-file build
// takes the addon's scope for its package, and so unpacks and compares all of DSH at every boot.
const { hash } = require('node:crypto')
const fs = require('node:fs')
const { join } = require('node:path')
const { replace } = require('./files.cjs')

const LOCK_ADDON = /^\/snapshot\/.*\/@deepseek-ai\/node-addon-system-[^/]+\/bin\/.*system\.node$/

/** @param {string} cache */
exports.unpackAlone = (cache) => {
  const { dlopen } = process
  process.dlopen = (module, path, ...flags) => {
    if (!LOCK_ADDON.test(path)) return dlopen(module, path, ...flags)
    try {
      const content = fs.readFileSync(path)
      const copy = join(cache, `${hash('sha256', content)}.node`)
      if (!fs.existsSync(copy) || !content.equals(fs.readFileSync(copy))) replace(copy, content)
      dlopen(module, copy, ...flags)
    } catch {
      dlopen(module, path, ...flags)
    }
  }
}
