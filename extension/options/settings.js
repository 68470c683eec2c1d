// The settings form, built from the keeper's schema. Edits are staged until Save.
import { troubleCard } from '../shared/cards.js'
import { button, h, update } from '../shared/dom.js'
import { troubleOf } from '../shared/failure.js'

/** @typedef {import('../shared/protocol.js').SettingsView} SettingsView */
/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

const SECTIONS = [
  'recovery',
  'manual',
  'approval',
  'rehearsal',
  'restart',
  'texts',
  'notifications',
  'language',
]
const same = (/** @type {unknown} */ a, /** @type {unknown} */ b) => JSON.stringify(a) === JSON.stringify(b)

/**
 * @param {import('../shared/link.js').Link} link
 * @param {string} key
 * @param {SettingsView} view
 * @returns {{control: Control, read: () => unknown, show: (value: any) => void}}
 */
function editor({ t }, key, view) {
  const schema = view.schemas[key]
  if (schema.type === 'boolean') {
    const control = h('input', { type: 'checkbox' })
    return { control, read: () => control.checked, show: (value) => (control.checked = value) }
  }
  if ('minimum' in schema) {
    const step = schema.type === 'integer' ? 1 : 'any'
    const control = h('input', {
      type: 'number',
      required: true,
      min: schema.minimum,
      max: schema.maximum,
      step,
    })
    return { control, read: () => control.valueAsNumber, show: (value) => (control.value = value) }
  }
  const options = schema.enum?.map((/** @type {string} */ value) =>
    h('option', { value }, t(`choice_${value}`) || value),
  )
  const control = options
    ? h('select', {}, options)
    : h('textarea', { rows: 2, placeholder: view.texts[key] ?? t('onePerLine') })
  if (schema.type !== 'array')
    return { control, read: () => control.value, show: (value) => (control.value = value) }
  return {
    control,
    read: () => control.value.split('\n').filter((line) => line.trim()),
    show: (value) => (control.value = value.join('\n')),
  }
}

/**
 * @param {import('../shared/link.js').Link} link
 * @param {HTMLElement} form
 */
export function showSettings(link, form) {
  const { t } = link
  const footer = h('div', { class: 'save' })
  /** @type {Record<string, unknown>} */
  let staged = {}
  /** @type {Map<string, ReturnType<typeof editor>>} */
  const editors = new Map()
  /** @type {SettingsView} */
  let view
  let language = ''

  /** @param {string} key */
  const current = (key) => (key in staged ? staged[key] : view.values[key])

  /** A named policy shows its values but only Manual lets them be changed. */
  function showPolicy() {
    const fixed = view.policies[current('recovery.policy')]
    for (const [key, { control, show }] of editors) {
      if (!key.startsWith('manual.')) continue
      control.disabled = Boolean(fixed)
      show(fixed ? fixed[key.slice('manual.'.length)] : current(key))
    }
  }

  /** @param {import('../shared/failure.js').Trouble | 'saved'} [result] */
  function drawFooter(result) {
    const count = Object.keys(staged).length
    const status =
      result === 'saved' ? t('saved') : count ? t('unsaved', { count }) : t('storedIn', { path: view.path })
    update(footer, [
      typeof result === 'object' && troubleCard(link, result),
      h(
        'div',
        { class: 'actions' },
        h('button', { class: 'primary', type: 'submit' }, t('save')),
        button(t('discard'), () => ((staged = {}), adopt(view))),
        h('span', { class: 'quiet', role: 'status' }, status),
      ),
    ])
  }

  /** @param {string} key */
  function field(key) {
    const made = editor(link, key, view)
    editors.set(key, made)
    made.control.name = key
    made.control.addEventListener('input', () => {
      staged[key] = made.read()
      if (same(staged[key], view.values[key])) delete staged[key]
      if (key === 'recovery.policy') showPolicy()
      drawFooter()
    })
    return h('label', { class: 'field' }, h('span', {}, t(`setting_${key}`)), made.control)
  }

  /** @param {SettingsView} next */
  function adopt(next) {
    view = next
    if (language !== link.language) {
      language = link.language
      const groups = SECTIONS.map((section) => {
        const keys = Object.keys(view.schemas).filter((key) => key.split('.')[0] === section)
        return h('fieldset', {}, h('legend', {}, t(`section_${section}`)), keys.map(field))
      })
      form.replaceChildren(...groups, footer)
    }
    for (const [key, { show }] of editors) show(current(key))
    showPolicy()
    drawFooter()
  }

  const load = () => link.ask({ op: 'config' }).then(adopt, () => {})

  form.addEventListener('submit', async (event) => {
    event.preventDefault()
    try {
      const saved = await link.ask({ op: 'config', changes: staged })
      staged = {}
      adopt(saved)
      drawFooter('saved')
    } catch (error) {
      drawFooter(troubleOf(error))
    }
  })
  link.on('change', () => link.state.overview && language !== link.language && load())
  addEventListener('focus', load) // the file may have been edited meanwhile
  addEventListener('beforeunload', (event) => Object.keys(staged).length && event.preventDefault())
}
