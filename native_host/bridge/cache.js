// The compile cache that the keeper gives a restarted DSH.
import module from 'node:module'

const SAVE_AFTER_MS = 1500

/** @param {string | undefined} folder */
export const isOurCache = (folder) => /dsh-rebound[\\/]compile-cache$/.test(folder ?? '')

/** Call it once DSH has booted. */
export function keepCacheToItself() {
  if (!isOurCache(process.env.NODE_COMPILE_CACHE)) return
  delete process.env.NODE_COMPILE_CACHE // it is not meant for the commands that agents run
  // Node would save it on exit, while the user waits, and never before an `execve`.
  setTimeout(() => module.flushCompileCache?.(), SAVE_AFTER_MS).unref()
}
