import { randomUUID } from 'node:crypto'

const PROTOCOL = 1
const ACTIVE = 2
const READY_POLL_MS = 1000

/** @type {any} */
const processWide = globalThis

/**
 * Kept on the process, since DSH may load this plugin again without restarting.
 * @type {{id: string, served: boolean, leaving: boolean, conflicts: Set<string>, onExit?: (code: number) => void}}
 */
export const boot = (processWide[Symbol.for('dsh-rebound')] ??= {
  id: randomUUID(),
  served: false,
  leaving: false,
  conflicts: new Set(),
})

export const canReplaceItself = () => process.platform !== 'win32' && typeof process.execve === 'function'

/** @param {any} ctx */
export function hello(ctx) {
  return {
    protocol: PROTOCOL,
    boot_id: boot.id,
    pid: process.pid,
    port: ctx.webServer.port,
    uptime: process.uptime(),
    arguments: process.argv.slice(2),
    execve: canReplaceItself(),
    revision: ctx.get('clientModules')?.graph?.().rev ?? null,
    conflicts: [...boot.conflicts],
  }
}

/** @param {any} ctx */
export const activePlugins = (ctx) =>
  [...ctx.get('loader').entries()]
    .filter(({ options, fiber }) => !options.group && fiber?.state === ACTIVE)
    .map(({ options }) => options.name)

/**
 * Settles when DSH has booted, or after a while.
 * @param {any} ctx
 */
export const readiness = (ctx) =>
  new Promise((resolve) => {
    const forget = ctx.appReady.onReady(resolve)
    setTimeout(() => resolve(forget()), READY_POLL_MS).unref()
  })
