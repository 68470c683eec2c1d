"""Showing a restart's phases as they happen."""

import sys

from dsh_rebound.base.redact import printable
from dsh_rebound.cli.output import one_line, work_line
from dsh_rebound.protocol.views import Overview, Work


class Progress:
    """On standard error, a line for each phase and for each change in who is waited for."""

    def __init__(self, job: str | None) -> None:
        self._job, self._shown = job, 0
        self._waiting = ""
        self._named: set[Work] = set()

    def __call__(self, overview: Overview) -> None:
        for instance in overview.instances:
            job = instance.job
            if job and job.steps and self._job in (None, job.id):
                self._job = job.id
                for work in job.ending:
                    if work not in self._named:
                        self._named.add(work)
                        print(
                            printable(f"          this can end {work_line(work)}"), file=sys.stderr
                        )
                for step in job.steps[self._shown :]:
                    print(f"{step.at - job.steps[0].at:6.2f} s  {step.phase}", file=sys.stderr)
                self._shown = len(job.steps)
                waiting = ", ".join(one_line(s.title) or s.id for s in job.waiting)
                if waiting and waiting != self._waiting and job.steps[-1].phase == "drain":
                    hint = "`dsh-rebound restart --now` or `cancel` ends the wait"
                    print(printable(f"          waiting for {waiting} ({hint})"), file=sys.stderr)
                self._waiting = waiting
