// Runs on every page of a permitted origin, so it does no more than look for DSH's mark.
if (
  document.querySelector('link[href$="manifest.webmanifest"]') &&
  [...document.scripts].some((script) => !script.src && script.text.includes('__DSH_BOOT__'))
) {
  import(chrome.runtime.getURL('content/main.js'))
}
