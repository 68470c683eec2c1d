const { mkdirSync, renameSync, writeFileSync } = require('node:fs')
const { dirname } = require('node:path')

/**
 * Whole or not at all: another DSH may be reading it.
 * @param {string} path
 * @param {string | Buffer} content
 */
exports.replace = (path, content) => {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(`${path}.${process.pid}`, content)
  renameSync(`${path}.${process.pid}`, path)
}
