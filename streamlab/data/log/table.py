"""A log as a table, for all that reads users' files. It holds the rows that were there when it was opened."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from streamlab.data.files import CsvFile, JsonLinesFile, TableFile
from streamlab.data.log.reader import Log
from streamlab.data.survey import Survey
from streamlab.errors import UserError

SOURCES = {"csv": CsvFile.inferred, "json": JsonLinesFile.inferred, "typed": TableFile.inferred}


class LogTable(TableFile):
    """Its text is read as that of the files that it came from would be."""

    def __init__(self, path: Path) -> None:
        self.log = log = Log(path)
        if not log.schema.names:
            raise UserError(f"{path} is a log to which nothing has been appended yet")
        super().__init__(path, log.schema)
        self.typed, self.inferred = log.description.source != "csv", SOURCES[log.description.source]
        self.point_is_usual = log.description.point_is_usual
        self.lasting = not (log.description.retain_bytes or log.description.retain_seconds)

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(columns) for batch in self.log.read())

    def place(self, row: int) -> str:
        return f"{self.path}, offset {self.log.first + row}"


class LogTail(TableFile):
    """A log's rows from an offset, in batches as they come. Their spelling is judged from the table that was opened."""

    live = True

    def __init__(self, whole: LogTable, start: int, follow: bool) -> None:
        super().__init__(whole.path, whole.schema)
        self.typed, self.inferred, self.point_is_usual = whole.typed, whole.inferred, whole.point_is_usual
        self.lasting = whole.lasting and not follow  # a retention may yet be set
        self._whole, self._start, self._follow = whole, start, follow

    def surveys(self, columns: Iterable[str]) -> dict[str, Survey]:
        return self._whole.surveys(columns)

    def _read(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        log = Log(self.path, self._whole.log.head)
        return (batch.select(columns) for batch in log.read(self._start, follow=self._follow))

    def place(self, row: int) -> str:
        return f"{self.path}, offset {self._start + row}"
