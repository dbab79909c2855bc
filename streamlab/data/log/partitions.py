"""Which partition a key belongs to. This is part of the log's format: a key stays in its partition in every release.

It is (hash >> 32) × partitions >> 32, with the hash of data/hashes.py.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamlab.data.arrays import is_binary, is_moment, is_number, is_text
from streamlab.data.hashes import key_hashes

_HALF = np.uint64(32)


def can_be_key(type: pa.DataType) -> bool:
    plain = is_number(type) or is_moment(type) or is_text(type) or is_binary(type) or pa.types.is_time(type)
    return plain or type in (pa.bool_(), pa.null(), pa.uuid())


def partitions_of(columns: Sequence[pa.Array], count: int) -> np.ndarray:
    """
    >>> partitions_of([pa.array(["a", "b", "a", None])], 8).tolist()
    [3, 6, 3, 0]
    """
    hashes = key_hashes(columns)
    hashes >>= _HALF
    hashes *= np.uint64(count)
    hashes >>= _HALF
    return hashes.astype(np.uint8)
