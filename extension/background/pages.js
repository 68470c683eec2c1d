// Every page that is connected: DSH's tabs, the popup, the console and the control centre.
import { Failure, troubleOf } from '../shared/failure.js'
import { openConsole } from './console-tabs.js'
import * as host from './host.js'
import { language, messages } from './language.js'
import { loginFor, storeLogin } from './login.js'

/**
 * @typedef {object} Page
 * @property {chrome.runtime.Port} port
 * @property {string} base The DSH that a web page is confined to. Empty for our own pages.
 * @property {number | undefined} tabId
 * @property {string} language
 * @property {import('../shared/failure.js').Trouble | null} trouble
 */

const FOR_DSH_PAGES = new Set(
  'attach restart hurry cancel approve deny resume repair login poll open-console open-options reload-extension'.split(
    ' ',
  ),
)
const NEED_LOGIN = new Set(['attach', 'restart', 'stop', 'start', 'resume'])

/** @type {Set<Page>} */
export const pages = new Set()

/** @param {Page} page */
async function tell(page) {
  const tag = language()
  const words = await messages(tag)
  if (!pages.has(page)) return
  let { overview } = host.state
  if (overview && page.base) {
    overview = { ...overview, instances: overview.instances.filter(({ urls }) => urls.includes(page.base)) }
  }
  const state = { overview, trouble: host.state.trouble ?? page.trouble }
  page.port.postMessage({ state, language: tag, messages: page.language === tag ? undefined : words })
  page.language = tag
}

/**
 * @param {Page} page
 * @param {any} intent
 */
async function carryOut(page, intent) {
  if (page.base && !FOR_DSH_PAGES.has(intent.op)) throw new Failure({ code: 'forbidden', message: intent.op })
  const url = page.base || intent.url
  switch (intent.op) {
    case 'poll':
      host.connect()
      return page.trouble ? attach(page) : tell(page)
    case 'open-console':
      return openConsole(url)
    case 'open-options':
      return chrome.runtime.openOptionsPage()
    case 'reload-extension':
      return chrome.runtime.reload()
    case 'login':
      return storeLogin(url, page.tabId, await host.ask({ op: 'login', url }))
  }
  const cookies = url && NEED_LOGIN.has(intent.op) ? await loginFor(url, page.tabId) : undefined
  return host.ask({ ...intent, url, cookies })
}

/** @param {Page} page */
async function attach(page) {
  try {
    await carryOut(page, { op: 'attach' })
    page.trouble = null
  } catch (error) {
    page.trouble = troubleOf(error)
  }
  await tell(page)
}

/** @param {chrome.runtime.Port} port */
function welcome(port) {
  const from = port.sender?.url ?? ''
  const ours = from.startsWith(chrome.runtime.getURL(''))
  if (!ours && !port.name.startsWith(`${new URL(from).origin}/`)) return port.disconnect()
  /** @type {Page} */
  const page = { port, base: ours ? '' : port.name, tabId: port.sender?.tab?.id, language: '', trouble: null }
  host.connect()
  pages.add(page)
  port.onDisconnect.addListener(() => {
    void chrome.runtime.lastError
    pages.delete(page)
    restIfUnneeded()
  })
  port.onMessage.addListener(async ({ id, ...intent }) => {
    const reply = await carryOut(page, intent).then(
      (result) => ({ result }),
      (error) => ({ error: troubleOf(error) }),
    )
    if (pages.has(page)) port.postMessage({ id, ...reply })
  })
  tell(page)
  if (!page.base) return void host.ask({ op: 'status' }).catch(() => {})
  attach(page)
  if (page.tabId !== undefined) {
    chrome.scripting
      .executeScript({ target: { tabId: page.tabId }, world: 'MAIN', files: ['content/page-world.js'] })
      .catch(() => {})
  }
}

function restIfUnneeded() {
  const instances = host.state.overview?.instances
  if (!pages.size && instances?.every(({ state, job }) => state === 'stopped' && !job)) host.disconnect()
}

export function servePages() {
  chrome.runtime.onConnect.addListener(welcome)
  host.news.addEventListener('change', () => pages.forEach(tell))
  // A new keeper has no browser's login: it never stores one.
  host.news.addEventListener('connected', () =>
    pages.forEach((page) => page.base && !host.state.trouble && attach(page)),
  )
}
