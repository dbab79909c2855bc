"""Keeps the rows of a log with a retention without copying them, as a second log of hard links to its segments.

A log's committed bytes never change, and retention only unlinks whole segments. The marker is linked too, so that a
reader of the links sees the lock of the log's writer.
"""

from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from streamlab.data.log import format
from streamlab.data.log.format import HEAD, MARKER, Head, segment_file
from streamlab.data.log.reader import Log
from streamlab.data.log.recovery import stored_head
from streamlab.folders import is_log


class LinkedLog:
    """Its rows have the log's own offsets. They are safe once `sync` has followed `keep`."""

    def __init__(self, log: Log, folder: Path) -> None:
        self._log, self.folder = log, folder
        self._head = self._synced = Head()
        if is_log(folder):  # its last segment may have grown beyond the head that is stored
            self._head, self._synced = Log(folder).head, stored_head(folder, log.id)

    def has(self, start: int, stop: int) -> bool:
        return self._head.first <= start and stop <= self._head.end

    def keep(self, start: int, stop: int) -> bool:
        """False if these rows have been dropped already, would leave a gap, or lie where no link can reach them."""
        if stop > self._head.end and (start <= self._head.end or not self._head.end):
            with suppress(OSError):
                self._extend(start)
        return self.has(start, stop)

    def _extend(self, start: int) -> None:
        log = self._log
        log.refresh()
        firsts = [first for first in format.segments(log.folder) if first <= log.head.segment]
        if begun := bisect_right(firsts, start):
            format.make_folder(self.folder)
            for file in (log.folder / MARKER, *(segment_file(log.folder, first) for first in firsts[begun - 1 :])):
                _link(self.folder / file.name, file)
            self._head = log.head._replace(first=self._head.first if self._head.end else firsts[begun - 1])

    def sync(self) -> None:
        if self._head != self._synced:
            format.sync_path(self.folder)
            format.replace_file(self.folder / HEAD, self._head.packed(self._log.id))
            self._synced = self._head


def _link(link: Path, file: Path) -> None:
    """If either folder has been copied, a file of that name is there already, but no longer grows with the log's."""
    if not (link.exists() and link.samefile(file)):
        (draft := format.draft_of(link)).unlink(missing_ok=True)
        draft.hardlink_to(file)
        draft.replace(link)
