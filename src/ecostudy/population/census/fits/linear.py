"""Fit a candidate that is linear in its coefficients by least squares, with t intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ecostudy.population.census.fits import random_cache
from ecostudy.population.census.fits.protocols import (
    CoefficientTable,
    IntervalEstimate,
    ParameterDraws,
    compute_t_quantile,
    draw_noise_sd,
)
from ecostudy.population.model.family import Growth, Transitions
from ecostudy.population.model.linear.family import LinearFamily, LinearTerms
from ecostudy.population.model.linear.least_squares import NestedFits, fit_nested
from ecostudy.typing import Array


@dataclass(frozen=True)
class RegressionFit:
    """The `FamilyFit` of a linear candidate, whose design matrix has the terms `columns`."""

    family: LinearFamily
    columns: LinearTerms
    data: Transitions

    @cached_property
    def _table(self) -> Array:
        """(1, columns + 1, transitions): the design matrix, with the response as its last row."""
        return self.family.build_table(self.columns, self.data)

    @cached_property
    def _fits(self) -> NestedFits:
        return fit_nested(self._table)

    @cached_property
    def _estimates(self) -> Array:
        return self._fits.compute_coefficients()[:, -1, 0]

    @cached_property
    def _inverse_factor(self) -> Array:
        """R⁻¹ of the QR decomposition. The covariance of the estimates is σ² R⁻¹ R⁻ᵀ."""
        factor = self._fits.inverse_factor[..., 0]
        return factor * np.sign(np.diag(factor))  # makes the draws invariant to units

    @property
    def _residual_df(self) -> int:
        return self.data.growth.size - len(self.columns)

    @property
    def growth(self) -> Growth:
        return self.family.build_growth(self.columns, self._estimates)

    @cached_property
    def noise_sd(self) -> float:
        return float(np.sqrt(self._fits.residual_sum[-1, 0] / self._residual_df))

    @property
    def coefficients(self) -> CoefficientTable:
        density_covariates = {"", *(term.covariate for term in self.columns if term.density)}
        return CoefficientTable(
            term=[term.name for term in self.columns],
            standard_error=self.noise_sd * np.linalg.norm(self._inverse_factor, axis=1),
            interval=self._compute_interval(np.eye(len(self.columns))),
            is_density_related=np.array(
                [term.covariate in density_covariates for term in self.columns]
            ),
        )

    @property
    def design(self) -> Array:
        return self._table[0, :-1]

    @property
    def linear_terms(self) -> dict[str, Array]:
        return {term.name: row for term, row in zip(self.columns, self.design, strict=True)}

    @property
    def loo_residuals(self) -> Array:
        return self._fits.compute_loo_residuals(self._table)[-1, 0]

    @property
    def has_limit_at_zero(self) -> bool:
        return not any(term.is_logarithmic for term in self.columns)

    def compute_mean_growth(self, log_size: Array) -> IntervalEstimate:
        return self._compute_interval(
            self.family.compute_term_means(self.columns, self.data.covariates, log_size)
        )

    def _compute_interval(self, weights: Array) -> IntervalEstimate:
        """Compute t intervals for the linear combinations in (columns, combinations) `weights`."""
        estimate = self._estimates @ weights
        standard_errors = self.noise_sd * np.linalg.norm(self._inverse_factor.T @ weights, axis=0)
        half_width = compute_t_quantile(self._residual_df) * standard_errors
        return IntervalEstimate(estimate, estimate - half_width, estimate + half_width)

    def draw_parameters(self, rng: Generator, path_count: int) -> ParameterDraws:
        """Draw σ, then coefficients from their normal distribution given σ, for each path."""
        noise_sd = draw_noise_sd(rng, self.noise_sd, self._residual_df, path_count)
        normals = random_cache.draw_cached(
            rng, "standard_normal", size=(path_count, len(self.columns))
        )
        coefficients = self._inverse_factor @ normals
        coefficients *= noise_sd
        coefficients += self._estimates[:, None]
        max_size = np.exp(self.data.log_size.max())
        slopes = self.family.compute_slopes(self.columns, self.data.covariates, max_size)[:, 0]
        growth = self.family.build_growth(self.columns, coefficients)
        return ParameterDraws(
            growth, noise_sd, has_positive_density_slope=slopes @ coefficients > 0
        )
