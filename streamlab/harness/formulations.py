"""Finds a peer's fastest formulation by timing each."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Choice = TypeVar("Choice", bound=Hashable)

FINALISTS = 3
CLOSE, WARMING_SECONDS = 1.3, 0.2
"""A choice is out if it took over `CLOSE` times the least, and more on top than an engine needs to warm up."""
LONG_SECONDS = 2.0
"""Warming up is lost in a run this long, so none is repeated."""


def fastest(
    choices: Sequence[Choice], prepared: Callable[[Choice], AbstractContextManager[Callable[[], Any]]]
) -> Choice:
    """Each runs once, and the best few again. `prepared(choice)` does what is off the clock, and gives the rest."""

    def seconds(choice: Choice) -> float:
        with prepared(choice) as run:
            began = time.perf_counter()
            run()
            return time.perf_counter() - began

    if len(choices) == 1:
        return choices[0]
    first = {choice: seconds(choice) for choice in choices}
    least, ranked = min(first.values()), sorted(first, key=first.__getitem__)
    finalists = [choice for choice in ranked[:FINALISTS] if first[choice] <= CLOSE * least + WARMING_SECONDS]
    if len(finalists) == 1 or least > LONG_SECONDS:
        return ranked[0]
    return min(finalists, key=lambda choice: min(first[choice], seconds(choice)))
