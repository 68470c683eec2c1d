// An unsaved edit of a queued message.
import { fibersOf, propsAround, sessionOf, viewOf } from './dsh.js'

const DOCK = '[data-queue-dock]'
const EDITOR = 'textarea, input'

/**
 * @param {import('./dsh.js').Dsh} dsh
 * @param {string} session
 * @returns {{id: string, text: string}[]}
 */
function queueOf(dsh, session) {
  /** @type {{id: string, content: {text?: string}[]}[]} */
  const rows = dsh.session(session)?.projections.faceOf('inbox').getSnapshot()?.['next-turn'] ?? []
  return rows.map(({ id, content }) => ({ id, text: content.map((block) => block.text ?? '').join('') }))
}

/** @param {Element | null} row */
const idOf = (row) => fibersOf(row).next().value?.key

/** @param {Element | null | undefined} parent */
const editorIn = (parent) => /** @type {HTMLTextAreaElement | null} */ (parent?.querySelector(EDITOR) ?? null)

/** @type {import('./typed.js').Field} */
export const queueEdit = {
  selector: DOCK,

  read(dsh, dock) {
    const editor = editorIn(dock)
    const session = sessionOf(dock)
    const original = editor && queueOf(dsh, session).find(({ id }) => id === idOf(editor.closest('li')))
    if (!original) return null
    const text = editor.value
    return {
      session,
      text: text === original.text ? '' : text.trim(),
      detail: { original, text },
      state() {
        if (editor.isConnected) return 'open'
        // Saving and cancelling leave the message in the queue, and so does leaving the conversation.
        const queued = queueOf(dsh, session).some((row) => row.id === original.id || row.text === text)
        return queued || !viewOf(session) ? 'finished' : 'lost'
      },
    }
  },

  // Each click renders later, so this takes up to three calls.
  fill(dsh, { session, detail: { original, text } }) {
    const dock = viewOf(session)?.querySelector(DOCK)
    const queue = queueOf(dsh, session)
    // A message that is put back over DSH's API has a new ID.
    const message = queue.find(({ id }) => id === original.id) ?? queue.find((m) => m.text === original.text)
    if (!dock || !message) return null
    const row = [...dock.querySelectorAll('li')].find((other) => idOf(other) === message.id)
    const editor = editorIn(row)
    if (editor) {
      if (editor.value === text) return ''
      if (editor.value === message.text) propsAround(editor, (props) => props.onSave).onChange(text)
    } else if (!editorIn(dock)) {
      const label = propsAround(dock, (props) => props.t && props.updateQueue).t('queue.edit')
      const button = row
        ? row.querySelector(`button[aria-label="${CSS.escape(label)}"]`)
        : dock.querySelector('button[aria-expanded="false"]')
      if (button instanceof HTMLElement) button.click()
    }
    return null
  },
}
