"""Whether a manager's process is there to run DSH, or DSH merely runs somewhere inside it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal, Self

import msgspec
import psutil
from msgspec.structs import replace

Tie = Literal["direct", "wrapped", "unclear", "inside"]
"""How a process reaches DSH.

direct: it is DSH, or reaches it only through `sh -c` and package runners.
wrapped: also through scripts, or programs that were given DSH's command.
unclear: through one program that may be there for DSH alone, or may not.
inside: through a shell that somebody types into, an editor, or the like.
"""

_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "nu", "pwsh"}
_WINDOWS_SHELLS = {"cmd", "powershell"}
_RUNNERS = {"dsh", "npm", "npm-cli", "npx", "npx-cli", "pnpm", "pnpx", "yarn", "bunx", "corepack"}
_INITS = {"tini", "tini-static", "docker-init", "podman-init", "catatonit", "dumb-init"}
_TERMINALS = {"tmux", "screen", "sshd", "sshd-session", "login", "zellij"}
_SUPERVISORS = {"supervisord", "runsv", "runsvdir", "s6-svscan", "s6-supervise", "pm2-runtime"}
_NAMES_DSH = re.compile(r"(?:^|[\s/\\\"'])dsh(?:@\S+|\.\w+)?(?:$|[\s\"'])|@deepseek-ai[/\\]dsh\b")


class Member(msgspec.Struct, frozen=True):
    """A process, here or in a container."""

    words: Sequence[str]
    group: int = 0
    pid: int = 0
    eldest: int = 0
    """Of an init, the child that it started. Any other is an orphan that it adopted."""

    @classmethod
    def of(cls, process: psutil.Process) -> Self:
        words, group = [], 0
        with suppress(psutil.Error, OSError):
            words = [process.name()]
            group = os.getpgid(process.pid) if os.name == "posix" else 0
            words = [word for word in process.cmdline() if word] or words
        # A program that sets its title leaves one word with spaces in it.
        titled = len(words) == 1 and not re.match(r"/|\w:", words[0])
        member = cls(words[0].split() if titled else words, group, process.pid)
        if member.program in _INITS:
            with suppress(psutil.Error, ValueError):
                eldest = min(process.children(), key=lambda child: (child.create_time(), child.pid))
                return replace(member, eldest=eldest.pid)
        return member

    @property
    def program(self) -> str:
        """For an interpreter, the script that it runs."""
        names = [_stem(word) for word in self.words[:1]]
        if names and re.fullmatch(r"node(js)?|bun|python[\d.]*", names[0]):
            names += [_stem(word) for word in self.words[1:] if not word.startswith("-")][:1]
        return names[-1] if names else ""


def _stem(word: str) -> str:
    name = re.split(r"[/\\]", word)[-1].lower().strip("-:")
    return re.sub(r"\.(exe|[cm]?js)$", "", name)


def names_dsh(text: str) -> bool:
    return bool(_NAMES_DSH.search(text))


def _shell(arguments: Sequence[str]) -> Tie:
    rest = iter(arguments)
    for word in rest:
        if word in ("--rcfile", "--init-file", "-o", "-O"):
            next(rest, None)
        elif word.lower() in ("-noexit", "/k") or re.fullmatch(r"-[a-z]{0,2}[is]", word):
            return "inside"
        elif word.lower() in ("-command", "/c") or re.fullmatch(r"-[a-z]{0,3}c[a-z]?", word):
            return "direct"
        elif not re.fullmatch(r"[-+].*|/\w", word):
            return "wrapped"
    return "inside"


def _link(child: Member, parent: Member, supervised: bool) -> Tie:
    program, arguments = parent.program, parent.words[1:]
    if program in _TERMINALS or program.startswith("dsh_rebound"):
        return "inside"
    if program in _SHELLS | _WINDOWS_SHELLS:
        # A child of another group is a job of an interactive shell, or an orphan that it adopted.
        apart = child.group != parent.group and not names_dsh(" ".join(arguments))
        return "inside" if apart else _shell(arguments)
    if program in _INITS:
        return "direct" if child.pid == parent.eldest else "inside"
    if program in _RUNNERS or program.startswith("deepseek-harness-sdk"):
        return "direct"
    if names_dsh(" ".join(arguments)) or (supervised and program in _SUPERVISORS):
        return "wrapped"
    return "unclear"


def tie(members: Sequence[Member], *, supervised: bool = False) -> Tie:
    """From DSH up to a manager's process. With `supervised`, other managers may be in between."""
    links = [_link(child, parent, supervised) for child, parent in pairwise(members)]
    if "inside" in links or links.count("unclear") > 1:
        return "inside"
    return "unclear" if "unclear" in links else "wrapped" if "wrapped" in links else "direct"
