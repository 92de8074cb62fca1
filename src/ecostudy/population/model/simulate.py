"""Simulate population series on the log scale, where sizes of 1e67 and more do not overflow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ecostudy.population.model.family import Growth, Transitions
from ecostudy.population.model.linear.ricker import COVARIATES
from ecostudy.population.model.projection import project_log_size
from ecostudy.typing import Array

_EXTINCTION_LOG_SIZE = float(np.log(np.finfo(float).tiny))  # below this ln N, N underflows


class SimulationShape(NamedTuple):
    """The dimensions that all series of a batch share."""

    step_count: int
    horizon: int
    test_draw_count: int
    has_observation_error: bool

    @property
    def normal_counts(self) -> list[int]:
        """Standard normals per series: covariates, process noise, test noise, observation error."""
        return [
            len(COVARIATES) * (self.step_count + self.horizon),
            self.step_count,
            self.horizon * self.test_draw_count,
            (self.step_count + 1) * self.has_observation_error,
        ]


class Dynamics(NamedTuple):
    """Parameters of the data-generating model, each with shape (series,)."""

    initial_size: Array
    growth_rate: Array  # a
    density_effect: Array  # b; the equilibrium is −a/b under every feedback
    theta: Array  # the shape parameter of the feedback
    x1_effect: Array  # c
    x2_effect: Array  # d
    noise_sd: Array
    count_sd: Array
    autocorrelation: Array


class SimulatedSeries(NamedTuple):
    """A batch of simulated series, with draws of their future sizes."""

    log_count: Array  # (series, steps + 1), with observation error
    covariates: Array  # (series, covariates, steps + horizon)
    future: Array  # (test draws, series): the true ln N, `horizon` steps after the last count
    is_extinct: Array  # (series,)
    has_overflowed: Array

    @property
    def transitions(self) -> Transitions:
        """The observed counts and their covariates, as input for a family."""
        step_count = self.log_count.shape[1] - 1
        with np.errstate(invalid="ignore"):
            growth = self.log_count[:, 1:] - self.log_count[:, :-1]
        return Transitions(
            self.log_count[:, :-1], self.covariates[..., :step_count].swapaxes(0, 1), growth
        )


# Builds the density-dependent term of growth. The remaining terms are a + c·X1 + d·X2.
Feedback = Callable[[Dynamics], Growth]


def build_zero_feedback(dynamics: Dynamics) -> Growth:
    """Build the density term of density-independent growth, which is 0."""
    return lambda log_size, covariates: np.zeros(())


def build_ricker_feedback(dynamics: Dynamics) -> Growth:
    """Build the Ricker term b·N."""
    return lambda log_size, covariates: dynamics.density_effect * np.exp(log_size)


def build_gompertz_feedback(dynamics: Dynamics) -> Growth:
    """Build the Gompertz term −a·(1 + ln(N / K)), where K = −a/b."""
    a = dynamics.growth_rate
    log_equilibrium = np.log(-dynamics.growth_rate / dynamics.density_effect)
    return lambda log_size, covariates: -a * (1 + (log_size - log_equilibrium))


def build_theta_logistic_feedback(dynamics: Dynamics) -> Growth:
    """Build the theta-logistic term −a·(N / K)^θ, where K = −a/b."""
    a = dynamics.growth_rate
    log_equilibrium = np.log(-dynamics.growth_rate / dynamics.density_effect)
    return lambda log_size, covariates: -a * np.exp(dynamics.theta * (log_size - log_equilibrium))


def build_hassell_feedback(dynamics: Dynamics) -> Growth:
    """Build the Hassell term −θ·ln(1 + kN), where k puts the equilibrium at −a/b."""
    a, c = dynamics.growth_rate, dynamics.theta
    log_k = a / c + np.log(-np.expm1(-a / c)) - np.log(-a / dynamics.density_effect)
    return lambda log_size, covariates: -c * np.logaddexp(0, log_k + log_size)


def build_beverton_holt_feedback(dynamics: Dynamics) -> Growth:
    """Build the Beverton–Holt term, which is the Hassell term with θ = 1."""
    return build_hassell_feedback(dynamics._replace(theta=np.ones(())))


def build_step_feedback(dynamics: Dynamics) -> Growth:
    """Build a step function: growth is a for N < −a/b, and −θ·a otherwise."""
    a = dynamics.growth_rate
    log_equilibrium = np.log(-dynamics.growth_rate / dynamics.density_effect)
    return lambda log_size, covariates: -a * (1 + dynamics.theta) * (log_size >= log_equilibrium)


def simulate_series(
    shape: SimulationShape, dynamics: Dynamics, feedback: Growth, normals: Array
) -> SimulatedSeries:
    """Simulate series and their test draws from standard normals.

    The normals have shape (series, sum(shape.normal_counts)).
    """
    series_count, step_count = len(normals), shape.step_count
    covariates, noise, test_noise, observation_noise = np.split(
        normals, np.cumsum(shape.normal_counts[:-1]), axis=1
    )
    covariates = covariates.reshape(series_count, len(COVARIATES), -1)
    covariates = _apply_ar1_filter(covariates, dynamics.autocorrelation)
    exogenous_growth = covariates[:, 0] * dynamics.x1_effect[:, None]
    exogenous_growth += covariates[:, 1] * dynamics.x2_effect[:, None]
    exogenous_growth += dynamics.growth_rate[:, None]
    exogenous_growth[:, :step_count] += noise * dynamics.noise_sd[:, None]

    # Time is axis 0 here, so that each step operates on contiguous memory.
    log_size = np.empty((step_count + 1, series_count))
    log_size[0] = np.log(dynamics.initial_size)
    log_size[1:] = exogenous_growth[:, :step_count].T
    project_log_size(feedback, log_size[0], covariates.T[:step_count], log_size[1:])
    shocks = np.multiply(test_noise.T, dynamics.noise_sd, order="C").reshape(
        shape.horizon, -1, series_count
    )
    shocks += exogenous_growth.T[step_count:, None]
    future = project_log_size(feedback, log_size[-1:], covariates.T[step_count:], shocks)[-1]
    with np.errstate(all="ignore"):
        has_overflowed = ~np.isfinite(log_size[-1] + future.sum(axis=0))
        is_extinct = ~has_overflowed & (log_size.min(axis=0) < _EXTINCTION_LOG_SIZE)
    log_count = np.ascontiguousarray(log_size.T)
    if shape.has_observation_error:
        log_count += observation_noise * dynamics.count_sd[:, None]
    return SimulatedSeries(log_count, covariates, future, is_extinct, has_overflowed)


def _apply_ar1_filter(white_noise: Array, correlation: Array) -> Array:
    """Convert white noise to a stationary AR(1) process of variance 1, along the last axis."""
    if not correlation.any():
        return white_noise
    correlation = correlation[:, None]
    process = white_noise * np.sqrt(1 - correlation**2)[..., None]
    process[..., 0] = white_noise[..., 0]
    for step in range(1, white_noise.shape[-1]):
        process[..., step] += correlation * process[..., step - 1]
    return process
