// Restarting from inside: DSH's own clean shutdown, then a new boot in the same process.
import { spawnSync } from 'node:child_process'
import { accessSync, constants, existsSync, readFileSync, rmSync } from 'node:fs'
import { Server } from 'node:net'
import { join } from 'node:path'
import { boot, canReplaceItself } from './boot.js'
import { LOCKS } from './generated.js'

const WRAPPED = 'DSH_REBOUND_WRAPPED'
const ENVIRON = '/proc/self/environ'
const START_AGAIN = 75

/** @typedef {{file: string, variables: Record<string, string>}} QuickBoot */

/**
 * The environment that DSH was launched with, so that `.env` files are read afresh.
 * @param {any} ctx
 */
function launchEnvironment(ctx) {
  const snapshot = ctx.get('launchEnvironment')
  // The single-file build adds variables of its own before DSH takes that snapshot.
  const names = existsSync(ENVIRON)
    ? readFileSync(ENVIRON, 'utf8')
        .split('\0')
        .map((entry) => entry.split('=')[0])
    : Object.keys(process.env)
  /** @type {Record<string, string>} */
  const env = {}
  for (const name of names) {
    const value = snapshot.getFrom(name, ['process'])?.value
    if (value !== undefined) env[name] = value
  }
  return env
}

/**
 * Node fails to start if the preload is missing: it may have been deleted, or a service may not see it.
 * @param {Record<string, string>} env
 * @param {QuickBoot | null} [quickBoot]
 */
const withQuickBoot = (env, quickBoot) =>
  quickBoot && existsSync(quickBoot.file) ? { ...env, ...quickBoot.variables } : env

/** The single-file build has its script, and any flags, inside the executable. */
function programArguments() {
  return 'pkg' in process ? [] : [...process.execArgv, process.argv[1]]
}

/**
 * Where there is no `execve`, the first process stays as the parent of all later ones.
 * @param {string[]} args
 * @param {() => Record<string, string>} nextEnvironment Called before each boot.
 */
function runAsWrapper(args, nextEnvironment) {
  // A clean-up that hung has left the port open.
  for (const handle of /** @type {any} */ (process)._getActiveHandles()) {
    if (handle instanceof Server) handle.close()
  }
  process.removeAllListeners('SIGTERM')
  let status = START_AGAIN
  while (status === START_AGAIN) {
    const env = { ...nextEnvironment(), [WRAPPED]: `${process.pid}` }
    status = spawnSync(process.execPath, args, { env, stdio: 'inherit' }).status ?? 1
  }
  process.exitCode = status
}

/**
 * DSH takes over the lock of a process that has gone, but the next boot will have our PID.
 * @param {{home: string, dir: string}} profile
 */
function releaseLocks({ home, dir }) {
  for (const lock of [join(home, LOCKS.inHome), join(dir, LOCKS.inProfile)]) {
    try {
      if (readFileSync(lock, 'utf8') === `${process.pid}\n`) rmSync(lock)
    } catch {
      // There is none.
    }
  }
}

const isWrapped = () => process.env[WRAPPED] === `${process.ppid}`

// The wrapper is blocked in `spawnSync` and can't pass a signal on, so DSH stops when the wrapper has ended.
if (isWrapped()) setInterval(() => isWrapped() || beginShutdown(), 1000).unref()

function beginShutdown() {
  if (boot.stopping) return
  boot.stopping = true
  // On Windows a real SIGTERM would kill with no clean-up.
  setImmediate(() => process.emit('SIGTERM', 'SIGTERM'))
}

/** @param {{boot_id: string}} body */
function requireThisBoot(body) {
  if (body.boot_id !== boot.id) throw new Error('DSH has restarted since this was asked.')
}

/** @param {{boot_id: string}} body */
export function shutDown(body) {
  requireThisBoot(body)
  beginShutdown()
}

/**
 * @param {any} ctx
 * @param {{boot_id: string, arguments: string[], quick_boot?: QuickBoot | null}} body
 */
export function restart(ctx, body) {
  requireThisBoot(body)
  if (boot.stopping) return
  accessSync(process.execPath, constants.X_OK)
  const args = [...programArguments(), ...body.arguments.map(String)]
  const env = launchEnvironment(ctx)
  const nextEnvironment = () => withQuickBoot(env, body.quick_boot)
  const profile = ctx.get('profileContext')
  let interrupted = false
  process.prependOnceListener('SIGINT', () => (interrupted = true))
  process.once('exit', () => {
    if (interrupted) return
    releaseLocks(profile)
    if (canReplaceItself()) process.execve?.(process.execPath, [process.execPath, ...args], nextEnvironment())
    else if (isWrapped()) process.exitCode = START_AGAIN
    else runAsWrapper(args, nextEnvironment)
  })
  beginShutdown()
}
