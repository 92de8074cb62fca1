"""Stateful transforms, fitted on the first evaluation: scaling, polynomials and splines."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from formulaic import transforms

from ecostudy.inputs.expressions.nodes import ExpressionError
from ecostudy.inputs.expressions.values import (
    FALSE,
    TRUE,
    BasisMatrix,
    FunctionContext,
    Logical,
    Value,
    to_boolean,
    to_constant,
    to_elements,
    to_integer,
    to_numbers,
)
from ecostudy.typing import Array

MAX_COLUMNS = 200
MAX_DEGREE = 25


def _to_column(value: Value) -> Array:
    """Convert to floats of shape (rows,), rejecting a constant or an infinite value.

    One infinite value would invalidate the transform of every row, so its row is reported here.
    """
    numbers = to_numbers(value)
    if not numbers.ndim:
        raise ExpressionError("its first argument must be a column, not a constant")
    if (is_infinite := np.isinf(numbers)).any():
        raise ExpressionError("its argument is not a finite number", int(is_infinite.argmax()))
    return numbers


def scale_column(
    context: FunctionContext,
    /,
    x: Value,
    center: Value = TRUE,
    scale: Value = TRUE,
    *,
    ddof: Value | None = None,
) -> Array:
    """R's scale(), which ignores NA. `center` and `scale` are each a boolean or a number."""
    numbers, state = _to_column(x), context.state
    if not state:
        observed = numbers[~np.isnan(numbers)]
        df = len(observed) - (1 if ddof is None else to_integer(ddof, "ddof", 0, 1))
        mean = observed.sum() / len(observed)
        location = _choose_statistic(center, "center", mean, 0.0)
        deviation = np.sqrt(np.square(observed - location).sum() / df)
        state.update(center=location, scale=_choose_statistic(scale, "scale", deviation, 1.0))
    return (numbers - state["center"]) / state["scale"]


def _choose_statistic(option: Value, parameter: str, if_true: float, if_false: float) -> float:
    """Resolve scale()'s `center` or `scale` argument, which is a boolean or a number."""
    if isinstance(option, Logical):
        return if_true if to_boolean(option, parameter) else if_false
    return float(to_constant(to_numbers(option), parameter))


def center_column(context: FunctionContext, /, x: Value) -> Array:
    return scale_column(context, x, scale=FALSE)


def build_polynomial(
    context: FunctionContext, /, x: Value, degree: Value | None = None, *, raw: Value = FALSE
) -> BasisMatrix:
    """R's poly(): `degree` orthogonal polynomial columns, or the powers of `x` if `raw`."""
    numbers = _to_column(x)
    column_count = 1 if degree is None else to_integer(degree, "degree", 1, MAX_DEGREE)
    if to_boolean(raw, "raw"):
        return BasisMatrix(
            numbers[:, None] ** np.arange(1, column_count + 1), tuple(map(str, range(column_count)))
        )
    if not context.state and column_count >= (
        unique_count := len(np.unique(numbers[~np.isnan(numbers)]))
    ):
        raise ExpressionError(
            f"degree must be less than the number of distinct values, {unique_count}"
        )
    matrix = np.asarray(transforms.poly(numbers, column_count, _state=context.state))
    return BasisMatrix(matrix, tuple(map(str, range(1, column_count + 1))))


def build_b_spline(
    context: FunctionContext,
    /,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value = FALSE,
    Boundary_knots: Value | None = None,
    *,
    include_intercept: Value = FALSE,
    lower_bound: Value | None = None,
    upper_bound: Value | None = None,
    extrapolation: Value | None = None,
) -> BasisMatrix:
    """R's bs(). The keyword-only parameters are formulaic's."""
    if Boundary_knots is not None:
        if len(bounds := to_elements(Boundary_knots)) != 2:
            raise ExpressionError("Boundary.knots must be two numbers")
        lower_bound, upper_bound = bounds
    options = _convert_spline_options(
        df, knots, lower_bound=lower_bound, upper_bound=upper_bound, extrapolation=extrapolation
    )
    has_intercept = to_boolean(intercept, "intercept") or to_boolean(include_intercept, "intercept")
    options["include_intercept"] = has_intercept
    options["degree"] = 3 if degree is None else to_integer(degree, "degree", 0, MAX_DEGREE)
    return _evaluate_spline(transforms.basis_spline, context, x, options, has_intercept)


def define_cubic_spline(is_cyclic: bool) -> Callable[..., BasisMatrix]:
    """Define cc(), the cyclic cubic spline, if `is_cyclic`, or else cr(), the natural one."""

    def build_cubic_spline(
        context: FunctionContext,
        /,
        x: Value,
        df: Value | None = None,
        knots: Value | None = None,
        lower_bound: Value | None = None,
        upper_bound: Value | None = None,
        constraints: Value | None = None,
        *,
        extrapolation: Value | None = None,
    ) -> BasisMatrix:
        bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
        options = _convert_spline_options(
            df, knots, **bounds, constraints=constraints, extrapolation=extrapolation
        )
        spline = transforms.cyclic_cubic_spline if is_cyclic else transforms.natural_cubic_spline
        return _evaluate_spline(spline, context, x, options, spans_intercept=False)

    return build_cubic_spline


def _convert_spline_options(
    df: Value | None, knots: Value | None, **other_options: Value | None
) -> dict[str, Any]:
    """Convert the spline arguments that are not None to formulaic's keyword arguments."""
    options = {
        key: to_constant(value, key) for key, value in other_options.items() if value is not None
    }
    if df is not None:
        options["df"] = to_integer(df, "df", 1, MAX_COLUMNS)
    if knots is not None:
        numbers = tuple(map(to_numbers, to_elements(knots)))
        if len(numbers) > MAX_COLUMNS:
            raise ExpressionError(f"it has {len(numbers):,} knots; the limit is {MAX_COLUMNS}")
        options["knots"] = sorted(to_constant(numbers, "knots"))
    return options


def _evaluate_spline(
    spline: Callable[..., Any],
    context: FunctionContext,
    x: Value,
    options: dict[str, Any],
    spans_intercept: bool,
) -> BasisMatrix:
    """Call formulaic's `spline`, and convert its errors to `ExpressionError`. NA rows stay NA."""
    numbers = _to_column(x)
    try:
        columns = spline(numbers, **options, _state=context.state)
    except (TypeError, ValueError) as error:
        lower, upper = (context.state.get(key, np.nan) for key in ("lower_bound", "upper_bound"))
        is_outside = (numbers < lower) | (numbers > upper)
        if is_outside.any() and "extrapolation" not in options:
            raise ExpressionError(
                f"its argument lies outside the spline's range, {lower:g} to {upper:g}; add"
                " extrapolation='extend' to continue the curve, as R does",
                int(is_outside.argmax()),
            ) from None
        raise ExpressionError(f"its arguments do not define a spline: {error}") from None
    if not columns:
        raise ExpressionError("its arguments give a spline with no columns")
    matrix = np.column_stack(list(columns.values()))
    matrix[np.isnan(numbers)] = np.nan
    return BasisMatrix(matrix, tuple(map(str, columns)), spans_intercept)
