"""Telling a model that goes round in circles from one that works or waits."""

from typing import Literal

import msgspec

from dsh_rebound.dsh.api.events import Event, Heard, Said, ToolCall, ToolResult

Loop = Literal["message", "tool", "stream"]

_PROBE = 64
_SHORTEST_LOOP = 2000
_STREAM_REPEATS = 8
_WAITING_SECONDS = 5


def repeats_itself(text: str) -> bool:
    """Whether the text ends in one passage over and over."""
    earlier = text.rfind(text[-_PROBE:], 0, len(text) - 1)
    period = len(text) - _PROBE - earlier
    span = max(_SHORTEST_LOOP, period * _STREAM_REPEATS)
    if earlier < 0 or span > len(text):
        return False
    return text[-span:-period] == text[period - span :]


class _Run(msgspec.Struct):
    value: object = None
    length: int = 0

    def add(self, value: object) -> int:
        self.length = self.length + 1 if value == self.value else 1
        self.value = value
        return self.length


class Loops(msgspec.Struct):
    """One session's repetitions."""

    checked: int = 0
    """How much of the stream has been looked at."""
    _messages: _Run = msgspec.field(default_factory=_Run)
    _tools: _Run = msgspec.field(default_factory=_Run)
    _calls: dict[str, ToolCall] = {}
    _results: set[str] = set()

    def feed(self, event: Event, repeats: int, *, job_running: bool) -> Loop | None:
        match event:
            case Heard() if event.message.from_person:
                self.reset()
            case Said():
                length = self._messages.add(event.text.strip())
                if length == 1:
                    self._results.clear()
                # The same remark before each of several different results may well be progress.
                needed = repeats * 2 if len(self._results) > 1 else repeats
                if event.text.strip() and length >= needed:
                    return "message"
            case ToolCall():
                self._calls[event.call] = event
            case ToolResult() if call := self._calls.pop(event.call, None):
                if job_running or event.at - call.at >= _WAITING_SECONDS:
                    self._messages, self._tools = _Run(), _Run()  # polling
                    return None
                self._results.add(event.digest)
                if self._tools.add((call.name, call.arguments, event.digest)) >= repeats:
                    return "tool"
        return None

    def reset(self) -> None:
        self._messages, self._tools = _Run(), _Run()
        self._calls.clear()
