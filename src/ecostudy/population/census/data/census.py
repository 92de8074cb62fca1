"""One population's yearly data, and the transitions to which every candidate is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ecostudy.population.census.data.harvest import Harvest
from ecostudy.population.census.data.transform import Transform
from ecostudy.population.model.family import Transitions
from ecostudy.provenance import Provenance
from ecostudy.typing import Array


@dataclass(frozen=True)
class Census:
    """The data of every year from the first count to the last.

    A transition is the step from one year to the next. Arrays are (years,) unless stated.
    """

    years: Array  # integers, or with the fractional part common to the file's years
    year_texts: dict[float, str]  # year → the file's cell, if the cells are winters or dates
    counts: Array  # NaN for a year without a count
    covariate_names: tuple[str, ...]
    # Shape (census and forecast years, covariates); row i applies to the growth from years[i].
    covariates: Array
    continued_covariates: Array  # `covariates`, with NaN filled where a trend is continued
    levels: dict[str, list[str]]  # categorical covariate → its levels coded 0 and 1
    transforms: dict[str, Transform]  # for each covariate that is an expression
    lag: int  # the growth from year t uses the covariates of year t − lag
    delay: int  # the number of earlier counts that each transition requires
    harvest: Harvest | None
    notes: tuple[str, ...]  # the decisions made in reading the data
    provenance: Provenance
    uncounted_years: tuple[float, ...]  # years with a row before the first count or after the last

    def get_years(self, indices: ArrayLike) -> Array:
        """Return the years at `indices`, which may lie before the first year or after the last."""
        return np.round(self.years[0] + np.asarray(indices), 9)

    def get_year_columns(self, indices: Array) -> dict[str, Array]:
        """Return the output columns `year` and, if the file has year texts, `year_label`."""
        columns = {"year": self.get_years(indices)}
        if self.year_texts:
            texts = [self.year_texts.get(year) for year in columns["year"].tolist()]
            columns["year_label"] = np.array(texts, dtype=object)
        return columns

    @cached_property
    def log_size_preharvest(self) -> Array:
        """ln N in each year before removals, which is the size at the end of a transition."""
        if self.harvest is None or self.harvest.is_after_count:
            return np.log(self.counts)
        return np.log(self.counts + self.harvest.removals[: len(self.counts)])

    @cached_property
    def log_size_postharvest(self) -> Array:
        """ln N in each year after removals, which is the size at the start of a transition."""
        if self.harvest is None or not self.harvest.is_after_count:
            return np.log(self.counts)
        return np.log(self.counts - self.harvest.removals[: len(self.counts)])

    @property
    def log_retention(self) -> Array:
        """ln of the proportion of the population that remains after each year's removals."""
        return self.log_size_postharvest - self.log_size_preharvest

    @cached_property
    def has_history(self) -> Array:
        """For each year, whether the size is known in all of the `delay` preceding years."""
        has_size = np.concatenate(
            [np.zeros(self.delay, dtype=bool), ~np.isnan(self.log_size_postharvest)]
        )
        window_indices = np.arange(len(self.years)) + np.arange(self.delay)[:, None]
        return np.logical_and.reduce(has_size[window_indices])

    @cached_property
    def _exclusion_reasons(self) -> Array:
        """For each year but the last, why it starts no transition, or "" if it starts one."""
        is_missing = np.isnan(self.covariates[: len(self.years) - 1])
        reasons = np.full(len(is_missing), "", dtype=object)
        # A later reason replaces an earlier one.
        reasons[~self.has_history[:-1]] = "the delay needs earlier years"
        for year_index in np.flatnonzero(is_missing.any(axis=1)):
            missing_names = np.compress(is_missing[year_index], self.covariate_names)
            reasons[year_index] = f"no {' or '.join(missing_names)}"
        if self.harvest:
            is_harvest_missing = np.isnan(
                self.log_size_preharvest[1:] - self.log_size_postharvest[:-1]
            )
            reasons[is_harvest_missing] = f"no {self.harvest.column}"
        reasons[np.isnan(self.counts[1:])] = "no count the next year"
        reasons[np.isnan(self.counts[:-1])] = "no count"
        return reasons

    @cached_property
    def start_indices(self) -> Array:
        """(transitions,): the index of the year in which each transition starts."""
        return np.flatnonzero(self._exclusion_reasons == "")

    @property
    def excluded_years(self) -> dict[float, str]:
        """Each year that starts no transition, mapped to the reason."""
        reasons = dict(zip(self.years[:-1].tolist(), self._exclusion_reasons, strict=True))
        reasons |= dict.fromkeys(self.uncounted_years, "no count")
        return {year: reason for year, reason in sorted(reasons.items()) if reason}

    @property
    def log_start_size(self) -> Array:
        """(transitions,): ln N at the start of each transition, after removals."""
        return self.log_size_postharvest[self.start_indices]

    @property
    def growth(self) -> Array:
        """(transitions,): the change in ln N over each transition, excluding removals."""
        return self.log_size_preharvest[self.start_indices + 1] - self.log_start_size

    @cached_property
    def transitions(self) -> Transitions:
        """The data as a batch of one series. Delayed ln N is appended to the covariates."""
        lagged_indices = self.start_indices - np.arange(1, self.delay + 1)[:, None]
        lagged_log_sizes = self.log_size_postharvest[lagged_indices]
        covariates = np.concatenate([self.covariates[self.start_indices].T, lagged_log_sizes])
        return Transitions(self.log_start_size[None], covariates[:, None], self.growth[None])
