"""The keys of a `deltajoin` config."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamlab.harness.fields import InputFile, Misplaced, Model, Names, Number, Positive, Share

MOST_NODES = 64


class Table(Model):
    """Generated, with the columns id, key, status, v1, v2 and so on, unless there is a `file`."""

    file: InputFile | None = None
    """The baseline: CSV, JSON Lines or Parquet, in any order."""
    name: str | None = None
    """What the file of changes calls it, and what its output columns start with; its file's name unless set."""
    key: Names = Field(default=[])
    """The file's primary key."""
    join: str | None = None
    """The file's column to join on; the primary key unless set."""
    types: dict[str, str] = Field(default={})
    """SQL types by column, where the inferred ones will not do, as in {zip: TEXT}."""
    where: str | None = None
    """A SQL condition on this table's columns, as they are after the changes."""
    columns: Names | None = Field(default=None, min_length=1)
    """Those to put out; all unless set."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("name", "key", "join", "types"):
            if not self.file and getattr(self, name):
                raise Misplaced(name, "this is for a table from a `file`")
        if self.file and not self.key:
            raise Misplaced("file", "name its primary key, as in `key: id`")
        if self.file and len(self.key) > 1 and not self.join:
            raise Misplaced("key", "a join is on one column; name it with `join`")
        return self

    @property
    def title(self) -> str:
        return self.name or (self.file.name.lstrip(".").partition(".")[0] if self.file else "")


class ChangeFile(Model):
    file: InputFile
    """A row for each change, in order, with `op` (insert, delete or update), `table` and the tables' columns."""
    blanks: Literal["keep", "clear"] | None = None
    """Whether a blank in an update keeps the column's value or makes it NULL. Needed if an update has a blank."""


class Workload(Model):
    left: Table = Table()
    right: Table = Table()
    changes: ChangeFile | None = None
    """To tables from files."""
    rows: Positive = Field(default=1_000_000, le=10**9)
    """In each generated baseline."""
    row_bytes: Positive = Field(default=104, ge=24, le=8000)
    """The width of a generated row, rounded up to whole columns of 8 bytes."""
    changed: Share = 0.01
    """The share of rows that are updated, deleted or followed by an inserted row."""
    selectivity: Share = 0.1
    """The share of left rows that have a partner, and so the result's size against `rows`."""
    zipf: Number = Field(default=0.0, ge=0, le=10)
    """The skew of the left join keys. At 0 each occurs once, as the right ones always do."""
    keys: Literal["dense", "sparse"] = "dense"
    """Join keys are the numbers up to twice `rows`, or are spread over 63 bits."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        left, right = self.left, self.right
        if bool(left.file) != bool(right.file):
            raise Misplaced("left" if left.file else "right", "either both tables have a `file`, or neither has")
        if self.changes and not left.file:
            raise Misplaced("changes", "a file of changes needs tables from files too")
        if left.file:
            for name in ("rows", "row_bytes", "changed", "selectivity", "zipf", "keys"):
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise Misplaced(name, "this is for generated tables, and does not go with files")
            same = (left.file, left.key, left.types) == (right.file, right.key, right.types)
            if left.title.casefold() == right.title.casefold() and not (same and left.title == right.title):
                raise Misplaced("right", f"both tables are called {left.title!r}; give one another `name`")
        return self


class DeltajoinSettings(Model):
    workload: Workload = Workload()
    nodes: Positive = Field(default=1, le=MOST_NODES)
    """Above 1, they are Dask workers with one thread each: local ones, or those of `--cluster`."""
    threads: Positive | None = Field(default=None, le=MOST_NODES)
    """Of a single node, for every algorithm and peer; all cores, up to 64, unless set."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.nodes > 1 and self.threads not in (None, 1):
            raise Misplaced("threads", "each of several nodes has one thread; for more cores, use more `nodes`")
        return self
