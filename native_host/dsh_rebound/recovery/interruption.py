"""What a stop took from a session, worked out from the session's own log.

DSH's log is the truth, so asking again after any part of a delivery gives just the rest.
"""

from collections.abc import Sequence

import msgspec

from dsh_rebound.dsh.api.events import (
    Event,
    Heard,
    Inbox,
    Loaded,
    Message,
    Said,
    Splice,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from dsh_rebound.dsh.api.mirror import Session

_LAST_ACT_SECONDS = 1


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

    @classmethod
    def of(cls, session: Session, now: float) -> "SessionSnapshot":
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
        )


class Interruption(msgspec.Struct, frozen=True):
    turn: TurnEnd | None
    """The interrupted turn that needs a "carry on"."""
    lost: list[Message]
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
    events: Sequence[Event], inbox: Inbox, seen: SessionSnapshot, *, whole: bool
) -> Interruption:
    """`events` end a session's log and leave `inbox`; `whole` says that they also begin it."""
    in_a_turn = any(isinstance(event, TurnStart | Heard | Said) for event in events)
    if not whole and (events[0].seq > seen.seq + 1 or not in_a_turn):
        raise ReadFurther
    known, lost = _replay(events, inbox, seen, whole=whole)
    missing = [*lost, *(message for message in seen.queue if message.key not in known)]

    ended = last_ending(events)
    if ended and _was_cut(ended, seen):
        # A turn cut before the model heard anything just gets its message again.
        turn = ended if _heard_anything(events) or not missing else None
        was_running = True
    else:
        halted = ended and ended.turn >= seen.turn and ended.ending != "completed"
        turn, was_running = None, seen.running and not halted
    delivered = frozenset(known - {message.key for message in lost})
    waiting = {message.key for message in inbox["next-turn"]}
    order = [message.key for message in seen.queue]
    split = next((index for index, key in enumerate(order) if key in waiting), None)
    ahead, behind = ([], []) if split is None else (order[:split], order[split:])
    # DSH queues a goal's next round itself once the goal is armed again.
    wanted = [
        message
        for message in missing
        if message.source != "goal" and message.key not in seen.removed
    ]
    return Interruption(turn, wanted, was_running, delivered, frozenset(ahead), frozenset(behind))


def _was_cut(end: TurnEnd, seen: SessionSnapshot) -> bool:
    """False for a turn that we saw the user stop, or that was cut by an earlier stop."""
    open_then = end.turn > seen.turn or (end.turn == seen.turn and not seen.stopped)
    return end.ending == "interrupted" and open_then and (seen.running or end.seq > seen.seq)


def _heard_anything(events: Sequence[Event]) -> bool:
    last = next((e for e in reversed(events) if isinstance(e, TurnStart | Heard | Said)), None)
    return not isinstance(last, TurnStart)


def _replay(
    events: Sequence[Event], inbox: Inbox, seen: SessionSnapshot, *, whole: bool
) -> tuple[set[str], list[Message]]:
    """The keys that the log knows, and the messages that a stop discarded, in queue order."""
    lanes: dict[str, list[Message | None]] = {}
    for lane, waiting in inbox.items():
        splices = (e for e in events if isinstance(e, Splice) and e.lane == lane)
        growth = sum(len(splice.inserted) - splice.removed for splice in splices)
        lanes[lane] = [None] * (len(waiting) - growth)  # queued before these events
    known = {message.key for waiting in inbox.values() for message in waiting}
    lost: dict[str, Message] = {}
    taken: list[Message | None] = []
    cleared: list[Message | None] = []
    cleared_at = 0.0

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
                if event.seq > seen.seq:
                    known.update(found(removed))
                if not event.discarded:
                    taken += removed
                elif not queue and event.seq > seen.seq:
                    cleared, cleared_at = cleared + removed, event.at
            case Heard():
                known.add(event.message.key)
                taken = [m for m in taken if m and m.key != event.message.key]
            case TurnEnd() if _was_cut(event, seen):
                # What was put back and dropped again goes ahead of what is still missing.
                lost, taken, cleared = found(taken + cleared) | lost, [], []
            case TurnEnd() | TurnStart():
                taken = []
            case Loaded():
                lost, cleared = found(cleared) | lost, []
    return known, list((found(cleared) | lost).values())


class Calls(msgspec.Struct, frozen=True):
    succeeded: list[ToolCall]
    unknown: list[ToolCall]


def last_calls(events: Sequence[Event]) -> Calls:
    """The tool calls since the last completed turn, by what is known of their outcome."""
    calls: dict[str, ToolCall] = {}
    outcomes: dict[str, str] = {}
    for event in events:
        match event:
            case TurnEnd(ending="completed"):
                calls.clear()
            case ToolCall():
                calls[event.call] = event
            case ToolResult():
                outcomes[event.call] = event.outcome
    return Calls(
        [call for key, call in calls.items() if outcomes.get(key) == "succeeded"],
        [call for key, call in calls.items() if outcomes.get(key, "unknown") == "unknown"],
    )
