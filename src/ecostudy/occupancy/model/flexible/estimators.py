"""Estimators that tune their own hyperparameters by cross-validation, and so take no λ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ecostudy.occupancy.model.flexible.additive import fit_ridge, fit_splines
from ecostudy.occupancy.model.flexible.result import FlexibleFit, Learner
from ecostudy.occupancy.model.flexible.trees import fit_trees
from ecostudy.occupancy.model.predictors import PredictorModel
from ecostudy.occupancy.model.protocols import Estimates, EstimatorOptions, SurveyData
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.typing import Array

FOLD_COUNT = 5
AUTO_LEARNERS: dict[str, Learner] = {"ridge": fit_ridge, "splines": fit_splines, "trees": fit_trees}


def select_best_fit(fits: Sequence[FlexibleFit]) -> FlexibleFit:
    """Select the highest tuning score, the first on a tie. All fits must share their folds."""
    return fits[int(np.nan_to_num([fit.tuning_score for fit in fits], nan=-np.inf).argmax())]


def fit_auto(data: SurveyData, fold_count: int) -> list[FlexibleFit]:
    """Fit every learner in `AUTO_LEARNERS`, and select each survey's best by cross-validation."""
    fits_by_learner = [learner(data, fold_count) for learner in AUTO_LEARNERS.values()]
    return [select_best_fit(fits) for fits in zip(*fits_by_learner, strict=True)]


def fit_naive_trees(data: SurveyData, fold_count: int) -> list[FlexibleFit]:
    """Fit trees to "detected at least once", which treats non-detection as absence.

    That outcome is encoded as two identical visits, so the fitted detection probability tends to 1.
    """
    outcome = np.fmax.reduce(data.observed, axis=2, keepdims=True).repeat(2, axis=2)
    collapsed = SurveyData(data.site_design, np.ones((1, *outcome.shape[1:], 1)), outcome)
    return [fit._replace(detection=_predict_nan_logits) for fit in fit_trees(collapsed, fold_count)]


def _predict_nan_logits(design: Array) -> Array:
    """Return NaN logits, which mark a model without a detection submodel."""
    return np.full(design.shape[:-1], np.nan)


LEARNERS: dict[str, Learner] = {**AUTO_LEARNERS, "auto": fit_auto, "naive_trees": fit_naive_trees}


@dataclass(frozen=True)
class FlexibleEstimator:
    """Adapts a `Learner` to `Estimator`. It returns one fit per survey, and ignores `lambdas`."""

    learner: Learner
    options: EstimatorOptions  # unused: the penalties keep every fit well within the bound

    def fit(self, data: SurveyData, lambdas: Array, rough: bool = False) -> Estimates:
        fits = self.learner(data, FOLD_COUNT)
        shape, coefficient_count = (
            (len(fits), 1),
            data.site_design.shape[-1] + data.visit_design.shape[-1],
        )
        functions = [[None if fit.status == Status.FAILED else fit.predict_logits] for fit in fits]
        return Estimates(
            model=PredictorModel(np.array(functions), np.full((*shape, coefficient_count), np.nan)),
            status=np.reshape([fit.status for fit in fits], shape),
            iterations=np.reshape([fit.stage_count or 0 for fit in fits], shape),
            objective=np.full(shape, np.nan),
            gradient_norm=np.full(shape, np.nan),
            covariance=partial(np.full, (*shape, coefficient_count, coefficient_count), np.nan),
            has_interval_method=np.zeros(shape, dtype=bool),
        )


FLEXIBLE_ESTIMATORS = {
    name: partial(FlexibleEstimator, learner) for name, learner in LEARNERS.items()
}
