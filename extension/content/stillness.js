// While DSH boots, its page's spinners would take a good part of a core from it.

const AWAY = ['stop', 'start', 'verify']

/** @param {import('../shared/link.js').Link} link */
export function holdStillDuringRestarts(link) {
  /** @type {Animation[] | null} */
  let paused = null

  function pauseEndless() {
    for (const animation of paused ? document.getAnimations() : []) {
      if (animation.playState !== 'running' || animation.effect?.getTiming().iterations !== Infinity) continue
      animation.pause()
      paused?.push(animation)
    }
  }

  document.addEventListener('animationstart', pauseEndless)
  link.on('change', () => {
    const phase = link.state.overview?.instances[0]?.job?.steps.at(-1)?.phase ?? ''
    if (AWAY.includes(phase)) {
      paused ??= []
      pauseEndless()
    } else {
      for (const animation of paused ?? []) if (animation.playState === 'paused') animation.play()
      paused = null
    }
  })
}
