// What the bridge does for a keeper on the same machine.
import { spawn } from 'node:child_process'
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { boot } from './boot.js'

/**
 * @param {any} ctx
 * @param {string[]} names
 */
const ours = (ctx, ...names) => join(ctx.get('profileContext').home, 'rebound', ...names)

/**
 * Leave this boot's login where only the user can read it, and replace it by the exit code.
 * @param {any} ctx
 */
export function keepRecord(ctx) {
  const path = ours(ctx, 'run', `${ctx.webServer.port}.json`)
  /** @param {object} fields */
  const write = (fields) => {
    try {
      const record = JSON.stringify({ version: 1, pid: process.pid, boot_id: boot.id, ...fields })
      writeFileSync(`${path}.new`, record, { mode: 0o600 })
      renameSync(`${path}.new`, path)
    } catch {
      // On a read-only home, or after `uninstall`, the browser's login has to do.
    }
  }
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
  } catch {
    return
  }
  write({ token: new URL(ctx.connection.authenticatedUrl('http://dsh/')).searchParams.get('token') })
  if (boot.onExit) process.off('exit', boot.onExit)
  boot.onExit = (code) => write({ exit_code: code })
  process.prependListener('exit', boot.onExit)
}

/**
 * Only where `dsh-rebound install` has said how. DSH's own environment is not passed on.
 * @param {any} ctx
 */
export function wakeKeeper(ctx) {
  try {
    const { command, env } = JSON.parse(readFileSync(ours(ctx, 'keeper.json'), 'utf8'))
    const words = [...command.slice(1), ctx.webServer.getOrigin()]
    spawn(command[0], words, { env, detached: true, stdio: 'ignore', windowsHide: true })
      .on('error', () => {})
      .unref()
  } catch {
    // The keeper is on another machine, or is gone.
  }
}
