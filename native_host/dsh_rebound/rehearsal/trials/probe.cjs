// Runs inside a trial DSH. It takes the user's plugins through their stages and writes down what
// happens, one JSON object a line. What any of it means is decided outside.
'use strict'
const { AsyncLocalStorage, createHook } = require('node:async_hooks')
const fs = require('node:fs')
const { createRequire } = require('node:module')
const net = require('node:net')
const { performance } = require('node:perf_hooks')
const { setTimeout: sleep } = require('node:timers/promises')
const { fileURLToPath, pathToFileURL } = require('node:url')
const { inspect } = require('node:util')
const vm = require('node:vm')

/**
 * @typedef {object} Plan
 * @property {string} events The file to append to.
 * @property {{id: string, module: string, anonymous: boolean, paths: string[]}[]} plugins
 * @property {number} rounds
 * @property {number} smokeMs
 * @property {boolean} confined
 */
/** @typedef {any} Dsh An object of DSH's, which ships no types here. */

const [PENDING, LOADING, FAILED, UNLOADING] = [0, 1, 3, 5]
const BEAT_MS = 100
const IDLE_SHARE = 0.2
const DISPOSE_BEATS = 50 // DSH itself waits 5 s
const HANDLE = /^(Timeout|WORKER|(TCP|TCPSERVER|UDP|PIPESERVER|PROCESS|FSEVENT)WRAP|STATWATCHER)$/
const OUTBOUND = /^(GETADDRINFOREQ|TCPCONNECT|QUERY|UDPSEND)WRAP$/

/** @type {Plan} */
let plan
/** @type {Dsh} */
let loader
/** @type {Map<string, string[]>} How each plugin's files are spelled in a stack trace. */
const spellings = new Map()
/** @type {AsyncLocalStorage<string | undefined>} */
const running = new AsyncLocalStorage()
/** @type {Set<{plugin: string, type: string, resource: any, stack: string}>} */
const handles = new Set()

/** @param {string} type @param {object} [fields] */
function emit(type, fields) {
  fs.appendFileSync(plan.events, `${JSON.stringify({ type, ...fields })}\n`)
}

/** @param {unknown} error */
const describe = (error) => inspect(error, { depth: 3 }).slice(0, 8000)

function callers() {
  const limit = Error.stackTraceLimit
  Error.stackTraceLimit = 25
  const { stack = '' } = new Error()
  Error.stackTraceLimit = limit
  return stack
}

/**
 * The plugin with the topmost frame, or else the one that set this work going.
 * @param {string} stack
 */
function ownerOf(stack) {
  let owner = running.getStore()
  let best = Infinity
  for (const [id, paths] of spellings) {
    for (const path of paths) {
      const at = stack.indexOf(path)
      const nearer = at < best || (at === best && id === running.getStore())
      if (at >= 0 && nearer) [owner, best] = [id, at]
    }
  }
  return owner
}

/** @param {Dsh} entry */
const pluginOf = (entry) =>
  plan.plugins.find(
    ({ id, module, anonymous }) =>
      id === entry?.options.id || (anonymous && module === entry?.options.name),
  )?.id

/** @returns {string[]} */
const moduleFiles = () =>
  [...(loader.internal?.loadCache?.keys() ?? [])]
    .filter((url) => url.startsWith('file:'))
    .map((url) => fileURLToPath(url))

/** Node keeps the place of a module's syntax error out of its stack. @param {unknown} error */
function withPlace(error) {
  try {
    const near = moduleFiles().find((file) => file.includes('cordis-plugin-loader')) ?? __filename
    const { requireBuiltin } = createRequire(near)('node-addon-require-builtin')
    if (error instanceof SyntaxError) requireBuiltin('internal/util').decorateErrorStack(error)
  } catch {
    // The message alone will have to do.
  }
  return describe(error)
}

function openHandles() {
  for (const handle of handles) {
    const { type, resource } = handle
    if (type === 'Timeout' ? resource._destroyed : !resource.hasRef?.()) handles.delete(handle)
  }
  return [...handles]
}

