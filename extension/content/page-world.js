// Runs among the page's own scripts. All it can do is make the page reconnect.
{
  /** What DSH's own "reconnect now" control calls, found on the component that shows it. */
  const findReconnect = () => {
    const anchor = /** @type {any} */ (document.querySelector('[data-slot="settings.launcher"]'))
    let fiber = anchor?.[Object.keys(anchor).find((key) => key.startsWith('__reactFiber$')) ?? '']
    while (fiber && typeof fiber.memoizedProps?.reconnect !== 'function') fiber = fiber.return
    return fiber?.memoizedProps.reconnect
  }

  document.addEventListener('dsh-rebound:reconnect', (event) => {
    event.stopImmediatePropagation() // this script is added again whenever the background wakes
    const reconnect = findReconnect()
    if (reconnect) return reconnect()
    // In a DSH laid out otherwise, this at least resets the back-off.
    dispatchEvent(new Event('offline'))
    dispatchEvent(new Event('online'))
  })
}
