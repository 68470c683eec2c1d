"""Telling a model that goes round in circles from one that works or waits.

A step is one message of the model with its tool calls. Its actions are those calls with their
results, or its words if it made no call. A loop is a run of steps that holds nothing but actions
that come again and again. In doubt it is no loop: a false alarm destroys work.
"""

import re
from collections import Counter
from typing import Literal

import msgspec

from dsh_rebound.dsh.api.events import Event, Heard, Said, ToolCall, ToolResult, TurnStart

Loop = Literal["message", "tool", "stream"]
_Step = set[int]
"""The hashes of a step's actions. Equal calls in one message are one action."""

# 20,000 characters are allowed, and the text before them may happen to fit the pattern.
_SHORTEST_STREAM = 20_100
_LONGEST_PASSAGE = 4000
_STREAM_REPEATS = 8
_LONGEST_CYCLE = 10
_LONGEST_REMARK = 1000
_WAITING_SECONDS = 5
_SLEEP = re.compile(r"sleep(?: +-\w+)?[ (]+[\d.$]", re.IGNORECASE)
_NUMBER = re.compile(r"\d+|(?<=第)[一二三四五六七八九十百]+")


def repeats_itself(text: str) -> bool:
    """Whether the text ends in one passage over and over, for longer than anyone asks for."""
    if len(text) < _SHORTEST_STREAM:
        return False
    end = text[-_SHORTEST_STREAM:]
    period = end.find(end[:-_LONGEST_PASSAGE], 1)
    span = max(_SHORTEST_STREAM, period * _STREAM_REPEATS)
    if period < 0 or span > len(text):
        return False
    return text[-span:-period] == text[period - span :]


def _waits(call: ToolCall, result: ToolResult) -> bool:
    return (
        result.at - call.at >= _WAITING_SECONDS
        or call.name == "list_agents"
        or bool(_SLEEP.search(call.arguments))
    )


def _progress_in(words: str) -> str:
    """What sets equal calls apart: a count such as "run 3 of 10", or a long text of their own."""
    return words if len(words) > _LONGEST_REMARK else " ".join(_NUMBER.findall(words))


def _ends_in_loop(steps: list[_Step], repeats: int) -> bool:
    """Whether, from some step on, every action comes in at least `repeats` steps."""
    counts: Counter[int] = Counter()
    frequent = 0
    for step in reversed(steps):
        for action in step:
            counts[action] += 1
            frequent += counts[action] == repeats
        if frequent == len(counts):
            return True
    return False


class Loops(msgspec.Struct):
    """One session's repetitions."""

    checked: int = 0
    """How much of the stream has been looked at."""
    _steps: list[_Step] = []
    _before_turn: list[_Step] = []
    """The steps up to this turn, which count only if it proves to be a goal's next round."""
    _words: str = ""
    _step: _Step = set()
    """The calls that have returned since the model's last message."""
    _calls: dict[str, ToolCall] = {}

    def feed(self, event: Event, repeats: int, *, job_running: bool) -> Loop | None:
        match event:
            case TurnStart():
                steps = self._steps
                self.reset()
                self._before_turn = steps
            case Heard() if event.message.from_person:
                self.reset()
            case Heard() if event.message.source == "goal" and self._before_turn:
                # Only now is it certain that no call followed the last round's words.
                self._steps, self._before_turn = self._before_turn, []
                if _ends_in_loop(self._steps, repeats):
                    return "message"
            case Said() if job_running:
                self.reset()
            case Said():
                self._words, self._step = event.text.strip(), set()
                self._before_turn = []
                self._steps.append({hash(self._words)})
                del self._steps[: -repeats * _LONGEST_CYCLE]
            case ToolCall():
                self._calls[event.call] = event
            case ToolResult() if call := self._calls.pop(event.call, None):
                if job_running or _waits(call, event):
                    self.reset()
                elif self._steps:
                    progress = _progress_in(self._words)
                    self._step.add(hash((call.name, call.arguments, event.digest, progress)))
                    self._steps[-1] = self._step
                    if not self._calls and _ends_in_loop(self._steps, repeats):
                        return "tool"
        return None

    def reset(self) -> None:
        self._steps, self._before_turn = [], []
        self._calls.clear()
