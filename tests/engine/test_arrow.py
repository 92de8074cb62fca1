"""Arrays built from buffers equal those that `pyarrow.array` builds."""

import numpy as np
import pyarrow as pa
import pytest

from ecostudy.engine.results.arrow import build_array, build_dictionary_array

NUMBERS = np.array([1.5, np.nan, -np.inf, 1e300, 0.1, 3.0])


@pytest.mark.parametrize(
    ("data", "arrow_type"),
    [
        (NUMBERS, pa.float64()),
        (NUMBERS[::-2], pa.float32()),
        (np.arange(9), pa.int32()),
        (np.arange(9), pa.float64()),
        (np.arange(0), pa.int64()),
        (np.ma.masked_invalid(NUMBERS), pa.float64()),
        ([1, None], pa.int64()),
    ],
)
def test_column_equals_pyarrow_array(data, arrow_type):
    actual, expected = build_array(data, arrow_type), pa.array(data, arrow_type)
    assert (actual.type, str(actual.to_pylist())) == (arrow_type, str(expected.to_pylist()))


@pytest.mark.parametrize("data", [np.array([0.5]), np.array([2**40])])
def test_lossy_integer_cast_is_rejected(data):
    with pytest.raises(pa.ArrowInvalid):
        build_array(data, pa.int32())


def test_categories_decode_to_labels_and_nulls():
    actual = build_dictionary_array(np.array([1, -1, 0] * 3, dtype=np.int8), ("enet α", "密度"))
    actual.validate(full=True)
    assert actual.to_pylist() == ["密度", None, "enet α"] * 3
