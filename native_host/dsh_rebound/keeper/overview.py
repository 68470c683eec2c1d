"""An instance as clients see it."""

import time

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.protocol.views import Conversation, Held, InstanceView, Problem, Progress
from dsh_rebound.repair.repairs import Repairs
from dsh_rebound.restart import planner

_LISTED = 200


def view(instance: Instance) -> InstanceView:
    journal, job, contact = instance.journal, instance.journal.job, instance.contact
    try:
        chosen = planner.choice(instance)
        mechanism, evidence = chosen.name, chosen.evidence
    except ReboundError as error:
        mechanism, evidence = None, error.message
    problem = instance.damage or instance.problem
    sessions, rehearser, now = instance.sessions.values(), instance.rehearser, time.time()
    waiting = instance.waiting[:_LISTED]
    return InstanceView(
        id=instance.folder.name,
        url=instance.address.url,
        urls=list(journal.urls),
        state=instance.state,
        boot_id=journal.boot.id if journal.boot else None,
        pid=instance.pid if instance.up else None,
        home=journal.started.home if journal.started else None,
        mechanism=job.mechanism if job and job.committed else mechanism,
        evidence=evidence,
        desktop=bool(instance.listener and instance.listener.desktop),
        bridge=bool(instance.bridge),
        conflicts=instance.bridge.hello.conflicts if instance.bridge else [],
        revision=instance.bridge.hello.revision if instance.bridge else None,
        login=bool(contact),
        problem=Problem.of(problem) if problem else None,
        job=Progress(job.id, job.action, job.by, job.steps, job.deadline, waiting) if job else None,
        pending=journal.pending,
        running=[Conversation(s.id, s.title) for s in sessions if s.running][:_LISTED],
        jobs=[label[:200] for session in sessions for label in session.jobs.values()][:_LISTED],
        terminals=[name[:200] for name in contact.terminals[:_LISTED]] if contact else [],
        held=[
            Held(session, instance.title(session), owed.held, owed.detail, owed.messages)
            for session, owed in journal.owed.items()
            if owed.held
        ][:_LISTED],
        pauses=[pause for pause in journal.pauses if pause.lasts(now)],
        decision=instance.history.last_decision,
        last=instance.history.last,
        rehearsal=rehearser.status if rehearser else None,
        safe_mode=Repairs(rehearser.launch, rehearser.folder).safe_mode() if rehearser else [],
    )
