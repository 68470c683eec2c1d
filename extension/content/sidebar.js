// The button in DSH's sidebar, and the cards above it.
import { generalCards, instanceCards } from '../shared/cards.js'
import { Controls } from '../shared/controls.js'
import { isUp } from '../shared/places.js'
import { clock, h, onPress, svg, update } from '../shared/dom.js'

const SLOT = '[data-slot="sidebar.footer.action"]'
const RESTART_ICON = 'M13.5 8a5.5 5.5 0 1 1-1.8-4.07M12.3 1.4v3h-3'
const SETTINGS_ICON =
  'M2 5h6m3 0h3M2 11h3m3 0h6M9.5 3.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3m-3 6a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3'

/** @param {string} d */
const icon = (d) => svg('svg', { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d }))

/**
 * @param {string} id
 * @param {string} css
 * @param {HTMLElement[]} children
 */
function island(id, css, children) {
  document.getElementById(id)?.remove() // left by an earlier version of the extension
  const host = h('div', { id })
  host.attachShadow({ mode: 'open' }).append(h('style', {}, css), ...children)
  return host
}

/**
 * @param {import('../shared/link.js').Link} link
 * @param {string} base
 * @param {string} css
 */
export function addSidebar(link, base, css) {
  const controls = new Controls(link, base, draw)
  const label = h('span', { class: 'label' })
  const restart = onPress(h('button', { type: 'button', class: 'restart' }, icon(RESTART_ICON), label), press)
  const settings = onPress(h('button', { type: 'button', class: 'settings' }, icon(SETTINGS_ICON)), () =>
    controls.send({ op: 'open-options' }),
  )
  const announcer = h('span', { class: 'unseen', role: 'status' })
  const cards = h('div', { class: 'cards' })
  const row = island('dsh-rebound-button', css, [h('div', { class: 'row' }, restart, settings, announcer)])
  const panel = island('dsh-rebound-cards', css, [cards])

  async function press() {
    if (controls.asking) return controls.dismiss()
    await controls.begin('restart')
    if (controls.asking) /** @type {HTMLElement | null} */ (cards.querySelector('.question button'))?.focus()
  }

  function draw() {
    const { view } = controls
    const { t } = link
    const phase = view?.job?.steps.at(-1)?.phase
    const name = t(view && !isUp(view) && !phase ? 'startDsh' : 'restartDsh')
    if (!name) return
    row.hidden = Boolean(view?.desktop)
    row.lang = panel.lang = link.language
    restart.setAttribute('aria-label', name)
    restart.setAttribute('aria-busy', `${Boolean(phase)}`)
    restart.title = phase ? t(`phase_${phase}`) : name
    settings.setAttribute('aria-label', (settings.title = t('controlCentre')))
    announcer.textContent = phase ? t(`phase_${phase}`) : ''
    update(label, [
      h('span', {}, restart.title),
      view?.job && phase && h('span', {}, clock('since', view.job.steps[0].at)),
    ])
    update(cards, [...generalCards(link), ...instanceCards(controls)])
  }

  function place() {
    if (!row.isConnected) document.querySelector(SLOT)?.append(row)
    if (!panel.isConnected) document.body.append(panel)
  }

  restart.addEventListener('pointerenter', () => controls.check())
  cards.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape') return
    controls.dismiss()
    restart.focus()
  })
  let warnedOf = ''
  link.on('change', () => {
    const { pending, job } = controls.view ?? {}
    const subject = pending?.id ?? (job?.waiting.length ? job.id : warnedOf)
    if (subject !== warnedOf) controls.check()
    warnedOf = subject
    draw()
  })
  link.on('shortcut', () => {
    // The second press means "now".
    if (controls.asking) controls.send({ op: 'restart', now: true })
    else if (controls.view?.job) controls.send({ op: 'hurry' })
    else press()
  })
  const observer = new MutationObserver(place)
  observer.observe(document.body, { childList: true, subtree: true })
  link.on('orphaned', () => {
    observer.disconnect()
    row.remove()
    panel.remove()
  })
  place()
  draw()
}
