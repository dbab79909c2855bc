"""CSV bytes to Arrow text, exactly as typed.

`split_records` cuts the bytes under the header into blocks of whole records, and `parse_block` turns one into a
batch. Neither seeks or looks ahead, so they serve a pipe as well as a file, given `layout.find_layout` of its start.

Arrow parses the blocks. It lets broken quotes pass, so they are checked while cutting. A block that Arrow refuses goes
to Python's csv module, which knows line numbers: it names the fault, or reads what was only untidy.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from streamlab.data.arrays import texts
from streamlab.data.layout import MAX_RECORD_BYTES, Layout, decode
from streamlab.errors import UserError

CHUNK_BYTES = 1 << 20


class Block(NamedTuple):
    data: bytes
    line: int

    @property
    def unended(self) -> bool:
        """Whether it is a last record with no line end: of a file that was saved so, or of one that was cut short."""
        return not self.data.endswith((b"\n", b"\r"))


def count_byte(data: bytes, byte: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0]))


def count_lines(data: bytes) -> int:
    return count_byte(data, b"\n") or count_byte(data, b"\r")


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1


class Quoting:
    """Finds where records end. A quote opens a field only at its start: elsewhere, as in 5" disk, it is a letter."""

    def __init__(self, layout: Layout) -> None:
        separator = f"\\x{ord(layout.separator):02x}"
        pad, first = (" *", '" ') if layout.padded else ("", '"')
        field = rf'{pad}(?:"[^"]*(?:""[^"]*)*"|[^{first}{separator}\r\n][^{separator}\r\n]*|)'
        self._separator = ord(layout.separator)
        field = field.replace("*", "*+")  # Python's engine would otherwise keep a way back from every byte
        self._records = re.compile(rf"(?:(?:{field}{separator})*+{field}[\r\n])*+".encode())
        self._fields = re.compile(rf"(?:{field}{separator})*+".encode())
        self._unfinished = re.compile(rf'(?:{field}|{pad}"[^"]*+(?:""[^"]*+)*+)\Z'.encode())

    def records_end(self, data: bytes) -> int:
        """The length of a run of whole, well-quoted records at the start; 0 only if there is none."""
        if b'"' not in data:
            return after_last_line(data)
        return _paired_records_end(data, self._separator) or _match_end(self._records, data)

    def stuck_field(self, data: bytes) -> tuple[int, bool]:
        """Where the first record stops making sense, and whether more bytes could finish it."""
        start = _match_end(self._fields, data)
        return start, bool(self._unfinished.match(data, start))


