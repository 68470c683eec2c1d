import { shortName } from '../shared/places.js'
import { ask, news, state } from './host.js'
import { messages } from './language.js'

/** @typedef {{key: string, title: string, message: string, buttons: ('resumeNow' | 'pauseHour')[]}} Notice */

const RECENT_SECONDS = 30
const HAS_BUTTONS = 'onPermissionLevelChanged' in chrome.notifications // Firefox has neither

/**
 * @param {import('../shared/protocol.js').InstanceView} view
 * @param {import('../shared/protocol.js').NotificationSettings} wanted
 * @returns {Generator<Notice>}
 */
function* noticesOf({ pending, last, decision, held, state: condition, url }, wanted) {
  const since = Date.now() / 1000 - RECENT_SECONDS
  if (wanted.approvals && pending) {
    yield {
      key: pending.id,
      title: `agentAsks_${pending.action}`,
      message: pending.reason || pending.title,
      buttons: [],
    }
  }
  if (wanted.failures && last?.error && condition === 'failed' && last.began + last.seconds > since) {
    yield { key: last.id, title: `error_${last.error.code}`, message: shortName(url), buttons: [] }
  }
  if (wanted.recoveries && held.length) {
    const message = held.map(({ title }) => title).join(', ')
    yield {
      key: `held ${held
        .map(({ id }) => id)
        .sort()
        .at(-1)}`,
      title: 'heldTitle',
      message,
      buttons: ['resumeNow', 'pauseHour'],
    }
  }
  if (
    wanted.recoveries &&
    decision?.continued &&
    decision.cause !== 'restart' &&
    decision.reason !== 'asked' &&
    decision.at > since
  ) {
    yield {
      key: `${decision.at}`,
      title: `continued_${decision.cause}`,
      message: decision.title,
      buttons: ['pauseHour'],
    }
  }
}

/** @param {(url: string) => void} show Bring a DSH to the front. */
export function notifyOfNews(show) {
  /** @type {Set<string>} */
  let standing = new Set()
  news.addEventListener('change', async () => {
    const words = await messages()
    if (!state.overview) return
    const before = standing
    standing = new Set()
    for (const view of state.overview.instances) {
      for (const { key, title, message, buttons } of noticesOf(view, state.overview.notifications)) {
        // The ID says what to do, so that a press works after the background has slept.
        const id = JSON.stringify([view.url, buttons, key])
        standing.add(id)
        if (before.has(id)) continue
        chrome.notifications.create(id, {
          type: 'basic',
          iconUrl: chrome.runtime.getURL('icons/128.png'),
          title: words[title].message,
          message: message.slice(0, 200),
          ...(HAS_BUTTONS && { buttons: buttons.map((name) => ({ title: words[name].message })) }),
        })
      }
    }
    for (const id of before) if (!standing.has(id)) chrome.notifications.clear(id)
  })
  chrome.notifications.onClicked.addListener((id) => show(JSON.parse(id)[0]))
  chrome.notifications.onButtonClicked?.addListener((id, index) => {
    const [url, buttons] = JSON.parse(id)
    ask(buttons[index] === 'resumeNow' ? { op: 'resume', url } : { op: 'pause', url, seconds: 3600 }).catch(
      () => show(url),
    )
  })
}
