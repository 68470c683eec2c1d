// The moment it is ready, DSH compares its whole profile with the disk again. That takes it longer
// than reconnecting every page does, so it is delayed until the pages and the resumed turns are back.
const { whenLoaded } = require('./when-loaded.cjs')

const DELAY_MS = 1500

/** @param {any} prototype */
function delayFirstComparison(prototype) {
  const { reconcileProfile } = prototype
  if (!reconcileProfile) return
  prototype.reconcileProfile = async function (/** @type {unknown[]} */ ...given) {
    prototype.reconcileProfile = reconcileProfile
    await new Promise((resolve) => {
      setTimeout(resolve, DELAY_MS)
      this.ctx.effect(() => resolve) // a stop does not wait for it
    })
    return reconcileProfile.apply(this, given)
  }
}

exports.delayProfileCheck = () =>
  whenLoaded('@deepseek-ai/dsh-hmr', (loaded) => delayFirstComparison(loaded.default.prototype))
