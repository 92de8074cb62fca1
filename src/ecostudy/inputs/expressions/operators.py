"""R's operators, with its coercions and its three-valued logic."""

from collections.abc import Callable

import numpy as np

from ecostudy.inputs.expressions.nodes import ExpressionError
from ecostudy.inputs.expressions.values import (
    Factor,
    Logical,
    Value,
    is_logical,
    is_text,
    parse_logical,
    to_constant,
    to_elements,
    to_factor,
    to_logical,
    to_numbers,
)
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.typing import Array

MAX_LIST_LENGTH = 1_000


def _raise_to_power(base: Array, exponent: Array) -> Array:
    """Unlike C's pow(), R gives NaN for any negative base unless the exponent is an integer."""
    return np.where((base < 0) & (exponent % 1 != 0), np.nan, np.power(base, exponent))


def _divide_to_integer(dividend: Array, divisor: Array) -> Array:
    """R's %/%: floor division, which keeps an infinite or NaN quotient."""
    quotient = dividend / divisor
    return np.where(np.isfinite(quotient), np.floor_divide(dividend, divisor), quotient)


_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _raise_to_power,
    "%%": lambda dividend, divisor: np.mod(dividend, divisor) + 0.0,  # + 0.0 turns -0 into 0
    "%/%": _divide_to_integer,
}
_COMPARISONS = {
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal},
}


def apply_unary(operator: str, operand: Value) -> Value:
    """Evaluate the prefix `operator`: `!`, `+` or `-`."""
    if operator == "!":
        return Logical(np.asarray(1 - to_logical(operand).numbers))
    numbers = to_numbers(operand)
    if operator == "+":
        return numbers
    return np.asarray(0.0 - numbers if is_logical(operand) else -numbers)  # -FALSE is 0, not -0


def apply_binary(operator: str, left: Value, right: Value) -> Value:
    """Evaluate an arithmetic, comparison, logical, %in% or sequence `operator`."""
    if operator in _ARITHMETIC:
        return np.asarray(_ARITHMETIC[operator](to_numbers(left), to_numbers(right)))
    if operator in _COMPARISONS:
        if operator in ("==", "!=") and (is_text(left) or is_text(right)):
            left_factor, right_factor = _encode_text(left, right), _encode_text(right, left)
            return _compare_levels(operator, left_factor, right_factor)
        return apply_predicate(_COMPARISONS[operator], to_numbers(left), to_numbers(right))
    if operator in ("&", "|"):
        return _combine_conditions(operator, to_logical(left).numbers, to_logical(right).numbers)
    if operator == "%in%":
        return _match_elements(left, right)
    if operator == ":":
        return _build_sequence(to_numbers(left), to_numbers(right))
    raise ExpressionError(f"{operator} cannot be used inside an expression")


def apply_predicate(predicate: np.ufunc, *operands: Array) -> Logical:
    """Apply a function that returns booleans. The result is NA wherever an operand is."""
    is_missing = np.isnan(np.broadcast_arrays(*operands)).any(axis=0)
    return Logical(np.where(is_missing, np.nan, predicate(*operands)))


def _combine_conditions(operator: str, left: Array, right: Array) -> Logical:
    """Evaluate & or | in three-valued logic: FALSE & NA is FALSE, and TRUE | NA is TRUE."""
    absorbing_value = float(operator == "|")
    return Logical(
        np.where(
            (left == absorbing_value) | (right == absorbing_value), absorbing_value, left * right
        )
    )


def _encode_text(value: Value, other: Value) -> Factor:
    """Give `value` the levels by which it is compared with `other`; one of the two is text."""
    if isinstance(value, np.ndarray) and isinstance(other, Factor) and other.codes.ndim == 0:
        raise ExpressionError(
            f"a number or a date is compared with the text {other.levels[0]!r}; write a number"
            " without quotes"
        )
    factor = to_factor(value)
    if not (is_logical(value) or is_logical(other)):
        return factor
    # TRUE, True and T are one value, however the file and the expression spell it.
    spellings = {0.0: "FALSE", 1.0: "TRUE", None: None}
    levels = tuple(spellings[parse_logical(level)] or level for level in factor.levels)
    return Factor(factor.codes, levels)


def _compare_levels(operator: str, left: Factor, right: Factor) -> Logical:
    """Evaluate == or != on the text of the levels of two factors."""
    indices: dict[str, int] = {}
    operands = [
        factor.map_levels(
            [indices.setdefault(as_text(level), len(indices)) for level in factor.levels], np.nan
        )
        for factor in (left, right)
    ]
    return apply_predicate(_COMPARISONS[operator], *operands)


def _match_elements(value: Value, table: Value) -> Logical:
    """`value %in% table`, which is FALSE where `value` is NA."""
    to_constant(table, "the right side of %in%")
    elements = to_elements(table)
    if not any(map(is_text, (value, *elements))):
        is_match = np.isin(to_numbers(value), [to_numbers(element) for element in elements])
        return Logical(is_match.astype(float))
    is_match = np.array(False)
    for element in elements:
        is_match = is_match | (to_numbers(apply_binary("==", value, element)) == 1)
    return Logical(np.asarray(is_match, dtype=float))


def _build_sequence(start: Array, stop: Array) -> tuple[Value, ...]:
    """R's `start:stop`, for constant operands."""
    if start.ndim or stop.ndim:
        raise ExpressionError("inside a call, : makes a sequence such as 1:3; multiply with *")
    if not abs(stop - start) < MAX_LIST_LENGTH:
        raise ExpressionError(f"a sequence may have at most {MAX_LIST_LENGTH:,} values")
    offsets = np.arange(int(abs(stop - start) + 1e-10) + 1) * np.sign(stop - start)
    return tuple(np.asarray(start + offset) for offset in offsets)
