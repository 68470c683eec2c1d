"""DSH's environment for its next start, put together from what is left of the last one."""

import os

from dsh_rebound.base import variables
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import credentials
from dsh_rebound.dsh.profile.layout import Layout
from dsh_rebound.instance.journal import Started


def restored(started: Started, offered: dict[str, str]) -> Launch:
    """From the journal first, then from the caller's shell, then from the keeper's own."""
    at_hand = os.environ | offered | started.values
    env = {name: at_hand[name] for name in started.names if name in at_hand}
    return Launch(started.command, started.cwd, env | {"DSH_HOME": started.home})


def missing(started: Started, launch: Launch) -> list[str]:
    """What DSH once had and would miss with this launch. It also reads variables from files."""
    absent = {name for name in started.names if name not in launch.env and variables.matters(name)}
    if absent:
        layout = Layout(launch)
        absent = absent.difference(
            credentials.stored_keys(layout), *map(credentials.read_env, layout.env_files)
        )
    return sorted(absent)
