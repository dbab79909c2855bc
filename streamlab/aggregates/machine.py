"""The compiled engine: it loads an aggregate's generated kernel, and grows the arrays that the kernel asks for.

Memory: a line of slots for each group, and a heap for tables of many rows. Blocks are never freed one by one: a full
heap is copied, without its garbage, into one twice the size of what is left.
Cost: nanoseconds for each statement. A look-up by key takes constant time, and any other condition scans its table.
"""

import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from streamlab.aggregates import runtime
from streamlab.aggregates.faults import CAUSES, Cause, Fault
from streamlab.aggregates.generation import generate
from streamlab.aggregates.program import Aggregate, Frame
from streamlab.expressions.evaluation import word_of
from streamlab.folders import cache_folder
from streamlab.kernels.keymap import Zeros, grown
from streamlab.kernels.texts import Texts

FIRST_WORDS = 16
_NO_ARGUMENTS, _NO_TIMES = np.zeros((0, 0), np.int64), np.zeros(0, np.int64)


@cache
def load(source: str) -> Callable[..., int]:
    """The kernel. numba caches only what is in a file, so the source is kept in one that is named by its digest."""
    name = f"aggregate_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    file = cache_folder() / "aggregates" / f"{name}.py"
    if not file.exists() or file.read_text() != source:
        file.parent.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=file.parent)
        with os.fdopen(handle, "w") as output:
            output.write(source)
        Path(draft).replace(file)
    specification = importlib.util.spec_from_file_location(name, file)
    assert specification
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    exec(compile(source, file, "exec"), vars(module))
    return module.run


class Machine:
    """An `Engine`. Raises `NotCompiled` if the aggregate needs the interpreter."""

    def __init__(self, aggregate: Aggregate, frame: Frame | None, texts: Texts, zeros: Zeros = np.zeros) -> None:
        self.code, self.zeros, self.width = generate(aggregate), zeros, len(aggregate.results)
        self.constants = np.array([word_of(each, texts) for each in self.code.constants], np.int64)
        self.slots = np.zeros((0, self.code.layout.stride), np.int64)
        self.heap, self.scratch = zeros(FIRST_WORDS, np.int64), zeros(FIRST_WORDS, np.int64)
        self.control = np.zeros(runtime.CONTROL_WORDS, np.int64)
        self.control[[runtime.PRECEDING, runtime.BY_TIME]] = frame or Frame(runtime.MOST)

    @property
    def state_bytes(self) -> int:
        return self.slots.nbytes + self.heap.nbytes + self.scratch.nbytes

    def push(self, groups: np.ndarray, arguments: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, Fault | None]:
        self.slots = grown(self.slots, groups.max(initial=0) + 1, self.zeros)
        return self._run(groups, arguments, times, closing=False)

    def close(self, groups: np.ndarray) -> tuple[np.ndarray, Fault | None]:
        found = self._run(groups, _NO_ARGUMENTS, _NO_TIMES, closing=True)
        self.slots[groups] = 0
        return found

    def _run(self, *inputs: np.ndarray, closing: bool) -> tuple[np.ndarray, Fault | None]:
        kernel, control = load(self.code.source), self.control
        given = [_plain(each) for each in inputs]
        out = np.empty((1 + self.width, len(inputs[0]) + 1), np.int64)
        control[[runtime.ROW, runtime.STEP, runtime.CODE, runtime.MADE]] = 0
        control[runtime.CLOSING] = closing
        while True:
            reason = kernel(self.slots.reshape(-1), self.heap, self.scratch, out, control, self.constants, *given)
            if reason == runtime.OUT_FULL:
                out = np.concatenate([out, np.empty_like(out)], axis=1)
            elif reason == runtime.SCRATCH_FULL:
                self.scratch = self.zeros(2 * len(self.scratch), np.int64)
            elif reason == runtime.HEAP_FULL:
                self._renew_heap()
            elif reason == runtime.DONE:
                return out[:, : control[runtime.MADE]], None
            else:
                row = int(control[runtime.ROW])
                fault = Fault(row, CAUSES[Cause(reason)], self.code.places[control[runtime.STEP]])
                return out[:, : out[0, : control[runtime.MADE]].searchsorted(row)], fault

    def _renew_heap(self) -> None:
        places = [place for place in self.code.layout.places.values() if not place.single]
        tables = [(place.slot, place.width + 2 * place.indexed) for place in places]
        kept = sum(int(self.slots[:, slot + runtime.CAPACITY].sum()) * words for slot, words in tables)
        heap, used = self.zeros(2 * (kept + int(self.control[runtime.WANTED])) + len(self.slots), np.int64), 0
        for slot, words in tables:
            used = runtime.move_blocks(self.slots, slot, words, self.heap, heap, used)
        self.heap, self.control[runtime.USED] = heap, used


def _plain(array: np.ndarray) -> Any:
    """Contiguous and read-only, whatever it was, so that a kernel is compiled for one signature."""
    view = np.ascontiguousarray(array, np.int64).view()
    view.flags.writeable = False
    return view
