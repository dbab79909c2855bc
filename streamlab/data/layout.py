"""Where a CSV file's table starts and how its fields are separated, judged from its first bytes alone."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from streamlab.errors import UserError

SEPARATORS = ",\t;|"
MAX_RECORD_BYTES = 128 << 20
MAX_TITLE_ROWS = 50
SAMPLE_ROWS = 200

_NUMERIC = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)

csv.field_size_limit(MAX_RECORD_BYTES)


@dataclass(frozen=True)
class Layout:
    separator: str
    padded: bool  # a space follows each separator, and is no part of the value
    names: tuple[str, ...]
    width: int  # fields in a row: more than there are names where rows end in separators
    start_byte: int  # of what follows the header
    start_line: int


class _Row(NamedTuple):
    cells: list[str]
    end_line: int
    after_gap: bool

    @property
    def filled(self) -> int:
        """The first cell always counts, since pandas and R leave the column of row labels unnamed."""
        return 1 + sum(bool(cell.strip()) for cell in self.cells[1:])

    @property
    def reach(self) -> int:
        return max(place for place, cell in enumerate(self.cells, 1) if cell.strip())

    @property
    def has_numbers(self) -> bool:
        return any(_NUMERIC.fullmatch(cell) for cell in self.cells)


def fold(name: str) -> str:
    return name.strip().casefold()


def decode(data: bytes, source: str, line: int) -> str:
    """The text of bytes that start on the given line."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        if error.reason == "unexpected end of data":
            raise UserError(
                f"{source}, line {line}: it ends within a character, so it was cut short or is not UTF-8 text; "
                "fetch it again, or save it as UTF-8"
            ) from None
        raise UserError(
            f"{source}, line {line}: this is not UTF-8 text; save the file as UTF-8 (in Excel, 'CSV UTF-8')"
        ) from None


def distinct_names(cells: Sequence[str]) -> tuple[str, ...]:
    """A name for every column, none twice.

    >>> distinct_names(["a ", "", "a", "a_2"])
    ('a', 'column2', 'a_3', 'a_2')
    """
    written = {cell.strip() for cell in cells}
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for place, cell in enumerate(cells, 1):
        name = stem = cell.strip() or f"column{place}"
        while name in names or (name in written and name != cell.strip()):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
    return tuple(names)


def find_layout(head: bytes, source: str, expect: Sequence[str] = ()) -> Layout:
    r"""The layout of a file or pipe that starts with `head`, which ends at a line's end or at the end of the input.

    >>> find_layout(b"Prices\n\nid;price\n1;2,5\n", "prices.csv")
    Layout(separator=';', padded=False, names=('id', 'price'), width=2, start_byte=17, start_line=4)
    """
    whole = decode(head, source, 1)
    text = whole.removeprefix("\ufeff")
    if "\0" in text.partition("\n")[0]:
        raise UserError(f"{source}, line 1: this is not UTF-8 text; save the table as CSV in UTF-8")
    lines = io.StringIO(text, newline="").readlines()
    separators, skipped = SEPARATORS, 0
    if (declared := _SEPARATOR_LINE.match(text)) and declared[1].isascii() and declared[1] not in '"\r\n':
        separators, skipped = declared[1], 1

    wanted = {fold(name) for name in expect}
    tables = [
        (separator, rows, _header_row(rows, separator, wanted))
        for separator in separators
        if (rows := _sample(lines, skipped, separator))
    ]
    if len(tables) < len(separators):
        raise UserError(f"{source} is empty; it needs at least a row of column names")
    separator, rows, at = max(tables, key=lambda table: _merit(table[1][table[2] :], table[2], wanted))
    header, body = rows[at], rows[at + 1 :]

    # An unnamed column at the right is kept if it holds values.
    reach = max(row.reach for row in (header, *body) if row.reach <= len(header.cells))
    widths = {len(row.cells) for row in body}
    width = widths.pop() if len(widths) == 1 and min(widths) >= reach else len(header.cells)
    written = "".join(lines[rows[at - 1].end_line if at else skipped : header.end_line])
    padded = reach > 1 and written.count(separator + " ") >= reach - 1
    start_byte = len((whole[: len(whole) - len(text)] + "".join(lines[: header.end_line])).encode())
    try:
        list(csv.reader(io.StringIO(written, newline=""), delimiter=separator, skipinitialspace=padded, strict=True))
    except csv.Error:
        line = header.end_line - len(written.lstrip().splitlines()) + 1
        raise UserError(f"{source}, line {line}: a name's quote does not close at its end; mend or remove it") from None
    return Layout(separator, padded, distinct_names(header.cells[:reach]), width, start_byte, header.end_line + 1)


def _sample(lines: list[str], skipped: int, separator: str) -> list[_Row]:
    reader = csv.reader(islice(lines, skipped, None), delimiter=separator, skipinitialspace=separator != " ")
    rows: list[_Row] = []
    after_gap = False
    for cells in reader:
        blank = not "".join(cells).strip()
        if not blank:
            rows.append(_Row(cells, skipped + reader.line_num, after_gap))
        after_gap = blank
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def _names_all(row: _Row, wanted: set[str]) -> bool:
    return bool(wanted) and wanted <= {fold(cell) for cell in row.cells}


def _fit(table: list[_Row]) -> float:
    """The share of the rows under a header that have its number of fields, but for empty ones at the end."""
    header, *body = table
    reach = header.reach
    return sum(len(row.cells) >= reach and row.reach <= len(header.cells) for row in body) / len(body) if body else 1


def _merit(table: list[_Row], titles: int, wanted: set[str]) -> tuple[bool, bool, float, int, int]:
    header = table[0]
    splits = len(header.cells) > 1  # if none does, the separator is the first: a stray comma is then a ragged row
    return _names_all(header, wanted), splits, _fit(table) if splits else 0, -titles, header.filled


def _header_row(rows: list[_Row], separator: str, wanted: set[str]) -> int:
    named = [at for at, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if _names_all(row, wanted)]
    if named and named[0] == 0:
        return 0
    fullest = rows[0].filled
    for at, row in enumerate(rows[1 : MAX_TITLE_ROWS + 1], 1):
        if row.filled > fullest and (not named or at in named) and _is_under_titles(rows, at, separator, fullest):
            return at
        fullest = max(fullest, row.filled)
    return named[0] if named else 0


def _is_under_titles(rows: list[_Row], at: int, separator: str, title_cells: int) -> bool:
    """Whether a row that is fuller than all above it is the header. A mistake would drop data, so doubt means no."""
    row, body = rows[at], rows[at + 1 :]
    if _NUMERIC.fullmatch(row.cells[0]) or _fit(rows[at:]) <= 0.5:
        return False
    if row.after_gap and title_cells == 1:
        return True
    if row.has_numbers or not body:
        return False
    if row.after_gap:
        return True
    if any(other in cell for cell in row.cells for other in SEPARATORS.replace(separator, "")):
        return False
    if any(above.filled > 1 and len(above.cells) < len(row.cells) for above in rows[:at]):
        return False  # more likely a header that lacks a name
    mostly_numbers_below = 2 * sum(below.has_numbers for below in body) > len(body)
    return mostly_numbers_below or (title_cells == 1 and row.filled >= 3)
