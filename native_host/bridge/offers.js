// The tools for agents and the slash commands for people.
import { boot } from './boot.js'
import { TOOLS } from './generated.js'

/** @typedef {import('./calls.js').Calls} Calls */

const COMMANDS = {
  restart: 'Restart DSH when running turns have finished, or now',
  shutdown: 'Stop DSH when running turns have finished, or now',
}

/**
 * @param {any} ctx
 * @param {Calls} calls
 */
export function offerTools(ctx, calls) {
  /** @type {Map<any, (() => void)[]>} */
  const offered = new Map()

  /** @param {any} agent */
  function offer(agent) {
    if (offered.has(agent) || agent.session.header.origin === 'subagent') return
    const undo = Object.entries(TOOLS).map(([name, { description, parameters }]) =>
      agent.ctx.tools.register({
        name: isTaken(name, agent) ? name.replace('dsh_', 'rebound_') : name,
        description,
        parameters,
        output: {
          schema: { type: 'string' },
          render: (/** @type {unknown} */ _, /** @type {string} */ text) => [{ type: 'text', text }],
        },
        async execute(/** @type {unknown} */ given, /** @type {any} */ run) {
          if (run.agent !== agent) throw new Error('Only a root conversation can use this tool.')
          const { ok, text } = await calls.ask({ name, session: agent.id, arguments: given }, run.signal)
          if (!ok) throw new Error(text)
          return text
        },
      }),
    )
    offered.set(agent, undo)
  }

  /**
   * @param {string} name
   * @param {any} [agent]
   */
  function isTaken(name, agent) {
    const taken = Boolean(ctx.tools.get(name, agent))
    if (taken) boot.conflicts.add(name)
    return taken
  }

  // Register when a turn starts, so that another plugin's tool of the same name comes first and keeps its name.
  ctx.on('agent/status', (/** @type {any} */ { agent, status }) => status === 'running' && offer(agent))
  ctx.on('agent/disposed', (/** @type {any} */ { agent }) => offered.delete(agent))
  ctx.effect(() => ctx.get('appReady').onReady(() => Object.keys(TOOLS).forEach((name) => isTaken(name))))
  ctx.effect(() => () => [...offered.values()].flat().forEach((undo) => undo()))
  for (const agent of ctx.agents.list()) if (agent.status === 'running') offer(agent)
}

/**
 * @param {any} ctx
 * @param {Calls} calls
 */
export function offerCommands(ctx, calls) {
  for (const [name, description] of Object.entries(COMMANDS)) {
    const command = {
      description,
      input: { hint: '[now]' },
      async handler(/** @type {any} */ { agent, rawInput }) {
        const { ok, text } = await calls.ask({ name: `/${name}`, session: agent.id, arguments: rawInput })
        return { kind: ok ? 'success' : 'error', text }
      },
    }
    for (const spelling of [name, `rebound-${name}`]) {
      try {
        ctx.commands.register({ ...command, name: spelling })
        break
      } catch {
        boot.conflicts.add(`/${spelling}`)
      }
    }
  }
}
