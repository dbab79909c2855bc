"""Which colour, marker, dash and hatch an algorithm has. They follow its name, so they are the same in every study."""

import zlib
from collections.abc import Mapping
from itertools import chain, count
from pathlib import PurePath
from typing import NamedTuple


class Look(NamedTuple):
    color: str
    marker: str | tuple[int, int, int]
    dashes: tuple[float, ...]
    hatch: str


# Okabe and Ito's colours, then Paul Tol's. Markers, dashes and hatches tell them apart in grey.
_LOOKS = (
    Look("#0072B2", "o", (), ""),
    Look("#D55E00", "s", (4, 1.5), "////"),
    Look("#009E73", "^", (4, 1.2, 1, 1.2), "xxxx"),
    Look("#CC79A7", "D", (2, 1), "\\\\\\\\"),
    Look("#E69F00", "v", (6, 2), "----"),
    Look("#56B4E9", "P", (3, 1, 1, 1, 1, 1), "//"),
    Look("#444444", "*", (3, 2.5), "++++"),
    Look("#882255", "<", (5, 1, 2.5, 1), "||||"),
    Look("#999933", ">", (5, 3.5), "\\\\"),
    Look("#332288", "h", (2, 1, 2, 3), "xx"),
    Look("#999999", "p", (1, 1, 3, 1), "//////"),
    Look("#AA4499", "X", (3, 1), "...."),
    Look("#225555", "d", (2, 2), "++"),
    Look("#EE6677", (4, 1, 0), (5, 1), "||"),
    Look("#663333", (6, 1, 0), (1, 1, 1, 1, 4, 2), "ooo"),
)
_SPARE = (12, 13, 14, 15)
"""For plug-ins, and for a second entry of one algorithm."""

BUILT_IN = {  # no two of one family share a look
    **{"duckdb": 5, "polars": 6, "sqlite": 9, "lmdb": 10, "pathway": 10, "bytewax": 10, "recompute": 2},
    **{"rangemesh": 1, "meshjoin": 2, "partitioned-meshjoin": 3, "hybridjoin": 4, "index-lookup": 7, "cachejoin": 8},
    **{"cached-meshjoin": 11, "materialized": 1, "chain": 2},
    **{"counting": 1, "larson-zhou": 3, "term-delta": 4, "griffin-kumar": 7},
    **{"source-compensation": 1, "sweep": 3, "strobe": 4, "eca": 5, "naive": 7},
    **{"shared-slices": 1, "memory-db": 3, "tuple-driven": 4},
    **{"subwindow": 1, "symmetric-hash": 3},
    **{"compiled": 1, "interpreted": 2},
    **{"lazy-dfa": 1, "dom": 2, "yfilter": 3, "sax": 4},
    **{"range-merge": 1, "merge-first": 2, "semi-join": 3},
}


def look(number: int) -> Look:
    """They count from 1. Past the last, the colours come round again with other markers."""
    turn, place = divmod(number - 1, len(_LOOKS))
    return _LOOKS[(place + turn) % len(_LOOKS)]._replace(color=_LOOKS[place].color)


def assign_looks(names: Mapping[str, str], chosen: Mapping[str, int]) -> dict[str, Look]:
    """A different look for each label, given its algorithm's name or path and the config's own choices.

    >>> assign_looks({"half": "meshjoin", "meshjoin": "meshjoin"}, {})["meshjoin"] == look(BUILT_IN["meshjoin"])
    True
    """
    numbers = dict(chosen)
    for label in sorted(names, key=lambda label: label != names[label]):
        if (own := BUILT_IN.get(names[label])) and own not in numbers.values():
            numbers.setdefault(label, own)
    for label in sorted(names.keys() - numbers.keys()):
        key = label if names[label] in BUILT_IN else PurePath(names[label]).stem
        first = zlib.crc32(key.encode(errors="replace")) % len(_SPARE)
        wanted = chain(_SPARE[first:], _SPARE, count(1))
        numbers[label] = next(number for number in wanted if number not in numbers.values())
    return {label: look(number) for label, number in numbers.items()}
