// For each look-up of a service, DSH makes the error that it would throw if there were none, stack
// trace and all. Here the trace is taken only once that error is thrown.
const { whenLoaded } = require('./when-loaded.cjs')

/** @param {any} cordis */
function traceOnlyFailures(cordis) {
  const { handler } = new cordis.Context().reflect.constructor
  const { get } = handler
  /** @param {unknown} target @param {unknown} name @param {unknown} ctx */
  handler.get = (target, name, ctx) => {
    const limit = Error.stackTraceLimit
    Error.stackTraceLimit = 0
    try {
      return get(target, name, ctx)
    } catch (error) {
      Error.stackTraceLimit = limit
      if (error instanceof Error) Error.captureStackTrace(error, handler.get)
      throw error
    } finally {
      Error.stackTraceLimit = limit
    }
  }
}

exports.speedUpLookups = () => whenLoaded('@deepseek-ai/cordis', traceOnlyFailures)
