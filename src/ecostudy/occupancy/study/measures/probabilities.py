"""Errors of the fitted probabilities. Every function returns shape (replicates, fits)."""

import numpy as np

from ecostudy.occupancy.model.covariance import compute_coverage_mask
from ecostudy.occupancy.model.simulate import logit
from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure
from ecostudy.typing import Array

_RMSE_NOTE = (
    "averaged over replicates; without covariates it equals the mean absolute error. The overall"
    " RMSE takes the root after averaging"
)


def compute_mean_occupancy(evaluation: EvaluationContext) -> Array:
    """Compute the mean fitted occupancy probability over the training sites."""
    return evaluation.training_occupancy.mean(axis=2)


def compute_mean_occupancy_error(evaluation: EvaluationContext) -> Array:
    """Compute estimated minus true mean occupancy; its mean over replicates is the bias."""
    return compute_mean_occupancy(evaluation) - compute_mean_occupancy(evaluation.truth)


def compute_mean_occupancy_coverage(evaluation: EvaluationContext) -> Array:
    """Test whether the 95% delta-method interval on the logit scale covers true mean occupancy."""
    assert evaluation.covariance is not None
    occupancy = evaluation.training_occupancy
    mean = compute_mean_occupancy(evaluation)
    design = evaluation.training[0]
    gradient = (occupancy * (1 - occupancy)) @ design / design.shape[1]
    gradient /= (mean * (1 - mean))[..., None]
    covariance = evaluation.covariance[:, :, : design.shape[2], : design.shape[2]]
    standard_error = np.sqrt(np.vecdot(gradient, np.matvec(covariance, gradient)))
    is_covered = compute_coverage_mask(
        logit(mean) - logit(compute_mean_occupancy(evaluation.truth)), standard_error
    )
    # With several occupancy terms, the delta method needs the off-diagonal covariances.
    is_diagonal_only = np.isnan(covariance).any(axis=(2, 3)) & ~np.isnan(covariance[:, :, 0, 0])
    return np.where(is_diagonal_only, np.nan, is_covered)


def compute_occupancy_rmse(evaluation: EvaluationContext) -> Array:
    """Compute the RMSE of the occupancy probabilities within each test set."""
    return np.sqrt(((evaluation.occupancy - evaluation.truth.occupancy) ** 2).mean(axis=2))


def compute_detection_rmse(evaluation: EvaluationContext) -> Array:
    """Compute the RMSE of the detection probabilities within each test set."""
    return np.sqrt(
        evaluation.average_over_visits((evaluation.detection - evaluation.truth.detection) ** 2)
    )


MEASURES = {
    "mean_occupancy": Measure(
        compute_mean_occupancy,
        "mean occupancy",
        description="the estimate, averaged over surveyed sites",
    ),
    "mean_occupancy_bias": Measure(
        compute_mean_occupancy_error, "bias of mean occupancy", error_of="mean_occupancy"
    ),
    "mean_occupancy_coverage": Measure(
        compute_mean_occupancy_coverage,
        "coverage of mean occupancy",
        None,
        True,
        ("coefficients", "intervals"),
        "that of a 95% Wald interval on the logit scale, and a fit without one does not cover",
    ),
    "occupancy_rmse": Measure(
        compute_occupancy_rmse,
        "mean per-survey RMSE of occupancy",
        "lower",
        description=f"the RMSE of one test set's occupancy probabilities, {_RMSE_NOTE}",
        overall_rmse=("occupancy_overall_rmse", "overall RMSE of occupancy"),
    ),
    "detection_rmse": Measure(
        compute_detection_rmse,
        "mean per-survey RMSE of detection",
        "lower",
        requirements=("detection",),
        description=f"the RMSE of one test set's detection probabilities, {_RMSE_NOTE}",
        overall_rmse=("detection_overall_rmse", "overall RMSE of detection"),
    ),
}
