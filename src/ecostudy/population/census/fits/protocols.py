"""The interface that a census analysis requires of a fitted candidate of any family."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
lazy from scipy.special import stdtrit

from ecostudy.population.census.fits import random_cache
from ecostudy.population.model.family import Growth
from ecostudy.typing import Array


class IntervalEstimate(NamedTuple):
    """Estimates with their 95% limits. A value that is not available is NaN."""

    estimate: Array
    lower: Array
    upper: Array


class CoefficientTable(NamedTuple):
    """A fit's coefficients. Arrays are (terms,)."""

    term: list[str]
    standard_error: Array
    interval: IntervalEstimate
    is_density_related: Array  # true for density terms and the terms confounded with them


class ParameterDraws(NamedTuple):
    """Parameters drawn from their estimated distribution, one set for each forecast path."""

    growth: Growth
    noise_sd: Array  # (paths,)
    has_positive_density_slope: Array  # (paths,): whether growth increases with N


class FamilyFit(Protocol):
    """One candidate fitted to one series."""

    @property
    def growth(self) -> Growth:
        """The growth function at the estimated parameters."""

    @property
    def noise_sd(self) -> float:
        """The estimated standard deviation of the process noise in growth."""

    @property
    def coefficients(self) -> CoefficientTable:
        """The estimates, with standard errors and 95% intervals."""

    @property
    def design(self) -> Array | None:
        """(parameters, transitions): the Jacobian of fitted growth; None for a local model."""

    @property
    def linear_terms(self) -> dict[str, Array]:
        """Each term's (transitions,) values in the linear regression at the estimated shape."""

    @property
    def loo_residuals(self) -> Array:
        """(transitions,): observed growth minus its leave-one-out prediction."""

    @property
    def has_limit_at_zero(self) -> bool:
        """Whether the fit determines the limit of growth as N → 0."""

    def compute_mean_growth(self, log_size: Array) -> IntervalEstimate:
        """Compute growth at each constant `log_size`, averaged over the fitted covariates."""

    def draw_parameters(self, rng: Generator, path_count: int) -> ParameterDraws:
        """Draw `path_count` sets of coefficients and noise standard deviations."""


def compute_t_quantile(residual_df: int) -> float:
    """Return the 0.975 quantile of Student's t, for two-sided 95% limits."""
    return float(stdtrit(residual_df, 0.975))


def draw_noise_sd(
    rng: Generator, estimate: Array | float, residual_df: int, path_count: int
) -> Array:
    """Draw `path_count` values of σ, with σ² scaled inverse chi-square about `estimate`²."""
    return estimate * np.sqrt(
        residual_df / random_cache.draw_cached(rng, "chisquare", residual_df, size=(path_count,))
    )
