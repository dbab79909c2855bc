"""Built workloads, prepared layouts and right answers, kept in the user's cache folder within a size cap.

An entry is a folder named after a digest of its recipe and of the code that builds it. It appears whole or not at all.
A process holds a shared lock on each entry it has asked for, so that no other process evicts it meanwhile.
"""

import atexit
import fcntl
import hashlib
import inspect
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock

from streamlab import sources
from streamlab.errors import UserError
from streamlab.folders import cache_folder
from streamlab.units import size_bytes

DEFAULT_CAP = "20GB"
SMALL_FILE_BYTES = 4_000_000
_RECORD = "entry.json"
_held: dict[Path, IO[bytes]] = {}
around_build: Callable[[Callable[..., Any]], AbstractContextManager[Any]] = lambda _: nullcontext()  # noqa: E731
"""Set in a trial's process, whose time limit is held while a builder works."""


class Entry(NamedTuple):
    folder: Path
    facts: Any
    """What the builder returned, through JSON."""
    seconds: float
    """How long the builder took, without compiling or loading kernels."""


def fingerprint(value: Any) -> str:
    """A digest of plain data and pydantic models. A path stands for its file's suffixes and contents."""

    def plain(part: Any) -> Any:
        return [part.suffixes, file_digest(part)] if isinstance(part, Path) else part.model_dump()

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:20]


def file_digest(file: Path) -> str:
    """The SHA-256 of a file, read again only if the file has been touched. A log keeps a digest of itself."""
    if file.is_dir():
        from streamlab.data.log.reader import Log

        return Log(file).digest

    def read(_: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return read(file) if file.stat().st_size < SMALL_FILE_BYTES else str(cached("digest", file_stamp(file), read).facts)


def file_stamp(file: Path) -> list[object]:
    """Changes when the file does. A small one could be rewritten within a tick of the clock, so it is read."""
    status = file.stat()
    if file.is_dir() or status.st_size < SMALL_FILE_BYTES:
        return [file.suffixes, file_digest(file)]
    return [str(file.resolve()), file.suffixes, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def cached(kind: str, recipe: Any, build: Callable[[Path], Any]) -> Entry:
    """The entry for `recipe`, which `build(folder)` fills if need be. To build on an entry, name it in the recipe."""
    root = cache_folder() / "workloads"
    identity = [recipe, sources.loaded_digest(Path(inspect.getfile(build)))]
    folder = root / f"{kind}-{(before := fingerprint(identity))}"
    root.mkdir(parents=True, exist_ok=True)
    built = False
    with FileLock(f"{folder}.lock"):
        if not (folder / _RECORD).exists():
            with around_build(build):
                _build(folder, build, lambda: fingerprint(identity) == before)
            built = True
        record = (folder / _RECORD).open("rb")
        fcntl.flock(record, fcntl.LOCK_SH)
        if previous := _held.get(folder):
            previous.close()
        _held[folder] = record
        os.utime(folder)
    if built and _grown_enough(root, folder):
        _evict(root)
    return Entry(folder, **json.load(record))


@atexit.register
def release() -> None:
    """Let go of all entries, for a process that outlives its use of them."""
    while _held:
        _held.popitem()[1].close()


def _build(folder: Path, build: Callable[[Path], Any], unchanged: Callable[[], bool]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        record = _timed(build, folder)
        if not unchanged():
            raise UserError("an input file changed while it was being read; run the command again")
        for file in folder.rglob("*"):  # or the write-back would compete with the first trial's reads
            if file.is_file():
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        (folder / "entry.partial").write_text(json.dumps(record))
        (folder / "entry.partial").replace(folder / _RECORD)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _timed(build: Callable[[Path], Any], folder: Path) -> dict[str, Any]:
    event = sys.modules.get("numba.core.event")  # every trial has it; other commands need not pay for its import
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append) if event else nullcontext():
        start = time.perf_counter()
        facts = build(folder)
        seconds = time.perf_counter() - start
    return {"facts": facts, "seconds": seconds - sum(compiling)}


def cap_bytes() -> int:
    try:
        return size_bytes(os.environ.get("STREAMLAB_CACHE_SIZE", DEFAULT_CAP))
    except ValueError as error:
        raise UserError(f"STREAMLAB_CACHE_SIZE: {error}") from None


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*"))


def _grown_enough(root: Path, new: Path) -> bool:
    """Whether 1% of the cap has been built since the last eviction, which has to look at every entry."""
    with (root / "built.txt").open("a+") as sizes:
        print(_size(new), file=sizes, flush=True)
        sizes.seek(0)
        if due := sum(int(line) for line in sizes if line.strip().isdecimal()) >= cap_bytes() // 100:
            sizes.truncate(0)
    return due


def _evict(root: Path) -> None:
    """Delete the entries that were used longest ago, and are not in use, until the rest fit the cap."""
    entries = []
    for folder in filter(Path.is_dir, root.glob("*-" + "[0-9a-f]" * 20)):
        try:
            entries.append((folder.stat().st_mtime, _size(folder), folder))
        except FileNotFoundError:  # another process is at work on it
            continue
    excess = sum(size for _, size, _ in entries) - cap_bytes()
    for _, size, folder in sorted(entries):
        if excess <= 0:
            return
        try:
            with FileLock(f"{folder}.lock", timeout=0):
                if (folder / _RECORD).exists():
                    with (folder / _RECORD).open("rb") as record:
                        fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        (folder / _RECORD).unlink()
                shutil.rmtree(folder)
            excess -= size
        except OSError:  # in use
            continue
