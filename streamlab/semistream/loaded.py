"""A workload from the user's files, each encoded once, batch by batch, into an Arrow file of keys and payloads."""

import bisect
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import schema_from_text, schema_to_text
from streamlab.data.arrivals import Recorded
from streamlab.errors import UserError
from streamlab.harness.cache import cached
from streamlab.kernels.spans import Spans
from streamlab.semistream.settings import StreamSettings, Workload
from streamlab.semistream.workload import BATCH_ROWS, Built, Source
from streamlab.storage import records
from streamlab.storage.relation import Relation, write_relation
from streamlab.storage.rows import Rows, Shape


def load(settings: Workload) -> Built:
    recipe = [settings.stream.file, settings.relation.file, settings.key_columns, settings.relation.page_bytes]

    def build(folder: Path) -> dict[str, Any]:
        from streamlab.data.files import open_table
        from streamlab.data.joinkeys import key_kinds
        from streamlab.semistream.prepared import hashing_if_needed, relation_rows
        from streamlab.semistream.sides import Side

        assert settings.stream.file and settings.relation.file
        files = zip((settings.stream.file, settings.relation.file), settings.key_columns, strict=True)
        tables = [(open_table(file, names), names) for file, names in files]
        kinds = key_kinds(tables)
        stream, relation = (Side.of(table, names, kinds) for table, names in tables)
        relation = relation.without_keys()

        def write(hashed: bool) -> dict[str, Any]:
            batches = [table.batches(rows=BATCH_ROWS) for table, _ in tables]
            rows = save_rows(folder, "relation", relation_rows(batches[1], relation, hashed), relation.carried)
            encoded = (records.encode(stream.keys(batch), batch.columns, hashed) for batch in batches[0])
            tuples = save_rows(folder, "stream", encoded, stream.carried)
            source = _source(folder, "relation", rows, hashed)
            pages = write_relation(folder, source.batches(0), source.shape, hashed, settings.relation.page_bytes)
            return {"relation": rows, "stream": tuples, "pages": pages}

        return hashing_if_needed(relation, write)

    folder, facts, _ = cached("files", recipe, build)
    relation = Relation.stored(folder, facts["pages"])
    rows, tuples = (_source(folder, side, facts[side], relation.form.hashed) for side in ("relation", "stream"))
    return Built(relation, rows, tuples, matches_per_tuple=1.0)


def recorded_arrivals(stream: StreamSettings, rate: float | None = None) -> Recorded:
    def build(folder: Path) -> None:
        from streamlab.data.log.reader import Log

        assert stream.file
        log = Log(stream.file)
        frames = [(frame.offset - log.first, frame.time) for frame in log.frames(log.first, log.end)]
        if not frames or frames[0][1] == frames[-1][1]:
            raise UserError(f"the rows of {stream.file} all arrived at once, so it has no pace; give a `rate` instead")
        np.save(folder / "frames.npy", np.array([*frames, (log.end - log.first, frames[-1][1])]).T)

    firsts, times = np.load(cached("arrivals", stream.file, build).folder / "frames.npy")
    return Recorded(firsts, (times - times[0]) / 1e9, rate)


def save_rows(folder: Path, side: str, batches: Iterator[Rows], schema: pa.Schema) -> dict[str, Any]:
    """Gives the facts that `saved_source` needs."""
    shape, firsts = Shape(), []
    with pa.ipc.new_file(folder / f"{side}.arrow", Rows.concatenate([]).to_arrow().schema) as writer:
        for rows in batches:
            firsts.append(shape.rows)
            shape.add(rows.payloads.lengths)
            writer.write_batch(rows.to_arrow())
    return {"shape": dataclasses.asdict(shape), "firsts": firsts, "schema": schema_to_text(schema)}


def _source(folder: Path, side: str, facts: dict[str, Any], hashed: bool) -> Source:
    return saved_source(folder, side, facts, lambda payloads, types: records.decode(payloads, types, hashed))


def saved_source(
    folder: Path, side: str, facts: dict[str, Any], decode: Callable[[Spans, list[pa.DataType]], list[pa.Array]]
) -> Source:
    firsts: list[int] = facts["firsts"]
    schema = schema_from_text(facts["schema"])

    def batches(start: int) -> Iterator[Rows]:
        # The system's allocator frees at once, which keeps these buffers out of the process's measured growth.
        with pa.OSFile(str(folder / f"{side}.arrow"), memory_pool=pa.system_memory_pool()) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            for number in range(max(bisect.bisect_right(firsts, start) - 1, 0), len(firsts)):
                if len(batch := reader.get_batch(number).slice(max(start - firsts[number], 0))):
                    yield Rows.from_arrow(*batch.columns)

    def columns(rows: Rows) -> dict[str, pa.Array]:
        return dict(zip(schema.names, decode(rows.payloads, schema.types), strict=True))

    return Source([folder.name, side], Shape(**facts["shape"]), batches, columns)
