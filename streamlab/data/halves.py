r"""Lines of CSV in two halves, so that a join can carry each side's row as one value, and need not spell it again.

>>> from streamlab.data.files import ArrowTable
>>> (batch,) = left_halves(ArrowTable(pa.table({"k": ["x", None]})), ["k"], ",")
>>> right = right_halves([pa.array(["a,b"]), pa.array([2])], ",")
>>> bytes(whole_lines(batch[-1], right.take([0, None]), ",", 2))
b'x,"a,b",2\n,,\n'
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import letters
from streamlab.data.delimited import Block, parse_block
from streamlab.data.files import CsvFile, TableFile
from streamlab.data.layout import Layout, decode
from streamlab.data.spelled import concat, csv_fields


def left_halves(table: TableFile, columns: list[str], separator: str) -> Iterator[pa.RecordBatch]:
    """The columns, and after them each whole row with a separator at its end."""

    def spelled(batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.select(columns).append_column("", csv_fields(batch.columns, separator, separator))

    if not isinstance(table, CsvFile) or table.layout.separator != separator:
        return map(spelled, table.pieces())
    layout, source = table.layout, str(table.path)

    def parse(block: Block) -> list[pa.RecordBatch]:
        if (rows := _verbatim(block, layout, source)) is not None:
            batch = parse_block(block, layout, source, columns)
            if batch.num_rows == len(rows):  # no line was skipped
                return [batch.append_column("", rows)]
        return [spelled(parse_block(block, layout, source, table.columns))]

    return table.parsed(parse)


def right_halves(columns: Sequence[pa.Array], separator: str) -> pa.Array:
    return csv_fields(columns, separator, "\n")


def whole_lines(left: pa.Array, right: pa.Array, separator: str, right_fields: int) -> memoryview:
    """Where a right half is NULL, all its fields are."""
    return letters(concat(left, right, null=separator * (right_fields - 1) + "\n"))


def _verbatim(block: Block, layout: Layout, source: str) -> pa.Array | None:
    """The block's own lines as left halves; None if some may not be as their values would be spelled."""
    data = block.data
    if layout.padded or layout.width > len(layout.names) or block.unended or b'"' in data or b"\r" in data:
        return None
    if not data.isascii():
        decode(data, source, block.line)  # Arrow checks only the columns that it is asked for
    text = np.frombuffer(data, np.uint8).copy()
    ends = np.flatnonzero(text == ord("\n"))
    text[ends] = ord(layout.separator)
    offsets = np.append(0, ends + 1).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(text)])
