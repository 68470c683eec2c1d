"""Choosing the mechanism for a restart, a stop or a start from what is known of an instance."""

from contextlib import suppress

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RestartSettings
from dsh_rebound.instance.instance import Instance
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.mechanisms.base import Mechanism
from dsh_rebound.mechanisms.build import Facts
from dsh_rebound.mechanisms.choice import Choice, Situation, choose
from dsh_rebound.protocol.views import Action, Note


def choice(instance: Instance, *, inside: bool = True, pinned: bool = True) -> Choice:
    """Without `inside`, as if there were no bridge. Without `pinned`, whatever the settings say."""
    state, process = instance.state, instance.process
    bridge = instance.bridge if inside and state.condition == "running" else None
    listener = process.listener if state.up else None
    launch = listener.launch if listener and listener.ours else None
    replayable = bool(launch and launch.env) if state.up else bool(process.started)
    situation = Situation(listener, process.ownership, bridge.hello if bridge else None, replayable)
    return choose(situation, instance.context.settings().restart if pinned else RestartSettings())


async def to_end(instance: Instance, action: Action) -> Choice:
    """For a restart or a stop of the DSH that is up."""
    if instance.state.up:
        await instance.process.find_owner(instance.address, again=True)
    if action == "restart" and instance.process.has_offer:
        with suppress(ReboundError):  # in place, DSH would keep the environment that it has
            return choice(instance, inside=False)
    if action == "restart":
        return choice(instance)
    try:  # through the owner if there is one, or it would start DSH again
        return choice(instance, inside=False, pinned=False)
    except ReboundError as error:
        if error.code != "no_mechanism" or not instance.bridge:
            raise
    return choice(instance, pinned=False)


async def to_start(instance: Instance) -> tuple[Choice, list[Note]]:
    process, system = instance.process, instance.context.system
    owner, doubt = process.owner, process.ownership
    if owner and process.started and await system.has_forgotten(owner):
        process.forget_owner()
        message = f"{owner.name} has let go of this DSH, so it now runs outside {owner.name}."
        return Choice("relaunch", message), [Note("other", message)]
    if owner:
        return Choice(owner.name, owner.evidence), []
    if instance.context.settings().restart.command:
        return Choice("command", "The setting restart.command names it."), []
    if isinstance(doubt, ReboundError) and doubt.code != "no_mechanism":
        raise doubt  # that manager may be starting its own
    if not process.started:
        raise ReboundError("no_mechanism", "This DSH does not run here. Start it where it runs.")
    return Choice("relaunch", "No process manager owned it."), []


def old_boot_serves(instance: Instance, job: Job) -> bool:
    return instance.state.serving and instance.state.boot_at == job.old_boot


def build(instance: Instance, job: Job) -> Mechanism:
    """The job's mechanism. It is given no process or bridge but those of the job's own boot."""
    process, boot, serves = instance.process, instance.state.boot, old_boot_serves(instance, job)
    listener, (launch, missing) = process.listener, process.last_launch()

    def old_boot_holds_process() -> bool:
        record = process.bridge_record(instance.address.port)
        return bool(boot and record and record.boot_id == boot.bridge and record.exit_code is None)

    facts = Facts(
        address=instance.address,
        settings=instance.context.settings().restart,
        dsh=listener if serves and listener and listener.launch else None,
        local_pid=process.pid if process.started else None,
        frozen=instance.state.condition == "unresponsive",
        bridge=instance.bridge if serves else None,
        old_boot_holds_process=old_boot_holds_process,
        owner=process.owner,
        launch=launch,
        missing_variables=missing,
        log=process.log,
    )
    return instance.context.system.mechanism(job.mechanism or "relaunch", facts)
