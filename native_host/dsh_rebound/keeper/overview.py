"""Instances as clients see them."""

import time

from dsh_rebound import __version__
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.instance import Instance
from dsh_rebound.protocol.views import (
    Conversation,
    Held,
    InstanceView,
    Overview,
    Problem,
    Progress,
    Scheduled,
)
from dsh_rebound.repair.repairs import Repairs
from dsh_rebound.restart import planner, work
from dsh_rebound.resume import held

_LISTED = 200


def whole(context: Context, instances: list[Instance]) -> Overview:
    settings, problem = context.settings(), context.settings.problem
    return Overview(
        __version__,
        [view(instance) for instance in instances],
        settings.language,
        settings.restart.always_reload,
        settings.notifications,
        Problem.of(problem) if problem else None,
    )


def view(instance: Instance) -> InstanceView:
    """Never raises. What goes wrong becomes this instance's problem, and spares the others."""
    shown = _from_memory(instance)
    for add in (_add_mechanism, _add_profile, _add_variables):
        try:
            add(instance, shown)
        except ReboundError as error:
            shown.problem = shown.problem or Problem.of(error)
        except Exception as fault:
            shown.problem = shown.problem or Problem.of(instance.fault(fault))
    return shown


def _add_mechanism(instance: Instance, shown: InstanceView) -> None:
    try:
        chosen = planner.choice(instance)
        shown.mechanism, shown.evidence = chosen.name, chosen.evidence
    except ReboundError as error:
        shown.evidence = error.message
    if (job := instance.state.job) and job.committed:
        shown.mechanism = job.mechanism


def _add_profile(instance: Instance, shown: InstanceView) -> None:
    if rehearser := instance.rehearser():
        shown.rehearsal = rehearser.status
        shown.safe_mode = Repairs(rehearser.launch, rehearser.folder).safe_mode()


def _add_variables(instance: Instance, shown: InstanceView) -> None:
    process = instance.process
    missing = process.lacking() if instance.state.up else process.last_launch()[1]
    shown.missing_variables = missing[:_LISTED]


def _from_memory(instance: Instance) -> InstanceView:
    state, process, conversations = instance.state, instance.process, instance.conversations
    job, hello = state.job, instance.bridge.hello if instance.bridge else None
    sessions, waiting = instance.sessions.values(), state.waiting[:_LISTED]
    at_stake = work.at_stake(instance)
    return InstanceView(
        id=instance.folder.name,
        url=instance.address.url,
        urls=instance.routes.urls,
        state=state.status,
        boot_id=state.boot.id if state.boot else None,
        pid=instance.pid if state.up else None,
        home=process.started.home if process.started else None,
        mechanism=None,
        evidence="",
        desktop=bool(process.listener and process.listener.desktop),
        bridge=bool(hello),
        conflicts=hello.conflicts if hello else [],
        revision=hello.revision if hello else None,
        login=bool(instance.connection),
        problem=Problem.of(instance.damage) if instance.damage else state.problem or state.fault,
        job=Progress(job.id, job.action, job.by, job.steps, job.deadline, waiting, job.ending)
        if job
        else None,
        pending=state.pending,
        running=[Conversation(s.id, s.title) for s in sessions if s.busy][:_LISTED],
        jobs=[each.label for each in at_stake if each.kind == "job"],
        terminals=[each.label for each in at_stake if each.kind == "terminal"],
        work=at_stake,
        held=[
            Held(session, instance.title(session), reason, resume.detail, resume.messages)
            for session, resume in conversations.resumes.items()
            if (reason := held.reason(instance, session))
        ][:_LISTED],
        scheduled=[
            Scheduled(s, instance.title(s), each.cause, each.snapshot.at, each.due, each.detail)
            for s, each in conversations.resumes.items()
            if each.due and not held.reason(instance, s)
        ][:_LISTED],
        pauses=[pause for pause in conversations.pauses if pause.lasts(time.time())],
        decision=instance.history.last_decision,
        last=instance.history.last,
        rehearsal=None,
        safe_mode=[],
    )
