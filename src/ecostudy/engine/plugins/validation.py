"""Check the values that plug-ins return. `Plugin.run` adds the name, setting and replicate."""

import reprlib
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from ecostudy.typing import Array

ValueCheck = Callable[[Any], Any]  # returns the value to store


class UnexpectedValueError(Exception):
    """A return value of the wrong type, shape or range."""

    def __init__(self, expected: str, actual: object) -> None:
        super().__init__(f"must return {expected}, but returned {_describe_value(actual)}")


def _describe_value(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim:
            return f"an array of shape {value.shape} and dtype {value.dtype}"
        value = value.item()
    return reprlib.repr(value)


def check_array(
    value: object, shape: tuple[int, ...], description: str, *, broadcast: bool = False
) -> Array:
    """Return `value` as a new float array of `shape`. `description` names it in the error."""
    try:
        array = np.asarray(value)
        if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
            array = array.astype(float)
        if array.dtype.kind in "biuf" and (broadcast or array.shape == shape):
            return (array if array.shape == shape else np.broadcast_to(array, shape)).astype(float)
    except ValueError:  # ragged, or not broadcastable
        pass
    raise UnexpectedValueError(f"{description}, of shape {shape}" if shape else description, value)


def check_probabilities(value: object, shape: tuple[int, ...], name: str, allow_nan: bool) -> Array:
    """Return `value` broadcast to `shape`, after checking that it lies in [0, 1]."""
    array = check_array(value, shape, f"{name} probabilities", broadcast=True)
    is_invalid = (array < 0) | (array > 1) | (np.isnan(array) & (not allow_nan))
    if is_invalid.any():
        raise UnexpectedValueError(f"{name} probabilities from 0 to 1", array[is_invalid][0])
    return array


def check_callable(value: Any, description: str) -> Callable[..., Any]:
    if not callable(value):
        raise UnexpectedValueError(description, value)
    return value


def check_rows(value: Any, columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Validate the result of `Study.replicate`: one row or several, each with exactly `columns`."""
    is_iterable = hasattr(value, "__iter__") and not isinstance(value, Mapping | str)
    rows = list(value) if is_iterable else [value]
    for row in rows or [value]:
        if not isinstance(row, Mapping) or row.keys() != columns.keys():
            expected = f"a dict with the keys {list(columns)}, or a list of such dicts"
            raise UnexpectedValueError(expected, row)
    return [{name: _check_cell(row[name], name, columns[name]) for name in columns} for row in rows]


def check_columns(value: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the result of `Study.batch`: `columns` of equal length, starting with `setting`."""
    if not hasattr(value, "keys") or not columns.keys() <= set(value.keys()):
        actual = list(value.keys()) if hasattr(value, "keys") else value
        raise UnexpectedValueError(f"a dict with the keys {list(columns)}", actual)
    row_count = np.size(value["setting"])
    return {name: _check_column(value[name], name, columns[name], row_count) for name in columns}


def _check_column(values: Any, name: str, column_type: Any, row_count: int) -> Any:
    """Validate one column of `row_count` values, and return it in its stored form."""
    if column_type == "vector":
        is_valid = isinstance(values, list | tuple) and all(np.ndim(part) == 2 for part in values)
        if not is_valid or sum(map(len, values)) != row_count:
            expected = f"for column {name!r} a list of 2-D arrays with {row_count} rows in all"
            raise UnexpectedValueError(expected, values)
        return values
    is_scalar = isinstance(values, str) or getattr(values, "ndim", 1) != 1
    if is_scalar or not hasattr(values, "__len__") or len(values) != row_count:
        raise UnexpectedValueError(f"for column {name!r} an array of shape ({row_count},)", values)
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and len(values):
        dtype = np.dtype("int8" if isinstance(column_type, tuple) else column_type)
        if dtype.kind == "f":
            return values.astype(dtype, copy=False)
        if dtype.kind in "biu":
            for distinct in np.unique(values):
                _check_cell(distinct, name, column_type)
            return values.astype(dtype, copy=False)
    return [_check_cell(cell, name, column_type) for cell in values]


def _check_cell(value: Any, name: str, column_type: Any) -> Any:
    """Validate one value of the column `name`, and return it in its stored form."""
    if column_type == "vector":
        return check_array(value, (np.size(value),), f"for column {name!r} a vector")[None]
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if value is None:
        return -1 if isinstance(column_type, tuple) else None
    expected, is_valid, convert = _get_cell_rule(column_type)
    if not is_valid(value):
        raise UnexpectedValueError(f"for column {name!r} {expected} or None", value)
    return convert(value)


@cache
def _get_cell_rule(column_type: Any) -> tuple[str, Callable[[Any], bool], ValueCheck]:
    """Return the description, the validity predicate and the converter of `column_type`."""
    if column_type in (str, "string"):
        return "a string", lambda value: isinstance(value, str), str
    if isinstance(column_type, tuple):
        low, high, expected = -1, len(column_type) - 1, f"an index into {column_type}"
    elif (dtype := np.dtype(column_type)).kind == "f":
        return "one number", lambda value: isinstance(value, Real), float
    elif dtype.kind == "b":
        return "True, False", lambda value: isinstance(value, Real) and value in (0, 1), bool
    else:
        low, high, expected = np.iinfo(dtype).min, np.iinfo(dtype).max, f"an integer ({dtype})"

    def is_integer(value: Any) -> bool:
        return isinstance(value, int | float) and low <= value <= high and value % 1 == 0

    return expected, is_integer, int
