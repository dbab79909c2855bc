"""The right answer to many plain paths at once, by DuckDB's joins. It shares no step with the algorithms.

A path of names and `*` depends only on the names from the root to an element. So all trees become one *guide* with a
node for each distinct such chain, and each distinct prefix of the queries is joined with it once. Node 0 is the root,
prefix 0 is empty, and name 0 is `*`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import numbers
from streamlab.data.engine import connect
from streamlab.folders import cache_folder

_STEP = re.compile(r"(//?)(\*|[A-Za-z_][A-Za-z0-9_.-]*+)")
PLAIN = re.compile(f"(?:{_STEP.pattern})+")
_SQL = """
WITH RECURSIVE
    above(node, name, ancestor, is_parent) AS (
        SELECT id, name, parent, true FROM guide
        UNION ALL SELECT node, above.name, parent, false FROM above JOIN guide ON id = ancestor),
    moves AS MATERIALIZED (
        SELECT ancestor, node, deep, unnest([name, 0]) AS name
        FROM above, (VALUES (0), (1)) AS axes(deep) WHERE deep = 1 OR is_parent),
    reached(prefix, node) AS (
        SELECT 0::BIGINT, 0::BIGINT
        UNION ALL SELECT DISTINCT prefixes.id, moves.node
        FROM reached JOIN prefixes ON parent = prefix
        JOIN moves ON ancestor = reached.node AND moves.deep = prefixes.deep AND moves.name = prefixes.name)
SELECT DISTINCT tree, query FROM reached JOIN ends USING (prefix) JOIN occurrences USING (node)"""


def matches(trees: Sequence[Any], queries: Mapping[int, str]) -> Iterator[tuple[int, int]]:
    """Each tree's place, with each of the `PLAIN` queries that selects an element in it."""
    names = {"*": 0}
    guide: dict[tuple[int, int], int] = {}
    occurrences = set()
    for place, tree in enumerate(trees):
        nodes = {None: 0}
        for element in tree.iter("*"):
            nodes[element] = _numbered(guide, nodes[element.getparent()], names.setdefault(element.tag, len(names)))
            occurrences.add((nodes[element], place))
    prefixes: dict[tuple[int, int, int], int] = {}
    ends = []
    for query, text in queries.items():
        prefix = 0
        for axis, name in _STEP.findall(text):
            prefix = _numbered(prefixes, prefix, axis == "//", names.get(name, -1))
        ends.append((prefix, query))
    tables = {
        "guide": _table([(*key, id) for key, id in guide.items()], "parent", "name", "id"),
        "occurrences": _table(list(occurrences), "node", "tree"),
        "prefixes": _table([(*key, id) for key, id in prefixes.items()], "parent", "deep", "name", "id"),
        "ends": _table(ends, "prefix", "query"),
    }
    with connect(cache_folder()) as connection:
        for name, table in tables.items():
            connection.register("given", table)
            connection.execute(f"CREATE TABLE {name} AS FROM given")
        for batch in connection.sql(_SQL).to_arrow_reader():
            yield from zip(*batch.to_pydict().values(), strict=True)


def _numbered(known: dict[Any, int], *key: int) -> int:
    return known.setdefault(key, len(known) + 1)


def _table(rows: list[Any], *names: str) -> pa.Table:
    columns = np.array(rows, np.int64).reshape(-1, len(names)).T.copy()
    return pa.table(list(map(numbers, columns)), names)
