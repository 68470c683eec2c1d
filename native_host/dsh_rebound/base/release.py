"""Telling which of two copies of the package is the newer."""

from pathlib import Path

from dsh_rebound import __version__

INSTALLED_AT = Path(__file__).stat().st_mtime
"""Installs from a git URL differ in this while their version stays the same."""


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".") if part.isdigit()]


def is_older(release: str, installed_at: float) -> bool:
    return (_numbers(release), installed_at) < (_numbers(__version__), INSTALLED_AT)
