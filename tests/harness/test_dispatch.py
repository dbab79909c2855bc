"""Runs on a real scheduler and worker processes, each worker with its own cache and working folder."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from unittest.mock import MagicMock

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import streamlab
from streamlab import sources
from streamlab.cli.main import main
from streamlab.errors import UserError
from streamlab.folders import cache_folder
from streamlab.harness import cluster, dispatch, remote, store
from streamlab.harness.document import dump
from streamlab.harness.launcher import Launcher
from streamlab.harness.plan import make_plan
from streamlab.harness.runner import RETRIED, Experiment, Observer
from streamlab.harness.trial import Report, Task
from streamlab.report.results import Results

pytest.importorskip("distributed")

OUT = Path("out")
CONFIG = {
    "family": "semistream",
    "repetitions": 2,
    "workload": {"relation": {"rows": 2000}, "stream": {"rows": 3000}},
    "memory": "100kB",
    "device": "ssd",
    "algorithms": ["meshjoin"],
}
# It logs each timed run, and waits while there is a file `block-N` for the log's Nth line.
PLUGIN = """import os, time
from pathlib import Path
from streamlab.semistream.meshjoin import MeshJoin
HERE, calls = Path({here!r}), []
class Mine(MeshJoin):
    def join(self, job):
        calls.append(None)
        if len(calls) == 2:  # the first is the rehearsal
            {line}
            with (HERE / "log").open("a") as log:
                print(os.getpid(), time.time(), file=log)
            while (HERE / f"block-{{len((HERE / 'log').read_text().splitlines())}}").exists():
                time.sleep(0.02)
        yield from super().join(job)
