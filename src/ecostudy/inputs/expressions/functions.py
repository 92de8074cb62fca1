"""The table of functions that an expression may call.

Each takes a `FunctionContext` and then its R arguments, with `_` for the `.` in a parameter's name.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from ecostudy.inputs.expressions import bases, factors
from ecostudy.inputs.expressions.nodes import ExpressionError
from ecostudy.inputs.expressions.operators import MAX_LIST_LENGTH, apply_predicate
from ecostudy.inputs.expressions.values import (
    FALSE,
    Factor,
    FunctionContext,
    Logical,
    Value,
    is_logical,
    is_text,
    to_boolean,
    to_constant,
    to_elements,
    to_factor,
    to_integer,
    to_logical,
    to_numbers,
)
from ecostudy.inputs.parsing.cells import as_text, sort_levels
from ecostudy.inputs.parsing.dates import compute_day_of_year
from ecostudy.typing import Array

type Function = Callable[..., Value]


def _define_elementwise(function: Callable[[Array], Array]) -> Function:
    return lambda context, /, x: np.asarray(function(to_numbers(x)))


def _define_ufunc(ufunc: np.ufunc) -> Function:
    """Accept exactly the inputs of `ufunc`: NumPy would write its result into a further one."""

    def apply_ufunc(context: FunctionContext, /, *arguments: Value) -> Value:
        if len(arguments) != ufunc.nin:
            raise ExpressionError(f"it takes {ufunc.nin} argument(s), not {len(arguments)}")
        operands = [to_numbers(argument) for argument in arguments]
        try:
            result = np.asarray(ufunc(*operands))
        except TypeError:
            raise ExpressionError("it is not defined for real numbers") from None
        return apply_predicate(ufunc, *operands) if result.dtype == bool else result.astype(float)

    return apply_ufunc


def _compute_log(context: FunctionContext, /, x: Value, base: Value | None = None) -> Array:
    """R's log(), which is the natural logarithm unless `base` is given."""
    numbers = to_numbers(x)
    if base is None:
        return np.asarray(np.log(numbers))
    # As in R, these two bases are exact at their powers, so that floor(log(1000, 10)) is 3.
    bases = to_numbers(base)
    exact = [np.log10(numbers), np.log2(numbers)]
    return np.select([bases == 10, bases == 2], exact, np.log(numbers) / np.log(bases))


def _round_numbers(context: FunctionContext, /, x: Value, digits: Value | None = None) -> Array:
    """R 4's rule: the nearer of the two candidates as doubles, and the even one in a tie."""
    numbers = to_numbers(x)
    power = 10.0 ** (0 if digits is None else to_integer(digits, "digits", -15, 15))
    magnitude = np.abs(numbers)
    floor = np.floor(magnitude * power)
    lower, upper = floor / power, np.ceil(magnitude * power) / power
    is_lower = (magnitude - lower < upper - magnitude) | (
        (magnitude - lower == upper - magnitude) & (floor % 2 == 0)
    )
    return np.asarray(np.sign(numbers) * np.where(is_lower, lower, upper))


def _define_parallel_extreme(nan_propagating: np.ufunc, nan_ignoring: np.ufunc) -> Function:
    """Define pmin() or pmax() from the ufuncs for na.rm = FALSE and na.rm = TRUE."""

    def compute_extreme(
        context: FunctionContext, x: Value, /, *others: Value, na_rm: Value = FALSE
    ) -> Array:
        ufunc = nan_ignoring if to_boolean(na_rm, "na.rm") else nan_propagating
        return np.asarray(reduce(ufunc, map(to_numbers, (x, *others))))

    return compute_extreme


