const { renameSync, writeFileSync } = require('node:fs')

/**
 * Writes a file atomically, as another DSH may be reading it. Fails if its folder has been deleted.
 * @param {string} path
 * @param {string | Buffer} content
 */
exports.replace = (path, content) => {
  writeFileSync(`${path}.${process.pid}`, content)
  renameSync(`${path}.${process.pid}`, path)
}
