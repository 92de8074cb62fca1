"""Batched least squares for nested models: every prefix of the columns of each regression."""

from dataclasses import dataclass

import numpy as np

from ecostudy.typing import Array

_MAX_VARIANCE_INFLATION = 1e5  # above this, the Gram matrix has lost too much precision
_ALIASING_TOLERANCE = 1e-11  # relative distance from the span of the preceding columns


@dataclass(frozen=True)
class NestedFits:
    """Least-squares fits in which model k uses columns 0 to k. The last axis is the regression.

    A model with an aliased or non-finite column has NaN results, as do all larger models.
    """

    inverse_factor: Array  # (columns, columns, regressions): R⁻¹ of the QR decomposition
    effects: Array  # (columns, regressions): Qᵀy
    residual_sum: Array  # (models, regressions)

    def compute_coefficient(self, column: int) -> Array:
        """Compute the (models, regressions) coefficients of `column`; 0 in models without it."""
        values = np.zeros_like(self.effects)
        values[column:] = _accumulate_in_place(
            self.inverse_factor[column, column:] * self.effects[column:]
        )
        return values

    def compute_coefficients(self) -> Array:
        """Compute all coefficients, with shape (columns, models, regressions)."""
        return np.stack([self.compute_coefficient(column) for column in range(len(self.effects))])

    def compute_loo_residuals(self, table: Array, first_model: int = 0) -> Array:
        """Compute the leave-one-out (PRESS) residuals e / (1 − h), where h is the leverage.

        `table` is the input of `fit_nested`. Returns (models, regressions, rows) for the models
        from `first_model` on, with infinity where a row's leverage is 1.
        """
        with np.errstate(all="ignore"):
            inverse = np.ascontiguousarray(self.inverse_factor.transpose(2, 1, 0))
            column_count = len(self.effects)
            column_mask = np.tri(column_count)[first_model:]  # model × column
            effects = self.effects.T[:, None]
            if np.isnan(self.residual_sum).any():  # otherwise 0 × NaN propagates to smaller models
                inverse, effects, table = (
                    np.where(np.isfinite(array), array, 0.0) for array in (inverse, effects, table)
                )
            basis = inverse @ table[:, :-1]
            residual = table[:, -1:] - (column_mask * effects) @ basis
            one_minus_leverage = 1.0 - column_mask @ np.square(basis, out=basis)
            residual = np.where(
                one_minus_leverage < 1e-9, np.inf, residual / one_minus_leverage
            ).transpose(1, 0, 2)
        residual[np.isnan(self.residual_sum[-len(column_mask) :])] = np.nan
        return residual


def fit_nested(table: Array) -> NestedFits:
    """Minimise ‖y − Xβ‖² for every prefix X of the columns of each regression.

    `table` is (regressions, columns + 1, rows), with the response y last. One Cholesky factor of
    the Gram matrix of [X y] solves all the nested models. Forming that matrix squares the condition
    number, so nearly collinear and nearly exact fits use a QR decomposition instead (Golub and Van
    Loan, Matrix Computations, section 5.3).
    """
    with np.errstate(all="ignore"):
        gram = np.ascontiguousarray((table @ table.mT).transpose(1, 2, 0))
        squared_norms = np.einsum("iib->ib", gram).copy()
        factor = _factorise_cholesky(gram)
        inverse = _invert_upper_triangular(factor)
        inflation = np.einsum("ijb,ijb->ib", inverse, inverse) * squared_norms
        is_ill_conditioned = ~(
            (inflation < _MAX_VARIANCE_INFLATION) & (squared_norms > 1e-250)
        ).all(axis=0)
        if is_ill_conditioned.any():
            factor[..., is_ill_conditioned] = _factorise_qr(table[is_ill_conditioned])
            inverse[..., is_ill_conditioned] = _invert_upper_triangular(
                factor[..., is_ill_conditioned]
            )
        response = factor[:, -1]
        residual_sum = _accumulate_in_place(response[:0:-1] ** 2)[::-1]
        residual_sum[np.isnan(inverse[0, :-1] * response[:-1])] = np.nan
    return NestedFits(inverse[:-1, :-1], response[:-1], residual_sum)


def _accumulate_in_place(values: Array) -> Array:
    """Compute the cumulative sum over a short axis 0 in place, several times faster than NumPy."""
    for index in range(1, len(values)):
        values[index] += values[index - 1]
    return values


def _factorise_cholesky(gram: Array) -> Array:
    """Overwrite (n, n, regressions) `gram` with its upper Cholesky factors.

    Unlike `np.linalg.cholesky`, a singular matrix gives non-finite values in its own factor only.
    """
    for row in range(len(gram)):
        if row:
            gram[row, row:] -= np.einsum("kb,kjb->jb", gram[:row, row], gram[:row, row:])
            gram[row, :row] = 0.0
        gram[row, row:] /= np.sqrt(gram[row, row])
    return gram


def _invert_upper_triangular(factor: Array) -> Array:
    """Invert (n, n, regressions) upper triangular matrices, one column at a time."""
    inverse = np.zeros_like(factor)
    for column in range(len(factor)):
        inverse[column, column] = 1.0 / factor[column, column]
        above = np.einsum("ikb,kb->ib", inverse[:column, :column], factor[:column, column])
        np.multiply(above, -inverse[column, column], out=inverse[:column, column])
    return inverse


def _factorise_qr(table: Array) -> Array:
    """Compute the (n, n, regressions) R factors of `table` by QR with scaled columns.

    The pivot of an aliased column is NaN.
    """
    regression_count, column_count, row_count = table.shape
    scale = np.abs(table).max(axis=2, keepdims=True)
    is_finite = np.isfinite(scale)
    scaled = np.where(is_finite & (scale > 0), table / scale, 0.0)
    factor = np.zeros((regression_count, column_count, column_count))
    factor[:, :row_count] = np.linalg.qr(scaled.mT, mode="r")
    pivots = np.einsum("bii->bi", factor)[:, :-1]
    pivots[np.abs(pivots) <= _ALIASING_TOLERANCE * np.linalg.norm(scaled[:, :-1], axis=2)] = np.nan
    return (factor * np.where(is_finite, scale, np.nan).mT).transpose(1, 2, 0)
