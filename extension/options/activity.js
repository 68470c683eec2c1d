// For each instance: pauses, statistics, history and recovery decisions.
import { Controls } from '../shared/controls.js'
import { button, h, update } from '../shared/dom.js'
import { historyTable, table, when } from '../shared/page.js'
import { shortName } from '../shared/places.js'
import { troubleCard } from '../shared/cards.js'
import { statistics } from './statistics.js'

/** @typedef {import('../shared/protocol.js').InstanceView} InstanceView */
/** @typedef {import('../shared/protocol.js').HistoryPage} HistoryPage */

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function pauses(controls, view) {
  const { link } = controls
  const { t } = link
  const sessions = new Map([['', t('allConversations')]])
  for (const { id, title } of [...view.running, ...view.held, ...(view.scheduled ?? [])])
    sessions.set(id, title || t('untitled'))
  for (const { session, title } of view.pauses) if (session) sessions.set(session, title || t('untitled'))
  return [...sessions].map(([session, name]) => {
    const pause = view.pauses.find((other) => other.session === session)
    const until =
      pause && (pause.until ? t('pausedUntil', { time: when(link, pause.until) }) : t('pausedUntilResumed'))
    const actions = pause
      ? [button(t('endPause'), () => controls.send({ op: 'pause', session, off: true }))]
      : [
          button(t('pauseHour'), () => controls.send({ op: 'pause', session, seconds: 3600 })),
          button(t('pauseUntilResumed'), () => controls.send({ op: 'pause', session })),
        ]
    const group = { class: 'line', role: 'group', 'aria-label': name, 'data-session': session }
    return h(
      'div',
      group,
      h('span', {}, name, until && h('span', { class: 'quiet' }, ` · ${until}`)),
      h('div', { class: 'actions' }, actions),
    )
  })
}

/**
 * @param {import('../shared/link.js').Link} link
 * @param {HistoryPage} history
 */
function past(link, history) {
  const { t } = link
  const rows = history.decisions.map(({ at, title, outcome, reason, detail }) => [
    when(link, at),
    title || t('untitled'),
    t(`outcome_${outcome}`),
    [t(`reason_${reason}`), detail].filter(Boolean).join(' · '),
  ])
  return [
    h('h3', {}, t('statistics')),
    ...statistics(link, history),
    h('h3', {}, t('history')),
    historyTable(link, history.entries),
    h('h3', {}, t('decisions')),
    table(link, t('decisions'), ['time', 'conversationHeading', 'result', 'why'], rows),
  ]
}

/**
 * @param {import('../shared/link.js').Link} link
 * @param {HTMLElement} parent
 */
export function showActivity(link, parent) {
  /** @type {Map<string, {controls: Controls, section: HTMLElement, latest: string, history?: HistoryPage}>} */
  const known = new Map()

  function draw() {
    const sections = (link.state.overview?.instances ?? []).map((view) => {
      const entry = known.get(view.url) ?? {
        controls: new Controls(link, view.url, draw),
        section: h('section'),
        latest: '',
      }
      known.set(view.url, entry)
      const latest = JSON.stringify([view.last, view.decision])
      if (latest !== entry.latest) {
        entry.latest = latest
        entry.controls.send({ op: 'history' }).then((history) => ((entry.history = history), draw()))
      }
      update(entry.section, [
        h('h2', {}, link.t('activityOf', { name: shortName(view.url) })),
        entry.controls.error && troubleCard(link, entry.controls.error),
        h('h3', {}, link.t('automaticRecovery')),
        ...pauses(entry.controls, view),
        ...(entry.history ? past(link, entry.history) : []),
      ])
      return entry.section
    })
    update(parent, sections)
  }
  link.on('change', draw)
}
