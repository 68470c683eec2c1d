import { news, state } from './host.js'

function badge() {
  const instances = state.overview?.instances ?? []
  if (instances.some(({ pending }) => pending)) return { text: '?', color: '#f59e0b' }
  if (instances.some(({ job }) => job)) return { text: '…', color: '#4176e6' }
  if (state.trouble || instances.some((view) => ['failed', 'unresponsive'].includes(view.state))) {
    return { text: '!', color: '#ec1313' }
  }
  const held = instances.flatMap((view) => view.held).length
  return { text: held ? `${held}` : '', color: '#f59e0b' }
}

export function keepBadge() {
  let shown = ''
  news.addEventListener('change', () => {
    const { text, color } = badge()
    if (shown === text + color) return
    shown = text + color
    chrome.action.setBadgeText({ text })
    chrome.action.setBadgeBackgroundColor({ color })
  })
}
