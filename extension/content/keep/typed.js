// Text typed into a field that a restart destroys. It waits in the conversation's message box, where
// it can be seen and DSH saves it, and moves back if its field returns. It is never submitted.
import { viewOf } from './dsh.js'
import { readNote, writeNote } from './notes.js'
import { addParagraphs, findParagraphs, removeParagraphs } from './paragraphs.js'
import { queueEdit } from './queue-edit.js'
import { reply } from './reply.js'

/** @typedef {import('./dsh.js').Dsh} Dsh */
/**
 * @typedef {object} Typed
 * @property {string} session
 * @property {string} text What the message box shows of it. May be empty.
 * @property {any} detail What the field needs to be filled again.
 */
/** @typedef {Typed & {state: () => 'open' | 'finished' | 'lost'}} Reading */
/**
 * @typedef {object} Field
 * @property {string} selector
 * @property {(dsh: Dsh, element: Element) => Reading | null} read
 * @property {(dsh: Dsh, typed: Typed) => string | null} fill Gives the text that found no place, or null
 *   if the field is not there yet.
 */
/** @typedef {Typed & {field: string, lostAt?: number, inComposer?: boolean}} Waiting */

/** @type {Record<string, Field>} */
const FIELDS = { reply, queueEdit }

/** A field can go before the connection does, when its turn is ended ahead of the stop. */
const BEFORE_STOP_MS = 30_000
/** Choices with no text can't be seen while they wait, so they do not wait for long. */
const UNSEEN_MS = 600_000

export class TypedText {
  #dsh
  /** @type {Map<string, Reading & {field: string, lostAt?: number}>} By field and conversation. */
  #open = new Map()
  /** @type {Waiting[]} */
  #waiting = readNote('typed') ?? []
  #noted = ''

  /** @param {Dsh} dsh */
  constructor(dsh) {
    this.#dsh = dsh
  }

  /** @param {Element} target Where the user has just typed or clicked. */
  notice(target) {
    for (const [field, { selector }] of Object.entries(FIELDS)) this.#read(field, target.closest(selector))
  }

  /**
   * @param {string} field
   * @param {Element | null | undefined} element
   */
  #read(field, element) {
    const reading = element && FIELDS[field].read(this.#dsh, element)
    if (reading) this.#open.set(`${field} ${reading.session}`, { ...reading, field })
  }

  /** @param {boolean} restarting DSH is away, or has only just come back. */
  update(restarting) {
    for (const [key, reading] of this.#open) {
      const state = reading.state()
      if (state === 'open') continue
      reading.lostAt ??= Date.now()
      if (state === 'finished' || Date.now() - reading.lostAt > BEFORE_STOP_MS) this.#open.delete(key)
      else if (restarting) {
        this.#waiting.push(reading)
        this.#open.delete(key)
      }
    }
    if (!this.#waiting.length) return
    const before = this.#noted
    this.#waiting = this.#waiting.filter((typed) => !this.#place(typed))
    this.#noted = JSON.stringify(this.#waiting)
    if (this.#noted !== before) this.note(false)
  }

  /** @param {boolean} leaving The page is about to be replaced, and its open fields with it. */
  note(leaving) {
    const open = leaving ? [...this.#open.values()].filter(({ state }) => state() !== 'finished') : []
    const all = [...this.#waiting, ...open]
    writeNote('typed', all.length ? all : null)
  }

  /**
   * @param {Waiting} typed
   * @returns {boolean} Whether it needs no more looking after.
   */
  #place(typed) {
    if (!typed.text && Date.now() - (typed.lostAt ??= Date.now()) > UNSEEN_MS) return true
    const view = viewOf(typed.session)
    const composer = view && this.#dsh.composer(typed.session)
    if (!view || !composer) return false
    // Once sent, deleted or reworded, it is the user's own draft.
    if (typed.inComposer && findParagraphs(composer, typed.text) < 0) return true
    const field = FIELDS[typed.field]
    const rest = this.#dsh.connected ? field.fill(this.#dsh, typed) : null
    if (rest === null) {
      if (typed.text && !typed.inComposer) {
        addParagraphs(composer, typed.text)
        typed.inComposer = true
      }
      return false
    }
    if (typed.inComposer) removeParagraphs(composer, typed.text)
    if (rest) addParagraphs(composer, rest)
    this.#read(typed.field, view.querySelector(field.selector))
    return true
  }
}
