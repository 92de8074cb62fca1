"""Convergence and identifiability diagnostics of a fit, and its delta-method intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ecostudy.occupancy.model.covariance import Z_95
from ecostudy.occupancy.model.linear_likelihood import PackedSurveys, evaluate_likelihood
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, Status
from ecostudy.occupancy.survey.inference.pipeline import (
    INTERVAL_LAMBDA,
    FitPipeline,
    MultistartEstimate,
)
from ecostudy.typing import Array

CONVERGED, BOUNDARY, FAILED = Status.CONVERGED.label, Status.BOUNDARY.label, Status.FAILED.label
NOT_IDENTIFIABLE, SEVERAL_OPTIMA = "not identifiable", "several optima"
OPTIMUM_TOLERANCE = 0.01  # solutions this close in every coefficient are one optimum
_MAX_STANDARD_ERROR = 10.0  # on the logit scale, for a standardised column
_EXTREME_LOGIT = 12.0
_MAX_COMPETING_DIFFERENCE = 2.0  # in log-likelihood, between the best and a competing optimum

# Maps coefficients to values of shape (n,) and their gradients, of shape (n, coefficients)
DifferentiableFunction = Callable[[Array], tuple[Array, Array]]


def build_linear_function(contrasts: Array, offset: Array | float = 0.0) -> DifferentiableFunction:
    """Build the function `contrasts @ coefficients + offset`, with its gradient."""
    return lambda coefficients: (contrasts @ coefficients + offset, contrasts)


@dataclass(frozen=True)
class Optimum:
    """An optimum and its eigendecomposed information, in the coordinates of the scaled columns."""

    coefficients: Array
    log_likelihood: float
    posterior: Array
    eigenvectors: Array  # of the penalised information
    variances: Array  # along each eigenvector
    is_near_singular: Array  # whether each eigenvalue is near zero
    degrees_of_freedom: float  # fewer than the coefficients under a penalty

    @property
    def covariance(self) -> Array:
        return (self.eigenvectors * self.variances) @ self.eigenvectors.T

    def compute_wald_intervals(self, function: DifferentiableFunction) -> Array:
        """Return (3, n) standard errors and 95% limits; NaN along near-singular directions."""
        estimate, gradients = function(self.coefficients)
        variance_components = (gradients @ self.eigenvectors) ** 2 * self.variances
        error = np.sqrt(variance_components.sum(axis=1))
        singular_variance = variance_components[:, self.is_near_singular].sum(axis=1)
        regular_variance = variance_components[:, ~self.is_near_singular].sum(axis=1)
        is_undetermined = singular_variance > regular_variance
        is_undetermined |= ~(error < _MAX_STANDARD_ERROR * np.linalg.norm(gradients, axis=1))
        return np.where(
            is_undetermined, np.nan, [error, estimate - Z_95 * error, estimate + Z_95 * error]
        )


@dataclass(frozen=True)
class FitDiagnostics:
    """The status of one fit, and the optima from which its intervals are computed."""

    status: str
    optimum: Optimum
    interval_optimum: Optimum  # equals `optimum`, unless a penalty would bias the intervals
    regularised_optimum: Optimum | None  # the ridge refit of a near-singular fit
    objective_differences: list[float]  # between the best optimum and each other one
    competing_optima: Array  # the coefficients of those within 2 of the best

    def inflate_variances(self, c_hat: float) -> FitDiagnostics:
        """Return a copy whose interval variances are multiplied by the overdispersion `c_hat`."""

        def inflate_optimum(optimum: Optimum) -> Optimum:
            return replace(optimum, variances=c_hat * optimum.variances)

        regularised = self.regularised_optimum and inflate_optimum(self.regularised_optimum)
        return replace(
            self,
            interval_optimum=inflate_optimum(self.interval_optimum),
            regularised_optimum=regularised,
        )

    def compute_probability_intervals(self, logit_function: DifferentiableFunction) -> Array:
        """Transform `compute_intervals` of `logit_function` to the probability scale."""
        intervals = self.compute_intervals(logit_function)
        centre = intervals[0]
        if self.interval_optimum.coefficients is not self.optimum.coefficients:
            centre = logit_function(self.interval_optimum.coefficients)[0]
        error = intervals[1] * expit(centre) * expit(-centre)
        intervals = expit(intervals)
        intervals[1] = error
        return intervals

    def compute_intervals(self, function: DifferentiableFunction) -> Array:
        """Return the (4, n) estimates, standard errors and 95% limits, by the delta method.

        The last three are NaN where the data do not determine them, where a competing optimum lies
        outside the limits, and where the optimiser did not converge.
        """
        estimate = function(self.optimum.coefficients)[0]
        error, lower, upper = self.interval_optimum.compute_wald_intervals(function)
        if self.regularised_optimum:
            # Treating occupancy as exactly 1 would bias detection down and narrow its interval.
            _, low, high = self.regularised_optimum.compute_wald_intervals(function)
            lower, upper = np.minimum(lower, low), np.maximum(upper, high)
        is_undetermined = np.full(len(error), self.status in (Status.STOPPED_EARLY.label, FAILED))
        for competing_optimum in self.competing_optima:
            is_undetermined |= np.abs(function(competing_optimum)[0] - estimate) > Z_95 * error
        return np.array([estimate, *np.where(is_undetermined, np.nan, [error, lower, upper])])


def diagnose_fits(
    pipeline: FitPipeline, observed: Array, estimate: MultistartEstimate
) -> list[FitDiagnostics]:
    """Diagnose the fit to each survey of `observed`, of shape (surveys, sites, visits)."""
    best, surveys = estimate.best, pipeline.pack_surveys(observed)
    optima = interval_optima = _build_optima(
        pipeline, surveys, best, pipeline.penalty.take(estimate.lambda_indices)
    )
    if pipeline.is_penalised:
        capped_penalty = pipeline.capped_penalty.take(estimate.lambda_indices)
        start = np.nan_to_num(best.coefficients)[:, None]
        fits = pipeline.estimator.solve(
            surveys, pipeline.capped_penalty.take(estimate.lambda_indices[:, None]), start
        )
        interval_optima = _build_optima(
            pipeline, surveys, SolverResult(*(field[:, 0] for field in fits)), capped_penalty
        )
    regularised_optima = _fit_regularised_optima(
        pipeline,
        surveys,
        [i for i, optimum in enumerate(interval_optima) if optimum.is_near_singular.any()],
    )
    max_logits = [
        np.abs(values).reshape(len(observed), -1).max(axis=1)
        for values in pipeline.compute_logits(np.nan_to_num(best.coefficients))
    ]
    diagnostics = []
    for index, status in enumerate(map(Status, best.status)):
        differences, other_coefficients = _find_other_optima(estimate, index)
        status_label = status.label
        if optima[index].is_near_singular.any() and status != Status.FAILED:
            is_extreme = max(values[index] for values in max_logits) > _EXTREME_LOGIT
            status_label = BOUNDARY if is_extreme else NOT_IDENTIFIABLE
        elif status_label == CONVERGED and pipeline.is_aliased.any():
            status_label = NOT_IDENTIFIABLE
        elif status_label == CONVERGED and (differences < _MAX_COMPETING_DIFFERENCE).any():
            status_label = SEVERAL_OPTIMA
        distinct_differences = sorted(
            {abs(round(difference, 2)) for difference in differences.tolist()}
        )
        diagnostics.append(
            FitDiagnostics(
                status_label,
                optima[index],
                interval_optima[index],
                regularised_optima.get(index),
                distinct_differences,
                other_coefficients[differences < _MAX_COMPETING_DIFFERENCE],
            )
        )
    return diagnostics


def _fit_regularised_optima(
    pipeline: FitPipeline, surveys: PackedSurveys, indices: list[int]
) -> dict[int, Optimum]:
    """Refit `surveys[indices]` with ridge `INTERVAL_LAMBDA` on all coefficients, intercepts too."""
    if not indices:
        return {}
    selected_surveys = surveys.take(np.array(indices))
    ridge = np.full((len(indices), sum(surveys.term_counts)), INTERVAL_LAMBDA)
    penalty = Penalty(ridge, np.zeros_like(ridge))
    fits = pipeline.estimator.solve(
        selected_surveys, penalty.take(slice(1)), np.zeros(ridge.shape[1])
    )
    optima = _build_optima(
        pipeline, selected_surveys, SolverResult(*(field[:, 0] for field in fits)), penalty
    )
    return dict(zip(indices, optima, strict=True))


def _build_optima(
    pipeline: FitPipeline, surveys: PackedSurveys, fits: SolverResult, penalty: Penalty
) -> list[Optimum]:
    """Eigendecompose each fit's penalised observed information.

    Each survey has one fit and one row of `penalty`.
    """
    coefficients = np.nan_to_num(fits.coefficients)
    evaluation = evaluate_likelihood(
        surveys, np.arange(len(surveys)), coefficients, information="observed", with_posterior=True
    )
    optima = []
    for index, is_free in enumerate(penalty.compute_free_mask(coefficients)):
        ridge = penalty.ridge[index]
        information = np.nan_to_num(evaluation.information[index])[np.ix_(is_free, is_free)]
        eigenvalues, free_eigenvectors = np.linalg.eigh(information + np.diag(ridge[is_free]))
        eigenvectors = np.zeros((len(is_free), len(eigenvalues)))
        eigenvectors[is_free] = free_eigenvectors
        is_outside_null_space = np.linalg.norm(pipeline.null_space.T @ eigenvectors, axis=0) < 0.999
        eigenvectors = eigenvectors[:, is_outside_null_space]
        eigenvalues = eigenvalues[is_outside_null_space]
        is_near_singular = eigenvalues < _MAX_STANDARD_ERROR**-2
        is_near_singular[0] |= fits.status[index] == Status.BOUNDARY
        variances = 1 / np.where(
            is_near_singular, np.clip(eigenvalues, 1e-8, _MAX_STANDARD_ERROR**-2), eigenvalues
        )
        optima.append(
            Optimum(
                coefficients=coefficients[index],
                log_likelihood=float(evaluation.log_likelihood[index]),
                posterior=evaluation.posterior[index],
                eigenvectors=eigenvectors,
                variances=variances,
                is_near_singular=is_near_singular,
                degrees_of_freedom=float(len(eigenvalues) - (ridge @ eigenvectors**2) @ variances),
            )
        )
    return optima


def _find_other_optima(estimate: MultistartEstimate, index: int) -> tuple[Array, Array]:
    """Return the objective differences and coefficients of survey `index`'s non-best optima."""
    starts, best = estimate.starts, estimate.best
    distance = np.abs(starts.coefficients[index] - best.coefficients[index]).max(axis=1)
    is_other = (distance > OPTIMUM_TOLERANCE) & (starts.status[index] <= Status.BOUNDARY)
    differences = best.objective[index] - starts.objective[index, is_other]
    return differences, starts.coefficients[index, is_other]
