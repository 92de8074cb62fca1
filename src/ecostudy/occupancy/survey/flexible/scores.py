"""Compare the flexible models with the logistic model by held-out log score."""

import numpy as np
import pandas as pd

from ecostudy.occupancy.model.flexible.additive import MAX_SPLINE_COVARIATES
from ecostudy.occupancy.model.flexible.estimators import AUTO_LEARNERS, select_best_fit
from ecostudy.occupancy.survey.flexible.pipeline import (
    FlexiblePipeline,
    HeldOutFits,
)
from ecostudy.typing import Array

_MIN_Z_SCORE = 2.0  # of a score difference that counts as an improvement
LOGISTIC = "logistic"


def get_model_name(kind: str) -> str:
    """Return the public name of learner `kind`: the ridge is reported as the logistic model."""
    return LOGISTIC if kind == "ridge" else kind


def cross_validate_models(
    pipeline: FlexiblePipeline, observed: Array, cache: dict[str, HeldOutFits]
) -> dict[str, HeldOutFits]:
    """Cross-validate each model that is not in `cache`. `auto` selects a model in each fold."""
    kinds = [
        kind
        for kind in AUTO_LEARNERS
        if kind != "splines" or pipeline.smooth_term_count <= MAX_SPLINE_COVARIATES
    ]
    held_out_fits = {
        kind: cache.get(kind) or pipeline.cross_validate(kind, observed[None])[0] for kind in kinds
    }
    if len(held_out_fits) == len(AUTO_LEARNERS):
        fits_by_fold = zip(*(model_fits.fits for model_fits in held_out_fits.values()), strict=True)
        held_out_fits["auto"] = HeldOutFits(
            [select_best_fit(fits) for fits in fits_by_fold], held_out_fits["ridge"].fold_assignment
        )
    return held_out_fits


def compute_scores(
    pipeline: FlexiblePipeline, observed: Array, held_out: dict[str, HeldOutFits]
) -> pd.DataFrame:
    """Compute each model's mean log score, and its paired difference from the logistic model's."""
    site_scores = pd.DataFrame(
        {
            get_model_name(kind): model_fits.score_sites(observed, *pipeline.designs)
            for kind, model_fits in held_out.items()
        }
    )
    differences = site_scores.drop(columns=LOGISTIC).sub(site_scores[LOGISTIC], axis=0)
    columns = {
        "log_score": site_scores.mean(skipna=False),
        "difference": differences.mean(skipna=False),
        "standard_error": differences.sem(skipna=False),
    }
    return pd.DataFrame(columns, index=site_scores.columns.rename("model"))


def is_better_than_logistic(scores: pd.DataFrame, model: str) -> bool:
    difference, standard_error = scores.loc[model, ["difference", "standard_error"]]
    return bool(difference > _MIN_Z_SCORE * standard_error)


def describe_scores(scores: pd.DataFrame, model: str) -> str:
    """State whether `model` predicts held-out sites better than the logistic model."""
    difference, standard_error = scores.loc[model, ["difference", "standard_error"]]
    if np.isnan(difference):
        return "A fit to one of the folds failed, so the models cannot be compared."
    direction = "higher" if difference >= 0 else "lower"
    detail = (
        f"on sites that it had not seen, the log score of {model} is {abs(difference):.3f} a site"
        f" {direction} than that of the logistic model, with a standard error of"
        f" {standard_error:.3f}"
    )
    if is_better_than_logistic(scores, model):
        return f"Flexibility helped: {detail}."
    if difference > 0:
        return f"Flexibility may have helped, but chance could explain it: {detail}."
    return f"Flexibility did not help: {detail}. The logistic model is simpler, and has intervals."
