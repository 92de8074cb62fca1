"""Estimate the CPU time of an occupancy method. benchmarks/estimates.py checks the constants."""

from ecostudy.engine.plugins.loading import is_reference
from ecostudy.occupancy.model.estimators import SELF_TUNING
from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.methods import Method


def estimate_fit_seconds(
    method: Method,
    setting: OccupancySetting,
    pair_count: int,
    miss_probability: float,
    has_intervals: bool,
) -> float:
    """Estimate the CPU seconds to fit `method` to one training set at `pair_count` λ pairs.

    `miss_probability` is the probability that an occupied site has no detection. The iteration
    count grows with it, especially for EM. The slowdown factors are 1 at the paper's value of 0.25.
    """
    # The cost of one warm-started fit.
    unit_seconds = 2e-5 + 1e-8 * setting.cell_count + 2e-7 * setting.covariates**2
    # With fewer than 8 sites for each coefficient, many fits converge slowly to the boundary.
    small_sample_factor = min(max(8 * 2 * (setting.covariates + 1) / setting.sites, 1.0), 2.0)
    slowdown = max(1.0, 0.4 + 2.4 * miss_probability) * small_sample_factor
    if method.is_self_tuning:
        estimator = SELF_TUNING[method.estimator]
        subset_count = 4**setting.covariates
        effort = estimator.cost + estimator.cost_per_subset * subset_count
        seconds = effort * slowdown * unit_seconds
        if method.estimator == "aicc_average":  # every subset predicts the test set
            seconds += subset_count * 2e-8 * setting.test_sites * (setting.visits + 1)
        return seconds
    effort = 1.5 * slowdown + has_intervals
    if is_reference(method.estimator):
        effort = 30
    elif method.estimator == "em":
        accelerated_iterations = 25 * (0.3 + 2.8 * miss_probability) * small_sample_factor
        effort += 1.3 * min(method.max_iterations or accelerated_iterations, 100)
    refit_count: float = method.refit_count
    if method.folds and not (is_reference(method.estimator) or method.max_iterations):
        if method.folds == "sites":
            # Newton steps replace most refits, but fewer of them in a small or sparse survey.
            refit_count = 6 * slowdown + 400 / setting.sites
        else:
            refit_count = 0.6 * method.folds  # the folds are fitted to a looser tolerance
    return (effort * pair_count + 5 * slowdown) * refit_count * unit_seconds
