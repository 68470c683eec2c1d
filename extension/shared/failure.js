/** An error with one of the keeper's codes, or `host_missing` or `disconnected`. */
export class Failure extends Error {
  /** @param {Trouble} trouble */
  constructor({ code, message }) {
    super(message)
    this.code = code
  }
}

/** @typedef {{code: string, message: string}} Trouble */

/**
 * @param {unknown} error
 * @returns {Trouble}
 */
export function troubleOf(error) {
  return error instanceof Failure
    ? { code: error.code, message: error.message }
    : { code: 'internal', message: `${error}` }
}

/** Requests that await their replies over one port. */
export class Exchange {
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: Failure) => void}>} */
  #waiting = new Map()
  #next = 1

  /**
   * @param {chrome.runtime.Port} port
   * @param {object} request
   * @returns {Promise<any>}
   */
  send(port, request) {
    return new Promise((resolve, reject) => {
      const id = this.#next++
      this.#waiting.set(id, { resolve, reject })
      port.postMessage({ ...request, id })
    })
  }

  /** @param {{id: number, result?: unknown, error?: Trouble | null}} reply */
  settle({ id, result, error }) {
    const waiter = this.#waiting.get(id)
    this.#waiting.delete(id)
    if (error) waiter?.reject(new Failure(error))
    else waiter?.resolve(result)
  }

  /** @param {Trouble} error */
  failAll(error) {
    for (const id of [...this.#waiting.keys()]) this.settle({ id, error })
  }
}
