// Running on the origins that the user has granted, and in tabs that were open before we were.

const SCRIPT = { id: 'granted', js: ['content/detect.js'], runAt: /** @type {const} */ ('document_end') }

async function followGrants() {
  const { origins = [] } = await chrome.permissions.getAll()
  const matches = origins.filter((origin) => !chrome.runtime.getManifest().host_permissions?.includes(origin))
  await chrome.scripting.unregisterContentScripts()
  if (matches.length) await chrome.scripting.registerContentScripts([{ ...SCRIPT, matches }])
  for (const { id } of origins.length ? await chrome.tabs.query({ url: origins }) : []) {
    // Error pages and discarded tabs refuse.
    if (id) chrome.scripting.executeScript({ target: { tabId: id }, files: SCRIPT.js }).catch(() => {})
  }
}

export function followOrigins() {
  let latest = Promise.resolve()
  const follow = () => void (latest = latest.then(followGrants).catch(console.error))
  chrome.runtime.onInstalled.addListener(follow)
  chrome.permissions.onAdded.addListener(follow)
  chrome.permissions.onRemoved.addListener(follow)
}
