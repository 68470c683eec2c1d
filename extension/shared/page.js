// What the extension's own pages share.
import { h } from './dom.js'
import { Link } from './link.js'

/** A link that also keeps every element with `data-text` in the user's language. */
export function pageLink() {
  const link = new Link()
  let language = ''
  link.on('change', () => {
    if (language === link.language) return
    document.documentElement.lang = language = link.language
    for (const element of document.querySelectorAll('[data-text]')) {
      element.textContent = link.t(element.getAttribute('data-text') ?? '')
    }
  })
  return link
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id))

/**
 * @param {Link} link
 * @param {number} at
 */
export const when = (link, at) =>
  new Date(at * 1000).toLocaleString(link.language, { dateStyle: 'short', timeStyle: 'medium' })

/**
 * @param {Link} link
 * @param {string} name
 * @param {string[]} headings
 * @param {string[][]} rows
 */
export function table(link, name, headings, rows) {
  if (!rows.length) return h('p', { class: 'quiet' }, link.t('nothingYet'))
  const head = h(
    'tr',
    {},
    headings.map((heading) => h('th', { scope: 'col' }, link.t(heading))),
  )
  const body = rows.map((cells) =>
    h(
      'tr',
      {},
      cells.map((cell) => h('td', {}, cell)),
    ),
  )
  return h(
    'div',
    { class: 'scroll', tabindex: 0, role: 'group', 'aria-label': name },
    h('table', {}, h('thead', {}, head), h('tbody', {}, body)),
  )
}

/**
 * @param {Link} link
 * @param {import('./protocol.js').Outcome[]} entries
 */
export function historyTable(link, entries) {
  const { t } = link
  const rows = entries.map((entry) => [
    when(link, entry.began),
    `${t(`action_${entry.action}`)}${entry.by === 'agent' ? ` (${t('byAgent')})` : ''}`,
    entry.mechanism ?? '',
    `${entry.seconds.toFixed(1)} s`,
    `${entry.resumed.length}`,
    entry.error ? t(`error_${entry.error.code}`) || entry.error.message : t('succeeded'),
  ])
  return table(link, t('history'), ['time', 'what', 'how', 'duration', 'resumed', 'result'], rows)
}
