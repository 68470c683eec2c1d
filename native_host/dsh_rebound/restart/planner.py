"""Turning what is known of an instance into the mechanism that will restart it."""

import os

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process import quick_boot
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.keeper import sighting
from dsh_rebound.keeper.instance import Instance
from dsh_rebound.mechanisms import in_place
from dsh_rebound.mechanisms.base import Mechanism
from dsh_rebound.mechanisms.choice import Choice, Situation, choose
from dsh_rebound.mechanisms.managed import Managed, has_forgotten
from dsh_rebound.mechanisms.owner import Owner
from dsh_rebound.mechanisms.relaunch import Relaunch
from dsh_rebound.protocol.views import Note

_OF_THE_MOMENT = ("_", "SHLVL", "OLDPWD", "PWD")


def last_launch(instance: Instance, offered: dict[str, str]) -> tuple[Launch | None, list[str]]:
    """How to start DSH, and the variables that it had and that can't be restored."""
    started = instance.journal.started
    if instance.launch or not started:
        return instance.launch, []
    at_hand = os.environ | offered
    env = {name: at_hand[name] for name in started.variables if name in at_hand}
    env["DSH_HOME"] = started.home
    missing = [name for name in started.variables if name not in (*env, *_OF_THE_MOMENT)]
    return Launch(started.command, started.cwd, env), missing


def choice(instance: Instance, *, inside: bool = True, pinned: bool = True) -> Choice:
    """With `inside` false, as if there were no bridge. The owner must have been asked already."""
    asked = instance.owner
    owner = asked.result() if asked and asked.done() else instance.journal.owner
    bridge = instance.bridge if inside and instance.state == "running" else None
    listener = instance.listener if instance.up else None
    launch = listener.launch if listener and listener.ours else None
    replayable = bool(launch and launch.env) if instance.up else bool(instance.journal.started)
    situation = Situation(listener, owner, bridge.hello if bridge else None, replayable)
    settings = instance.context.settings().restart
    return choose(situation, settings if pinned else type(settings)())


async def for_restart(instance: Instance) -> Mechanism:
    await _ask_owner(instance)
    return build(instance, choice(instance).name)


async def for_stop(instance: Instance) -> Mechanism:
    """Through the owner if there is one, or it would start DSH again."""
    await _ask_owner(instance)
    try:
        return build(instance, choice(instance, inside=False, pinned=False).name)
    except ReboundError as error:
        if error.code != "no_mechanism" or not instance.bridge:
            raise
    return build(instance, choice(instance, pinned=False).name)


async def for_start(instance: Instance, offered: dict[str, str]) -> Mechanism:
    owner, command = instance.journal.owner, instance.context.settings().restart.command
    if owner and instance.journal.started and await has_forgotten(owner):
        mechanism = build(instance, "relaunch", offered)
        message = f"{owner.name} has let go of this DSH, so it now runs outside {owner.name}."
        mechanism.notes += (Note("other", message),)
        instance.journal.owner = instance.owner = None
        return mechanism
    if command and not owner:
        return build(instance, "command")
    doubt = instance.owner.result() if instance.owner and instance.owner.done() else None
    if not owner and isinstance(doubt, ReboundError) and doubt.code == "manager_failed":
        raise doubt  # that manager may be starting its own
    if not owner and not instance.journal.started:
        raise ReboundError("no_mechanism", "This DSH does not run here. Start it where it runs.")
    return build(instance, owner.name if owner else "relaunch", offered)


async def _ask_owner(instance: Instance) -> None:
    asked = instance.owner
    if asked and asked.done() and isinstance(asked.result(), ReboundError):
        instance.owner = None  # it may answer by now
    await sighting.owner_of(instance)


def _preload(instance: Instance) -> quick_boot.Preload | None:
    """A start, which is also the second attempt after a failed restart, takes no shortcut."""
    wanted = instance.context.settings().restart.quick_boot
    launch = instance.launch if wanted and instance.up and instance.journal.started else None
    return quick_boot.prepare(launch.env) if launch else None


def build(instance: Instance, name: str, offered: dict[str, str] | None = None) -> Mechanism:
    journal, listener = instance.journal, instance.listener
    settings = instance.context.settings().restart
    grace = settings.stop_grace_seconds
    pid = listener.pid if listener and listener.launch else None
    if name in in_place.NAMES:
        old = journal.boot.bridge if journal.boot else None

        def stopping() -> bool:
            record = instance.bridge_record()
            return bool(record and record.boot_id == old and record.exit_code is None)

        ours = journal.pid if journal.started else None
        return in_place.InPlace(name, instance.bridge, ours, grace, stopping, _preload(instance))
    if name == "command":
        command = [list(settings.command)]
        own = Owner(name="command", evidence="", restart=command, start=command)
        return Managed(own, settings.boot_timeout_seconds)
    owner = journal.owner if name != "relaunch" else None
    if owner and not owner.respawn:
        frozen = instance.state == "unresponsive"
        return Managed(owner, grace, listener if pid else None, frozen=frozen)
    launch, missing = last_launch(instance, offered or {})
    if not launch:
        raise ReboundError("no_mechanism", "The command that started this DSH is not known.")
    if preload := _preload(instance):
        launch = msgspec.structs.replace(launch, env=launch.env | preload.variables)
    mechanism = Relaunch(launch, instance.address, pid, grace, instance.log, owner)
    if missing:
        message = f"These variables could not be restored: {', '.join(missing)}."
        mechanism.notes += (Note("variables", message),)
    return mechanism