"""


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self.prefix = folder, {}, uuid.uuid4().hex[:8]
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", folder, {}, "--port", "0", "--scheduler-file", file)
        self.address = json.loads(
            until(lambda: file.exists() and file.read_text().strip().endswith("}") and file.read_text())
        )["address"]

    def _start(self, role, folder, variables, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *loopback],
            cwd=folder,
            env=os.environ
            | {"PYTHONPATH": str(sources.PACKAGE.parent), "DASK_LOGGING__DISTRIBUTED": "error"}
            | variables,
        )

    def host(self, name):
        return f"{self.prefix}-{name[0]}"

    def keep(self, *names, **variables):
        """Have just these workers. The first letter of a name is its host."""
        for name in self.workers.keys() - set(names):
            self.kill(name)
        for name in set(names) - self.workers.keys():
            if not (folder := self.folder / name).exists():
                (folder / "cache").mkdir(parents=True)
                (cache_folder() / "kernels").mkdir(parents=True, exist_ok=True)
                (folder / "cache/kernels").symlink_to(cache_folder() / "kernels")  # only to save compiling
            own = {"STREAMLAB_CACHE": str(folder / "cache"), "STREAMLAB_HOST": self.host(name)} | variables
            arguments = self.address, "--no-nanny", "--nthreads", "1", "--name", name, "--local-directory", folder
            self.workers[name] = self._start("worker", folder, own, *arguments)
        with cluster.connect(self.address) as client:
            until(lambda: {each["name"] for each in client.scheduler_info(-1)["workers"].values()} == set(names))

    def kill(self, name):
        (process := self.workers.pop(name)).kill()
        process.wait()

    def children(self):
        found = (child for worker in self.workers.values() for child in psutil.Process(worker.pid).children(True))
        return list(found)

    def close(self):
        for name in list(self.workers):
            self.kill(name)
        self.scheduler.kill()
        self.scheduler.wait()
        for folder in Path("/tmp").glob(f"streamlab-turn-{self.prefix}-*"):
            folder.rmdir()


@pytest.fixture(scope="module")
def launcher():
    with Launcher() as running:
        yield running


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("cluster"))
    yield running
    running.close()


@pytest.fixture
def run(shared, launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dispatch, "POLL_SECONDS", 0.05)

    def run(out=OUT, address=shared.address, keep_rows=False, **changes):
        Experiment(make_plan(CONFIG | changes, keep_rows=keep_rows), out, cluster=address).run(launcher, Observer())
        return store.read_trials(out)

    return run


def plugin(name="mine", line="pass"):
    Path(f"{name}.py").write_text(PLUGIN.format(here=str(Path.cwd()), line=line))
    return f"./{name}.py"


def logged():
    return [line.split() for line in Path("log").read_text().splitlines()] if Path("log").exists() else []


def twice():
    return [{plugin(): {"label": "one"}}, {"./mine.py": {"label": "two"}}]


def client(shared, *options):
    return subprocess.Popen(
        [sys.executable, "-m", "streamlab", "run", "c.yaml", "--out", OUT, "--cluster", shared.address, *options],
        env=os.environ | {"PYTHONPATH": str(sources.PACKAGE.parent)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    )


def test_hosts_that_share_a_cache_hand_in_only_their_own_reports(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "transit", lambda: tmp_path)
    monkeypatch.setattr(remote, "Turn", MagicMock())
    monkeypatch.setattr(remote, "_perform", lambda *_: Report(values={"on": remote.host_name()}))
    order = remote.Order("client", "ticket-task", b"", [])
    for host in ("a", "b"):
        monkeypatch.setenv("STREAMLAB_HOST", host)
        assert remote.in_hand("ticket") == []
        assert remote.perform(order).values == {"on": host}
        assert remote.in_hand("ticket") == [order.name]


def test_tunings_stay_on_one_kind_of_host_while_workers_of_another_join(monkeypatch):
    first, *late = (cluster.Worker(host, host, {"cpu": host[0]}) for host in ("x", "y1", "y2"))
    monkeypatch.setattr(cluster, "workers", lambda _: [first])
    monkeypatch.setattr("distributed.wait", MagicMock())
    monkeypatch.setattr(dispatch.time, "sleep", lambda _: pytest.fail("a tuning waits for a host that is here"))
    answers = iter([None, Report(), Report()])  # at first the worker asks for a parcel

    class Joined(dispatch.Dispatcher):
        def _call(self, *_):
            return {}

        def _collect(self, _):
            return next(answers)

        def _survey(self):
            for worker in late:
                self._enrol(worker)

    plan = make_plan(CONFIG)
    task = Task("semistream", None, None, "meshjoin", {}, {}, 1)
    reports = Joined(MagicMock(), plan, "ticket", {}, Observer()).tunings(plan.trials(), lambda _: task, [])
    assert [report.host for _, report in reports] == ["x", "x"]


def test_counts_digests_and_rows_are_those_of_a_local_run(shared, run, monkeypatch):
    shared.keep("a1", "b1")
    pq.write_table(pa.table({"k": range(500), "name": [f"n{i}" for i in range(500)]}), "relation.parquet")
    Path("stream.csv").write_text("k,x\n" + "".join(f"{i * 7 % 600},{i}\n" for i in range(2000)))
    assert CliRunner().invoke(main, ["log", "append", "events", "stream.csv"]).exit_code == 0
    Path("library").mkdir()
    Path("library/my_helper.py").write_text("")
    Path("data.txt").write_text("sent")
    monkeypatch.setattr(sys, "path", [*sys.path])
    line = 'import my_helper; job.notes.append(Path(__file__).with_name("data.txt").read_text() + my_helper.__file__)'
    plugin(line=line)
    head = f"import sys\nsys.path.append({str(Path('library').absolute())!r})\n"
    Path("mine.py").write_text(head + Path("mine.py").read_text() + "    files = ('data.txt',)\n")
    files = {"relation": {"file": "relation.parquet", "key": "k"}, "stream": {"file": "events", "key": "k"}}
    config = {"algorithms": ["meshjoin", "./mine.py"], "sweep": {"workload": [CONFIG["workload"], files]}}
    here, there = run(Path("local"), None, True, **config), run(keep_rows=True, **config)

    def answers(rows, folder):
        kept = [pq.read_table(folder / "rows" / f"{row['trial']}.parquet").num_rows for row in rows]
        return [[row[key] for key in ("algorithm", "seed", "rows_in", "rows_out", "digest")] for row in rows], kept

    assert answers(there, OUT) == answers(here, Path("local"))
    assert {row["status"] for row in there} == {"ok"}
    assert len({row["digest"] for row in there}) == 3
    assert len({(row["repetition"], row["host"]) for row in there}) == len({row["host"] for row in there}) == 2
    assert all(f"sent{shared.folder}" in row["notes"] for row in there if row["algorithm"] == "mine")
    assert len(list((OUT / "series").iterdir())) == len(list(Path("local/series").iterdir())) > 0
    assert len({(row["algorithm"], row["workload"], row["parameters"]) for row in there}) == 4
    assert list(store.read_provenance(OUT)["hosts"]) == [shared.host("a"), shared.host("b")]
    assert not list(shared.folder.glob("*/cache/transit/*"))
    assert not shared.children()
    assert run(keep_rows=True, **config) == there


def test_a_host_runs_one_trial_at_a_time_for_all_its_workers_and_clients(shared, run):
    shared.keep("a1", "a2")
    plugin(line="time.sleep(0.2)")
    Path("block-1").touch()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, Path("first"), algorithms=["./mine.py"], repetitions=3)
        until(logged)
        second = pool.submit(run, Path("second"), algorithms=["./mine.py"], repetitions=3)
        until(lambda: len(list(shared.folder.glob("*/cache/transit/*"))) == 2)
        time.sleep(0.5)
        assert len(logged()) == len(shared.children()) - 1 == 1
        Path("block-1").unlink()
        assert [row["status"] for row in first.result() + second.result()] == ["ok"] * 6
    assert min(float(late) - float(early) for (_, early), (_, late) in pairwise(logged())) > 0.2


def test_a_trial_that_spans_the_cluster_has_every_turn(shared, run):
    shared.keep("a1", "a2")
    with ThreadPoolExecutor() as pool, cluster.connect(shared.address) as connected:
        with cluster.turns(connected):
            assert not any(connected.run(lambda dask_worker: len(dask_worker.data)).values())  # none can be spilled
            waiting = pool.submit(run, algorithms=[plugin()], repetitions=1)
            until(lambda: list(shared.folder.glob("*/cache/transit/*")))
            with cluster.nodes(shared.address, 2) as (spanning, workers):
                kind = make_plan(CONFIG | {"algorithms": ["./mine.py"]}).contenders[0].kind
                names = [spanning.submit(getattr, kind, "__name__", workers=[one], pure=False) for one in workers]
                assert spanning.gather(names) == ["Mine", "Mine"]
            assert not shared.children()
        assert waiting.result(60)[0]["status"] == "ok"


def test_a_killed_client_finds_the_trial_that_its_worker_finished(shared, run):
    shared.keep("a1", "a2")
    Path("c.yaml").write_text(dump(CONFIG | {"algorithms": twice()}))
    Path("block-1").touch()
    with client(shared) as process:
        until(logged)
        process.kill()
    Path("block-1").unlink()
    until(lambda: list(shared.folder.glob("*/cache/transit/*/report")))
    assert store.read_trials(OUT) == []
    assert [row["status"] for row in run(algorithms=twice())] == ["ok"] * 4
    assert len(logged()) == 4


def test_ctrl_c_stops_the_trial_on_the_worker(shared, run):
    shared.keep("a1", "a2")
    Path("c.yaml").write_text(dump(CONFIG | {"algorithms": twice()}))
    Path("block-2").touch()
    with client(shared) as process:
        until(lambda: len(logged()) == 2)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), "Traceback" in process.stderr.read()) == (130, False)
    assert not psutil.pid_exists(int(logged()[1][0]))
    assert len(store.read_trials(OUT)) == 1
    assert [(row["status"], row["failed_tries"]) for row in run(algorithms=twice())] == [("ok", 0)] * 4


@pytest.mark.parametrize(("names", "pairs"), [(("a1", "a2"), 1), (("a2", "b1"), 0)])
def test_a_killed_worker_loses_no_trial_and_no_ratio_crosses_hosts(shared, run, monkeypatch, names, pairs):
    shared.keep(*names)
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.2)
    Path("block-2").touch()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, algorithms=twice(), repetitions=1, baseline="one", claims=[CLAIM])
        until(lambda: len(logged()) == 2)
        (before,), trial = store.read_trials(OUT), psutil.Process(int(logged()[1][0]))
        shared.kill(next(name for name, one in shared.workers.items() if one.pid == trial.parent().ppid()))
        one, two = running.result()
    assert not trial.is_running()
    assert (one, two["status"], two["failed_tries"], RETRIED in two["notes"]) == (before, "ok", 1, True)
    results = Results(OUT)
    assert (one["host"] == two["host"], results.claims["repetitions"][0]) == (bool(pairs), pairs)
    assert ("a lost host split" in results.claims["notes"][0]) == (not pairs)


CLAIM = {"algorithm": "two", "versus": "one", "at_least": 1}


def test_failures_come_back_through_the_api_and_the_studies(shared, run):
    shared.keep("a1")
    algorithms = [plugin("raises", "1 / 0"), plugin("hangs", "time.sleep(600)"), "meshjoin"]
    config = CONFIG | {
        "algorithms": algorithms,
        "repetitions": 1,
        "timeout": 2,
        "folder": str(Path.cwd()),
        "plots": [{}],
    }
    results = streamlab.run(config, out="results/study", cluster=shared.address)
    assert list(results.trials["status"]) == ["failed", "timeout", "ok"]
    assert f'{Path.cwd()}/raises.py", line' in Path(f"results/study/logs/{results.trials['trial'][0]}.txt").read_text()

    Path("experiments/study").mkdir(parents=True)
    Path("experiments/study/config.yaml").write_text(dump(config | {"algorithms": ["meshjoin"], "repetitions": 2}))
    result = CliRunner().invoke(main, ["experiments", "--cluster", shared.address], catch_exceptions=False)
    assert (result.exit_code, "1 trial to run, 1 reused" in result.output, "study took" in result.output) == (
        0,
        True,
        True,
    )
    assert "a cluster of 1 host" in Path("results/README.md").read_text()
    assert store.read_provenance(Path("results/study"))[store.TOTAL_SECONDS] > 0


def test_clusters_that_cannot_be_used_are_refused_before_anything_is_written(shared, run, monkeypatch):
    shutil.copytree(sources.PACKAGE, "other/streamlab", ignore=shutil.ignore_patterns("__pycache__"))
    with Path("other/streamlab/semistream/meshjoin.py").open("a") as file:
        file.write("# edited\n")
    shared.keep("c1", PYTHONPATH=str(Path("other").absolute()))
    with pytest.raises(UserError, match=f"on {shared.host('c')} is refused: it has other code: streamlab"):
        run()
    shared.keep()
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.5)
    with pytest.raises(UserError, match="has no workers"):
        run()
    with pytest.raises(UserError, match="no Dask scheduler"):
        run(address="nonsense://")
    shared.close()
    Path("c.yaml").write_text(dump(CONFIG))
    script = (
        "from streamlab.harness import cluster; cluster.WAIT_SECONDS = 0.5; import streamlab.__main__ as m; m.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "run", "c.yaml", "--out", OUT, "--cluster", shared.address],
        env=os.environ | {"PYTHONPATH": str(sources.PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "no Dask scheduler" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not OUT.exists()
