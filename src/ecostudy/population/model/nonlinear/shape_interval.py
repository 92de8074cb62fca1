"""The profile-likelihood confidence interval of a curve's shape parameter."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from ecostudy.population.model.leave_one_out import split_row_indices
from ecostudy.population.model.nonlinear.family import NonlinearFit
from ecostudy.population.model.nonlinear.profile import ShapeProfile
from ecostudy.typing import Array

_GRID_SIZE = 60
_BISECTION_STEPS = 25
_RANDOM_WALK_SHIFT = 1.2  # distance from Student's 2.5% quantile to Dickey and Fuller's
_ROUNDING_TOLERANCE = 1e-12  # relative to the total sum of squares; exact fits differ by less


class ShapeInterval(NamedTuple):
    """Confidence limits with shape (series,), in the original units of N; NaN without a fit."""

    estimate: Array  # NaN where the shape is not determined
    lower: Array
    upper: Array
    open_below: Array  # `lower` is the end of the search interval, not a confidence limit
    open_above: Array
    determined: Array  # the interval excludes both ends of the search interval


def compute_shape_interval(fit: NonlinearFit, level: float = 0.95) -> ShapeInterval:
    """Compute the smallest interval that holds every shape not rejected by an F test at `level`.

    The other coefficients are re-estimated at each shape (Bates and Watts 1988, section 6.1).
    """
    series_count, step_count = fit.data.growth.shape
    residual_df, curve = max(1, step_count - fit.model.parameter_count), fit.model.curve
    variance, t_quantile = fit.residual_sum / residual_df, stdtrit(residual_df, (1 + level) / 2)
    grid = curve.build_log_shape_grid(_GRID_SIZE)
    lower, upper = np.empty((2, series_count))
    with np.errstate(all="ignore"):
        lower_margin = variance * (t_quantile + _compute_random_walk_allowance(fit, variance)) ** 2
        upper_margin = variance * t_quantile**2
        for rows in split_row_indices(series_count, step_count):
            profile, estimate = fit.model.build_profile(fit.data.take(rows)), fit.log_shape[rows]
            sums, total = profile.evaluate_grid(grid), np.vecdot(profile.response, profile.response)
            minimum = fit.residual_sum[rows] + _ROUNDING_TOLERANCE * total
            lower[rows] = _find_endpoint(
                profile, minimum + lower_margin[rows], estimate, grid[::-1], sums[::-1]
            )
            upper[rows] = _find_endpoint(
                profile, minimum + upper_margin[rows], estimate, grid, sums
            )
        is_determined = (lower > grid[0]) & (upper < grid[-1])
        return ShapeInterval(
            estimate=np.where(is_determined, fit.shape, np.nan),
            lower=curve.unscale_shape(lower, fit.log_unit),
            upper=curve.unscale_shape(upper, fit.log_unit),
            open_below=lower <= grid[0],
            open_above=upper >= grid[-1],
            determined=is_determined,
        )


def _compute_random_walk_allowance(fit: NonlinearFit, variance: Array) -> Array:
    """Compute the increase in the critical t value of the lower limit, to allow for bias.

    In the Beverton–Holt model, k is also the strength of density dependence, which least squares
    overestimates near a random walk. Each shock is correlated with the mean of the later counts,
    which shifts the t value by at most about steps × noise sd / (2 √(sum of squares of ln N)). The
    allowance is zero for curves that estimate b.
    """
    if fit.model.curve.fixed_coefficient is None:
        return np.zeros(())
    step_count = fit.data.growth.shape[1]
    shift = np.sqrt(step_count * variance / fit.data.log_size.var(axis=1)) / 2
    return np.minimum(shift, _RANDOM_WALK_SHIFT)


def _find_endpoint(
    profile: ShapeProfile, threshold: Array, estimate: Array, grid: Array, sums: Array
) -> Array:
    """Bisect for the ln shape furthest from `estimate` with a residual sum within `threshold`.

    The search follows the direction of `grid`, at whose points `sums` holds the residual sums.
    """
    direction = np.sign(grid[1] - grid[0])
    signed_grid, start = direction * grid, direction * estimate
    accepted = np.maximum(
        np.where(sums <= threshold, signed_grid[:, None], start).max(axis=0), start
    )
    rejected = signed_grid[np.minimum(signed_grid.searchsorted(accepted, "right"), len(grid) - 1)]
    for _ in range(_BISECTION_STEPS):
        middle = (accepted + rejected) / 2
        is_accepted = profile.solve(direction * middle).residual_sum <= threshold
        accepted = np.where(is_accepted, middle, accepted)
        rejected = np.where(is_accepted, rejected, middle)
    return direction * accepted
