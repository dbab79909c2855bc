"""What a join of users' tables takes from each side, and what its output's columns are called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

if TYPE_CHECKING:  # a trial needs only the names, and should not pay for the readers' imports
    from streamlab.data.files import TableFile
    from streamlab.data.joinkeys import KeyKind

CLASH_SUFFIX = "_right"


class Side(NamedTuple):
    key_names: list[str]
    kinds: list["KeyKind"]
    carried: pa.Schema
    """The columns that come out."""
    separator: str | None = None
    """If given, they are carried as one: the right half of a line of CSV."""

    @classmethod
    def of(cls, table: "TableFile", key_names: Sequence[str], kinds: Sequence["KeyKind"]) -> "Side":
        return cls([table.column(name) for name in key_names], list(kinds), table.schema)

    def without_keys(self) -> "Side":
        return self._replace(carried=pa.schema(field for field in self.carried if field.name not in self.key_names))

    @property
    def payload_types(self) -> list[pa.DataType]:
        return [pa.string()] if self.separator else self.carried.types

    def payload(self, batch: pa.RecordBatch) -> list[pa.Array]:
        from streamlab.data.halves import right_halves

        columns = [batch[name] for name in self.carried.names]
        return [right_halves(columns, self.separator)] if self.separator else columns

    def keys(self, batch: pa.RecordBatch) -> list[pa.Array]:
        from streamlab.data.joinkeys import canonical_key

        return [canonical_key(batch[name], kind) for name, kind in zip(self.key_names, self.kinds, strict=True)]


class Keyed(NamedTuple):
    """A batch of the stream, with its canonical keys."""

    keys: list[pa.Array]
    batch: pa.RecordBatch


def joined_names(own: Sequence[str], others: Sequence[str]) -> list[str]:
    """The stream's names, then the relation's; one that the stream has too, in any case, gets a suffix.

    >>> joined_names(["id", "year"], ["Year", "year_right", "seats"])
    ['id', 'year', 'Year_right_right', 'year_right', 'seats']
    """
    clashing = {name.casefold() for name in own}
    taken = clashing | {name.casefold() for name in others}
    names = list(own)
    for name in others:
        if name.casefold() in clashing:
            while name.casefold() in taken:
                name += CLASH_SUFFIX
            taken.add(name.casefold())
        names.append(name)
    return names
