const { registerHooks } = require('node:module')

/**
 * Hand one of DSH's packages to `adjust` as soon as DSH has imported it.
 * @param {string} name
 * @param {(loaded: any) => void} adjust Should it fail, DSH goes on as it is.
 * @returns {() => void} Stops waiting.
 */
exports.whenLoaded = (name, adjust) => {
  const hooks = registerHooks({
    resolve(specifier, context, next) {
      const found = next(specifier, context)
      if (specifier === name) {
        Promise.resolve()
          .then(() => (hooks.deregister(), import(found.url)))
          .then(adjust)
          .catch(() => {})
      }
      return found
    },
  })
  return () => hooks.deregister()
}
