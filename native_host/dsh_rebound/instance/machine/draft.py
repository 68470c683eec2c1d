"""The result of one transition, while the rules are still adding to it."""

from typing import Any

from msgspec.structs import replace

from dsh_rebound.base.settings import Settings
from dsh_rebound.instance.machine.actions import Action, AddToHistory
from dsh_rebound.instance.machine.state import Job, State
from dsh_rebound.protocol.views import Outcome


class Draft:
    def __init__(self, state: State, now: float, settings: Settings) -> None:
        self.state, self.now, self.settings = state, now, settings
        self.actions: list[Action] = []

    @property
    def job(self) -> Job:
        assert self.state.job
        return self.state.job

    def set(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def set_job(self, **changes: Any) -> None:
        self.set(job=replace(self.job, **changes))

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def report(self, outcome: Outcome) -> None:
        self.set(last=outcome)
        self.do(AddToHistory(outcome))
