"""`make soak`: source-compensation on many random schedules, and on every schedule of some small workloads.

`naive` runs on the same schedules, to show that they can break an algorithm.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from random import Random

import click

from streamlab.data.arrivals import Arrivals
from streamlab.data.engine import sealed
from streamlab.warehouse.algorithm import Level, WarehouseAlgorithm
from streamlab.warehouse.cases import TOGETHER, TWO_DELETES, TWO_INSERTS, random_small
from streamlab.warehouse.checker import History, check
from streamlab.warehouse.interleavings import histories
from streamlab.warehouse.naive import Naive
from streamlab.warehouse.network import Simulation
from streamlab.warehouse.oracle import Oracle
from streamlab.warehouse.settings import Network
from streamlab.warehouse.source_compensation import SourceCompensation
from streamlab.warehouse.system import Script, System

SCHEDULES_PER_WORKLOAD = 10
_THIRD = [("r2", -1, (2, 3))]
EXHAUSTED = {
    "two inserts": (TWO_INSERTS, 1),
    "two deletes": (TWO_DELETES, 1),
    "two inserts at one source": (TWO_INSERTS._replace(placement=TOGETHER), 1),
    "two inserts and a delete": (TWO_INSERTS._replace(commits=[*TWO_INSERTS.commits, _THIRD]), 0),
}
"""Workloads, with the number of messages that may be repeated."""

Make = Callable[[], WarehouseAlgorithm]


def random_levels(
    make: Make, schedules: int, seed: int = 1, *, unruly: bool = True, keyed: bool = False, sources: int | None = None
) -> Iterator[Level]:
    """The level that each schedule reaches. On an `unruly` network, messages are reordered and repeated."""
    random, connection = Random(seed), sealed(threads=1)
    for number in range(schedules):
        if number % SCHEDULES_PER_WORKLOAD == 0:
            built = random_small(random, random.randint(4, 12), keyed=keyed, sources=sources).built()
            script, oracle = Script(built), Oracle(built, connection)
        reorder, repeat = (random.uniform(0.1, 0.6) * unruly for _ in range(2))
        network = Network(jitter=1, reorder=reorder, repeat=repeat, clock_skew=random.choice([0.01, 1, 3600]))
        times = Arrivals(random.choice([30, 100, 1000]), "poisson", random.getrandbits(32))
        with closing(System(script, make())) as system:
            Simulation(system, network, random.getrandbits(32)).run(times.draw(len(built.committers)).tolist())
            yield proved(system.history(), oracle)


def proved(history: History, oracle: Oracle) -> Level:
    """The level, unless the algorithm reached it by luck, at other cuts than it named."""
    verdict = check(history, oracle)
    return verdict.level if verdict.misnamed is None else min(verdict.level, Level.CONVERGENT)


@click.command()
@click.option("--schedules", default=10_000, show_default=True, type=click.IntRange(1))
@click.option("--seed", default=1, show_default=True)
def main(schedules: int, seed: int) -> None:
    """Exits with status 1 unless source-compensation is complete on every schedule, or with `batch` strong."""

    def report(title: str, levels: Iterator[Level], promise: Level = Level.COMPLETE) -> bool:
        counts = Counter(levels)
        click.echo(f"{title}: {', '.join(f'{counts[level]:,} {level.word}' for level in sorted(counts))}")
        return bool(counts) and min(counts) >= promise

    make = partial(SourceCompensation, SourceCompensation.Options(trim_every=1))
    plain = partial(SourceCompensation, SourceCompensation.Options())
    passed = [report("source-compensation, random schedules", random_levels(make, schedules, seed))]
    batched = partial(SourceCompensation, SourceCompensation.Options(batch=True))
    passed.append(report("the same, batched", random_levels(batched, schedules, seed), Level.STRONG))
    report("naive, the first tenth of them", random_levels(partial(Naive, None), schedules // 10, seed))
    for name, (small, repeats) in EXHAUSTED.items():
        built = small.built()
        oracle, every = Oracle(built), histories(Script(built), plain, ordered=False, repeats=repeats)
        title = f"source-compensation, every schedule of {name}{', with a repeat' * repeats}"
        passed.append(report(title, (proved(history, oracle) for history in every)))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
