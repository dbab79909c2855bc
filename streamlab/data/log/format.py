"""Format 1 of a log. Users keep logs, so every later release must open what is described here.

A log is a folder. A row's offset is its number in the order of appending, from 0, whatever its partition.

    log.json     {"format": 1, "id": 16 hexadecimal digits}; written once
    N.segment    frames, back to back; N is the offset of its first row, in 20 digits
    head         how far the frames are known to be synced; it can be rebuilt from them
    N.merged     no part of the format: it only makes replay quicker, as merged.py tells

Integers are little-endian, times are nanoseconds since 1970 in UTC, and every checksum is XXH3-64. A frame:

    bytes  0-3    "SLOG"
           4      its kind: D, R or C; three zeros follow
           8-15   the size of the payload
          16-23   the offset of its first row, or of the next row
          24-31   how many rows it holds
          32-39   the position in this segment at which its group begins
          40-47   R: when its rows arrived. D and C: when the last rows before it did
          48-55   the checksum of the payload
          56-63   the checksum of bytes 0-55, seeded with the log's id XOR the frame's position
          64-     the payload

    D   describes the frames after it, as JSON with the fields of `Description`; its schema is an Arrow IPC message in
        base64. Every segment starts with one, so none needs an earlier segment.
    R   rows: an Arrow IPC record batch message, then, if there are several partitions, a byte a row: its partition.
    C   commits a group, which is all frames since the last C. It holds the chain, then each partition's count of rows
        so far, in 8 bytes each. The chain starts at 0, and each R frame's 64 bytes are hashed with it as the seed.

All partitions share the segments, so one sync makes a group durable in all of them, and replay has one order. A group
lies in one segment. Zeros may follow a segment's last frame.

The head is the fields of `Head` in 8 bytes each, then their checksum, seeded with the id. It is written after each sync
and synced itself only now and then, so it may lag but never leads. A fault before it is damage. After it, whole groups
count, and the rest is a torn tail, unless a later group follows: that was begun only once the faulty one was synced.

A writer holds flock on the folder. While it may write beyond the head, it holds flock on log.json too.
"""

import ctypes
import dataclasses
import fcntl
import json
import mmap
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
from xxhash import xxh3_64
from xxhash import xxh3_64_intdigest as checksum

from streamlab.data.arrays import schema_from_text, schema_to_text
from streamlab.errors import UserError
from streamlab.folders import LOG_MARKER, is_log

FORMAT = 1
MARKER, HEAD = LOG_MARKER, "head"
MAGIC = b"SLOG"
DESCRIPTION, ROWS, COMMIT = b"D", b"R", b"C"
HEADER_BYTES = 64
MOST_PARTITIONS = 256
_LIBC, _SYNC_FILE_RANGE_WRITE = ctypes.CDLL(None), 2
_FIELDS = struct.Struct("<4sc3xQQQQqQ")
_HEADER = struct.Struct("<4xc3xQQQQqQQ")
_HEAD = struct.Struct("<6Qq")

Parts = list[bytes | memoryview]


class Damage(UserError):
    """Rows that were reported as appended cannot be read."""


class Header(NamedTuple):
    kind: bytes
    size: int
    offset: int
    rows: int
    group: int
    time: int
    payload_checksum: int
    checksum: int


class Head(NamedTuple):
    first: int = 0
    """The offset of the oldest row that is kept."""
    end: int = 0
    """The offset that the next row will get."""
    segment: int = 0
    position: int = 0
    """In that segment, the end of the last group."""
    described: int = 0
    """In that segment, the position of the last D frame."""
    chain: int = 0
    time: int = 0

    def packed(self, id: int) -> bytes:
        fields = _HEAD.pack(*self)
        return fields + checksum(fields, id).to_bytes(8, "little")

    @classmethod
    def unpacked(cls, data: bytes, id: int) -> Self | None:
        head = cls(*_HEAD.unpack_from(data)) if len(data) >= _HEAD.size else None
        return head if head and head.packed(id) == data else None

    def after(self, kind: bytes, size: int, rows: int, time: int, header: bytes) -> "Head":
        """The head once a frame has been added."""
        first, end, segment, position, described, chain, last_time = self
        if kind == ROWS:
            end, chain, last_time = end + rows, checksum(header, chain), time
        elif kind == DESCRIPTION:
            described = position
        return Head(first, end, segment, position + HEADER_BYTES + size, described, chain, last_time)


