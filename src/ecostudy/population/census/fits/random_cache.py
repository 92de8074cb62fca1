"""An LRU cache of random draws, shared by the analyses of many populations.

Each population starts from the same seed, so that it gets the results it would get alone. Most
populations therefore request the same draws from a generator in the same state.
"""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.typing import Array

_MAX_ENTRY_COUNT = 200
_MAX_ENTRY_SIZE = 150_000  # in array elements; a larger draw is not cached


class _CacheEntry(NamedTuple):
    values: Array
    state_after: Mapping[str, Any]


_cache: OrderedDict[bytes, _CacheEntry] = OrderedDict()


def draw_cached(
    rng: Generator,
    method: Literal["standard_normal", "chisquare", "integers"],
    *parameters: int,
    size: tuple[int, ...],
) -> Array:
    """Return `rng.<method>(*parameters, size=size)`, transposed and read-only.

    On a cache hit, `rng` is set to the state that the call would have left.
    """
    key = pickle.dumps((rng.bit_generator.state, method, parameters, size))
    entry = _cache.pop(key, None)
    if entry is None:
        values = np.ascontiguousarray(getattr(rng, method)(*parameters, size=size).T)
        values.flags.writeable = False
        entry = _CacheEntry(values, rng.bit_generator.state)
    rng.bit_generator.state = entry.state_after
    if entry.values.size <= _MAX_ENTRY_SIZE:
        _cache[key] = entry
    if len(_cache) > _MAX_ENTRY_COUNT:
        _cache.popitem(last=False)
    return entry.values
