"""Which mechanism suits a situation. The table is in docs/setups.md."""

import msgspec
from msgspec.structs import replace

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RestartSettings
from dsh_rebound.dsh.api.bridge import Hello
from dsh_rebound.dsh.process.listeners import Listener
from dsh_rebound.mechanisms.owner import Owner


class Situation(msgspec.Struct, frozen=True):
    listener: Listener | None
    owner: Owner | ReboundError | None
    """An error if a manager seems to own DSH but could not be asked."""
    bridge: Hello | None
    """None also when DSH does not answer."""
    replayable: bool
    """We know a command and an environment that we may start."""


class Choice(msgspec.Struct, frozen=True):
    name: str
    evidence: str


def choose(situation: Situation, settings: RestartSettings) -> Choice:
    listener, owner, bridge = situation.listener, situation.owner, situation.bridge
    if listener and listener.desktop:
        raise _none("This is the DSH desktop app, which restarts itself. Use its own menu.")
    if settings.command:
        return Choice("command", "The setting restart.command names it.")

    any_port = listener and listener.launch and listener.launch.command.option("--port") == "0"
    if any_port and isinstance(owner, Owner) and not owner.respawn:
        situation = replace(situation, replayable=False)
        owner = _none(
            f"{owner.evidence} It would start DSH on another port, because of --port 0. "
            "Give it a fixed port, or add the bridge with `dsh-rebound install`."
        )

    options = []
    if bridge:
        owned = f" {owner.evidence}" if isinstance(owner, Owner) else ""
        name = "in-place" if bridge.execve else "wrapper"
        options.append(Choice(name, f"The bridge answers from process {bridge.pid}.{owned}"))
    if isinstance(owner, Owner):
        options.insert(0 if owner.preferred else len(options), Choice(owner.name, owner.evidence))
    elif situation.replayable and (owner is None or _vouched_for(owner, settings)):
        options.append(Choice("relaunch", "No process manager owns it."))

    wanted = settings.mechanism
    for option in options:
        if wanted in ("auto", option.name.replace("wrapper", "in-place")):
            return option
    if options:
        possible = " or ".join(option.name for option in options)
        raise _none(f"The setting restart.mechanism asks for {wanted}, but only {possible} fits.")
    if isinstance(owner, ReboundError):
        raise owner
    raise _none(
        f"{_found(listener)} Add the bridge to that DSH with `dsh-rebound install` on its machine "
        "or `dsh plugin add`, and log in, or set restart.command."
    )


def _vouched_for(doubt: ReboundError, settings: RestartSettings) -> bool:
    """The user may know that no manager will start a copy, where we can't tell."""
    return doubt.code == "no_mechanism" and settings.mechanism == "relaunch"


def _found(listener: Listener | None) -> str:
    if not listener:
        return "This DSH runs on another machine or as another user."
    if not listener.launch:
        return f"The port belongs to {listener.name} (process {listener.pid.number}), not to DSH."
    if not listener.ours:
        return f"DSH (process {listener.pid.number}) runs as another user or in a container."
    return f"The environment of DSH (process {listener.pid.number}) can't be read."


def _none(why: str) -> ReboundError:
    return ReboundError("no_mechanism", why)