def _choose_values(context: FunctionContext, /, test: Value, yes: Value, no: Value) -> Value:
    """R's ifelse(), which is NA where `test` is."""
    condition = to_logical(test).numbers
    if not condition.ndim:
        raise ExpressionError("its condition must vary by row, since R would return one value")

    def select_rows(if_true: Array, if_false: Array, missing: float) -> Array:
        return np.select([condition == 1, condition == 0], [if_true, if_false], missing)

    if not (is_text(yes) or is_text(no)):
        numbers = select_rows(to_numbers(yes), to_numbers(no), np.nan)
        return Logical(numbers) if is_logical(yes) and is_logical(no) else numbers
    branches = [to_factor(yes), to_factor(no)]
    if any(branch.kind == "factor" for branch in branches):
        raise ExpressionError("R would return a factor's codes; apply factor() outside ifelse()")
    levels = tuple(sort_levels({as_text(level) for branch in branches for level in branch.levels}))
    if_true, if_false = (branch.recode_levels(levels).codes for branch in branches)
    return Factor(select_rows(if_true, if_false, -1), levels)


def _combine_values(context: FunctionContext, /, *values: Value) -> tuple[Value, ...]:
    """R's c(), restricted to constants."""
    elements = tuple(element for value in values for element in to_elements(value))
    if not 1 <= len(elements) <= MAX_LIST_LENGTH:
        raise ExpressionError(f"a list must have from 1 to {MAX_LIST_LENGTH:,} values")
    to_constant(elements, "each value")
    return elements


def _compute_day_of_year(context: FunctionContext, /, x: Value) -> Array:
    """doy(): convert `x`, in days since `context.origin`, to the day of the year."""
    if context.origin is None:
        raise ExpressionError("it takes a column of dates")
    days = to_numbers(x)
    is_finite = np.isfinite(days)
    return np.where(
        is_finite, compute_day_of_year(context.origin, np.where(is_finite, days, 0)), np.nan
    )


def _compute_summary(
    context: FunctionContext, statistic: Callable[[Array], Array], numbers: Array, na_rm: Value
) -> Value:
    """Compute `statistic` on the first evaluation, and return the same value on later ones."""
    if "value" not in context.state:
        if to_boolean(na_rm, "na.rm"):
            numbers = numbers[~np.isnan(numbers)]
        result = np.asarray(statistic(numbers) if numbers.size else np.nan, dtype=float)
        context.state["value"] = tuple(map(np.asarray, result)) if result.ndim else result
    return context.state["value"]


def _define_summary(statistic: Callable[[Array], Array]) -> Function:
    return lambda context, /, x, *, na_rm=FALSE: _compute_summary(
        context, statistic, to_numbers(x), na_rm
    )


def _define_pooled_summary(statistic: Callable[[Array], Array]) -> Function:
    """R's min(), max() and sum() pool all the values of all their arguments."""

    def compute_pooled(
        context: FunctionContext, x: Value, /, *others: Value, na_rm: Value = FALSE
    ) -> Value:
        numbers = np.hstack([to_numbers(value) for value in (x, *others)])
        return _compute_summary(context, statistic, numbers, na_rm)

    return compute_pooled


def _compute_quantile(
    context: FunctionContext, /, x: Value, probs: Value, *, na_rm: Value = FALSE
) -> Value:
    """R's quantile() with its default method, linear interpolation (type 7)."""
    probabilities = [to_constant(to_numbers(value), "probs") for value in to_elements(probs)]
    if not all(0 <= probability <= 1 for probability in probabilities):
        raise ExpressionError("probs must be from 0 to 1")
    statistic = partial(np.quantile, q=np.squeeze(probabilities))
    return _compute_summary(context, statistic, to_numbers(x), na_rm)


def _define_numpy_summary(name: str) -> Function:
    """Wrap the NumPy reduction `name`. Its arguments after the first must be constants."""

    def compute_numpy_summary(
        context: FunctionContext, x: Value, /, *arguments: Value, **keywords: Value
    ) -> Value:
        constants = to_constant(arguments, "each argument after the first")
        options = {key: to_constant(value, key) for key, value in keywords.items()}
        numbers = to_numbers(x)
        try:
            return _compute_summary(
                context, lambda data: getattr(np, name)(data, *constants, **options), numbers, FALSE
            )
        except TypeError, ValueError, OverflowError:
            raise ExpressionError("its arguments after the first are not valid") from None

    return compute_numpy_summary


