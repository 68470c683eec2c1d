"""What a stop took from a session, worked out from the session's own log.

DSH's log is the truth, so asking again after any part of a delivery gives just the rest.
"""

from collections.abc import Sequence

import msgspec

from dsh_rebound.dsh.api.events import (
    Event,
    Heard,
    Inbox,
    JobChange,
    Loaded,
    Message,
    Said,
    Splice,
    SubagentStarted,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from dsh_rebound.dsh.api.session import Session
from dsh_rebound.protocol.views import Work

_LAST_ACT_SECONDS = 1
_STOP_SECONDS = 6
"""DSH gives up on a clean stop after 5 s."""


class SessionSnapshot(msgspec.Struct, omit_defaults=True):
    """A session as we last saw it. It holds what DSH may not have saved."""

    seq: int
    at: float
    turn: int = 0
    running: bool = False
    stopped: bool = False
    asking: bool = False
    goal_armed: bool = False
    queue: list[Message] = []
    removed: set[str] = set()
    """Keys of the messages that the user has taken out of the queue."""
    answer: str = ""
    title: str = ""
    work: list[Work] = []
    stops: list[tuple[int, float]] = []
    """The log's place and the time whenever we began to stop DSH or saw it hang up."""

    @classmethod
    def of(
        cls, session: Session, now: float, stopping_at: float | None = None
    ) -> "SessionSnapshot":
        return cls(
            seq=session.taken_at - 1 if session.taken else session.seq,
            at=now,
            turn=session.turn,
            running=session.running,
            stopped=session.stopped,
            asking=bool(session.questions),
            goal_armed=session.goal_armed,
            queue=session.queue,
            removed=set(session.removed),
            answer=session.answer,
            title=session.title,
            # We ask for terminals only before a stop, so otherwise they may be long closed.
            work=[work for work in session.work() if stopping_at or work.kind != "terminal"],
            stops=[(session.seq, stopping_at)] if stopping_at else [],
        )


class Interruption(msgspec.Struct, frozen=True):
    turn: TurnEnd | None
    """The interrupted turn that needs a "carry on"."""
    lost: list[Message]
    doubtful: list[Message]
    """Either the stop discarded them or the user deleted them, while no keeper watched."""
    was_running: bool
    delivered: frozenset[str]
    """Keys of the messages that have run or are waiting to."""
    ahead: frozenset[str]
    behind: frozenset[str]
    """Keys that stood before, and after, messages that survived in the queue."""


class ReadFurther(Exception):
    """The answer lies before the events that were given."""


def last_ending(events: Sequence[Event]) -> TurnEnd | None:
    """How the last turn ended. None while one runs."""
    last = next((e for e in reversed(events) if isinstance(e, TurnStart | TurnEnd)), None)
    return last if isinstance(last, TurnEnd) else None


def unwatched(events: Sequence[Event], since: float) -> SessionSnapshot | None:
    """What we would have seen of a turn that was cut after `since` while we were not looking."""
    ended = last_ending(events)
    if not ended or ended.ending != "interrupted" or ended.at <= since:
        return None
    start = next((e for e in reversed(events) if isinstance(e, TurnStart)), events[0])
    return SessionSnapshot(start.seq, ended.at, ended.turn, running=True)


def assess(
    events: Sequence[Event], inbox: Inbox, snapshot: SessionSnapshot, *, whole: bool
) -> Interruption:
    """`events` end a session's log and leave `inbox`; `whole` says that they also begin it."""
    in_a_turn = any(isinstance(event, TurnStart | Heard | Said) for event in events)
    if not whole and (events[0].seq > snapshot.seq + 1 or not in_a_turn):
        raise ReadFurther
    known, lost, unsure = _replay(events, inbox, snapshot, whole=whole)
    missing = [*lost, *(message for message in snapshot.queue if message.key not in known)]

    ended = last_ending(events)
    if ended and _was_cut(ended, snapshot):
        # A turn cut before the model heard anything just gets its message again.
        turn = ended if _heard_anything(events) or not missing else None
        was_running = True
    else:
        halted = ended and ended.turn >= snapshot.turn and ended.ending != "completed"
        compacting = any(work.kind == "compaction" for work in snapshot.work)
        turn, was_running = None, compacting or (snapshot.running and not halted)
    delivered = frozenset(known - {message.key for message in lost})
    waiting = {message.key for message in inbox["next-turn"]}
    order = [message.key for message in snapshot.queue]
    split = next((index for index, key in enumerate(order) if key in waiting), None)
    ahead, behind = ([], []) if split is None else (order[:split], order[split:])
    # DSH queues a goal's next round itself once the goal is armed again.
    wanted = [
        message
        for message in missing
        if message.source != "goal" and message.key not in snapshot.removed
    ]
    certain = [message for message in wanted if message.key not in unsure]
    doubtful = [message for message in wanted if message.key in unsure]
    return Interruption(
        turn, certain, doubtful, was_running, delivered, frozenset(ahead), frozenset(behind)
    )


def _was_cut(end: TurnEnd, snapshot: SessionSnapshot) -> bool:
    """False for a turn that we saw the user stop, or that was cut by an earlier stop."""
    open_then = end.turn > snapshot.turn or (end.turn == snapshot.turn and not snapshot.stopped)
    return (
        end.ending == "interrupted" and open_then and (snapshot.running or end.seq > snapshot.seq)
    )


def _heard_anything(events: Sequence[Event]) -> bool:
    last = next((e for e in reversed(events) if isinstance(e, TurnStart | Heard | Said)), None)
    return not isinstance(last, TurnStart)


def _replay(
    events: Sequence[Event], inbox: Inbox, snapshot: SessionSnapshot, *, whole: bool
) -> tuple[set[str], list[Message], set[str]]:
    """The keys that the log knows, the messages that a stop discarded, and the doubtful keys."""
    lanes: dict[str, list[Message | None]] = {}
    for lane, waiting in inbox.items():
        splices = (e for e in events if isinstance(e, Splice) and e.lane == lane)
        growth = sum(len(splice.inserted) - splice.removed for splice in splices)
        lanes[lane] = [None] * (len(waiting) - growth)  # queued before these events
    known = {message.key for waiting in inbox.values() for message in waiting}
    lost: dict[str, Message] = {}
    taken: list[Message | None] = []
    cleared: list[Message | None] = []
    cleared_at, unsure, stops = 0.0, set[str](), snapshot.stops

    def found(messages: list[Message | None]) -> dict[str, Message]:
        if None in messages and not whole:
            raise ReadFurther
        return {message.key: message for message in messages if message}

    for event in events:
        # A stop empties the queue as its last act. If the session lived on, the user emptied it.
        if isinstance(event, Heard | Said | ToolCall | TurnStart) or (
            isinstance(event, Splice) and event.at - cleared_at > _LAST_ACT_SECONDS
        ):
            cleared = []
        match event:
            case Splice():
                queue = lanes[event.lane]
                span = slice(event.start, event.start + event.removed)
                removed, queue[span] = queue[span], event.inserted
                for message in event.inserted:
                    known.add(message.key)
                    lost.pop(message.key, None)
                    unsure.discard(message.key)
                if event.seq > snapshot.seq:
                    known.update(found(removed))
                if not event.discarded:
                    taken += removed
                elif not queue and event.seq > snapshot.seq:
                    cleared, cleared_at = cleared + removed, event.at
                    # The user deletes one at a time, which the log shows just as it does a stop.
                    at_the_stop = any(
                        event.seq > seq and abs(event.at - at) < _STOP_SECONDS for seq, at in stops
                    )
                    theirs = {m.key for m in cleared if m and m.from_person}
                    alone = len(cleared) == 1 and not at_the_stop
                    unsure = unsure | theirs if alone else unsure - theirs
            case Heard():
                known.add(event.message.key)
                taken = [m for m in taken if m and m.key != event.message.key]
            case TurnEnd() if _was_cut(event, snapshot):
                # What was put back and dropped again goes ahead of what is still missing.
                lost, taken, cleared = found(taken + cleared) | lost, [], []
            case TurnEnd() | TurnStart():
                taken = []
            case Loaded():
                lost, cleared = found(cleared) | lost, []
                stops = [stop for stop in stops if stop[0] >= event.seq]  # the others are over
    return known, list((found(cleared) | lost).values()), unsure


class Calls(msgspec.Struct, frozen=True):
    succeeded: list[ToolCall]
    unknown: list[ToolCall]


def last_calls(events: Sequence[Event], ended: Sequence[Work] = ()) -> Calls:
    """The tool calls since the last completed turn, by what is known of their outcome.

    A call that started or addressed work which has been ended is no success, and is left out.
    """
    calls: dict[str, ToolCall] = {}
    outcomes: dict[str, str] = {}
    cut = {work.id for work in ended if work.kind in ("job", "subagent")}
    for event in events:
        match event:
            case TurnEnd(ending="completed"):
                calls.clear()
            case ToolCall() if not any(name in event.arguments for name in cut):
                calls[event.call] = event
            case ToolResult():
                outcomes[event.call] = event.outcome
            case JobChange() if event.job in cut:
                calls.pop(event.call, None)
            case SubagentStarted() if event.subagent in cut:
                calls = {key: call for key, call in calls.items() if key in outcomes}
    return Calls(
        [call for key, call in calls.items() if outcomes.get(key) == "succeeded"],
        [call for key, call in calls.items() if outcomes.get(key, "unknown") == "unknown"],
    )


def still_unfinished(work: Sequence[Work], events: Sequence[Event]) -> list[Work]:
    """Less what the log shows to have finished after we last saw it."""
    finished: set[str | None] = set()
    for event in events:
        match event:
            case JobChange(label=None):
                finished.add(event.job)
            case Splice():
                finished.update(message.finished_subagent for message in event.inserted)
            case ToolCall():  # a subagent can be sent more work
                finished = {name for name in finished if name and name not in event.arguments}
    return [each for each in work if each.id not in finished]


def as_ours(events: Sequence[Event], turn: int, at: float) -> list[Event]:
    """The log, with the Stop that we pressed at that time read as an interruption."""
    return [
        msgspec.structs.replace(event, ending="interrupted", kept_answer=True)
        if isinstance(event, TurnEnd)
        and (event.turn, event.ending) == (turn, "stopped")
        and abs(event.at - at) < _STOP_SECONDS
        else event
        for event in events
    ]


def _last_step(events: Sequence[Event]) -> Event | None:
    steps = (e for e in reversed(events) if isinstance(e, Heard | Said | ToolCall | ToolResult))
    return next(steps, None)


def was_writing(events: Sequence[Event]) -> bool:
    """Whether the log ends in text of the model's."""
    last = _last_step(events)
    return isinstance(last, Said) and bool(last.text.strip())


def was_in_a_call(events: Sequence[Event]) -> bool:
    last = _last_step(events)
    return isinstance(last, ToolCall) or (
        isinstance(last, ToolResult) and last.outcome == "unknown"
    )
