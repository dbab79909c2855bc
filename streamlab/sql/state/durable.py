"""A run that can be killed at any moment, and goes on when it is started again.

The engine gives the same rows for the same steps, so only the steps have to be durable. A new run executes the script,
jumps to the checkpoint if there is one, and replays the journal's later steps. Their rows are compared with those in
the output logs, and appended where a log stops short. New steps are journalled before their rows are appended or shown.

Cost: a hash of the input, a write of the output, and a sync of each log a few times a second or when the input pauses.
A checkpoint follows only after CHECKPOINT_FACTOR times the work that it should take, and that the last one took.

>>> from streamlab.sql.results import Collector
>>> folder, script = getfixture("tmp_path"), "CREATE STREAM s (x INT); SELECT sum(x) AS total FROM s"
>>> run(script, Inputs({"s": pa.table({"x": [1, 2]})}), folder, keep_open=True)
>>> run(script, Inputs({"s": pa.table({"x": [1, 2, 4]})}), folder, rows := Collector())
>>> rows.tables[0].to_pylist()
[{'total': 7}]
"""

import pickle
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path

import pyarrow as pa

from streamlab.data.log.format import sync_path
from streamlab.errors import UserError
from streamlab.sql.results import Mode, Result, Sink
from streamlab.sql.running import Inputs, Tell, feed, prepare
from streamlab.sql.script import check_repeatable
from streamlab.sql.state.checkpoint import Checkpoint, expected_seconds
from streamlab.sql.state.folder import ANEW, StateFolder, Step, digest
from streamlab.sql.state.inputs import KeptInputs, identities
from streamlab.sql.state.outputs import Gathering, Given, OutputLogs, show

COMMIT_SECONDS = 0.2
COMMIT_BYTES = 32 << 20
CHECKPOINT_SECONDS = 1.0
CHECKPOINT_FACTOR = 20
_UNSAVED = OSError, pickle.PicklingError, RecursionError, MemoryError


def run(
    script: str,
    inputs: Inputs,
    state: str | PathLike[str],
    sink: Sink | None = None,
    mode: Mode = "append",
    *,
    name: str = "",
    keep_open: bool = False,
    new_rows: bool = False,
    whole: bool = True,
    begin: Callable[[list[Result]], None] = lambda _: None,
    tell: Tell = warnings.warn,
    progress: Tell = lambda _: None,
) -> None:
    """Runs a script, or goes on with it. The results are logs in the folder `state`.

    The sink gets the rows of earlier runs too, if `whole`. `begin` is given the open results before any is fed.
    With `keep_open`, the end of an input does not end its stream. With `new_rows`, pipes do not repeat earlier rows.
    """
    check_repeatable(script)
    with ExitStack() as stack:
        settings = {"mode": mode, "trigger": inputs.batch_rows, "inputs": identities(inputs)}
        folder = StateFolder(Path(state), script, settings, stack)
        durable = _Run(script, name, mode, KeptInputs(inputs, folder, new_rows), folder, sink, tell)
        begin([])
        durable.start(whole, progress)
        begin([result for result in durable.open_results if mode != "complete"])
        durable.go_on(keep_open)


@dataclass
class Position:
    """What the first so many steps add up to."""

    steps: int = 0
    last: dict[str, list[Step]] = field(default_factory=dict)
    """Of each stream, its last push and any finish after it."""
    given: Counter[int] = field(default_factory=Counter)
    wholes: Counter[int] = field(default_factory=Counter)
    closed: set[int] = field(default_factory=set)

    def taken(self, name: str) -> int:
        return sum(step.start + step.rows for step in self.last.get(name, [])[-1:])

    def add(self, step: Step) -> None:
        self.steps += 1
        if step.kind in ("push", "finish"):
            self.last[step.input] = [*(self.last.get(step.input, []) if step.kind == "finish" else []), step]

    def give(self, kind: str, number: int, rows: int) -> int:
        """Gives where the rows start in their log."""
        self.given[number] += rows
        self.wholes[number] += kind == "whole"
        self.closed |= {number} if kind == "close" else set()
        return self.given[number] - rows


