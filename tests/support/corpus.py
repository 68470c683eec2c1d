"""Plugins and configs, healthy and broken, with what a rehearsal and a real boot make of each."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.demo.sandbox import Sandbox, until
from dsh_rebound.dsh.process import command
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.dsh.profile.layout import plain_manifest, read_manifest
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.repair.repairs import Repairs

FINE = "export function apply() {}\n"
TIMER_CRASH = "export function apply() {\n  setTimeout(() => { throw new Error('boom') }, 50)\n}\n"
CLIENT = "window.__ModuleLoader__.load({\n  id: '%s',\n  factory: () => ({ apply() { %s } }),\n})\n"


@dataclass(frozen=True)
class Case:
    id: str
    code: str = FINE
    kind: str | None = None
    stage: str | None = None
    line: int | None = None
    real: str = "active"
    """What DSH does: active, inactive, dies, hangs, or serves (something wrong)."""
    file: str = "index.mjs"
    more: dict[str, str] = field(default_factory=dict)
    row: dict[str, object] = field(default_factory=dict)
    package: str | None = None
    manifest: dict[str, object] = field(default_factory=dict)
    linked: bool = False


def with_client(name, body):
    return {
        "package": name,
        "more": {"client.js": CLIENT % (name, body)},
        "manifest": {
            "exports": {".": "./index.mjs", "./client": "./client.js"},
            "dsh": {"client": {"platform": "web"}},
        },
    }


def as_bundle(name, rows):
    manifest = {"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}}
    return {"package": name, "more": {"cordis.patch.yml": rows}, "manifest": manifest}


HEALTHY = [
    Case("plain"),
    Case("commonjs", "module.exports = { apply() {} }\n", file="index.cjs"),
    Case("中文 name", "export default function () {}\n", file="插 件.mjs"),
    Case("with-helper", "export { apply } from './lib/a.mjs'\n", more={"lib/a.mjs": FINE}),
    Case(
        "tidy-timer",
        "export function apply(ctx) {\n"
        "  const timer = setInterval(() => {}, 20)\n"
        "  ctx.effect(() => () => clearInterval(timer))\n"
        "  setInterval(() => {}, 20).unref()\n}\n",
    ),
    Case(
        "tidy-server",
        "import net from 'node:net'\nexport function apply(ctx) {\n"
        "  const server = net.createServer().listen(0, '127.0.0.1')\n"
        "  ctx.effect(() => () => new Promise((done) => server.close(done)))\n}\n",
    ),
    Case(
        "runs-a-program",
        "import { execFileSync } from 'node:child_process'\n"
        "export function apply() { execFileSync('/bin/sh', ['-c', 'echo hi']) }\n",
    ),
    Case("slow", "export const apply = () => new Promise((done) => setTimeout(done, 900))\n"),
    Case(
        "noisy",
        "export function apply(ctx) {\n  console.error(new Error('fatal: not really'))\n"
        "  console.log('ERROR 0 failures, EADDRINUSE'); ctx.logger.error('nothing is wrong')\n}\n",
    ),
    Case("provider", "export function apply(ctx) { ctx.provide('corpusThing', {}) }\n"),
    Case("consumer", f"export const inject = ['corpusThing', 'tools']\n{FINE}"),
    Case(
        "scoped",
        "import { Service } from '@deepseek-ai/cordis'\nexport default class extends Service {\n"
        "  constructor(ctx) { super(ctx, 'corpusScoped') }\n}\n",
        package="@corpus/scoped",
    ),
    Case("linked", package="corpus-linked", linked=True),
    Case("client", **with_client("corpus-client", "")),
    Case("bundle", **as_bundle("corpus-bundle", "- insert: [{id: bundle, name: corpus-bundle}]\n")),
]

SURVIVABLE = [
    Case("syntax", "\nexport function apply( {\n", "syntax", "import", 3, "inactive"),
    Case(
        "helper-syntax",
        "export { apply } from './a.mjs'\n",
        *("syntax", "import", 2, "inactive"),
        more={"a.mjs": "// fine so far\nconst x = )\n"},
    ),
    Case(
        "no-module", f"import 'corpus-absent'\n{FINE}", "missing_module", "import", None, "inactive"
    ),
    Case("import-throws", "\nthrow new Error('at import')\n", "error", "import", 2, "inactive"),
    Case("no-apply", "export const name = 'x'\n", "bad_shape", "shape", None, "inactive"),
    Case(
        "apply-throws",
        "export function apply() {\n  throw new Error('bad {{braces}}')\n}\n",
        *("error", "apply", 2, "inactive"),
        package="@corpus/throws",
    ),
    Case(
        "no-service",
        f"export const inject = ['corpusNothing']\n{FINE}",
        *("missing_service", "apply", None, "inactive"),
    ),
    Case(
        "bad-config",
        "import z from '@deepseek-ai/schemastery'\n"
        f"export const Config = z.object({{ size: z.number() }})\n{FINE}",
        *("bad_config", "shape", None, "inactive"),
        package="corpus-config",
        row={"config": {"size": "large"}},
    ),
    Case(
        "leak", "export function apply() {\n  setInterval(() => {}, 20)\n}\n", "leak", "dispose", 2
    ),
    Case(
        "dispose-throws",
        "export function apply(ctx) {\n  ctx.effect(() => () => { throw new Error('late') })\n}\n",
        *("error", "dispose", 2),
    ),
    Case(
        "dispose-hangs",
        "export function apply(ctx) { ctx.effect(() => () => new Promise(() => {})) }\n",
        *("hang", "dispose"),
    ),
]

FATAL = [
    Case("timer-crash", TIMER_CRASH, "crash", "smoke", 2, "dies"),
    Case(
        "rejection",
        "export function apply() { setTimeout(() => Promise.reject('no stack'), 50) }\n",
        *("crash", "smoke", None, "dies"),
    ),
    Case("exits", f"\nprocess.exit(3)\n{FINE}", "exit", "import", 2, "dies"),
    Case(
        "hangs",
        "export const apply = () => new Promise(() => {})\n",
        "hang",
        "apply",
        None,
        "hangs",
    ),
    Case("import-hangs", f"await new Promise(() => {{}})\n{FINE}", "hang", "import", None, "hangs"),
    Case(
        "client-syntax", FINE, "client_syntax", "import", 3, "serves", **with_client("bad-ui", ")")
    ),
]

# The file under DSH's home, its text, and the kind, line and plugin to report. DSH dies of each.
FATAL_CONFIGS = {
    "bad-yaml": ("profiles/web/cordis.patch.yml", "- id: a\n  b: c: d\n", "bad_yaml", 2, None),
    "not-a-list": ("cordis.patch.yml", "# nothing here\n", "bad_yaml", None, None),
    "bad-manifest": ("profiles/web/package.json", '{\n"a": 1,,\n}', "bad_config", 2, None),
    "bad-override": (
        "cordis.patch.yml",
        "- id: webserver\n  config: {port: nope}\n",
        *("bad_config", None, "webserver"),
    ),
}


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def install(box: Sandbox, cases: Iterable[Case]) -> dict[str, Path]:
    """Add the plugins to the profile. Gives each one's main file."""
    profile, mains = box.home / "profiles" / "web", {}
    manifest = read_manifest(profile / "package.json") or json.loads(plain_manifest())
    patch = profile / "cordis.patch.yml"
    text = patch_file.read(patch) or "[]\n"
    for case in cases:
        installed = profile / "node_modules" / (case.package or "")
        folder = installed if case.package and not case.linked else box.root / "plugins" / case.id
        mains[case.id] = write(folder / case.file, case.code)
        for name, content in case.more.items():
            write(folder / name, content)
        if case.package:
            own = {"name": case.package, "version": "1.0.0", "main": case.file} | case.manifest
            write(folder / "package.json", json.dumps(own))
            manifest["dependencies"][case.package] = "1.0.0"
        if case.linked:
            installed.parent.mkdir(parents=True, exist_ok=True)
            installed.symlink_to(folder)
        if "cordis.patch.yml" in case.more:
            manifest["dsh"]["profile"]["bundles"].append(case.package)
        else:
            row = {"id": case.id, "name": case.package or str(mains[case.id])} | case.row
            row = {key: value for key, value in row.items() if value is not None}
            text = patch_file.with_rows(patch, text, [{"insert": [row]}])
    write(profile / "package.json", json.dumps(manifest))
    write(patch, text)
    return mains


