"""Direct maximisation of the penalised likelihood, for each penalty on each survey of a batch.

Every solver takes `PackedSurveys` and a `Penalty` with K or (surveys, K) rows, and returns a
`SolverResult` with shape (surveys, K).
"""

from functools import partial

import numpy as np

from ecostudy.occupancy.model.linear_likelihood import (
    Evaluation,
    PackedSurveys,
    evaluate_likelihood,
)
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import (
    ConvergenceCriteria,
    SolverResult,
    Status,
    evaluate_positive_definite,
    maximise_objective,
)
from ecostudy.typing import Array

_WARM_START_LAMBDA = 0.05
_WARM_START_TOLERANCE = 0.02
_MAX_RELATIVE_PERTURBATION = 0.3  # on ‖change in the ridge‖ × ‖inverse Hessian‖
_DEFAULT_CRITERIA = ConvergenceCriteria()
_OBJECTIVE_TOLERANCE = 1e-6  # objectives that differ by less belong to the same optimum


def solve_direct(
    surveys: PackedSurveys,
    penalty: Penalty,
    criteria: ConvergenceCriteria = _DEFAULT_CRITERIA,
    start: Array | None = None,
) -> SolverResult:
    """Maximise the penalised likelihood by BFGS, initialised with the observed information.

    `start` broadcasts to (surveys, K, coefficients). By default all fits of a survey start from one
    lightly penalised fit, so that no result depends on the other penalties in the grid.
    """
    survey_index, penalty, starts = flatten_fits(surveys, penalty, start)
    # A Hessian costs as much as several steps, and its cost grows with the number of terms.
    refresh_interval = max(8, sum(surveys.term_counts) // 5)
    run_bfgs = partial(
        maximise_objective,
        surveys,
        criteria=criteria,
        information="observed",
        refresh_interval=refresh_interval,
    )
    if start is not None:
        return run_bfgs(survey_index, penalty, starts).reshape(len(surveys), -1)

    warm_starts = _compute_warm_starts(surveys, criteria.bound)
    shared = evaluate_positive_definite(surveys, np.arange(len(surveys)), warm_starts, "observed")
    inverse = _compute_shared_inverses(surveys, shared, survey_index, penalty)
    information, needs_inversion = np.empty(inverse.shape), np.isnan(inverse[:, 0, 0])
    information[needs_inversion] = shared.information[survey_index[needs_inversion]]
    initial = Evaluation(
        shared.log_likelihood[survey_index],
        shared.gradient[survey_index],
        information,
        shared.posterior,
    )
    fits = run_bfgs(
        survey_index, penalty, warm_starts[survey_index], initial=initial, inverse_hessian=inverse
    )
    # From a distant warm start an intercept can diverge to where the gradient vanishes, although a
    # higher, finite optimum exists. No penalty acts on it, so restart those fits from zeros.
    is_intercept_largest = np.isin(
        np.abs(fits.coefficients).argmax(axis=1), [0, surveys.term_counts[0]]
    )
    rows = np.flatnonzero((fits.status == Status.BOUNDARY) & is_intercept_largest)
    if len(rows):
        restarted = run_bfgs(survey_index[rows], penalty.take(rows), starts[rows])
        is_better = (restarted.status == Status.CONVERGED) & (
            restarted.objective > fits.objective[rows]
        )
        for output, values in zip(fits, restarted, strict=True):
            output[rows[is_better]] = values[is_better]
    return fits.reshape(len(surveys), -1)


def compute_start_sd(term_counts: Array) -> Array:
    """Compute the standard deviation of each submodel's coefficients in a random start.

    `term_counts` and the result have shape (..., 2). The scale keeps the logits moderate for any
    number of terms. With few terms it is larger for occupancy, because at a second optimum
    occupancy usually rises steeply along one covariate, or is close to 1.
    """
    return np.maximum(
        np.sqrt(np.minimum(1.0, 3 / term_counts)), np.minimum(2.0, 5 / term_counts) * [1, 0]
    )


def select_best_start(starts: SolverResult) -> SolverResult:
    """Select each survey's highest objective among (surveys, starts) fits; the first on a tie."""
    objective = np.nan_to_num(starts.objective, nan=-np.inf)
    best_index = (objective >= objective.max(axis=1, keepdims=True) - _OBJECTIVE_TOLERANCE).argmax(
        axis=1
    )
    return SolverResult(*(field[np.arange(len(best_index)), best_index] for field in starts))


def build_solver_result(
    surveys: PackedSurveys, penalty: Penalty, estimates: Array, iterations: Array, status: Array
) -> SolverResult:
    """Evaluate the objective and gradient norm at (surveys, K, coefficients) `estimates`."""
    survey_index, penalty, coefficients = flatten_fits(surveys, penalty, estimates)
    final = evaluate_likelihood(surveys, survey_index, coefficients)
    objective = final.log_likelihood - penalty.evaluate(coefficients)
    gradient_norm = np.abs(penalty.penalise_gradient(coefficients, final.gradient)).max(axis=1)
    fits = SolverResult(coefficients, objective, gradient_norm, iterations.ravel(), status.ravel())
    return fits.reshape(len(surveys), -1)


def flatten_fits(
    surveys: PackedSurveys, penalty: Penalty, start: Array | None
) -> tuple[Array, Penalty, Array]:
    """Return the survey indices, penalties and coefficients, with one row per (survey, penalty).

    The coefficients are `start`, or zeros if it is None.
    """
    survey_count, (fits_per_survey, coefficient_count) = len(surveys), penalty.ridge.shape[-2:]
    zeros = np.zeros((survey_count, fits_per_survey, coefficient_count))
    ridge, lasso, coefficients = (
        (zeros + values).reshape(-1, coefficient_count)
        for values in (*penalty, 0.0 if start is None else start)
    )
    return np.arange(survey_count).repeat(fits_per_survey), Penalty(ridge, lasso), coefficients


def _compute_shared_inverses(
    surveys: PackedSurveys, warm_start: Evaluation, survey_index: Array, penalty: Penalty
) -> Array:
    """Return the warm start's inverse Hessian for each fit that can reuse it; NaN for the rest.

    A fit can reuse it if it has no lasso, and its ridge perturbs that Hessian only slightly.
    """
    warm_start_ridge = Penalty.from_elastic_net(surveys.term_counts, [_WARM_START_LAMBDA] * 2).ridge
    inverse = np.linalg.inv(warm_start.information + np.diag(warm_start_ridge[0]))
    perturbation = (
        np.abs(penalty.ridge - warm_start_ridge).max(axis=1)
        * np.linalg.norm(inverse, axis=(1, 2))[survey_index]
    )
    inverses = inverse[survey_index]
    inverses[~(perturbation < _MAX_RELATIVE_PERTURBATION) | penalty.lasso.any(axis=1)] = np.nan
    return inverses


def _compute_warm_starts(surveys: PackedSurveys, bound: float) -> Array:
    """Fit each survey with a light ridge and a loose tolerance; (surveys, coefficients)."""
    penalty = Penalty.from_elastic_net(surveys.term_counts, [_WARM_START_LAMBDA] * 2)
    criteria = ConvergenceCriteria(tolerance=_WARM_START_TOLERANCE, bound=bound)
    fits = maximise_objective(
        surveys,
        *flatten_fits(surveys, penalty, None),
        criteria,
        information="complete",
        refresh_interval=4,
    )
    # A diverged intercept has zero gradient, so it would not recover under another penalty.
    return np.where((fits.status == Status.BOUNDARY)[:, None], 0.0, fits.coefficients)
