"""Batched BFGS with Armijo backtracking, which maximises log-likelihood minus penalty.

Each fit initialises its Hessian approximation from an information matrix, applies BFGS updates, and
recomputes the matrix periodically, or sooner after a rejected step. A step is accepted only if it
satisfies the Armijo condition, up to rounding error. With a lasso penalty, steps follow the
pseudo-gradient and are projected onto the current orthant, as in OWL-QN, so coefficients reach
exactly zero. Each fit has independent state, and leaves the batch when it terminates.

In this module "Hessian" means the negative Hessian, which is positive definite at a maximum.

References:
- Nocedal and Wright (2006), Numerical Optimization, 2nd edition, sections 3.1 and 6.1.
- Andrew and Gao (2007), Scalable training of L1-regularized log-linear models, ICML.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.linear_likelihood import (
    Evaluation,
    InformationKind,
    PackedSurveys,
    evaluate_likelihood,
)
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.typing import Array

_UPDATE_BATCH_VALUES = 30_000  # matrix entries per BFGS update, to fit in the CPU cache
MAX_STEP = 4.0  # in the max norm; a longer step can enter another optimum's basin
# A gradient norm below BOUNDARY_GRADIENT, with a full step longer than BOUNDARY_STEP, indicates a
# maximum at infinity.
BOUNDARY_GRADIENT, BOUNDARY_STEP = 1e-8, 0.01
_ARMIJO_CONSTANT = 1e-4  # c₁: the fraction of the first-order increase that a step must achieve
_BACKTRACKING_FACTOR = 0.3  # multiplies the step after a rejection
_MIN_STEP_SCALE = 1e-30  # below this, the line search has failed


class Status(IntEnum):
    """The reason that a fit terminated."""

    CONVERGED = 0
    BOUNDARY = 1  # reached the bound, or was diverging towards it with a vanishing gradient
    STOPPED_EARLY = 2
    FAILED = 3

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class ConvergenceCriteria:
    """The conditions on which a solver terminates."""

    tolerance: float = 1e-7  # on the max norm of the full quasi-Newton step
    max_iterations: int = 1000
    bound: float = 50.0  # on the absolute value of each coefficient


class SolverResult(NamedTuple):
    """The final state of a batch of fits. The leading axes index the fits."""

    coefficients: Array
    objective: Array  # log-likelihood minus penalty
    gradient_norm: Array  # max norm of the penalised gradient
    iterations: Array
    status: Array

    def reshape(self, *shape: int) -> SolverResult:
        """Reshape the first axis of every field to `shape`."""
        return SolverResult(*(field.reshape(*shape, *field.shape[1:]) for field in self))


@dataclass
class _OptimiserState:
    """The state of the unconverged fits, one row each. `row` indexes the original batch."""

    row: Array
    coefficients: Array
    objective: Array
    gradient: Array  # of the log-likelihood alone
    inverse_hessian: Array  # penalised, over the free coefficients
    free_mask: Array  # the coefficients for which `inverse_hessian` was computed
    steps_since_hessian: Array  # accepted steps since the information matrix was computed
    step_scale: Array  # line search: the fraction of the full step to try next
    iterations: Array

    def take(self, mask: Array) -> _OptimiserState:
        return _OptimiserState(*(values[mask] for values in vars(self).values()))


def estimate_rounding_error(objective: Array) -> Array:
    """Estimate the absolute rounding error of a summed log-likelihood."""
    return 1e-14 * (np.abs(objective) + 100.0)


def is_stationary(gradient_norm: Array, objective: Array, tolerance: float) -> Array:
    """Test the gradient norm against `tolerance`, scaled by the magnitude of the objective.

    Where the curvature is large, a short step alone would not imply a small gradient.
    """
    return gradient_norm < tolerance * np.maximum(5.0, 1e-4 * np.abs(objective))


def evaluate_positive_definite(
    surveys: PackedSurveys,
    survey_index: Array,
    coefficients: Array,
    information: InformationKind,
    fixed_posterior: Array | None = None,
    with_value: bool = True,
) -> Evaluation:
    """Call `evaluate_likelihood`, and modify the information to be positive definite.

    Eigenvalues are replaced by their absolute values, and a small multiple of the identity is
    added. Newton steps are then ascent directions, and no singular matrix can abort the inversion
    of a batch.
    """
    evaluation = evaluate_likelihood(
        surveys,
        survey_index,
        coefficients,
        information=information,
        fixed_posterior=fixed_posterior,
        with_value=with_value,
    )
    matrix = evaluation.information
    matrix[~np.isfinite(matrix).all(axis=(1, 2))] = 0.0
    if information == "observed":  # the complete information is positive semidefinite
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        matrix[...] = (eigenvectors * np.abs(eigenvalues)[:, None]) @ eigenvectors.mT
    diagonal = np.einsum("fii->fi", matrix)
    diagonal += 1e-13 * diagonal.max(axis=1, keepdims=True) + 1e-14
    return evaluation


def maximise_objective(
    surveys: PackedSurveys,
    survey_index: Array,
    penalty: Penalty,
    start: Array,
    criteria: ConvergenceCriteria,
    *,
    information: InformationKind,
    refresh_interval: int,
    initial: Evaluation | None = None,
    inverse_hessian: Array | None = None,
    fixed_posterior: Array | None = None,
) -> SolverResult:
    """Maximise log-likelihood minus `penalty` from each row of `start`.

    Returns one row per fit. The coefficients of a failed fit are NaN.

    - `survey_index`: (fits,) sorted indices into `surveys`.
    - `start`: (fits, coefficients).
    - `information`: which information matrix initialises the Hessian approximation.
    - `refresh_interval`: the number of accepted steps after which that matrix is recomputed.
    - `initial`: the result of `evaluate_positive_definite` at `start`, which saves the first
      evaluation. It is overwritten.
    - `inverse_hessian`: (fits, coefficients, coefficients), which saves the first inversion of each
      fit whose matrix is not NaN. Such a fit must have no lasso penalty, and its information in
      `initial` is not read. It is overwritten.
    - `fixed_posterior`: the (fits, sites) posterior from an E step. If it is given, EM's Q replaces
      the log-likelihood, so that this is an M step.
    """

    def take_posterior(rows: Array) -> Array | None:
        return None if fixed_posterior is None else fixed_posterior[rows]

    fit_count = len(start)
    if initial is None:
        initial = evaluate_positive_definite(
            surveys, survey_index, start, information, fixed_posterior
        )
    hessians = initial.information  # indexed by `state.row`, so never copied when fits finish
    state = _OptimiserState(
        row=np.arange(fit_count),
        coefficients=start.copy(),
        objective=initial.log_likelihood - penalty.evaluate(start),
        gradient=initial.gradient,
        inverse_hessian=np.empty_like(hessians) if inverse_hessian is None else inverse_hessian,
        free_mask=np.zeros(start.shape, dtype=bool),
        steps_since_hessian=np.zeros(fit_count, dtype=int),
        step_scale=np.ones(fit_count),
        iterations=np.zeros(fit_count, dtype=int),
    )
    if inverse_hessian is not None:
        state.free_mask[~np.isnan(inverse_hessian[:, 0, 0])] = True
    fits = SolverResult(
        coefficients=np.empty_like(start),
        objective=np.empty(fit_count),
        gradient_norm=np.empty(fit_count),
        iterations=np.empty(fit_count, dtype=int),
        status=np.empty(fit_count, dtype=int),
    )

    with np.errstate(all="ignore"):
        while True:
            penalised_gradient = penalty.penalise_gradient(state.coefficients, state.gradient)
            step = _compute_search_direction(state, hessians, penalty, penalised_gradient)
            gradient_norm = np.abs(penalised_gradient).max(axis=1)
            step_norm = np.abs(step).max(axis=1)
            status = _check_termination(state, gradient_norm, step_norm, criteria)
            is_finished = status >= 0
            if is_finished.any():
                results = (
                    state.coefficients,
                    state.objective,
                    gradient_norm,
                    state.iterations,
                    status,
                )
                for output, values in zip(fits, results, strict=True):
                    output[state.row[is_finished]] = values[is_finished]
                if is_finished.all():
                    break
                is_active = ~is_finished
                state, penalty = state.take(is_active), penalty.take(is_active)
                penalised_gradient = penalised_gradient[is_active]
                step = step[is_active]
                step_norm = step_norm[is_active]

            step *= (state.step_scale * np.minimum(1.0, MAX_STEP / step_norm))[:, None]
            trial_point, zero_crossing = _project_step(
                state.coefficients, step, penalised_gradient, penalty, criteria.bound
            )
            trial = evaluate_likelihood(
                surveys,
                survey_index[state.row],
                trial_point,
                fixed_posterior=take_posterior(state.row),
            )
            accepted = _try_step(state, penalty, penalised_gradient, trial_point, trial)
            state.step_scale = np.where(
                accepted, 1.0, state.step_scale * np.minimum(_BACKTRACKING_FACTOR, zero_crossing)
            )

            is_stale = np.where(
                accepted,
                state.steps_since_hessian >= refresh_interval,
                state.steps_since_hessian > refresh_interval // 2,
            )
            if is_stale.any():
                rows = state.row[is_stale]
                hessians[rows] = evaluate_positive_definite(
                    surveys,
                    survey_index[rows],
                    state.coefficients[is_stale],
                    information,
                    take_posterior(rows),
                ).information
                state.free_mask[is_stale], state.steps_since_hessian[is_stale] = False, 0
    fits.coefficients[fits.status == Status.FAILED] = np.nan
    return fits


def _compute_search_direction(
    state: _OptimiserState, hessians: Array, penalty: Penalty, penalised_gradient: Array
) -> Array:
    """Compute the quasi-Newton step over the coefficients that the lasso does not fix at zero."""
    free_mask = penalty.compute_free_mask(state.coefficients) | (penalised_gradient != 0)
    step = _compute_subspace_step(free_mask, state, hessians, penalty, penalised_gradient)
    while penalty.lasso.any():
        # With collinear columns, a long step may move a zero coefficient against the sign of its
        # pseudo-gradient. The projection would cancel that move, so fix it at zero and solve again.
        is_blocked = (
            (penalty.lasso > 0) & (state.coefficients == 0) & (step * penalised_gradient < 0)
        )
        is_blocked &= np.abs(step).max(axis=1, keepdims=True) > MAX_STEP
        if not is_blocked.any():
            break
        free_mask = free_mask & ~is_blocked
        step = _compute_subspace_step(
            free_mask, state, hessians, penalty, penalised_gradient * free_mask
        )
    return step


def _compute_subspace_step(
    free_mask: Array,
    state: _OptimiserState,
    hessians: Array,
    penalty: Penalty,
    penalised_gradient: Array,
) -> Array:
    """Multiply `penalised_gradient` by the inverse Hessian over `free_mask`.

    Where the mask has changed, the inverse in `state` is first recomputed from `hessians`.
    """
    has_changed = (free_mask != state.free_mask).any(axis=1)
    if has_changed.any():
        matrix = penalty.take(has_changed).penalise_information(
            hessians[state.row[has_changed]], free_mask[has_changed]
        )
        state.inverse_hessian[has_changed] = np.linalg.inv(matrix)
        state.free_mask = free_mask
    return np.matvec(state.inverse_hessian, penalised_gradient)


def _check_termination(
    state: _OptimiserState, gradient_norm: Array, step_norm: Array, criteria: ConvergenceCriteria
) -> Array:
    """Return each fit's `Status`, or −1 if it continues. Later conditions take precedence."""
    status = np.full(len(step_norm), -1)
    has_stalled = state.step_scale < _MIN_STEP_SCALE
    status[(state.iterations >= criteria.max_iterations) | has_stalled] = Status.STOPPED_EARLY
    has_small_gradient = is_stationary(gradient_norm, state.objective, criteria.tolerance)
    status[(step_norm < criteria.tolerance) & has_small_gradient] = Status.CONVERGED
    status[(gradient_norm < BOUNDARY_GRADIENT) & (step_norm > BOUNDARY_STEP)] = Status.BOUNDARY
    status[np.abs(state.coefficients).max(axis=1) >= criteria.bound] = Status.BOUNDARY
    status[~np.isfinite(state.objective + step_norm)] = Status.FAILED
    return status


