"""The derived parameters of a fit: mean occupancy and detection, and quantities based on them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.occupancy.model.covariance import Z_95
from ecostudy.occupancy.model.likelihood import Logits
from ecostudy.occupancy.model.protocols import LinearModel, SurveyData
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.survey.inference.diagnostics import FitDiagnostics
from ecostudy.typing import Array

DERIVED_PARAMETER_LABELS = {
    "mean_occupancy": "Mean occupancy",
    "occupied_sites": "Occupied sites among those surveyed",
    "occupied_share": "Proportion of those sites occupied",
    "detection_per_visit": "Detection on one visit",
    "detection_any_visit": "Detection on at least one visit",
    "visits_needed": "Visits to be 95% sure of an absence",
}
_TINY = np.finfo(float).tiny


class MeanProbabilities(NamedTuple):
    """Mean probabilities. The rows of `values` are estimate, standard error and 95% limits.

    Its columns are occupancy, conditional occupancy at the sites with no detection, detection per
    visit, and detection on at least one visit. `undetected_variance` is the variance of the number
    of occupied sites among those with no detection, given the coefficients.
    """

    values: Array
    undetected_variance: float


def compute_mean_probabilities(data: SurveyData, diagnostics: FitDiagnostics) -> MeanProbabilities:
    """Compute the mean probabilities with delta-method intervals. `data` holds one survey."""
    occupancy, detection = _compute_logits(data, diagnostics.optimum.coefficients)
    is_undetected = _find_undetected_sites(data)
    conditional_occupancy = expit(occupancy + _compute_log_nondetection(detection))[is_undetected]
    return MeanProbabilities(
        diagnostics.compute_probability_intervals(partial(_compute_mean_logits, data)),
        float(conditional_occupancy @ (1 - conditional_occupancy)),
    )


def compute_mean_occupancy_logit(data: SurveyData, coefficients: Array) -> tuple[Array, Array]:
    """Return the logit of mean occupancy, of shape (1,), and its (1, coefficients) gradient."""
    site_design = data.site_design[0]
    logits = site_design @ coefficients[: site_design.shape[1]]
    if data.offsets:
        logits = logits + data.offsets.site[0]
    value, gradient = _compute_logit_of_mean(logits, site_design)
    return np.array([value]), np.r_[gradient, np.zeros(data.visit_design.shape[3])][None]


def tabulate_derived_parameters(means: MeanProbabilities, observed: Array) -> pd.DataFrame:
    """Tabulate each derived parameter's estimate, standard error and 95% limits."""
    occupancy, conditional_occupancy, per_visit, any_visit = means.values.T
    detected_count = int((observed > 0).any(axis=1).sum())
    occupied = _estimate_occupied_sites(
        conditional_occupancy, means.undetected_variance, detected_count, len(observed)
    )
    estimate, min_visits, max_visits = map(_compute_required_visits, per_visit[[0, 3, 2]])
    rows = [
        occupancy,
        occupied,
        occupied / len(observed),
        per_visit,
        any_visit,
        np.array([estimate, np.nan, min_visits, max_visits]),
    ]
    return pd.DataFrame(
        rows,
        pd.Index(DERIVED_PARAMETER_LABELS, name="quantity"),
        ["estimate", "standard_error", "lower", "upper"],
    )


def _estimate_occupied_sites(
    conditional_occupancy: Array, variance: float, detected_count: int, site_count: int
) -> Array:
    """Estimate the number of occupied sites, with its standard error and 95% limits.

    Parameter uncertainty and the Bernoulli `variance` of the sites' states add in quadrature,
    separately on each side of the estimate.
    """
    undetected_count = site_count - detected_count
    if not undetected_count:
        return np.array([site_count, 0.0, site_count, site_count])
    expected, error, low, high = undetected_count * conditional_occupancy
    half_widths = np.hypot(
        np.maximum([expected - low, high - expected], 0), Z_95 * math.sqrt(variance)
    )
    limits = np.clip(
        [np.floor(expected - half_widths[0]), np.ceil(expected + half_widths[1])],
        0,
        undetected_count,
    )
    return np.array(
        [detected_count + expected, math.sqrt(error**2 + variance), *(detected_count + limits)]
    )


def _compute_required_visits(detection: float) -> float:
    """Return the smallest n for which (1 - `detection`)^n is at most 0.05."""
    with np.errstate(divide="ignore"):
        return np.maximum(1.0, np.ceil(np.log(0.05) / np.log1p(-np.float64(detection))))


def _find_undetected_sites(data: SurveyData) -> Array:
    return ~(data.observed[0] > 0).any(axis=1)


def _compute_logits(data: SurveyData, coefficients: Array) -> Logits:
    """Compute (sites,) and (sites, visits) logits; detection is -inf for a missed visit."""
    model = LinearModel(coefficients[None, None])
    logits = data.add_offsets(model.predict_logits(data.site_design, data.visit_design))
    is_missed = np.isnan(data.observed[0])
    return Logits(logits.occupancy[0, 0], np.where(is_missed, -np.inf, logits.detection[0, 0].T))


def _compute_log_nondetection(detection: Array) -> Array:
    """Compute the log probability of no detection on any visit to each site, if occupied."""
    return -np.logaddexp(0, detection).sum(axis=1)


def _compute_mean_logits(data: SurveyData, coefficients: Array) -> tuple[Array, Array]:
    """Return the logits of the four `MeanProbabilities`, and their (4, coefficients) gradients."""
    site_design, visit_design = data.site_design[0], data.visit_design[0]
    visit_mask, is_undetected = ~np.isnan(data.observed[0]), _find_undetected_sites(data)
    occupancy, detection = _compute_logits(data, coefficients)
    log_nondetection = _compute_log_nondetection(detection)
    nondetection_gradient = -np.einsum("iv,ivk->ik", expit(detection), visit_design)
    any_visit_detection = np.maximum(-np.expm1(log_nondetection), _TINY)

    occupancy_column_count, gradients = site_design.shape[1], np.zeros((4, len(coefficients)))
    values = np.zeros(4)
    values[0], gradients[0, :occupancy_column_count] = _compute_logit_of_mean(
        occupancy, site_design
    )
    if is_undetected.any():
        values[1], gradients[1] = _compute_logit_of_mean(
            (occupancy + log_nondetection)[is_undetected],
            np.c_[site_design, nondetection_gradient][is_undetected],
        )
    values[2], gradients[2, occupancy_column_count:] = _compute_logit_of_mean(
        detection[visit_mask], visit_design[visit_mask]
    )
    values[3], gradients[3, occupancy_column_count:] = _compute_logit_of_mean(
        np.log(any_visit_detection) - log_nondetection,
        -nondetection_gradient / any_visit_detection[:, None],
    )
    return values, gradients


def _compute_logit_of_mean(logits: Array, logit_gradients: Array) -> tuple[float, Array]:
    """Return logit(mean(expit(logits))) and its gradient, given one gradient per logit."""
    probability, complement = expit(logits), expit(-logits)
    probability_sum, complement_sum = max(probability.sum(), _TINY), max(complement.sum(), _TINY)
    weights = probability * complement
    gradient = (weights / probability_sum + weights / complement_sum) @ logit_gradients
    return math.log(probability_sum) - math.log(complement_sum), gradient
