"""A small join that loads an algorithm's kernels, in a trial's process or on a worker."""

from collections.abc import Callable
from typing import Literal

from streamlab.deltajoin import generated, threads
from streamlab.deltajoin.algorithm import DeltaJoin
from streamlab.deltajoin.node import Node
from streamlab.deltajoin.settings import Workload
from streamlab.deltajoin.workload import Built
from streamlab.harness.meters import Meter


def small(keys: Literal["dense", "sparse"] = "sparse") -> Built:
    return generated.build(Workload(rows=200, changed=0.2, selectivity=0.5, zipf=0.5, keys=keys), 1)


def rehearse(algorithm: Callable[[], DeltaJoin]) -> None:
    built = small()
    threads.run(lambda part: Node(built.query, built.loaders(part, 2), part, 2, 1, False), algorithm, 2, Meter())
