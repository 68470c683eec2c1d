// By default a worker thread inherits the options that its process started with, and so fails
// once this preload has been deleted. Given an `env` or an `execArgv`, it reads its options anew,
// from the `NODE_OPTIONS` that we have restored.
const threads = require('node:worker_threads')

/** @param {import('node:worker_threads').WorkerOptions} [options] */
function withExplicitDefaults(options = {}) {
  const env = options.env ?? process.env
  if (env === process.env) return { ...options, env: { ...env } }
  if (env === threads.SHARE_ENV) return { ...options, execArgv: options.execArgv ?? process.execArgv }
  return options
}

exports.keepPreloadOutOfWorkers = () => {
  threads.Worker = new Proxy(threads.Worker, {
    construct(Worker, [file, options], subclass) {
      try {
        return Reflect.construct(Worker, [file, withExplicitDefaults(options)], subclass)
      } catch (/** @type {any} */ error) {
        // A worker can inherit a flag such as `--max-old-space-size`, but can't be given it.
        if (error.code !== 'ERR_WORKER_INVALID_EXEC_ARGV') throw error
        return Reflect.construct(Worker, [file, options], subclass)
      }
    },
  })
}
