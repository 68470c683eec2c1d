import { locate } from '../shared/places.js'
import { keepBadge } from './badge.js'
import { watchForFailures } from './console-tabs.js'
import { connect, state } from './host.js'
import { notifyOfNews } from './notifications.js'
import { followOrigins } from './origins.js'
import { pages, servePages } from './pages.js'
import { listenForShortcut } from './shortcut.js'

/** @param {import('../shared/protocol.js').InstanceView | undefined} instance */
const pageOf = (instance) => [...pages].find(({ base }) => instance?.urls.includes(base))

/** @param {string} url */
async function show(url) {
  const tabId = pageOf(locate(state.overview?.instances ?? [], url)?.instance)?.tabId
  const tab = tabId === undefined ? undefined : await chrome.tabs.update(tabId, { active: true })
  await (tab ? chrome.windows.update(tab.windowId, { focused: true }) : chrome.runtime.openOptionsPage())
}

servePages()
keepBadge()
followOrigins()
listenForShortcut()
notifyOfNews(show)
watchForFailures((instance) => pageOf(instance)?.base)
chrome.runtime.onStartup.addListener(connect)
chrome.runtime.onInstalled.addListener(connect)
