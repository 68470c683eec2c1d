"""What a trial is to boot, and preparing its scratch folder and command line."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile.layout import BRIDGE_ID, Layout, Plugin, without_bundles
from dsh_rebound.rehearsal.changes.inputs import Inputs
from dsh_rebound.rehearsal.trials import confine
from dsh_rebound.rehearsal.trials.candidate import Candidate
from dsh_rebound.rehearsal.trials.events import Patience
from dsh_rebound.rehearsal.trials.scratch import Scratch


class Plan(msgspec.Struct, frozen=True):
    launch: Launch
    inputs: Inputs
    tool: confine.Tool | None
    rounds: int
    smoke_ms: int
    patience: Patience
    candidate: Candidate | None = None
    off: frozenset[str] = frozenset()
    config: dict[Path, str | None] | None = None
    """Config files to use in place of those on disk."""
    background: bool = False

    @property
    def plugins(self) -> dict[str, Plugin]:
        extra = self.candidate.plugins if self.candidate else []
        return self.inputs.profile.plugins | {plugin.id: plugin for plugin in extra}


def _app_arguments(launch: Launch) -> Iterator[str]:
    words = iter(launch.command.app)
    for word in words:
        if word in ("--host", "--port"):
            next(words, None)
        elif not word.startswith(("--host=", "--port=", "--no-open")):
            yield word
    yield from ("--no-open", "--port", "0")


def _paths_in_traces(plan: Plan, plugin: Plugin, scratch: Scratch) -> list[str]:
    found = [*map(str, plugin.files), *plan.inputs.owned.get(plugin.id, ())]
    if plugin.root is not None:
        root = f"{plugin.root}{os.sep}"
        found = [root, *(path for path in found if not path.startswith(root))]
    return list(dict.fromkeys(map(scratch.inside, found)))[:200]


def prepare(plan: Plan, scratch: Scratch) -> list[str]:
    """Fill the scratch folder and give DSH's command line."""
    layout, inputs, candidate = Layout(plan.launch), plan.inputs, plan.candidate
    config = dict(plan.config or inputs.config)
    off = [plugin for plugin in plan.plugins.values() if plugin.id in plan.off]
    if (manifest := config.get(layout.manifest)) is not None:
        nameless = {plugin.bundle for plugin in off if plugin.bundle and plugin.anonymous}
        config[layout.manifest] = without_bundles(manifest, nameless)
    needed = [*inputs.program, *layout.overlays]
    needed += [file for plugin in plan.plugins.values() for file in plugin.files]
    needed += [Path(path) for path in inputs.changed_at if Path(path).is_relative_to(layout.home)]
    scratch.fill(
        config,
        [path for path in needed if path not in config or path in layout.overlays],
        candidate,
    )

    plugins = [
        {
            "id": plugin.id,
            "module": plugin.module,
            "anonymous": plugin.anonymous,
            "paths": _paths_in_traces(plan, plugin, scratch),
        }
        for plugin in plan.plugins.values()
    ]
    probe, plan_file = scratch.root / "probe.cjs", scratch.root / "plan.json"
    shutil.copy(Path(__file__).with_name(probe.name), probe)
    script = {"rounds": plan.rounds, "smokeMs": plan.smoke_ms, "confined": plan.tool is not None}
    plan_file.write_text(
        json.dumps(script | {"events": str(scratch.root / "events"), "plugins": plugins})
    )

    rows: list[object] = []
    if candidate and not candidate.patches:
        rows += [
            {"insert": [{"id": p.id, "name": scratch.inside(p.module)}]} for p in candidate.plugins
        ]
    rows += [{"id": name, "disabled": True} for name in (BRIDGE_ID, *sorted(plan.off))]
    file, argument = json.dumps(str(probe)), json.dumps(str(plan_file))
    attach = (
        f"process.getBuiltinModule('module').createRequire({file})({file}).attach(ctx, {argument})"
    )
    probe_row = (
        f"{{id: dsh-rebound-probe, name: 'cordis:group', disabled: !!js {json.dumps(attach)}}}"
    )
    overlay = scratch.root / "overlay.yml"
    overlay.write_text(
        "".join(f"- {json.dumps(row)}\n" for row in rows) + f"- insert: [{probe_row}]\n"
    )

    patches = [scratch.inside(str(path)) for path in layout.overlays]
    patches += map(str, (*(candidate.patches if candidate else ()), overlay))
    first, *flags = plan.launch.command.program
    return [
        str(inputs.program[0]) if Path(first).name == first else first,
        *(flag for flag in flags if not flag.startswith("--inspect")),
        *("--profile", layout.name),
        *(word for patch in patches for word in ("--patch", patch)),
        *_app_arguments(plan.launch),
    ]
