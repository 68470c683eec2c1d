// The live boot log.
import { byId } from '../shared/page.js'

const POLL_MS = 500
const KEPT_CHARACTERS = 1_000_000

/**
 * @param {import('../shared/link.js').Link} link
 * @param {string} url
 */
export async function followLog(link, url) {
  const log = byId('log')
  /** @type {number | null} */
  let cursor = null
  let source = ''
  for (;;) {
    /** @type {import('../shared/protocol.js').LogPage | undefined} */
    const page =
      document.hidden && source
        ? undefined
        : await link.ask({ op: 'logs', url, cursor }).catch(() => undefined)
    if (page && source && page.source !== source) {
      // DSH now writes somewhere else.
      cursor = null
      source = log.textContent = ''
      continue
    }
    if (page) {
      const following = log.scrollHeight - log.scrollTop - log.clientHeight < 20
      source = page.source
      cursor = source ? page.cursor : null
      byId('log-source').textContent = source || link.t('noLog')
      if (page.text) log.textContent = `${log.textContent}${page.text}`.slice(-KEPT_CHARACTERS)
      if (following) log.scrollTop = log.scrollHeight
    }
    if (!page?.more) await new Promise((resolve) => setTimeout(resolve, POLL_MS))
  }
}
