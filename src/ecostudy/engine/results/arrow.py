"""Build Arrow arrays directly from NumPy buffers.

`pa.array` imports pandas to check whether its argument is a Series, which would add half a second
to every simulation job.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ecostudy.typing import Array


def build_array(data: Any, arrow_type: pa.DataType) -> pa.Array:
    """Return `pa.array(data, arrow_type)`, without importing pandas for a 1-D numeric array."""
    is_numeric = type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "if"
    if not (
        is_numeric
        and data.dtype.isnative
        and (pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type))
    ):
        return pa.array(data, type=arrow_type)
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    array = pa.Array.from_buffers(pa.from_numpy_dtype(data.dtype), len(data), [None, buffer])
    return array if array.type == arrow_type else array.cast(arrow_type)


def build_dictionary_array(codes: Array, labels: Sequence[str]) -> pa.DictionaryArray:
    """Build a dictionary array from int8 `codes` into `labels`. A negative code is null."""
    validity_bitmap = pa.py_buffer(np.packbits(codes >= 0, bitorder="little"))
    buffers = [validity_bitmap, pa.py_buffer(np.ascontiguousarray(codes))]
    indices = pa.Array.from_buffers(pa.int8(), len(codes), buffers)
    encoded = [label.encode() for label in labels]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    dictionary = pa.StringArray.from_buffers(
        len(labels), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
    return pa.DictionaryArray.from_arrays(indices, dictionary)
