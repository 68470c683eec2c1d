// Notes for the tab's next page. sessionStorage belongs to one tab and one origin, and ends with the tab.

/** @param {string} name */
const keyOf = (name) => `dsh-rebound.${name}.v1`

/** @param {string} name */
export function readNote(name) {
  try {
    return JSON.parse(sessionStorage.getItem(keyOf(name)) ?? 'null')
  } catch {
    return null
  }
}

/**
 * @param {string} name
 * @param {unknown} value Null deletes the note.
 */
export function writeNote(name, value) {
  try {
    if (value === null) sessionStorage.removeItem(keyOf(name))
    else sessionStorage.setItem(keyOf(name), JSON.stringify(value))
  } catch (error) {
    console.warn('dsh-rebound could not keep the page:', error)
  }
}
