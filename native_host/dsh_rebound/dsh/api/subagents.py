"""Which subagents are at work, and for which root session."""

import msgspec

from dsh_rebound.dsh.api.updates import Subagent


class _Known(msgspec.Struct):
    parent: str
    label: str
    running: bool
    questions: set[str] = set()


class Subagents:
    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}

    def __contains__(self, session: str) -> bool:
        return session in self._known

    def note(self, seen: Subagent) -> None:
        known = self._known.setdefault(seen.session, _Known(seen.parent, "", False))
        known.label = seen.label or known.label
        known.running = known.running if seen.running is None else seen.running

    def set_running(self, subagent: str, running: bool) -> None:
        self._known[subagent].running = running

    def ask(self, subagent: str, question: str) -> None:
        self._known[subagent].questions.add(question)

    def close_question(self, question: str) -> list[str]:
        """Gives the subagents that had asked it."""
        asking = [name for name, known in self._known.items() if question in known.questions]
        for name in asking:
            self._known[name].questions.remove(question)
        return asking

    def root_of(self, session: str) -> str:
        for _ in self._known:  # bounded, whatever DSH has told us
            if session not in self._known:
                break
            session = self._known[session].parent
        return session

    def working_for(self, root: str) -> dict[str, str]:
        """Their labels by their IDs, at any depth."""
        running = ((name, known) for name, known in self._known.items() if known.running)
        return {name: known.label for name, known in running if self.root_of(name) == root}

    def all_ask(self, subagents: dict[str, str]) -> bool:
        """Whether each of them waits for a person."""
        return all(self._known[name].questions for name in subagents)

    def forget(self, root: str) -> None:
        self._known = {n: k for n, k in self._known.items() if self.root_of(n) != root}
