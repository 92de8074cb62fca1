"""The EM algorithm of Hutchinson and Dietterich, with optional SQUAREM acceleration.

By default it starts from zeros, and alternates an E step with an M step that is solved to
convergence. It uses neither the observed information nor a start from direct maximisation, so each
method is an independent check of the other. Both solvers have the signature of `solve_direct`.

References:
- Dempster, Laird and Rubin (1977), Maximum likelihood from incomplete data via the EM algorithm,
  Journal of the Royal Statistical Society B 39.
- Varadhan and Roland (2008), Simple and globally convergent methods for accelerating the
  convergence of any EM algorithm, Scandinavian Journal of Statistics 35.
"""

import numpy as np

from ecostudy.occupancy.model.linear_likelihood import (
    Evaluation,
    PackedSurveys,
    evaluate_likelihood,
)
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import (
    BOUNDARY_GRADIENT,
    BOUNDARY_STEP,
    MAX_STEP,
    ConvergenceCriteria,
    SolverResult,
    Status,
    estimate_rounding_error,
)
from ecostudy.occupancy.model.solvers.direct import build_solver_result, flatten_fits
from ecostudy.occupancy.model.solvers.m_step import MStepResult, MStepSolver
from ecostudy.typing import Array

_DEFAULT_CRITERIA = ConvergenceCriteria()
_STEP_LIMIT_FACTOR = 4.0  # by which SQUAREM raises or lowers its maximum step length


class _EMState:
    """The EM iterates of a batch of fits, updated in place.

    `active_rows` indexes the fits that have not terminated.
    """

    def __init__(
        self,
        surveys: PackedSurveys,
        penalty: Penalty,
        criteria: ConvergenceCriteria,
        start: Array | None,
    ) -> None:
        self.surveys, self.criteria = surveys, criteria
        self.survey_index, self.penalty, self.coefficients = flatten_fits(surveys, penalty, start)
        self.m_step = MStepSolver(surveys, self.survey_index, self.penalty, criteria)
        self.iterations = np.zeros(len(self.survey_index), dtype=int)
        self.status = np.full(len(self.survey_index), Status.STOPPED_EARLY.value)
        self.active_rows = np.arange(len(self.survey_index))
        self.current = self.run_e_step(self.coefficients)  # one row per active fit

    def run_e_step(self, points: Array) -> Evaluation:
        """Evaluate the likelihood and the posterior at `points`, one row per active fit."""
        return evaluate_likelihood(
            self.surveys, self.survey_index[self.active_rows], points, with_posterior=True
        )

    def run_m_step(self, points: Array, e_step: Evaluation) -> MStepResult:
        """Solve the M step that follows `e_step` at `points`, and count one iteration."""
        self.iterations[self.active_rows] += 1
        return self.m_step.solve(self.active_rows, points, e_step)

    def advance(self) -> None:
        """Apply one EM iteration to the active fits."""
        if len(self.active_rows):
            result = self.run_m_step(self.coefficients[self.active_rows], self.current)
            self.coefficients[self.active_rows] = result.coefficients
            # EM has converged when the M step's start is already its maximum.
            self.finish_fits(
                result.is_fixed_point | (result.status != Status.CONVERGED), result.status
            )
            self.current = self.run_e_step(self.coefficients[self.active_rows])

    def finish_fits(self, is_finished: Array, status: Array | Status) -> Array:
        """Deactivate the fits in `is_finished`, with `status`, and those at the iteration limit.

        Returns the mask of the previously active fits that continue.
        """
        self.status[self.active_rows] = np.where(is_finished, status, self.status[self.active_rows])
        is_within_limit = self.iterations[self.active_rows] < self.criteria.max_iterations
        is_active = ~is_finished & is_within_limit
        self.active_rows = self.active_rows[is_active]
        return is_active

    def build_result(self, penalty: Penalty) -> SolverResult:
        """Collect the current iterates as a (surveys, K) result."""
        estimates = self.coefficients.reshape(len(self.surveys), -1, self.coefficients.shape[1])
        return build_solver_result(self.surveys, penalty, estimates, self.iterations, self.status)


