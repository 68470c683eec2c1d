"""Finding the plugin, file and line that an error's text points to."""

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


def location(text: str, plugin: Plugin | None) -> tuple[str | None, int | None]:
    """The file and line of the plugin's top frame, or else of any outside DSH and Node."""
    main = str(plugin.files[0]) if plugin and plugin.files else None
    if importer := _IMPORTER.search(text):
        return (main if importer[1].endswith(("/", "\\")) else importer[1]), None
    lines = (line for line in text.split("\n") if not _FOREIGN_FRAME.search(line))
    places = [(match[1], int(match[2])) for line in lines if (match := _PLACE.search(line))]
    home = f"{plugin.root or plugin.files[-1].parent}{os.sep}" if plugin and main else ""
    own = (each for each in places if each[0].startswith(home))
    return next(own, places[0] if places else (main, None))


def without_foreign_frames(text: str) -> str:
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
    """The IDs that caused a problem: the user's plugins, or DSH's own that the user changed."""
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
