"""The notice that tells an agent to carry on, and what has ended."""

from dsh_rebound.dsh.api.adapter import Tail
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.events import OUR_PREFIX, TurnEnd
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.protocol.views import Work
from dsh_rebound.recovery import interruption, words
from dsh_rebound.recovery.interruption import Interruption


class Notices:
    """For one pending resume. Only through the bridge may a notice quote the model."""

    def __init__(
        self,
        context: Context,
        resume: PendingResume,
        tail: Tail,
        found: Interruption,
        *,
        bridge: bool,
    ) -> None:
        self._said, self._texts = context.words, context.settings().texts
        self._resume, self._events, self._found, self._bridge = resume, tail.events, found, bridge
        self._sent = found.delivered | {message.key for message in found.lost}
        self.ended: list[Work] = interruption.still_unfinished(resume.ended, tail.events)

    def waking(self) -> Notice | None:
        """None if the conversation has nothing to carry on with, or has been told before."""
        resume, snapshot = self._resume, self._resume.snapshot
        last = interruption.last_ending(self._events)
        if resume.cause == "restart":
            turn = self._found.turn
        else:
            turn = last if last and last.turn == snapshot.turn else None
        stopped = snapshot.stopped or (
            last and last.ending == "stopped" and last.turn >= snapshot.turn
        )
        prompt_key = OUR_PREFIX + resume.prompt_id
        prompt = "" if stopped or prompt_key in self._sent else resume.prompt
        # DSH would have woken it when that work was done.
        awaited = any(work.kind in ("job", "subagent") for work in self.ended)
        idle = last and last.ending == "completed" and not stopped
        if prompt:
            key = prompt_key
        elif turn:
            key = f"{OUR_PREFIX}{turn.turn}"
        elif awaited and idle:
            key = self._ended_key()
        else:
            return None
        if key in self._found.delivered or (not turn and key in self._sent):
            return None
        paragraphs = self._about_turn(turn) if turn else []
        if not turn and not (prompt and self._bridge):
            paragraphs.append(self._said.restarted)
        paragraphs += words.ended_work(self._said, self.ended, quote=self._bridge)
        if self._bridge and prompt:
            paragraphs.append(f"{self._said.your_prompt}\n{prompt}")
        return Notice(key, self._said.summaries[resume.cause], "\n\n".join(paragraphs))

    def quiet(self) -> Notice | None:
        """For a conversation that is not woken. It reads this at its next turn."""
        if not self.ended or not self._bridge:
            return None
        resume = self._resume
        key = f"{OUR_PREFIX}told-{self.ended[-1].id}-{resume.snapshot.seq}"
        # A notice that woke it has said the same.
        told_in = {key, self._ended_key(), OUR_PREFIX + resume.prompt_id}
        if resume.snapshot.running:
            told_in.add(f"{OUR_PREFIX}{resume.snapshot.turn}")
        if not told_in.isdisjoint(self._sent):
            return None
        paragraphs = [self._said.restarted, *words.ended_work(self._said, self.ended, quote=True)]
        return Notice(key, self._said.summaries["restart"], "\n\n".join(paragraphs))

    def _ended_key(self) -> str:
        return f"{OUR_PREFIX}ended-{self.ended[-1].id}-{self._resume.snapshot.turn}"

    def _about_turn(self, turn: TurnEnd) -> list[str]:
        said, resume, snapshot = self._said, self._resume, self._resume.snapshot
        opening = None if resume.restarted else said.restart_abandoned
        fixed = [words.fixed_text(said, self._texts, resume.cause, opening, asking=snapshot.asking)]
        gone = resume.cause == "restart" and not turn.kept_answer
        if gone and not interruption.was_in_a_call(self._events):
            fixed.append(said.write_again)
        elif turn.kept_answer and interruption.was_writing(self._events):
            fixed.append(said.write_on)
        if not self._bridge:
            return [" ".join(fixed)]
        calls = interruption.last_calls(self._events, self.ended)
        answer = snapshot.answer if turn.turn == snapshot.turn and not turn.kept_answer else ""
        return [" ".join(fixed), *words.details(said, calls, answer)]
