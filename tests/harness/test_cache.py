import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamlab.errors import UserError
from streamlab.harness import cache
from streamlab.harness.cache import cached


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("STREAMLAB_CACHE_SIZE", "25kB")


def fill(folder):
    return (folder / "data").write_bytes(bytes(10_000))


def test_an_entry_is_built_once_and_a_failed_build_leaves_nothing():
    calls = []

    def build(folder):
        calls.append(folder)
        fill(folder)
        return 1 / (len(calls) - 1)

    with pytest.raises(ZeroDivisionError):
        cached("test", 1, build)
    assert not calls[0].exists()
    assert [cached("test", 1, build).facts for _ in range(2)] == [1, 1]


def test_the_cap_evicts_the_oldest_entry_that_is_not_in_use():
    held, oldest = (cached("test", number, fill).folder for number in range(2))
    cache._held.pop(oldest).close()
    newest = cached("test", 2, fill).folder
    assert [folder.exists() for folder in (held, oldest, newest)] == [True, False, True]


def test_an_input_that_changes_during_a_build_leaves_no_entry(tmp_path):
    file = tmp_path / "input"

    def build(folder):
        file.write_text(replacement)
        return file.read_text()

    file.write_text("old")
    replacement = "new"
    with pytest.raises(UserError, match="changed while"):
        cached("test", file, build)
    file.write_text(replacement := "old")
    assert cached("test", file, build).facts == "old"


def test_an_entrys_seconds_leave_out_compilation(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: now[0])

    def build(_):
        now[0] += 2
        with global_compiler_lock:
            now[0] += 30

    assert cached("test", 1, build).seconds == 2
