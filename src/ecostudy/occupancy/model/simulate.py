"""Draw true coefficients and simulate surveys from the occupancy model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.occupancy.model.protocols import Model
from ecostudy.typing import Array


class SimulatedSurvey(NamedTuple):
    """One simulated survey, with its latent occupancy states."""

    site_design: Array  # (sites, 1 + covariates)
    visit_design: Array  # (sites, visits, 1 + covariates)
    observed: Array  # (sites, visits): 0, 1, or NaN for a missing visit
    occupied: Array  # (sites,)


def expit(values: Array) -> Array:
    """Compute the logistic function, without an overflow warning."""
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-values))


def logit(probabilities: Array) -> Array:
    """Compute ln(p / (1 − p)), which is infinite at 0 and 1."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities) - np.log1p(-probabilities)


def draw_coefficients(
    rng: Generator, covariate_count: int, relevant_count: int, distribution: str
) -> Array:
    """Draw an N(0, 1) intercept and `relevant_count` slopes of mean square 1; pad with zeros.

    `distribution` is "normal", "laplace", or otherwise gives alternating slopes of 1 and −1.
    """
    coefficients = np.zeros(1 + covariate_count)
    coefficients[0] = rng.standard_normal()
    if distribution == "normal":
        slopes = rng.standard_normal(relevant_count)
    elif distribution == "laplace":
        slopes = rng.laplace(scale=np.sqrt(0.5), size=relevant_count)
    else:
        slopes = np.resize([1.0, -1.0], relevant_count)
    coefficients[1 : 1 + relevant_count] = slopes
    return coefficients


def solve_intercept(rate: float, slopes: Array, correlation: float) -> float:
    """Solve for the intercept at which the mean probability equals `rate`.

    The mean is over equicorrelated standard normal covariates, by quadrature.
    """
    variance = (1 - correlation) * slopes @ slopes + correlation * slopes.sum() ** 2
    nodes = np.linspace(-8, 8, 2001)
    return solve_logit_shift(rate, np.sqrt(variance) * nodes, np.exp(-0.5 * nodes**2))


def solve_logit_shift(rate: float, logits: Array, weights: Array | None = None) -> float:
    """Bisect for the shift of the logits at which their weighted mean probability is `rate`."""
    low, high = -1000.0, 1000.0
    for _ in range(60):
        middle = 0.5 * (low + high)
        mean = np.average(expit(middle + logits), weights=weights)
        low, high = (middle, high) if mean < rate else (low, middle)
    return middle


def draw_design(
    rng: Generator, shape: tuple[int, ...], covariate_count: int, correlation: float
) -> Array:
    """Draw a (*shape, 1 + covariates) design: ones, then equicorrelated standard normals."""
    design = np.ones((*shape, 1 + covariate_count))
    design[..., 1:] = rng.standard_normal((*shape, covariate_count))
    if correlation:
        design[..., 1:] *= np.sqrt(1 - correlation)
        design[..., 1:] += np.sqrt(correlation) * rng.standard_normal((*shape, 1))
    return design


def draw_survey_from_model(
    rng: Generator,
    model: Model,
    term_counts: tuple[int, int],
    shape: tuple[int, int],
    correlation: float = 0.0,
    missing: float = 0.0,
) -> SimulatedSurvey:
    """Simulate one survey from `model`, where `shape` is (sites, visits).

    Each visit after a site's first is missing with probability `missing`.
    """
    site_design = draw_design(rng, shape[:1], term_counts[0] - 1, correlation)
    visit_design = draw_design(rng, shape, term_counts[1] - 1, correlation)
    logits = model.predict_logits(site_design[None], visit_design[None])
    is_missing = np.zeros(shape, dtype=bool)
    if missing:
        is_missing[:, 1:] = rng.random((shape[0], shape[1] - 1)) < missing
    occupied = rng.random(shape[0]) < expit(logits.occupancy[0, 0])
    detected = (rng.random(shape) < expit(logits.detection[0, 0].T)) & occupied[:, None]
    return SimulatedSurvey(
        site_design, visit_design, np.where(is_missing, np.nan, detected), occupied
    )
