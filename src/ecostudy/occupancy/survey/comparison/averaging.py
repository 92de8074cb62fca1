"""Model averages of probabilities and coefficients, with unconditional errors and intervals."""

from collections.abc import Callable

import numpy as np

from ecostudy.occupancy.model.covariance import Z_95
from ecostudy.occupancy.model.simulate import expit, logit
from ecostudy.typing import Array

# An average has no interval if the models without one have more than this total weight.
MAX_UNDETERMINED_WEIGHT = 0.05


def average_probabilities(values: Array, weights: Array, deviances: Array) -> Array:
    """Average probabilities over models, from shape (models, 4, n) to (4, n).

    The 4 rows are the estimate, standard error and 95% limits. The standard error is the
    unconditional one of Buckland et al. (1997), which includes each model's deviation from the
    mean. Its Wald limits had coverage as low as 72%, because averaging shrinks weak effects toward
    zero, so they are extended to the likelihood-ratio limits over all models.
    """
    mean, standard_error = _average_with_error(values[:, 0], values[:, 1], weights)
    with np.errstate(all="ignore"):
        half_width = Z_95 * standard_error / (mean * (1 - mean))
        low, high = _compute_likelihood_ratio_limits(values, deviances, logit)
        limits = np.fmin(logit(mean) - half_width, low), np.fmax(logit(mean) + half_width, high)
    return np.array(
        [
            mean,
            standard_error,
            *np.where(np.isnan(standard_error), np.nan, expit(np.array(limits))),
        ]
    )


def average_coefficients(
    values: Array, is_present: Array, weights: Array, deviances: Array
) -> Array:
    """Average coefficients as `average_probabilities` does, from (models, 4, n) to (5, n).

    `values` is 0 where `is_present`, of shape (models, n), is false. The fifth row is the mean over
    only the models that have the coefficient. An estimate without a standard error depends on where
    the optimiser stopped, so it is excluded.
    """
    estimates = np.where(np.isnan(values[:, 1]), np.nan, values[:, 0])
    mean, standard_error = _average_with_error(estimates, values[:, 1], weights)
    with np.errstate(all="ignore"):
        low, high = _compute_likelihood_ratio_limits(values, deviances, np.asarray)
        conditional_mean = _compute_weighted_mean(estimates, weights[:, None] * is_present)
    limits = np.fmin(mean - Z_95 * standard_error, low), np.fmax(mean + Z_95 * standard_error, high)
    return np.array(
        [
            mean,
            standard_error,
            *np.where(np.isnan(standard_error), np.nan, limits),
            conditional_mean,
        ]
    )


def _compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Average over axis 0; NaN where missing values have over `MAX_UNDETERMINED_WEIGHT`."""
    is_finite = ~np.isnan(values)
    total = (weights * is_finite).sum(axis=0)
    total[total < (1 - MAX_UNDETERMINED_WEIGHT) * weights.sum(axis=0)] = np.nan
    return (weights * np.where(is_finite, values, 0.0)).sum(axis=0) / total


def _average_with_error(estimates: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean of `estimates` and its unconditional standard error."""
    mean = _compute_weighted_mean(estimates, weights[:, None])
    return mean, _compute_weighted_mean(np.hypot(errors, estimates - mean), weights[:, None])


def _compute_likelihood_ratio_limits(
    values: Array, deviances: Array, link: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the limits, on the `link` scale, of a 95% likelihood-ratio interval over all models.

    Each model's interval is narrowed according to how much of the critical value remains after
    subtracting its deviance difference from the best model.
    """
    deviance = np.where(np.isnan(values[:, 1]), np.inf, deviances[:, None])
    relative_deviance = (deviance - deviance.min(axis=0)) / Z_95**2
    is_supported = (relative_deviance < 1).any(axis=1)
    width_fraction = np.sqrt(1 - relative_deviance[is_supported])  # NaN beyond the critical value
    estimate, lower, upper = (link(values[is_supported, row]) for row in (0, 2, 3))
    return (
        np.fmin.reduce(estimate + width_fraction * (lower - estimate), initial=np.inf),
        np.fmax.reduce(estimate + width_fraction * (upper - estimate), initial=-np.inf),
    )
