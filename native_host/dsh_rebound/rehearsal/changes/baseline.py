"""The fingerprint of the last good boot, which later scans are compared with."""

from collections.abc import Iterable

from dsh_rebound.rehearsal.changes.inputs import Fingerprint, Inputs

_UNKNOWN = "changed after the boot"


def late_files(inputs: Inputs, booted_at: float, earlier: Iterable[Fingerprint]) -> set[str]:
    """The inputs that were written or removed after the boot began."""
    known = set(inputs.fingerprint.files).union(*(each.files for each in earlier))
    return {path for path in known if inputs.changed_at.get(path, 0) >= booted_at}


def as_booted(history: list[Inputs], booted_at: float, earlier: list[Fingerprint]) -> Inputs:
    """The latest scan, unless an older one is known to show the disk as the boot found it."""
    for inputs in history:
        if inputs.confirmed >= booted_at and not late_files(inputs, booted_at, earlier):
            return inputs
    return history[-1]


def fingerprint_at_boot(inputs: Inputs, late: set[str], booted_at: float) -> Fingerprint:
    """The `late` files, and the plugins that use them, will count as changed."""
    now = inputs.fingerprint
    plugins = {
        name: digest
        for name, digest in now.plugins.items()
        if late.isdisjoint(inputs.owned.get(name, ()))
        and late.isdisjoint(str(path) for path, _ in inputs.profile.rows[name])
    }
    return Fingerprint(now.files | dict.fromkeys(late, _UNKNOWN), plugins, booted_at)
