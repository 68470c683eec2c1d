import { onPress } from '../shared/dom.js'
import { showInstances } from '../shared/instances.js'
import { byId, pageLink } from '../shared/page.js'
import { hostPattern } from '../shared/places.js'

const link = pageLink()
showInstances(link, byId('instances'))
onPress(byId('options'), () => chrome.runtime.openOptionsPage())

/** Offer to work on this tab's site, for a DSH that is not on loopback. */
async function offerSite() {
  const [tab] = await chrome.tabs.query({ active: true, currentWindow: true })
  const url = tab?.url ?? ''
  if (!/^https?:/.test(url)) return
  const origins = [hostPattern(url)]
  if (await chrome.permissions.contains({ origins })) return
  const grant = byId('grant')
  grant.textContent = link.t('useOnSite', { site: new URL(url).hostname })
  grant.hidden = false
  onPress(grant, async () => (grant.hidden = await chrome.permissions.request({ origins })))
}
link.ready.then(offerSite)
