"""Where our files live. `HOME` and `XDG_*` move all of them."""

from pathlib import Path

import platformdirs

_APP = "dsh-rebound"


def state_dir() -> Path:
    """Journals, history, logs and the keeper's address."""
    return platformdirs.user_state_path(_APP, appauthor=False)


def keeper_lock() -> Path:
    return state_dir() / "keeper.lock"


def data_dir() -> Path:
    """What `install` copies out of the package."""
    return platformdirs.user_data_path(_APP, appauthor=False)


def settings_file() -> Path:
    return platformdirs.user_config_path(_APP, appauthor=False) / "settings.toml"


def shipped(name: str) -> Path:
    """A folder of the repository that the wheel carries, by its path in the repository."""
    package = Path(__file__).parent.parent
    in_wheel = package / "data" / name
    return in_wheel if in_wheel.exists() else package.parent.parent / name