/** @param {Dsh} ctx */
function observe(ctx) {
  /** @type {Set<string>} */
  const online = new Set()
  const wentOnline = (plugin = ownerOf(callers())) => {
    if (plugin && !online.has(plugin)) emit('online', { plugin })
    if (plugin) online.add(plugin)
  }
  createHook({
    init(_id, type, _trigger, resource) {
      if (type === 'PROMISE') return
      if (OUTBOUND.test(type)) wentOnline()
      if (!HANDLE.test(type)) return
      const stack = callers()
      const plugin = ownerOf(stack)
      if (plugin) handles.add({ plugin, type, resource, stack })
    },
  }).enable()
  if (!plan.confined) {
    /** @this {net.Socket} */
    net.Socket.prototype.connect = function () {
      wentOnline()
      const error = Object.assign(new Error('connect ENETUNREACH'), { code: 'ENETUNREACH' })
      Object.assign(this, { connecting: true }) // Writes then wait, and don't fail first.
      setImmediate(() => this.destroy(error))
      return this
    }
  }
  // DSH asks for a plugin's config just before it applies it.
  /** @this {Dsh} @param {unknown} _config @param {() => unknown} next */
  function applying(_config, next) {
    const plugin = pluginOf(this.entry)
    running.enterWith(plugin)
    if (plugin) {
      emit('enter', { plugin })
      queueMicrotask(() => emit('leave'))
    }
    return next()
  }
  ctx.on('internal/config', applying, { global: true, prepend: true })
  ctx.logger.exporter({
    /** @param {Dsh} message */
    export({ type, fiber, args }) {
      const source = fiber?.deref()
      const plugin = pluginOf(source?.entry)
      if (plugin && type === 'error' && source.state === UNLOADING && source.uid === null) {
        emit('fault', { plugin, stage: 'dispose', kind: 'error', text: describe(args[0]) })
      }
    },
  })
  /** @param {unknown} error */
  function crashed(error) {
    const text = describe(error)
    emit('crash', { plugin: ownerOf(text), text })
  }
  process.on('uncaughtExceptionMonitor', crashed).on('unhandledRejection', crashed)
  process.on('exit', () => {
    emit('exit', { plugin: ownerOf(callers()), text: callers() })
    emit('loaded', { items: [...moduleFiles(), ...Object.keys(require.cache)] })
    for (const { type, resource } of openHandles()) if (type === 'PROCESSWRAP') resource.kill(9)
  })
}

/** @returns {[string, Dsh][]} */
const userEntries = () =>
  [...loader.entries()].flatMap((entry) => {
    const plugin = pluginOf(entry)
    return plugin ? [[plugin, entry]] : []
  })

/** Says who is still starting and what it could be waiting for. */
function beat() {
  let [cpu, loop] = [process.cpuUsage(), performance.eventLoopUtilization()]
  setInterval(() => {
    // A starved process uses little processor time, but its event loop is still not idle.
    const { user, system } = process.cpuUsage(cpu)
    const busy =
      (user + system) / 1000 > BEAT_MS * IDLE_SHARE ||
      performance.eventLoopUtilization(loop).utilization > IDLE_SHARE ||
      process.getActiveResourcesInfo().some((name) => name.startsWith('FSReq')) ||
      [...loader.entries()].some((entry) => entry._initTask && !pluginOf(entry))
    const open = openHandles()
    const starting = userEntries()
      .filter(([, entry]) => entry._initTask || entry.fiber?.state === LOADING)
      .map(([plugin, entry]) => ({
        plugin,
        stage: entry._initTask ? 'import' : 'apply',
        holds: open
          .filter((handle) => handle.plugin === plugin)
          .map(({ type, resource }) => (resource._repeat ? 'Interval' : type))
          .slice(0, 50),
      }))
    emit('beat', { quiet: !busy, starting })
    cpu = process.cpuUsage()
    loop = performance.eventLoopUtilization()
  }, BEAT_MS).unref()
}

/** @param {Dsh} entry @returns {Promise<object | undefined>} */
async function faultOf(entry) {
  const { fiber } = entry
  if (!fiber?.uid) {
    try {
      await entry.parent.tree.import(entry.options.name)
    } catch (error) {
      return { stage: 'import', kind: 'error', text: withPlace(error) }
    }
    const text = 'It must export a function, a class, or an object with an "apply" method.'
    return fiber ? undefined : { stage: 'shape', kind: 'bad_shape', text }
  }
  if (fiber.state === FAILED) {
    return { stage: 'apply', kind: 'error', text: await fiber.await().catch(describe) }
  }
  if (fiber.state !== PENDING) return undefined
  const items = Object.keys(fiber.inject).filter((name) => fiber.ctx.get(name) === undefined)
  return { stage: 'apply', kind: 'missing_service', text: `It waits for: ${items.join(', ')}` }
}