def _project_step(
    coefficients: Array, step: Array, penalised_gradient: Array, penalty: Penalty, bound: float
) -> tuple[Array, Array | float]:
    """Project `coefficients + step` onto the bounds and, under a lasso, the current orthant.

    Returns the trial point, and the fraction of the step at which a lasso coefficient first reaches
    zero.
    """
    trial_point = np.clip(coefficients + step, -bound, bound)
    if not penalty.lasso.any():
        return trial_point, 1.0
    orthant = np.where(coefficients == 0, penalised_gradient, coefficients)
    has_crossed = (penalty.lasso > 0) & (trial_point * orthant <= 0)
    trial_point[has_crossed] = 0.0
    step_fraction = np.where(has_crossed & (coefficients != 0), -coefficients / step, 1.0)
    return trial_point, step_fraction.min(axis=1) * (1 + 1e-9)


def _try_step(
    state: _OptimiserState,
    penalty: Penalty,
    penalised_gradient: Array,
    trial_point: Array,
    trial: Evaluation,
) -> Array:
    """Move the fits whose trial point satisfies the Armijo condition, and return their mask.

    With s the step and g the penalised gradient, the objective must increase by at least c₁ gᵀs, up
    to rounding error. Updates `state` in place, including the inverse Hessians.
    """
    s = trial_point - state.coefficients
    objective = trial.log_likelihood - penalty.evaluate(trial_point)
    min_increase = _ARMIJO_CONSTANT * np.maximum(np.vecdot(penalised_gradient, s), 0.0)
    rounding_error = estimate_rounding_error(state.objective)
    accepted = objective - state.objective >= min_increase - rounding_error

    y = (state.gradient - trial.gradient + penalty.ridge * s) * state.free_mask
    _update_inverse_hessian(state.inverse_hessian, s, y, accepted)

    state.coefficients = np.where(accepted[:, None], trial_point, state.coefficients)
    state.gradient = np.where(accepted[:, None], trial.gradient, state.gradient)
    state.objective = np.where(accepted, objective, state.objective)
    state.iterations += accepted
    state.steps_since_hessian += accepted
    return accepted


