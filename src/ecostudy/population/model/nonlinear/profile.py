"""The profile of a curve's residual sum of squares over its shape parameter, and its minimum.

At a fixed shape the model is linear, so the other coefficients have a closed form (variable
projection; Golub and Pereyra 1973). With Gaussian noise, the minimum maximises the profile
likelihood. The shape is optimised on the log scale.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ecostudy.population.model.family import Transitions
from ecostudy.population.model.nonlinear.curves import Curve
from ecostudy.typing import Array

_ALIASING_TOLERANCE = 1e-22  # a column is aliased if it retains less of its sum of squares
_RELATIVE_TOLERANCE = 1e-10  # on the predicted decrease in the residual sum
_MAX_ITERATIONS = 50  # enough for bisection alone to shrink the bracket to rounding error


class ProfilePoint(NamedTuple):
    """The least-squares fit of each series at a fixed shape."""

    coefficient: Array  # b
    residual_sum: Array


@dataclass(frozen=True)
class ShapeProfile:
    """The residual sum of squares of each series, as a function of ln shape."""

    curve: Curve
    state: Array  # (series, steps)
    basis: Array  # (series, covariates, steps): the covariates, centred and orthonormal
    response: Array  # (series, steps): growth, residualised on the intercept and the covariates

    @classmethod
    def from_transitions(cls, curve: Curve, data: Transitions) -> Self:
        """Orthonormalise the covariates by Gram–Schmidt, applied twice, and residualise growth.

        The profile of a series with collinear covariates is NaN.
        """
        series_count, step_count = data.growth.shape
        basis = np.empty((data.covariates.shape[1], len(data.covariates), step_count))
        for index, column in enumerate(data.covariates):
            residual = _residualise(_residualise(column, basis[:, :index]), basis[:, :index])
            basis[:, index] = residual / np.sqrt(_sum_squares_or_nan(residual, column))[:, None]
        basis = np.broadcast_to(basis, (series_count, *basis.shape[1:]))
        state = curve.compute_state(data.log_size - data.log_size.max(axis=1, keepdims=True))
        return cls(curve, state, basis, _residualise(data.growth, basis))

    def take(self, rows: Array) -> Self:
        return type(self)(self.curve, self.state[rows], self.basis[rows], self.response[rows])

    def solve(self, log_shape: Array) -> ProfilePoint:
        """Solve for b and the residual sum at `log_shape`, a scalar or a (series,) array."""
        value = self.curve.value(self.state, np.exp(log_shape)[..., None])
        column = _residualise(value, self.basis)
        coefficient = self._solve_coefficient(column, _sum_squares_or_nan(column, value))
        residual = self.response - coefficient[:, None] * column
        return ProfilePoint(coefficient, np.vecdot(residual, residual))

    def evaluate_grid(self, log_shapes: Array) -> Array:
        """Compute the (shapes, series) residual sums at `log_shapes`.

        This is faster than `solve`, but its rounding error is relative to the total sum of squares.
        """
        products, squares = np.empty((2, len(log_shapes), len(self.state)))
        for index, shape in enumerate(np.exp(log_shapes)):
            column = _residualise(self.curve.value(self.state, shape), self.basis)
            np.vecdot(column, self.response, out=products[index])
            np.vecdot(column, column, out=squares[index])
        coefficient = (
            products / squares
            if self.curve.fixed_coefficient is None
            else self.curve.fixed_coefficient
        )
        return np.vecdot(self.response, self.response) - coefficient * (
            2 * products - coefficient * squares
        )

    def find_minimum(self) -> Array:
        """Return each series' best ln shape, after refining every local minimum on a grid."""
        grid = self.curve.build_log_shape_grid(self.curve.grid_size)
        residual_sums = np.pad(self.evaluate_grid(grid), ((1, 1), (0, 0)), constant_values=np.inf)
        rows, points = (
            (residual_sums[1:-1] < residual_sums[:-2]) & (residual_sums[1:-1] <= residual_sums[2:])
        ).T.nonzero()
        left, centre, right = (residual_sums[points + offset, rows] for offset in range(3))
        # Start at the vertex of the parabola through three points, except at an end of the grid.
        shift = np.nan_to_num((left - right) / (left - 2 * centre + right)) / 2
        minimisers, minima = self.take(rows)._minimise_bracketed(
            start=grid[points] + shift * (grid[1] - grid[0]),
            low=grid[np.maximum(points - 1, 0)],
            high=grid[np.minimum(points + 1, len(grid) - 1)],
        )
        minima_by_point = np.full((len(grid), len(self.state)), np.inf)
        log_shapes = np.full(minima_by_point.shape, np.nan)
        minima_by_point[points, rows], log_shapes[points, rows] = minima, minimisers
        return log_shapes[minima_by_point.argmin(axis=0), np.arange(len(self.state))]

    def _minimise_bracketed(self, start: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Minimise within [`low`, `high`] by Newton's method, safeguarded by bisection.

        Returns each series' best evaluated ln shape, and its residual sum.
        """
        best_points, best_values = start.copy(), np.full(len(start), np.inf)
        active, profile, point = np.arange(len(start)), self, start
        for _ in range(_MAX_ITERATIONS):
            value, gradient, curvature = profile._compute_derivatives(point)
            is_better = value < best_values[active]
            best_points[active[is_better]] = point[is_better]
            best_values[active[is_better]] = value[is_better]
            low, high = np.where(gradient < 0, point, low), np.where(gradient > 0, point, high)
            newton_point = point - gradient / curvature
            is_inside = (low < newton_point) & (newton_point < high)
            next_point = np.where(is_inside, newton_point, (low + high) / 2)
            unconverged = np.flatnonzero(
                np.abs(gradient * (next_point - point)) > _RELATIVE_TOLERANCE * value
            )
            if not len(unconverged):
                break
            if len(unconverged) < len(active):
                profile = profile.take(unconverged)
            active = active[unconverged]
            point = next_point[unconverged]
            low = low[unconverged]
            high = high[unconverged]
        return best_points, best_values

    def _compute_derivatives(self, log_shape: Array) -> tuple[Array, Array, Array]:
        """Compute the residual sum, and its first two derivatives with respect to ln shape."""
        value, first, second = self.curve.derivatives(self.state, np.exp(log_shape)[:, None])
        column, first = _residualise(value, self.basis), _residualise(first, self.basis)
        squares = np.vecdot(column, column)
        coefficient = self._solve_coefficient(column, squares)
        residual = self.response - coefficient[:, None] * column
        residual_product = np.vecdot(residual, first)
        curvature = coefficient * (
            coefficient * np.vecdot(first, first) - np.vecdot(residual, second)
        )
        if self.curve.fixed_coefficient is None:  # re-estimating b reduces the curvature
            curvature -= (coefficient * np.vecdot(column, first) - residual_product) ** 2 / squares
        return np.vecdot(residual, residual), -2 * coefficient * residual_product, 2 * curvature

    def _solve_coefficient(self, column: Array, squares: Array) -> Array:
        """Return b for the residualised density `column`, whose sum of squares is `squares`."""
        if self.curve.fixed_coefficient is None:
            return np.vecdot(column, self.response) / squares
        return np.where(np.isnan(squares), np.nan, self.curve.fixed_coefficient)


def _residualise(values: Array, basis: Array) -> Array:
    """Regress (series, steps) `values` on a constant and `basis`, and return the residuals."""
    step_count = values.shape[1]
    residual = values - np.vecdot(values, np.full(step_count, 1 / step_count))[:, None]
    if basis.shape[1]:
        residual -= np.einsum("sc,sct->st", np.vecdot(basis, residual[:, None]), basis)
    return residual


def _sum_squares_or_nan(residual: Array, original: Array) -> Array:
    """Return the sum of squares of `residual`, or NaN if negligible beside that of `original`."""
    squares = np.vecdot(residual, residual)
    return np.where(squares > _ALIASING_TOLERANCE * np.vecdot(original, original), squares, np.nan)
