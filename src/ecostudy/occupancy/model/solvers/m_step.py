"""The M step of EM: two weighted logistic regressions per fit, solved to convergence.

Successive M steps differ little, so Newton's method reuses its Hessian between them. Q is concave,
so a sequence of steps that contracts to zero has reached its maximum. A fit whose steps do not
contract, or that has a lasso penalty, falls back to `maximise_objective`.
"""

from typing import NamedTuple

import numpy as np

from ecostudy.occupancy.model.linear_likelihood import (
    Evaluation,
    PackedSurveys,
    evaluate_likelihood,
)
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import (
    MAX_STEP,
    ConvergenceCriteria,
    Status,
    evaluate_positive_definite,
    is_stationary,
    maximise_objective,
)
from ecostudy.typing import Array

_MAX_DRIFT = 0.02  # max-norm distance from `hessian_point` within which the Hessian is reused
_HESSIAN_LIPSCHITZ = 10.0  # approximate bound on the Hessian's relative change per unit step
_CONTRACTION_FACTOR = 0.7  # upper limit on the ratio of successive step norms


class MStepResult(NamedTuple):
    """The result of one M step, with one row per fit."""

    coefficients: Array
    status: Array
    is_fixed_point: Array  # whether the start was already the maximum


class MStepSolver:
    """Solves successive M steps for a batch of fits, and caches each fit's inverse Hessian."""

    def __init__(
        self,
        surveys: PackedSurveys,
        survey_index: Array,
        penalty: Penalty,
        criteria: ConvergenceCriteria,
    ) -> None:
        self.surveys, self.survey_index, self.penalty = surveys, survey_index, penalty
        # EM converges linearly, so its steps underestimate the distance to the optimum.
        self.criteria = ConvergenceCriteria(tolerance=criteria.tolerance / 5, bound=criteria.bound)
        self.is_smooth = penalty.lasso.max(axis=1) == 0
        fit_count, coefficient_count = penalty.ridge.shape
        # The inverse of Q's penalised information, and the point at which it was computed.
        self.inverse_hessian = np.empty((fit_count, coefficient_count, coefficient_count))
        self.hessian_point = np.full((fit_count, coefficient_count), np.inf)

    def solve(self, rows: Array, start: Array, e_step: Evaluation) -> MStepResult:
        """Maximise the penalised Q for the fits at `rows`, from `start`.

        `e_step` is evaluated at `start`, where the gradients of the log-likelihood and Q are equal.
        """
        result = MStepResult(start.copy(), np.full(len(rows), -1), np.zeros(len(rows), dtype=bool))
        with np.errstate(all="ignore"):
            self._run_newton(rows, e_step, result)
        if len(unsolved := np.flatnonzero(result.status < 0)):
            fits = maximise_objective(
                self.surveys,
                self.survey_index[rows[unsolved]],
                self.penalty.take(rows[unsolved]),
                start[unsolved],
                self.criteria,
                information="complete",
                refresh_interval=8,
                fixed_posterior=e_step.posterior[unsolved],
            )
            result.coefficients[unsolved], result.status[unsolved] = fits.coefficients, fits.status
            result.is_fixed_point[unsolved] = fits.iterations == 0
        return result

    def _run_newton(self, rows: Array, e_step: Evaluation, result: MStepResult) -> None:
        """Update `result` in place by Newton steps. An unconverged fit keeps status −1."""
        tolerance, bound = self.criteria.tolerance, self.criteria.bound
        active = np.flatnonzero(self.is_smooth[rows])
        fit_rows = rows[active]
        points = result.coefficients[active]
        posterior = e_step.posterior[active]
        gradient, previous_norm = e_step.gradient[active], None
        while len(active):
            drift = np.abs(points - self.hessian_point.take(fit_rows, axis=0)).max(axis=1)
            stale = np.flatnonzero(drift > _MAX_DRIFT)
            reusable = np.flatnonzero(drift <= _MAX_DRIFT)
            if len(stale):
                gradient[stale] = self._refresh_hessian(
                    fit_rows[stale], points[stale], posterior[stale]
                )
                drift[stale] = 0.0
            if len(reusable) and previous_norm is not None:
                gradient[reusable] = self._compute_gradient(
                    fit_rows[reusable], points[reusable], posterior[reusable]
                )
            penalised_gradient = gradient - self.penalty.ridge.take(fit_rows, axis=0) * points
            step = np.matvec(self.inverse_hessian.take(fit_rows, axis=0), penalised_gradient)
            step_norm = np.abs(step).max(axis=1)
            # Estimate the error that remains after this step, as a fraction of the step.
            relative_error = _HESSIAN_LIPSCHITZ * (drift + step_norm)
            if previous_norm is None:
                has_small_gradient = is_stationary(
                    np.abs(penalised_gradient).max(axis=1), e_step.log_likelihood[active], tolerance
                )
                result.is_fixed_point[active] = has_small_gradient & (step_norm < tolerance)
                is_valid = step_norm < MAX_STEP
            else:
                relative_error = np.minimum(relative_error, 3 * step_norm / previous_norm)
                is_valid = step_norm < _CONTRACTION_FACTOR * previous_norm
            points += step
            is_valid &= np.abs(points).max(axis=1) < bound
            is_active = is_valid & (step_norm * relative_error >= tolerance)
            previous_norm = step_norm
            if not is_active.all():
                result.coefficients[active] = points
                result.status[active[is_valid & ~is_active]] = Status.CONVERGED
                if not is_active.any():
                    break
                active, fit_rows, points, posterior, gradient, previous_norm = (
                    values[is_active]
                    for values in (active, fit_rows, points, posterior, gradient, previous_norm)
                )

    def _compute_gradient(self, rows: Array, points: Array, posterior: Array) -> Array:
        """Compute the gradient of Q at `points`."""
        evaluation = evaluate_likelihood(
            self.surveys,
            self.survey_index[rows],
            points,
            fixed_posterior=posterior,
            with_value=False,
        )
        return evaluation.gradient

    def _refresh_hessian(self, rows: Array, points: Array, posterior: Array) -> Array:
        """Recompute the cached inverse Hessians at `points`, and return the gradient of Q."""
        evaluation = evaluate_positive_definite(
            self.surveys, self.survey_index[rows], points, "complete", posterior, with_value=False
        )
        np.einsum("fii->fi", evaluation.information)[...] += self.penalty.ridge[rows]
        split = self.surveys.term_counts[0]
        inverse = np.zeros_like(evaluation.information)
        for block in (slice(split), slice(split, None)):  # Q's Hessian is block diagonal
            inverse[:, block, block] = np.linalg.inv(evaluation.information[:, block, block])
        self.inverse_hessian[rows], self.hessian_point[rows] = inverse, points
        return evaluation.gradient
