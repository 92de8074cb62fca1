"""The penalised logistic occupancy estimator of Hutchinson and Dietterich.

Simulation studies and analyses of users' files both use it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ecostudy.occupancy.model.covariance import compute_covariance
from ecostudy.occupancy.model.linear_likelihood import PackedSurveys
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import Estimates, EstimatorOptions, LinearModel, SurveyData
from ecostudy.occupancy.model.solvers.bfgs import ConvergenceCriteria, SolverResult
from ecostudy.occupancy.model.solvers.direct import solve_direct
from ecostudy.occupancy.model.solvers.em import solve_plain_em, solve_squarem
from ecostudy.typing import Array

Solver = Callable[[PackedSurveys, Penalty, ConvergenceCriteria, Array | None], SolverResult]
_ROUGH_TOLERANCE = 1e-4
_TIE_BREAK_RIDGE = 1e-4  # decides which level of a factor the lasso sets to zero


@dataclass(frozen=True)
class LogisticEstimator:
    """An `Estimator` that maximises the elastic-net penalised likelihood with `solver`."""

    solver: Solver
    options: EstimatorOptions
    column_scale: Array | float = 1.0  # per column, if λ applies to the columns in other units
    is_redundant: Array | bool = False  # per column: whether it is linearly dependent on others
    has_intercepts: tuple[bool, bool] = (True, True)  # per submodel, as its first column

    def build_penalty(self, term_counts: tuple[int, int], lambdas: Array) -> Penalty:
        """Convert (..., 2) λ pairs to penalty weights with shape (..., coefficients)."""
        ridge, lasso = Penalty.from_elastic_net(
            term_counts, lambdas, self.options.l1_ratio, self.has_intercepts
        )
        ridge = ridge / self.column_scale**2 + _TIE_BREAK_RIDGE * ((lasso > 0) & self.is_redundant)
        shape = (*lambdas.shape[:-1], -1)
        return Penalty(ridge.reshape(shape), (lasso / self.column_scale).reshape(shape))

    def solve(
        self,
        surveys: PackedSurveys,
        penalty: Penalty,
        start: Array | None = None,
        tolerance: float = 1e-7,
    ) -> SolverResult:
        """Run the solver. If `options.max_iterations` is set, zeros replace `start`."""
        criteria = ConvergenceCriteria(tolerance, bound=self.options.bound)
        if self.options.max_iterations:  # an iteration limit is comparable only from a zero start
            criteria = replace(criteria, max_iterations=self.options.max_iterations)
            start = np.zeros(sum(surveys.term_counts))
        return self.solver(surveys, penalty, criteria, start)

    def fit(self, data: SurveyData, lambdas: Array, rough: bool = False) -> Estimates:
        surveys = data.packed
        penalty = self.build_penalty(surveys.term_counts, lambdas)
        fits = self.solve(
            surveys, penalty, tolerance=_ROUGH_TOLERANCE if rough else ConvergenceCriteria.tolerance
        )
        return Estimates(
            model=LinearModel(fits.coefficients),
            status=fits.status,
            iterations=fits.iterations,
            objective=fits.objective,
            gradient_norm=fits.gradient_norm,
            covariance=partial(compute_covariance, surveys, penalty, fits),
            has_interval_method=np.ones(fits.status.shape, dtype=bool),
        )


def build_direct_estimator(options: EstimatorOptions) -> LogisticEstimator:
    """Build the estimator that maximises the penalised likelihood directly, by BFGS."""
    return LogisticEstimator(solve_direct, options)


def build_em_estimator(options: EstimatorOptions) -> LogisticEstimator:
    """Build the EM estimator: SQUAREM, or plain EM if `options.max_iterations` is set."""
    return LogisticEstimator(solve_plain_em if options.max_iterations else solve_squarem, options)


LOGISTIC_ESTIMATORS = {"direct": build_direct_estimator, "em": build_em_estimator}
