"""The gate, the watcher, single checks and recovery, on real DSH."""

import asyncio
import time

import pytest

from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.demo.sandbox import until
from dsh_rebound.dsh.profile import patch_file
from dsh_rebound.rehearsal.rehearser import Rehearser
from dsh_rebound.rehearsal.trials.events import Patience
from dsh_rebound.repair.diagnosis import diagnose
from dsh_rebound.repair.repairs import Repairs
from tests.support import corpus
from tests.support.corpus import FINE, TIMER_CRASH, Case, repairs

pytestmark = pytest.mark.needs("bwrap")
QUICK = {"rounds": 1, "smoke_ms": 100}


async def eventually(probe):
    async with asyncio.timeout(120):
        while not (found := probe()):
            await asyncio.sleep(0.02)
    return found


def severities(verdict):
    return {finding.plugin: finding.severity for finding in verdict.findings}


def test_the_gate_shares_and_keeps_a_verdict_but_never_a_stale_one(box):
    mains = corpus.install(box, [Case("p", "export { apply } from 'dependency'\n", package="p")])
    modules = mains["p"].parent.parent
    corpus.write(modules / "dependency/package.json", '{"main": "index.mjs"}')
    corpus.write(modules / "dependency/index.mjs", "export { apply } from './deep.mjs'\n")
    deep = corpus.write(modules / "dependency/deep.mjs", FINE)

    async def scenario():
        rehearser = corpus.rehearser_for(box, **QUICK)
        first, second = await asyncio.gather(*(rehearser.gate(by_person=False) for _ in "12"))
        assert first.outcome == "ok"
        assert first == second == rehearser.status.verdict
        assert await corpus.rehearser_for(box, **QUICK).gate(by_person=False) == first
        await rehearser.mark_good(time.time())
        assert await rehearser.gate(by_person=False) is None
        deep.write_text("export function apply() {)\n")
        assert rehearser.status.verdict is None
        [finding] = (await rehearser.gate(by_person=False)).findings
        assert (finding.plugin, finding.file, finding.preexisting) == ("p", str(deep), False)

    asyncio.run(scenario())


def test_only_what_was_broken_at_the_last_good_boot_is_let_through(box):
    victim = (
        "export function apply() {\n  setTimeout(() => {\n"
        "    if (globalThis.newcomer) throw new Error('upset')\n  }, 50)\n}\n"
    )
    old = "export function apply() { process.exit(1) }\n"
    corpus.install(
        box,
        [
            Case("old", old),
            Case("victim", f"export const inject = ['appReady', 'connection']\n{victim}"),
        ],
    )

    async def scenario():
        rehearser = corpus.rehearser_for(box, **QUICK)
        await rehearser.mark_good(time.time())
        corpus.install(box, [Case("new", f"globalThis.newcomer = true\n{FINE}")])
        return await rehearser.gate(by_person=False)

    verdict = asyncio.run(scenario())
    assert severities(verdict) == {"old": "warning", "victim": "fatal"}
    assert [finding.plugin for finding in verdict.findings if finding.preexisting] == ["old"]


def test_the_watcher_rehearses_edits_and_nothing_else(box):
    mains = corpus.install(box, [Case("linked", package="corpus-linked", linked=True)])
    settings, queued = [RehearsalSettings(**QUICK)], []

    async def scenario():
        rehearser = Rehearser(
            corpus.launch_of(box),
            box.root / "state",
            lambda: settings[0],
            lambda: queued.extend(rehearser.status.queue),
            Repairs,
        )
        watch = asyncio.create_task(rehearser.watch())
        await eventually(lambda: rehearser.status.watching)
        assert "linked" in rehearser.status.scope
        await asyncio.to_thread(box.start)
        await asyncio.to_thread(box.new_session, "Hello")
        bridge = corpus.write(box.home / "rebound/bridge/index.js", FINE)
        row = {"insert": [{"id": "dsh-rebound", "name": str(bridge)}]}
        patch_file.add_block(box.home / "cordis.patch.yml", "bridge", [row])
        written = time.time()
        await eventually(lambda: rehearser.status.last_scan > written)
        mains["linked"].write_text("export function apply() { throw new Error('edited') }\n")
        assert queued == []

        verdict = await eventually(lambda: rehearser.status.verdict)
        assert "edited" in verdict.findings[0].message
        assert rehearser.last_change.plugins == ["linked"]
        settings[0] = RehearsalSettings(watch=False, **QUICK)
        await eventually(lambda: not rehearser.status.watching)
        watch.cancel()
        await asyncio.wait([watch])

    asyncio.run(scenario())


def test_source_text_is_checked_without_being_installed(box):
    source = (
        "import { Service } from '@deepseek-ai/cordis'\nlet times = 0\nexport function apply() {\n"
        "  if (times++) throw new Error('only once')\n}\n"
    )
    corpus.install(box, corpus.SURVIVABLE[:1])
    rehearser = corpus.rehearser_for(box)
    verdict = asyncio.run(rehearser.check(source=source, rounds=3, smoke_ms=0, by_person=False))
    [finding], [report] = verdict.findings, verdict.plugins
    assert (finding.severity, finding.round, finding.line) == ("warning", 2, 4)
    assert [each.failed for each in report.rounds][:2] == [[], ["apply"]]
    assert rehearser.status.verdict is None
    assert not list(box.home.rglob("rehearsed-source*"))


