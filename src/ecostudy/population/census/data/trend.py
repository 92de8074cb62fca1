"""Detect a covariate that is a function of the year, and continue it where the file has none."""

import numpy as np

from ecostudy.typing import Array

# The largest residual, as a proportion of the covariate's range. It admits a standardised year
# that is rounded to one decimal place.
_TOLERANCE = 0.02
_EXACT_TOLERANCE = 1e-12
_MIN_QUADRATIC_GAIN = 10  # a quadratic replaces the line if its residual is this many times smaller
_MIN_DISTINCT_VALUES = {1: 4, 2: 6}  # by degree; fewer values could fit spuriously


def continue_trend(values: Array, census_year_count: int) -> Array:
    """Fill NaN in (years,) `values` if they are linear or quadratic in the year.

    Only the first `census_year_count` values determine the polynomial. Later ones may be a scenario
    that departs from it, in which case the trend resumes from the last observed value.
    """
    is_missing = np.isnan(values)
    observed_indices = np.flatnonzero(~is_missing)
    fitted_indices = observed_indices[observed_indices < census_year_count]
    coefficients = (
        _fit_trend(fitted_indices - fitted_indices[:1], values[fitted_indices])
        if is_missing.any()
        else None
    )
    if coefficients is None:
        return values
    indices = np.arange(len(values))
    trend = np.polyval(coefficients, indices - fitted_indices[0])
    departures = (values - trend)[observed_indices]
    departures[np.abs(departures) <= _TOLERANCE * np.ptp(values[fitted_indices])] = 0
    return np.where(is_missing, trend + np.interp(indices, observed_indices, departures), values)


def _fit_trend(indices: Array, values: Array) -> Array | None:
    """Fit a line or a parabola, and return its coefficients, highest power first.

    Return None if the largest residual exceeds `_TOLERANCE` times the range of `values`.
    """
    distinct_count = len(np.unique(values))
    best_coefficients, best_error = None, np.inf
    for degree, min_count in _MIN_DISTINCT_VALUES.items():
        if distinct_count >= min_count and best_error > _EXACT_TOLERANCE:
            coefficients = np.polyfit(indices, values, degree)
            error = np.abs(values - np.polyval(coefficients, indices)).max() / np.ptp(values)
            if error < best_error / _MIN_QUADRATIC_GAIN:
                best_coefficients, best_error = coefficients, error
    return best_coefficients if best_error <= _TOLERANCE else None