def _update_inverse_hessian(inverse_hessian: Array, s: Array, y: Array, accepted: Array) -> None:
    """Apply the BFGS update in place, to the `accepted` fits that satisfy the curvature condition.

    `s` is the step, and `y` is the decrease in the smooth part of the penalised gradient. Both are
    (fits, coefficients), and `y` is overwritten. With rho = 1 / sᵀy, the inverse Hessian H becomes

        H + s uᵀ + u sᵀ,  where  u = rho (½ (1 + rho yᵀHy) s − Hy).

    The curvature condition sᵀy > 0 keeps H positive definite.
    """
    curvature = np.vecdot(s, y)
    update_mask = accepted & (curvature > 1e-8 * np.sqrt(np.vecdot(s, s) * np.vecdot(y, y)))
    rho = np.where(update_mask, 1.0 / curvature, 0.0)[:, None]
    y[~update_mask] = 0.0
    inverse_y = np.matvec(inverse_hessian, y)
    u = rho * (0.5 * (1.0 + rho * np.vecdot(y, inverse_y)[:, None]) * s - inverse_y)
    factors = np.stack([s, u, s], axis=1)
    for batch in split_batches(len(factors), _UPDATE_BATCH_VALUES // inverse_hessian[0].size):
        inverse_hessian[batch] += factors[batch, :2].mT @ factors[batch, 1:]
