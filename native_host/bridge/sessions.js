// Putting messages into a session without passing them off as the user's.

/** @typedef {{id: string, summary: string, text: string}} Notice */
/** @typedef {{lane: string, raw: any}} Queued */

/**
 * A DSH behind a tunnel can have a keeper at each end, and both send the same messages.
 * @type {WeakMap<object, Set<string>>}
 */
const deliveredTo = new WeakMap()

/** @param {Notice} notice */
function messageOf({ id, summary, text }) {
  return {
    id,
    role: 'user',
    content: [{ type: 'text', text }],
    source: { kind: 'rebound', form: 'notice', summary },
  }
}

/**
 * DSH saves a session up to 200 ms late. A kill in that time would lose a message or a Stop.
 * @param {any} ctx
 */
export function flushSessionsAtOnce(ctx) {
  ctx.on('session/event', (/** @type {any} */ session, /** @type {any} */ { type, data }) => {
    if (type !== 'turn/end' && !(type === 'agent/inbox/spliced' && (data.inserted.length || data.outcome)))
      return
    // Flush after the event has reached DSH's own writer.
    Promise.resolve()
      .then(() => ctx.sessions.flush(session))
      .catch(() => {})
  })
}

/**
 * @param {any} ctx
 * @param {{session: string, notice: Notice | null, front?: Queued[], back?: Queued[], wake: boolean}} body
 */
export async function deliver(ctx, { session, notice, front = [], back = [], wake }) {
  const { agent, error } = await ctx.get('sessionController').resolveAgent(session)
  if (error) throw error
  const { inbox } = agent
  const waiting = new Set([...inbox.nextStep, ...inbox.nextTurn].map((message) => message.id))
  const delivered = deliveredTo.get(inbox) ?? new Set()
  deliveredTo.set(inbox, delivered)
  const isNew = (/** @type {Queued} */ { raw }) => !delivered.has(raw.id)
  // A notice that wakes nobody is read along with whatever begins the next turn.
  const first = [
    ...(notice ? [{ lane: wake ? 'next-turn' : 'next-step', raw: messageOf(notice) }] : []),
    ...front,
  ].filter(isNew)
  const behind = back.filter(isNew)
  for (const { lane, raw } of first.reverse()) if (!waiting.has(raw.id)) inbox.prepend(lane, raw)
  for (const { lane, raw } of behind) if (!waiting.has(raw.id)) inbox.append(lane, raw)
  for (const { raw } of [...first, ...behind]) delivered.add(raw.id)
  if (wake && first.length + behind.length && agent.status === 'idle') {
    // Only a new message wakes an agent, so take the last one off the queue and send it again.
    const last = inbox.nextTurn.at(-1) ?? inbox.nextStep.at(-1)
    if (last && inbox.remove(last.id)) agent.followup(last)
  }
  await ctx.get('sessions').flush(agent.session)
}

/**
 * End a turn and keep its queue. The user's Stop wins, at whichever moment of this it comes.
 * @param {any} ctx
 * @param {{session: string, turn: number}} which
 * @param {string} reason
 * @returns {Promise<'ended' | 'stopped' | 'over'>} "over" if it had ended by itself.
 */
async function cancelTurn(ctx, { session, turn }, reason) {
  const agent = ctx.get('agents').get(session)
  const boundary = () =>
    agent.session
      .snapshotEvents()
      .findLast((/** @type {any} */ event) => /^turn\/(start|end)$/.test(event.type))
  if (!agent || boundary().type !== 'turn/start' || boundary().data.turn !== turn) return 'over'

  // A Stop during our own cancellation leaves no trace in the log, so listen for it.
  let stopped = false
  const { cancel } = agent
  cancel.call(agent, { kind: 'hook', reason }, { keepInbox: true })
  agent.cancel = (/** @type {any[]} */ ...given) => {
    stopped ||= given[0]?.kind === 'user'
    return cancel.apply(agent, given)
  }
  try {
    await agent.whenIdle()
    await ctx.get('sessions').flush(agent.session)
  } finally {
    delete agent.cancel
  }
  return stopped ? 'stopped' : boundary().data.reason?.reason?.kind === 'hook' ? 'ended' : 'over'
}

/**
 * End a turn for a restart. DSH then keeps the answer so far in the chat.
 * @param {any} ctx
 * @param {{session: string, turn: number}} body
 */
export const endTurn = (ctx, body) => cancelTurn(ctx, body, 'dsh-rebound: restart')

/**
 * End a turn that loops, and begin the next with a notice.
 * @param {any} ctx
 * @param {{session: string, turn: number, notice: Notice | null}} body
 */
export async function interrupt(ctx, body) {
  if ((await cancelTurn(ctx, body, 'dsh-rebound: loop')) !== 'ended') return false
  if (body.notice) await deliver(ctx, { session: body.session, notice: body.notice, wake: true })
  return true
}