@dataclasses.dataclass(frozen=True)
class Description:
    schema: pa.Schema
    key: tuple[str, ...] = ()
    partitions: int = 1
    source: str = "typed"
    """What the first rows came from: "csv", whose text may stand for any type; "json", for dates; or "typed"."""
    point_is_usual: bool = True
    """False once a file with semicolons has been appended, in which 1.234 may be a whole number."""
    retain_bytes: int | None = None
    retain_seconds: float | None = None

    def packed(self) -> bytes:
        return json.dumps(vars(self) | {"schema": schema_to_text(self.schema)}).encode()

    @classmethod
    def unpacked(cls, payload: bytes) -> Self:
        fields = json.loads(payload)
        return cls(**fields | {"schema": schema_from_text(fields["schema"]), "key": tuple(fields["key"])})


def pack_header(id: int, at: Head, group: int, kind: bytes, payload: Parts, rows: int, time: int) -> bytes:
    digest = xxh3_64()
    for part in payload:
        digest.update(part)
    fields = _FIELDS.pack(MAGIC, kind, sum(map(len, payload)), at.end, rows, group, time, digest.intdigest())
    return fields + checksum(fields, id ^ at.position).to_bytes(8, "little")


def unpack_header(id: int, position: int, data: bytes) -> Header | None:
    """None unless the data is a header that was written at this position of this log."""
    if len(data) < HEADER_BYTES:
        return None
    header = tuple.__new__(Header, _HEADER.unpack(data))
    return header if checksum(data[:-8], id ^ position) == header.checksum else None


def joined(messages: Iterable[bytes], schema: pa.Schema) -> pa.RecordBatch:
    """The rows of several R frames."""
    stream = pa.py_buffer(b"".join([schema.serialize(), *messages]))
    return pa.ipc.open_stream(stream).read_all().combine_chunks().to_batches()[0]


def segment_file(folder: Path, first: int) -> Path:
    return folder / f"{first:020}.segment"


def segments(folder: Path) -> list[int]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (a glob takes a third of the time to open a log)
    return sorted(int(name[:20]) for name in names if name[20:] == ".segment" and name[:20].isdecimal())


def read_id(folder: Path) -> int:
    if not is_log(folder):
        what = "is not a log" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {what}; name a folder that `streamlab log append` has made")
    try:
        marker = json.loads((folder / MARKER).read_bytes())
        if marker["format"] > FORMAT:
            raise UserError(f"{folder} has log format {marker['format']}, which needs a later release of streamlab")
        return int(marker["id"], 16)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / MARKER} is damaged, or {folder} is not a log") from None


def sync_data(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # macOS, whose fsync stops at the drive's cache
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def start_sync(descriptor: int, start: int, stop: int) -> None:
    """On Linux, has the disk begin on the whole pages of a range, and does not wait. It promises nothing."""
    start, stop = start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE
    if hasattr(_LIBC, "sync_file_range") and start < stop:
        _LIBC.sync_file_range(descriptor, ctypes.c_int64(start), ctypes.c_int64(stop - start), _SYNC_FILE_RANGE_WRITE)


def sync_path(path: Path) -> None:
    """Syncs a file, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Makes a folder and its parents, so that a power cut cannot undo it."""
    missing = [each for each in (folder, *folder.absolute().parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync_path(each.absolute().parent)


def draft_of(file: Path) -> Path:
    return file.with_name(f".{file.name}.part")


def replace_file(file: Path, *parts: bytes | memoryview) -> None:
    """Gives a file new contents, durably, whole or not at all. The caller holds a lock on its folder."""
    draft = draft_of(file)
    try:
        with draft.open("wb") as stream:
            stream.writelines(parts)
            stream.flush()
            sync_data(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    sync_path(file.parent)