def _clip_numbers(context: FunctionContext, /, a: Value, a_min: Value, a_max: Value) -> Array:
    return np.asarray(np.clip(to_numbers(a), to_numbers(a_min), to_numbers(a_max)))


_ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("abs", "sign", "sqrt", "floor", "trunc", "exp", "expm1", "exp2", "log10", "log2"),
            *("log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
        )
    },
    "ceiling": np.ceil,
    "exp10": lambda x: 10.0**x,
    "plogis": lambda x: 1 / (1 + np.exp(-x)),
    "qlogis": lambda x: np.log(x / (1 - x)),
    "as.numeric": np.positive,
    "as.integer": lambda x: np.where(np.abs(x) < 2**31, np.trunc(x), np.nan),
}
_SUMMARIES: dict[str, Callable[[Array], Array]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
}
_POOLED_SUMMARIES: dict[str, Callable[[Array], Array]] = {
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
}
_NUMPY_SUMMARIES = (
    *("mean", "average", "median", "quantile", "percentile"),
    *("std", "var", "min", "max", "amin", "amax", "ptp", "sum"),
)
# pandas methods, such as x.mean(). Unlike mean(x), they are recomputed from the rows given.
METHODS = {
    f".{'std' if name == 'sd' else name}": _define_elementwise(statistic)
    for name, statistic in (_SUMMARIES | _POOLED_SUMMARIES).items()
}
FACTOR_FUNCTIONS: dict[str, Function] = {
    "C": factors.build_coded_factor,
    "factor": factors.build_factor,
    "as.factor": lambda context, /, x: factors.build_factor(context, x),
    "relevel": factors.relevel_factor,
}
FUNCTIONS: dict[str, Function] = {
    "I": lambda context, /, x: x,
    "c": _combine_values,
    "ifelse": _choose_values,
    "log": _compute_log,
    "round": _round_numbers,
    "pmin": _define_parallel_extreme(np.minimum, np.fmin),
    "pmax": _define_parallel_extreme(np.maximum, np.fmax),
    "as.logical": lambda context, /, x: to_logical(x),
    "doy": _compute_day_of_year,
    "quantile": _compute_quantile,
    "scale": bases.scale_column,
    "center": bases.center_column,
    "poly": bases.build_polynomial,
    "bs": bases.build_b_spline,
    **dict.fromkeys(("cr", "cs"), bases.define_cubic_spline(is_cyclic=False)),
    "cc": bases.define_cubic_spline(is_cyclic=True),
    **FACTOR_FUNCTIONS,
    "contr.treatment": factors.build_treatment_contrast,
    **{
        f"contr.{name}": factors.define_contrast(name)
        for name in ("sum", "helmert", "poly", "SAS", "diff")
    },
    **{name: _define_elementwise(function) for name, function in _ELEMENTWISE.items()},
    **{name: _define_summary(statistic) for name, statistic in _SUMMARIES.items()},
    **{name: _define_pooled_summary(statistic) for name, statistic in _POOLED_SUMMARIES.items()},
    **METHODS,
    **{
        f"np.{name}": _define_ufunc(ufunc)
        for name, ufunc in vars(np).items()
        if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None
    },
    **{
        f"np.{name}": _define_numpy_summary(name)
        for name in vars(np)
        if name.removeprefix("nan") in _NUMPY_SUMMARIES
    },
    "np.where": _choose_values,
    "np.clip": _clip_numbers,
    "np.round": lambda context, /, a, decimals=None: np.asarray(
        np.round(
            to_numbers(a), 0 if decimals is None else to_integer(decimals, "decimals", -15, 15)
        )
    ),
}
