// Reloading the page without losing what is on it. The keeping is done in keep/, among the page's scripts.
import { h } from '../shared/dom.js'

/** A disk that hangs must not keep the page from coming back. */
const KEEP_MS = 15_000

export function keepPage() {
  const script = h('script', { type: 'module', src: chrome.runtime.getURL('content/keep/main.js') })
  document.head.append(script)
  script.remove() // it runs all the same
}

let reloading = false

export function reloadPage() {
  if (reloading) return
  reloading = true
  const reload = () => {
    clearTimeout(timer)
    document.removeEventListener('dsh-rebound:kept', reload)
    reloading = false
    location.reload()
  }
  const timer = setTimeout(reload, KEEP_MS)
  document.addEventListener('dsh-rebound:kept', reload)
  // The event is cancelled if there are files to store first.
  if (document.dispatchEvent(new Event('dsh-rebound:reloading', { cancelable: true }))) reload()
}
