"""One instance's rehearsals: starting them, sharing them among callers, and caching verdicts."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import RehearsalSettings
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.protocol.verdict import Change, RehearsalStatus, Verdict
from dsh_rebound.rehearsal.changes import baseline, watcher
from dsh_rebound.rehearsal.changes.inputs import PROGRAM, Fingerprint, Inputs, Scanner
from dsh_rebound.rehearsal.trials import candidate, confine, report
from dsh_rebound.rehearsal.trials.events import Patience
from dsh_rebound.rehearsal.trials.investigation import Investigation
from dsh_rebound.rehearsal.trials.plan import Plan

log = logging.getLogger(__name__)

_WHOLE_PROFILE = "the profile"
_GATE_ATTEMPTS = 4
_LONGEST_QUEUE = 8


class GoodConfig(Protocol):
    """Keeps the config files of the last good boot."""

    def good_config(self) -> dict[Path, str | None]: ...

    def remember(self, config: dict[Path, str | None], late: set[str]) -> None: ...


class _Options(msgspec.Struct, frozen=True):
    rounds: int
    smoke_ms: int
    exempt: tuple[str, ...]


class _Cached(msgspec.Struct, frozen=True):
    fingerprint: Fingerprint
    options: _Options = msgspec.field(name="terms")
    verdict: Verdict


class _State(msgspec.Struct):
    version: int = 1
    baseline: Fingerprint | None = None
    cached: _Cached | None = None
    loaded: list[str] = []


class _Job:
    """A rehearsal. It is cancelled when its last caller stops waiting."""

    task: asyncio.Task[Verdict]

    def __init__(self, label: str, plan: Plan, options: _Options) -> None:
        self.label, self.plan, self.options = label, plan, options
        self.waiters = 0
        self.cancelled = threading.Event()

    async def join(self) -> Verdict:
        self.waiters += 1
        try:
            return await asyncio.shield(self.task)
        finally:
            self.waiters -= 1
            if not self.waiters and not self.task.done():
                self.cancelled.set()
                self.task.cancel()
                await asyncio.wait([self.task])


class Rehearser:
    def __init__(
        self,
        launch: Launch,
        folder: Path,
        settings: Callable[[], RehearsalSettings],
        on_change: Callable[[], None],
        good_config: Callable[[Launch, Path], GoodConfig],
    ) -> None:
        self.launch, self.folder, self._good_config = launch, folder, good_config
        self.patience = Patience()
        self._settings, self._on_change = settings, on_change
        self._file = folder / "rehearsal.json"
        try:
            self._state = files.load(self._file, _State, 1) or _State()
        except ReboundError as error:  # The file is only a cache.
            log.warning("%s Starting afresh.", error.message)
            self._state = _State()
        self._scanner = Scanner(self._state.loaded)
        self._jobs: list[_Job] = []
        self._one_at_a_time, self._saving = asyncio.Lock(), asyncio.Lock()
        self._watching = False
        self._unavailable: str | None = None
        self._rescan: asyncio.Task[Inputs] | None = None

    @property
    def _last_good(self) -> GoodConfig:
        return self._good_config(self.launch, self.folder)

    @property
    def status(self) -> RehearsalStatus:
        inputs, verdict, scope = self._scanner.latest, None, []
        if inputs is not None:
            scope = [str(path) for path, text in inputs.config.items() if text is not None]
            scope += list(inputs.profile.plugins)[:200]
            verdict = self._cached(inputs)
        if (verdict and self._scanner.changed()) or (inputs is None and self._state.cached):
            verdict = None
            self._rescan_soon()
        queue = [job.label for job in self._jobs]
        scanned = inputs.confirmed if inputs else None
        return RehearsalStatus(self._watching, scope, scanned, queue, verdict, self._unavailable)

    @property
    def last_change(self) -> Change | None:
        """The latest change since the last good boot. It looks at the disk, for a few ms."""
        inputs, good = self._scanner.scan(self.launch), self._state.baseline
        whole = inputs.change_since(good) if good else None
        if good and whole is None:
            return None
        for earlier in reversed(list(self._scanner.history)[:-1]):
            step = inputs.change_since(earlier.fingerprint)
            if step and step.plugins and (whole is None or set(step.plugins) <= set(whole.plugins)):
                return step
        return whole

    async def check(
        self,
        plugin: str | None = None,
        source: str | None = None,
        rounds: int | None = None,
        smoke_ms: int | None = None,
        *,
        by_person: bool,
    ) -> Verdict:
        """Rehearse now: everything, one plugin by ID, name or path, or a plugin's source text."""
        options = self._options(rounds, smoke_ms)
        if plugin is not None and (not plugin.strip() or "\0" in plugin or len(plugin) > 4096):
            raise ReboundError("usage", "Name a plugin by its ID, its package or its path.")
        inputs = await self._scan()
        if inputs.refused:  # The plugin may be named in a file that was not read.
            return await self._rehearse(inputs, options, _WHOLE_PROFILE, by_person=by_person)
        subject, extra = await asyncio.to_thread(self._subject, inputs, plugin, source)
        if subject:  # Asking for a plugin by name overrides its exemption.
            exempt = (n for n in options.exempt if set(subject).isdisjoint(inputs.profile.named(n)))
            options = replace(options, exempt=tuple(exempt))
        label = plugin or (candidate.SOURCE_ID if source else _WHOLE_PROFILE)
        verdict = await self._rehearse(inputs, options, label, by_person=by_person, extra=extra)
        return verdict if subject is None else report.only_for(verdict, subject)

    async def gate(self, *, by_person: bool) -> Verdict | None:
        """The verdict on what a restart would boot. None if nothing has changed."""
        if not self._settings().before_restart:
            return None
        for _ in range(_GATE_ATTEMPTS):
            inputs = await self._scan()
            if self._known_good(inputs):
                return None
            if verdict := self._cached(inputs):
                return verdict
            await self._rehearse(inputs, self._options(), _WHOLE_PROFILE, by_person=by_person)
        if verdict := self._cached(await self._scan()):
            return verdict
        raise ReboundError("cannot_rehearse", "The profile kept changing while it was rehearsed.")

    async def still_holds(self, verdict_at: float | None) -> bool:
        """Whether `gate` would give what it gave before: no verdict, or the one of that time."""
        inputs = await self._scan()
        if not self._settings().before_restart or self._known_good(inputs):
            return True
        verdict = self._cached(inputs)
        return verdict is not None and verdict.at == verdict_at

    async def take_stock(self) -> None:
        """Scan the profile now, so that a later edit is seen as a change."""
        await self._scan()

    async def mark_good(self, booted_at: float) -> None:
        """Note that the boot which began at this time was verified and has survived."""
        await self._scan()
        state, history = self._state, list(self._scanner.history)
        earlier = [state.baseline] if state.baseline else []
        inputs = baseline.as_booted(history, booted_at, earlier)
        late = baseline.late_files(inputs, booted_at, earlier)
        state.baseline = baseline.fingerprint_at_boot(inputs, late, booted_at)
        cached = state.cached
        if cached and inputs.matches(cached.fingerprint) and inputs.matches(state.baseline):
            state.cached = replace(cached, verdict=report.after_good_boot(cached.verdict))
        await asyncio.to_thread(self._last_good.remember, inputs.config, late)
        await self._save()
        self._on_change()

    async def catch_up(self) -> None:
        """Rehearse changes made while nothing was watching, so that a restart need not wait."""
        if self._settings().watch and not await asyncio.to_thread(confine.why_unconfined):
            await self._in_background(await self._scan())

    async def watch(self) -> None:
        """Rehearse after each change, until cancelled."""
        self._unavailable = await asyncio.to_thread(confine.why_unconfined)
        try:
            while True:
                if self._unavailable is None and self._settings().watch:
                    await self._watch_while_enabled()
                self._set_watching(False)
                await asyncio.sleep(1)
        finally:
            self._watching = False

    def _options(self, rounds: int | None = None, smoke_ms: int | None = None) -> _Options:
        given = {"rounds": rounds, "smoke_ms": smoke_ms}
        chosen = msgspec.structs.asdict(self._settings())
        try:
            chosen |= {name: value for name, value in given.items() if value is not None}
            valid = msgspec.convert(chosen, RehearsalSettings)
        except msgspec.ValidationError as error:
            message = f"Use 1 to 4 rounds and a smoke run of 0 to 60000 ms ({error})."
            raise ReboundError("usage", message) from error
        return _Options(valid.rounds, valid.smoke_ms, valid.exempt)

    def _subject(
        self, inputs: Inputs, plugin: str | None, source: str | None
    ) -> tuple[list[str] | None, candidate.Candidate | None]:
        if source is not None:
            extra = candidate.from_source(self.launch, inputs.profile, source, plugin)
        elif plugin is None:
            return None, None
        elif known := candidate.in_profile(self.launch, inputs.profile, plugin):
            return [*known, plugin], None
        else:
            extra = candidate.from_name(self.launch, inputs.profile, plugin)
        return [each.id for each in extra.plugins], extra

    async def _scan(self) -> Inputs:
        return await asyncio.to_thread(self._scanner.scan, self.launch)

    def _rescan_soon(self) -> None:
        with suppress(RuntimeError):  # no event loop
            if self._rescan is None or self._rescan.done():
                self._rescan = asyncio.get_running_loop().create_task(self._rescan_and_notify())

    async def _rescan_and_notify(self) -> Inputs:
        inputs = await self._scan()
        self._on_change()
        return inputs

    def _known_good(self, inputs: Inputs) -> bool:
        if self._state.baseline is None:
            return set(inputs.fingerprint.files) == {PROGRAM}  # DSH as it ships
        return inputs.matches(self._state.baseline)

    def _cached(self, inputs: Inputs) -> Verdict | None:
        cached = self._state.cached
        current = (
            cached and cached.options == self._options() and inputs.matches(cached.fingerprint)
        )
        return cached.verdict if cached and current else None

    async def _save(self) -> None:
        async with self._saving:
            self._state.loaded = self._scanner.loaded
            await asyncio.to_thread(files.save, self._file, replace(self._state), durable=False)

    async def _rehearse(
        self,
        inputs: Inputs,
        options: _Options,
        label: str,
        *,
        by_person: bool,
        extra: candidate.Candidate | None = None,
        background: bool = False,
    ) -> Verdict:
        self._unavailable = why = await asyncio.to_thread(confine.why_unconfined)
        if why and not by_person and not inputs.refused:  # A refusal boots nothing.
            raise ReboundError("cannot_rehearse", f"{why} Only a person can start one unconfined.")
        for job in self._jobs:
            same = job.options == options and job.plan.candidate == extra
            if same and inputs.matches(job.plan.inputs.fingerprint) and not job.cancelled.is_set():
                return await job.join()
        if len(self._jobs) >= _LONGEST_QUEUE:
            raise ReboundError(
                "cannot_rehearse", "Too many rehearsals are waiting. Try again soon."
            )
        off = frozenset(each for name in options.exempt for each in inputs.profile.named(name))
        tool = None if why else confine.tool()
        plan = Plan(self.launch, inputs, tool, options.rounds, options.smoke_ms, self.patience)
        job = _Job(label, replace(plan, candidate=extra, off=off, background=background), options)
        job.task = asyncio.create_task(self._run(job))
        self._jobs.append(job)
        job.task.add_done_callback(lambda _: self._finished(job))
        self._on_change()
        return await job.join()

    def _finished(self, job: _Job) -> None:
        self._jobs.remove(job)
        self._on_change()

    def _investigate(self, job: _Job) -> tuple[Verdict, list[str]]:
        good = job.plan.inputs.config | self._last_good.good_config()
        investigation = Investigation(job.plan, self._state.baseline, good, job.cancelled)
        return investigation.run(), investigation.loaded

    async def _run(self, job: _Job) -> Verdict:
        async with self._one_at_a_time:
            before = await self._scan()
            began = time.time()
            work = asyncio.ensure_future(asyncio.to_thread(self._investigate, job))
            try:
                verdict, loaded = await asyncio.shield(work)
            except asyncio.CancelledError:
                job.cancelled.set()
                await asyncio.gather(
                    work, return_exceptions=True
                )  # Waits for the trial DSH to end.
                raise
        if job.plan.candidate is None:
            self._scanner.track(loaded)
            after, planned = await self._scan(), job.plan.inputs.fingerprint
            # The times also expose an edit that was taken back while the trial ran.
            unchanged = all(
                after.changed_at.get(p) == before.changed_at.get(p) for p in planned.files
            )
            if unchanged and before.matches(planned) and job.options == self._options():
                self._state.cached = _Cached(replace(planned, at=began), job.options, verdict)
                await self._save()
        return verdict

    def _set_watching(self, watching: bool) -> None:
        if watching != self._watching:
            self._watching = watching
            self._on_change()

    async def _watch_while_enabled(self) -> None:
        seen = await self._scan()
        pending: asyncio.Task[None] | None = None
        try:
            while self._settings().watch:
                launch, folders = self.launch, await asyncio.to_thread(self._scanner.folders)
                self._set_watching(True)
                async with aclosing(watcher.ticks(folders)) as ticks:
                    async for changed in ticks:
                        if not self._settings().watch or launch is not self.launch:
                            break
                        if not changed and self._scanner.latest is seen:
                            continue
                        inputs = await self._scan()
                        if not inputs.matches(seen.fingerprint):
                            if pending:
                                pending.cancel()
                            pending = asyncio.create_task(self._in_background(inputs))
                        if inputs is not seen:  # Folders may have come, gone or been replaced.
                            seen = inputs
                            break
                if launch.command.program != self.launch.command.program:
                    seen = (
                        await self._scan()
                    )  # A different DSH has booted: not an edit to rehearse.
        finally:
            if pending:
                pending.cancel()
                await asyncio.wait([pending])

    async def _in_background(self, inputs: Inputs) -> None:
        self._on_change()
        if not self._known_good(inputs) and self._cached(inputs) is None:
            try:
                options = self._options()
                await self._rehearse(
                    inputs, options, _WHOLE_PROFILE, by_person=False, background=True
                )
            except ReboundError as error:
                log.warning("A rehearsal after a change failed: %s", error.message)
