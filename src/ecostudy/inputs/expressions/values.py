"""The types that an expression can have, and R's coercions between them.

Numbers are float arrays, with NaN for NA: shape (rows,) for a column and () for a constant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ecostudy.inputs.expressions.nodes import ExpressionError
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.typing import Array

type Level = str | float
# A tuple is c(...).
type Value = Array | Logical | Factor | BasisMatrix | Contrast | tuple[Value, ...]

LOGICAL_LEVELS = ("False", "True")
_LOGICAL_SPELLINGS = {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}


@dataclass(frozen=True)
class Logical:
    """R's three-valued logical vector."""

    numbers: Array  # 1 for TRUE, 0 for FALSE and NaN for NA


@dataclass(frozen=True)
class Contrast:
    """A coding of a factor, such as contr.sum, with its arguments."""

    name: str = "treatment"
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Factor:
    """Text or categories. `kind` says which coercions apply.

    "logical" is a column of TRUE and FALSE, and "ordinal" one of ordered integer categories: both
    also have numeric values. "factor" is the result of factor(), whose levels are fixed.
    """

    codes: Array  # index of each row's level, or -1 for NA; shape () for a string literal
    levels: tuple[Level, ...]
    kind: Literal["text", "logical", "ordinal", "factor"] = "text"
    contrast: Contrast = field(default_factory=Contrast)

    def map_levels(self, values: Sequence[object] | Array, missing: object) -> Array:
        """Expand one value per level to one per row."""
        return np.asarray(np.array([*values, missing])[self.codes])

    def drop_unused_levels(self) -> Factor:
        used_codes = np.unique(self.codes[self.codes >= 0])
        return self.recode_levels(tuple(self.levels[code] for code in used_codes))

    def recode_levels(
        self, levels: tuple[Level, ...], cause: str = "a level that the fit has not seen"
    ) -> Factor:
        """Code the same values by `levels`, and reject with `cause` one that is not among them."""
        indices = {as_text(level): index for index, level in enumerate(levels)}
        codes = self.map_levels([indices.get(as_text(level), -1) for level in self.levels], -1)
        if (is_unlisted := (codes < 0) & (self.codes >= 0)).any():
            row_index = int(is_unlisted.argmax())
            level = as_text(self.levels[self.codes.flat[row_index]])
            raise ExpressionError(f"it has the value {level!r}, {cause}", row_index)
        return replace(self, codes=codes, levels=levels)


@dataclass(frozen=True)
class BasisMatrix:
    """Several numeric columns, such as those of poly()."""

    matrix: Array  # (rows, columns)
    labels: tuple[str, ...]
    spans_intercept: bool = False  # whether the columns sum to 1


@dataclass(frozen=True)
class FunctionContext:
    """The first argument of every built-in function, before its R arguments."""

    state: dict[str, Any]  # of this call: empty on the first evaluation, and kept for later ones
    origin: np.datetime64 | None  # dates are represented as days since `origin`


def convert_column(column: Array | pd.Categorical | pd.Series) -> Value:
    """Convert numbers, booleans or categories. Categories that spell TRUE and FALSE are logical."""
    if column.dtype.kind in "iufb":
        numbers = np.asarray(column, dtype=float)
        return Logical(numbers) if column.dtype.kind == "b" else numbers
    categorical = pd.Categorical(column)
    codes, categories = categorical.codes, categorical.categories
    if categorical.ordered and categories.dtype.kind == "i":
        return Factor(codes, tuple(categories.tolist()), "ordinal")
    levels = tuple(map(as_text, categories))
    is_logical = all(parse_logical(level) is not None for level in levels)
    return Factor(codes, levels, "logical" if is_logical else "text")


def parse_logical(level: Level) -> float | None:
    """Return 1.0 for TRUE or T and 0.0 for FALSE or F, in any letter case, and otherwise None."""
    return _LOGICAL_SPELLINGS.get(as_text(level).casefold())


def is_logical(value: Value) -> bool:
    return isinstance(value, Logical) or (isinstance(value, Factor) and value.kind == "logical")


