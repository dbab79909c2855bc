"""DuckDB, merging on read from its own in-memory tables.

| formulation | the statement |
|---|---|
| `outer` | Left-joins each baseline with its memtable, and joins the two. |
| `anti` | Merges only the changed keys, adds the other baseline rows by an anti-join, and joins. |
| `semi` | Finds the join keys that both tables have from narrow columns, and merges only rows with those. |
| `late` | Joins narrow columns into pairs of primary keys, and then fetches and merges those rows. |
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from streamlab.data.engine import connect
from streamlab.deltajoin.oracle import filtered, joined, results
from streamlab.deltajoin.peers.engine import Engine, Tables
from streamlab.deltajoin.query import ID, Query
from streamlab.folders import cache_folder
from streamlab.harness.fields import Model


class DuckdbMerge(Engine):
    class Options(Model):
        formulation: Literal["outer", "anti", "semi", "late"] | None = None
        """Unless set, the fastest is measured."""

    formulations = ("outer", "anti", "semi", "late")
    copies = True

    @contextmanager
    def opened(self, query: Query, threads: int) -> Iterator[None]:
        self.query = query
        with connect(cache_folder()) as self.connection:
            self.connection.execute(f"SET threads = {threads}")
            yield

    def load(self, tables: Tables) -> None:
        self.connection.execute("SET preserve_insertion_order = true")
        for prefix, pair in (("b", tables.baselines), ("m", tables.memtables)):
            for number, table in enumerate(pair):
                self.connection.register("given", table)
                self.connection.execute(f"CREATE TABLE {prefix}{number} AS FROM given")
                self.connection.unregister("given")
        self.connection.execute("SET preserve_insertion_order = false")

    def output(self, formulation: str) -> Iterator[list[Any]]:
        return results(self.connection, self.statement(formulation))

    def statement(self, formulation: str) -> str:
        query, sides = self.query, self.query.sides
        keys = [f"c{side.join}" for side in sides]
        if formulation in ("outer", "anti"):
            rows = self._outer if formulation == "outer" else self._anti
            return joined(query, *(filtered(sides[n], rows(n, self._needed(n))) for n in (0, 1)))
        narrow = [filtered(sides[n], self._anti(n, sides[n].probed)) for n in (0, 1)]
        equal = f"l.{keys[0]} = r.{keys[1]}"
        if formulation == "late":
            pairs = f"SELECT l.c0 AS id0, r.c0 AS id1 FROM ({narrow[0]}) l JOIN ({narrow[1]}) r ON {equal}"
            left, right = (
                self._outer(n, self._needed(n), *(f"(FROM {kind}{n} SEMI JOIN pairs ON c0 = id{n})" for kind in "bm"))
                for n in (0, 1)
            )
            return f"WITH pairs AS MATERIALIZED ({pairs}) {joined(query, left, right)}"
        shared = f"SELECT l.{keys[0]} AS k FROM ({narrow[0]}) l SEMI JOIN ({narrow[1]}) r ON {equal}"
        left, right = (filtered(sides[n], self._reduced(n)) for n in (0, 1))
        return f"WITH shared AS MATERIALIZED ({shared}) {joined(query, left, right)}"

    def _needed(self, n: int) -> list[int]:
        side = self.query.sides[n]
        return [*side.output, *side.probed]

    def _outer(self, n: int, columns: Sequence[int], baseline: str = "", memtable: str = "") -> str:
        baseline, memtable = baseline or f"b{n}", memtable or f"m{n}"
        return f"""
            SELECT {_merged(columns)} FROM {baseline} b LEFT JOIN {memtable} m USING (c0)
            WHERE m.c0 IS NULL OR (alive AND NOT whole)
            UNION ALL SELECT {_plain(columns)} FROM {memtable} WHERE alive AND whole"""

    def _anti(self, n: int, columns: Sequence[int]) -> str:
        return f"""
            SELECT {_plain(columns)} FROM b{n} ANTI JOIN m{n} USING (c0)
            UNION ALL SELECT {_merged(columns)} FROM b{n} b JOIN m{n} m USING (c0) WHERE alive AND NOT whole
            UNION ALL SELECT {_plain(columns)} FROM m{n} WHERE alive AND whole"""

    def _reduced(self, n: int) -> str:
        """Baseline rows with a shared key, or whose key has changed, merged in one pass."""
        key = self.query.sides[n].join
        stays = f"(FROM b{n} SEMI JOIN shared ON c{key} = k)"
        moves = f"(FROM (FROM m{n} WHERE alive AND NOT whole AND s{key}) SEMI JOIN shared ON c{key} = k)"
        columns = self._needed(n)
        return f"""
            SELECT {_merged(columns)} FROM {stays} b LEFT JOIN m{n} m USING (c0)
            WHERE m.c0 IS NULL OR (alive AND NOT s{key})
            UNION ALL SELECT {_merged(columns)} FROM b{n} b JOIN {moves} m USING (c0)
            UNION ALL SELECT {_plain(columns)} FROM m{n} SEMI JOIN shared ON c{key} = k WHERE alive AND whole"""


def _plain(columns: Sequence[int]) -> str:
    return ", ".join(f"c{column}" for column in sorted({ID, *columns}))


def _merged(columns: Sequence[int]) -> str:
    others = sorted(set(columns) - {ID})
    return ", ".join(["b.c0", *(f"CASE WHEN s{c} THEN m.c{c} ELSE b.c{c} END AS c{c}" for c in others)])
