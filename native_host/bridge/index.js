// The few things that only code inside DSH can do. Every decision is the keeper's.
import { Calls } from './calls.js'
import { activePlugins, boot, hello, readiness } from './boot.js'
import { keepRecord, wakeKeeper } from './local.js'
import { offerCommands, offerTools } from './offers.js'
import { restart, shutDown } from './restart.js'
import { deliver, interrupt, saveEagerly } from './sessions.js'

export const name = 'dsh-rebound-bridge'

/**
 * A fault of ours must cost DSH nothing but us.
 * @param {any} ctx
 * @param {string[]} services Without them, as in a profile with no web server, nothing runs.
 * @param {(ctx: any) => void} setUp
 */
function using(ctx, services, setUp) {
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
function route(ctx, handlers) {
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

  const calls = new Calls(() => wakeKeeper(ctx))
  ctx.effect(() => () => calls.close())
  let section = ''
  ctx.connection.fetch.register({
    path: '/api/rebound/boot',
    methods: ['GET'],
    requestBody: 'buffered',
    fetch: async () =>
      Response.json({ ...hello(ctx), section }, { headers: { 'cache-control': 'no-store' } }),
  })
  route(ctx, {
    restart: (body) => restart(ctx, body),
    shutdown: shutDown,
    deliver: (body) => deliver(ctx, body),
    interrupt: (body) => interrupt(ctx, body),
    ready: () => readiness(ctx),
    plugins: () => activePlugins(ctx),
    section: (body) => void (section = `${body.text}`),
    calls: (body, request) => calls.next(body.known, request.signal),
    answer: (body) => calls.answer(body),
  })
  keepRecord(ctx)
  ctx.effect(() => ctx.appReady.onReady(() => calls.expectKeeper()))

  using(ctx, ['sessions'], saveEagerly)
  using(ctx, ['tools', 'agents'], (scope) => offerTools(scope, calls))
  using(ctx, ['commands'], (scope) => {
    scope.effect(() => ctx.appReady.onReady(() => offerCommands(scope, calls)))
  })
  using(ctx, ['systemPrompt'], (scope) => {
    scope.systemPrompt.section({ name: 'dsh-rebound', order: 9000, interpolate: false, text: () => section })
  })
}

/** @param {any} ctx */
export function apply(ctx) {
  if (!process.env.DSH_REBOUND_REHEARSAL) using(ctx, ['connection', 'webServer', 'appReady'], serve)
}
