// Bringing the page back after any restart, ours or not.
import { reloadPage } from './reload.js'

const POLL_MS = 1000
const BLANK_MS = 400
const WATCH_BLANK_MS = 15_000

/**
 * Names the client bundles. A page that reconnects to other bundles goes blank.
 * @param {string} html
 */
const revisionIn = (html) => /__DSH_BOOT__\W+rev"\s*:\s*"([^"]*)"/.exec(html)?.[1]

/**
 * @param {import('../shared/link.js').Link} link
 * @param {string} base
 */
export function keepComingBack(link, base) {
  const revision = revisionIn([...document.scripts].map((script) => script.text).join('\n'))
  const fetchPage = () => fetch(base, { cache: 'no-store' })
  let alwaysReload = false

  /** @param {boolean} restarted False if the connection may only have dropped. */
  async function comeBack(restarted) {
    const reload = restarted && alwaysReload
    // A page that is about to reload would only keep DSH and the browser busy by reconnecting.
    const outdated = (link.state.overview?.instances[0]?.revision ?? revision) !== revision
    if (!reload && !outdated) reconnect()
    let response = await fetchPage()
    if (response.status === 401) {
      await link.ask({ op: 'login' })
      if (!reload) reconnect()
      response = await fetchPage()
    }
    if (!response.ok) return
    if (reload || revisionIn(await response.text()) !== revision) return reloadPage()
    if (outdated) reconnect()
    reloadIfBlank()
  }

  /** @type {Record<'keeper' | 'bridge', string | null | undefined>} */
  const boots = { keeper: undefined, bridge: undefined }
  let away = false
  /**
   * @param {'keeper' | 'bridge'} source
   * @param {string | null} boot
   */
  function heard(source, boot) {
    const restarted = boots[source] !== undefined && boots[source] !== boot
    if (restarted || (away && boot === null)) comeBack(restarted).catch(reconnect)
    Object.assign(boots, { keeper: undefined, bridge: undefined, [source]: boot })
    away = false
  }

  link.on('change', () => {
    const view = link.state.overview?.instances[0]
    alwaysReload = link.state.overview?.always_reload ?? alwaysReload
    if (view?.state === 'running') heard('keeper', view.boot_id)
    else if (view) {
      away = true
      boots.keeper ??= view.boot_id
    }
  })

  let bridgeless = false
  async function poll() {
    link.ask({ op: 'poll' }).catch(() => {})
    if (link.state.overview?.instances.length) return
    // With neither keeper nor bridge, the public manifest at least tells when DSH was away.
    const response = await fetch(`${base}${bridgeless ? 'manifest.webmanifest' : 'api/rebound/boot'}`, {
      cache: 'no-store',
    })
    if (response.ok) heard('bridge', bridgeless ? null : (await response.json()).boot_id)
    else if (response.status === 404 && boots.bridge === undefined) bridgeless = true
    else away = true
  }
  const timer = setInterval(() => poll().catch(() => (away = true)), POLL_MS)
  link.on('orphaned', () => clearInterval(timer))
}

function reconnect() {
  document.dispatchEvent(new Event('dsh-rebound:reconnect'))
}

/** The last resort, should DSH swap its modules for a reason that the revision does not show. */
function reloadIfBlank() {
  const isBlank = () => !document.querySelector('[data-slot="sidebar"]')
  if (isBlank()) return // some other layout
  let blank = false
  const timer = setInterval(() => {
    const wasBlank = blank
    blank = isBlank()
    if (blank && wasBlank) reloadPage()
  }, BLANK_MS)
  setTimeout(() => clearInterval(timer), WATCH_BLANK_MS)
}
