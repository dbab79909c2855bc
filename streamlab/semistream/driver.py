"""Runs one join under a meter, and consumes its output."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from streamlab.harness.contracts import Outcome
from streamlab.harness.digest import Digest
from streamlab.harness.meters import Meter
from streamlab.semistream.join import Job, Join, Joined, Output, Problem
from streamlab.semistream.metered import MeteredStream
from streamlab.semistream.paced import PacedStream
from streamlab.semistream.sides import joined_names
from streamlab.semistream.workload import Built
from streamlab.storage.devices import DeviceName, open_device, warm
from streamlab.storage.relation import LongRows
from streamlab.storage.rows import Rows

KEPT_AT_ONCE = 65536


def drive(
    algorithm: Join,
    problem: Problem,
    device_name: DeviceName,
    meter: Meter,
    stream_of: Callable[[Meter], MeteredStream],
    keep: Callable[[pa.Table], None] | None = None,
) -> Outcome:
    relation, digest = problem.relation, Digest()
    meter.budget.limit_bytes = problem.budget_bytes + LongRows.buffer_bytes(relation)
    with open_device(device_name, meter) as device:
        with meter.paused(count_kept=True):
            prepared = algorithm.prepare(problem)
        with meter.paused():
            meter.prepare_seconds = prepared.seconds if prepared else 0.0
            if device_name == "cached":
                warm(getattr(prepared, "relation", relation).file)
            stream = stream_of(meter)
            job = Job(problem, stream, device, meter.budget, Output.allocate(), prepared)
            keeper = _Keeper(problem.workload, keep) if keep else None
        paced = stream if isinstance(stream, PacedStream) else None
        with meter.timing():
            for batch in joined_batches(algorithm, job):
                digest.add([batch.stream.keys, batch.stream.payloads, batch.relation])
                if paced:
                    paced.consumed(batch.stream)
                if keeper:
                    with meter.paused():
                        keeper.add(batch)
            device.finish()
    if keeper:
        keeper.flush()
    if not stream.ended or stream.waiting:
        left = f"with {stream.waiting:,} tuples not retired" if stream.ended else "before the stream's end"
        raise RuntimeError(f"the algorithm stopped {left}")
    outcome = _outcome(job, stream, meter, digest)
    if algorithm.peer:  # its reads bypass the device, and zero would flatter it
        outcome.metrics |= dict.fromkeys(("read_bytes", "read_ops", "read_bytes_per_tuple"))
        if getattr(algorithm, "held", False) and meter.rss_bytes > problem.budget_bytes:
            outcome.notes.append("grew beyond the memory that it was to be held to")
    return outcome


def joined_batches(algorithm: Join, job: Job) -> Iterator[Joined]:
    """An algorithm's output, with the relation's long rows fetched."""
    if not job.problem.relation.long_file or algorithm.peer:
        yield from algorithm.join(job)
        return
    long_rows = LongRows(job.problem.relation, job.device, job.budget)
    for batch in algorithm.join(job):
        for positions, payloads in long_rows.resolve(batch.relation):
            yield Joined(batch.stream.take(positions), payloads)


def as_table(workload: Built, batch: Joined) -> pa.Table:
    """The stream's columns, then the relation's other columns; a name that is taken gets a suffix."""
    columns = workload.stream_source.columns(batch.stream)
    others = workload.relation_source.columns(Rows(batch.stream.keys, batch.relation))
    return pa.Table.from_arrays([*columns.values(), *others.values()], joined_names(list(columns), list(others)))


class _Keeper:
    """Gathers small batches into tables of a size that suits Parquet."""

    def __init__(self, workload: Built, keep: Callable[[pa.Table], None]) -> None:
        self._workload, self._keep = workload, keep
        self._tables = [as_table(workload, Joined.padded(Rows.concatenate([])))]
        self._rows = 0

    def add(self, batch: Joined) -> None:
        self._tables.append(as_table(self._workload, batch))
        self._rows += batch.stream.size
        if self._rows >= KEPT_AT_ONCE or len(self._tables) >= 1000:
            self.flush()

    def flush(self) -> None:
        if self._tables:
            self._keep(pa.concat_tables(self._tables))
        self._tables, self._rows = [], 0


def _outcome(job: Job, stream: MeteredStream, meter: Meter, digest: Digest) -> Outcome:
    rate = None
    bytes_per_tuple = meter.read_bytes / stream.taken if stream.taken else None
    if window := stream.steady_window():
        first, last = window
        rate = (last.rows - first.rows) / (last.seconds - first.seconds)
        bytes_per_tuple = (last.read_bytes - first.read_bytes) / (last.rows - first.rows)
    outcome = Outcome(stream.taken, digest.rows, digest, rate, notes=job.notes)
    outcome.metrics = {"waiting_tuples": stream.most_waiting, "read_bytes_per_tuple": bytes_per_tuple}
    if job.iterations:
        outcome.metrics |= {
            "read_bytes_per_iteration": meter.read_bytes / job.iterations,
            "read_seconds_per_iteration": job.device.busy_seconds / job.iterations,
        }
        if rate and not isinstance(stream, PacedStream):
            outcome.metrics["share_of_limit"] = rate * job.problem.reads.scan_seconds / stream.most_waiting
    return outcome
