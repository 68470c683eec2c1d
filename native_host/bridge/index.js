// The few things that only code inside DSH can do. Every decision is the keeper's.
import { Calls } from './calls.js'
import { activePlugins, boot, hello, waitUntilReady } from './boot.js'
import { writeRunRecord, startKeeper } from './local.js'
import { offerCommands, offerTools } from './offers.js'
import { restart, shutDown } from './restart.js'
import { deliver, endTurn, interrupt, flushSessionsAtOnce } from './sessions.js'

export const name = 'dsh-rebound-bridge'

/**
 * Runs `setUp` once the services exist. If it throws, only that part of the bridge is lost.
 * @param {any} ctx
 * @param {string[]} services Without them, as in a profile with no web server, nothing runs.
 * @param {(ctx: any) => void} setUp
 */
function withServices(ctx, services, setUp) {
  ctx.inject(services, (/** @type {any} */ scope) => {
    try {
      setUp(scope)
    } catch (error) {
      console.warn(`dsh-rebound: part of the bridge is off: ${error}`)
    }
  })
}

/**
 * @param {any} ctx
 * @param {Record<string, (body: any, request: Request) => unknown>} handlers
 */
function addRoutes(ctx, handlers) {
  for (const [op, handle] of Object.entries(handlers)) {
    ctx.connection.fetch.register({
      path: `/api/rebound/${op}`,
      methods: ['POST'],
      requestBody: 'buffered',
      async fetch(/** @type {Request} */ request) {
        try {
          return Response.json({ value: await handle(await request.json(), request) })
        } catch (/** @type {any} */ error) {
          return Response.json({ error: { code: `${error.code ?? 'bridge'}`, message: `${error.message}` } })
        }
      },
    })
  }
}

/** @param {any} ctx */
function serve(ctx) {
  // It can be installed twice: by `dsh-rebound install` and by `dsh plugin add`.
  if (boot.served) return
  ctx.effect(() => {
    boot.served = true
    return () => (boot.served = false)
  })

  const calls = new Calls(() => startKeeper(ctx))
  ctx.effect(() => () => calls.close())
  let section = ''
  ctx.connection.fetch.register({
    path: '/api/rebound/boot',
    methods: ['GET'],
    requestBody: 'buffered',
    fetch: async () =>
      Response.json({ ...hello(ctx), section }, { headers: { 'cache-control': 'no-store' } }),
  })
  addRoutes(ctx, {
    restart: (body) => restart(ctx, body),
    shutdown: shutDown,
    deliver: (body) => deliver(ctx, body),
    end: (body) => endTurn(ctx, body),
    interrupt: (body) => interrupt(ctx, body),
    ready: () => waitUntilReady(ctx),
    plugins: () => activePlugins(ctx),
    section: (body) => void (section = `${body.text}`),
    calls: (body, request) => calls.next(body.known, request.signal),
    answer: (body) => calls.answer(body),
  })
  writeRunRecord(ctx)
  ctx.effect(() => ctx.appReady.onReady(() => calls.ensureKeeper()))

  withServices(ctx, ['sessions'], flushSessionsAtOnce)
  withServices(ctx, ['tools', 'agents'], (scope) => offerTools(scope, calls))
  withServices(ctx, ['commands'], (scope) => {
    scope.effect(() => ctx.appReady.onReady(() => offerCommands(scope, calls)))
  })
  withServices(ctx, ['systemPrompt'], (scope) => {
    scope.systemPrompt.section({ name: 'dsh-rebound', order: 9000, interpolate: false, text: () => section })
  })
}

/** @param {any} ctx */
export function apply(ctx) {
  if (!process.env.DSH_REBOUND_REHEARSAL) withServices(ctx, ['connection', 'webServer', 'appReady'], serve)
}
