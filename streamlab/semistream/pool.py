"""Queues of stream tuples, one per key range, in one pool of memory.

A queue is a string of records in a chain of equal chunks, and a record may straddle chunks, so tuples of any length
share one pool with no waste but each queue's last chunk. A record is the key, the payload's length (4 bytes, if it
varies), a mark for having matched (1 byte, in a left join on hashed keys) and the payload.
"""

from typing import NamedTuple

import numpy as np

from streamlab.kernels import keytree
from streamlab.kernels.jit import inline, kernel
from streamlab.kernels.machine import copy_bytes, load_int64, prefetch, store_int64, store_uint32
from streamlab.storage.rows import KEY_BYTES, VARIABLE, Rows

FREE, FREE_COUNT, HELD_BACK, SERIAL, STAGED, STAGE_USED, STAGE_END, NEXT, MATCHED, FRESH, STATE_WORDS = range(11)
NONE = -1


class Pool(NamedTuple):
    data: np.ndarray
    links: np.ndarray  # by chunk: the next of its queue, or of the free ones
    heads: np.ndarray  # by queue: its first chunk, or NONE
    tails: np.ndarray  # by queue: where its next byte goes; at a chunk's edge if it needs a new one
    since: np.ndarray  # by queue: the serial number of its oldest tuple
    fences: np.ndarray  # a key tree
    state: np.ndarray
    ranges: int
    shift: int  # a chunk has 1 << shift bytes
    header: int
    width: int


@inline
def append(pool: Pool, queue: int, data: np.ndarray, start: int, length: int) -> None:
    """Add bytes to a queue. There must be free chunks enough."""
    mask, tail = (1 << pool.shift) - 1, pool.tails[queue]
    while length:
        if tail & mask == 0:
            chunk = pool.state[FREE]
            pool.state[FREE] = pool.links[chunk]
            pool.state[FREE_COUNT] -= 1
            prefetch(pool.data, pool.state[FREE] << pool.shift)
            if tail:
                pool.links[(tail - 1) >> pool.shift] = chunk
            else:
                pool.heads[queue], pool.since[queue] = chunk, pool.state[SERIAL] - 2**62
                pool.state[SERIAL] += 1
            pool.links[chunk], tail = NONE, chunk << pool.shift
        part = min(length, mask + 1 - (tail & mask))
        copy_bytes(pool.data, tail, data, start, part)
        tail, start, length = tail + part, start + part, length - part
    pool.tails[queue] = tail


@inline
def _write_header(pool: Pool, target: np.ndarray, at: int, key: int, length: int) -> None:
    store_int64(target, at, key)
    if pool.width == VARIABLE:
        store_uint32(target, at + KEY_BYTES, length)
    if pool.header & 1:
        target[at + pool.header - 1] = 0


@kernel
def admit(pool: Pool, rows: Rows, places: np.ndarray) -> int:
    keys, (data, starts, lengths) = rows
    mask, step = (1 << pool.shift) - 1, len(places) - 2
    header = places[step:].view(np.uint8)
    for first in range(0, len(keys), step):
        count = min(step, len(keys) - first)
        keytree.find_all(pool.fences, pool.ranges, keys, first, first + count, places)
        for i in range(first, first + count):
            queue, start, length = load_int64(places, 8 * (i - first)), load_int64(starts, 8 * i), lengths[i]
            tail = load_int64(pool.tails, 8 * queue)
            at = tail + pool.header
            if pool.header + length <= -tail & mask:
                _write_header(pool, pool.data, tail, keys[i], length)
                if 8 <= length <= 16:
                    store_int64(pool.data, at, load_int64(data, start))
                    store_int64(pool.data, at + length - 8, load_int64(data, start + length - 8))
                else:
                    copy_bytes(pool.data, at, data, start, length)
                store_int64(pool.tails, 8 * queue, at + length)
                prefetch(pool.data, at + length + 64)
            elif (pool.state[FREE_COUNT] - pool.state[HELD_BACK]) << pool.shift < pool.header + length:
                return i
            else:
                _write_header(pool, header, 0, keys[i], length)
                append(pool, queue, header, 0, pool.header)
                append(pool, queue, data, start, length)
    return len(keys)


@kernel
def plant(tree: np.ndarray, fences: np.ndarray) -> None:
    copy_bytes(tree, 8 * keytree.first_bound(keytree.depth_of(len(fences))), fences, 0, 8 * len(fences))
    keytree.build(tree, len(fences))


@kernel
def next_waiting(heads: np.ndarray, ranges: int, first: int) -> int:
    for number in range(first, first + ranges):
        if heads[number % ranges] != NONE:
            return number % ranges
    return NONE


@kernel
def move(heads: np.ndarray, tails: np.ndarray, since: np.ndarray, source: int, target: int) -> None:
    heads[target], tails[target] = heads[source], tails[source]
    heads[source], tails[source], since[source] = NONE, 0, 0


@kernel
def hand_over(links: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Move the free chunks of one `state` to another."""
    for _ in range(source[FREE_COUNT]):
        chunk = source[FREE]
        source[FREE], links[chunk], target[FREE] = links[chunk], target[FREE], chunk
    source[FREE_COUNT], target[FREE_COUNT] = 0, target[FREE_COUNT] + source[FREE_COUNT]


@kernel
def list_keys(pool: Pool, queue: int, keys: np.ndarray) -> int:
    chunk, at, count, size = pool.heads[queue], 0, 0, 1 << pool.shift
    # A tail at a chunk's end is also where the next chunk starts, which may come earlier in the chain.
    while chunk != NONE and (pool.links[chunk] != NONE or (chunk << pool.shift) + at != pool.tails[queue]):
        if count == len(keys):
            return NONE
        key, length = 0, 0 if pool.width == VARIABLE else pool.width
        for byte in range(pool.header):
            value = int(np.int64(pool.data[(chunk << pool.shift) + at]))
            if byte < KEY_BYTES:
                key |= value << 8 * byte
            elif byte < KEY_BYTES + 4 and pool.width == VARIABLE:
                length |= value << 8 * (byte - KEY_BYTES)
            at += 1 + (length if byte == pool.header - 1 else 0)
            while at >= size:
                chunk, at = pool.links[chunk], at - size
        keys[count] = key
        count += 1
    return count


@kernel
def clear_below(pool: Pool, floor: int) -> None:
    """Move the queues out of the chunks below `floor`, and list the free ones above it. There must be room."""
    links, used = pool.links, 1 << 30
    for queue in range(len(pool.heads)):  # mark the chunks in use: no other link is below NONE
        chunk = pool.heads[queue]
        while chunk != NONE:
            following = links[chunk]
            links[chunk], chunk = following - used, following
    free, count = NONE, 0
    for chunk in range(len(links) - 1, -1, -1):
        if links[chunk] < NONE:
            links[chunk] += used
        elif chunk >= floor:
            links[chunk], free, count = free, chunk, count + 1
    for queue in range(len(pool.heads)):
        before, chunk = NONE, pool.heads[queue]
        while chunk != NONE:
            if chunk < floor:
                target, free, count = free, links[free], count - 1
                copy_bytes(pool.data, target << pool.shift, pool.data, chunk << pool.shift, 1 << pool.shift)
                links[target] = links[chunk]
                if before == NONE:
                    pool.heads[queue] = target
                else:
                    links[before] = target
                if links[target] == NONE:
                    pool.tails[queue] += (target - chunk) << pool.shift
                chunk = target
            before, chunk = chunk, links[chunk]
    pool.state[FREE], pool.state[FREE_COUNT] = free, count
