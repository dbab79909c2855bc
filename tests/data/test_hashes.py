import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamlab.data.hashes import FEW_TEXTS, key_hashes

K = 0x9E3779B97F4A7C15


def as_documented(key):
    state = 0
    for value in key:
        data = value.to_bytes(8, "little", signed=True) if isinstance(value, int) else value or b""
        for at in range(0, len(data), 8):
            state = (state ^ int.from_bytes(data[at : at + 8], "little")) * K % 2**64
            state ^= state >> 32
    return state * K % 2**64


texts = st.none() | st.integers(0, 100).flatmap(lambda size: st.binary(min_size=size, max_size=size))


@pytest.mark.parametrize("copies", [1, FEW_TEXTS + 2])
@given(st.lists(st.tuples(st.none() | st.integers(-(2**63), 2**63 - 1), texts), min_size=2, max_size=6))
def test_hashes_are_as_documented(copies, keys):
    keys = keys * copies
    columns = map(pa.array, zip(*keys, strict=True), (pa.int64(), pa.binary()))
    assert key_hashes([column[1:] for column in columns]).tolist() == list(map(as_documented, keys[1:]))
