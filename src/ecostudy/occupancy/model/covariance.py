"""Asymptotic covariance of the estimates, and the coverage of Wald intervals."""

import numpy as np

from ecostudy.occupancy.model.linear_likelihood import PackedSurveys, evaluate_likelihood
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, Status
from ecostudy.occupancy.model.solvers.direct import flatten_fits
from ecostudy.typing import Array

Z_95 = 1.959963984540054


def compute_covariance(surveys: PackedSurveys, penalty: Penalty, fits: SolverResult) -> Array:
    """Invert the penalised observed information of each of (surveys, K) fits.

    Returns (surveys, K, coefficients, coefficients). The matrix is NaN for a boundary fit, and
    where the information is not positive definite. A coefficient that the lasso set to zero has
    zero variance.
    """
    survey_index, penalty, coefficients = flatten_fits(surveys, penalty, fits.coefficients)
    information = evaluate_likelihood(
        surveys, survey_index, coefficients, information="observed"
    ).information
    free_mask = penalty.compute_free_mask(coefficients)
    information = penalty.penalise_information(information, free_mask)
    is_finite = np.isfinite(information).all(axis=(1, 2), keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(np.where(is_finite, information, 0.0))
    is_definite = eigenvalues[:, :1] > 1e-12 * eigenvalues[:, -1:]
    is_definite &= fits.status.reshape(-1, 1) != Status.BOUNDARY
    inverse = (
        eigenvectors / np.where(is_definite, eigenvalues, np.nan)[:, None, :]
    ) @ eigenvectors.mT
    return (inverse * free_mask[:, :, None] * free_mask[:, None]).reshape(
        *fits.coefficients.shape, -1
    )


def compute_coverage_mask(error: Array, standard_error: Array) -> Array:
    """Return whether each 95% Wald interval covers the true value; False where it is NaN.

    `error` is the estimate minus the true value.
    """
    return np.abs(error) <= Z_95 * standard_error
