"""Whole runs: failures, resuming, and what becomes of earlier results."""

import contextlib
import errno
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from rich.console import Console

from streamlab import sources
from streamlab.cli.main import main
from streamlab.cli.progress import carry_out
from streamlab.errors import UserError
from streamlab.harness import store
from streamlab.harness.document import dump
from streamlab.harness.launcher import Launcher
from streamlab.harness.plan import make_plan
from streamlab.harness.progress import watch
from streamlab.harness.runner import RETRIED, Experiment, Observer
from streamlab.report.comparison import Comparison
from streamlab.report.results import Results

OUT = Path("out")
CONFIG = {
    "family": "semistream",
    "repetitions": 2,
    "workload": {"relation": {"rows": 2000}, "stream": {"rows": 3000}},
    "memory": "100kB",
    "device": "ssd",
    "algorithms": ["meshjoin"],
}
PLUGIN = """import os, signal, time
import numpy as np
from streamlab.semistream.meshjoin import MeshJoin
class Mine(MeshJoin):
    def join(self, job):
        {}
        yield from super().join(job)
"""


@pytest.fixture(scope="module")
def launcher():
    with Launcher() as running:
        yield running


@pytest.fixture
def run(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(fresh=False, **changes):
        """Gives the labels of the trials that were run."""
        experiment = Experiment(make_plan(CONFIG | changes), OUT, fresh=fresh)
        pending = [trial.contender.label for trial in experiment.pending]
        experiment.run(launcher, Observer())
        return pending

    return run


def plugin(name, line="pass"):
    Path(f"{name}.py").write_text(PLUGIN.format(line))
    return f"./{name}.py"


def test_failures_are_recorded_and_the_others_go_on(run):
    faults = {
        "raises": "1 / 0",
        "dies": "os.kill(os.getpid(), signal.SIGSEGV)",
        "exits": "os._exit(3)",
        "hangs": "time.sleep(600)",
        "asks": "job.budget.zeros(10**6, np.uint8)",
        "hides": "hidden = np.ones(20_000_000, np.uint8)",
    }
    run(algorithms=[*(plugin(*fault) for fault in faults.items()), "meshjoin"], repetitions=1, timeout=3)
    rows = store.read_trials(OUT)
    assert [row["status"] for row in rows] == ["failed", "failed", "failed", "timeout", "failed", "failed", "ok"]
    for row, cause in zip(
        rows[:6], ["ZeroDivision", "SIGSEGV", "status 3", "3 s", "budget of 100 kB", "grew by"], strict=True
    ):
        assert cause in row["error"]
    for row in (rows[0], rows[1], rows[3]):
        assert f'{row["algorithm"]}.py", line 6' in (OUT / "logs" / f"{row['trial']}.txt").read_text()


def test_a_trial_that_passes_on_a_retry_says_so(run):
    flaky = plugin("flaky", f"assert not os.path.exists('{Path.cwd()}/broken'), 'by chance'")
    Path("broken").touch()
    for _ in range(2):
        run(algorithms=[flaky, "meshjoin"], repetitions=1)
    Path("broken").unlink()
    assert run(algorithms=[flaky, "meshjoin"], repetitions=1) == ["flaky"]
    row, other = store.read_trials(OUT)
    assert (row["status"], row["failed_tries"], other["failed_tries"]) == ("ok", 2, 0)
    assert store.tries_file(OUT, row["trial"]).read_text() == "failed: AssertionError: by chance\n" * 2
    assert "by chance" in (OUT / "logs" / f"{row['trial']}.txt").read_text()
    study = Results(OUT).study
    assert f"For flaky: {RETRIED}." in study.caveats(study.cells.values())


def test_tuning_has_the_time_limit(run):
    Path("mine.py").write_text(PLUGIN.format("pass") + "    def tune(self, problem):\n        time.sleep(600)\n")
    run(algorithms=["./mine.py"], timeout=1)
    assert [(row["status"], row["error"][:32]) for row in store.read_trials(OUT)] == [
        ("timeout", "its tuning was stopped after 1 s")
    ] * 2


def test_a_trial_does_not_outlive_a_killed_server_nor_its_temporary_files_itself(run):
    line = f"import tempfile; print(os.getpid(), tempfile.mkdtemp(), file=open('{Path.cwd()}/left', 'w', 1)); "
    run(algorithms=[plugin("dies", line + "os._exit(1)")], repetitions=1)
    assert not Path(Path("left").read_text().split()[1]).exists()
    run(algorithms=[plugin("orphan", line + "os.kill(os.getppid(), 9); time.sleep(600)")], repetitions=1)
    pid, folder = Path("left").read_text().split()
    shutil.rmtree(Path(folder).parent)
    await_end(int(pid))


def await_end(pid):
    deadline = time.monotonic() + 20
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_run_does_not_replace_its_own_input(run):
    run(repetitions=1)
    before = (OUT / "trials.csv").read_bytes()
    with_option("given: InputFile")
    with pytest.raises(UserError, match="is an input, and this run would replace it"):
        run(algorithms=[{"./mine.py": {"given": "out/trials.csv"}}])
    assert (OUT / "trials.csv").read_bytes() == before


def test_only_what_is_new_is_run(run):
    both = ["meshjoin", plugin("mine")]
    assert len(run(algorithms=both)) == 4
    assert run(algorithms=both) == []
    assert len(run(algorithms=both, repetitions=3)) == 2
    assert len(run(algorithms=both, repetitions=3, sweep={"memory": ["100kB", "90kB"]})) == 6
    assert not (OUT / "earlier").exists()
    before = store.read_trials(OUT)
    plugin("mine", "None")
    assert run(algorithms=both, repetitions=3, sweep={"memory": ["100kB", "90kB"]}) == ["mine"] * 6
    (earlier,) = (OUT / "earlier").iterdir()
    assert store.read(earlier).trials == before
    assert len(store.read_trials(OUT)) == len(list((OUT / "series").glob("*.timeline.parquet"))) == 12
    assert len(run(fresh=True)) == 2


def test_a_torn_last_row_is_run_again(run):
    run()
    os.truncate(OUT / "trials.csv", (OUT / "trials.csv").stat().st_size - 9)
    assert run() == ["meshjoin"]
    assert [row["repetition"] for row in store.read_trials(OUT)] == [1, 2]


def test_a_folder_of_other_files_or_of_a_later_format_is_left_alone(run):
    OUT.mkdir()
    (OUT / "trials.csv").write_text("mine")
    with pytest.raises(UserError, match="not a results folder"):
        run(fresh=True)
    (OUT / "provenance.json").write_text(json.dumps({"streamlab_format": 99}))
    with pytest.raises(UserError, match="upgrade streamlab"):
        run()
    assert (OUT / "trials.csv").read_text() == "mine"


def test_a_label_that_is_a_formula_stays_text(run):
    run(algorithms=[{"meshjoin": {"label": "=1+1"}}, {"meshjoin": {"label": "007"}}], repetitions=1)
    assert "\n'=1+1," in (OUT / "trials.csv").read_text()
    assert [row["algorithm"] for row in store.read_trials(OUT)] == ["=1+1", "007"]


def test_exit_statuses_and_a_dry_run(run):
    def status(*arguments, **changes):
        Path("c.yaml").write_text(dump(CONFIG | {"repetitions": 1} | changes))
        result = CliRunner().invoke(main, ["run", "c.yaml", *arguments], catch_exceptions=False)
        return result.exit_code, result.output

    code, output = status("--dry-run")
    assert (code, "1 trial to run" in output, "242 kB" in output, Path("results").exists()) == (0, True, True, False)
    assert status("--set", "memory=lots")[0] == 2
    assert status(algorithms=[plugin("raises", "1 / 0"), "meshjoin"])[0] == 1
    assert list(Path("results/c/figures").glob("*.pdf"))


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_run_leaves_no_process_and_resumes(run, blow):
    algorithms = ["meshjoin", plugin("slow", "os.path.exists('block') and (open('blocked', 'w'), time.sleep(600))")]
    Path("block").touch()
    Path("c.yaml").write_text(dump(CONFIG | {"algorithms": algorithms}))
    client = subprocess.Popen(
        [sys.executable, "-m", "streamlab", "run", "c.yaml", "--out", OUT],
        env=os.environ | {"PYTHONPATH": str(sources.PACKAGE.parent)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("blocked").exists():
        assert client.poll() is None
        time.sleep(0.05)
    children = psutil.Process(client.pid).children(recursive=True)
    client.send_signal(blow)
    client.wait()
    for child in children:
        await_end(child.pid)
    Path("block").unlink()
    assert (len(children), run(algorithms=algorithms)) == (2, ["slow", "slow", "meshjoin"])


def test_an_input_that_is_edited_during_a_run_stops_it(run, launcher):
    class Editor(Observer):
        def ended(self, trial, report):
            if report:
                Path("given.txt").write_text("new")

    Path("given.txt").write_text("old")
    with_option("given: InputFile")
    with pytest.raises(UserError, match=r"given\.txt was edited during the run"):
        Experiment(make_plan(CONFIG | {"algorithms": [{"./mine.py": {"given": "given.txt"}}]}), OUT).run(
            launcher, Editor()
        )
    assert len(store.read_trials(OUT)) == 1


def with_option(declaration, line="pass"):
    head = "from streamlab.harness.fields import InputFile\n"
    Path("mine.py").write_text(
        f"{head}{PLUGIN.format(line)}    class Options(MeshJoin.Options):\n        {declaration}\n"
    )


def test_an_option_that_is_set_to_null_does_not_become_its_default(run):
    with_option("cap: int | None = 100", "job.notes.append(f'cap {self.options.cap}')")
    run(algorithms=[{"./mine.py": {"cap": None}}], repetitions=1)
    assert "cap None" in store.read_trials(OUT)[0]["notes"]


@pytest.mark.parametrize("place", ["a package", "another folder"])
def test_an_edit_to_a_plugins_own_module_reruns_it_wherever_that_lies(run, place, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    folder, name = Path.cwd() / ("lib" if place == "another folder" else ""), place.replace(" ", "_")
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(f"import {name}_inner")
    (folder / f"{name}_inner.py").write_text("X = 1")
    if place == "a package":
        Path("__init__.py").touch()
    head = f"import sys\nsys.path.append({str(folder)!r})\n" * (place == "another folder") + f"import {name}\n"
    Path("mine.py").write_text(head + PLUGIN.format("pass"))
    assert [run(algorithms=["./mine.py"], repetitions=1) for _ in range(2)] == [["mine"], []]
    (folder / f"{name}_inner.py").write_text("X = 22")
    assert run(algorithms=["./mine.py"], repetitions=1) == ["mine"]
    (earlier,) = (OUT / "earlier").iterdir()
    assert "algorithms.mine.code" in [
        row[0] for row in Comparison(Results(earlier).study, Results(OUT).study).differences()
    ]


def test_memory_that_was_not_counted_or_not_limited_is_noted(run):
    hidden = "hidden = np.ones(40_000_000, np.uint8)"
    small = {"disk_buffer": "8kB", "tuples_per_iteration": 10}
    run(algorithms=[{plugin("hides", hidden): small}, {"meshjoin": small}], repetitions=1, memory="100MB")
    assert ["memory that it counted" in row["notes"] for row in store.read_trials(OUT)] == [True, False]
    Path("peer.py").write_text(PLUGIN.format(hidden) + "    peer = True\n")
    run(algorithms=["./peer.py"], repetitions=1)
    assert "more memory than the budget" in store.read_trials(OUT)[0]["notes"]


def test_the_tables_of_replaced_trials_do_not_outlive_them(run):
    run(repetitions=1)
    stale = ["summary.csv", "report.html", "figures/rate.pdf", "tables/macros.tex"]
    for name in [*stale, "figures/mine.pdf"]:
        store.replace_file(OUT / name, b"old")
    (OUT / store.WRITTEN).write_text(json.dumps(stale))
    run(repetitions=2)
    assert all((OUT / name).exists() for name in stale)
    run(repetitions=1, memory="90kB")
    (earlier,) = (OUT / "earlier").iterdir()
    assert [((OUT / name).exists(), (earlier / name).exists()) for name in stale] == [(False, True)] * 4
    assert (OUT / "figures/mine.pdf").exists()


@pytest.mark.parametrize("full_at", ["config.yaml", "trials.csv", "earlier"])
def test_a_full_disk_never_leaves_old_trials_under_a_new_config(run, monkeypatch, full_at):
    def files():
        return {file: file.read_bytes() for file in OUT.iterdir() if file.is_file()}

    def failing(function):
        def fail(*arguments, **options):
            if any(f"/{full_at}" in str(each) for each in arguments) and "rb" not in arguments:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments, **options)

        return fail

    run(repetitions=1)
    before = files()
    with monkeypatch.context() as patch:
        if full_at == "earlier":
            patch.setattr(shutil, "copyfile", failing(shutil.copyfile))
        else:
            writing = failing(Path.open)
            patch.setattr(Path, "open", lambda file, mode="r", *rest, **options: writing(file, mode, *rest, **options))
        with pytest.raises((OSError, UserError), match="No space left") as caught:
            run(repetitions=1, memory="90kB")
    assert files() == before
    assert len(str(caught.value)) < 400
    assert not (OUT / "earlier" / "partial").exists()
    assert run(repetitions=1, memory="90kB") == ["meshjoin"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems start threads of their own")
def test_the_server_has_no_thread_when_it_forks(run, launcher):
    run(algorithms=[plugin("mine", "import duckdb, pandas")], repetitions=1)
    assert psutil.Process(launcher._server.pid).num_threads() == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is steered")
def test_a_trial_reuses_freed_arrays_whatever_its_server_did_before(run):
    faults = "__import__('resource').getrusage(0).ru_minflt"
    arrays = f"(lambda: [np.ones(2_000_000, np.uint8) for _ in range(8)] and {faults})"
    line = f"counts = [{arrays}() for _ in range(12)]; assert counts[-1] - counts[1] < 500, counts"
    run(algorithms=[plugin("churns", line)], repetitions=1, memory="100MB")
    assert [(row["status"], row["error"]) for row in store.read_trials(OUT)] == [("ok", None)]


def test_the_server_is_replaced_once_streamlab_has_been_edited(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PACKAGE", tmp_path)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, start=subprocess.Popen, **__: start(["true"]))
    with Launcher() as launcher:
        first = launcher._server
        launcher.restart_if_edited()
        assert launcher._server is first
        (tmp_path / "edited.py").touch()
        launcher.restart_if_edited()
        assert launcher._server is not first


def test_a_terminal_that_has_only_ascii_gets_the_table(run):
    config = {"algorithms": ["meshjoin", {"meshjoin": {"label": "é"}}], "baseline": "meshjoin", "repetitions": 1}
    run(**config)
    shown = subprocess.run(
        [sys.executable, "-m", "streamlab", "compare", OUT, OUT],
        env=os.environ | {"PYTHONPATH": str(sources.PACKAGE.parent), "PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (shown.returncode, shown.stderr, rb"\xe9" in shown.stdout) == (0, b"", True)


def test_figures_are_written_although_the_table_could_not_be_shown(run, launcher, monkeypatch):
    monkeypatch.setattr(Results, "show", lambda *_: sys.exit(1))  # as rich does on a broken pipe
    with pytest.raises(SystemExit):
        carry_out(Console(), Experiment(make_plan(CONFIG | {"repetitions": 1, "plots": [{}]}), OUT), launcher)
    assert (OUT / "report.html").exists()


@pytest.mark.parametrize("begun", [False, True])
def test_an_interrupted_fresh_run_says_how_to_resume(run, capsys, begun):
    experiment = Experiment(make_plan(CONFIG), OUT, fresh=True)
    experiment.begun = begun
    with pytest.raises(KeyboardInterrupt), watch(experiment):
        raise KeyboardInterrupt
    assert ("without --fresh resumes" in capsys.readouterr().err) == begun