def is_text(value: Value) -> bool:
    """Whether `value` has levels but no numeric values."""
    return isinstance(value, Factor) and value.kind in ("text", "factor")


def to_numbers(value: Value) -> Array:
    """Coerce to floats, as R's arithmetic does: TRUE is 1 and FALSE is 0."""
    match value:
        case np.ndarray():
            return value
        case Logical():
            return value.numbers
        case Factor(kind="logical"):
            return value.map_levels([parse_logical(level) for level in value.levels], np.nan)
        case Factor(kind="ordinal"):
            return value.map_levels(value.levels, np.nan)
        case Factor():
            levels = ", ".join(repr(as_text(level)) for level in value.levels[:3])
            raise ExpressionError(
                f"text or a factor ({levels}) is used as a number or a condition; compare it with"
                " a level, as in habitat == 'forest'"
            )
        case BasisMatrix(labels=[_]):
            return value.matrix[:, 0]
        case BasisMatrix():
            raise ExpressionError("a basis such as poly() has several columns, but one is needed")
        case Contrast():
            raise ExpressionError("a contrast belongs in C(), as in C(habitat, contr.sum)")
    raise ExpressionError("a list of values is used as a column; to match it, write x %in% c(...)")


def to_logical(value: Value) -> Logical:
    """Coerce as R's conditions do: a number is TRUE unless it is 0."""
    return Logical(np.asarray(np.abs(np.sign(to_numbers(value)))))


def to_factor(value: Value) -> Factor:
    """Give each distinct value a level. As in R, numbers that agree to 15 digits share one."""
    if isinstance(value, Factor):
        return value
    numbers = to_numbers(value)
    if isinstance(value, Logical):
        return Factor(np.asarray(np.nan_to_num(numbers, nan=-1), np.intp), LOGICAL_LEVELS)
    unique_numbers, codes = np.unique(numbers, return_inverse=True)
    rounded = [float(f"{number:.15g}") + 0.0 for number in unique_numbers]  # + 0.0 turns -0 into 0
    levels, level_codes = np.unique(rounded, return_inverse=True)
    codes = np.where(np.isnan(numbers), -1, level_codes[codes].reshape(numbers.shape))
    return Factor(codes, tuple(levels[~np.isnan(levels)].tolist()))


def to_elements(value: Value) -> tuple[Value, ...]:
    """Return the elements of a c(...) list, or a 1-tuple of any other value."""
    return value if isinstance(value, tuple) else (value,)


def to_constant(value: Value, parameter: str) -> Any:
    """Convert an argument that must not vary by row to a Python bool, number, string or list."""
    if isinstance(value, tuple):
        return [to_constant(element, parameter) for element in value]
    if isinstance(value, Factor) and value.codes.ndim == 0 and value.codes >= 0:
        return value.levels[int(value.codes)]
    numbers = to_numbers(value)
    if numbers.ndim or np.isnan(numbers):
        raise ExpressionError(f"{parameter} must be a constant, not a column or NA")
    number = float(numbers)
    if isinstance(value, Logical):
        return bool(number)
    return int(number) if number.is_integer() else number


def to_integer(value: Value, parameter: str, minimum: int, maximum: int) -> int:
    """Convert the argument `parameter` to an int from `minimum` to `maximum` inclusive."""
    constant = to_constant(value, parameter)
    if type(constant) is not int or not minimum <= constant <= maximum:
        raise ExpressionError(
            f"{parameter} must be an integer from {minimum} to {maximum}, not {constant!r}"
        )
    return constant


def to_boolean(value: Value, parameter: str) -> bool:
    """Convert the argument `parameter` to a bool. It must be TRUE, FALSE, 1 or 0."""
    constant = to_constant(value, parameter)
    if constant not in (0, 1):
        raise ExpressionError(f"{parameter} must be TRUE or FALSE, not {constant!r}")
    return bool(constant)


TRUE, FALSE = Logical(np.array(1.0)), Logical(np.array(0.0))
