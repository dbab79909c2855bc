import errno
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest

from streamlab.data.log import appender, format
from streamlab.data.log.format import Damage
from streamlab.data.log.reader import Log
from streamlab.data.log.writer import LogWriter
from streamlab.errors import UserError


def numbered(start, stop):
    return pa.record_batch({"n": pa.array(range(start, stop), pa.int64())})


def values(folder, *offsets):
    return [value for batch in Log(folder).read(*offsets) for value in batch["n"].to_pylist()]


def add(folder, start, stop):
    """Gives the head and the last segment as they are afterwards."""
    with LogWriter(folder, key=["n"], partitions=2) as writer:
        writer.append(numbered(start, stop))
    file = format.segment_file(folder, format.segments(folder)[-1])
    return (folder / "head").read_bytes(), file, file.read_bytes()


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("rolls", [False, True])
def test_a_group_torn_at_any_byte_is_cut(tmp_path, monkeypatch, rolls):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 1 if rolls else 1 << 20)
    head, _, before = add(tmp_path, 0, 3)
    _, file, whole = add(tmp_path, 3, 6)
    for size in range(0 if rolls else len(before), len(whole)):
        file.write_bytes(whole[:size] + b"\xff" * (size % 2) * 999)
        (tmp_path / "head").write_bytes(head)
        assert values(tmp_path) == [0, 1, 2]
        if size % 7 == 0:
            add(tmp_path, 7, 9)
            assert values(tmp_path) == [0, 1, 2, 7, 8]
            assert sum(Log(tmp_path).partition_rows()) == 5


def test_a_large_frame_is_written_out_of_order_to_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)
    monkeypatch.setattr("time.time_ns", lambda: 1)
    rows = pa.Table.from_batches(numbered(*ends) for ends in ((0, 3), (3, 2000), (2000, 2001), (2001, 4000)))
    for small_bytes in (1000, 10**6):
        monkeypatch.setattr(appender, "SMALL_BYTES", small_bytes)
        with LogWriter(tmp_path / str(small_bytes), key=["n"]) as writer:
            writer.append(rows)
        assert values(writer.folder) == list(range(4000))
    one, other = (file.read_bytes() for file in tmp_path.glob("*/*.segment"))
    assert one == other


def test_acknowledged_rows_cut_at_any_byte_are_reported(tmp_path):
    _, _, before = add(tmp_path, 0, 3)
    _, file, whole = add(tmp_path, 3, 6)
    for size in range(len(before), len(whole)):
        file.write_bytes(whole[:size])
        with pytest.raises(Damage, match=r"\.segment, byte \d+"):
            LogWriter(tmp_path)
        assert file.stat().st_size == size
        assert values(tmp_path, 0, 3) == [0, 1, 2]
        try:
            assert values(tmp_path) == list(range(6))  # only the commit was cut
        except Damage as error:
            assert "cut short" in str(error) and "offset 3" in str(error)


@pytest.mark.parametrize("head_lags", [False, True])
def test_a_flipped_bit_never_gives_wrong_rows_or_fewer(tmp_path, head_lags):
    head, _, first = add(tmp_path, 0, 3)
    _, _, second = add(tmp_path, 3, 6)
    _, file, whole = add(tmp_path, 6, 9)
    if head_lags:
        (tmp_path / "head").write_bytes(head)
    harmless = 0
    for at in range(len(first) if head_lags else 0, len(second) if head_lags else len(whole)):
        file.write_bytes(flipped(whole, at))
        try:
            assert values(tmp_path) == list(range(9))
            harmless += 1
        except Damage as error:
            assert 0 <= at - int(str(error).split("byte ")[1].split(":")[0]) < 500
    assert harmless <= (0 if head_lags else 64 + 3 * 24)  # what replay does not need of the commits


def test_rows_on_both_sides_of_damage_can_be_saved(tmp_path):
    _, _, first = add(tmp_path, 0, 3)
    add(tmp_path, 3, 6)
    _, file, whole = add(tmp_path, 6, 9)
    file.write_bytes(flipped(whole, len(first) + 100))
    batches = Log(tmp_path).read()
    assert next(batches).equals(numbered(0, 3))
    with pytest.raises(Damage, match="--to 3 and --from 6"):
        next(batches)
    assert values(tmp_path, 6) == [6, 7, 8]


