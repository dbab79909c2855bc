"""Times every path that users call, each as a whole process, on shapes of input other than the studies'.

    python benchmarks/paths.py FOLDER [PART]... [--only PATTERN]

    first      each starter config and command on an empty cache, when kernels compile, and again
    families   each family through `streamlab run` and `streamlab.run`, beside its peers (see families.yaml)
    commands   join, sql, xpath and log, beside DuckDB or lxml (see commands.py)
    harness    --help, and sweeps of 200 and 2,000 trials: running, resuming and plotting

Each figure is one run. `growth` is the time on ten times the input over the time on the usual one. Inputs and the cache
stay in FOLDER. Exits with 1 if anything fails or an output differs from the peer's.
"""

import csv
import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import commands
import yaml
from processes import STREAMLAB, Run, digest, timed

from streamlab.harness.contracts import starter_config
from streamlab.harness.registry import FAMILIES
from streamlab.units import format_bytes

TINY, USUAL, LARGE = range(3)
API = "import json, streamlab, sys; streamlab.run(sys.argv[1], out=sys.argv[2], set=json.loads(sys.argv[3]))"
Rows = Iterator[list[str]]


class Bench:
    def __init__(self, folder: Path, only: str) -> None:
        self.folder, self.only, self.faults = folder, only, list[str]()
        self.out = folder / "results"

    def wanted(self, *names: str) -> bool:
        return bool(re.search(self.only, ", ".join(names)))

    def time(self, command: list[str], folder: Path | None = None) -> Run:
        run = timed(command, folder or self.folder)
        if run.failure:
            self.faults.append(f"{' '.join(command)[:200]}: {run.failure}")
        return run

    def experiment(self, config: dict[str, Any], changes: dict[str, Any], api: bool = False) -> Run:
        shutil.rmtree(self.out, ignore_errors=True)
        (file := self.folder / "config.yaml").write_text(yaml.safe_dump({"repetitions": 1} | config))
        if api:
            return self.time([sys.executable, "-c", API, str(file), str(self.out), json.dumps(changes)])
        options = [f"--set={path}={json.dumps(value)}" for path, value in changes.items()]
        return self.time([*STREAMLAB, "run", str(file), "--out", str(self.out), *options])

    def first(self) -> Rows:
        yield ["first run after installing", "seconds", "second run"]
        empty = self.folder / "empty"  # no family is imported here: a child's peak memory starts from its parent's
        options = ["--quick", "--set", "repetitions=1", "--fresh", "--out", str(empty / "results")]
        runs = {f"run {name}": [[*STREAMLAB, "run", str(starter_config(name)), *options]] for name in FAMILIES}
        runs |= {name: case(self.folder, "text keys", TINY).ours for name, case in commands.CASES.items()}
        for name, steps in runs.items():
            if self.wanted(name):
                shutil.rmtree(empty, ignore_errors=True)
                empty.mkdir()
                yield [name, *(f"{sum(self.time(step, empty).seconds for step in steps):.2f}" for _ in range(2))]

    def families(self) -> Rows:
        yield [
            "family",
            "shape",
            "run: tiny",
            "usual",
            "10×",
            "Python: usual",
            "on the clock: 10×",
            "growth",
            "peer ÷ ours",
        ]
        for name, given in yaml.safe_load(Path(__file__).with_name("families.yaml").read_text()).items():
            config, first = {"family": name} | given["config"], True
            for shape in (shape for shape in given["shapes"] if self.wanted(name, shape)):
                sizes = [
                    {path: values[size] for path, values in given["size"].items()} | given["shapes"][shape]
                    for size in (TINY, USUAL, LARGE)
                ]
                tiny = api = ""
                if first:  # once untimed, to compile
                    tiny = [f"{self.experiment(config, sizes[TINY]).seconds:.1f}" for _ in range(2)][-1]
                walls, clocks = [], []
                for changes in sizes[USUAL:]:
                    walls.append(f"{self.experiment(config, changes).seconds:.1f}")
                    clocks.append(self._seconds_per_row())
                if first:
                    api, first = f"{self.experiment(config, sizes[USUAL], api=True).seconds:.1f}", False
                ours = _name(config["algorithms"][0])
                if all(ours in each for each in clocks):
                    usual, large = (each.pop(ours) for each in clocks)
                    peer = min(clocks[-1], key=lambda name: clocks[-1][name][1], default=None)
                    ratio = f"{clocks[-1][peer][1] / large[1]:.2f} {peer}" if peer else ""
                    yield [name, shape, tiny, *walls, api, f"{large[0]:.3f}", f"{large[0] / usual[0]:.1f}", ratio]
                else:
                    self.faults.append(f"{name}, {shape}: {ours} has no result")

    def _seconds_per_row(self) -> dict[str, tuple[float, float]]:
        """Each algorithm's seconds, in all and for a row, since a slow one may have been cut short."""
        file = self.out / "trials.csv"
        trials = csv.DictReader(file.read_text().splitlines() if file.exists() else [])
        return {
            trial["algorithm"]: (float(trial["seconds"]), 1 / float(trial["overall_rate"]))
            for trial in trials
            if trial["status"] == "ok"
        }

    def commands(self) -> Rows:
        yield ["command", "shape", "tiny", "usual", "10×", "growth", "peak: 10×", "peer ÷ ours: tiny", "usual", "10×"]
        for name, case in commands.CASES.items():
            for shape in (shape for shape in commands.SHAPES if self.wanted(name, shape)):
                ours, peers = [], []
                for size in (TINY, USUAL, LARGE):
                    for _ in range(2):  # the first may compile
                        race = case(self.folder, shape, size)  # with no earlier output to replace, as for the peer
                        shutil.rmtree(self.folder / "cache" / "workloads", ignore_errors=True)
                        runs = [self.time(step) for step in race.ours]
                    ours.append(Run(sum(run.seconds for run in runs), max(run.peak_bytes for run in runs), ""))
                    peers.append(sum(self.time(step).seconds for step in race.peer))
                    if len({digest(file) if file.exists() else file for file in race.outputs}) > 1:
                        self.faults.append(f"{name}, {shape}: the output differs from the peer's")
                yield [
                    name,
                    shape,
                    *(f"{run.seconds:.2f}" for run in ours),
                    f"{ours[LARGE].seconds / ours[USUAL].seconds:.1f}",
                    format_bytes(ours[LARGE].peak_bytes),
                    *(f"{peer / run.seconds:.2f}" for peer, run in zip(peers, ours, strict=True)),
                ]

    def harness(self) -> Rows:
        yield ["harness", "seconds"]
        yield ["--help", f"{self.time([*STREAMLAB, '--help']).seconds:.2f}"]
        config = {"family": "windows", "workload": {"stream": {"events": 100}}, "algorithms": ["shared-slices"]}
        self.experiment(config, {})
        for trials in (count for count in (200, 2000) if self.wanted(f"{count} trials")):
            sweep = {"repetitions": 10, "sweep": {"workload.batch_rows": list(range(100, 100 + trials // 10))}}
            yield [f"run, {trials:,} trials", f"{self.experiment(config | sweep, {}).seconds:.1f}"]
            again = [*STREAMLAB, "run", str(self.folder / "config.yaml"), "--out", str(self.out)]
            yield [f"run again, {trials:,} trials", f"{self.time(again).seconds:.1f}"]
            yield [f"plot, {trials:,} trials", f"{self.time([*STREAMLAB, 'plot', str(self.out)]).seconds:.1f}"]


def _name(algorithm: str | dict[str, Any]) -> str:
    return algorithm if isinstance(algorithm, str) else next(iter(algorithm))


PARTS = ("first", "families", "commands", "harness")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("parts", type=click.Choice(PARTS), nargs=-1)
@click.option("--only", default="", help="A regular expression for the rows to make, as in 'windows, text'.")
def main(folder: Path, parts: tuple[str, ...], only: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(folder, only)
    for part in parts or PARTS:
        for number, row in enumerate(getattr(bench, part)()):
            print(f"| {' | '.join(row)} |" + ("" if number else f"\n{'|---' * len(row)}|"), flush=True)
        print()
    if bench.faults:
        sys.exit("\n".join(bench.faults))


if __name__ == "__main__":
    main()
