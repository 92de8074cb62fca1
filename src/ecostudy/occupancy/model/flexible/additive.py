"""Ridge and P-spline models: linear in a basis, with a cross-validated penalty per submodel."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.flexible.basis import KNOT_COUNT, SplineBasis, has_interior_values
from ecostudy.occupancy.model.flexible.folds import Folds, extract_covariates
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.linear_likelihood import Evaluation, evaluate_likelihood
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.solvers.bfgs import (
    ConvergenceCriteria,
    SolverResult,
    Status,
    evaluate_positive_definite,
    maximise_objective,
)
from ecostudy.occupancy.model.solvers.direct import flatten_fits
from ecostudy.typing import Array

MAX_SPLINE_COVARIATES = 60  # in both submodels together
_SLOPE_LAMBDA = 1.0  # on the splines' standardised slopes; the tuned λ acts on the hinges
# About a normal prior with sd 3. Without it, a fold with few detections can diverge to ψ = 1.
_INTERCEPT_LAMBDA = 0.1
_LAMBDA_GRIDS = {
    "ridge": (1e4, 100.0, 30.0, 10.0, 3.0, 1.0, 0.2),
    "splines": (1e4, 150.0, 40.0, 12.0, 4.0, 1.2, 0.3),
}
# Select the strongest penalty whose score is within this log-likelihood of the best, because
# sampling noise often favours curvature.
_SCORE_TOLERANCES = {"ridge": 1e-3, "splines": 1.0}
_FIXED_LAMBDA_INDEX = 4  # grid index of one submodel's λ while the other's is tuned
_TUNING_CRITERIA, _FINAL_CRITERIA = ConvergenceCriteria(1e-2), ConvergenceCriteria(1e-4)
_BATCH_CELLS = 1_000_000  # entries of the designs and information matrices in one batch
_PREDICTION_BATCH_CELLS = 100_000


@dataclass(frozen=True)
class AdditiveSurface:
    """A fitted `LogitFunction`: the basis expansion of a design, times the coefficients."""

    basis: SplineBasis
    coefficients: Array

    def __call__(self, design: Array) -> Array:
        rows = design.reshape(-1, design.shape[-1])
        logits = np.empty(len(rows))
        for batch in split_batches(len(rows), _PREDICTION_BATCH_CELLS // len(self.coefficients)):
            logits[batch] = self.basis.transform(rows[None, batch])[0] @ self.coefficients
        return logits.reshape(design.shape[:-1])


@dataclass(frozen=True)
class AdditiveModel:
    """The structure of an additive model. `kind` is "ridge" or "splines".

    The tuned penalty acts on the slopes of a ridge model, and on the hinges of a spline model.
    """

    kind: str
    spline_masks: tuple[Array, Array]  # per submodel: which covariates have a spline

    @classmethod
    def build_linear(cls, data: SurveyData) -> AdditiveModel:
        """Build the ridge model, in which no covariate has a spline."""
        occupancy_count, detection_count = (
            design.shape[-1] - 1 for design in (data.site_design, data.visit_design)
        )
        return cls(
            "ridge", (np.zeros(occupancy_count, dtype=bool), np.zeros(detection_count, dtype=bool))
        )

    @property
    def term_counts(self) -> list[int]:
        """The number of basis columns in each submodel."""
        return [1 + len(mask) + KNOT_COUNT * int(mask.sum()) for mask in self.spline_masks]

    def tune_and_fit(self, data: SurveyData, fold_count: int) -> list[FlexibleFit]:
        """Select each survey's λ pair by cross-validation, and fit all of its sites.

        A submodel's best λ depends little on the other's, so each is tuned separately.
        """
        grid, folds = np.array(_LAMBDA_GRIDS[self.kind]), Folds.from_data(data, fold_count)
        fixed = np.full_like(grid, grid[_FIXED_LAMBDA_INDEX])
        lambda_pairs = np.array([[*grid, *fixed], [*fixed, *grid]]).T
        scores = self._cross_validate(folds, np.tile(lambda_pairs, (len(data), 1, 1)))
        scores = scores.reshape(len(data), 2, -1)
        is_near_best = scores >= scores.max(axis=2, keepdims=True) - _SCORE_TOLERANCES[self.kind]
        lambdas = grid[is_near_best.argmax(axis=2)]
        return self.fit(data, lambdas, self._cross_validate(folds, lambdas[:, None])[:, 0])

    def fit(
        self, data: SurveyData, lambdas: Array, scores: Array | float = np.nan
    ) -> list[FlexibleFit]:
        """Fit all sites at `lambdas`, with shape (surveys, 2) or (2,).

        `scores` are stored as the fits' tuning scores.
        """
        lambdas, scores = np.broadcast_to(lambdas, (len(data), 2)), np.resize(scores, len(data))
        results = []
        for batch in split_batches(len(data), _BATCH_CELLS // self._count_cells(data, 1)):
            bases, fits = self.solve(data.take(batch), lambdas[batch, None], _FINAL_CRITERIA)
            for row, (pair, score) in enumerate(zip(lambdas[batch], scores[batch], strict=True)):
                alpha, beta = np.split(fits.coefficients[row, 0], self.term_counts[:1])
                fit = FlexibleFit(
                    kind=self.kind,
                    occupancy=AdditiveSurface(bases[0].take(row), alpha),
                    detection=AdditiveSurface(bases[1].take(row), beta),
                    status=Status(fits.status[row, 0]),
                    lambdas=(float(pair[0]), float(pair[1])),
                    stage_count=None,
                    tuning_score=float(score),
                    refit=partial(self.fit, lambdas=pair),
                )
                results.append(fit)
        return results

    def solve(
        self, data: SurveyData, lambdas: Array, criteria: ConvergenceCriteria = _TUNING_CRITERIA
    ) -> tuple[list[SplineBasis], SolverResult]:
        """Learn both bases from `data`, and fit at (surveys, fits, 2) `lambdas`.

        Returns the bases and the (surveys, fits) result.
        """
        covariates = extract_covariates(data)
        bases = list(map(SplineBasis.from_covariates, covariates, self.spline_masks, strict=True))
        surveys = expand_designs(data, bases).packed
        run_bfgs = partial(maximise_objective, surveys, criteria=criteria, refresh_interval=12)
        median_penalty = self.build_penalty(np.median(lambdas, axis=1, keepdims=True))
        fits = run_bfgs(*flatten_fits(surveys, median_penalty, None), information="complete")
        if lambdas.shape[1] > 1:  # warm-start every penalty from that fit and its Hessian
            warm_starts = np.nan_to_num(fits.coefficients)
            shared = evaluate_positive_definite(
                surveys, np.arange(len(data)), warm_starts, "observed"
            )
            survey_index, penalty, start = flatten_fits(
                surveys, self.build_penalty(lambdas), warm_starts[:, None]
            )
            initial = Evaluation(*(values[survey_index] for values in shared))
            fits = run_bfgs(survey_index, penalty, start, information="observed", initial=initial)
        return bases, fits.reshape(len(data), -1)

    def _cross_validate(self, folds: Folds, lambdas: Array) -> Array:
        """Compute the (surveys, fits) held-out log-likelihoods, with −inf where a fit failed."""
        lambdas = lambdas.repeat(folds.folds_per_survey, axis=0)
        pair_count = lambdas.shape[1]
        scores = np.empty((len(folds), pair_count))
        batch_size = _BATCH_CELLS // self._count_cells(folds.data, pair_count)
        for batch in split_batches(len(folds), batch_size):
            bases, fits = self.solve(folds.take_training(batch), lambdas[batch])
            held_out = expand_designs(folds.take_held_out(batch), bases).packed
            fold_index = np.arange(len(held_out)).repeat(pair_count)
            evaluation = evaluate_likelihood(
                held_out, fold_index, fits.coefficients.reshape(len(fold_index), -1)
            )
            scores[batch] = evaluation.log_likelihood.reshape(-1, pair_count)
        total = scores.reshape(-1, folds.folds_per_survey, pair_count).sum(axis=1)
        return np.where(np.isnan(total), -np.inf, total)

    def build_penalty(self, lambdas: Array) -> Penalty:
        """Convert (..., 2) λ pairs to ridge weights with shape (..., coefficients)."""
        ridge = np.repeat(lambdas, self.term_counts, axis=-1)
        for offset, mask in zip((0, self.term_counts[0]), self.spline_masks, strict=True):
            ridge[..., offset] = _INTERCEPT_LAMBDA
            if self.kind == "splines":
                ridge[..., offset + 1 : offset + 1 + len(mask)] = _SLOPE_LAMBDA
        return Penalty(ridge, np.zeros_like(ridge))

    def _count_cells(self, data: SurveyData, fit_count: int) -> int:
        """Estimate the number of design and Hessian entries for `fit_count` fits of one survey."""
        return (
            data.observed[0].size * sum(self.term_counts) + fit_count * sum(self.term_counts) ** 2
        )


def expand_designs(data: SurveyData, bases: list[SplineBasis]) -> SurveyData:
    """Replace the site and visit designs of `data` with their expansions in `bases`."""
    x, w = (
        basis.transform(np.broadcast_to(design, (len(data), *design.shape[1:])))
        for basis, design in zip(bases, (data.site_design, data.visit_design), strict=True)
    )
    return SurveyData(x, w, data.observed)


def fit_ridge(data: SurveyData, fold_count: int) -> list[FlexibleFit]:
    """Fit a logit-linear model with a cross-validated ridge penalty to each survey."""
    return AdditiveModel.build_linear(data).tune_and_fit(data, fold_count)


def fit_splines(data: SurveyData, fold_count: int) -> list[FlexibleFit]:
    """Fit a cross-validated P-spline in each covariate that takes more than two values."""
    occupancy_mask, detection_mask = (
        np.any(has_interior_values(values), axis=0) for values in extract_covariates(data)
    )
    return AdditiveModel("splines", (occupancy_mask, detection_mask)).tune_and_fit(data, fold_count)
