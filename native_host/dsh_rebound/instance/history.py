"""An instance's past restarts and recovery decisions."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact_fields
from dsh_rebound.instance.journal import set_aside
from dsh_rebound.protocol.views import Decision, HistoryPage, Outcome

T = TypeVar("T", bound=msgspec.Struct)

VERSION = 2
KEPT = 200
_PAGE_BYTES = 500_000


class _Stored(msgspec.Struct, kw_only=True):
    version: int = VERSION
    entries: list[Outcome] = []
    decisions: list[Decision] = []


class History:
    def __init__(self, folder: Path, secrets: Callable[[], Sequence[str]] = tuple) -> None:
        self._secrets = secrets
        self._path = folder / "history.json"
        self._damage: ReboundError | None = None
        self._stored = _Stored()
        self._unsaved = False
        try:
            self._stored = files.load(self._path, _Stored, VERSION) or self._stored
            self._stored.version = VERSION  # version 1 only lacks fields and codes
        except ReboundError as error:
            self._damage = set_aside(self._path, error)

    @property
    def last(self) -> Outcome | None:
        return next(iter(self._stored.entries), None)

    @property
    def last_decision(self) -> Decision | None:
        return next(iter(self._stored.decisions), None)

    def last_decision_about(self, session: str) -> Decision | None:
        return next((each for each in self._stored.decisions if each.session == session), None)

    def find(self, job: str) -> Outcome | None:
        return next((entry for entry in self._stored.entries if entry.id == job), None)

    def _redacted(self, record: T) -> T:
        return msgspec.convert(redact_fields(record, self._secrets()), type(record))

    def add(self, outcome: Outcome) -> None:
        outcome = self._redacted(outcome)
        others = [entry for entry in self._stored.entries if entry.id != outcome.id]
        self._stored.entries = [outcome, *others][:KEPT]
        self._unsaved = True
        self.save()

    def decide(self, decision: Decision) -> None:
        self._stored.decisions = [self._redacted(decision), *self._stored.decisions][:KEPT]
        self._unsaved = True

    def take_over(self, other: "History") -> None:
        """Add the past of another record of the same DSH."""
        mine, theirs = self._stored, other._stored
        entries = {entry.id: entry for entry in (*theirs.entries, *mine.entries)}.values()
        decisions = [*mine.decisions, *(d for d in theirs.decisions if d not in mine.decisions)]
        mine.entries = sorted(entries, key=lambda entry: -entry.began)[:KEPT]
        mine.decisions = sorted(decisions, key=lambda decision: -decision.at)[:KEPT]
        self._unsaved = True

    def save(self) -> None:
        newer_format = self._damage and self._damage.code == "version_mismatch"
        if self._unsaved and not newer_format:
            try:
                files.save(self._path, self._stored, durable=False)
                self._unsaved = False
            except ReboundError as error:
                logging.warning("%s", error.message)

    def page(self, skip: int) -> HistoryPage:
        if damage := self._damage:
            self._damage = None if damage.code == "damaged_state" else damage
            raise damage
        entries, size = [], 0
        for entry in self._stored.entries[skip:]:
            if size > _PAGE_BYTES:
                break
            entries.append(entry)
            size += len(msgspec.json.encode(entry))
        more = skip + len(entries) < len(self._stored.entries)
        return HistoryPage(entries, more, [] if skip else self._stored.decisions)
