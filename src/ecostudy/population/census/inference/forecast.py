"""Forecast a census by simulation, with limits that allow for model uncertainty."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.population.census.fits.protocols import IntervalEstimate
from ecostudy.population.census.selection.fitted_model import DIVERGENCE_FACTOR, FittedModel
from ecostudy.population.census.selection.trajectories import MAX_LOG_SIZE
from ecostudy.typing import Array

_PATH_COUNT = 10_000
_QUANTILE_LEVELS = np.array([0.5, 0.025, 0.975])


class QuasiExtinctionRisk(NamedTuple):
    """The probability of a count below a threshold by each year. Arrays are (years,)."""

    probability: Array
    mcse: Array
    lowest: Array  # the minimum over the forecast's models
    highest: Array  # the maximum over the forecast's models

    @classmethod
    def from_probabilities(
        cls, probabilities: Array, path_counts: Array, averaged_indices: list[int]
    ) -> QuasiExtinctionRisk:
        """Average (models, years) `probabilities` over the models at `averaged_indices`.

        `path_counts` is (models,), and gives the binomial Monte Carlo standard errors.
        """
        variances = probabilities * (1 - probabilities) / path_counts[:, None]
        return cls(
            probability=probabilities[averaged_indices].mean(axis=0),
            mcse=np.sqrt(variances[averaged_indices].sum(axis=0)) / len(averaged_indices),
            lowest=probabilities.min(axis=0),
            highest=probabilities.max(axis=0),
        )


class FutureCovariates(NamedTuple):
    """The source of each covariate's future values. Masks are (forecast years, covariates)."""

    names: Array
    is_continued: Array
    is_drawn: Array
    is_outside: Array  # whether the value is outside the range of `fitted_values`
    fitted_values: Array  # (transitions, covariates)


@dataclass(frozen=True)
class Forecast:
    """The first model's medians, with the envelope of all the models' 95% limits."""

    fitted_models: list[FittedModel]
    quantiles: Array  # (models, 3, years): the median, lower limit and upper limit of the count
    risk: QuasiExtinctionRisk | None  # None without a quasi-extinction threshold
    risk_model_names: list[str]  # the models whose probabilities `risk` averages

    @property
    def model_names(self) -> list[str]:
        return [model.candidate.name for model in self.fitted_models]

    @property
    def years(self) -> Array:
        census = self.fitted_models[0].census
        return census.get_years(len(census.years) + np.arange(self.quantiles.shape[2]))

    @cached_property
    def covariates(self) -> FutureCovariates:
        """The first model's covariates, for the years in `interval`."""
        census, used_names = self.fitted_models[0].census, self.fitted_models[0].covariates
        is_used = np.array([name in used_names for name in census.covariate_names], dtype=bool)
        year_indices = len(census.years) - 1 + np.arange(len(self.interval.estimate))
        values = census.continued_covariates[year_indices][:, is_used]
        fitted_values = census.covariates[census.start_indices][:, is_used]
        return FutureCovariates(
            names=np.array(census.covariate_names, dtype=object)[is_used],
            is_continued=np.isnan(census.covariates[year_indices][:, is_used]) & ~np.isnan(values),
            is_drawn=np.isnan(values),
            is_outside=(values < fitted_values.min(axis=0)) | (values > fitted_values.max(axis=0)),
            fitted_values=fitted_values,
        )

    @cached_property
    def interval(self) -> IntervalEstimate:
        """The median count and its limits in each year before `divergence_year`."""
        median, lower, upper = self.quantiles.swapaxes(0, 1)
        bound = DIVERGENCE_FACTOR * np.nanmax(self.fitted_models[0].census.counts)
        is_bounded = ~np.logical_or.accumulate(upper.max(axis=0) > bound)
        return IntervalEstimate(
            median[0, is_bounded], lower.min(axis=0)[is_bounded], upper.max(axis=0)[is_bounded]
        )

    @property
    def divergence_year(self) -> float | None:
        """The first year whose upper limit exceeds `DIVERGENCE_FACTOR` × the largest count."""
        diverged_years = self.years[len(self.interval.estimate) :]
        return diverged_years[0].item() if len(diverged_years) else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per year of `interval`, with the source of its covariates and removals."""
        chosen_model, (median, lower, upper) = self.fitted_models[0], self.interval
        columns = {"year": self.years[: len(median)], "median": median}
        columns |= {"lower": lower, "upper": upper}
        covariates = self.covariates
        columns["covariates"] = _describe_sources(covariates.is_continued, covariates.is_drawn)
        if harvest := chosen_model.census.harvest:
            # Select the removals between each count and the preceding count.
            first_index = len(chosen_model.census.years) - harvest.is_after_count
            columns["removals"] = _describe_removal_sources(
                np.isnan(harvest.removals[first_index:][: len(median)])
            )
        outside_names = [", ".join(covariates.names[row]) for row in covariates.is_outside]
        columns["extrapolated"] = covariates.is_outside.any(axis=1)
        columns["outside"] = np.array(outside_names, dtype=str)
        return pd.DataFrame(columns)


def compute_forecast(
    models: list[FittedModel],
    rng: Generator,
    horizon: int,
    threshold: float | None,
    is_density_term_nonsignificant: bool,
) -> Forecast:
    """Simulate `_PATH_COUNT` paths of `horizon` years from each of `models`, the chosen one first.

    The probability of a count below `threshold` is that of the first model. If
    `is_density_term_nonsignificant`, it is averaged with that of the density-independent model. An
    average over all models would let spurious density dependence understate the risk to a declining
    population.
    """
    quantiles, path_counts, probabilities = [], [], []
    for model in models:
        paths = model.simulate_paths(rng, _PATH_COUNT, horizon).T
        path_counts.append(paths.shape[1])
        if threshold is not None:
            probabilities.append(np.logical_or.accumulate(paths < np.log(threshold)).mean(axis=1))
        paths.sort(axis=1)  # several times as fast as `np.quantile`
        quantiles.append(_interpolate_quantiles(paths))
    counts = np.where(np.array(quantiles) > -MAX_LOG_SIZE, np.exp(quantiles), 0.0)
    averaged_indices = [
        index
        for index, model in enumerate(models)
        if index == 0
        or (is_density_term_nonsignificant and not model.candidate.is_density_dependent)
    ]
    risk = None
    if probabilities:
        risk = QuasiExtinctionRisk.from_probabilities(
            np.array(probabilities), np.array(path_counts), averaged_indices
        )
    return Forecast(
        models, counts, risk, [models[index].candidate.name for index in averaged_indices]
    )


def _interpolate_quantiles(sorted_values: Array) -> Array:
    """Return the (levels, years) quantiles of (years, paths) `sorted_values`."""
    fraction, lower_indices = np.modf(_QUANTILE_LEVELS * (sorted_values.shape[1] - 1))
    low, high = (sorted_values[:, lower_indices.astype(int) + step] for step in (0, 1))
    return (low + fraction * (high - low)).T


def _describe_removal_sources(is_missing: Array) -> Array:
    return np.where(is_missing, "drawn", "given")


def _describe_sources(is_continued: Array, is_drawn: Array) -> Array:
    """Label the source of each year's covariates, from two (years, covariates) masks."""
    if not is_drawn.shape[1]:
        return np.full(len(is_drawn), "none")
    sources = np.array(["given", "continued", "drawn", "continued and drawn"])
    return sources[is_continued.any(axis=1) + 2 * is_drawn.any(axis=1)]
