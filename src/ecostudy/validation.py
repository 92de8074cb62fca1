"""Validators for the arguments of an analysis.

Each `check_*` function returns the validated value, or raises an `InputError` that names the
parameter.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ecostudy.errors import InputError, format_suggestion

MAX_SIMULATIONS = 1_000_000


def check_integer(name: str, value: Any, minimum: int, maximum: int = MAX_SIMULATIONS) -> int:
    """Return `value` as an int from `minimum` to `maximum` inclusive. Booleans are rejected."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        raise InputError(
            f"{name} must be an integer from {minimum:,} to {maximum:,}, not {value!r}"
        )
    return int(value)


def check_float(
    name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Return `value` as a finite float from `minimum` to `maximum` inclusive."""
    if (
        not isinstance(value, Real)
        or not math.isfinite(value)
        or not minimum <= float(value) <= maximum
    ):
        range_text = f" from {minimum:g} to {maximum:g}" if math.isfinite(minimum) else ""
        raise InputError(f"{name} must be a number{range_text}, not {value!r}")
    return float(value)


def check_choice(name: str, value: str, choices: Sequence[str]) -> str:
    """Return the element of `choices` that equals `value`, ignoring letter case."""
    for choice in choices:
        if choice.casefold() == str(value).casefold():
            return choice
    raise InputError(f"{name} cannot be {value!r}; {format_suggestion(str(value), choices)}")


def check_seed(seed: Any) -> int:
    """Return `seed` as a non-negative int that fits in a signed 64-bit integer."""
    return check_integer("seed", seed, 0, 2**63 - 1)


def check_string(name: str, value: Any) -> str:
    """Return `value` if it is a string."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {_describe_value(value)}")
    return value


def check_boolean(name: str, value: Any) -> bool:
    """Return `value` as a bool. NumPy booleans, 0 and 1 are accepted."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {_describe_value(value)}")
    return bool(value)


def as_list(value: Any) -> list[Any]:
    """Convert None, a single value or an iterable to a list.

    A string, bytes, a dict, and an array or DataFrame with `ndim != 1` each count as one value.
    """
    if value is None:
        return []
    is_single_value = getattr(value, "ndim", 1) != 1 or isinstance(value, str | bytes | dict)
    if is_single_value or not isinstance(value, Iterable):
        return [value]
    return list(value)


def check_strings(name: str, value: Any) -> list[str]:
    """Return zero or more names or codes as a list of strings. Numbers are converted by `str`."""
    return [
        str(item)
        if isinstance(item, Real) and not isinstance(item, bool)
        else check_string(name, item)
        for item in as_list(value)
    ]


def _describe_value(value: Any) -> str:
    """Return the repr of a scalar, or else its type name, for an error message."""
    if value is None or isinstance(value, Real | str):
        return repr(value)
    return f"a {type(value).__name__}"
