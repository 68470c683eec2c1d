// The one way to the native host, and the latest that the keeper has said.
import { Exchange, troubleOf } from '../shared/failure.js'
import { VERSION } from '../shared/protocol.js'

/** @typedef {import('../shared/protocol.js').Overview} Overview */

const HOST_NAME = 'dev.dsh_rebound.host'
const ATTEMPTS = 3
const RETRY_MS = 1500

const exchange = new Exchange()
/** @type {chrome.runtime.Port | undefined} */
let port
let failedAt = -Infinity

/** Fires `change` for each new state, and `connected` for each new connection. */
export const news = new EventTarget()
/** @type {import('../shared/link.js').State} */
export const state = { overview: null, trouble: null }

/** @param {Partial<typeof state>} change */
function publish(change) {
  Object.assign(state, change)
  news.dispatchEvent(new Event('change'))
}

function open() {
  const opened = (port = chrome.runtime.connectNative(HOST_NAME))
  let heard = false
  /** @type {import('../shared/failure.js').Trouble | null} */
  let refusal = null
  opened.onMessage.addListener((/** @type {import('../shared/protocol.js').Reply} */ reply) => {
    if (reply.overview) {
      heard = true
      publish({ overview: reply.overview, trouble: null })
    } else if (reply.id === null) refusal = reply.error
    else exchange.settle({ ...reply, id: reply.id })
  })
  opened.onDisconnect.addListener(() => {
    const cause = chrome.runtime.lastError?.message ?? /** @type {any} */ (opened).error?.message ?? ''
    port = undefined
    if (heard) {
      // The keeper or the host was killed or upgraded. The next host finds or starts a keeper.
      exchange.failAll({ code: 'disconnected', message: cause })
      connect()
      return
    }
    failedAt = performance.now()
    const trouble = refusal ?? { code: 'host_missing', message: cause }
    exchange.failAll(trouble)
    publish({ overview: null, trouble })
  })
  exchange
    .send(opened, { v: VERSION, op: 'watch', language: chrome.i18n.getUILanguage() })
    .catch(
      (error) =>
        error.code === 'version_mismatch' &&
        publish({ trouble: { code: error.code, message: error.message } }),
    )
  news.dispatchEvent(new Event('connected'))
  return opened
}

/** Connect unless that has just failed. */
export function connect() {
  if (!port && performance.now() - failedAt > RETRY_MS) open()
}

/** Let the host, and in time the keeper, go. */
export function disconnect() {
  port?.disconnect()
  port = undefined
  state.overview = null
}

/**
 * A request is carried over to the next keeper if the one that has it dies.
 * @param {import('../shared/protocol.js').Request} request
 */
export async function ask(request) {
  // With the same job ID, asking again starts nothing new.
  const message = { ...request, v: VERSION, job: crypto.randomUUID() }
  for (let left = ATTEMPTS - 1; ; left--) {
    try {
      return await exchange.send(port ?? open(), message)
    } catch (error) {
      if (!left || troubleOf(error).code !== 'disconnected') throw error
    }
  }
}