def _paired_records_end(data: bytes, separator: int) -> int:
    """The end of the last record, if every quote opens a field, closes one or is doubled; otherwise 0.

    Works on a bit for each byte, 64 to a word, which is much faster than a regular expression.
    """
    letters = np.frombuffer(data, np.uint8)

    def where(letter: int) -> np.ndarray:
        words = np.zeros(len(data) // 64 + 1, "<u8")
        words.view(np.uint8)[: (len(data) + 7) // 8] = np.packbits(letters == letter, bitorder="little")
        return words

    quotes, line_ends = where(ord('"')), where(ord("\n")) | where(ord("\r"))
    quoted = quotes.copy()  # becomes the parity of the quotes up to and including each byte
    for shift in (1, 2, 4, 8, 16, 32):
        quoted ^= quoted << shift
    quoted[1:] ^= -np.bitwise_xor.accumulate(quoted >> 63)[:-1]

    def shifted(bits: np.ndarray) -> np.ndarray:
        later = bits << 1
        later[1:] |= bits[:-1] >> 63
        return later

    ordinary = ~(quotes | line_ends | where(separator))
    ordinary[-1] &= np.uint64((1 << len(data) % 64) - 1)  # what follows the data is not known yet
    if (quotes & quoted & shifted(ordinary)).any() or (shifted(quotes & ~quoted) & ordinary).any():
        return 0
    record_ends = line_ends & ~quoted
    words = np.flatnonzero(record_ends)
    return 64 * int(words[-1]) + int(record_ends[words[-1]]).bit_length() if len(words) else 0


def _match_end(pattern: re.Pattern[bytes], data: bytes) -> int:
    match = pattern.match(data)
    return match.end() if match else 0


def split_records(chunks: Iterable[bytes], layout: Layout, source: str) -> Iterator[Block]:
    """Blocks of whole records, each as soon as its chunk has come. The chunks start at `layout.start_byte`."""
    quoting = Quoting(layout)
    pending, line = b"", layout.start_line

    def refuse(start: int, cause: str) -> UserError:
        shown = pending[start : start + 40].splitlines()[0].decode(errors="replace")
        return UserError(
            f"{source}, line {line + count_lines(pending[:start])}: the field that starts {shown!r} {cause}; "
            'put the whole field in quotes, and write a quote inside it as ""'
        )

    def take() -> Iterator[Block]:
        nonlocal pending, line
        while end := quoting.records_end(pending):
            block, pending = Block(pending[:end], line), pending[end:]
            line += count_lines(block.data)
            yield block
        if pending:
            start, unfinished = quoting.stuck_field(pending)
            if not unfinished:
                raise refuse(start, "goes on after its closing quote")
            if len(pending) > MAX_RECORD_BYTES:
                raise refuse(0, f"begins a row of over {MAX_RECORD_BYTES >> 20} MiB, the limit, or a quote is open")

    waiting: list[bytes] = []
    for chunk in chunks:
        waiting.append(chunk)
        # A huge record is scanned again only once it has doubled, which keeps the time linear.
        if len(chunk) < CHUNK_BYTES or sum(map(len, waiting)) >= len(pending):
            pending, waiting = b"".join([pending, *waiting]), []
            yield from take()
    pending = b"".join([pending, *waiting])
    yield from take()
    if pending:
        if not quoting.records_end(pending + b"\n"):
            raise refuse(quoting.stuck_field(pending)[0], "has no closing quote")
        yield Block(pending, line)


def parse_block(block: Block, layout: Layout, source: str, columns: Sequence[str]) -> pa.RecordBatch:
    """The named columns as text. An empty field is NULL, and a row with no value at all is dropped."""
    places = [layout.names.index(name) for name in columns]
    arrays = None if block.unended else _parse_tidy(block.data, layout, places)
    if arrays is None:
        rows = [cells for _, cells in numbered_rows(block, layout, source)]
        arrays = [texts(cells[place] for cells in rows) for place in places]
    return pa.RecordBatch.from_arrays(arrays, list(columns))


def _parse_tidy(data: bytes, layout: Layout, places: list[int]) -> list[pa.Array] | None:
    """None if the block needs a closer look."""
    if layout.padded and b'"' in data:
        return None
    if layout.padded:
        data = re.sub(rb"(?<![^\r\n%b]) +" % re.escape(layout.separator.encode()), b"", data)
    if data.startswith(codecs.BOM_UTF8):
        data = b"\n" + data  # Arrow would take it for the file's mark, and drop it from the value
    unnamed = range(len(layout.names), layout.width)
    fields = [str(place) for place in range(layout.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=fields, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()),
                include_columns=[fields[place] for place in sorted({*places, *unnamed})],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or any(table[fields[place]].null_count < table.num_rows for place in unnamed):
        return None
    (batch,) = table.combine_chunks().to_batches()
    arrays = [batch[fields[place]] for place in places]
    if layout.width == 1:
        return None if pc.utf8_is_space(arrays[0]).true_count else arrays
    if not all(array.null_count for array in arrays):
        return arrays
    filled = reduce(pc.or_, (array.is_valid() for array in arrays))
    if not filled.false_count:
        return arrays
    if len(set(places)) == len(layout.names):
        return [array.filter(filled) for array in arrays]
    # Only the other columns can tell a row of bare separators from one whose chosen fields are empty.
    whole = _parse_tidy(data, layout, list(range(len(layout.names))))
    return whole and [whole[place] for place in places]


def numbered_rows(block: Block, layout: Layout, source: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that `parse_block` keeps, each with the line on which it starts."""
    text = io.StringIO(decode(block.data, source, block.line), newline="")
    reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=layout.padded)
    named, following = len(layout.names), block.line
    for cells in reader:
        line, following = following, block.line + reader.line_num
        if layout.width == 1 and cells == [""] and not layout.padded:
            yield line, cells  # "" is how a table of one column writes NULL
        elif not any(cells) or (len(cells) == 1 and cells[0].isspace()):
            continue
        elif block.unended and len(cells) < layout.width:
            raise UserError(
                f"{source}, line {line}: the input ends after {len(cells)} of a row's {layout.width} fields, "
                f"in {layout.separator.join(cells)[:60]!r}; if it was cut short, fetch it again, or else mend the row"
            )
        elif len(cells) == named or (len(cells) == layout.width and not any(cells[named:])):
            yield line, cells
        else:
            remedy = (
                f"put quotes around a value that holds {layout.separator!r}, or name every column"
                if len(cells) > named
                else "fill in or remove the row"
            )
            raise UserError(
                f"{source}, line {line}: {len(cells)} field{'s' * (len(cells) > 1)} where the header names {named}, "
                f"in {layout.separator.join(cells)[:60]!r}; {remedy}"
            )
