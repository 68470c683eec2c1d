"""One loaded root session, as its updates have left it."""

import msgspec

from dsh_rebound.dsh.api import events, updates
from dsh_rebound.dsh.api.events import (
    Event,
    Inbox,
    JobChange,
    Message,
    Said,
    Splice,
    Titled,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from dsh_rebound.protocol.views import Work, WorkKind

_LONGEST_LABEL = 200
KEPT_CHARACTERS = 32_000


class Session(msgspec.Struct):
    id: str
    title: str = ""
    seq: int = -1
    turn: int = 0
    running: bool = False
    stopped: bool = False
    """The user ended the last turn."""
    has_goal: bool = False
    goal_armed: bool = False
    goal_drove_turn: bool = False
    """An error disarms the goal before the turn ends."""
    inbox: Inbox = msgspec.field(default_factory=lambda: {"next-step": [], "next-turn": []})
    taken: list[Message] = []
    """Out of the queue, but perhaps not yet on DSH's disk."""
    taken_at: int = -1
    removed: set[str] = set()
    """Keys of the messages that the user took out of the queue."""
    asked: bool = False
    """The model has been asked since DSH loaded the session."""
    answer: str = ""
    """The end of the answer being written."""
    thinking: str = ""
    written: int = 0
    active_at: float = 0
    calls: set[str] = set()
    jobs: dict[str, str] = {}
    job_calls: dict[str, str] = {}
    questions: set[str] = set()
    compacting: bool = False
    """Also until DSH has begun the turn for a message that was sent meanwhile."""
    compacted: bool = False
    sent_meanwhile: int = 0
    terminals: dict[str, str] = {}
    """As they were when we last asked."""
    subagents: dict[str, str] = {}
    """The labels of those that are at work."""
    subagents_ask: bool = False
    """Each of them waits for a person."""
    subagent_ended_at: float = 0
    """DSH wakes the session a moment later."""

    @property
    def busy(self) -> bool:
        return self.running or self.compacting or bool(self.subagents)

    def work(self) -> list[Work]:
        """A job that a tool call still waits for is part of the turn, and not listed."""
        jobs = {
            job: label
            for job, label in self.jobs.items()
            if self.job_calls.get(job) not in self.calls
        }
        compactions = {"compaction": "/compact"} if self.compacting and not self.running else {}
        kinds: dict[WorkKind, dict[str, str]] = {
            "job": jobs,
            "terminal": self.terminals,
            "subagent": self.subagents,
            "compaction": compactions,
        }
        return [
            Work(kind, name, label[:_LONGEST_LABEL] or name, self.id)
            for kind, labels in kinds.items()
            for name, label in labels.items()
        ]

    def apply(self, event: Event) -> None:
        self.seq = event.seq
        match event:
            case Titled():
                self.title = event.title
            case TurnStart():
                self.turn, self.running, self.stopped = event.turn, True, False
                self.goal_drove_turn, self.subagent_ended_at = self.goal_armed, 0
            case TurnEnd():
                self.turn, self.running, self.stopped = event.turn, False, event.ending == "stopped"
                self.calls.clear()
                self.compacting = False
                self._settle()
            case Said():
                self._settle()
            case ToolCall():
                self.calls.add(event.call)
            case ToolResult():
                self.calls.discard(event.call)
            case JobChange(label=str(label)):
                self.jobs[event.job], self.job_calls[event.job] = label, event.call
            case JobChange():
                self.jobs.pop(event.job, None)
                self.job_calls.pop(event.job, None)
            case events.Compaction(running=True):
                self.compacting, self.compacted, self.sent_meanwhile = True, False, 0
            case events.Compaction():
                self.compacted = True
            case Splice() if self.compacting:
                self.sent_meanwhile += len(event.inserted) - event.removed
            case events.Loaded():
                self.jobs, self.job_calls, self.compacting = {}, {}, False
        if self.compacted and (self.running or self.sent_meanwhile <= 0):
            self.compacting = self.compacted = False

    def restore(self, snapshot: updates.Snapshot) -> None:
        # The recent events of a long turn hold neither its start nor an end.
        self.turn, self.running = snapshot.turn, snapshot.truncated
        for event in snapshot.recent:
            self.apply(event)
        self.seq, self.title = snapshot.seq, snapshot.title
        self.inbox, self.has_goal = snapshot.inbox, snapshot.has_goal
        self.asked, self.answer = snapshot.answer is not None, ""
        if snapshot.answer:
            self.write(snapshot.answer, thinking=False)

    def splice(self, event: Splice) -> None:
        lane, span = self.inbox[event.lane], slice(event.start, event.start + event.removed)
        if event.removed and not event.discarded:
            self.taken_at = self.taken_at if self.taken else event.seq
            self.taken += lane[span]
        if event.discarded:
            self.removed.update(message.key for message in lane[span])
        self.removed.difference_update(message.key for message in event.inserted)
        lane[span] = event.inserted

    def arm_goal(self, armed: bool) -> None:
        self.goal_armed = armed
        self.goal_drove_turn |= armed

    @property
    def queue(self) -> list[Message]:
        return [*self.taken, *self.inbox["next-step"], *self.inbox["next-turn"]]

    def write(self, text: str, *, thinking: bool) -> None:
        self.taken = []  # DSH saves a turn's messages before it asks the model
        self.written += len(text)
        if thinking:
            self.thinking = (self.thinking + text)[-KEPT_CHARACTERS:]
        else:
            self.answer = (self.answer + text)[-KEPT_CHARACTERS:]

    def _settle(self) -> None:
        self.taken, self.answer, self.thinking = [], "", ""