@pytest.mark.parametrize("lost", [0, 3, 6])
def test_a_missing_segment_is_reported(tmp_path, monkeypatch, lost):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 1)
    for start in (0, 3, 6):
        add(tmp_path, start, start + 3)
    format.segment_file(tmp_path, lost).unlink()
    with pytest.raises(Damage, match=f"missing.* offset {lost}"):
        values(tmp_path)


def test_synced_groups_outlive_their_head(tmp_path, monkeypatch):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 900)
    head, *_ = add(tmp_path, 0, 3)
    for start in range(3, 30, 3):
        add(tmp_path, start, start + 3)
    digest, file = Log(tmp_path).digest, tmp_path / "head"
    file.write_bytes(flipped(head, 9))
    with pytest.raises(Damage, match="delete it"):
        Log(tmp_path)
    for lose in (file.unlink, lambda: file.write_bytes(head)):
        lose()
        assert (values(tmp_path), Log(tmp_path).digest) == (list(range(30)), digest)
        LogWriter(tmp_path).close()
        assert Log(tmp_path).digest == digest


def test_a_group_whose_sync_fails_is_never_seen(tmp_path, monkeypatch):
    def failing(_):
        seen.append(values(tmp_path))
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    seen = []
    with LogWriter(tmp_path) as writer:
        writer.append(numbered(0, 2))
        with monkeypatch.context() as patch, pytest.raises(UserError, match="still ends at offset 2"):
            patch.setattr(format, "sync_data", failing)
            writer.append(pa.table({"n": [0.5]}))
    assert seen == [[0, 1]]
    assert (values(tmp_path), Log(tmp_path).schema.types) == ([0, 1], [pa.int64()])


def test_what_is_acknowledged_has_been_synced_with_its_name(tmp_path, monkeypatch):
    """A power cut, modelled: a file keeps what it held at its last sync, and a folder the names that it had."""

    def sync(descriptor):
        status = os.fstat(descriptor)
        paths = [path for path in (tmp_path, *tmp_path.rglob("*")) if os.path.samestat(path.stat(), status)]
        if not paths:
            return
        (path,) = paths
        synced[status.st_ino] = (
            {p.name: p.stat().st_ino for p in path.iterdir()} if path.is_dir() else path.read_bytes()
        )

    def restore(inode, path):
        if isinstance(held := synced.get(inode, b""), bytes):
            return path.write_bytes(held)
        path.mkdir()
        for name, inner in held.items():
            restore(inner, path / name)

    synced, after = {}, Path(f"{tmp_path}-after")
    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(format, "sync_data", sync)
    monkeypatch.setattr(appender, "AHEAD_BYTES", 500)
    with LogWriter(tmp_path / "new" / "log", retain="4kB") as writer:
        for end in range(1, 30):
            writer.append(numbered(end - 1, end))
            restore(tmp_path.stat().st_ino, after)
            kept = values(after / "new" / "log")
            assert kept == list(range(Log(writer.folder).first, end))
            shutil.rmtree(after)
    assert kept[0] > 0


@contextmanager
def small_disk(folder):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting is not allowed")
    try:
        yield
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


@contextmanager
def small_files(_):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (105_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("small_bytes", [1000, appender.SMALL_BYTES])
@pytest.mark.parametrize("limit", [small_disk, small_files])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, limit, small_bytes):
    monkeypatch.setattr(appender, "SMALL_BYTES", small_bytes)
    with limit(tmp_path), LogWriter(tmp_path) as writer:
        with pytest.raises(UserError, match="still ends at offset"):
            while True:
                writer.append(numbered(writer.end, writer.end + 1000))
        assert writer.end >= 12_000
        writer.append(numbered(writer.end, writer.end + 1))
        assert values(tmp_path) == list(range(writer.end))
