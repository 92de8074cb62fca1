"""The growth rate and the carrying capacity, both derived from the fitted growth curve."""

from typing import NamedTuple

import numpy as np

from ecostudy.population.census.fits.protocols import FamilyFit
from ecostudy.population.census.selection.candidates import LOCAL
from ecostudy.population.census.selection.fitted_model import FittedModel
from ecostudy.typing import Array

# How far beyond the observed ln N the search for a carrying capacity and its limits extends.
_LOG_SEARCH_MARGIN = np.log(1e6)
_COARSE_POINT_COUNT, _FINE_POINT_COUNT = 256, 64
_LOCAL_MODEL_NOTE = "a local model has no equation"
_NONSIGNIFICANT_NOTE = "no interval, since the density terms are not significant"


class GrowthRate(NamedTuple):
    """The yearly change in ln N without removals, averaged over the fitted years' covariates.

    `lower` and `upper` are the 95% limits. A value that is not available is NaN.
    """

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    at_count: float = np.nan  # the count at which it holds; NaN if growth is independent of N
    note: str | None = None  # why a value is NaN


class CarryingCapacity(NamedTuple):
    """The count at which mean growth is zero, with 95% limits. An unavailable value is NaN."""

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    note: str | None = None  # why a value is NaN or needs caution


def estimate_growth_rate(model: FittedModel) -> GrowthRate:
    """Estimate mean growth as N → 0, or at the smallest count if that limit is undetermined."""
    if model.candidate.nonlinear_family == LOCAL:
        return GrowthRate(note=_LOCAL_MODEL_NOTE)
    log_size = -np.inf if model.fit.has_limit_at_zero else model.census.log_start_size.min()
    estimate, lower, upper = (
        value.item() for value in model.fit.compute_mean_growth(np.array([log_size]))
    )
    if not model.candidate.is_density_dependent:
        return GrowthRate(estimate, lower, upper)
    at_count = float(f"{np.exp(log_size):.12g}")
    if model.is_density_term_nonsignificant:
        return GrowthRate(estimate, at_count=at_count, note=_NONSIGNIFICANT_NOTE)
    return GrowthRate(estimate, lower, upper, at_count)


def estimate_carrying_capacity(model: FittedModel) -> CarryingCapacity:
    """Find the largest count at which mean growth decreases through zero.

    The interval contains the counts at which growth does not differ significantly from zero. For a
    linear model that is Fieller's interval.
    """
    if not model.candidate.is_density_dependent:
        return CarryingCapacity(note="the model has no density dependence")
    if model.candidate.nonlinear_family == LOCAL:
        return CarryingCapacity(note=_LOCAL_MODEL_NOTE)
    log_sizes = model.census.log_start_size
    grid = np.linspace(
        log_sizes.min() - _LOG_SEARCH_MARGIN,
        log_sizes.max() + _LOG_SEARCH_MARGIN,
        _COARSE_POINT_COUNT,
    )
    with np.errstate(all="ignore"):
        growth, lower_growth, upper_growth = model.fit.compute_mean_growth(grid)
        crossings = np.flatnonzero((growth[:-1] > 0) & (growth[1:] <= 0))
        if not len(crossings):
            if growth[-1] > 0:
                return CarryingCapacity(note="fitted growth does not fall to zero as N rises")
            return CarryingCapacity(note="the fitted population declines at every count")
        root_index = crossings[-1]
        lower_brackets = np.flatnonzero(lower_growth[: root_index + 1] > 0)
        upper_brackets = root_index + np.flatnonzero(upper_growth[root_index + 1 :] < 0)
        brackets = np.array(
            [root_index, max(lower_brackets, default=0), min(upper_brackets, default=0)]
        )
        roots = _refine_roots(model.fit, grid[brackets], grid[1] - grid[0])
        estimate, lower, upper = np.exp(roots).tolist()
    if model.is_density_term_nonsignificant:
        return CarryingCapacity(estimate, note=_NONSIGNIFICANT_NOTE)
    notes = []
    if not len(lower_brackets):
        lower = 0.0
        notes.append("the data allow a decline at every count")
    if not len(upper_brackets):
        upper = np.inf
        notes.append("the data set no upper limit")
    if not log_sizes.min() <= np.log(estimate) <= log_sizes.max():
        notes.append("it lies outside the counts, so it rests on the model's form")
    return CarryingCapacity(estimate, lower, upper, "; ".join(notes) or None)


def _refine_roots(fit: FamilyFit, starts: Array, width: float) -> Array:
    """Find the ln N at which mean growth, its lower limit and its upper limit reach zero.

    Each root lies within `width` above its element of (3,) `starts`. Two grid refinements are
    followed by linear interpolation.
    """
    curves = np.arange(3)
    for _ in range(2):
        width /= _FINE_POINT_COUNT
        points = starts[:, None] + width * np.arange(_FINE_POINT_COUNT + 1)
        values = np.reshape(fit.compute_mean_growth(points.ravel()), (3, 3, -1))[curves, curves]
        crossing = (values[:, 1:] <= 0).argmax(axis=1)
        starts = points[curves, crossing]
        before, after = values[curves, crossing], values[curves, crossing + 1]
    return starts + width * before / (before - after)
