// Tool calls and commands on their way to the keeper, which fetches them by long polling.
import { randomUUID } from 'node:crypto'

const POLL_MS = 25_000
const GRACE_MS = 700
const PICK_UP_MS = 20_000

/** @typedef {{id: string, name: string, session: string, arguments: unknown}} Call */
/** @typedef {{id: string, ok: boolean, text: string}} Answer */

export class Calls {
  /** @type {Map<string, {call: Call, settle: (answer: Omit<Answer, 'id'>) => void}>} */
  #unanswered = new Map()
  /** @type {Set<() => void>} */
  #polls = new Set()
  /** @type {NodeJS.Timeout | undefined} */
  #startTimer
  #polledAt = 0
  #closed = false
  #startKeeper

  /** @param {() => void} startKeeper */
  constructor(startKeeper) {
    this.#startKeeper = startKeeper
  }

  /** Starts a keeper unless one polls within the grace period. */
  ensureKeeper() {
    clearTimeout(this.#startTimer)
    this.#startTimer = setTimeout(
      () => this.#closed || this.#polls.size || this.#startKeeper(),
      GRACE_MS,
    ).unref()
  }

  /**
   * Queues a call and waits for the keeper's answer.
   * @param {Omit<Call, 'id'>} what
   * @param {AbortSignal} [signal]
   * @returns {Promise<Omit<Answer, 'id'>>}
   */
  async ask(what, signal) {
    const call = { id: randomUUID(), ...what }
    const askedAt = Date.now()
    /** @type {NodeJS.Timeout | undefined} */
    let pickUpTimer
    try {
      return await new Promise((settle) => {
        this.#unanswered.set(call.id, { call, settle })
        signal?.addEventListener('abort', () => settle({ ok: false, text: 'Cancelled.' }))
        pickUpTimer = setInterval(() => {
          if (this.#polls.size || Date.now() - Math.max(askedAt, this.#polledAt) < PICK_UP_MS) return
          settle({
            ok: false,
            text: 'The dsh-rebound keeper is not connected. Open DSH in a browser with the extension.',
          })
        }, 1000)
        this.ensureKeeper()
        this.#endPolls()
      })
    } finally {
      clearInterval(pickUpTimer)
      this.#unanswered.delete(call.id)
    }
  }

  /**
   * The keeper's long poll: waits for calls other than the known ones.
   * @param {string[]} known
   * @param {AbortSignal} signal
   */
  async next(known, signal) {
    const fresh = () =>
      [...this.#unanswered.values()].map(({ call }) => call).filter(({ id }) => !known.includes(id))
    if (!fresh().length && !this.#closed) {
      await new Promise((resolve) => {
        const end = () => {
          clearTimeout(timer)
          this.#polls.delete(end)
          resolve(undefined)
        }
        const timer = setTimeout(end, POLL_MS).unref()
        signal.addEventListener('abort', end)
        this.#polls.add(end)
      })
    }
    this.#polledAt = Date.now()
    this.ensureKeeper()
    return fresh()
  }

  /** @param {Answer} answer */
  answer({ id, ok, text }) {
    this.#unanswered.get(id)?.settle({ ok, text })
  }

  close() {
    this.#closed = true
    clearTimeout(this.#startTimer)
    this.#endPolls()
    for (const { settle } of this.#unanswered.values()) settle({ ok: false, text: 'DSH is stopping.' })
  }

  #endPolls() {
    for (const end of [...this.#polls]) end()
  }
}
