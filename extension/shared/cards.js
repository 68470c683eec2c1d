// The notices about an instance, the same in DSH's page, the popup and the control centre.
import { button, clock, h } from './dom.js'
import { isUp } from './places.js'

/** @typedef {import('./controls.js').Controls} Controls */
/** @typedef {import('./protocol.js').InstanceView} InstanceView */
/** @typedef {import('./dom.js').Child} Child */

export const INSTALL_COMMAND = 'dsh-rebound install'
const LISTED = 5
const RECENT_SECONDS = 120
const NOTICEABLE_SECONDS = 10
const primary = { class: 'primary' }

/**
 * @param {'question' | 'info' | 'warning' | 'error'} tone
 * @param {string} title
 * @param {(Child | Child[])[]} body
 * @param {Child[]} [actions]
 */
function card(tone, title, body, actions = []) {
  const role = { question: 'dialog', error: 'alert', info: 'group', warning: 'group' }[tone]
  return h(
    'div',
    { class: `card ${tone}`, role, 'aria-label': title },
    h('strong', {}, title),
    ...body,
    actions.some(Boolean) && h('div', { class: 'actions' }, actions),
  )
}

/** @param {string} text */
const quote = (text) => h('pre', { tabindex: 0 }, text)

/**
 * @param {Controls} controls
 * @param {string} heading
 * @param {string[]} names
 */
