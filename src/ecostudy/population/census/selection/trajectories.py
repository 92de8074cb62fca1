"""Simulate a growth model over a census's years, or over the years that follow them."""

import itertools

import numpy as np
from numpy.random import Generator

from ecostudy.population.census.data.census import Census
from ecostudy.population.census.fits import random_cache
from ecostudy.population.model.family import Growth, Transitions
from ecostudy.population.model.projection import project_log_size
from ecostudy.typing import Array

MAX_LOG_SIZE = 700.0  # the bound on |ln N| within which N neither overflows nor underflows


def simulate_transitions(
    census: Census,
    growth: Growth,
    noise_sd: float,
    rng: Generator,
    series_count: int,
    is_density_dependent: bool,
) -> Transitions:
    """Simulate `series_count` series with the census's covariates, gaps and proportions removed.

    The process continues unobserved through a gap. Restarting it from the observed count after the
    gap would condition it on the data, and make random walks appear density-dependent.
    """
    delay, start_index = census.delay, census.start_indices[0]
    steps = census.start_indices - start_index
    path = np.empty((delay + steps[-1] + 2, series_count))
    path[: delay + 1] = census.log_size_postharvest[start_index - delay : start_index + 1, None]
    shocks = path[delay + 1 :]
    np.multiply(
        random_cache.draw_cached(rng, "standard_normal", size=(series_count, len(shocks))),
        noise_sd,
        out=shocks,
    )
    covariates = _sample_covariates(census, start_index, shocks.shape, rng)
    if census.harvest:
        log_retention = _sample_log_retention(census, rng, shocks.shape)
        observed = census.log_retention[start_index + 1 :][: len(shocks), None]
        log_retention = np.where(np.isnan(observed), log_retention, observed)
        shocks += log_retention
    if is_density_dependent:
        project_log_size(growth, path[delay], covariates, shocks, list(path[:delay][::-1]))
    else:  # growth does not depend on N, so all years are computed at once
        shocks += growth(path[0], covariates.swapaxes(0, 1))
        for previous, current in itertools.pairwise(path[delay:]):
            current += previous

    log_size, covariates = path[delay + steps], census.transitions.covariates
    if delay:
        lagged_log_sizes = path[delay + steps - np.arange(1, delay + 1)[:, None]].transpose(0, 2, 1)
        covariates = np.concatenate(
            [covariates[:-delay].repeat(series_count, axis=1), lagged_log_sizes]
        )
    simulated_growth = shocks[steps]
    with np.errstate(invalid="ignore"):
        simulated_growth -= log_size
    if census.harvest:
        simulated_growth -= log_retention[steps]
    return Transitions(log_size.T, covariates, simulated_growth.T)


def simulate_future_counts(
    census: Census, growth: Growth, noise_sd: Array, rng: Generator, horizon: int, is_delayed: bool
) -> Array:
    """Simulate (horizon, paths) ln counts, with one path for each element of `noise_sd`.

    If a delayed model needs a year that was not counted, the paths start before that year and
    simulate it.
    """
    path_count, last_index = len(noise_sd), len(census.years) - 1
    start_index = int(np.flatnonzero(census.has_history & ~np.isnan(census.counts))[-1])
    start_index = start_index if is_delayed else last_index
    shocks = noise_sd * random_cache.draw_cached(
        rng, "standard_normal", size=(path_count, last_index - start_index + horizon)
    )
    covariates = _sample_covariates(census, start_index, shocks.shape, rng)
    recorder = _HarvestRecorder(census, rng, path_count)
    initial_log_size = recorder.apply_year(start_index, np.full(path_count, np.nan))
    lagged_log_sizes = [
        np.full(path_count, census.log_size_postharvest[start_index - lag])
        for lag in range(1, census.delay + 1)
    ]
    project_log_size(
        growth,
        initial_log_size,
        covariates,
        shocks,
        lagged_log_sizes,
        post_step=lambda step, preharvest: recorder.apply_year(start_index + step + 1, preharvest),
    )
    return np.array(recorder.log_counts[-horizon:])


class _HarvestRecorder:
    """Subtracts each year's removals from the paths of a forecast, and records the ln counts."""

    def __init__(self, census: Census, rng: Generator, path_count: int) -> None:
        self.census, self.rng = census, rng
        self.log_counts: list[Array] = []
        self.is_extinct = np.zeros(path_count, dtype=bool)

    def apply_year(self, year_index: int, preharvest: Array) -> Array:
        """Record the count at `year_index`, and convert (paths,) preharvest ln N to postharvest.

        An observed count replaces the simulated value.
        """
        census, harvest = self.census, self.census.harvest
        is_after_count = harvest is None or harvest.is_after_count
        if year_index < len(census.counts) and not np.isnan(census.counts[year_index]):
            self.is_extinct[:] = False
            log_count = np.full(len(preharvest), np.log(census.counts[year_index]))
            postharvest = (
                self._subtract_removals(year_index, log_count) if is_after_count else log_count
            )
        else:
            if self.is_extinct.any():
                preharvest = np.where(self.is_extinct, -np.inf, preharvest)
            postharvest = self._subtract_removals(year_index, preharvest)
            log_count = preharvest if is_after_count else postharvest
            # A path that has overflowed or underflowed keeps its last recorded value.
            if (is_undefined := np.isnan(log_count)).any():
                log_count = np.where(is_undefined, self.log_counts[-1], log_count)
        self.log_counts.append(log_count.clip(-MAX_LOG_SIZE, MAX_LOG_SIZE))
        return postharvest

    def _subtract_removals(self, year_index: int, log_size: Array) -> Array:
        """Return ln N after removals, resampled if missing, and mark the paths that go extinct."""
        harvest = self.census.harvest
        if harvest is None:
            return log_size
        if np.isnan(removals := harvest.removals[year_index]):
            return log_size + _sample_log_retention(self.census, self.rng, log_size.shape)
        with np.errstate(all="ignore"):
            remaining = np.exp(log_size) - removals
            self.is_extinct |= remaining <= 0
            return np.log(np.maximum(remaining, 0))


def _sample_covariates(
    census: Census, start_index: int, shape: tuple[int, ...], rng: Generator
) -> Array:
    """Return (steps, covariates, series or 1) covariates for the years from `start_index`.

    `shape` is (steps, series). Values that are neither observed nor continued are resampled from
    the fitted years.
    """
    step_count, series_count = shape
    values = census.continued_covariates[start_index : start_index + step_count, :, None]
    if not np.isnan(values).any():
        return values
    donor_indices = random_cache.draw_cached(
        rng, "integers", len(census.start_indices), size=(series_count, step_count)
    )
    resampled = census.covariates[census.start_indices].T.take(donor_indices, axis=1).swapaxes(0, 1)
    has_value = ~np.isnan(values[..., 0])
    for name, transform in census.transforms.items():
        if len(transform.variables) > 1:
            column = resampled[:, census.covariate_names.index(name)]
            transform.resample_partly_known(
                start_index + np.arange(step_count), census.start_indices[donor_indices], column
            )
    resampled[has_value] = values[has_value]
    return resampled


def _sample_log_retention(census: Census, rng: Generator, shape: tuple[int, ...]) -> Array:
    """Resample `census.log_retention` from the years in which it is known."""
    log_retention = census.log_retention
    return rng.choice(log_retention[~np.isnan(log_retention)], shape)
