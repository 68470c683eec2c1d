// The images and files of a draft.

/** @typedef {import('./dsh.js').Dsh} Dsh */

const MAX_COPY_BYTES = 100 * 2 ** 20

/** @type {WeakSet<File>} Copies, and the files that are being copied. */
const copied = new WeakSet()

/**
 * A copy that no longer depends on where the file came from.
 * @param {File} file
 */
export async function copyOf(file) {
  const { name, type, lastModified } = file
  const copy = new File([await new Response(file.stream()).blob()], name, { type, lastModified })
  copied.add(copy)
  return copy
}

/**
 * A browser refuses to read a file that has changed since it was picked, as a log soon has.
 * @param {Dsh} dsh
 */
export function copyNewAttachments(dsh) {
  for (const attachment of dsh.conversations.draftAttachments.values()) {
    if (copied.has(attachment.file) || attachment.file.size > MAX_COPY_BYTES) continue
    copied.add(attachment.file)
    copyOf(attachment.file).then(
      (copy) => (attachment.file = copy),
      () => {}, // DSH reports an unreadable file itself
    )
  }
}

/**
 * @param {Dsh} dsh
 * @param {string} session
 * @returns {Map<string, File>} By DSH's ID, in the order shown.
 */
export function attachmentsOf(dsh, session) {
  /** @type {{id: string, file: File}[]} */
  const drafts = dsh.conversations.resolveDraftAttachments(dsh.composer(session).snapshot.attachmentIds)
  return new Map(drafts.map(({ id, file }) => [id, file]))
}

/**
 * @param {Dsh} dsh
 * @param {string} session
 * @param {File[]} files
 */
export function attach(dsh, session, files) {
  /** @type {{id: string}[]} */
  const drafts = dsh.conversations.createDrafts(session, files)
  if (!dsh.composer(session).addAttachments(drafts.map(({ id }) => id))) {
    dsh.conversations.releaseDraftAttachments(drafts)
  }
}

/**
 * A draft names its files by receipts that only the DSH which took the upload knows.
 * @param {Dsh} dsh
 */
export function uploadAgain(dsh) {
  if (!dsh.conversations.draftAttachments.size) return
  for (const session of dsh.loaded) {
    dsh.conversations.rebindDraftFiles(session, dsh.composer(session).snapshot.attachmentIds)
  }
}
