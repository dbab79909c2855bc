"""The family's keys of a config."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from streamlab.data.arrivals import Pattern
from streamlab.harness.fields import Count, InputFile, Misplaced, Model, Names, Number, Positive, Share, Size
from streamlab.storage.devices import BLOCK_BYTES, DeviceName
from streamlab.units import size_bytes

DEFAULT_SECONDS = 1.0
MOST_ROW_BYTES = 1 << 20
Bytes = Annotated[int, BeforeValidator(size_bytes), WithJsonSchema({"type": ["integer", "string"]})]


class _Side(Model):
    """Generated, or read from a file."""

    file: InputFile | None = None
    """A CSV, Parquet or JSON Lines file, in place of generated rows."""
    key: Names | None = Field(None, min_length=1)
    """The file's join column, or several. Without it, the other side's."""

    def _refuse_beside_file(self, *generating: str) -> None:
        if self.key and not self.file:
            raise Misplaced("key", "`key` names a column of a `file`, and there is none")
        for name in generating if self.file else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise Misplaced(name, f"`{name}` is for generated rows; remove it, or `file`")


class RelationSettings(_Side):
    rows: Count = Field(3_500_000, le=2**40)
    """How many rows to generate."""
    row_bytes: Bytes = Field(120, ge=8, le=MOST_ROW_BYTES)
    """The size of a generated row, with its 8-byte key."""
    rows_per_key: Positive = 1
    """Above 1, the join is many-to-many."""
    keys: Literal["dense", "sparse", "text"] = "dense"
    """0, 1, 2, …; integers with wide, uneven gaps; or 16 characters, which each row carries besides."""
    page_bytes: Bytes | None = Field(None, ge=BLOCK_BYTES, le=1 << 24)
    """A power of two. By default 4 KiB, or more if that would not hold eight typical rows."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._refuse_beside_file("rows", "row_bytes", "rows_per_key", "keys")
        if self.page_bytes and self.page_bytes.bit_count() != 1:
            raise Misplaced("page_bytes", "a page is a power of two, such as 4KiB or 64KiB")
        return self

    @property
    def distinct_keys(self) -> int:
        return -(-self.rows // self.rows_per_key)


class StreamSettings(_Side):
    GENERATING: ClassVar = ("tuple_bytes", "zipf", "hot_keys", "drift", "absent")

    rows: Count | None = None
    """End after this many tuples."""
    seconds: Number | None = Field(None, gt=0)
    """End after this long in the steady state. A generated stream with neither limit gets 1 s."""
    tuple_bytes: Bytes = Field(20, ge=16, le=MOST_ROW_BYTES)
    """The size of a generated tuple, with its 8-byte key."""
    zipf: Number = Field(0, ge=0, le=50)
    """The key of rank r has a chance proportional to 1 / r ** zipf; 0 is uniform."""
    hot_keys: Literal["scattered", "adjacent"] = "scattered"
    """Where the frequent keys lie in the relation."""
    drift: Number = Field(0, ge=0, le=1e6)
    """The hot set moves on by this many keys per million tuples: a new key takes rank 1, and the others fall by one."""
    absent: Share = 0
    """The share of tuples whose key is not in the relation. Those keys have the same skew."""
    rate: Number | None = Field(None, ge=0.001, le=1e12)
    """Tuples arrive at this mean rate per second, and their latency is measured. Without it they come flat out."""
    arrivals: Literal[Pattern, "recorded"] = "steady"
    """At equal gaps, as a Poisson process, as one that runs only in bursts, or as a log recorded them."""
    burst_period_seconds: Number = Field(0.1, ge=1e-6, le=3600)
    """From the start of one burst to that of the next."""
    burst_share: Share = Field(0.1, gt=0)
    """The share of each period that its burst lasts: at 10%, a burst has ten times the mean rate."""
    latency_bound_seconds: Number | None = Field(None, gt=0)
    """In place of `rate`: search for the highest rate at which `latency_percentile` stays within this."""
    latency_percentile: Number = Field(99, ge=50, le=99.99)
    """The percentile that the bound is on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._refuse_beside_file(*self.GENERATING)
        if self.rate and self.latency_bound_seconds:
            raise Misplaced("rate", "`latency_bound_seconds` searches for the rate; remove one of the two")
        if self.arrivals == "recorded" and not (self.file and self.file.is_dir()):
            raise Misplaced("arrivals", "only a log has recorded arrivals; name its folder as the stream's `file`")
        for name, applies, needs in (
            ("arrivals", self.paced, "a `rate` or a `latency_bound_seconds`"),
            ("burst_period_seconds", self.paced, "a `rate` or a `latency_bound_seconds`"),
            ("burst_share", self.paced, "a `rate` or a `latency_bound_seconds`"),
            ("latency_percentile", self.latency_bound_seconds, "a `latency_bound_seconds`"),
        ):
            if not applies and getattr(self, name) != type(self).model_fields[name].default:
                raise Misplaced(name, f"`{name}` has no effect without {needs}")
        return self

    @property
    def paced(self) -> bool:
        return bool(self.rate or self.latency_bound_seconds or self.arrivals == "recorded")

    @property
    def steady_seconds(self) -> float | None:
        return self.seconds or (DEFAULT_SECONDS if self.rows is None and not self.file else None)


class Workload(Model):
    relation: RelationSettings = RelationSettings()
    stream: StreamSettings = StreamSettings()
    how: Literal["inner", "left"] = "inner"
    """A left join also gives each tuple that has no match, once, padded with NULL."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        relation, stream = self.relation, self.stream
        if bool(relation.file) != bool(stream.file):
            side = "stream" if relation.file else "relation"
            raise Misplaced(side, f"the other side is a file, so the {side} needs a `file` too")
        if relation.file and not (relation.key or stream.key):
            raise Misplaced("relation", "name the join column with `key`")
        if relation.key and stream.key and len(relation.key) != len(stream.key):
            raise Misplaced(("stream", "key"), f"the relation's key has {len(relation.key)} columns; give as many here")
        return self

    @property
    def key_columns(self) -> tuple[list[str], list[str]]:
        """The stream's and the relation's, in pairs. The same names in another order are paired by name."""
        stream, relation = self.stream.key or self.relation.key or [], self.relation.key or self.stream.key or []
        if sorted(map(str.casefold, stream)) == sorted(map(str.casefold, relation)):
            return sorted(stream, key=str.casefold), sorted(relation, key=str.casefold)
        return stream, relation


class SemistreamSettings(Model):
    workload: Workload = Workload()
    memory: Size = "10%"
    """The budget for all that an algorithm keeps: a size, or a share of the relation."""
    device: DeviceName = "direct"
    """Real reads that bypass the page cache or use it, or a modelled disk."""
