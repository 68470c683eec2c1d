// The control centre.
import { showInstances } from '../shared/instances.js'
import { byId, pageLink } from '../shared/page.js'
import { showActivity } from './activity.js'
import { showSettings } from './settings.js'

const link = pageLink()
showInstances(link, byId('instances'))
showActivity(link, byId('activity'))
showSettings(link, byId('settings'))
