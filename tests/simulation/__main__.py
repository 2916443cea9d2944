"""python -m tests.simulation [SEED]..."""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

from tests.simulation.plan_generator import TABLE_COUNT
from tests.simulation.seed_check import check_seed


@click.command()
@click.argument("seeds", nargs=-1, type=int)
@click.option(
    "--table-days", default=1_000, show_default=True, help="Table-days to simulate, if no SEED is given."
)
@click.option("--jobs", default=os.cpu_count(), help="Number of worker processes.")
def main(seeds, table_days, jobs):
    """Each seed is one day of a fleet. Exits with 1 if an invariant does not hold."""
    totals = Counter()
    with ProcessPoolExecutor(jobs) as pool:
        for counts, reports in pool.map(check_seed, seeds or range(table_days // TABLE_COUNT)):
            totals.update(counts)
            for report in reports:
                click.echo(f"{report}\n")
    click.echo(", ".join(f"{total:,} {name}" for name, total in totals.items()))
    sys.exit(1 if totals["violations"] else 0)


if __name__ == "__main__":
    main()
