// Keeping the reader's place. After a restart DSH may load only the end of a conversation, and it
// jumps to the end for each message that is put back.
import { propsAround, viewOf } from './dsh.js'

/**
 * @typedef {object} Place As DSH describes it.
 * @property {string} anchorKey A row of the chat.
 * @property {number} anchorTop How far that row is below the top of the view.
 */

const HOLD_MS = 30_000
const MAX_OLDER_PAGES = 50

export class ScrollHold {
  #dsh
  /** @type {{session: string, place: Place, pages: number, until: number} | null} */
  #held = null

  /** @param {import('./dsh.js').Dsh} dsh */
  constructor(dsh) {
    this.#dsh = dsh
    for (const type of ['wheel', 'pointerdown', 'touchstart', 'keydown']) {
      addEventListener(type, (event) => this.#yieldTo(event), { capture: true, passive: true })
    }
    addEventListener('scroll', () => this.update(), { capture: true, passive: true })
  }

  /** @param {Event} event */
  #yieldTo(event) {
    const inComposer = event.target instanceof Element && event.target.closest('[data-composer-input]')
    const writing = inComposer && event.type !== 'wheel' && /** @type {any} */ (event).key !== 'Enter'
    if (event.isTrusted && !writing) this.#held = null
  }

  /**
   * @param {string} session
   * @returns {Place | null} Null when the view follows the end of the conversation.
   */
  placeIn(session) {
    if (this.#held?.session === session) return this.#held.place
    const chat = viewOf(session)?.querySelector('[data-chat-flow]') ?? null
    return propsAround(chat, (props) => props.chatScroll)?.chatScroll.read() ?? null
  }

  /**
   * Go to a place, and stay there until the reader moves or the page has had time to settle.
   * @param {string} session
   * @param {Place | null} place
   */
  hold(session, place) {
    this.#held = place && { session, place, pages: 0, until: Infinity }
  }

  update() {
    const held = this.#held
    if (!held) return
    if (Date.now() > held.until) return void (this.#held = null)
    const scroller = viewOf(held.session)?.querySelector('[data-conversation-scroll]')
    if (!scroller?.querySelector('[data-chat-anchor-key]')) return
    // A hidden tab has no scroll events, so DSH learns of the place only once the tab is shown.
    if (!document.hidden) held.until = Math.min(held.until, Date.now() + HOLD_MS)
    const row = scroller.querySelector(
      `[data-chat-anchor-key="${CSS.escape(held.place.anchorKey)}"]:not([hidden], [hidden] *)`,
    )
    if (!row) return this.#loadOlder(held)
    const offset = row.getBoundingClientRect().top - scroller.getBoundingClientRect().top
    if (Math.abs(offset - held.place.anchorTop) < 1) return
    scroller.dispatchEvent(new Event('wheel')) // makes DSH give up a glide to the end
    scroller.scrollTop += offset - held.place.anchorTop
  }

  /** @param {{session: string, pages: number}} held */
  #loadOlder(held) {
    const session = this.#dsh.session(held.session)
    if (!session?.hasMore || session.loadingOlder || session.openState !== 'open') return
    if (this.#dsh.connected && held.pages++ < MAX_OLDER_PAGES) session.loadOlder()
  }
}
