// The recovery console. It is a page of the extension, so it works while DSH is dead.
import { instanceCards, troubleCard } from '../shared/cards.js'
import { Controls } from '../shared/controls.js'
import { button, h, update } from '../shared/dom.js'
import { findings, stateLabel } from '../shared/instances.js'
import { byId, historyTable, pageLink } from '../shared/page.js'
import { isUp, shortName } from '../shared/places.js'
import { followLog } from './log.js'
import { returnToDsh } from './return.js'

/** @typedef {import('../shared/protocol.js').InstanceView} InstanceView */

const RETRY_MS = 500
const query = new URLSearchParams(location.search)
const url = query.get('url') ?? ''
const link = pageLink()
const { t } = link
const controls = new Controls(link, url, draw)

/** @type {import('../shared/protocol.js').Report | undefined} */
let report
let reportOf = ''
let previewing = false
let copied = false
let wasDown = query.has('back')
let returning = false

async function load() {
  try {
    report = await link.ask({ op: 'explain', url })
    draw()
    update(byId('history'), [historyTable(link, (await link.ask({ op: 'history', url })).entries)])
  } catch {
    reportOf = '' // again at the next change
  }
}

/** @param {'rollback' | 'undo-rollback'} how */
async function repair(how) {
  previewing = false
  const done = await controls.send({ op: 'repair', how })
  await load()
  if (done && how === 'rollback' && controls.view?.state !== 'running')
    await controls.send({ op: 'restart', now: true })
}

async function copyReport() {
  await navigator.clipboard.writeText(report?.text ?? '')
  copied = true
  draw()
}

/** @param {InstanceView} view */
function summary(view) {
  const { job, last } = view
  const steps = job?.steps ?? (last?.error ? last.steps : [])
  const phases = [...new Set(steps.map(({ phase }) => phase))]
  const failed = !job && view.state !== 'running' && last?.error
  const disabled = Boolean(job)
  const again = isUp(view) ? 'restart' : failed ? 'retry' : 'start'
  if (last) controls.dismissed.add(last.id) // shown here in full instead
  return [
    h(
      'p',
      { class: 'quiet' },
      shortName(url),
      view.mechanism && ` · ${view.mechanism}`,
      ' · ',
      t(wasDown ? 'returnsWhenBack' : 'isRunning'),
    ),
    steps.length > 0 &&
      h(
        'ol',
        { class: 'steps quiet' },
        phases.map((phase) => h('li', {}, t(`phase_${phase}`))),
      ),
    failed && troubleCard(link, failed),
    failed && last.exit_code !== null && h('p', {}, t('exitCode', { code: last.exit_code })),
    view.problem && troubleCard(link, view.problem),
    ...instanceCards(controls),
    h(
      'div',
      { class: 'actions' },
      button(t(again), () => controls.begin('restart'), { class: 'primary', disabled }),
      view.rehearsal &&
        button(t('startSafe'), () => controls.send({ op: 'start', safe: true }), { disabled }),
      report?.rollback?.available && button(t('rollBack'), () => ((previewing = true), load()), { disabled }),
      report?.rollback?.undo_available &&
        button(t('undoRollback'), () => repair('undo-rollback'), { disabled }),
      button(t(copied ? 'copied' : 'copyReport'), copyReport, { disabled: !report }),
    ),
  ]
}

function diagnosis() {
  const { diagnosis: found, verdict } = report ?? {}
  if (!found && !verdict?.findings.length) return []
  return [
    h('h2', {}, t('whatWentWrong')),
    found &&
      found.blamed.length > 0 &&
      h('p', {}, t('blamed'), ' ', h('strong', {}, found.blamed.join(', '))),
    found && h('p', { class: 'quiet' }, found.summary),
    found && found.lines.length > 0 && h('pre', { class: 'lines', tabindex: 0 }, found.lines.join('\n')),
    verdict && findings(link, verdict),
  ]
}

function rollback() {
  if (!previewing || !report?.rollback) return []
  const lines = report.rollback.diff
    .split('\n')
    .map((line) => h('span', { class: { '+': 'added', '-': 'removed' }[line.charAt(0)] }, line))
  return [
    h('h2', {}, t('rollbackTitle')),
    h('p', { class: 'quiet' }, t('rollbackKeeps')),
    h('pre', { class: 'diff', tabindex: 0 }, lines),
    h(
      'div',
      { class: 'actions' },
      button(t('confirmRollback'), () => repair('rollback'), { class: 'primary' }),
      button(t('cancel'), () => ((previewing = false), draw())),
    ),
  ]
}

function draw() {
  const { view } = controls
  const { trouble, overview } = link.state
  update(byId('state'), [view && stateLabel(link, view)])
  const missing = trouble ? troubleCard(link, trouble) : h('p', {}, t(overview ? 'noInstance' : 'connecting'))
  update(byId('summary'), view ? summary(view) : [missing])
  update(byId('diagnosis'), diagnosis())
  update(byId('rollback'), rollback())
}

function leaveIfBack() {
  const { view } = controls
  // With no keeper to tell us, DSH's own answer has to do.
  const back = view ? view.state === 'running' : link.state.trouble || link.state.overview
  wasDown ||= Boolean(view && !back)
  if (!wasDown || !back || returning) return
  returning = true
  returnToDsh(link, url, query.has('back')).catch(() =>
    setTimeout(() => ((returning = false), leaveIfBack()), RETRY_MS),
  )
}

link.on('change', () => {
  const { view } = controls
  leaveIfBack()
  const subject = JSON.stringify([view?.last?.id, view?.state, view?.rehearsal?.verdict?.at])
  if (view && !view.job && subject !== reportOf) {
    reportOf = subject
    copied = false
    load()
  }
  draw()
})
link.ready.then(() => followLog(link, url))
