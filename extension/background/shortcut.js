import { ask } from './host.js'
import { loginFor } from './login.js'
import { pages } from './pages.js'

/**
 * In a DSH tab the key is the button. Elsewhere it restarts the only DSH, after its running turns.
 * If that would end a job or a terminal, or start DSH without its variables, the popup says so first.
 * @param {chrome.tabs.Tab | undefined} tab
 */
async function restart(tab) {
  const page = [...pages].find(({ base, tabId }) => base && tabId === tab?.id)
  if (page) return page.port.postMessage({ shortcut: true })
  try {
    /** @type {import('../shared/protocol.js').Overview} */
    const { instances } = await ask({ op: 'status' })
    const up = instances.filter(({ state }) => state !== 'stopped')
    const likely = up.length ? up : instances
    if (likely.length !== 1) throw new Error('Which one?')
    const [{ url, job, jobs, terminals, missing_variables: missing }] = likely
    if (!job && jobs.length + terminals.length + missing.length) {
      await chrome.storage.session.set({ askAbout: url })
      throw new Error('The person should see this first.')
    }
    await ask(job ? { op: 'hurry', url } : { op: 'restart', url, cookies: await loginFor(url) })
  } catch {
    await chrome.action.openPopup().catch(() => chrome.runtime.openOptionsPage())
  }
}

export function listenForShortcut() {
  chrome.commands.onCommand.addListener((_, tab) => restart(tab))
}
