"""DuckDB, on the whole input at once.

The streams are loaded into its own tables before the clock starts, with text already turned into integers and late
rows left out. One statement is then timed, and its output is streamed through Arrow in any order.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from streamlab.data.engine import thread_count
from streamlab.harness.contracts import Skip
from streamlab.harness.fields import Model, Positive
from streamlab.windowjoin import sql
from streamlab.windowjoin.algorithm import SetJoin
from streamlab.windowjoin.workload import Built

BLOCK_WINDOWS = (2, 4, 8)
MANY_STREAMS_BLOCK_WINDOWS = (1, 2, 4)


class DuckdbJoin(SetJoin):
    class Options(Model):
        formulation: Literal["expand", "once-unnest", "once-table"] | None = None
        """Expand rows to windows and join; or join once and expand the matches. Unless set, the fastest is measured."""
        block_windows: Positive | None = None
        """To join once, time is cut into blocks this many windows long. Unless set, the fastest is measured."""
        threads: Positive | None = None
        """All cores unless set. The built-in algorithms use one."""

    peer = True

    def choices(self, built: Built) -> list[Model]:
        """The options, with those left open filled in every way that applies."""
        given = self.options
        choices: list[dict[str, Any]] = [{"formulation": "expand"}]
        if sql.can_join_once(built.query):
            usual = BLOCK_WINDOWS if len(built.sources) == 2 else MANY_STREAMS_BLOCK_WINDOWS
            blocks = [given.block_windows] if given.block_windows else usual
            choices += [{"formulation": f, "block_windows": b} for f in ("once-table", "once-unnest") for b in blocks]
        if not (choices := [choice for choice in choices if given.formulation in (None, choice["formulation"])]):
            raise Skip(f"{given.formulation} is for inner joins under `match: id`")
        return [given.model_copy(update=choice) for choice in choices]

    def load(self, connection: Any, built: Built) -> int:
        if self.options.threads:
            connection.execute(f"SET threads = {self.options.threads}")
        return sql.load(connection, built)

    def output(self, connection: Any, built: Built) -> Iterator[list[np.ndarray]]:
        options: Any = self.choices(built)[0]
        if options.formulation == "expand":
            return sql.batches(connection, sql.expanded(built))
        return sql.batches(
            connection, sql.joined_once(built, options.block_windows, options.formulation == "once-table")
        )

    def note(self, connection: Any) -> str:
        threads = thread_count(connection)
        return f"DuckDB has the whole input at once{f', and {threads} threads' if threads > 1 else ''}"