function list({ link: { t } }, heading, names) {
  const shown = names.slice(0, LISTED).map((name) => name || t('untitled'))
  if (names.length > LISTED) shown.push(t('andMore', { count: names.length - LISTED }))
  return names.length
    ? [
        h('p', {}, t(heading)),
        h(
          'ul',
          {},
          shown.map((name) => h('li', {}, name)),
        ),
      ]
    : []
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
const endings = (controls, view) => [
  ...list(controls, 'jobsEnd', view.jobs),
  ...list(controls, 'terminalsEnd', view.terminals),
  ...list(
    controls,
    'otherWorkEnds',
    workNames(
      controls,
      (view.work ?? []).filter(({ kind }) => kind === 'subagent' || kind === 'compaction'),
    ),
  ),
]

/**
 * @param {Controls} controls
 * @param {import('./protocol.js').Work[]} work
 */
const workNames = ({ link }, work) => work.map(({ kind, label }) => link.t(`work_${kind}`, { label }))

/**
 * @param {import('./link.js').Link} link
 * @param {import('./failure.js').Trouble} trouble
 * @param {Child[]} [actions]
 */
export function troubleCard({ t }, { code, message }, actions = []) {
  const body =
    code === 'host_missing'
      ? [h('p', {}, t('installHost')), quote(INSTALL_COMMAND)]
      : [message && quote(message)]
  return card('error', t(`error_${code}`) || t('error_other'), body, actions)
}

/**
 * Trouble with the keeper itself rather than with one instance.
 * @param {import('./link.js').Link} link
 */
export function generalCards(link) {
  const { overview } = link.state
  const mine = chrome.runtime.getManifest().version
  const mismatch = overview && overview.version !== mine
  return [
    overview?.settings_problem && troubleCard(link, overview.settings_problem),
    mismatch &&
      card(
        'warning',
        link.t('error_version_mismatch'),
        [h('p', {}, link.t('versions', { extension: mine, keeper: overview.version }))],
        [button(link.t('reloadExtension'), () => link.ask({ op: 'reload-extension' }))],
      ),
  ]
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function question(controls, view) {
  const { t } = controls.link
  const op = controls.asking
  if (view.job) controls.asking = null // answered elsewhere
  if (!op || view.job) return null
  const titles = view.running.map(({ title }) => title)
  return card(
    'question',
    t(`ask_${op}`),
    [list(controls, op === 'restart' ? 'runningResume' : 'running', titles), endings(controls, view)],
    [
      titles.length > 0 && button(t('whenFinished'), () => controls.send({ op }), primary),
      button(t(`now_${op}`), () => controls.send({ op, now: true }), titles.length ? {} : primary),
      button(t('cancel'), () => controls.dismiss()),
    ],
  )
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function waiting(controls, view) {
  const { t } = controls.link
  const { job } = view
  const phase = job?.steps.at(-1)?.phase
  const cancel = button(t('cancel'), () => controls.send({ op: 'cancel' }))
  if (phase === 'rehearse' && view.rehearsal?.queue.length) return card('info', t('rehearsing'), [], [cancel])
  if (!job || phase !== 'drain' || !job.waiting.length) return null
  return card(
    'info',
    t(`waiting_${job.action}`),
    [
      list(
        controls,
        'waitingFor',
        job.waiting.map(({ title }) => title),
      ),
      job.deadline && h('p', {}, t('goesAheadIn'), ' ', clock('until', job.deadline)),
      endings(controls, view),
    ],
    [button(t(`now_${job.action}`), () => controls.send({ op: 'hurry' }), primary), cancel],
  )
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function approval(controls, view) {
  const { t } = controls.link
  const { pending } = view
  if (!pending) return null
  const request = pending.id
  return card(
    'warning',
    t(`agentAsks_${pending.action}`),
    [
      h('p', {}, t('conversation', { title: pending.title || pending.session || t('untitled') })),
      pending.reason ? [h('p', {}, t('reason')), quote(pending.reason)] : [],
      pending.continue_prompt ? [h('p', {}, t('continuePrompt')), quote(pending.continue_prompt)] : [],
      pending.force && h('p', {}, t('forced')),
      endings(controls, view),
      h('p', {}, t('expiresIn'), ' ', clock('until', pending.expires)),
    ],
    [
      button(t('approve'), () => controls.send({ op: 'approve', request }), primary),
      button(t('deny'), () => controls.send({ op: 'deny', request })),
    ],
  )
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function held(controls, view) {
  const { t } = controls.link
  if (!view.held.length || view.job || view.state !== 'running') return null
  const several = view.held.length > 1
  const items = view.held.slice(0, LISTED).map(({ id, title, reason, messages, detail }) => {
    const name = title || t('untitled')
    const resume = button(t('resumeOne'), () => controls.send({ op: 'resume', session: id }), {
      'aria-label': `${t('resumeOne')}: ${name}`,
    })
    return h(
      'li',
      {},
      `${name}: ${t(`reason_${reason}`)}`,
      messages > 0 && ` (${t('messagesHeld', { count: messages })})`,
      reason === 'undeliverable' && ` ${detail}`,
      reason === 'maybe_deleted' && quote(detail),
      several && h('span', { class: 'actions inline' }, resume),
    )
  })
  if (view.held.length > LISTED) items.push(h('li', {}, t('andMore', { count: view.held.length - LISTED })))
  const lacking = view.missing_variables?.length > 0
  return card(
    'warning',
    t('heldTitle'),
    [
      h('p', {}, t('heldBack')),
      h('ul', {}, items),
      lacking ? missing(controls, view, 'restart') : [],
      view.pauses.some(({ session }) => !session) && h('p', {}, t('staysPaused')),
    ],
    [
      button(t('resumeNow'), () => controls.send({ op: 'resume' }), lacking ? {} : primary),
      button(t('dismiss'), () => controls.send({ op: 'resume', dismiss: true })),
    ],
  )
}

/**
 * The conversations that wait long enough for a person to wonder.
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function scheduled(controls, view) {
  const { t, language } = controls.link
  if (view.job || view.state !== 'running') return null
  const waits = (view.scheduled ?? []).filter(({ since, at }) => at - since >= NOTICEABLE_SECONDS)
  const key = `waits ${waits.map(({ at }) => at).join(' ')}`
  if (!waits.length || controls.dismissed.has(key)) return null
  waits.sort((a, b) => a.at - b.at)
  /** @param {boolean} dismiss */
  const each = (dismiss) =>
    Promise.all(waits.map(({ id }) => controls.send({ op: 'resume', session: id, dismiss })))
  const items = waits.slice(0, LISTED).map(({ title, at }) => {
    const time = new Date(at * 1000).toLocaleTimeString(language, { timeStyle: 'short' })
    const when = t('continuesAt', { title: title || t('untitled'), time })
    return h('li', {}, when, ' ', clock('until', at))
  })
  if (waits.length > LISTED) items.push(h('li', {}, t('andMore', { count: waits.length - LISTED })))
  return card(
    'info',
    t('scheduledTitle'),
    [h('ul', {}, items), waits[0].detail && quote(waits[0].detail)],
    [
      button(t('continueNow'), () => each(false)),
      button(t('doNotContinue'), () => each(true)),
      button(t('hide'), () => controls.dismiss(key)),
    ],
  )
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 * @param {'start' | 'restart'} command
 */
const missing = (controls, view, command) => [
  ...list(controls, 'variablesMissing', view.missing_variables),
  h('p', {}, controls.link.t('variablesFromShell')),
  quote(`dsh-rebound ${command}`),
]

/**
 * Stands for as long as a start would go without them.
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function variablesCard(controls, view) {
  const { t } = controls.link
  if (!view.missing_variables?.length || view.job || isUp(view)) return null
  return card('warning', t('variablesTitle'), [
    missing(controls, view, 'start'),
    h('p', {}, t('variablesOrStart')),
  ])
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function result(controls, view) {
  const { t } = controls.link
  const { last } = view
  if (!last || view.job || controls.asking || controls.dismissed.has(last.id)) return null
  const recent = Date.now() / 1000 - last.began - last.seconds < RECENT_SECONDS
  const dismiss = button(t('dismiss'), () => controls.dismiss(last.id))
  if (last.error) {
    const stillTrue =
      view.state === 'failed' ||
      (recent && !(last.error.code.startsWith('boot_') && view.state === 'running'))
    if (!stillTrue || ['cancelled', 'denied', 'expired'].includes(last.error.code)) return null
    return troubleCard(controls.link, last.error, [
      last.error.code === 'rehearsal_failed' &&
        button(t('restartAnyway'), () => controls.send({ op: 'restart', skip_check: true })),
      button(t('openConsole'), () => controls.send({ op: 'open-console' })),
      dismiss,
    ])
  }
  // Where the output goes is the same after every relaunch, and safe mode has a card of its own.
  const elsewhere = ['output', 'not_rehearsed', 'safe_mode']
  if (view.held.length) elsewhere.push('variables')
  const notes = last.notes.filter(({ code }) => !elsewhere.includes(code))
  const ended = list(controls, 'workEnded', workNames(controls, last.ended ?? []))
  if (!recent || !(notes.length || ended.length)) return null
  const body = notes.map(({ code, message }) => [h('p', {}, t(`note_${code}`)), quote(message)])
  const title = t(last.action === 'stop' ? 'state_stopped' : 'doneWithNotes')
  return card(notes.length ? 'warning' : 'info', title, [ended, ...body], [dismiss])
}

/**
 * @param {Controls} controls
 * @param {InstanceView} view
 */
function safeMode(controls, view) {
  const { t } = controls.link
  if (!view.safe_mode.length || view.job || controls.dismissed.has('safe')) return null
  return card(
    'warning',
    t('safeMode'),
    [list(controls, 'switchedOff', view.safe_mode)],
    [
      button(t('leaveSafeMode'), () => controls.send({ op: 'repair', how: 'leave-safe-mode' })),
      button(t('dismiss'), () => controls.dismiss('safe')),
    ],
  )
}

/** @param {Controls} controls */
export function instanceCards(controls) {
  const { view, error, link } = controls
  return [
    error && troubleCard(link, error, [button(link.t('dismiss'), () => controls.dismiss())]),
    ...(view
      ? [safeMode, result, variablesCard, held, scheduled, approval, waiting, question].map((make) =>
          make(controls, view),
        )
      : []),
  ]
}
