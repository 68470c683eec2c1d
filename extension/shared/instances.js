// The list of instances with their buttons, in the popup and the control centre.
import { generalCards, instanceCards, troubleCard } from './cards.js'
import { Controls } from './controls.js'
import { button, clock, h, update } from './dom.js'
import { isUp, shortName } from './places.js'

/** @typedef {import('./protocol.js').InstanceView} InstanceView */
/** @typedef {import('./link.js').Link} Link */

/**
 * @param {Link} link
 * @param {InstanceView} view
 */
export function stateLabel({ t }, { job, state }) {
  const phase = job?.steps.at(-1)?.phase
  if (!job || !phase) return h('span', { class: `state ${state}` }, t(`state_${state}`))
  return h('span', { class: 'state busy' }, t(`phase_${phase}`), ' ', clock('since', job.steps[0].at))
}

/**
 * @param {Link} link
 * @param {import('./protocol.js').Verdict} verdict
 */
export function findings({ t }, verdict) {
  const items = verdict.findings.map(({ severity, plugin, stage, message, file, line }) =>
    h(
      'li',
      {},
      h('strong', {}, `${t(`verdict_${severity}`)}: ${plugin ?? t('configuration')}`),
      ` (${t(`stage_${stage}`)})`,
      h('pre', { tabindex: 0 }, message, file && `\n${file}${line ? `:${line}` : ''}`),
    ),
  )
  return h('ul', { class: 'findings' }, items)
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function rehearsal({ link }, view) {
  const { verdict, queue } = view.rehearsal ?? { verdict: null, queue: [] }
  if (queue.length) return [h('p', { class: 'quiet', role: 'status' }, link.t('rehearsing'))]
  if (!verdict) return []
  const summary = h(
    'p',
    { class: 'quiet', role: 'status' },
    link.t('lastCheck', { verdict: link.t(`verdict_${verdict.outcome}`) }),
  )
  return [summary, verdict.findings.length > 0 && findings(link, verdict)]
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function rows(controls, view) {
  const { link } = controls
  const { t } = link
  const disabled = Boolean(view.job)
  const output =
    view.last?.ok &&
    view.last.boot_id === view.boot_id &&
    view.last.notes.find(({ code }) => code === 'output')
  return [
    h('header', {}, h('h2', {}, shortName(view.url)), stateLabel(link, view)),
    h('p', {}, t('mechanism'), ' ', h('code', {}, view.mechanism ?? t('none'))),
    h('p', { class: 'quiet' }, view.evidence, output && ` ${output.message}`),
    view.problem && troubleCard(link, view.problem),
    !view.desktop &&
      h(
        'div',
        { class: 'actions' },
        isUp(view)
          ? [
              button(t('restart'), () => controls.begin('restart'), { class: 'primary', disabled }),
              button(t('stop'), () => controls.begin('stop'), { disabled }),
            ]
          : button(t('start'), () => controls.send({ op: 'start' }), { class: 'primary', disabled }),
        view.rehearsal && button(t('checkPlugins'), () => controls.send({ op: 'check' })),
        button(t('console'), () => controls.send({ op: 'open-console' })),
      ),
    ...rehearsal(controls, view),
    ...instanceCards(controls),
  ]
}

/**
 * Keep `parent` showing every instance.
 * @param {Link} link
 * @param {Element} parent
 */
export function showInstances(link, parent) {
  /** @type {Map<string, {controls: Controls, section: HTMLElement}>} */
  const known = new Map()

  function draw() {
    const { overview, trouble } = link.state
    const sections = (overview?.instances ?? []).map((view) => {
      const entry = known.get(view.url) ?? {
        controls: new Controls(link, view.url, draw),
        section: h('section', { class: 'instance', 'aria-label': shortName(view.url) }),
      }
      known.set(view.url, entry)
      update(entry.section, rows(entry.controls, view))
      return entry.section
    })
    const empty =
      !trouble &&
      !sections.length &&
      h('p', { class: 'quiet' }, link.t(overview ? 'noInstance' : 'connecting'))
    update(parent, [trouble && troubleCard(link, trouble), ...generalCards(link), empty, ...sections])
  }
  link.on('change', draw)

  /** The shortcut opens this page when it has a question. */
  async function askForShortcut() {
    const { askAbout } = await chrome.storage.session.get('askAbout')
    if (typeof askAbout !== 'string') return
    await chrome.storage.session.remove('askAbout')
    await link.ask({ op: 'status' })
    const entry = known.get(askAbout)
    const view = entry?.controls.view
    if (!entry || !view) return
    if (isUp(view)) entry.controls.ask('restart')
    const choice = entry.section.querySelector('.question button') ?? entry.section.querySelector('button')
    if (choice instanceof HTMLElement) choice.focus()
  }
  link.ready.then(askForShortcut).catch(() => {})
}
