"""Constant and linear least-squares fits to the first k points, for all k, by cumulative sums.

Arrays have shape (points, queries). Points are sorted by distance, and row k − 1 describes the fit
to the nearest k.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ecostudy.typing import Array

_ALIASING_TOLERANCE = 1e-9  # an input is aliased if it retains less of its sum of squares


@dataclass(frozen=True)
class CumulativeFits:
    """The fits for every k. `variables` holds the inputs, then the response."""

    variables: Sequence[Array]
    means: Sequence[Array]
    # From Gaussian elimination of the centred cross products: each input's residual sum of squares,
    # and the slopes of the later variables on it. NaN where the fit is not identified.
    pivots: Sequence[Array]
    slopes: Sequence[Sequence[Array]]
    constant_rss: Array  # residual sums of squares
    linear_rss: Array

    @classmethod
    def from_variables(cls, variables: Sequence[Array]) -> Self:
        """Fit all prefixes. Subtract the first point from `variables`, to avoid cancellation."""
        variable_count, counts = len(variables), np.arange(1.0, len(variables[0]) + 1)[:, None]
        sums = [variable.cumsum(axis=0) for variable in variables]
        means = [total * (1 / counts) for total in sums]
        pairs = [
            (row, column) for row in range(variable_count) for column in range(row, variable_count)
        ]
        raw_products = {(i, j): (variables[i] * variables[j]).cumsum(axis=0) for i, j in pairs}
        centred = {(i, j): raw_products[i, j] - sums[i] * means[j] for i, j in pairs}
        constant_rss, pivots, slopes = centred[pairs[-1]], [], []
        for i in range(variable_count - 1):
            pivots.append(
                np.where(
                    centred[i, i] > _ALIASING_TOLERANCE * raw_products[i, i], centred[i, i], np.nan
                )
            )
            slopes.append([centred[i, j] / pivots[i] for j in range(i + 1, variable_count)])
            for j, slope in enumerate(slopes[i], start=i + 1):
                for k in range(j, variable_count):
                    centred[j, k] = centred[j, k] - slope * centred[i, k]
        return cls(variables, means, pivots, slopes, constant_rss, np.abs(centred[pairs[-1]]))

    def predict_linear(self, inputs: Sequence[Array], rows: Array) -> Array:
        """Evaluate at `inputs` the linear fit that `rows` selects for each query; (queries,)."""
        return -self._compute_residuals([*inputs, np.zeros(())], (rows, np.arange(len(rows))))[-1]

    def compute_linear_loo_risk(self, min_points: int) -> Array:
        """Compute each linear fit's leave-one-out mean squared error; inf below `min_points`."""
        risk = np.full(self.linear_rss.shape, np.inf)
        for row in range(min_points - 1, len(risk)):
            *inputs, residual = self._compute_residuals(
                [variable[: row + 1] for variable in self.variables], row
            )
            one_minus_leverage: Array = np.array(row / (row + 1))
            for input_residual, pivot in zip(inputs, self.pivots, strict=True):
                input_residual *= input_residual
                input_residual *= -1 / pivot[row]
                one_minus_leverage = np.add(input_residual, one_minus_leverage, out=input_residual)
            residual /= one_minus_leverage
            total = np.einsum("pq,pq->q", residual, residual)
            risk[row] = np.where(
                one_minus_leverage.min(axis=0) > _ALIASING_TOLERANCE, total / (row + 1), np.inf
            )
        return risk

    def _compute_residuals(
        self, values: Sequence[Array], fit_index: int | tuple[Array, Array]
    ) -> list[Array]:
        """Residualise each of `values` on the preceding variables, using the fit at `fit_index`."""
        residuals = [
            value - mean[fit_index] for value, mean in zip(values, self.means, strict=True)
        ]
        for i, slopes in enumerate(self.slopes):
            for j, slope in enumerate(slopes, start=i + 1):
                residuals[j] -= slope[fit_index] * residuals[i]
        return residuals
