// A page's one way to the background, and through it to the keeper.
import { Exchange, Failure } from './failure.js'

/**
 * @typedef {object} State
 * @property {import('./protocol.js').Overview | null} overview A DSH page sees only its own instance.
 * @property {import('./failure.js').Trouble | null} trouble Why there is no overview, or no instance.
 */
/** @typedef {import('./protocol.js').Request | {op: 'poll' | 'open-console' | 'open-options' | 'reload-extension', url?: string}} Intent */

const RECONNECT_MS = 200

/** @typedef {'change' | 'shortcut' | 'orphaned'} News */

// Firefox's content scripts can't extend EventTarget.
export class Link {
  /** @type {Record<News, (() => unknown)[]>} */
  #listeners = { change: [], shortcut: [], orphaned: [] }
  /** Settles with the first state and the messages. */
  ready = new Promise((resolve) => this.on('change', () => resolve(undefined)))
  /** @type {State} */
  state = { overview: null, trouble: null }
  language = 'en'
  /** @type {Record<string, {message: string}>} */
  #messages = {}
  #exchange = new Exchange()
  /** @type {chrome.runtime.Port | undefined} */
  #port
  #base

  /** @param {string} [base] The URL of the DSH whose page this is. */
  constructor(base = '') {
    this.#base = base
    this.#connect()
  }

  /**
   * @param {News} news
   * @param {() => unknown} listener
   */
  on(news, listener) {
    this.#listeners[news].push(listener)
  }

  /** @param {News} news */
  #tell(news) {
    for (const listener of this.#listeners[news]) listener()
  }

  #connect() {
    if (!chrome.runtime?.id) {
      this.#tell('orphaned') // the extension was updated or removed
      return
    }
    const port = (this.#port = chrome.runtime.connect({ name: this.#base }))
    port.onMessage.addListener((message) => {
      if ('id' in message) this.#exchange.settle(message)
      else if (message.shortcut) this.#tell('shortcut')
      else {
        this.#messages = message.messages ?? this.#messages
        this.language = message.language
        this.state = message.state
        this.#tell('change')
      }
    })
    port.onDisconnect.addListener(() => {
      void chrome.runtime?.lastError
      this.#port = undefined
      this.#exchange.failAll({ code: 'disconnected', message: '' })
      setTimeout(() => this.#connect(), RECONNECT_MS)
    })
  }

  /** @param {Intent} intent */
  async ask(intent) {
    if (!this.#port) throw new Failure({ code: 'disconnected', message: '' })
    return this.#exchange.send(this.#port, intent)
  }

  /**
   * A message in the user's language, with each `{name}` filled in.
   * @param {string} key
   * @param {Record<string, string | number>} [values]
   */
  t = (key, values = {}) => {
    const message = this.#messages[key.replace(/[-.]/g, '_')]?.message ?? ''
    return message.replace(/\{(\w+)\}/g, (_, name) => `${values[name]}`)
  }
}
