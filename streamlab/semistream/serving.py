"""Joins a queue of tuples with consecutive pages of a clustered relation, a batch at a time.

A batch is copied out of its chunks, which frees them. Each key's page is found in a tree of the pages' last keys, and
its row in the page. Then the rows are listed, and a tuple that needs later pages goes back into the queue.
"""

from typing import NamedTuple

import numpy as np

from streamlab.kernels import keytree
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.machine import copy_bytes, load_int64, load_uint32, prefetch, store_int64
from streamlab.kernels.spans import NULL_LENGTH
from streamlab.semistream.join import Output, emit
from streamlab.semistream.pool import (
    FREE,
    FREE_COUNT,
    FRESH,
    MATCHED,
    NEXT,
    NONE,
    STAGE_END,
    STAGE_USED,
    STAGED,
    Pool,
    append,
    move,
)
from streamlab.storage.pages import Format, first_row, key_at, key_continues, payload_at, row_count
from streamlab.storage.rows import KEY_BYTES, VARIABLE, same_full_key


class Stage(NamedTuple):
    """A batch of records, copied out of their chunks."""

    data: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    lasts: np.ndarray  # a key tree of the last key of each page that is being met


@inline
def _length_at(pool: Pool, records: np.ndarray, at: int) -> int:
    return load_uint32(records, at + KEY_BYTES) if pool.width == VARIABLE else pool.width


@inline
def _restage(pool: Pool, stage: Stage, queue: int) -> int:
    """Move the queue's next records to the stage, and free their chunks. Gives their number."""
    state, size = pool.state, 1 << pool.shift
    end = state[STAGE_END] - state[STAGE_USED]
    copy_bytes(stage.data, 0, stage.data, state[STAGE_USED], end)
    while pool.heads[queue] != NONE and end + size <= len(stage.data):
        chunk = pool.heads[queue]
        following = pool.links[chunk]
        part = pool.tails[queue] - (chunk << pool.shift) if following == NONE else size
        for line in range(0, size, 64):
            prefetch(pool.data, (following << pool.shift) + line)
        copy_bytes(stage.data, end, pool.data, chunk << pool.shift, part)
        pool.heads[queue], pool.links[chunk], state[FREE] = following, state[FREE], chunk
        state[FREE_COUNT] += 1
        end += part
    at = count = 0
    while count < len(stage.keys) and at + pool.header <= end:
        stop = at + pool.header + _length_at(pool, stage.data, at)
        if stop > end:
            break
        store_int64(stage.keys, 8 * count, load_int64(stage.data, at))
        store_int64(stage.starts, 8 * count, at)
        at, count = stop, count + 1
    state[STAGE_USED], state[STAGE_END] = at, end
    return count


@inline
def _index(stage: Stage, pages: np.ndarray, size: int) -> None:
    count = len(pages) // size
    first = keytree.first_bound(keytree.depth_of(count))
    for number in range(count):
        rows = row_count(pages, number * size)
        for line in range(0, min(KEY_BYTES * rows, 512) + 64, 64):
            prefetch(pages, (number + 6) * size + line)
        stage.lasts[first + number] = key_at(pages, number * size, rows - 1)
    keytree.build(stage.lasts, count)


@inline
def _locate(stage: Stage, count: int, pages: np.ndarray, form: Format) -> None:
    """For each staged key, the position of the first key in the pages that is not below it."""
    size = form.page_bytes
    keytree.find_all(stage.lasts, len(pages) // size, stage.keys, 0, count, stage.places)
    for i in range(count):
        page = load_int64(stage.places, 8 * i) * size
        row = first_row(pages, page, size, load_int64(stage.keys, 8 * i))
        store_int64(stage.places, 8 * i, page + KEY_BYTES * row)
        if form.hashed and row < row_count(pages, page):  # its full key will be compared
            prefetch(pages, payload_at(pages, page, row, form.width)[0])


@kernel
def meet(
    pool: Pool, stage: Stage, queue: int, pages: np.ndarray, form: Format, left: bool, final: bool, output: Output
) -> tuple[int, int, bool]:
    """One batch. Gives the rows emitted, the tuples served, and whether to call again."""
    state, size, carry = pool.state, form.page_bytes, pool.ranges
    if state[STAGE_END] == 0:
        _index(stage, pages, size)
    state[FRESH] = state[NEXT] == state[STAGED]
    if state[FRESH]:
        state[STAGED], state[NEXT], state[MATCHED] = _restage(pool, stage, queue), 0, False
        _locate(stage, state[STAGED], pages, form)
    last = len(pages) - size
    last_key, goes_on = key_at(pages, last, row_count(pages, last) - 1), key_continues(pages, last)
    i, staged, matched, count, served = state[NEXT], state[STAGED], state[MATCHED] != 0, 0, 0
    while i < staged and count < len(output.keys):
        key, at, place = load_int64(stage.keys, 8 * i), load_int64(stage.starts, 8 * i), load_int64(stage.places, 8 * i)
        payload = at + pool.header, _length_at(pool, stage.data, at)
        page = place & -size
        row, rows = (place - page) >> 3, row_count(pages, page)
        while row < rows and key_at(pages, page, row) == key:
            if count == len(output.keys):
                stage.places[i] = page + KEY_BYTES * row
                state[NEXT], state[MATCHED] = i, matched
                return count, served, True
            found = payload_at(pages, page, row, form.width)
            if not form.hashed or same_full_key(stage.data, payload[0], pages, found[0]):
                count, matched = emit(output, count, key, payload, found), True
            row += 1
            if row == rows and key_continues(pages, page) and page + size < len(pages):
                page, row, rows = page + size, 0, row_count(pages, page + size)
        if final or key < last_key or (key == last_key and not goes_on):
            if left and not matched and not (pool.header & 1 and stage.data[payload[0] - 1]):
                count = emit(output, count, key, payload, (0, NULL_LENGTH))
            served += 1
        else:
            if matched and pool.header & 1:  # a plain key that has matched will match on the next page too
                stage.data[payload[0] - 1] = 1
            append(pool, carry, stage.data, at, pool.header + payload[1])
        i, matched = i + 1, False
    state[NEXT], state[MATCHED] = i, False
    if i < staged or pool.heads[queue] != NONE or state[STAGE_USED] < state[STAGE_END]:
        return count, served, True
    move(pool.heads, pool.tails, pool.since, carry, queue)
    return count, served, False
