"""The promises, judged by what happened to DSH and its conversations."""

import logging
import re
import time
from collections import defaultdict

from dsh_rebound.dsh.api import events
from dsh_rebound.dsh.api.events import OUR_PREFIX
from dsh_rebound.instance.machine import actions

NOTICED_WITHIN = 0.5


class Promises:
    def __init__(self, world):
        self.world, self.broken = world, []
        self.targets = {}
        """For each job, the DSH that was there when it was accepted."""
        self.outcomes, self.cancelled = {}, set()
        """How each job ended, and the turns that we have cancelled as the user would."""
        self.refused = []
        """The requests of the agent that were denied or that expired."""
        self.loses_answers = False
        self.stop_began_at = self.upset_at = self.ended_by_person_at = 0
        self.order, self.deleted, self.seen = defaultdict(list), set(), set()
        """Messages: all by session, those that the user took back, and those that a keeper saved."""

    def expect(self, kept, promise):
        """Not an assertion, since the keeper would catch that as a fault of its own."""
        if not kept:
            self.broken.append(f"At {self.world.loop.time():.3f}: {promise}")

    def check(self):
        self.expect(len(self.world.computer.processes) <= 1, "Two DSH ran on one home.")
        faults = [record for _, record in self.world.log.records if record.levelno >= logging.ERROR]
        self.expect(not faults, "The keeper had a fault.")
        for name, session in self.world.home.sessions.items():
            keys = [each.key for each in session.messages]
            self.expect(len(set(keys)) == len(keys), f"A message was doubled: {keys}")
            self.expect(self.deleted.isdisjoint(keys), f"A deleted message came back: {keys}")
            self._note_what_is_saved(name, keys)
            self._check_notices(session)
        assert not self.broken, "\n".join(self.broken)

    def _note_what_is_saved(self, name, keys):
        """A message that only DSH has, while no keeper runs, is DSH's to lose."""
        saving = any(instance._save_soon for instance in self.world.instances)
        if self.world.follows(name) and not saving:
            session = self.world.home.sessions[name]
            self.seen.update([*keys, *session.jobs, *session.subagents])

    def _check_notices(self, session):
        """Only a turn that was cut or failed is told to carry on."""
        ends = {f"{OUR_PREFIX}{end.turn}": end for end in session.of_kind(events.TurnEnd)}
        for each in (*session.heard, *session.queue):
            if each.key.removeprefix(OUR_PREFIX).isdigit():
                end = ends.get(each.key)
                cut = end and (self._was_cut(session, end) or end.ending in ("error", "limit"))
                self.expect(cut and end.error_kind != "permanent", f"{end} was continued.")
        for name in self._work_told_of(session):
            self.expect(name in session.cut_work, f"{name} was said to be ended, and was not.")

    def _was_cut(self, session, end):
        return end.ending == "interrupted" or (session.id, end.turn) in self.cancelled

    @staticmethod
    def _work_told_of(session):
        notices = [m.text for m in session.messages if m.key.startswith(OUR_PREFIX)]
        return set(
            re.findall(r"(?m)^- (?:background job|subagent) (\w+-\w+\.)(?::|$)", "\n".join(notices))
        )

    def check_at_rest(self):
        """After DSH and a keeper have been left in peace, but before a person resumes anything."""
        world = self.world
        self.expect(all(task.done() for task in world.requests), "A request was never answered.")
        self.expect(not any(i.state.job for i in world.instances), "A job never ended.")
        held = [session for i in world.instances for session in i.conversations.held()]
        for name, session in world.home.sessions.items():
            ends = session.of_kind(events.TurnEnd)
            cut = not session.running and ends and self._was_cut(session, ends[-1])
            watched = session.heard and session.heard[-1].key in self.seen
            self.expect(not (cut and watched) or name in held, f"{name}: not resumed, not held.")
        self.check()

    def check_at_end(self):
        """After a person has resumed all that was held."""
        for name, session in self.world.home.sessions.items():
            keys = [each.key for each in session.messages]
            lost = [k for k in self.order[name] if k in self.seen - self.deleted and k not in keys]
            self.expect(not lost, f"Lost: {lost}")
            untold = self.seen.intersection(session.cut_work) - self._work_told_of(session)
            # Without the bridge, nothing can be said to a conversation that is not to be woken.
            self.expect(not (untold and self.world.home.bridge), f"Nobody was told of {untold}.")
        asker = self.world.home.session("a")
        said = [each.key for each in asker.messages]
        for request in self.refused if self.world.home.bridge and asker.log else ():
            self.expect(f"{OUR_PREFIX}reply-{request}" in said, "An agent never heard back.")
        self.check()

    def sent(self, session, key):
        self.order[session].append(key)

    def just_began_to_stop(self):
        return time.time() - self.stop_began_at < 6

    def may_be_resumed(self):
        for instance in self.world.instances:
            resumes = instance.conversations.resumes.values()
            shown = {resume.detail for resume in resumes if resume.held == "maybe_deleted"}
            self.seen -= shown & self.deleted
            self.deleted -= shown

    def upset(self):
        """Something has happened that may make a restart fail."""
        self.upset_at = time.time()

    # Told by the mechanisms

    def _acting(self):
        return [i.state.job for i in self.world.instances if i.state.job and i.state.job.committed]

    def we_end(self, process):
        jobs = [job for job in self._acting() if self.targets[job.id] is process]
        self.expect(jobs, f"{process} was ended, though no request was about it.")
        for job in jobs:
            doomed = job.action == "restart" and self.world.home.broken and not job.skip_check
            self.expect(not doomed, "A DSH was stopped that could not come back.")
            answers = (
                process.responsive
                and job.could_resume
                and not self.loses_answers
                and self.upset_at < job.began
            )
            writing = [s for s in process.loaded if s.running and not s.taken]
            self.expect(not (answers and writing), "An answer was cut off the screen.")
            self._check_drain(job, process.loaded)

    def we_cancel(self, session, *, as_user):
        if session.running and as_user:
            self.cancelled.add((session.id, session.turn))
        for job in self._acting():
            self._check_drain(job, [session])

    def _check_drain(self, job, sessions):
        drained_at = max(step.at for step in job.steps if step.phase == "record")
        forced = job.now or (job.request and job.request.force) or drained_at >= job.deadline
        for session in sessions if not forced else ():
            work = {**session.subagents}
            if session.call_since:
                work[session.heard[-1].key] = session.call_since
            for name, since in work.items():
                visible = job.could_resume or (name in self.seen and not session.process.responsive)
                self.expect(since >= drained_at or not visible, f"The drain cut {name}.")

    def we_start(self):
        jobs = self._acting()
        self.expect(jobs, "DSH was started unasked.")
        for job in jobs:
            stops = [step.at for step in job.steps if step.phase == "stop"]
            stayed_ended = not job.began < self.ended_by_person_at < min(stops, default=0) - 0.1
            self.expect(stayed_ended, "DSH was started after a person had ended it.")

    # Told by the state machine

    def watching(self, transition):
        def watched(state, event, now, settings):
            after, todo = transition(state, event, now, settings)
            if after.job and after.job.phase == "stop":
                self.stop_began_at = now
            if after.job and after.job.id not in self.targets:
                self.targets[after.job.id] = self.world.dsh
            closed = state.pending and after.last and after.last.id == state.pending.id
            refusal = closed and after.last.error
            if (
                refusal
                and refusal.code in ("denied", "expired")
                and self.world.home.session("a").log
            ):
                self.refused.append(state.pending.id)
            for action in todo:
                if isinstance(action, actions.AddToHistory) and state.job and not after.job:
                    self._on_outcome(state.job, action.outcome)
            return after, todo

        return watched

    def _on_outcome(self, job, outcome):
        if outcome.id != job.id:
            return
        self.outcomes[job.id] = outcome
        old, now = self.targets[job.id], self.world.dsh
        just_upset = time.time() - self.upset_at < NOTICED_WITHIN
        if outcome.ok and job.action == "stop":
            self.expect(not (old and old.listening), "A stop was reported that never happened.")
        elif outcome.ok:
            new = now and now.ready and (now is not old or job.action == "start")
            self.expect(new or just_upset, f"A {job.action} was reported that never happened.")
            gone = not (old and old.listening)
            self.expect(job.action == "start" or gone, "The old DSH is still there.")
        elif job.committed:
            excused = self.upset_at > job.began - 1 or self.world.home.broken
            self.expect(excused, f"A {job.action} that had begun did not finish: {outcome.error}")
