// The answers typed into an agent's question card.
import { propsAround, sessionOf, viewOf } from './dsh.js'

/** @typedef {{selected: string[], custom: string, skipped: boolean}} Answer */
/** @typedef {{id: string, question: string, multiSelect?: boolean, options?: {label: string}[]}} Question */
/** @typedef {Answer & {id: string, question: string}} Answered */

const CARD = '[data-question-key]'

/** Cards that the user has answered or dismissed. */
const finished = new WeakSet()
const watched = new WeakSet()

/** @param {Element | null | undefined} element */
function cardAt(element) {
  const card = propsAround(element ?? null, (props) => props.pending?.questions && props.actions)
  return card && !card.pending.review && !card.pending.snapshot().closed ? card : null
}

/**
 * DSH writes the card's state here at each change. It can't use it again for a new card.
 * @param {any} pending
 * @returns {Answer[] | undefined}
 */
function answersIn(pending) {
  const stored = localStorage.getItem(`dsh.user-questions.drafts.v1.${pending.sessionId}`)
  return JSON.parse(stored ?? '{}').progressByRequest?.[pending.key]?.drafts
}

/**
 * A card closes in the same way whether it was answered or destroyed. Only these calls tell.
 * @param {any} pending
 */
function watch(pending) {
  if (watched.has(pending)) return
  watched.add(pending)
  for (const name of pending.dismissal === 'hide' ? ['answer'] : ['answer', 'dismiss']) {
    const original = pending[name].bind(pending)
    pending[name] = (/** @type {unknown} */ answer) => {
      finished.add(pending)
      return original(answer).catch((/** @type {unknown} */ error) => {
        finished.delete(pending)
        throw error
      })
    }
  }
}

/** @param {Answer[]} answers */
const textOf = (answers) =>
  answers
    .map(({ custom }) => custom.trim())
    .filter(Boolean)
    .join('\n\n')

/**
 * For each new question, the old one that it repeats: by its words, else its ID, else its order.
 * @param {Question[]} questions
 * @param {Answered[]} old
 */
function pairUp(questions, old) {
  /** @type {(Answered | undefined)[]} */
  const pairs = questions.map(() => undefined)
  const unpaired = () => old.filter((answered) => !pairs.includes(answered))
  for (const field of /** @type {const} */ (['question', 'id'])) {
    questions.forEach((asked, i) => (pairs[i] ??= unpaired().find((other) => other[field] === asked[field])))
  }
  questions.forEach((_, i) => (pairs[i] ??= unpaired().find(({ custom }) => custom.trim())))
  return pairs
}

/**
 * @param {Question} asked
 * @param {Answered | undefined} old
 * @returns {Answer}
 */
function answerTo(asked, old) {
  // A choice such as "Yes" means something else under other words.
  const chosen = old?.question === asked.question ? old.selected : []
  const selected = chosen.filter((label) => asked.options?.some((option) => option.label === label))
  return { selected, custom: old?.custom ?? '', skipped: false }
}

/** @type {import('./typed.js').Field} */
export const reply = {
  selector: CARD,

  read(_dsh, element) {
    const pending = cardAt(element)?.pending
    const answers = pending && answersIn(pending)
    if (!answers) return null
    watch(pending)
    /** @type {Question[]} */
    const questions = pending.questions
    return {
      session: sessionOf(element),
      text: textOf(answers),
      detail: questions.map(({ id, question }, i) => ({ ...answers[i], id, question })),
      state: () => (finished.has(pending) ? 'finished' : pending.snapshot().closed ? 'lost' : 'open'),
    }
  },

  fill(_dsh, { session, detail }) {
    const card = cardAt(viewOf(session)?.querySelector(CARD))
    if (!card) return null
    /** @type {Question[]} */
    const questions = card.pending.questions
    const present = textOf(answersIn(card.pending) ?? [])
    if (present) return present === textOf(detail) ? '' : textOf(detail)
    const pairs = pairUp(questions, detail)
    const drafts = questions.map((asked, i) => answerTo(asked, pairs[i]))
    const last = drafts.findLastIndex(({ custom, selected }) => custom || selected.length)
    if (last >= 0) {
      card.actions.replace(card.pending.key, { index: last, drafts, wait: 'editing' })
      card.pending.engage() // stops a countdown, as typing does
    }
    return textOf(detail.filter((/** @type {Answered} */ old) => !pairs.includes(old)))
  },
}
