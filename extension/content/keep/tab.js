// What a tab shows. DSH has one saved conversation for all tabs, one saved draft for each
// conversation, and saves no attachments.
import { attach, attachmentsOf } from './attachments.js'

/** @typedef {import('./dsh.js').Dsh} Dsh */
/** @typedef {import('./scroll.js').ScrollHold} ScrollHold */
/**
 * @typedef {object} Tab
 * @property {{sessionId: string, subagentAddress?: object}} selection
 * @property {{text: string}} draft With DSH's own record of its mentions.
 * @property {import('./scroll.js').Place | null} place
 */

/**
 * @param {Dsh} dsh
 * @param {ScrollHold} scroll
 * @returns {{tab: Tab, files: Map<string, File>} | null} Null if no conversation is open.
 */
export function readTab(dsh, scroll) {
  const selection = dsh.navigation.selection.getSnapshot()
  const { sessionId } = selection
  const composer = sessionId && dsh.composer(sessionId)
  if (!composer) return null
  const tab = { selection, draft: composer.draftSnapshot, place: scroll.placeIn(sessionId) }
  return { tab, files: attachmentsOf(dsh, sessionId) }
}

/**
 * @param {Dsh} dsh
 * @param {ScrollHold} scroll
 * @param {Tab} tab
 * @param {Promise<File[]>} files
 */
export async function restoreTab(dsh, scroll, { selection, draft, place }, files) {
  const session = selection.sessionId
  if (dsh.navigation.selection.getSnapshot().sessionId !== session) {
    dsh.navigation.openSession(selection.subagentAddress ?? session)
  }
  // An empty draft is not restored: DSH would save it over one that was written in another tab.
  if (draft.text) dsh.composer(session).setDraft(draft)
  scroll.hold(session, place)
  const attachments = await files
  if (dsh.composer(session)) attach(dsh, session, attachments)
}
