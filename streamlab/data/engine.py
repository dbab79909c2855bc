"""DuckDB, as streamlab's own code uses it: offline, silent, and spilling to a folder of our choice."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb


@contextmanager
def connect(spill_folder: Path, memory_limit: str | None = None) -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    spill_folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=spill_folder) as spill:
        settings = {
            "temp_directory": spill,
            "autoinstall_known_extensions": "false",
            "preserve_insertion_order": "false",
            "arrow_large_buffer_size": "true",
        } | ({"memory_limit": memory_limit} if memory_limit else {})
        with duckdb.connect(config=dict(settings)) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


def sealed(threads: int | None = None, **more: bool) -> "duckdb.DuckDBPyConnection":
    """A database in memory for users' own SQL, which can reach no file and change no setting."""
    import duckdb

    settings: dict[str, Any] = {
        "enable_external_access": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "preserve_insertion_order": False,
        "temp_directory": "",
    }
    connection = duckdb.connect(config=settings | more | ({"threads": threads} if threads else {}))
    connection.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return connection


def thread_count(connection: "duckdb.DuckDBPyConnection") -> int:
    return connection.sql("SELECT current_setting('threads')").fetchall()[0][0]


def stream_of(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> object:
    """Batches for DuckDB to read once, as it needs them. Given a reader itself, it would read ahead without bound."""
    return _Stream(pa.RecordBatchReader.from_batches(schema, batches))


class _Stream:
    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def __arrow_c_schema__(self) -> object:
        return self._reader.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader.__arrow_c_stream__(requested_schema)