def solve_plain_em(
    surveys: PackedSurveys,
    penalty: Penalty,
    criteria: ConvergenceCriteria = _DEFAULT_CRITERIA,
    start: Array | None = None,
) -> SolverResult:
    """Run EM without acceleration, so that iteration counts are comparable with the literature."""
    state = _EMState(surveys, penalty, criteria, start)
    while len(state.active_rows):
        state.advance()
    return state.build_result(penalty)


def solve_squarem(
    surveys: PackedSurveys,
    penalty: Penalty,
    criteria: ConvergenceCriteria = _DEFAULT_CRITERIA,
    start: Array | None = None,
) -> SolverResult:
    """Run EM with a SQUAREM extrapolation after every two iterations."""
    state = _EMState(surveys, penalty, criteria, start)
    max_step_length = np.ones(len(state.active_rows))
    while len(state.active_rows):
        iterates = [state.coefficients.copy()]
        for _ in range(2):
            state.advance()
            iterates.append(state.coefficients.copy())
        if len(state.active_rows):
            _extrapolate_squarem(
                state, [points[state.active_rows] for points in iterates], max_step_length
            )
    return state.build_result(penalty)


def _extrapolate_squarem(state: _EMState, iterates: list[Array], max_step_length: Array) -> None:
    """Extrapolate from three EM iterates, and stabilise the result with one EM step.

    With r = θ₁ − θ₀ and v = θ₂ − 2θ₁ + θ₀, the extrapolated point is θ₀ + 2αr + α²v. The step
    length α is ‖r‖ / ‖v‖ (scheme S3), capped by `max_step_length` and `MAX_STEP`, and at least 1.
    The stabilised point is accepted unless it lowers the objective. Modifies `state` and
    `max_step_length`.
    """
    rows, bound = state.active_rows, state.criteria.bound
    first_difference = iterates[1] - iterates[0]
    second_difference = iterates[2] - 2 * iterates[1] + iterates[0]
    step_norm = np.abs(first_difference).max(axis=1)
    with np.errstate(all="ignore"):
        unclipped_length = np.linalg.norm(first_difference, axis=1) / np.linalg.norm(
            second_difference, axis=1
        )
        step_length = np.fmax(
            1.0,
            np.fmin(unclipped_length, np.minimum(max_step_length[rows], MAX_STEP / step_norm / 2)),
        )
    extrapolated_point = (
        iterates[0]
        + 2 * step_length[:, None] * first_difference
        + step_length[:, None] ** 2 * second_difference
    )
    extrapolated_point = np.clip(extrapolated_point, -bound, bound)
    e_step = state.run_e_step(extrapolated_point)
    stabilised_point = state.run_m_step(extrapolated_point, e_step).coefficients

    current = state.current
    trial = state.run_e_step(stabilised_point)
    penalty = state.penalty.take(rows)
    objective = current.log_likelihood - penalty.evaluate(iterates[2])
    gradient_norm = np.abs(penalty.penalise_gradient(iterates[2], current.gradient)).max(axis=1)
    trial_objective = trial.log_likelihood - penalty.evaluate(stabilised_point)
    accepted = trial_objective >= objective - estimate_rounding_error(objective)
    state.coefficients[rows[accepted]] = stabilised_point[accepted]
    increased_limit = np.where(
        step_length >= max_step_length[rows],
        _STEP_LIMIT_FACTOR * max_step_length[rows],
        max_step_length[rows],
    )
    max_step_length[rows] = np.where(
        accepted, increased_limit, np.maximum(1.0, step_length / _STEP_LIMIT_FACTOR)
    )
    remaining_distance = unclipped_length * step_norm
    is_diverging = (gradient_norm < BOUNDARY_GRADIENT) & (remaining_distance > BOUNDARY_STEP)
    is_active = state.finish_fits(is_diverging, Status.BOUNDARY)
    for current_values, trial_values in zip(current, trial, strict=True):
        trial_values[~accepted] = current_values[~accepted]
    state.current = Evaluation(*(values[is_active] for values in trial))
