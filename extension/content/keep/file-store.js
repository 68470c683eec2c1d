// Holding a tab's attachments in IndexedDB while its page may be replaced.
import { copyOf } from './attachments.js'

const DATABASE = 'dsh-rebound'
const STORE = 'attachments'

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result)
    request.onerror = () => reject(request.error)
  })

/**
 * Settles once the transaction is committed.
 * @template T
 * @param {(store: IDBObjectStore) => T} work
 * @returns {Promise<Awaited<T>>}
 */
async function transact(work) {
  const opening = indexedDB.open(DATABASE)
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE)
  const database = await resultOf(opening)
  try {
    const transaction = database.transaction(STORE, 'readwrite')
    const committed = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve
      transaction.onabort = () => reject(transaction.error)
    })
    return (await Promise.all([work(transaction.objectStore(STORE)), committed]))[0]
  } finally {
    database.close()
  }
}

/** @param {unknown} error */
const report = (error) => void console.warn('dsh-rebound could not keep an attachment:', error)

export class FileStore {
  /** @type {Set<string>} */
  #held
  /** Settles when all that was asked so far is done. It never rejects. */
  written = Promise.resolve()

  /** @param {string[]} held What the tab's previous page left in the store. */
  constructor(held) {
    this.#held = new Set(held)
  }

  /**
   * Make these the tab's only files in the store.
   * @param {Map<string, File>} files
   */
  hold(files) {
    for (const id of this.#held) if (!files.has(id)) this.#write((store) => store.delete(id))
    for (const [id, file] of files) {
      // A transaction each, so that one unreadable file does not take the others with it.
      if (!this.#held.has(id)) this.#write((store) => store.put({ file, at: Date.now() }, id))
    }
    this.#held = new Set(files.keys())
  }

  /** @param {(store: IDBObjectStore) => unknown} change */
  #write(change) {
    this.written = this.written.then(() => transact(change)).then(() => {}, report)
  }

  /** @returns {Promise<File[]>} Copies of the held files, which stay readable after they are deleted. */
  async read() {
    const files = await Promise.all([...this.#held].map((id) => readFile(id).catch(report)))
    return files.filter((file) => file !== undefined)
  }
}

/** @param {string} id */
async function readFile(id) {
  const stored = await transact((store) => resultOf(store.get(id)))
  return stored ? copyOf(stored.file) : undefined
}

/**
 * Delete what tabs left behind that were closed while DSH was away.
 * @param {number} before Milliseconds since the epoch.
 */
export async function deleteFilesStoredBefore(before) {
  if (!(await indexedDB.databases()).some(({ name }) => name === DATABASE)) return
  await transact(async (store) => {
    for (const id of await resultOf(store.getAllKeys())) {
      if ((await resultOf(store.get(id))).at < before) store.delete(id)
    }
  })
}
