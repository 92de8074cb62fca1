"""The family of growth models with a nonlinear density term and linear covariate effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ecostudy.population.model.family import CandidateFits, Transitions, predict_candidate_growth
from ecostudy.population.model.leave_one_out import compute_loo_residuals, split_row_indices
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.population.model.nonlinear.curves import Curve
from ecostudy.population.model.nonlinear.profile import ShapeProfile
from ecostudy.typing import Array


class NonlinearModel(NamedTuple):
    """A specification for `fit_nonlinear_family`."""

    curve: Curve
    covariates: tuple[int, ...] = ()  # indices into `Transitions.covariates`

    @property
    def parameter_count(self) -> int:
        return self.curve.parameter_count + len(self.covariates)

    def fit(self, data: Transitions) -> NonlinearFit:
        """Fit each series by least squares, with the shape restricted to `curve.shape_range`."""
        series_count, step_count = data.growth.shape
        log_shapes, coefficient, residual_sum = np.full((3, series_count), np.nan)
        if self.parameter_count < step_count:
            with np.errstate(all="ignore"):
                for rows in split_row_indices(series_count, step_count):
                    profile = self.build_profile(data.take(rows))
                    log_shapes[rows] = profile.find_minimum()
                    coefficient[rows], residual_sum[rows] = profile.solve(log_shapes[rows])
        log_shapes[np.isnan(residual_sum)] = np.nan
        return NonlinearFit(self, data, log_shapes, coefficient, residual_sum)

    def build_profile(self, data: Transitions) -> ShapeProfile:
        """Build the profile of the residual sum of squares over the shape parameter."""
        covariates = data.covariates[list(self.covariates)]
        return ShapeProfile.from_transitions(self.curve, data._replace(covariates=covariates))

    def compute_loo_residuals(self, data: Transitions) -> Array:
        """Compute the (series, steps) leave-one-out residuals, by refitting without each step."""
        return compute_loo_residuals(lambda training: self.fit(training).predict_growth, data)


@dataclass(frozen=True)
class NonlinearFit:
    """Least-squares estimates, each with shape (series,), and NaN if the fit is not identified.

    `log_shape` and `density_coefficient` apply to N scaled by the largest N that starts a step.
    """

    model: NonlinearModel
    data: Transitions
    log_shape: Array
    density_coefficient: Array  # b
    residual_sum: Array

    @cached_property
    def log_unit(self) -> Array:
        """The logarithm of the largest N that starts a step."""
        return self.data.log_size.max(axis=1)

    @property
    def empirical_risk(self) -> Array:
        return self.residual_sum / self.data.growth.shape[1]

    @property
    def slope(self) -> Array:
        """The derivative of growth with respect to ln N, at the largest N."""
        return self.density_coefficient * self.model.curve.slope(np.exp(self.log_shape))

    @property
    def shape(self) -> Array:
        """The estimate of θ or k. Report it only where `ShapeInterval.determined` is true."""
        return self.model.curve.unscale_shape(self.log_shape, self.log_unit)

    @cached_property
    def linear_coefficients(self) -> Array:
        """(1 + covariates, series): the intercept a, then each covariate's effect."""
        series_count, step_count = self.data.growth.shape
        table = np.ones((series_count, len(self.model.covariates) + 2, step_count))
        table[:, 1:-1] = self.data.covariates[list(self.model.covariates)].swapaxes(0, 1)
        table[:, -1] = self.data.growth - self._compute_feedback(self.data.log_size.T).T
        return fit_nested(table).compute_coefficients()[:, -1]

    def predict_growth(self, log_size: Array, covariates: Array) -> Array:
        """Predict growth, as a `Growth`.

        The last axis indexes the series. With a single series it may have any length.
        """
        intercept, *effects = self.linear_coefficients
        total = intercept + self._compute_feedback(log_size)
        for effect, index in zip(effects, self.model.covariates, strict=True):
            total = total + effect * covariates[index]
        return total

    def _compute_feedback(self, log_size: Array) -> Array:
        """Compute the density term b·g(N)."""
        curve = self.model.curve
        with np.errstate(all="ignore"):
            state = curve.compute_state(log_size - self.log_unit)
            return self.density_coefficient * curve.value(state, np.exp(self.log_shape))


def fit_nonlinear_family(
    models: Sequence[NonlinearModel], data: Transitions, leave_one_out: bool
) -> CandidateFits:
    """Fit each of `models` to every series. This function is a `Family`."""
    fits = [model.fit(data) for model in models]
    parameter_count = np.array([[model.parameter_count] for model in models])
    risk, loo_risk = np.array([fit.empirical_risk for fit in fits]), None
    if leave_one_out:
        loo_risk = np.array(
            [np.mean(model.compute_loo_residuals(data) ** 2, axis=1) for model in models]
        )
        loo_risk[np.isnan(risk)] = np.nan
    return CandidateFits(
        empirical_risk=risk,
        parameter_count=parameter_count,
        vc_dimension=parameter_count,
        slope=np.array([fit.slope for fit in fits]),
        loo_risk=loo_risk,
        growth=partial(predict_candidate_growth, [fit.predict_growth for fit in fits]),
        has_failed=np.zeros(len(data.growth), dtype=bool),
    )
