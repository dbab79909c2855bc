"""A pickle of the running queries, which saves replaying the journal. Nothing is lost with it.

Unpickling runs code, and the operators' arrays steer kernels that check no bounds. So a checkpoint is signed with a key
that lies in the user's cache folder, and is opened only if it was written with that key, by this very code, for this
journal. Any other (damaged, from another release, or from someone else) is passed over unread.
"""

import hmac
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import sqlglot
from filelock import FileLock

from streamlab import sources
from streamlab.data.log.format import read_id, replace_file
from streamlab.folders import cache_folder

KEY_BYTES = SIGNATURE_BYTES = 32
BYTES_PER_SECOND = 400e6


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.file, self._journal = folder / "checkpoint", folder / "journal"
        code = sources.loaded_digest(Path(__file__).with_name("durable.py"))
        self._code = [code, sys.version, np.__version__, pa.__version__, sqlglot.__version__]

    def _signature(self, data: bytes | memoryview) -> bytes:
        key = hmac.digest(_key(), repr([self._code, read_id(self._journal)]).encode(), "sha256")
        return hmac.digest(key, data, "sha256")

    def save(self, state: Any) -> None:
        data = pickle.dumps(state, 5)
        replace_file(self.file, self._signature(data), data)

    def load(self) -> Any:
        """None if there is none that can be trusted."""
        try:
            data = memoryview(self.file.read_bytes())
            signature, data = data[:SIGNATURE_BYTES], data[SIGNATURE_BYTES:]
            return pickle.loads(data) if hmac.compare_digest(signature, self._signature(data)) else None
        except OSError:
            return None


def expected_seconds(state: Any) -> float:
    """How long `save` will take, roughly. It copies no array to tell."""
    arrays: list[pickle.PickleBuffer] = []
    size = len(pickle.dumps(state, 5, buffer_callback=arrays.append))
    return (size + sum(memoryview(each).nbytes for each in arrays)) / BYTES_PER_SECOND


def _key() -> bytes:
    file = cache_folder() / "checkpoint.key"
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not file.exists() or file.stat().st_size != KEY_BYTES:
            file.touch(0o600)
            file.write_bytes(os.urandom(KEY_BYTES))
        return file.read_bytes()
