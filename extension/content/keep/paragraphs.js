// Adding text to a draft and taking it out again, around what the user wrote there.

const GAP = '\n\n'

/**
 * @param {any} composer
 * @param {string} text
 * @returns {number} Where the text stands as whole paragraphs, or -1.
 */
export const findParagraphs = (composer, text) =>
  `${GAP}${composer.draftSnapshot.text}${GAP}`.lastIndexOf(`${GAP}${text}${GAP}`)

/**
 * @param {any} composer
 * @param {string} text
 */
export function addParagraphs(composer, text) {
  const draft = composer.draftSnapshot
  composer.setDraft({ ...draft, text: draft.text ? `${draft.text}${GAP}${text}` : text })
}

/**
 * @param {any} composer
 * @param {string} text
 */
export function removeParagraphs(composer, text) {
  const at = findParagraphs(composer, text)
  if (at < 0) return
  const draft = composer.draftSnapshot
  const start = Math.max(0, at - GAP.length)
  const length = text.length + GAP.length
  /** @type {{offset: number}[]} */
  const references = draft.references
  composer.setDraft({
    ...draft,
    text: draft.text.slice(0, start) + draft.text.slice(start + length),
    references: references
      .filter(({ offset }) => offset < start || offset >= start + length)
      .map((other) => (other.offset < start ? other : { ...other, offset: other.offset - length })),
  })
}
