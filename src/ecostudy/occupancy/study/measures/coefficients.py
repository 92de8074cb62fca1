"""Errors of the estimated coefficients. Every measure returns shape (replicates, fits)."""

import numpy as np

from ecostudy.occupancy.model.covariance import compute_coverage_mask
from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure, Requirement
from ecostudy.typing import Array

_COEFFICIENTS: tuple[Requirement, ...] = ("coefficients", "true coefficients")


def _compute_errors(evaluation: EvaluationContext) -> Array:
    """Compute estimated minus true coefficients, of shape (replicates, fits, coefficients)."""
    return evaluation.model.coefficients - evaluation.truth.model.coefficients


def _average_over_slopes(evaluation: EvaluationContext, values: Array, is_relevant: bool) -> Array:
    """Average `values` over the slopes whose true value is non-zero if `is_relevant`, else zero."""
    slope_mask = (evaluation.truth.model.coefficients[0, 0] != 0) == is_relevant
    slope_mask[[0, evaluation.test.site_design.shape[2]]] = False
    return values[..., slope_mask].sum(axis=2) / slope_mask.sum()


def compute_mse(evaluation: EvaluationContext) -> Array:
    """Compute the mean squared error over all coefficients, intercepts included."""
    return (_compute_errors(evaluation) ** 2).mean(axis=2)


def compute_bias(evaluation: EvaluationContext) -> Array:
    """Compute the mean error of the non-zero slopes, signed so that positive is away from zero."""
    signed_errors = _compute_errors(evaluation) * np.sign(evaluation.truth.model.coefficients)
    return _average_over_slopes(evaluation, signed_errors, is_relevant=True)


def compute_relevant_kept(evaluation: EvaluationContext) -> Array:
    """Compute the proportion of non-zero slopes that are estimated as non-zero."""
    return _average_over_slopes(evaluation, evaluation.model.coefficients != 0, is_relevant=True)


def compute_irrelevant_dropped(evaluation: EvaluationContext) -> Array:
    """Compute the proportion of null slopes that are estimated as exactly zero."""
    return _average_over_slopes(evaluation, evaluation.model.coefficients == 0, is_relevant=False)


def compute_coverage(evaluation: EvaluationContext) -> Array:
    """Compute the proportion of coefficients whose 95% Wald interval covers the true value."""
    assert evaluation.covariance is not None
    standard_errors = np.sqrt(evaluation.covariance.diagonal(axis1=2, axis2=3))
    return compute_coverage_mask(_compute_errors(evaluation), standard_errors).mean(axis=2)


MEASURES = {
    "mse": Measure(
        compute_mse,
        "parameter MSE",
        "lower",
        requirements=_COEFFICIENTS,
        description="the mean squared error of the coefficients",
    ),
    "bias": Measure(
        compute_bias,
        "bias away from zero",
        requirements=_COEFFICIENTS,
        description="that of the relevant slopes",
    ),
    "relevant_kept": Measure(compute_relevant_kept, "relevant kept", "higher", True, _COEFFICIENTS),
    "irrelevant_dropped": Measure(
        compute_irrelevant_dropped, "irrelevant dropped", "higher", True, _COEFFICIENTS
    ),
    "coverage": Measure(
        compute_coverage,
        "coverage",
        None,
        True,
        (*_COEFFICIENTS, "intervals"),
        "that of 95% Wald intervals",
    ),
}
