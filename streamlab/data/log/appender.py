"""The write path of a log: locks, frames, syncs, segments and retention. It takes rows as they are described.

appender = Appender(folder)     makes the log if need be, locks it, and cuts a torn tail
appender.describe(description)  before the first rows, and whenever it changes
appender.add(batch, time)       any number of times; readers see nothing yet
appender.commit()               one sync; or `abort()`, which takes the group back
"""

import fcntl
import json
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamlab.data.log import format, recovery
from streamlab.data.log.format import COMMIT, DESCRIPTION, HEAD, HEADER_BYTES, MARKER, ROWS, Damage, Description, Parts
from streamlab.data.log.merged import Merger, merged_bytes, merged_file
from streamlab.data.log.partitions import partitions_of
from streamlab.data.log.reader import Log
from streamlab.errors import UserError
from streamlab.folders import is_log

SEGMENT_BYTES = 32 << 20
FRAME_BYTES = 4 << 20
SMALL_BYTES = 1 << 17
AHEAD_BYTES = 1 << 20
"""Zeros written ahead of small groups. A sync within them changes no metadata, and takes half as long."""


class Appender:
    def __init__(self, folder: Path, waiting: Callable[[], None] | None = None) -> None:
        """If another writer has the log, this calls `waiting` and waits; without it, it is refused."""
        self.folder = folder
        self._file = -1
        with ExitStack() as self._resources:
            self._lock(waiting)
            self.id = format.read_id(folder)
            log = Log(folder, recovery.recovered_head(folder, self.id))
            self.head = self.committed = log.head
            self.description = self._committed_description = log.description
            self._counts = self._committed_counts = np.array(log.partition_rows(), "<u8")
            for _ in log.frames(max(log.end - 1, log.first), log.end):
                pass  # new rows are not put behind a last frame that is damaged
            if not (folder / HEAD).exists():
                format.replace_file(folder / HEAD, log.head.packed(self.id))
            self._head_file = self._opened(folder / HEAD, os.O_WRONLY)
            self._publish()
            fcntl.flock(self._opened(folder / MARKER, os.O_RDONLY), fcntl.LOCK_EX)
            self._resources.callback(self._close_segment)
            self._cut()
            self._merger = Merger(folder, self.id, self.head, self.description)
            self._resources = self._resources.pop_all()
        self._groups = 0
        self.closed = False

    def _opened(self, path: Path, flags: int) -> int:
        descriptor = os.open(path, flags)
        self._resources.callback(os.close, descriptor)
        return descriptor

    def _lock(self, waiting: Callable[[], None] | None) -> None:
        folder, marker = self.folder, self.folder / MARKER
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file; a log is a folder, and is named before the file to append")
        format.make_folder(folder)
        lock = self._opened(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if waiting is None:
                raise UserError(f"another process is appending to {folder}; try again later, or add --wait") from None
            waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_log(folder):
            if {file.name for file in folder.iterdir()} - {format.draft_of(marker).name, "lost+found"}:
                raise UserError(f"{folder} holds other files and is not a log; name a new or empty folder")
            format.replace_file(marker, json.dumps({"format": format.FORMAT, "id": os.urandom(8).hex()}).encode())

    def _cut(self) -> None:
        """Removes all that lies beyond the last commit."""
        self._close_segment()
        self.head, self.description, self._counts = self.committed, self._committed_description, self._committed_counts
        self._held: Parts = []
        self._written = self._allocated = self._group = self.head.position
        self._in_group = False
        for first in format.segments(self.folder):
            if first > self.head.segment or not self.head.position:
                format.segment_file(self.folder, first).unlink()
                format.sync_path(self.folder)
        if self.head.position:
            self._file = os.open(format.segment_file(self.folder, self.head.segment), os.O_WRONLY)
            if os.fstat(self._file).st_size > self.head.position:
                os.ftruncate(self._file, self.head.position)
                os.fsync(self._file)
            self._began = self._time_before(self.head.segment)

    def _close_segment(self) -> None:
        descriptor, self._file = self._file, -1
        if descriptor >= 0:
            os.close(descriptor)

    def describe(self, description: Description) -> None:
        if description != self.description:
            if len(self._counts) != description.partitions:
                self._counts = np.zeros(description.partitions, "<u8")
            self.description = description
            if not self._begin():
                self._describe()

    def _describe(self) -> None:
        self._frame(DESCRIPTION, [self.description.packed()], 0, self.head.time)

    def _begin(self) -> bool:
        """Opens a group if none is open. Tells whether that began a segment."""
        if self._in_group:
            return False
        self._in_group, head = True, self.head
        size, seconds = self.description.retain_bytes, self.description.retain_seconds
        full = head.position >= (min(SEGMENT_BYTES, size // 4) if size else SEGMENT_BYTES)
        old = seconds and head.position and time.time_ns() - self._began > seconds * 1e9 / 4
        if head.position and not ((full or old) and head.end > head.segment):
            return False
        if head.position:
            os.ftruncate(self._file, head.position)
            self._close_segment()
        self._file = os.open(format.segment_file(self.folder, head.end), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self.head = head._replace(segment=head.end, position=0)
        self._written = self._allocated = self._group = 0
        self._began = head.time or time.time_ns()
        self._describe()
        return True

    def add(self, batch: pa.RecordBatch, arrived: int) -> None:
        rows, description = batch.num_rows, self.description
        if not rows:
            return
        if rows > 1 and batch.get_total_buffer_size() > FRAME_BYTES and (size := batch.nbytes) > FRAME_BYTES:
            step = -(-rows // (size // FRAME_BYTES + 1))
            for start in range(0, rows, step):
                self.add(batch.slice(start, step), arrived)
            return
        self._begin()
        message, start = memoryview(batch.serialize()), self.head.position + HEADER_BYTES
        if large := len(message) > SMALL_BYTES:  # the disk works on it while its keys are hashed and its header made
            self._write()
            self._write_at(start, [message])
            format.start_sync(self._file, start, start + len(message))
        payload: Parts = [message]
        if description.partitions > 1:
            partitions = partitions_of([batch[name] for name in description.key], description.partitions)
            payload.append(partitions.data)
            self._counts = self._counts + np.bincount(partitions, minlength=description.partitions).view("<u8")
        self._frame(ROWS, payload, rows, max(arrived, self.head.time))  # the clock may be set back
        if large:
            header, _, *self._held = self._held
            self._write_at(self._written, [header])
            self._written = start + len(message)
        elif self.head.position - self._written > SMALL_BYTES or len(self._held) > 500:
            self._write()

    def _frame(self, kind: bytes, payload: Parts, rows: int, time: int) -> None:
        header = format.pack_header(self.id, self.head, self._group, kind, payload, rows, time)
        self._held += header, *payload
        self.head = self.head.after(kind, sum(map(len, payload)), rows, time, header)

    def _write(self) -> None:
        if self._held:
            self._write_at(self._written, self._held)
            self._written, self._held = self.head.position, []

    def _write_at(self, position: int, parts: Parts) -> None:
        done, size = os.pwritev(self._file, parts, position), sum(map(len, parts))
        while done < size:  # the next write tells why the last was short
            done += os.pwrite(self._file, b"".join(parts)[done:], position + done)

    def so_far(self) -> Log:
        """The log with the open group."""
        self._write()
        return Log(self.folder, self.head)

    def commit(self) -> None:
        if not self._in_group:
            return
        head = self.head
        counts = self._counts.tobytes() if len(self._counts) > 1 else head.end.to_bytes(8, "little")
        self._frame(COMMIT, [head.chain.to_bytes(8, "little") + counts], 0, head.time)
        self._write()
        self._groups += 1
        if self._written > self._allocated and self._written - self._group <= SMALL_BYTES and self._groups > 4:
            with suppress(OSError):  # the disk may have room for the rows alone
                self._allocated = self._written + os.pwrite(self._file, bytes(AHEAD_BYTES), self._written)
        format.sync_data(self._file)
        if not self._group:
            format.sync_path(self.folder)
        review = not self._group or self._groups == 1 or self.description is not self._committed_description
        self.committed, self._committed_description, self._committed_counts = self.head, self.description, self._counts
        self._group, self._in_group = self._written, False
        with suppress(OSError):  # the rows are in; an error now would have them sent twice
            self._publish()
            self._merger.committed(self.committed, self.description)
            if review:
                self._retain()

    def abort(self) -> None:
        """After a failed sync the system may hold pages that it will never write, so the group is cut, not retried."""
        try:
            if self._in_group:
                self._cut()
        except BaseException:
            self.closed = True
            self._resources.close()
            raise

    def _publish(self) -> None:
        os.pwrite(self._head_file, self.committed.packed(self.id), 0)

    def _retain(self) -> None:
        """Drops the oldest segments, as far as what remains still has the size or the age to be retained."""
        size, seconds = self.description.retain_bytes, self.description.retain_seconds
        if not size and not seconds:
            return
        files = {first: format.segment_file(self.folder, first) for first in format.segments(self.folder)}
        kept, first = self.head.position + merged_bytes(self.folder, self.head.segment), self.head.segment
        with suppress(Damage):  # of unknown age, so all stays
            for earlier in sorted((each for each in files if self.head.first <= each < first), reverse=True):
                if kept >= size if size else time.time_ns() - self._time_before(first) > (seconds or 0) * 1e9:
                    break
                kept, first = kept + files[earlier].stat().st_size + merged_bytes(self.folder, earlier), earlier
            if dropped := [each for each in files if each < first]:
                self.head = self.committed = self.head._replace(first=first)
                self._publish()
                format.sync_data(self._head_file)  # or the dropped rows would look lost
                for each in dropped:
                    merged_file(self.folder, each).unlink(missing_ok=True)
                    files[each].unlink()

    def _time_before(self, segment: int) -> int:
        """When the last row before a segment arrived."""
        with format.segment_file(self.folder, segment).open("rb", 0) as file:
            if header := format.unpack_header(self.id, 0, file.read(HEADER_BYTES)):
                return header.time
        raise Damage(f"{file.name}, byte 0: damaged; restore the file from a copy")

    def close(self) -> None:
        if not self.closed:
            self.abort()
            self.closed = True
            with self._resources, suppress(OSError):  # all that was committed is safe without this
                if self._file >= 0 and self._allocated > self._written:
                    os.ftruncate(self._file, self._written)
                self._publish()
                format.sync_data(self._head_file)
                self._merger.flush()
