"""All-subsets estimators: fit every subset of the covariates, then select or average by AICc."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from ecostudy.occupancy.model.covariance import compute_covariance
from ecostudy.occupancy.model.likelihood import Logits
from ecostudy.occupancy.model.logistic import build_direct_estimator
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import (
    Estimates,
    EstimatorOptions,
    LinearModel,
    Model,
    SurveyData,
)
from ecostudy.occupancy.model.selection.model_set import (
    ModelSet,
    SubmodelDesign,
    compute_aic,
    compute_akaike_weights,
    fit_models,
)
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, Status
from ecostudy.typing import Array

MAX_COVARIATES = 6  # per submodel, which gives 4,096 models


@dataclass(frozen=True)
class AveragedModel:
    """A `Model` whose probabilities and coefficients are weighted means over linear models."""

    model_coefficients: Array  # (surveys, models, terms)
    weights: Array  # (surveys, models)

    @property
    def coefficients(self) -> Array:
        return self.weights[:, None] @ self.model_coefficients

    def predict_logits(self, site_design: Array, visit_design: Array) -> Logits:
        probability: list[Array | float] = [0.0, 0.0]
        # Sum the complement separately, since 1 − probability can round to 0.
        complement: list[Array | float] = [0.0, 0.0]
        for model in np.flatnonzero(self.weights.any(axis=0)):
            logits = LinearModel(self.model_coefficients[:, model, None]).predict_logits(
                site_design, visit_design
            )
            for submodel, values in enumerate(logits):
                weight = self.weights[:, model].reshape(-1, *[1] * (values.ndim - 1))
                probability[submodel] += weight * expit(values)
                complement[submodel] += weight * expit(-values)
        return Logits(
            *(np.log(p) - np.log(q) for p, q in zip(probability, complement, strict=True))
        )

    def take(self, surveys: slice, fits: slice) -> AveragedModel:
        return AveragedModel(self.model_coefficients[surveys], self.weights[surveys])


@dataclass(frozen=True)
class AllSubsetsEstimator:
    """An `Estimator` that selects the subset with the lowest AICc, or averages all subsets.

    Each model has one start, at zero. The status, iteration count, objective and gradient norm are
    those of the best model.
    """

    options: EstimatorOptions
    is_averaged: bool

    def fit(self, data: SurveyData, lambdas: Array, rough: bool = False) -> Estimates:
        results = [
            self._fit_subsets(data.take(slice(index, index + 1))) for index in range(len(data))
        ]
        fits = SolverResult(
            *map(np.stack, zip(*(survey_fits for survey_fits, _ in results), strict=True))
        )
        weights = np.stack([survey_weights for _, survey_weights in results])
        rows = np.arange(len(data))[:, None], np.nan_to_num(weights).argmax(axis=1, keepdims=True)
        best = SolverResult(*(field[rows] for field in fits))
        is_undefined = np.isnan(weights).any(axis=1)  # too few sites for any finite AICc
        best.coefficients[is_undefined], best.status[is_undefined] = np.nan, Status.FAILED

        model: Model = LinearModel(best.coefficients)
        # A lasso weight marks each excluded term, which then gets zero variance.
        exclusion_penalty = Penalty(
            np.zeros_like(best.coefficients), 1.0 * (best.coefficients == 0)
        )
        covariance_function = partial(compute_covariance, data.packed, exclusion_penalty, best)
        if self.is_averaged:
            model = AveragedModel(np.nan_to_num(fits.coefficients), weights)
            coefficient_count = best.coefficients.shape[2]
            covariance_function = partial(
                np.full, (len(data), 1, coefficient_count, coefficient_count), np.nan
            )
        return Estimates(
            model=model,
            status=best.status,
            iterations=best.iterations,
            objective=best.objective,
            gradient_norm=best.gradient_norm,
            covariance=covariance_function,
            has_interval_method=np.full(best.status.shape, not self.is_averaged),
        )

    def _fit_subsets(self, survey: SurveyData) -> tuple[SolverResult, Array]:
        """Return (models,) fits, with zeros for the excluded terms, and their Akaike weights."""
        site_design = survey.site_design[0]
        visit_design = survey.visit_design[0]
        observed = survey.observed[0]
        occupancy_masks = _enumerate_subsets(site_design.shape[-1])
        detection_masks = _enumerate_subsets(visit_design.shape[-1])
        models = ModelSet(
            [SubmodelDesign(site_design[..., mask]) for mask in occupancy_masks],
            [SubmodelDesign(visit_design[..., mask]) for mask in detection_masks],
            observed,
        )
        fits = fit_models(models, build_direct_estimator(self.options)).best
        mask = np.hstack(
            [
                occupancy_masks.repeat(len(detection_masks), axis=0),
                np.tile(detection_masks, (len(occupancy_masks), 1)),
            ]
        )
        coefficients = np.zeros(mask.shape)
        coefficients[mask] = fits.coefficients[models.coefficient_mask]
        scores = compute_aic(fits.objective, mask.sum(axis=1), len(observed))
        return fits._replace(coefficients=coefficients), compute_akaike_weights(scores)


def _enumerate_subsets(term_count: int) -> Array:
    """Return a (subsets, terms) mask of each subset's columns. All include the intercept."""
    return np.array(
        [(True, *mask) for mask in itertools.product([False, True], repeat=term_count - 1)]
    )