class _Run:
    def __init__(
        self, script: str, name: str, mode: Mode, inputs: KeptInputs, folder: StateFolder, sink: Sink | None, tell: Tell
    ) -> None:
        self._inputs, self._folder, self._sink, self._tell = inputs, folder, sink, tell
        self._gathering, self._checkpoint = Gathering(), Checkpoint(folder.path)
        self._engine = prepare(script, inputs, self._gathering, mode, name)
        self._engine.start()
        self._results = self._engine.results
        self._outputs = OutputLogs(folder, self._results, mode == "complete")
        self._position, self._ended = Position(), False
        self._steps: list[Step] = []  # these three wait for the next commit
        self._copies: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._unshown: list[Given] = []
        self._consistent = True  # false while any of the above is half changed
        self._committed_at, self._work, self._work_due = time.monotonic(), 0.0, CHECKPOINT_SECONDS
        if sink:
            for result in self._results:
                sink.open(result)

    @property
    def open_results(self) -> list[Result]:
        return [result for result in self._results if result.number not in self._position.closed]

    def start(self, whole: bool, progress: Tell) -> None:
        given, folder = self._gathering.take(), self._folder
        if folder.fresh:
            loaded = set()
            for step, batches in self._inputs.loads:
                self._copies[step.input] += [] if step.input in loaded else batches
                loaded.add(step.input)
                self._add(step, [])
            self._add(Step("start"), given)
            self._unshown.clear()
            self._show(given)  # it depends on no stream, so it need not wait
        else:
            self._resume(given, whole, progress)
        self._inputs.loads.clear()
        self._inputs.taken = {name: self._position.taken(name) for name in self._position.last}

    def _resume(self, given: list[Given], whole: bool, progress: Tell) -> None:
        folder, inputs = self._folder, self._inputs
        assert folder.journal
        *loads, start = islice(folder.steps(), len(inputs.loads) + 1)
        for stored, (step, _) in zip(loads, inputs.loads, strict=False):
            if step[:5] != stored[:5]:
                raise UserError(
                    f"the table {step.input} has other rows than when {folder.path} was begun; "
                    f"go on with those by --input {step.input}={folder.copy(step.input)}, {ANEW}"
                )
            self._position.add(step)
        self._redo(start, given)
        self._unshown.clear()
        if not whole:
            self._show(each for each in given if not self._results[each.number].continuous and each.kind != "close")
        sink, self._sink = self._sink, None if whole else self._sink
        (last,) = folder.steps(folder.journal.end - 1)
        self._ended = last.kind == "end"
        self._jump(progress)
        self._verify_inputs()
        self._replay()
        if any(end > self._position.given[number] for number, end in enumerate(self._outputs.ends)):
            raise UserError(f"an output log in {folder.path} has more rows than the query gave; restore it, {ANEW}")
        self._commit()
        self._sink = sink
        self._show(
            self._all_stored() if whole else (Given("close", each, []) for each in sorted(self._position.closed))
        )
        taken = ", ".join(f"{self._position.taken(name):,} rows of {name}" for name in self._position.last)
        progress(f"{folder.path} {'had finished' if self._ended else 'goes on'}" + f" after {taken}" * bool(taken))
        for warning in last.input.splitlines() if self._ended else ():
            self._tell(warning)

    def _jump(self, progress: Tell) -> None:
        """To the end of a finished run, or to the checkpoint, unless the output logs lack rows from before that."""
        folder, flow, position = self._folder, self._engine.flow, Position()
        assert folder.journal
        if self._ended:
            for step in folder.steps():
                position.add(step)
                for each in step.gave:
                    position.give(*each)
        elif saved := self._checkpoint.load():
            flow, position = saved
        else:
            if self._checkpoint.file.exists():
                progress(f"{self._checkpoint.file} is damaged, or from another release or user; replaying the journal")
            return
        lacking = any(end < position.given[number] for number, end in enumerate(self._outputs.ends))
        if position.steps > folder.journal.end:  # the journal is an older copy, and may now take another course
            self._checkpoint.file.unlink()
            sync_path(folder.path)
        elif not lacking:
            self._engine.flow, self._position = flow, position

    def _verify_inputs(self) -> None:
        """Up to where it has jumped: all of an input that is read again, and the last push of another."""
        inputs, last = self._inputs, self._position.last
        again = set(filter(inputs.is_read_again, last))
        for step in islice(self._folder.steps(), self._position.steps if again else 0):
            if step.input in again:
                inputs.verify(step)
        for step in (step for name in last if name not in again for step in last[name]):
            inputs.verify(step)

    def _replay(self) -> None:
        for step in self._folder.steps(self._position.steps):
            began = time.monotonic()
            if step.kind == "push":
                self._engine.push(step.input, self._inputs.recall(step))
            elif step.kind == "finish":
                self._inputs.verify(step)
                self._engine.finish(step.input)
            self._redo(step, self._gathering.take())
            self._worked(began)

    def _redo(self, step: Step, all_given: list[Given]) -> None:
        same = [given.summary for given in all_given] == step.gave
        for given in all_given if same else ():
            start = self._position.give(*given.summary)
            if start >= self._outputs.ends[given.number]:
                self._outputs.add(given, self._position.wholes)
                self._unshown += [given] * (given.kind != "close")
            elif given.rows:
                same = same and self._outputs.has(given, start)
        if not same:
            raise UserError(
                f"step {self._position.steps} of {self._folder.path / 'journal'} now gives other rows than it did, so "
                f"going on could lose or repeat some; finish with the release of streamlab that began it, {ANEW}"
            )
        self._position.add(step)

    def _all_stored(self) -> Iterator[Given]:
        position = Position()
        for step in self._folder.steps():
            for kind, number, rows in step.gave:
                yield self._outputs.stored(kind, number, position.give(kind, number, rows), rows)

    def go_on(self, keep_open: bool) -> None:
        if self._ended:
            return
        told: dict[str, None] = {}

        def tell(warning: str) -> None:
            told[warning] = None
            self._tell(warning)

        try:
            feed(self._engine, self._inputs, tell, self, keep_open)
        except (UserError, KeyboardInterrupt):
            if self._consistent and self._position.last:
                with suppress(UserError):  # the first error says more
                    self._commit()
            raise
        if still_open := self.open_results:
            self._commit()
            if self._work:
                self._save()
            self._show([Given("close", result.number, []) for result in still_open])
        else:
            self._add(Step("end", "\n".join(told)), [])
            self._commit()
            self._checkpoint.file.unlink(missing_ok=True)

    def push(self, name: str, rows: pa.RecordBatch) -> None:
        began, name = time.monotonic(), name.lower()
        self._engine.push(name, rows)
        self._consistent, copy = False, -1
        if self._inputs.needs_copy(name, self._position.taken(name), len(rows)):
            copy = self._folder.writer(self._folder.copy(name)).end + sum(map(len, self._copies[name]))
            self._copies[name].append(rows)
            self._outputs.waiting_bytes += rows.get_total_buffer_size()
        self._add(Step("push", name, self._position.taken(name), len(rows), digest(rows), copy), self._gathering.take())
        self._worked(began)

    def finish(self, name: str) -> None:
        self._engine.finish(name)
        self._add(Step("finish", name.lower(), self._position.taken(name.lower())), self._gathering.take())

    def idle(self) -> None:
        if self._steps:
            self._commit()

    def _add(self, step: Step, all_given: list[Given]) -> None:
        self._consistent = False
        self._steps.append(step._replace(gave=[given.summary for given in all_given]))
        self._position.add(step)
        for given in all_given:
            self._position.give(*given.summary)
            self._outputs.add(given, self._position.wholes)
        self._unshown += all_given
        self._consistent = True

    def _worked(self, began: float) -> None:
        now = time.monotonic()
        self._work += now - began
        if self._work >= self._work_due:
            with suppress(*_UNSAVED):
                self._work_due = CHECKPOINT_FACTOR * expected_seconds(self._engine.flow)
        if self._work >= self._work_due:
            self._commit()
            self._save()
        elif now >= self._committed_at + COMMIT_SECONDS or self._outputs.waiting_bytes >= COMMIT_BYTES:
            self._commit()

    def _commit(self) -> None:
        self._consistent, folder = False, self._folder
        for name, batches in self._copies.items():
            folder.writer(folder.copy(name)).append(pa.Table.from_batches(batches))
        for linked in self._inputs.links.values():
            linked.sync()
        if self._steps:
            folder.record(self._steps)
        self._outputs.commit()
        self._show(self._unshown)
        self._copies.clear()
        self._steps, self._unshown, self._committed_at, self._consistent = [], [], time.monotonic(), True

    def _show(self, given: Iterable[Given]) -> None:
        if self._sink:
            show(self._sink, self._results, given)

    def _save(self) -> None:
        began = time.monotonic()
        try:
            self._checkpoint.save((self._engine.flow, self._position))
        except _UNSAVED as error:
            self._tell(
                f"cannot write {self._checkpoint.file} ({error}); nothing is lost, but a restart will take longer"
            )
        self._work, self._work_due = 0.0, max(CHECKPOINT_SECONDS, CHECKPOINT_FACTOR * (time.monotonic() - began))
