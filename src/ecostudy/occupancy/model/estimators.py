"""Registry of the built-in estimators. To add one, write a module and register it here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ecostudy.occupancy.model import logistic
from ecostudy.occupancy.model.flexible.additive import MAX_SPLINE_COVARIATES
from ecostudy.occupancy.model.flexible.estimators import FLEXIBLE_ESTIMATORS
from ecostudy.occupancy.model.protocols import Estimator, EstimatorOptions
from ecostudy.occupancy.model.selection.subsets import MAX_COVARIATES, AllSubsetsEstimator


class SelfTuningSpec(NamedTuple):
    """An estimator that takes no λ: it is passed one pair of NaN, and returns one fit."""

    factory: Callable[[EstimatorOptions], Estimator]
    description: str  # for the methods section of the report
    cost: float  # in units of one warm-started direct fit; used to size jobs
    max_covariates: int = 200  # per submodel
    cost_per_subset: float = 0  # added for each subset of the covariates


SELF_TUNING = {
    "ridge": SelfTuningSpec(
        FLEXIBLE_ESTIMATORS["ridge"],
        "a logistic model with a ridge, tuned by 5-fold cross-validation",
        70,
    ),
    "splines": SelfTuningSpec(
        FLEXIBLE_ESTIMATORS["splines"],
        "a penalised spline for each covariate, tuned by 5-fold cross-validation",
        500,
        MAX_SPLINE_COVARIATES // 2,
    ),
    "trees": SelfTuningSpec(
        FLEXIBLE_ESTIMATORS["trees"],
        "boosted trees from a ridge fit, stopped by 5-fold cross-validation",
        200,
    ),
    "auto": SelfTuningSpec(
        FLEXIBLE_ESTIMATORS["auto"],
        "whichever of ridge, splines and trees does best in those same folds",
        770,
        MAX_SPLINE_COVARIATES // 2,
    ),
    "naive_trees": SelfTuningSpec(
        FLEXIBLE_ESTIMATORS["naive_trees"],
        "boosted trees for whether a site has any detection, ignoring that some are missed",
        100,
    ),
    "aicc_best": SelfTuningSpec(
        partial(AllSubsetsEstimator, is_averaged=False),
        "the subset of the covariates with the lowest AICc, without a penalty",
        100,
        MAX_COVARIATES,
        cost_per_subset=6,
    ),
    "aicc_average": SelfTuningSpec(
        partial(AllSubsetsEstimator, is_averaged=True),
        "the probabilities of every subset of the covariates, averaged by their AICc weights",
        100,
        MAX_COVARIATES,
        cost_per_subset=6,
    ),
}
ESTIMATORS: dict[str, Callable[[EstimatorOptions], Estimator]] = {
    **logistic.LOGISTIC_ESTIMATORS,
    **{name: spec.factory for name, spec in SELF_TUNING.items()},
}
