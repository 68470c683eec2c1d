"""From an error's text to the plugin, file and line behind it."""

import os
import re
from collections.abc import Iterable, Mapping

from dsh_rebound.dsh.process.boot_output import Problem
from dsh_rebound.dsh.profile.layout import Plugin, Profile

_PLACE = re.compile(
    r"(?:^|\(|\bat (?:async )?)((?:/|[A-Za-z]:[\\/])[^\n]*?\.(?:[cm]?[jt]s|json)):(\d+)",
    re.MULTILINE,
)
_IMPORTER = re.compile(r"Cannot find (?:package|module) .* imported from (.+)")
_FOREIGN_FRAME = re.compile(
    r"node:|@deepseek-ai|/snapshot/|probe\.cjs|<anonymous>\)|\(index \d|sea-main|#[\w-]+$"
)


def place(text: str, plugin: Plugin | None) -> tuple[str | None, int | None]:
    """The topmost place in the plugin's code, or else in any but DSH's and Node's."""
    main = str(plugin.files[0]) if plugin and plugin.files else None
    if importer := _IMPORTER.search(text):
        return (main if importer[1].endswith(("/", "\\")) else importer[1]), None
    lines = (line for line in text.split("\n") if not _FOREIGN_FRAME.search(line))
    places = [(match[1], int(match[2])) for line in lines if (match := _PLACE.search(line))]
    home = f"{plugin.root or plugin.files[-1].parent}{os.sep}" if plugin and main else ""
    own = (each for each in places if each[0].startswith(home))
    return next(own, places[0] if places else (main, None))


def brief(text: str) -> str:
    """An error without the stack frames of DSH and Node."""
    lines = text.strip().split("\n")
    foreign = (line.lstrip().startswith(("at ", "... ")) for line in lines)
    return "\n".join(
        line
        for line, frame in zip(lines, foreign, strict=True)
        if not (frame and (_FOREIGN_FRAME.search(line) or "..." in line))
    )


def mentioned(text: str, plugins: Iterable[Plugin], owned: Mapping[str, list[str]]) -> str | None:
    """The plugin whose file or package the text names first."""
    found = []
    for plugin in plugins:
        names = [*map(str, plugin.files), *owned.get(plugin.id, ())]
        names += [f"{plugin.root}{os.sep}"] if plugin.root else []
        found += [(text.find(name), plugin.id) for name in names if name in text]
    return min(found)[1] if found else None


def culprits(problem: Problem, profile: Profile, owned: Mapping[str, list[str]]) -> list[str]:
    """The user's plugins, or the IDs that the user's rows reconfigure, behind a problem."""
    if problem.kind == "config":
        return []
    if problem.kind == "waiting":
        wanted = problem.text.rpartition(": ")[2].lower().split(", ")
        off = filter(profile.switched_off, profile.rows)
        return [name for name in off if name.replace("-", "").lower() in wanted]
    if problem.entry in profile.plugins or problem.entry in profile.bundles:
        return [str(problem.entry)]
    if plugin := mentioned(problem.text, profile.plugins.values(), owned):
        return [plugin]
    return [str(problem.entry)] if problem.entry in profile.rows else []
