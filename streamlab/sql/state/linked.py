"""Keeps the rows of a log with a retention without copying them, as a second log of hard links to its segments.

A log's committed bytes never change, and retention only unlinks whole segments. The marker is linked too, so that a
reader of the links sees the lock of the log's writer.
"""

from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from streamlab.data.log.format import HEAD, MARKER, Head, make_folder, replace_file, segment_file, segments, sync_path
from streamlab.data.log.reader import Log
from streamlab.folders import is_log


class LinkedLog:
    """Its rows have the log's own offsets. They are safe once `sync` has followed `keep`."""

    def __init__(self, log: Log, folder: Path) -> None:
        self._log, self.folder = log, folder
        self._head = self._synced = Log(folder).head if is_log(folder) else Head()

    def has(self, start: int, stop: int) -> bool:
        return self._head.first <= start and stop <= self._head.end

    def keep(self, start: int, stop: int) -> bool:
        """False if these rows have been dropped already, would leave a gap, or lie where no link can reach them."""
        if stop > self._head.end and (start <= self._head.end or not self._head.end):
            with suppress(OSError):
                self._link(start)
        return self.has(start, stop)

    def _link(self, start: int) -> None:
        log = self._log
        log.refresh()
        firsts = [first for first in segments(log.folder) if first <= log.head.segment]
        if begun := bisect_right(firsts, start):
            make_folder(self.folder)
            for file in (log.folder / MARKER, *(segment_file(log.folder, first) for first in firsts[begun - 1 :])):
                with suppress(FileExistsError):
                    (self.folder / file.name).hardlink_to(file)
            self._head = log.head._replace(first=self._head.first if self._head.end else firsts[begun - 1])

    def sync(self) -> None:
        if self._head != self._synced:
            sync_path(self.folder)
            replace_file(self.folder / HEAD, self._head.packed(self._log.id))
            self._synced = self._head
