"""CACHEJOIN: a cache of hot keys in front of HYBRIDJOIN.

After Naeem, Dobbie and Weber.

A tuple whose key is cached is served as it comes. The others wait in HYBRIDJOIN. When a partition is read, a key for
which enough tuples were waiting moves into the cache.

Memory: the cache, of a size that the cost model chooses from a sample of the stream, and HYBRIDJOIN in the rest.
Cost: that of HYBRIDJOIN, for the tuples that miss.
Departures: those of `hybridjoin`; a key is cached with all its rows, or as absent, once they take less room than its
tuples would while waiting (see `hot`).
"""

from streamlab.semistream.cached import Cached, CacheOptions
from streamlab.semistream.hybridjoin import HybridJoin
from streamlab.semistream.join import Problem
from streamlab.semistream.queues import room_per_tuple
from streamlab.semistream.ranged import RangedOptions


class CacheJoin(Cached):
    inner = HybridJoin
    learns_absent = True

    class Options(RangedOptions, CacheOptions):
        pass

    def tuple_bytes(self, problem: Problem) -> float:
        return room_per_tuple(problem)
