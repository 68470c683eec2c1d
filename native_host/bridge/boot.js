import { randomUUID } from 'node:crypto'

const PROTOCOL = 1
const ACTIVE = 2
const READY_POLL_MS = 1000

/** @type {any} */
const processWide = globalThis

/**
 * Kept on the process, since DSH may load this plugin again without restarting.
 * @type {{id: string, served: boolean, stopping: boolean, conflicts: Set<string>, onExit?: (code: number) => void}}
 */
export const boot = (processWide[Symbol.for('dsh-rebound')] ??= {
  id: randomUUID(),
  served: false,
  stopping: false,
  conflicts: new Set(),
})

export const canReplaceItself = () => process.platform !== 'win32' && typeof process.execve === 'function'

/**
 * What the keeper needs to know about this boot.
 * @param {any} ctx
 */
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
    ends_turns: true,
    conflicts: [...boot.conflicts],
  }
}

/** @param {any} ctx */
export const activePlugins = (ctx) =>
  [...ctx.get('loader').entries()]
    .filter(({ options, fiber }) => !options.group && fiber?.state === ACTIVE)
    .map(({ options }) => options.name)

/**
 * Resolves when DSH has booted, or after a second at most.
 * @param {any} ctx
 */
export const waitUntilReady = (ctx) =>
  new Promise((resolve) => {
    const unsubscribe = ctx.appReady.onReady(resolve)
    setTimeout(() => resolve(unsubscribe()), READY_POLL_MS).unref()
  })
