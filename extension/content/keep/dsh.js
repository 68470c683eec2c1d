// Reaching the services of DSH's page. They are not a public interface, so they have no types.

export const CONVERSATION = '[data-conversation-session]'

/**
 * React's records of an element and of all that contains it, innermost first.
 * @param {Element | null} element
 * @returns {Generator<any>}
 */
export function* fibersOf(element) {
  const key = Object.keys(element ?? {}).find((name) => name.startsWith('__reactFiber$'))
  for (let fiber = key && /** @type {any} */ (element)[key]; fiber; fiber = fiber.return) yield fiber
}

/**
 * The properties of the nearest component around an element that pass a test.
 * @param {Element | null} element
 * @param {(props: any) => unknown} test
 */
export function propsAround(element, test) {
  for (const { memoizedProps } of fibersOf(element)) {
    if (memoizedProps && test(memoizedProps)) return memoizedProps
  }
}

/**
 * The element that shows a conversation, if it is on show.
 * @param {string} session
 */
export const viewOf = (session) =>
  document.querySelector(`[data-conversation-session="${CSS.escape(session)}"]`)

/**
 * The conversation that an element is part of.
 * @param {Element} element
 */
export const sessionOf = (element) =>
  element.closest(CONVERSATION)?.getAttribute('data-conversation-session') ?? ''

export class Dsh {
  #root

  /** @param {any} root The root of the page's plugins. */
  constructor(root) {
    this.#root = root
  }

  /** Null until a conversation is on show, and in a DSH that is built otherwise. */
  static find() {
    const scope = propsAround(document.querySelector(CONVERSATION), (props) => props.value?.ctx?.root)
    const dsh = scope ? new Dsh(scope.value.ctx.root) : null
    return dsh?.whole ? dsh : null
  }

  /** False while DSH has its modules unloaded. */
  get whole() {
    return Boolean(this.conversations?.input && this.navigation?.selection && this.#connection)
  }

  get conversations() {
    return this.#root.get('conversation')
  }

  get navigation() {
    return this.#root.get('uiWorkspace')
  }

  get #connection() {
    return this.#root.get('connection')?.generation
  }

  get connected() {
    return this.#connection?.getSnapshot() !== undefined
  }

  /** @param {() => void} listener */
  onConnectionChange(listener) {
    this.#connection.subscribe(listener)
  }

  /** @returns {string[]} The conversations that the page holds in memory. */
  get loaded() {
    return Object.keys(this.#root.get('sessions').list.getSnapshot().byId).filter((id) => this.session(id))
  }

  /** @param {string} id */
  session(id) {
    return this.#root.get('sessions')?.binding(id)?.session
  }

  /**
   * The model behind a conversation's message box, if the conversation is loaded.
   * @param {string} id
   */
  composer(id) {
    return this.session(id) && this.conversations?.input.shell(id)
  }
}
