"""Standardised columns and cubic P-splines (Eilers and Marx 1996), learned from training rows.

A P-spline penalises the second differences of its B-spline coefficients. Here the basis is
reparameterised so that each second difference is the coefficient of one hinge function, smoothed
over two knot intervals. The P-spline penalty is then a ridge penalty.
"""

from dataclasses import dataclass

import numpy as np

from ecostudy.typing import Array

INTERVAL_COUNT = 6
KNOT_COUNT = INTERVAL_COUNT + 1
_TAIL_PROPORTION = 0.025  # of the rows beyond each end knot, so that outliers do not move the knots


@dataclass(frozen=True)
class SplineBasis:
    """The standardisation and knots of one submodel, for each fit of a batch."""

    mean: Array  # (fits, covariates, 1)
    scale: Array
    spline_mask: Array  # (covariates,): which have a spline
    first_knot: Array  # (fits, splines, 1), in standardised units
    knot_spacing: Array
    linear_component: Array  # (fits, splines, knots, 2): each hinge's intercept and slope

    @classmethod
    def from_covariates(cls, values: Array, spline_mask: Array) -> SplineBasis:
        """Learn the basis from (fits, covariates, rows) `values`, ignoring NaN."""
        is_valid = ~np.isnan(values)
        row_count = np.maximum(is_valid.sum(axis=2, keepdims=True), 1)
        mean = np.sum(values, axis=2, keepdims=True, where=is_valid) / row_count
        centred = np.where(is_valid, values - mean, 0.0)
        scale = np.sqrt((centred**2).sum(axis=2, keepdims=True) / row_count)
        # A covariate that is constant in the training rows is mapped to zero in all rows.
        scale[scale <= 1e-9 * np.abs(mean)] = np.inf

        standardised, is_valid = (centred / scale)[:, spline_mask], is_valid[:, spline_mask]
        ordered = np.sort(np.where(is_valid, standardised, np.inf), axis=2)
        last_index = row_count[:, spline_mask] - 1
        tail_count = (_TAIL_PROPORTION * last_index).astype(int)
        first_knot, last_knot = (
            np.nan_to_num(np.take_along_axis(ordered, index, axis=2), posinf=0.0)
            for index in (tail_count, last_index - tail_count)
        )
        knot_spacing = np.where(
            last_knot > first_knot, (last_knot - first_knot) / INTERVAL_COUNT, 1.0
        )
        linear_basis = (
            np.stack([is_valid, standardised], axis=3) / row_count[:, spline_mask, :, None]
        )
        linear_component = (
            _compute_hinges((standardised - first_knot) / knot_spacing) @ linear_basis
        )
        return cls(mean, scale, spline_mask, first_knot, knot_spacing, linear_component)

    def take(self, fit: int) -> SplineBasis:
        """Select one fit's basis, keeping a leading axis of length 1."""
        fit_slice = slice(fit, fit + 1)
        knots = (
            self.first_knot[fit_slice],
            self.knot_spacing[fit_slice],
            self.linear_component[fit_slice],
        )
        return SplineBasis(self.mean[fit_slice], self.scale[fit_slice], self.spline_mask, *knots)

    def transform(self, design: Array) -> Array:
        """Expand a (fits, ..., 1 + covariates) design to ones, standardised covariates and hinges.

        The hinges are orthogonal to the intercept and to their covariate over the training rows, so
        the slopes remain the linear effects.
        """
        covariates = design.reshape(len(design), -1, design.shape[-1]).mT[:, 1:]
        standardised = (covariates - self.mean) / self.scale
        spline_covariates = standardised[:, self.spline_mask]
        hinges = _compute_hinges((spline_covariates - self.first_knot) / self.knot_spacing)
        hinges -= self.linear_component @ np.stack(
            [np.ones_like(spline_covariates), spline_covariates], axis=2
        )
        fit_count, _, row_count = standardised.shape
        blocks = [
            np.ones((fit_count, 1, row_count)),
            standardised,
            hinges.reshape(fit_count, -1, row_count),
        ]
        return np.concatenate(blocks, axis=1).mT.reshape(fit_count, *design.shape[1:-1], -1)


def _compute_hinges(position: Array) -> Array:
    """Evaluate the smoothed hinges at (..., rows) positions, in units of the knot spacing.

    Returns (..., knots, rows). Each hinge is linear beyond one interval from its knot.
    """
    hinges = np.empty((*position.shape[:-1], KNOT_COUNT, position.shape[-1]))
    for knot in range(KNOT_COUNT):  # one knot at a time, to fit in the CPU cache
        offset = position - knot
        proximity = 1.0 - np.abs(offset)
        proximity *= proximity > 0
        hinges[..., knot, :] = offset * (offset > 0) + proximity * proximity * proximity * (1 / 6)
    return hinges


def has_interior_values(values: Array) -> Array:
    """Return a (fits, covariates) mask of the covariates with more than two distinct values."""
    low, high = (ufunc.reduce(values, axis=2, keepdims=True) for ufunc in (np.fmin, np.fmax))
    return np.any((values > low) & (values < high), axis=2)
