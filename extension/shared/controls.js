// What a person is in the middle of with one instance: a question, an error, a notice dismissed.
import { troubleOf } from './failure.js'

/** @typedef {import('./protocol.js').InstanceView} InstanceView */

const FRESH_MS = 3000

export class Controls {
  /** @type {'restart' | 'stop' | null} What we are asking about. */
  asking = null
  /** @type {import('./failure.js').Trouble | null} */
  error = null
  /** @type {Set<string>} */
  dismissed = new Set()
  #checkedAt = -Infinity

  /**
   * @param {import('./link.js').Link} link
   * @param {string} url
   * @param {() => void} redraw
   */
  constructor(link, url, redraw) {
    this.link = link
    this.url = url
    this.redraw = redraw
  }

  get view() {
    return this.link.state.overview?.instances.find((instance) => instance.urls.includes(this.url))
  }

  /** @param {import('./link.js').Intent} intent */
  async send(intent) {
    this.error = this.asking = null
    this.redraw()
    try {
      return await this.link.ask(/** @type {typeof intent} */ ({ ...intent, url: this.url }))
    } catch (error) {
      const trouble = troubleOf(error)
      // A restart that is under way shows itself, and goes on without this connection.
      if (trouble.code !== 'disconnected' && !(trouble.code === 'busy' && this.view?.job))
        this.error = trouble
      this.redraw()
    }
  }

  /** DSH announces no terminals, so look for them before they matter. */
  async check() {
    if (performance.now() - this.#checkedAt < FRESH_MS) return this.view
    try {
      /** @type {InstanceView} */
      const view = await this.link.ask({ op: 'attach', url: this.url })
      this.#checkedAt = performance.now()
      return view
    } catch {
      return this.view
    }
  }

  /**
   * Act at once if there is nothing to interrupt. Otherwise ask.
   * @param {'restart' | 'stop'} op
   */
  async begin(op) {
    const view = await this.check()
    if (view?.job) return
    if (view?.state === 'running' && view.running.length + view.jobs.length + view.terminals.length) {
      this.ask(op)
    } else await this.send({ op })
  }

  /** @param {'restart' | 'stop'} op */
  ask(op) {
    this.error = null
    this.asking = op
    this.redraw()
  }

  /** @param {string} [key] */
  dismiss(key) {
    if (key) this.dismissed.add(key)
    else this.error = this.asking = null
    this.redraw()
  }
}
