"""A built workload: the view's links, the history of their rows, and the stream."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlab.columns.types import INTEGER
from streamlab.columns.words import encode
from streamlab.data.arrays import numbers
from streamlab.data.keys import derive_seed, scatter, zipf_ranks
from streamlab.data.layout import distinct_names
from streamlab.harness.cache import cached
from streamlab.harness.contracts import Seeds
from streamlab.kernels.spans import Spans
from streamlab.kernels.texts import Texts
from streamlab.semistream.loaded import save_rows, saved_source
from streamlab.semistream.workload import BATCH_ROWS, Source
from streamlab.storage.rows import KEY_BYTES, Rows, Shape
from streamlab.streamview import runs
from streamlab.streamview.history import ID, KEY, History
from streamlab.streamview.query import Link, key_place, links_of
from streamlab.streamview.settings import Tuples, Workload
from streamlab.views import workload as views
from streamlab.views.definition import View


@dataclass
class Built:
    view: View
    links: list[Link]
    history: History
    stream: Source
    rows: int
    """Of the stream."""

    @property
    def total_bytes(self) -> int:
        """Of the relations' first state: what `memory: 10%` is a share of."""
        states = map(self.history.first_state, range(len(self.links)))
        return sum(int((KEY_BYTES + (state[ID] & runs.LENGTH_MASK)).sum()) for state in states)

    def first_to_see(self, transaction: int) -> int:
        """The number of the tuple before which a transaction commits."""
        return -(-transaction * self.rows // (self.history.transactions + 1))

    def as_table(self, records: list[Spans]) -> pa.Table:
        """Results as the stream's columns, then the view's."""
        own = self.stream.columns(Rows(records[0].starts, records[0]))
        shown: dict[int, pa.Array] = {}
        for link, single in zip(self.links, records[1:], strict=True):
            types = [self.view.outputs[place].type for place in link.outputs]
            stored = [pa.decimal128(38, kind.scale) if kind.kind == "decimal" else kind.arrow for kind in types]
            shown |= dict(zip(link.outputs, runs.decode(single, len(link.refs), stored), strict=True))
        arrays = [*own.values(), *(shown[place] for place in sorted(shown))]
        return pa.Table.from_arrays(arrays, distinct_names([*own, *self.view.names]))


def build(settings: Workload, seeds: Seeds) -> Built:
    """The tables and their changes follow the experiment's seed alone. Each repetition draws its own stream."""
    built = views.build(settings.of_views(), Seeds(seeds.experiment, seeds.experiment))
    links = links_of(built.view, settings.key)
    history = History(built, links, settings.filler_bytes, changing=settings.changes.transactions > 0)
    tuples = settings.stream
    if tuples.file:
        source = _read(tuples.file, tuples.key or built.view.names[key_place(built.view, settings.key)])
        return Built(built.view, links, history, source, source.shape.rows)
    return Built(built.view, links, history, _drawn(tuples, history, seeds.repetition), tuples.rows)


def _numbered(first: int, keys: np.ndarray, columns: list[pa.Array]) -> Rows:
    encoded = runs.encode(np.empty((0, len(keys)), np.int64), columns)
    runs.stamp(encoded, np.arange(first, first + len(keys)))
    return Rows(keys, encoded)


def _drawn(tuples: Tuples, history: History, seed: int) -> Source:
    """Keys that the first link has at some time, so that some are not yet there, and some no longer."""
    domain = np.unique(history.versions[0][KEY]) if history.versions[0].size else np.zeros(1, np.int64)

    def batches(start: int) -> Iterator[Rows]:
        while True:
            ranks = zipf_ranks(derive_seed(seed, "ranks"), start, BATCH_ROWS, len(domain), float(tuples.zipf))
            keys = domain[scatter(derive_seed(seed, "places"), ranks, len(domain))]
            yield _numbered(start, keys, [numbers(keys)])
            start += BATCH_ROWS

    def columns(rows: Rows) -> dict[str, pa.Array]:
        return {"key": runs.decode(rows.payloads, 0, [pa.int64()])[0]}

    width = len(_numbered(0, domain[:1], [numbers(domain[:1])]).payloads.data)
    return Source([history.folder.name, tuples.zipf, seed], Shape.fixed(1, width), batches, columns)


def _read(file: Path, key: str) -> Source:
    def write(folder: Path) -> dict[str, Any]:
        from streamlab.data.files import open_table

        table = open_table(file, [key])
        name = table.column(key)
        types = table.types([other for other in table.columns if other != name]) | {name: pa.int64()}

        def batches() -> Iterator[Rows]:
            first = 0
            for batch in table.typed_batches(types):
                yield _numbered(first, encode(batch[name], INTEGER, Texts()), batch.columns)
                first += len(batch)

        return save_rows(folder, "stream", batches(), pa.schema([(each, types[each]) for each in table.columns]))

    folder, facts, _ = cached("tuples", [file, key], write)
    return saved_source(folder, "stream", facts, lambda payloads, types: runs.decode(payloads, 0, types))
