// Keeping what is on the page through a restart. Runs among the page's own scripts, with no more
// rights than they have, and stores nothing until DSH goes away.
import { copyNewAttachments, uploadAgain } from './attachments.js'
import { Dsh } from './dsh.js'
import { deleteFilesStoredBefore, FileStore } from './file-store.js'
import { readNote, writeNote } from './notes.js'
import { ScrollHold } from './scroll.js'
import { readTab, restoreTab } from './tab.js'
import { TypedText } from './typed.js'

/** For this long after it reconnects, the page may still change or reload because of the restart. */
const SETTLE_MS = 30_000
/** By then, every tab that is still open has taken its files back. */
const SWEEP_MS = 300_000

/** @type {{tab: import('./tab.js').Tab, files: string[]} | null} */
const left = readNote('tab')
const store = new FileStore(left?.files ?? [])
const leftFiles = store.read()

let warned = false
/** @param {unknown} error */
function warn(error) {
  if (!warned) console.warn('dsh-rebound could not keep the page:', error)
  warned = true
}

/**
 * A DSH that is built otherwise must cost no more than what we would have kept.
 * @template {unknown[]} Arguments
 * @param {(...given: Arguments) => unknown} action
 * @returns {(...given: Arguments) => void}
 */
const guarded =
  (action) =>
  (...given) => {
    try {
      action(...given)
    } catch (error) {
      warn(error)
    }
  }

/** @param {() => void} listener */
function onRender(listener) {
  const observer = new MutationObserver(listener)
  observer.observe(document.body, { childList: true, subtree: true, characterData: true })
  return observer
}

/** @returns {Promise<Dsh>} */
const findDsh = () =>
  new Promise((resolve) => {
    const look = guarded(() => {
      const dsh = Dsh.find()
      if (!dsh) return
      observer.disconnect()
      resolve(dsh)
    })
    const observer = onRender(look)
    look()
  })

/**
 * @param {Dsh} dsh
 * @param {ScrollHold} scroll
 */
function keep(dsh, scroll) {
  const typed = new TypedText(dsh)
  let connected = dsh.connected
  let backAt = left ? Date.now() : -Infinity
  let reloading = false
  /** @type {ReturnType<typeof readTab>} As last seen whole, for a page that has since gone blank. */
  let seen = null
  const mayBeReplaced = () => reloading || !connected

  const updateTyped = guarded((/** @type {boolean} */ restarting) => typed.update(restarting))
  const update = guarded(() => {
    const restarting = mayBeReplaced() || Date.now() - backAt < SETTLE_MS
    if (dsh.whole) {
      updateTyped(restarting)
      scroll.update()
      copyNewAttachments(dsh)
      seen = restarting ? (readTab(dsh, scroll) ?? seen) : null
    }
    store.hold((mayBeReplaced() && seen?.files) || new Map())
  })

  function writeNotes() {
    update()
    const leaving = mayBeReplaced()
    writeNote('tab', leaving && seen ? { tab: seen.tab, files: [...seen.files.keys()] } : null)
    typed.note(leaving)
  }

  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let sweep
  function sweepLater() {
    const now = Date.now()
    clearTimeout(sweep)
    sweep = setTimeout(() => connected && deleteFilesStoredBefore(now).catch(warn), SWEEP_MS)
  }

  function followConnection() {
    if (connected === dsh.connected) return
    update()
    connected = dsh.connected
    if (connected) {
      backAt = Date.now()
      if (seen) scroll.hold(seen.tab.selection.sessionId, seen.tab.place)
      sweepLater()
    }
    writeNotes()
    if (connected && !reloading) uploadAgain(dsh)
  }

  dsh.onConnectionChange(guarded(followConnection))
  onRender(update)
  // These run after DSH's own handlers, so its state is already that of the event.
  for (const type of ['input', 'click', 'keyup']) {
    addEventListener(
      type,
      guarded(({ target }) => target instanceof Element && typed.notice(target)),
    )
  }
  // A browser that discards a hidden tab gives no later warning.
  document.addEventListener('visibilitychange', guarded(writeNotes))
  addEventListener('pagehide', guarded(writeNotes))
  document.addEventListener('dsh-rebound:reloading', (event) => {
    reloading = true
    guarded(writeNotes)()
    if (!seen?.files.size) return
    event.preventDefault()
    store.written.then(() => document.dispatchEvent(new Event('dsh-rebound:kept')))
  })
  sweepLater()
  writeNotes()
}

// A page that fails to load never gets further, and so leaves the notes for the next one.
findDsh()
  .then(async (dsh) => {
    const scroll = new ScrollHold(dsh)
    if (left) await restoreTab(dsh, scroll, left.tab, leftFiles).catch(warn)
    keep(dsh, scroll)
  })
  .catch(warn)
