"""The family's keys of a config."""

from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from streamlab.changes.settings import TableFiles
from streamlab.errors import UserError
from streamlab.harness import registry
from streamlab.harness.fields import Count, InputFile, Misplaced, Model, Number, Size
from streamlab.semistream.join import Join
from streamlab.semistream.settings import Bytes
from streamlab.storage.devices import DeviceName
from streamlab.views import settings as views

TPCH_VIEW = """\
SELECT o_orderkey, o_orderdate, o_totalprice, o_comment, c_name, c_address, c_acctbal, n_name
FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey"""


class Tuples(Model):
    """Drawn from the values of the view's key, unless there is a `file`."""

    rows: Count = Field(1_000_000, le=10**10)
    zipf: Number = Field(0, ge=0, le=50)
    """The key of rank r has a chance proportional to 1 / r ** zipf; 0 is uniform."""
    file: InputFile | None = None
    """CSV, JSON Lines or Parquet. All of it is joined."""
    key: str | None = None
    """The file's join column. Without it, the one named like the view's."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("rows", "zipf") if self.file else ("key",):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise Misplaced(name, f"`{name}` does not apply {'beside' if self.file else 'without'} a `file`")
        return self


class Changes(views.ChangeStream):
    """Drawn at random, unless there is a `file`. The transactions are spread evenly over the stream."""

    rows: Count = Field(default=10, ge=1, le=10**9)
    """Changed rows in a transaction. For a file, used only if it has no `transaction` column."""
    transactions: Count = Field(default=100, le=10**6)
    """With 0, nothing changes, and no view needs maintaining."""


class Workload(Model):
    """One of `tpch`, `generated` (the default) and `tables`, with a view, a stream and changes."""

    view: str | None = None
    """A SELECT of plain columns from inner joins, each on one integer. TPC-H and generated tables have their own."""
    key: str | None = None
    """The view's column that the stream joins: its first, unless set."""
    tpch: views.Tpch | None = None
    generated: views.Generated | None = None
    tables: TableFiles | None = None
    """The user's files, by table name."""
    filler_bytes: Bytes = Field(0, ge=0, le=100_000)
    """Random bytes added to every row of the relations. They are carried to the output like any column."""
    stream: Tuples = Tuples()
    changes: Changes = Changes()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        try:
            self.of_views()
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        return self

    def of_views(self) -> views.Workload:
        """The tables, the view and the changes, as the `views` family builds them."""
        view = self.view or (None if self.tables is not None else TPCH_VIEW if self.tpch else self._generated_view())
        changes = self.changes if self.changes.transactions else Changes(rows=1, transactions=1, deletes=0, updates=0)
        return views.Workload(view=view, tpch=self.tpch, generated=self.generated, tables=self.tables, changes=changes)

    def _generated_view(self) -> str:
        last = (self.generated or views.Generated()).tables
        columns = ", ".join(f"t{at}.amount AS amount{at}, t{at}.day AS day{at}" for at in range(last, 0, -1))
        joins = "".join(f" JOIN t{at} ON t{at}.id = t{at + 1}.ref" for at in range(last - 1, 0, -1))
        return f"SELECT t{last}.id, {columns} FROM t{last}{joins}"


class StreamviewSettings(Model):
    workload: Workload = Workload()
    memory: Size = "50%"
    """The one budget for joins, pending changes and maintenance: a size, or a share of the relations."""
    device: DeviceName = "direct"
    """Real reads and writes that bypass the page cache or use it, or a modelled disk."""
    join: str = "meshjoin"
    """The `semistream` algorithm that does every join with a file, for all plans alike."""
    join_options: dict[str, Any] = Field({})
    """Its options. Those left out are tuned for each file."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        try:
            join = self.join_algorithm()
        except UserError as error:
            raise Misplaced("join", str(error)) from None
        except ValidationError as error:
            first = error.errors()[0]
            raise Misplaced("join_options", " ".join([*map(str, first["loc"]), first["msg"]])) from None
        if join.peer or self.join.endswith(".py"):
            raise Misplaced("join", "this must be a registered algorithm whose memory is counted: no peer or plug-in")
        return self

    def join_algorithm(self) -> Join:
        kind = registry.algorithm("semistream", self.join)
        assert issubclass(kind, Join)
        return kind(kind.Options.model_validate(self.join_options))