/** @param {Iterable<Dsh>} entries */
async function audit(entries) {
  for (const entry of entries) {
    const user = pluginOf(entry)
    const plugin = user ?? entry.options.id
    try {
      if (entry.disabled) continue
      const fault = await faultOf(entry)
      if (fault) emit('fault', { plugin, ...fault })
      else if (user) emit('active', { plugin })
    } catch (error) {
      emit('fault', { plugin, stage: 'config', kind: 'bad_config', text: describe(error) })
    }
  }
}

/** The page runs each client bundle as a classic script. @param {Dsh} modules */
function parseClientBundles(modules) {
  for (const { id } of modules?.graph?.().entries ?? []) {
    const filename = modules.clientPath(id)
    const plugin = ownerOf(filename)
    try {
      if (plugin) new vm.Script(fs.readFileSync(filename, 'utf8'), { filename })
    } catch (error) {
      const text = describe(error).replace(/^(.*\n)[^]*?(?=^SyntaxError)/m, '$1')
      emit('fault', { plugin, stage: 'import', kind: 'client_syntax', text })
    }
  }
}

/** @param {string} plugin @param {Dsh} entry @returns {Promise<boolean>} Whether it finished. */
async function dispose(plugin, entry) {
  const { fiber } = entry
  await running.run(plugin, () => entry.update({ disabled: true }))
  for (let beats = 0; fiber.inertia && beats < DISPOSE_BEATS; beats++) {
    await Promise.race([fiber.inertia, sleep(BEAT_MS)])
  }
  if (!fiber.inertia) return true
  const text = 'Its clean-up did not finish within 5 s, which is when DSH gives up.'
  emit('fault', { plugin, stage: 'dispose', kind: 'hang', text })
  return false
}

/** @param {string[]} plugins */
async function findLeaks(plugins) {
  const leaked = () =>
    openHandles().filter(({ plugin, resource }) => plugins.includes(plugin) && resource.hasRef())
  // Closing a socket or ending a child takes a moment.
  for (let beats = 0; beats < 10 && leaked().length; beats++) await sleep(BEAT_MS)
  for (const handle of leaked()) {
    const { plugin, type, stack } = handle
    emit('fault', { plugin, stage: 'dispose', kind: 'leak', text: stack, items: [type] })
    if (type !== 'PROCESSWRAP') handles.delete(handle)
  }
}

/** @param {Dsh} ctx */
async function rehearse(ctx) {
  const ready = ctx.get('appReady')
  await (ready ? new Promise((resolve) => ready.onReady(resolve)) : loader.await())
  await audit([...loader.entries()])
  parseClientBundles(ctx.get('clientModules'))
  let live = userEntries().filter(([, { fiber }]) => fiber?.uid && fiber.state !== FAILED)
  let stuck = false
  for (let round = 1; round === 1 || (round <= plan.rounds && live.length); round++) {
    if (round > 1) {
      emit('stage', { round, stage: 'apply' })
      await Promise.all(live.map(([, entry]) => entry.update({ disabled: null })))
      await loader.await()
      await audit(live.map(([, entry]) => entry))
    }
    emit('stage', { round, stage: 'smoke' })
    await sleep(plan.smokeMs)
    emit('stage', { round, stage: 'dispose' })
    const finished = await Promise.all(live.map(([plugin, entry]) => dispose(plugin, entry)))
    live = live.filter((_, index) => finished[index])
    await findLeaks(live.map(([plugin]) => plugin))
    stuck = finished.includes(false)
    if (stuck) break // The loader would wait for that clean-up for ever.
  }
  emit('stage', { stage: 'exit' })
  if (stuck) process.exit(0)
  else process.emit('SIGTERM', 'SIGTERM')
}

/**
 * Called from the `disabled` expression of a patch row, because DSH evaluates that before any
 * plugin's code has run. The row itself never loads.
 * @param {Dsh} ctx
 * @param {string} planFile
 */
exports.attach = (ctx, planFile) => {
  if (plan) return true
  plan = JSON.parse(fs.readFileSync(planFile, 'utf8'))
  for (const { id, paths } of plan.plugins) {
    spellings.set(id, [...paths, ...paths.map((path) => pathToFileURL(path).href)])
  }
  /** @param {unknown} error */
  const giveUp = (error) => emit('unsupported', { text: describe(error) })
  try {
    loader = ctx.get('loader')
    observe(ctx.root)
    beat()
    emit('attached')
    rehearse(ctx.root).catch(giveUp)
  } catch (error) {
    giveUp(error)
  }
  return true
}
