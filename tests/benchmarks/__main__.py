"""The benchmark: `python -m tests.benchmarks [PART...]`. It prints Markdown."""

import argparse

from tests.benchmarks import endurance, keeper, managers, rehearsal, restart


def figures(values):
    yield "| Figure | Value |\n|---|---|"
    yield from (f"| {name} | {value:.2f} |" for name, value in values.items())


def sessions(rounds):
    for stored, running in ((100, 5), (1000, 50)):
        yield f"\n{stored} stored, {running} running\n"
        yield from figures(keeper.sessions(rounds, stored, running))


PARTS = {
    "small": lambda rounds: restart.report(restart.measure(rounds, 3, 0)),
    "large": lambda rounds: restart.report(restart.measure(rounds, 1000, 20)),
    "reload": lambda rounds: restart.report(
        restart.measure(rounds, 3, 0, reload=True, ways=["sidebar"])
    ),
    "keeper": lambda _: figures(keeper.footprint()),
    "sessions": sessions,
    "rehearsal": lambda _: figures(rehearsal.measure()),
    "managers": lambda rounds: managers.report(managers.measure(rounds)),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"Of {', '.join(PARTS)}. Default: all.")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--endurance", type=int, metavar="RESTARTS", help="Run only this instead.")
given = parser.parse_args()
PARTS |= {"endurance": lambda _: endurance.report(given.endurance)}
for part in ["endurance"] if given.endurance else given.parts or list(PARTS)[:-1]:
    print(f"\n## {part}\n")
    for line in PARTS[part](given.rounds):
        print(line, flush=True)
