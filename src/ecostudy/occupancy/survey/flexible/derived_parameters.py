"""The derived parameters of a flexible model, and a diagnostic for low detection.

Shrinkage biases a flexible fit's mean, and its curves have no interval with nominal coverage. The
derived parameters therefore come from a logistic model whose covariates are the held-out logits.
"""

import numpy as np
import pandas as pd

from ecostudy.numerics.random_streams import create_rng
from ecostudy.occupancy.model.covariance import Z_95
from ecostudy.occupancy.survey.formula.design import Design, build_design
from ecostudy.occupancy.survey.formula.scaling import scale_design
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.inference.derived_parameters import (
    compute_mean_probabilities,
    tabulate_derived_parameters,
)
from ecostudy.occupancy.survey.inference.diagnostics import diagnose_fits
from ecostudy.occupancy.survey.inference.pipeline import INTERVAL_LAMBDA, FitPipeline
from ecostudy.typing import Array

_MAX_INTERVAL_WIDTH = 0.25  # of mean occupancy; a wider interval is uninformative
_MAX_WIDTH_RATIO = 1.5  # to the width under perfect detection, which depends on the site count
_SUFFICIENT_DETECTION = 0.8  # probability of at least one detection at an occupied site


def estimate_derived_parameters(
    designs: dict[str, Design], observed: Array, held_out_logits: tuple[Array, Array]
) -> pd.DataFrame:
    """Estimate the derived parameters from a logistic model of `held_out_logits`.

    `held_out_logits` has shapes (sites,) and (sites, visits), and `observed` (sites, visits).
    """
    visit_mask, scalings = ~np.isnan(observed), []
    for (submodel, design), logits in zip(
        designs.items(), (held_out_logits[0], held_out_logits[1][visit_mask]), strict=True
    ):
        # Without covariates, a submodel's logits vary only between folds.
        data = pd.DataFrame({"logit": logits})[["logit"] if design.formula.variables else []]
        formula = SubmodelFormula(submodel, " + ".join(["1", *data]))
        scalings.append(
            scale_design(build_design(formula, data, "", design.origin), is_penalised=True)
        )
    pipeline = FitPipeline(
        (scalings[0], scalings[1]), visit_mask, ((INTERVAL_LAMBDA,),) * 2, start_count=1
    )
    estimate = pipeline.fit(observed[None], create_rng(0))
    diagnostics = diagnose_fits(pipeline, observed[None], estimate)[0]
    return tabulate_derived_parameters(
        compute_mean_probabilities(pipeline.build_data(observed[None]), diagnostics), observed
    )


def is_detection_too_low(derived_parameters: pd.DataFrame, site_count: int) -> bool:
    """Whether mean occupancy is imprecise because of low detection, and not of too few sites."""
    mean, lower, upper = derived_parameters.loc["mean_occupancy", ["estimate", "lower", "upper"]]
    perfect_detection_width = 2 * Z_95 * np.sqrt(mean * (1 - mean) / site_count)
    is_precise = upper - lower <= max(
        _MAX_INTERVAL_WIDTH, _MAX_WIDTH_RATIO * perfect_detection_width
    )
    any_visit_detection = derived_parameters.loc["detection_any_visit", "estimate"]
    return bool(not is_precise and not any_visit_detection >= _SUFFICIENT_DETECTION)
