import { h, svg } from '../shared/dom.js'

const BARS = 30
const DAYS = 14

/**
 * @param {string} caption
 * @param {{value: number, label: string, bad?: boolean}[]} bars
 * @param {number} slots
 */
function chart(caption, bars, slots) {
  const highest = Math.max(...bars.map(({ value }) => value), Number.MIN_VALUE)
  const rects = bars.map(({ value, label, bad }, index) => {
    const height = value ? Math.max(2, (value / highest) * 100) : 0
    const place = { x: index + 0.15, width: 0.7, y: 100 - height, height }
    return svg('rect', { ...place, class: bad ? 'bad' : '' }, svg('title', {}, label))
  })
  const description = `${caption}: ${bars.map(({ label }) => label).join(', ')}`
  const frame = {
    viewBox: `0 0 ${slots} 100`,
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': description,
  }
  return h('figure', {}, svg('svg', frame, ...rects), h('figcaption', { class: 'quiet' }, caption))
}

/**
 * @param {import('../shared/link.js').Link} link
 * @param {import('../shared/protocol.js').HistoryPage} history
 */
export function statistics({ t, language }, { entries, decisions }) {
  // Waiting for turns or for a person is no part of how long DSH was away.
  const restarts = entries.flatMap(({ action, steps, began, seconds, ok }) => {
    const stop = steps.find(({ phase }) => phase === 'stop')
    return action === 'restart' && stop ? [{ value: began + seconds - stop.at, bad: !ok }] : []
  })
  const times = restarts
    .filter(({ bad }) => !bad)
    .map(({ value }) => value)
    .sort((a, b) => a - b)
  const recoveries = decisions.filter(({ outcome }) => outcome === 'continued')
  const days = Array.from({ length: DAYS }, (_, index) => {
    const day = new Date()
    day.setDate(day.getDate() - (DAYS - 1 - index))
    const value = recoveries.filter(
      ({ at }) => new Date(at * 1000).toDateString() === day.toDateString(),
    ).length
    return { value, label: `${day.toLocaleDateString(language)}: ${value}` }
  })
  const figures = {
    restarts: restarts.length,
    medianTime: times.length ? `${times[Math.floor(times.length / 2)].toFixed(1)} s` : '–',
    failures: restarts.length - times.length,
    recoveries: recoveries.length,
    loopsInterrupted: decisions.filter(({ outcome }) => outcome === 'interrupted').length,
  }
  const bars = restarts
    .slice(0, BARS)
    .reverse()
    .map((bar) => ({ ...bar, label: `${bar.value.toFixed(1)} s` }))
  return [
    h(
      'dl',
      { class: 'figures' },
      Object.entries(figures).map(([name, value]) =>
        h('div', {}, h('dt', { class: 'quiet' }, t(name)), h('dd', {}, `${value}`)),
      ),
    ),
    h(
      'div',
      { class: 'charts' },
      chart(t('chartTimes', { count: BARS }), bars, BARS),
      chart(t('chartRecoveries', { count: DAYS }), days, DAYS),
    ),
  ]
}
