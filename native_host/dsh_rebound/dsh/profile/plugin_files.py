"""The files that make up a plugin."""

import os

from dsh_rebound.dsh.profile.disk import Disk
from dsh_rebound.dsh.profile.layout import Layout, Plugin, find_package, read_manifest

_MOST_IMPORTS = 2000
_MOST_WALKED = 300


def plugin_files(disk: Disk, layout: Layout, plugin: Plugin) -> list[str]:
    found = disk.imported([str(file) for file in plugin.files], _MOST_IMPORTS)
    if plugin.root is not None:
        found += disk.scripts_under(plugin.root, _MOST_WALKED)
        needs = read_manifest(plugin.root / "package.json").get("dependencies")
        for name in needs if isinstance(needs, dict) else ():
            if package := find_package(layout, name, plugin.root, disk.look):
                found.append(str(package / "package.json"))
    return [path for path in dict.fromkeys(found) if not path.startswith(f"{layout.ours}{os.sep}")]
