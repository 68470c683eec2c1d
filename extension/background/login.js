// DSH's login cookie for one origin. No other cookie leaves the browser.

/** @param {string} audience */
async function cookieName(audience) {
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(audience)))
  return `dsh-auth-${btoa(String.fromCharCode(...digest))
    .replaceAll('+', '-')
    .replaceAll('/', '_')
    .replaceAll('=', '')}`
}

/**
 * Containers and private windows have cookies of their own.
 * @param {number | undefined} tabId
 */
async function storeOf(tabId) {
  const stores = await chrome.cookies.getAllCookieStores()
  const storeId = stores.find(({ tabIds }) => tabIds.includes(tabId ?? -1))?.id
  return storeId ? { storeId } : {}
}

/**
 * @param {string} url
 * @param {number} [tabId]
 */
export async function loginFor(url, tabId) {
  const { host, origin } = new URL(url)
  const [store, ...names] = await Promise.all([storeOf(tabId), cookieName(host), cookieName(origin)])
  // It fails for an origin that the user has not granted.
  const found = await Promise.all(
    names.map((name) => chrome.cookies.get({ url, name, ...store }).catch(() => null)),
  )
  return Object.fromEntries(found.flatMap((cookie) => (cookie ? [[cookie.name, cookie.value]] : [])))
}

/**
 * @param {string} url
 * @param {number | undefined} tabId
 * @param {import('../shared/protocol.js').Login} cookie
 */
export async function storeLogin(url, tabId, cookie) {
  const expirationDate = Date.now() / 1000 + 30 * 86_400
  const kind = {
    path: '/',
    httpOnly: true,
    sameSite: /** @type {const} */ ('strict'),
    secure: url.startsWith('https:'),
  }
  await chrome.cookies.set({ url, ...cookie, ...kind, expirationDate, ...(await storeOf(tabId)) })
}
