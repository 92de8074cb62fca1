"""The Breusch–Godfrey test of autocorrelation in a model's residuals.

Unlike the Durbin–Watson and Ljung–Box tests, it allows for growth feeding back into N. It uses two
lags, since a four-year cycle has almost no autocorrelation at lag 1.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import fdtrc

from ecostudy.population.census.selection.fitted_model import FittedModel
from ecostudy.population.model.linear.least_squares import fit_nested

_LAG_COUNT = 2
# No test is run if the residual sum of squares is at most this proportion of growth's.
_EXACT_FIT_TOLERANCE = 1e-20


class ResidualTest(NamedTuple):
    """The result of the test. It is NaN for a local model, an exact fit or too few transitions."""

    autocorrelation: float = np.nan  # of the residuals, at lag 1
    autocorrelation_2: float = np.nan  # at lag 2
    statistic: float = np.nan  # the F statistic
    p_value: float = np.nan


def run_breusch_godfrey_test(model: FittedModel) -> ResidualTest:
    """Regress the residuals on the design and their own lags, and apply an F test to the lags.

    See Breusch (1978), Australian Economic Papers 17, 334–355, and Godfrey (1978), Econometrica 46,
    1293–1301.
    """
    census, design = model.census, model.fit.design
    if design is None or (residual_df := len(census.start_indices) - len(design) - _LAG_COUNT) < 1:
        return ResidualTest()
    log_size, covariates, growth = census.transitions
    residuals = (growth - model.fit.growth(log_size, covariates))[0]
    if residuals @ residuals <= _EXACT_FIT_TOLERANCE * np.sum(growth**2):
        return ResidualTest()
    # A year without a residual counts as 0.
    residuals_by_year = np.zeros(_LAG_COUNT + len(census.years))
    residuals_by_year[_LAG_COUNT + census.start_indices] = residuals
    lagged_residuals = residuals_by_year[
        _LAG_COUNT + census.start_indices - np.arange(1, _LAG_COUNT + 1)[:, None]
    ]
    residual_sums = fit_nested(np.vstack([design, lagged_residuals, residuals])[None]).residual_sum[
        :, 0
    ]
    statistic = (
        max(residual_sums[-1 - _LAG_COUNT] / residual_sums[-1] - 1, 0.0) * residual_df / _LAG_COUNT
    )
    lag_1, lag_2 = (lagged_residuals @ residuals / (residuals @ residuals)).tolist()
    return ResidualTest(
        lag_1, lag_2, float(statistic), float(fdtrc(_LAG_COUNT, residual_df, statistic))
    )
