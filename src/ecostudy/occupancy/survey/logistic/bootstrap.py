"""A parametric bootstrap of the user's own statistic."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ecostudy.engine.plugins.loading import call_or_none
from ecostudy.errors import InputError
from ecostudy.occupancy.model.covariance import Z_95
from ecostudy.occupancy.survey.inference.diagnostics import CONVERGED, FAILED

type StatisticValue = ArrayLike | Mapping[Any, Any] | pd.Series  # numbers, with or without names
_TAIL_PROBABILITY = (
    0.025  # if a larger proportion of the simulations fail, they could be an entire tail
)


class BootstrapResult(NamedTuple):
    """The result of a parametric bootstrap. `statuses` counts the refits by their status."""

    table: pd.DataFrame  # a row for each of the statistic's values
    samples: pd.DataFrame  # a row for each simulated survey; NaN where it failed
    statuses: dict[str, int]


def bootstrap_statistic(
    statistic: Callable[[Any], StatisticValue], fit: Any, refits: Iterable[Any]
) -> BootstrapResult:
    """Summarise `statistic` over `refits`, which are fits to surveys simulated from `fit`."""
    estimates = _convert_to_series(statistic(fit))
    if estimates.isna().all():
        raise InputError("the statistic is NaN for the fit itself")
    statuses: Counter[str] = Counter()
    rows = []
    for refit in refits:
        statuses[refit.status] += 1
        value = None if refit.status == FAILED else call_or_none("the statistic", statistic, refit)
        values = estimates * np.nan if value is None else _convert_to_series(value)
        if not values.index.equals(estimates.index):
            raise InputError("the statistic must give the same names and length for every fit")
        rows.append(values.to_numpy())
    samples = pd.DataFrame(rows, columns=estimates.index)
    valid_count = samples.count()
    limits = np.array(
        [_compute_percentile_limits(samples[name], value) for name, value in estimates.items()]
    )
    # A penalty shrinks the fit and then each refit. Refits of an unconverged fit stay near it.
    is_unreliable = fit.pipeline.is_penalised or fit.status != CONVERGED
    limits[is_unreliable | (valid_count < (1 - _TAIL_PROBABILITY) * len(samples))] = np.nan
    with np.errstate(invalid="ignore"):  # a statistic may be infinite
        columns = {
            "estimate": estimates,
            "bias": samples.mean() - estimates,
            "standard_error": samples.std(),
            "lower": limits[:, 0],
            "upper": limits[:, 1],
            "p_value": ((1 + samples.ge(estimates).sum()) / (1 + valid_count)).where(
                estimates.notna()
            ),
            "failed": len(samples) - valid_count,
        }
    table = pd.DataFrame(columns).rename_axis("statistic").reset_index()
    return BootstrapResult(table, samples, dict(statuses))


def _compute_percentile_limits(values: pd.Series, estimate: float) -> tuple[float, float]:
    """Return Efron's bias-corrected 95% percentile limits; NaN if `values` are too few.

    Uncorrected percentiles double the bias of a small survey's slopes, and had coverage of 88% to
    90%.
    """
    sorted_values, normal = np.sort(values.dropna()), NormalDist()
    rank_count = len(sorted_values) + 1
    if rank_count * _TAIL_PROBABILITY < 1 or np.isnan(estimate):
        return np.nan, np.nan
    doubled_rank = (sorted_values < estimate).sum() + (sorted_values <= estimate).sum() + 1
    proportion_below = doubled_rank / (2 * rank_count)
    bias_correction = 2 * normal.inv_cdf(proportion_below)
    lower_rank, upper_rank = (
        max(1, int(rank_count * normal.cdf(z - Z_95) + 1e-9))
        for z in (bias_correction, -bias_correction)
    )
    return sorted_values[lower_rank - 1], sorted_values[-upper_rank]


def _convert_to_series(value: Any) -> pd.Series:
    """Convert a statistic's `value` to a float Series. Unnamed values are numbered from 1."""
    try:
        if isinstance(value, Mapping | pd.Series):
            names = [str(name) for name in value.keys()]  # noqa: SIM118
            numbers = np.array([number for _, number in value.items()], dtype=float)
        else:
            numbers = np.atleast_1d(np.asarray(value, dtype=float))
            names = [str(n) for n in range(1, len(numbers) + 1)] if np.ndim(value) else ["value"]
    except TypeError, ValueError:
        numbers = np.empty(0)
    if value is None or numbers.ndim != 1 or not len(numbers) or len(set(names)) < len(names):
        raise InputError(
            "the statistic must give a number, a list of numbers, or a dict or Series of them with"
            f" distinct names, not this {type(value).__name__}"
        )
    return pd.Series(numbers, names)
