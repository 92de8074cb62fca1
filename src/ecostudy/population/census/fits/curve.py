"""Fit a curve in N with a shape parameter, with profile intervals rather than Wald intervals.

The model is linear once the shape is fixed, so it is fitted on a grid of shapes. An interval spans
every value that the fit at some shape attains within the F test's limit on the residual sum of
squares. g(N) denotes the curve's density term: N^θ or ln(1 + kN).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.population.census.fits.protocols import (
    CoefficientTable,
    IntervalEstimate,
    ParameterDraws,
    compute_t_quantile,
    draw_noise_sd,
)
from ecostudy.population.model.family import Growth, Transitions
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.population.model.nonlinear.family import NonlinearFit, NonlinearModel
from ecostudy.population.model.nonlinear.shape_interval import compute_shape_interval
from ecostudy.typing import Array

_PROFILE_POINT_COUNT = 200
_PROFILE_LEVEL = 0.9999  # the confidence level of the shape interval that the grid covers


class ShapeEstimate(NamedTuple):
    """The shape parameter θ or k, with its 95% profile interval."""

    parameter: str
    determined: bool  # whether the interval lies inside the search range
    estimate: float  # NaN unless `determined`
    lower: float
    upper: float
    open_below: bool  # whether `lower` is only the lower end of the search range
    open_above: bool  # whether `upper` is only the upper end of the search range


class _ProfileFits(NamedTuple):
    """Linear fits on a grid of shapes, of which the first is the estimated shape.

    The columns are the intercept, the covariates and g(N).
    """

    shape: Array  # (shapes,)
    estimates: Array  # (shapes, columns)
    inverse_factor: Array  # (shapes, columns, columns): R⁻¹, with 0 for a fixed weight
    residual_sum: Array  # (shapes,)


@dataclass(frozen=True)
class CurveFit:
    """The `FamilyFit` of a theta-logistic, Hassell or Beverton–Holt candidate."""

    model: NonlinearModel
    covariate_names: tuple[str, ...]  # all the census's covariates, which `model` indexes
    data: Transitions

    @cached_property
    def _best_fit(self) -> NonlinearFit:
        return self.model.fit(self.data)

    @property
    def _residual_df(self) -> int:
        return self.data.growth.size - self.model.parameter_count

    @property
    def _covariates(self) -> Array:
        """(covariates, transitions): the covariates that the model uses."""
        return self.data.covariates[list(self.model.covariates), 0]

    @property
    def _term_names(self) -> list[str]:
        covariates = [self.covariate_names[index] for index in self.model.covariates]
        density_term = "N^theta" if self.model.curve.takes_log_size else "ln(1 + kN)"
        return ["Intercept", *covariates, density_term]

    @property
    def growth(self) -> Growth:
        return self._best_fit.predict_growth

    @property
    def noise_sd(self) -> float:
        return float(np.sqrt(self._best_fit.residual_sum[0] / self._residual_df))

    @cached_property
    def shape(self) -> ShapeEstimate:
        interval = compute_shape_interval(self._best_fit)._asdict()
        return ShapeEstimate(
            self.model.curve.shape_name, **{key: value.item() for key, value in interval.items()}
        )

    def _compute_density_term(self, log_size: Array, shape: Array) -> Array:
        """Compute g(N) at `log_size` and `shape`, with N in the fit's internal unit."""
        curve = self.model.curve
        return curve.value(curve.compute_state(log_size - self._best_fit.log_unit), shape)

    @cached_property
    def _profile(self) -> _ProfileFits:
        """The regressions at the estimated shape and on a log-spaced grid, except failed ones."""
        curve, best = self.model.curve, self._best_fit
        interval = compute_shape_interval(best, _PROFILE_LEVEL)
        low, high = (
            np.log(np.concatenate([interval.lower, interval.upper]) / best.shape) + best.log_shape
        )
        shapes = np.exp(
            np.concatenate([best.log_shape, np.linspace(low, high, _PROFILE_POINT_COUNT)])
        )
        column_count = len(self._covariates) + 2
        table = np.ones((len(shapes), column_count + 1, self.data.growth.size))
        table[:, 1:-2] = self._covariates
        table[:, -2] = self._compute_density_term(self.data.log_size, shapes[:, None])
        table[:, -1] = self.data.growth
        estimates, inverse_factor = (
            np.empty((len(shapes), column_count)),
            np.zeros((len(shapes), column_count, column_count)),
        )
        if curve.fixed_coefficient is not None:
            estimates[:, -1] = curve.fixed_coefficient
            table[:, -2] = table[:, -1] - curve.fixed_coefficient * table[:, -2]
            table, column_count = table[:, :-1], column_count - 1
        fits = fit_nested(table)
        estimates[:, :column_count] = fits.compute_coefficients()[:, -1].T
        inverse_factor[:, :column_count, :column_count] = fits.inverse_factor.transpose(2, 0, 1)
        is_fitted = ~np.isnan(fits.residual_sum[-1])
        return _ProfileFits(
            *(
                values[is_fitted]
                for values in (shapes, estimates, inverse_factor, fits.residual_sum[-1])
            )
        )

    def _compute_interval(self, weights: Array) -> IntervalEstimate:
        """Compute 95% profile intervals for linear combinations of the coefficients.

        `weights` is (shapes, columns, combinations).
        """
        profile = self._profile
        max_residual_sum = profile.residual_sum[0] * (
            1 + compute_t_quantile(self._residual_df) ** 2 / self._residual_df
        )
        is_accepted = profile.residual_sum <= max_residual_sum
        radius = np.sqrt(max_residual_sum - profile.residual_sum[is_accepted, None])
        centre = np.einsum("sc,scm->sm", profile.estimates, weights)[is_accepted]
        half_width = radius * np.linalg.norm(
            profile.inverse_factor[is_accepted].mT @ weights[is_accepted], axis=1
        )
        return IntervalEstimate(
            centre[0], (centre - half_width).min(axis=0), (centre + half_width).max(axis=0)
        )

    @property
    def coefficients(self) -> CoefficientTable:
        """The coefficients. If the shape is not determined, the intercept and g(N)'s are NaN."""
        curve, shape, profile = self.model.curve, self.shape, self._profile
        weights = np.tile(np.eye(profile.estimates.shape[1]), (len(profile.shape), 1, 1))
        if curve.takes_log_size:  # convert to the user's unit of N
            weights[:, -1, -1] = np.exp(-profile.shape * self._best_fit.log_unit)
        values = np.array(self._compute_interval(weights))
        if not shape.determined:
            values[:, [0, -1]] = np.nan
        terms = self._term_names
        if curve.fixed_coefficient is not None:
            terms, values = terms[:-1], values[:, :-1]
        is_density_related = np.ones(len(terms) + 1, dtype=bool)
        is_density_related[1 : 1 + len(self.model.covariates)] = False
        return CoefficientTable(
            term=[*terms, shape.parameter],
            standard_error=np.full(len(terms) + 1, np.nan),
            interval=IntervalEstimate(*np.c_[values, [shape.estimate, shape.lower, shape.upper]]),
            is_density_related=is_density_related,
        )

    @property
    def design(self) -> Array:
        curve, best = self.model.curve, self._best_fit
        state = curve.compute_state(self.data.log_size[0] - best.log_unit)
        weight_derivative, shape_derivative, _ = curve.derivatives(state, np.exp(best.log_shape))
        density = (
            [shape_derivative]
            if curve.fixed_coefficient is not None
            else [weight_derivative, shape_derivative]
        )
        return np.array([np.ones_like(state), *self._covariates, *density])

    @property
    def linear_terms(self) -> dict[str, Array]:
        """Each term's values. g(N) is included even if the curve fixes its coefficient."""
        best, shape = self._best_fit, np.exp(self._best_fit.log_shape)
        density_term = self._compute_density_term(self.data.log_size[0], shape)
        if self.model.curve.takes_log_size:  # convert to the user's unit of N
            density_term = density_term * np.exp(shape * best.log_unit)
        values = [np.ones_like(density_term), *self._covariates, density_term]
        return dict(zip(self._term_names, values, strict=True))

    @property
    def loo_residuals(self) -> Array:
        return self.model.compute_loo_residuals(self.data)[0]

    @property
    def has_limit_at_zero(self) -> bool:
        return self.shape.determined

    def compute_mean_growth(self, log_size: Array) -> IntervalEstimate:
        profile = self._profile
        weights = np.ones((*profile.estimates.shape, len(log_size)))
        weights[:, 1:-1] = self._covariates.mean(axis=1, keepdims=True)
        weights[:, -1] = self._compute_density_term(log_size, profile.shape[:, None])
        return self._compute_interval(weights)

    def draw_parameters(self, rng: Generator, path_count: int) -> ParameterDraws:
        """Draw each path's shape by its likelihood, then its coefficients as in a regression."""
        profile, residual_df = self._profile, self._residual_df + 1
        residual_sums = np.maximum(profile.residual_sum, np.finfo(float).tiny)
        likelihood = (residual_sums.min() / residual_sums) ** (residual_df / 2)
        shape_indices = rng.choice(len(residual_sums), path_count, p=likelihood / likelihood.sum())
        noise_sd = draw_noise_sd(
            rng, np.sqrt(residual_sums[shape_indices] / residual_df), residual_df, path_count
        )
        normals = rng.standard_normal((path_count, profile.estimates.shape[1]))
        errors = noise_sd * np.einsum("pij,pj->ip", profile.inverse_factor[shape_indices], normals)
        intercept, *effects, weight = profile.estimates[shape_indices].T + errors
        shape = profile.shape[shape_indices]

        def predict_growth(log_size: Array, covariates: Array) -> Array:
            pairs = zip(effects, self.model.covariates, strict=True)
            total = intercept + weight * self._compute_density_term(log_size, shape)
            return sum((effect * covariates[index] for effect, index in pairs), total)

        return ParameterDraws(predict_growth, noise_sd, has_positive_density_slope=weight > 0)
