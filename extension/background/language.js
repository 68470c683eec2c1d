// The browser's own `i18n` can't follow a setting, so the messages are loaded here.
import { state } from './host.js'

/** @type {Map<string, Promise<Record<string, {message: string}>>>} */
const loaded = new Map()

export function language() {
  const chosen = state.overview?.language ?? 'auto'
  if (chosen !== 'auto') return chosen
  return chrome.i18n.getUILanguage().startsWith('zh') ? 'zh-CN' : 'en'
}

export function messages(tag = language()) {
  const url = chrome.runtime.getURL(`_locales/${tag.replace('-', '_')}/messages.json`)
  const found = loaded.get(tag) ?? fetch(url).then((response) => response.json())
  loaded.set(tag, found)
  return found
}
