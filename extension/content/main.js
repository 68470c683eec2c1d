import { Link } from '../shared/link.js'
import { keepComingBack } from './comeback.js'
import { keepPage } from './reload.js'
import { addSidebar } from './sidebar.js'
import { holdStillDuringRestarts } from './stillness.js'

const base = new URL('.', location.href).href
const link = new Link(base)
keepPage()
keepComingBack(link, base)
holdStillDuringRestarts(link)

const sheets = ['shared/cards.css', 'content/sidebar.css'].map(async (name) =>
  (await fetch(chrome.runtime.getURL(name))).text(),
)
Promise.all(sheets).then((css) => addSidebar(link, base, css.join('\n')))