def test_a_folder_is_checked_as_if_it_were_linked(box):
    corpus.install(box, [Case("other", package="@dev/other")])
    folder = box.work / "my plugin"
    manifest = (
        '{"name": "@dev/mine", "version": "1.0.0", "main": "a.mjs",'
        ' "peerDependencies": {"@deepseek-ai/cordis": "*"}, "dsh": {"bundle": {"patch": "p.yml"}}}'
    )
    corpus.write(folder / "package.json", manifest)
    corpus.write(folder / "p.yml", "- insert: [{id: mine, name: '@dev/mine'}]\n")
    corpus.write(folder / "a.mjs", f"import '@deepseek-ai/cordis'\n{FINE}")
    verdict = asyncio.run(corpus.rehearser_for(box, **QUICK).check("my plugin", by_person=False))
    assert [(report.plugin, report.outcome) for report in verdict.plugins] == [("mine", "ok")]


def test_a_crash_that_comes_after_the_smoke_run_is_still_fatal(box):
    late = (
        "export function apply(ctx) {\n"
        "  ctx.get('appReady').onReady(() => setTimeout(() => { throw Error('late') }, 300))\n}\n"
    )
    corpus.install(box, [Case("late", late, row={"id": None})])
    verdict = asyncio.run(corpus.rehearser_for(box, smoke_ms=100).check(by_person=False))
    assert [(f.severity, f.kind, f.line) for f in verdict.findings] == [("fatal", "crash", 2)]


def test_a_plugin_that_spins_without_a_trace_is_found_by_elimination(box):
    corpus.install(box, [Case("innocent"), Case("spins", "for (;;) {}\n")])
    rehearser = corpus.rehearser_for(box, **QUICK)
    rehearser.patience = Patience(spin_cpu_seconds=3)
    verdict = asyncio.run(rehearser.check("spins", by_person=False))
    assert [(f.plugin, f.severity, f.kind) for f in verdict.findings] == [
        ("spins", "fatal", "hang")
    ]


def test_from_a_sudden_death_through_safe_mode_and_rollback(box):
    corpus.install(box, [Case("old")])
    patch = box.home / "profiles/web/cordis.patch.yml"
    good, rehearser = patch.read_text(), corpus.rehearser_for(box)
    began = time.time()
    child = box.start()
    asyncio.run(rehearser.mark_good(began))

    corpus.install(box, [Case("silent", "process.exit(0)\n")])
    broken = patch.read_text()
    until(lambda: child.poll() is not None, 120, "the live reload to kill DSH")
    diagnosis = diagnose(box.output.read_text(), rehearser.launch, rehearser.last_change)
    assert diagnosis.blamed == ["silent"]

    assert (
        repairs(rehearser).enter_safe_mode(diagnosis.blamed)
        == repairs(rehearser).safe_mode()
        == ["silent"]
    )
    began = time.time()
    box.start()
    assert (corpus.phases(box)["old"], corpus.phases(box)["silent"]) == ("active", None)
    asyncio.run(rehearser.mark_good(began))

    assert "silent" in repairs(rehearser).rollback_preview().diff
    repairs(rehearser).rollback()
    assert (patch.read_text(), repairs(rehearser).safe_mode()) == (good, [])
    assert not (box.home / "cordis.patch.yml").exists()
    repairs(rehearser).undo_rollback()
    assert patch.read_text() == broken


def test_dsh_loads_our_rows_and_they_outlive_its_settings_page(box):
    ours = corpus.write(box.root / "a b" / "我们.mjs", FINE)
    patches = [box.home / "profiles/web/cordis.patch.yml", box.home / "cordis.patch.yml"]
    corpus.write(patches[0], "# mine\n[ {id: hmr, disabled: !!js 1 > 2}, ]")
    patches[1].write_bytes("\ufeff# mine\r\n  - id: hmr\r\n    disabled: false".encode())
    editor = (
        "export const inject = ['configEditor', 'appReady']\nexport function apply(ctx) {\n"
        "  const entry = () => ctx.configEditor.entries().find((e) => e.options.id === 'ours0')\n"
        "  ctx.appReady.onReady(() => ctx.configEditor.edit(entry(), () => ({ edited: 1 })))\n}\n"
    )
    for index, patch in enumerate(patches):
        row = {"insert": [{"id": f"ours{index}", "name": ours.as_uri()}]}
        patch_file.add_block(patch, "bridge", [row])
    row = {"id": "editor", "name": str(corpus.write(box.root / "editor.mjs", editor))}
    patch_file.add_block(patches[1], "editor", [{"insert": [row]}])
    box.start()
    until(lambda: "edited" in patches[0].read_text(), 60)
    until(lambda: {corpus.phases(box)[name] for name in ("ours0", "ours1")} == {"active"})

    patch_file.remove_block(patches[0], "bridge")
    text = patches[0].read_text()
    assert [row["id"] for row in patch_file.rows_of(patches[0], text)] == ["hmr", "ours0"]
    assert "# mine" in text
    assert "!!js" in text


def test_safe_mode_reaches_a_row_with_no_id_in_an_overlay(box):
    corpus.write(box.work / "bad.mjs", TIMER_CRASH)
    overlay = corpus.write(box.work / "extra.yml", "- insert:\n  - name: ./bad.mjs\n")
    rehearser = corpus.rehearser_for(box, **QUICK)
    rehearser.launch = corpus.launch_of(box, "--patch", "extra.yml")
    repairs(rehearser).enter_safe_mode([])
    verdict = asyncio.run(rehearser.check(by_person=False))
    assert (verdict.outcome, [report.outcome for report in verdict.plugins]) == ("ok", ["skipped"])
    repairs(rehearser).leave_safe_mode()
    assert overlay.read_text() == "- insert:\n  - name: ./bad.mjs\n"
