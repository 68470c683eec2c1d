/** @typedef {import('./protocol.js').InstanceView} InstanceView */

/**
 * The instance that a page belongs to, and the URL under which the page knows it.
 * @param {InstanceView[]} instances
 * @param {string} url
 */
export function locate(instances, url) {
  const matches = instances.flatMap((instance) =>
    instance.urls.filter((base) => url.startsWith(base)).map((base) => ({ instance, base })),
  )
  return matches.sort((a, b) => b.base.length - a.base.length).at(0)
}

/** @param {string} url */
export const shortName = (url) => url.replace(/^https?:\/\/|\/$/g, '')

/**
 * Browsers match hosts without their port.
 * @param {string} url
 */
export function hostPattern(url) {
  const { protocol, hostname } = new URL(url)
  return `${protocol}//${hostname}/*`
}

/** @param {InstanceView} view */
export const isUp = (view) => view.state !== 'stopped' && view.state !== 'failed'
