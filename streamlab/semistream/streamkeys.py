"""How a key column of a user's stream is matched with the relation's, as far as possible without reading ahead.

A pipe cannot be read ahead, so the relation alone decides. A file is surveyed first, unless the relation has integers
and the file opens with bare digits. Those match by value whatever else the column holds, so the survey waits until
another sort of key turns up. The relation's kind changes with the stream only if it must, so its sorted copy is reused.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from streamlab.data.arrays import first_true
from streamlab.data.files import ArrowTable, TableFile
from streamlab.data.joinkeys import KeyKind, canonical_key, key_kinds, misfits
from streamlab.data.pipes import Pipe
from streamlab.data.survey import Trait
from streamlab.data.values import plain_integers
from streamlab.errors import UserError

_KIND_WORDS = {"integer": "numbers", "number": "numbers", "time": "dates", "boolean": "true and false"}


class StreamKey:
    def __init__(
        self, stream: TableFile, name: str, relation: TableFile, other: str, live: bool, tell: Callable[[str], None]
    ) -> None:
        self.name, self._stream, self._relation, self._other, self._tell = name, stream, relation, other, tell
        self._misfit: str | None = None
        self._any_fit = self._unsurveyed = False
        if live:
            self._kind = self.relation_kind = key_kinds([(relation, [other])])[0]
            if isinstance(stream, Pipe):
                if self._kind.name == "text":
                    self._check_text(stream)
                self._kind = _as_spelled(self._kind, stream, name)
        elif (integers := _integer_kind(relation, other)) and _opens_with_digits(stream, name):
            self._kind, self.relation_kind, self._unsurveyed = integers, integers, True
        else:
            self._kind = self.relation_kind = self._surveyed(stream)
            if integers and self._kind.name in ("integer", "number"):
                self._kind, self.relation_kind = replace(self._kind, name="integer"), integers

    def canonical(self, batch: pa.RecordBatch) -> pa.Array:
        """The batch's keys. The first that is not of the relation's sort is told; 1.5 is of the sort of integers."""
        written = batch[self.name]
        keys = plain_integers(written) if self._unsurveyed else None
        if keys is None:
            if self._unsurveyed:
                self._kind, self._unsurveyed = replace(self._surveyed(self._stream), name="integer"), False
            keys = canonical_key(written, self._kind)
        self._any_fit |= keys.null_count < len(keys)
        if self._misfit is None and self._kind.name != "text" and keys.null_count > written.null_count:
            sort = replace(self._kind, name="number") if self._kind.name == "integer" else self._kind
            if len(found := misfits(written.filter(keys.is_null()), sort)):
                self._misfit = (
                    f"column {self.name!r} of {self._stream.path} holds {str(found[0].as_py())[:40]!r}, "
                    f"but the keys of {self._relation.path} are {_KIND_WORDS[self._kind.name]}"
                )
                self._tell(f"{self._misfit}; such keys match nothing")
        return keys

    def check_any_fit(self) -> None:
        """At the stream's end."""
        if self._misfit and not self._any_fit:
            raise UserError(f"no keys can match: {self._misfit}; choose other columns, or write both alike")

    def _surveyed(self, stream: TableFile) -> KeyKind:
        return key_kinds([(stream, [self.name]), (self._relation, [self._other])])[0]

    def _check_text(self, pipe: Pipe) -> None:
        """Warns where the pipe's first rows, were they a file, would be refused or would not be compared as text."""
        rows, relation = pa.Table.from_batches(pipe.first, pipe.schema), self._relation
        try:
            kind = self._surveyed(ArrowTable(rows, str(pipe.path)))
        except UserError as error:  # later rows may do better
            self._tell(f"to judge by the first rows, {error}")
            return
        if kind.name != "text" and (example := _missed_as_text(rows[self.name], kind, relation, self._other)):
            self._tell(
                f"the keys of {relation.path} include words or codes, so a pipe's are compared as text, and "
                f"{example[0]!r} does not match {example[1]!r}; write both alike, or read the stream from a file"
            )


def _integer_kind(relation: TableFile, name: str) -> KeyKind | None:
    """The kind of a relation's keys if they are integers, with no codes among them."""
    with suppress(UserError):  # the stream may yet settle what the relation leaves open
        (kind,) = key_kinds([(relation, [name])])
        if kind.name == "integer" and kind.strict:
            return kind
    return None


def _opens_with_digits(stream: TableFile, name: str) -> bool:
    if stream.schema.field(name).type != pa.string():
        return False
    firsts = (batch[0].drop_null() for batch in islice(stream.pieces([name], 64), 1))
    return any(len(keys) and plain_integers(keys) is not None for keys in firsts)


def _as_spelled(kind: KeyKind, pipe: Pipe, name: str) -> KeyKind:
    """The relation's kind, with the pipe's own decimal mark or order of day and month if its first rows show one."""
    if kind.name in ("text", "boolean") or not (survey := pipe.surveys([name]).get(name)):
        return kind
    if kind.name == "time":
        shown = {Trait.DAY_FIRST, Trait.MONTH_FIRST}.intersection(survey.examples)
        return replace(kind, day_first=pipe.spelling(name, pa.date32()).day_first) if shown else kind
    marks = {Trait.DECIMAL_POINT, Trait.DECIMAL_COMMA, Trait.UNCLEAR_POINT, Trait.UNCLEAR_COMMA}
    if marks.intersection(survey.examples):
        return replace(kind, decimal_mark=pipe.spelling(name, pa.float64()).decimal_mark)
    return kind


def _missed_as_text(keys: pa.ChunkedArray, kind: KeyKind, relation: TableFile, name: str) -> tuple[str, str] | None:
    """One of the keys and one of the relation's that are equal by `kind`, but not as text."""
    values, texts = canonical_key(keys, kind), canonical_key(keys, KeyKind("text"))
    for batch in relation.batches([name]):
        places = pc.index_in(canonical_key(batch[0], kind), values, skip_nulls=True)
        own, others = texts.take(places), canonical_key(batch[0], KeyKind("text"))
        if (at := first_true(pc.not_equal(own, others))) is not None:
            return own[at].as_py(), others[at].as_py()
        if places.null_count < len(places):  # they are spelled alike, and the rest need not be read
            break
    return None