def launch_of(box: Sandbox, *arguments: str) -> Launch:
    program, profile, *app = box.command
    return Launch(command.parse([program], [profile, *arguments, *app]), str(box.work), box.dsh_env)


def rehearser_for(box: Sandbox, **settings) -> Rehearser:
    chosen = RehearsalSettings(**settings)
    return Rehearser(launch_of(box), box.root / "state", lambda: chosen, lambda: None, Repairs)


def phases(box: Sandbox) -> dict[str, str | None]:
    """The state of each plugin in the running DSH."""
    entries = box.call("pluginInventory/list")["entries"]
    return {entry["entryId"].removeprefix("include:"): entry["fiberPhase"] for entry in entries}


def boot_until_death(box: Sandbox) -> subprocess.Popen[bytes]:
    box.output.write_bytes(b"")
    child = box.spawn(box.command)
    until(lambda: child.poll() is not None, 120, "DSH to die")
    return child


def repairs(rehearser):
    return Repairs(rehearser.launch, rehearser.folder)


def nested_aliases(levels: int = 9) -> str:
    """A patch file of about 600 bytes. Each level makes it ten times as large when written out."""
    lines = [f"    a{n + 1}: &a{n + 1} [{','.join([f'*a{n}'] * 10)}]\n" for n in range(levels)]
    return "- id: nothing\n  config:\n    a0: &a0 x\n" + "".join(lines)
