"""The ridge fit that initialises boosting.

Trees that start from constant logits perform poorly when the true model is linear. The ridge
penalties maximise the marginal likelihood, by MacKay's (1992) fixed-point update, because
cross-validation would leak a fold's held-out sites into its start.
"""

import numpy as np

from ecostudy.occupancy.model.flexible.additive import AdditiveModel, expand_designs
from ecostudy.occupancy.model.flexible.basis import SplineBasis
from ecostudy.occupancy.model.flexible.folds import extract_covariates
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.solvers.bfgs import (
    ConvergenceCriteria,
    evaluate_positive_definite,
    maximise_objective,
)
from ecostudy.typing import Array

_EVIDENCE_UPDATES = 3
_CRITERIA = ConvergenceCriteria(1e-2)


def fit_ridge_start(data: SurveyData) -> tuple[Array, Array]:
    """Return each submodel's (surveys, columns) coefficients, on the scale of the input designs.

    Each update sets a submodel's λ to its slopes' effective degrees of freedom, divided by their
    sum of squares.
    """
    model, survey_index = AdditiveModel.build_linear(data), np.arange(len(data))
    bases = list(
        map(SplineBasis.from_covariates, extract_covariates(data), model.spline_masks, strict=True)
    )
    surveys, split = expand_designs(data, bases).packed, model.term_counts[0]
    is_slope = np.repeat(np.eye(2), model.term_counts, axis=0)  # (coefficients, submodels)
    is_slope[[0, split]] = 0.0

    lambdas, coefficients = np.ones((len(data), 2)), np.zeros((len(data), sum(model.term_counts)))
    for update in range(_EVIDENCE_UPDATES):
        penalty = model.build_penalty(lambdas)
        current = evaluate_positive_definite(
            surveys, survey_index, coefficients, "observed" if update else "complete"
        )
        if update:
            inverse = np.linalg.inv(
                current.information + penalty.ridge[:, None] * np.eye(len(is_slope))
            )
            effective_df = 1.0 - penalty.ridge * inverse.diagonal(axis1=1, axis2=2)
            # The constants keep λ finite, and determine it in a submodel without slopes.
            lambdas = (np.vecmat(effective_df, is_slope) + 0.1) / (
                np.vecmat(coefficients**2, is_slope) + 0.01
            )
        coefficients = maximise_objective(
            surveys,
            survey_index,
            model.build_penalty(lambdas),
            coefficients,
            _CRITERIA,
            information="observed",
            refresh_interval=8,
            initial=current,
        ).coefficients

    alpha, beta = np.split(coefficients, [split], axis=1)
    for estimates, basis in zip((alpha, beta), bases, strict=True):
        estimates[:, 1:] /= basis.scale[:, :, 0]
        estimates[:, 0] -= np.vecdot(estimates[:, 1:], basis.mean[:, :, 0])
    return alpha, beta
