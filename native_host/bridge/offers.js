// The tools for agents and the slash commands for people.
import { boot } from './boot.js'

/** @typedef {import('./calls.js').Calls} Calls */

const reason = { type: 'string', description: 'Why, in a sentence. The person who approves reads it.' }
const force = { type: 'boolean', description: 'Go ahead although other conversations are busy.' }

const TOOLS = {
  dsh_restart: {
    description:
      'Restart DSH, the program that you run in, for example to load a changed plugin or setting. Returns at once; ' +
      'the restart follows the end of your turn and may need a person to approve it. End your turn after this call.',
    properties: {
      reason,
      continue_prompt: {
        type: 'string',
        description: 'A note that wakes you after the restart. Without it you stay stopped.',
      },
      wait_ms: {
        type: 'integer',
        description: 'The longest wait for running turns before they are interrupted.',
      },
      force,
    },
  },
  dsh_shutdown: {
    description: 'Stop DSH when your turn ends. A person may have to approve, and must start it again.',
    properties: { reason, force },
  },
  dsh_restart_cancel: { description: 'Withdraw your request to restart or stop DSH.', properties: {} },
  dsh_restart_status: {
    description: "Show DSH's state, any waiting request, the last restart, and faults found in plugins.",
    properties: {},
  },
  dsh_plugin_check: {
    description:
      'Boot a confined scratch copy of DSH and report which plugins fail and where. Use it before a restart.',
    properties: {
      plugin: { type: 'string', description: 'The ID, package name or path of one plugin. Default: all.' },
      source: { type: 'string', description: 'The source text of a plugin that is not installed.' },
      rounds: { type: 'integer', description: 'How often to load and dispose, 1 to 4.' },
      smoke_ms: { type: 'integer', description: 'How long to let the plugins run in each round.' },
    },
  },
}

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
    const undo = Object.entries(TOOLS).map(([name, { description, properties }]) =>
      agent.ctx.tools.register({
        name: isTaken(name, agent) ? name.replace('dsh_', 'rebound_') : name,
        description,
        parameters: { type: 'object', properties, additionalProperties: false },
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

  // As late as can be, so that another plugin's tool of the same name is in place and keeps it.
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
