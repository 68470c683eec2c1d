// Building elements. Strings only ever become text.

/** @typedef {Node | string | false | null | undefined | 0} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} [attributes]
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : `${value}`)
  }
  element.append(...present(children.flat()))
  return element
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag)
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`)
  element.append(...children)
  return element
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean))

/**
 * A script in the page can call `click()`, but can't make the event trusted.
 * The second half of a double click is meant for what stood here before.
 * @param {HTMLElement} element
 * @param {() => unknown} action
 */
export function onPress(element, action) {
  element.addEventListener('click', (event) => event.isTrusted && event.detail < 2 && action())
  return element
}

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {Record<string, string | boolean>} [attributes]
 */
export const button = (label, action, attributes = {}) =>
  onPress(h('button', { type: 'button', ...attributes }, label), action)

/**
 * Seconds since a moment, or the time until it. Kept current by `keepTime`.
 * @param {'since' | 'until'} direction
 * @param {number} moment
 */
export const clock = (direction, moment) => h('time', { [`data-${direction}`]: moment })

/** @param {number} seconds */
function countdown(seconds) {
  const time = new Date((seconds || 0) * 1000).toISOString().slice(11, 19)
  return seconds < 86_400 ? time.replace(/^(00:)?0?/, '') : `${Math.floor(seconds / 3600)} h`
}

/** @param {ParentNode} root */
function tick(root) {
  const now = Date.now() / 1000
  for (const time of root.querySelectorAll('time')) {
    const { since, until } = time.dataset
    const left = Math.max(0, Math.ceil(Number(until) - now))
    // Whole seconds: each repaint takes processor time from the boot.
    const text = since ? `${Math.max(0, Math.floor(now - Number(since)))} s` : countdown(left)
    if (time.textContent !== text) time.textContent = text
  }
}

/** @type {WeakMap<Node, Node>} */
const asBuilt = new WeakMap()
/** @type {WeakSet<ParentNode>} */
const ticking = new WeakSet()

/** @param {ParentNode} root */
function keepTime(root) {
  tick(root)
  if (!root.querySelector('time[data-since], time[data-until]')) return void ticking.delete(root)
  ticking.add(root)
  setTimeout(() => keepTime(root), 200)
}

/**
 * Replace only the children that differ, so that focus and a press in progress survive.
 * @param {Element} parent
 * @param {(Element | false | null | undefined | 0 | '')[]} children
 */
export function update(parent, children) {
  const root = /** @type {Document | ShadowRoot} */ (parent.getRootNode())
  const focused = parent.contains(root.activeElement) ? root.activeElement : null
  const old = [...parent.children]
  const wanted = /** @type {Element[]} */ (children.filter(Boolean)).map((child) => {
    const index = old.findIndex((element) => element === child || asBuilt.get(element)?.isEqualNode(child))
    if (index >= 0) return old.splice(index, 1)[0]
    asBuilt.set(child, child.cloneNode(true))
    return child
  })
  for (const element of old) element.remove()
  wanted.forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null)
  })
  if (focused && !focused.isConnected) {
    const twin = [...parent.querySelectorAll('button')].find(
      (other) => other.textContent === focused.textContent,
    )
    twin?.focus()
  }
  if (ticking.has(parent)) tick(parent)
  else keepTime(parent)
}
