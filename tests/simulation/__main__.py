"""Play many histories: `python -m tests.simulation 10000`."""

import click

from tests.simulation.histories import play


@click.command()
@click.argument("count", type=int)
@click.option("--seed", default=1)
@click.option("--shrink/--no-shrink", default=True, help="Look for a shorter failing history.")
def main(count, seed, shrink):
    play(count, seed, shrink=shrink)
    print(f"Every promise was kept in {count} histories of seed {seed}.")


main()
