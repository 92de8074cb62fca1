"""Fit the local model. It has no coefficients, so its LOO residuals measure all uncertainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ecostudy.population.census.fits.protocols import (
    CoefficientTable,
    IntervalEstimate,
    ParameterDraws,
    draw_noise_sd,
)
from ecostudy.population.model.family import Growth, Transitions
from ecostudy.population.model.local.family import LocalModel
from ecostudy.typing import Array


@dataclass(frozen=True)
class NeighbourFit:
    """The `FamilyFit` of the nearest-neighbour candidate `local`."""

    model: LocalModel
    delay: int  # the number of trailing covariates that hold ln N in earlier years
    data: Transitions

    design = None
    has_limit_at_zero = False

    @property
    def linear_terms(self) -> dict[str, Array]:
        return {}

    @cached_property
    def growth(self) -> Growth:
        return self.model.fit(self.data).predict_growth

    @cached_property
    def loo_residuals(self) -> Array:
        return self.model.compute_loo_residuals(self.data)[0]

    @property
    def noise_sd(self) -> float:
        return float(np.sqrt(np.mean(self.loo_residuals**2)))

    @property
    def coefficients(self) -> CoefficientTable:
        empty = np.empty(0)
        return CoefficientTable(
            [], empty, IntervalEstimate(empty, empty, empty), empty.astype(bool)
        )

    def compute_mean_growth(self, log_size: Array) -> IntervalEstimate:
        log_sizes = log_size[:, None]
        covariates = self.data.covariates.repeat(len(log_size), axis=1)
        covariates[len(covariates) - self.delay :] = log_sizes
        missing_limits = np.full(len(log_size), np.nan)
        return IntervalEstimate(
            self.growth(log_sizes, covariates).mean(axis=1), missing_limits, missing_limits
        )

    def draw_parameters(self, rng: Generator, path_count: int) -> ParameterDraws:
        noise_sd = draw_noise_sd(rng, self.noise_sd, self.data.growth.size - 1, path_count)
        return ParameterDraws(
            self.growth, noise_sd, has_positive_density_slope=np.zeros(path_count, dtype=bool)
        )
