"""Small workloads: the two classic anomalies, and random ones. The conformance suite and the soak both use them."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import pyarrow as pa

from streamlab.harness.contracts import Case
from streamlab.kernels.texts import NULL
from streamlab.views.cases import Scenario, as_case
from streamlab.views.definition import define
from streamlab.warehouse.generated import Change, Row, stream_of
from streamlab.warehouse.workload import Built, Placement

RANDOM_CASES = 8
UNRULY = {"reorder": 0.4, "repeat": 0.3, "clock_skew": 60}
_JOINS = (
    "r JOIN s ON r.y = s.x",
    "r JOIN s ON r.y = s.x JOIN t ON s.y = t.x",
    "r JOIN s ON r.y = s.x JOIN t ON s.y = t.x JOIN u ON t.y = u.x",
    "r, s, t WHERE r.x = s.x AND r.y = t.x AND t.y > 0",
    "r JOIN s ON r.y = s.x JOIN t ON s.y = t.x AND t.y = r.x",
    "r JOIN s ON r.y = s.x JOIN r AS t ON s.y = t.x",
    "r JOIN s ON r.y <= s.x JOIN t ON s.y + 1 = t.x + t.y",
    "r JOIN s ON r.y IS NOT DISTINCT FROM s.x CROSS JOIN t",
)


class Small(NamedTuple):
    sql: str
    columns: Mapping[str, Sequence[str]]
    """By table. All are integers, and one named `id` is a key."""
    rows: Mapping[str, Sequence[Row]]
    commits: Sequence[Sequence[Change]]
    placement: Placement

    @property
    def keys(self) -> dict[str, list[str]]:
        return {table: ["id"] for table, names in self.columns.items() if "id" in names}

    def built(self) -> Built:
        stream = stream_of(self.columns, self.rows, self.commits)
        schemas = {name: table.schema for name, table in stream.tables.items()}
        return Built(define(self.sql, schemas, self.keys), self.placement, stream)

    def case(self, name: str, rate: float, network: Mapping[str, Any]) -> Case:
        def plain(row: Row) -> tuple[int | None, ...]:
            return tuple(None if word == NULL else word for word in row)

        schemas = {table: pa.schema(dict.fromkeys(names, pa.int64())) for table, names in self.columns.items()}
        first = {table: list(map(plain, rows)) for table, rows in self.rows.items()}
        commits = [[(table, weight, plain(row)) for table, weight, row in commit] for commit in self.commits]
        case = as_case(Scenario(name, self.sql, schemas, first, commits, self.keys))
        own = {"changes": "changes.parquet", "placement": dict(self.placement), "rate": rate, "arrivals": "steady"}
        return case._replace(settings={"workload": case.settings["workload"] | own, "network": dict(network)})


_TWO = {"r1": ["W", "X"], "r2": ["X", "Y"]}
APART, TOGETHER = {"a": ["r1"], "b": ["r2"]}, {"a": ["r1", "r2"]}
TWO_INSERTS = Small(
    "SELECT W FROM r1 JOIN r2 USING (X)",
    _TWO,
    {"r1": [(1, 2)], "r2": []},
    [[("r2", 1, (2, 3))], [("r1", 1, (4, 2))]],
    APART,
)
TWO_DELETES = Small(
    "SELECT W, Y FROM r1 JOIN r2 USING (X)",
    _TWO,
    {"r1": [(1, 2)], "r2": [(2, 3)]},
    [[("r1", -1, (1, 2))], [("r2", -1, (2, 3))]],
    APART,
)


def random_small(random: Random, commits: int, *, keyed: bool = False, sources: int | None = None) -> Small:
    """Few values, so that most rows join and, without keys, many are duplicates. Some commits change several tables."""
    joins = random.choice(_JOINS)
    aliases = [alias for alias in "rstu" if f"{alias}." in joins or joins.endswith(f" {alias}")]
    tables = [alias for alias in aliases if f"AS {alias}" not in joins]
    shown = [f"{alias}.id AS {alias}" for alias in aliases] if keyed else ["r.x", f"{aliases[-1]}.y"]
    shuffled, count = random.sample(tables, len(tables)), min(sources or random.randint(1, 4), len(tables))
    placement = {f"source {number + 1}": shuffled[number::count] for number in range(count)}
    live: dict[str, list[Row]] = {table: [] for table in tables}

    def change(table: str, deletes: float) -> Change:
        rows = live[table]
        if rows and random.random() < deletes:
            return table, -1, rows.pop(random.randrange(len(rows)))
        key = [min(set(range(len(rows) + 1)) - {row[0] for row in rows})] * keyed
        rows.append((*key, *random.choices([0, 1, NULL], [5, 5, 1], k=2)))
        return table, 1, rows[-1]

    first = {table: [change(table, 0)[2] for _ in range(random.randint(1, 3))] for table in tables}
    homes = random.choices(list(placement.values()), k=commits)
    drawn = [[change(random.choice(home), 0.45) for _ in range(random.choice([1, 1, 2, 3]))] for home in homes]
    columns = {table: ["id"] * keyed + ["x", "y"] for table in tables}
    return Small(f"SELECT {', '.join(shown)} FROM {joins}", columns, first, drawn, placement)


def cases(random: Random) -> Iterator[Case]:
    yield TWO_INSERTS.case("two inserts that join with each other", 1000, {})
    yield TWO_DELETES.case("two deletes of rows that join with each other", 1000, {})
    yield TWO_INSERTS._replace(placement=TOGETHER).case("two inserts at one source", 1000, {})
    for number in range(RANDOM_CASES):
        small = random_small(random, 12, keyed=number % 2 == 0, sources=(1, 2, 3, 4)[number // 2])
        yield small.case(f"random case {number + 1}", random.choice([100, 400]), UNRULY if number in (3, 7) else {})
    crowded = {"generated": {"rows": 20, "zipf": 1, "updates": 120}, "sources": 3, "rate": 200}
    yield Case("a long queue", {"workload": crowded}, {})
