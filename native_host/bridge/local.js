// What the bridge does for a keeper on the same machine.
import { spawn } from 'node:child_process'
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { boot } from './boot.js'

/**
 * @param {any} ctx
 * @param {string[]} names
 */
const inOurFolder = (ctx, ...names) => join(ctx.get('profileContext').home, 'rebound', ...names)

/**
 * Writes this boot's login token to a private file. At exit, the exit code replaces the token.
 * @param {any} ctx
 */
export function writeRunRecord(ctx) {
  const path = inOurFolder(ctx, 'run', `${ctx.webServer.port}.json`)
  /** @param {object} fields */
  const write = (fields) => {
    try {
      const record = JSON.stringify({ version: 1, pid: process.pid, boot_id: boot.id, ...fields })
      writeFileSync(`${path}.new`, record, { mode: 0o600 })
      renameSync(`${path}.new`, path)
    } catch {
      // On a read-only home, or after `uninstall`, the keeper gets its login from the browser.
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
 * Runs the command that `dsh-rebound install` stored, if any. DSH's environment is not passed on.
 * @param {any} ctx
 */
export function startKeeper(ctx) {
  try {
    const { command, env } = JSON.parse(readFileSync(inOurFolder(ctx, 'keeper.json'), 'utf8'))
    const args = [...command.slice(1), ctx.webServer.getOrigin()]
    spawn(command[0], args, { env, detached: true, stdio: 'ignore', windowsHide: true })
      .on('error', () => {})
      .unref()
  } catch {
    // The keeper is on another machine, or is gone.
  }
}
