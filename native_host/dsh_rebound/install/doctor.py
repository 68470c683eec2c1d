"""Checking every link from the browser to DSH."""

from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from dsh_rebound import __version__, client
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.install import browsers, copies, host_check, receipt, refresh
from dsh_rebound.protocol import requests
from dsh_rebound.protocol.views import InstanceView, Overview
from dsh_rebound.rehearsal.trials.confine import why_unconfined

_INSTALL = "Run `dsh-rebound install`."


class Check(msgspec.Struct):
    name: str
    status: Literal["ok", "warning", "failed"]
    message: str


def _browsers() -> Iterator[Check]:
    found, done = browsers.survey(), receipt.read().registrations
    working = False
    for registration in dict.fromkeys([*done, *found.wanted]):
        host, name = browsers.registered_host(registration), registration.browser
        if name in found.confined:
            continue
        if host and host.exists():
            working = True
            yield Check(name, "ok", f"It starts {host}.")
        else:
            cause = f"{host} is gone." if host else "It does not know the native host."
            yield Check(
                name,
                "warning" if done and registration not in done else "failed",
                f"{cause} {_INSTALL}",
            )
    if found.confined:
        yield Check("browser", "warning" if working else "failed", found.advice())
    elif not found.wanted and not done:
        yield Check("browser", "warning", "None was found.")


def _extension() -> Iterator[Check]:
    refresh.bring_up_to_date()  # the first keeper after an upgrade would, in a moment
    if copies.extension_is_current():
        yield Check("extension", "ok", f"Its files are in {copies.extension_dir()}.")
    else:
        yield Check("extension", "failed", f"Its files are missing or outdated. {_INSTALL}")


def _host() -> Iterator[Check]:
    host_check.prove(host_check.host_program())
    yield Check("host", "ok", "It answers.")


def _keeper() -> Iterator[Check]:
    overview = msgspec.convert(client.ask(requests.Status()), Overview)
    if overview.version == __version__:
        yield Check("keeper", "ok", f"Version {overview.version} answers.")
    else:
        message = f"It is version {overview.version}, not {__version__}. Keep only one installed."
        yield Check("keeper", "warning", message)
    problem = overview.settings_problem
    yield Check("settings", "failed" if problem else "ok", problem.message if problem else "Valid.")
    if not overview.instances:
        yield Check("DSH", "warning", "None is running. Start `dsh web`.")
    for instance in overview.instances:
        yield from _instance(instance)


def _instance(instance: InstanceView) -> Iterator[Check]:
    url = instance.url
    if instance.state != "running":
        yield Check(url, "warning", f"It is {instance.state}. See `dsh-rebound status`.")
        return
    if instance.mechanism:
        yield Check(url, "ok", f"It restarts by {instance.mechanism}. {instance.evidence}")
    else:
        yield Check(url, "failed", instance.evidence)
    if instance.problem:
        yield Check(url, "warning", instance.problem.message)
    if not instance.bridge:
        yield Check(url, "warning", f"It has no bridge, so no agent tools. {_INSTALL}")
    if instance.conflicts:
        message = (
            f"Another plugin has {', '.join(instance.conflicts)}. It keeps those names, and ours "
            "begin with `rebound` instead. Remove that plugin if it only restarts DSH."
        )
        yield Check(url, "warning", message)


def _confinement() -> Iterator[Check]:
    why = why_unconfined()
    yield Check("rehearsal", "warning" if why else "ok", why or "It runs confined.")


def examine() -> list[Check]:
    checks: list[Check] = []
    links: list[Callable[[], Iterator[Check]]] = [
        _browsers,
        _extension,
        _host,
        _keeper,
        _confinement,
    ]
    for link in links:
        try:
            checks += link()
        except ReboundError as error:
            checks.append(Check(link.__name__.strip("_"), "failed", error.message))
    return checks
