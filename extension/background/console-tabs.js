// Opening the recovery console: when DSH has failed, and in place of the browser's error page.
import { locate } from '../shared/places.js'
import { news, state } from './host.js'

/**
 * @param {string} url
 * @param {boolean} [inPlace] The tab goes back to DSH afterwards, rather than closing.
 */
const consoleUrl = (url, inPlace) =>
  chrome.runtime.getURL(`console/index.html?${new URLSearchParams({ url, ...(inPlace && { back: '1' }) })}`)

/** @param {string[]} urls */
async function consoleTab(urls) {
  const contexts = await chrome.runtime.getContexts({ contextTypes: [/** @type {any} */ ('TAB')] })
  return contexts.find(({ documentUrl }) => urls.some((url) => documentUrl?.startsWith(consoleUrl(url))))
    ?.tabId
}

/** @param {string} url */
export async function openConsole(url) {
  const tabId = await consoleTab(locate(state.overview?.instances ?? [], url)?.instance.urls ?? [url])
  if (tabId === undefined) await chrome.tabs.create({ url: consoleUrl(url) })
  else await chrome.tabs.update(tabId, { active: true })
}

/**
 * @param {{tabId: number, url: string}} request
 * @param {boolean} unreachable
 */
async function replaceErrorPage({ tabId, url }, unreachable) {
  const instances = state.overview?.instances ?? (await chrome.storage.local.get('instances')).instances
  const found = locate(/** @type {any} */ (instances) ?? [], url)
  if (!found || tabId < 0 || new URL(url).pathname !== new URL(found.base).pathname) return
  // While it boots, DSH answers 404. Another program on its port may answer anything.
  if (unreachable || found.instance.job || found.instance.state === 'starting') {
    await chrome.tabs.update(tabId, { url: consoleUrl(found.base, true) })
  }
}

/** @param {(instance: import('../shared/protocol.js').InstanceView) => string | undefined} openAt */
export function watchForFailures(openAt) {
  const filter = { urls: ['*://*/*'], types: /** @type {any} */ (['main_frame']) }
  chrome.webRequest.onErrorOccurred.addListener((request) => {
    if (/CONNECTION|EMPTY_RESPONSE|NET_RESET|NET_INTERRUPT|SOCKET/.test(request.error))
      replaceErrorPage(request, true)
  }, filter)
  chrome.webRequest.onCompleted.addListener((request) => {
    if (request.statusCode >= 404) replaceErrorPage(request, request.statusCode >= 502)
  }, filter)

  let known = ''
  /** @type {Set<string>} */
  const shown = new Set()
  news.addEventListener('change', () => {
    if (!state.overview) return
    const instances = state.overview.instances.map(({ urls }) => ({ urls }))
    if (known !== JSON.stringify(instances)) chrome.storage.local.set({ instances })
    known = JSON.stringify(instances)
    for (const instance of state.overview.instances) {
      const { last } = instance
      const hung = last?.error?.code === 'boot_timeout' && instance.state !== 'running'
      if (!last || instance.job || shown.has(last.id) || !(instance.state === 'failed' || hung)) continue
      shown.add(last.id)
      const url = openAt(instance)
      if (url) openConsole(url)
    }
  })
}
