// Leaving the console once DSH is back.
import { hostPattern } from '../shared/places.js'

/**
 * @param {import('../shared/link.js').Link} link
 * @param {string} url
 * @param {boolean} inPlace This tab was DSH's own.
 */
export async function returnToDsh(link, url, inPlace) {
  const response = await fetch(url, { credentials: 'include', cache: 'no-store' })
  if (response.status === 401) await link.ask({ op: 'login', url }).catch(() => {})
  else if (!response.ok) throw new Error(`${response.status}`)
  const tabs = inPlace ? [] : await chrome.tabs.query({ url: hostPattern(url) })
  const open = tabs.find((tab) => tab.url?.startsWith(url))
  const self = await chrome.tabs.getCurrent()
  if (!open?.id || !self?.id) return location.replace(url)
  if (self.active) await chrome.tabs.update(open.id, { active: true })
  await chrome.tabs.remove(self.id)
}
