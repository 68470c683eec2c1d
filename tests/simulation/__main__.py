"""Play many histories: `python -m tests.simulation 10000`."""

import click

from tests.simulation.histories import play
from tests.simulation.mutants import MUTANTS


@click.command()
@click.argument("count", type=int)
@click.option("--seed", default=1)
@click.option("--shrink/--no-shrink", default=True, help="Look for a shorter failing history.")
@click.option("--without", type=click.Choice(list(MUTANTS)), help="Take a safeguard out.")
def main(count, seed, shrink, without):
    for change in MUTANTS[without]() if without else ():
        change.start()
    play(count, seed, shrink=shrink)
    print(f"Every promise was kept in {count} histories of seed {seed}.")


main()
