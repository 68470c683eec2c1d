"""What a rehearsal costs. Run `python -m tests.benchmarks.rehearsal`."""

import asyncio
import json
import statistics
import time

from dsh_rebound.demo.sandbox import Sandbox
from tests.support import corpus

_CHECKS = 3
_GATES = 21
_PACKAGES, _FILES_EACH = 500, 40


def _plugins(count: int) -> list[corpus.Case]:
    return [corpus.Case(f"plugin-{n}", package=f"plugin-{n}") for n in range(count)]


def _check_seconds(box: Sandbox) -> float:
    began = time.perf_counter()
    verdict = asyncio.run(corpus.rehearser_for(box).check(by_person=False))
    assert verdict.outcome == "ok", verdict
    return time.perf_counter() - began


async def _cached_gate_ms(box: Sandbox) -> float:
    """Twenty plugins that depend on a `node_modules` of 20,000 files."""
    modules = box.home / "profiles" / "web" / "node_modules"
    for package in range(_PACKAGES):
        corpus.write(modules / f"library-{package}" / "package.json", "{}")
        for file in range(_FILES_EACH - 1):
            corpus.write(modules / f"library-{package}" / f"{file or 'index'}.js", "")
    for number in range(20):
        path = modules / f"plugin-{number}" / "package.json"
        needs = [f"library-{n}" for n in range(number, _PACKAGES, 20)]
        manifest = json.loads(path.read_text()) | {"dependencies": dict.fromkeys(needs, "*")}
        path.write_text(json.dumps(manifest))
        imports = "".join(f"import '{name}'\n" for name in needs)
        path.with_name("index.mjs").write_text(imports + corpus.FINE)
    rehearser = corpus.rehearser_for(box)
    verdict = await rehearser.gate(by_person=False)
    assert verdict is not None and verdict.outcome == "ok", verdict
    times = []
    for _ in range(_GATES):
        began = time.perf_counter()
        assert await rehearser.gate(by_person=False) is verdict
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def measure() -> dict[str, float]:
    with Sandbox() as small, Sandbox() as large:
        corpus.install(small, _plugins(1))
        corpus.install(large, _plugins(20))
        pairs = [(_check_seconds(small), _check_seconds(large)) for _ in range(_CHECKS)]
        one, twenty = (statistics.median(times) for times in zip(*pairs, strict=True))
        return {
            "check_1_plugin_s": one,
            "check_20_plugins_s": twenty,
            "check_20_to_1_ratio": twenty / one,
            "cached_verdict_ms": asyncio.run(_cached_gate_ms(large)),
        }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.2f}")
