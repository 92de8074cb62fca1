"""Fitting and nested cross-validation of a flexible model, for real and simulated detections."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.errors import InputError
from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.flexible.additive import MAX_SPLINE_COVARIATES
from ecostudy.occupancy.model.flexible.basis import has_interior_values
from ecostudy.occupancy.model.flexible.estimators import LEARNERS
from ecostudy.occupancy.model.flexible.folds import BLOCKS_PER_FOLD, Folds
from ecostudy.occupancy.model.flexible.result import FlexibleFit
from ecostudy.occupancy.model.likelihood import SUBMODELS, Logits, SiteTerms, compute_likelihood
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.design import Design
from ecostudy.occupancy.survey.formula.scaling import Scaling, scale_design
from ecostudy.occupancy.survey.inference.pipeline import expand_by_visit
from ecostudy.typing import Array

FLEXIBLE_MODELS = ("splines", "trees", "auto")
MAX_FOLDS = 20
MAX_FLEXIBLE_CELLS = 20_000_000  # sites × visits × terms × folds ÷ 5; each fold has a copy
_DECIMALS = 9  # of standardised columns, so that no tree splits equal values by their rounding


class HeldOutFits(NamedTuple):
    """One fit per fold of a survey, each fitted and tuned without that fold."""

    fits: list[FlexibleFit]
    fold_assignment: Array  # (sites,)

    def predict_logits(self, site_design: Array, visit_design: Array) -> tuple[Array, Array]:
        """Predict (sites,) and (sites, visits) logits, each from the fit that excluded the site."""
        occupancy, detection = np.empty(len(self.fold_assignment)), np.empty(visit_design.shape[:2])
        for fold_index, fit in enumerate(self.fits):
            is_in_fold = self.fold_assignment == fold_index
            occupancy[is_in_fold], detection[is_in_fold] = fit.predict_logits(
                site_design[is_in_fold], visit_design[is_in_fold]
            )
        return occupancy, detection

    def score_sites(self, observed: Array, site_design: Array, visit_design: Array) -> Array:
        """Compute each site's held-out log-likelihood, of shape (sites,)."""
        logits = self.predict_logits(site_design, visit_design)
        return compute_survey_terms(observed, logits).log_likelihood


@dataclass(frozen=True)
class FlexiblePipeline:
    """The scaled designs and fold assignment with which a survey's flexible models are fitted."""

    scalings: dict[str, Scaling]
    visit_mask: Array  # (sites, visits)
    site_order: Array  # in which sites are assigned to folds
    fold_count: int

    @classmethod
    def from_survey(
        cls, survey: Survey, designs: dict[str, Design], model: str, fold_count: int, rng: Generator
    ) -> FlexiblePipeline:
        """Validate the survey for `model`, scale its designs and shuffle its sites with `rng`."""
        _check_supported(survey, designs, model, fold_count)
        scalings = {
            submodel: scale_design(design, is_penalised=True)
            for submodel, design in designs.items()
        }
        visit_mask = ~np.isnan(survey.observed)
        unshuffled = cls(scalings, visit_mask, np.arange(len(visit_mask)), fold_count)
        site_design, visit_design = unshuffled.designs
        # Sorted before the shuffle, so that the order of the file's rows changes nothing.
        keys = np.hstack(
            [
                survey.observed,
                visit_design.reshape(len(visit_design), -1).round(6),
                site_design.round(6),
            ]
        )
        pipeline = cls(scalings, visit_mask, rng.permutation(np.lexsort(keys.T)), fold_count)
        if model != "trees" and pipeline.smooth_term_count > MAX_SPLINE_COVARIATES:
            raise InputError(
                f"splines take at most {MAX_SPLINE_COVARIATES} terms with more than two values,"
                f" and the formulas have {pipeline.smooth_term_count}; use fewer, or trees"
            )
        return pipeline

    @cached_property
    def designs(self) -> tuple[Array, Array]:
        """The designs of shape (sites, columns) and (sites, visits, columns), in file order."""
        site_design, visit_rows = (
            self.scalings[submodel].columns.round(_DECIMALS) for submodel in SUBMODELS
        )
        return site_design, expand_by_visit(visit_rows, self.visit_mask)

    @cached_property
    def smooth_term_count(self) -> int:
        """The number of columns with more than two values, which get a spline."""
        submodel_columns = (
            scaling.columns.round(_DECIMALS).T[None] for scaling in self.scalings.values()
        )
        return sum(int(has_interior_values(columns).sum()) for columns in submodel_columns)

    @property
    def batch_size(self) -> int:
        cell_count = self.fold_count * sum(design.size for design in self.designs)
        return max(1, min(50, 2_000_000 // cell_count))

    def scale_columns(self, matrix: Array, submodel: str) -> Array:
        """Apply the fitted scaling of `submodel` to new rows of its design `matrix`."""
        return (matrix @ self.scalings[submodel].unscaling_matrix).round(_DECIMALS)

    def build_data(self, observed: Array) -> SurveyData:
        """Combine the designs with (surveys, sites, visits) detections, in `site_order`."""
        site_design, visit_design = self.designs
        return SurveyData(site_design[None], visit_design[None], observed).take_sites(
            self.site_order
        )

    def fit(self, model: str, observed: Array) -> list[FlexibleFit]:
        """Tune and fit `model` to each survey of `observed`, of shape (surveys, sites, visits)."""
        return LEARNERS[model](self.build_data(observed), self.fold_count)

    def cross_validate(self, model: str, observed: Array) -> list[HeldOutFits]:
        """Run nested cross-validation: tune and fit `model` on each fold's training sites."""
        outer_folds = Folds.from_data(self.build_data(observed), self.fold_count)
        site_count = len(self.site_order)
        fits = LEARNERS[model](outer_folds.take_training(), self.fold_count)
        held_out_fits = []
        for survey_folds in split_batches(len(outer_folds), self.fold_count):
            # The last element absorbs the padding.
            fold_assignment = np.empty(site_count + 1, dtype=int)
            fold_assignment[outer_folds.site_index[survey_folds, outer_folds.held_out_slots]] = (
                np.arange(self.fold_count)[:, None]
            )
            held_out_fits.append(
                HeldOutFits(fits[survey_folds], fold_assignment[self.site_order.argsort()])
            )
        return held_out_fits


def compute_survey_terms(observed: Array, logits: tuple[Array, Array]) -> SiteTerms:
    """Compute the (sites,) likelihood terms of one survey's (sites, visits) detections."""
    batch_terms = compute_likelihood(
        observed[None], Logits(logits[0][None, None], logits[1].T[None, None])
    )
    return SiteTerms(*(values[0, 0] for values in batch_terms))


def _check_supported(
    survey: Survey, designs: dict[str, Design], model: str, fold_count: int
) -> None:
    """Reject formulas and survey sizes that the flexible models do not support."""
    for design in designs.values():
        if design.formula.offsets:
            raise design.formula.build_error(
                f"the model '{model}' takes no offset; give that variable as a covariate"
            )
        if not design.formula.has_intercept:
            raise design.formula.build_error(f"the model '{model}' needs the intercept")
        # Rejects a term that depends on other rows.
        design.compute_matrix(design.data[:1], survey.source)
    if not any(design.formula.variables for design in designs.values()):
        raise InputError(f"the model '{model}' needs a covariate, in occupancy or in detection")
    if len(survey.site_ids) < BLOCKS_PER_FOLD * fold_count:
        raise InputError(
            f"{survey.source}: {len(survey.site_ids)} sites are too few for the model '{model}',"
            f" which needs {BLOCKS_PER_FOLD} for each of its {fold_count} folds"
        )
    term_count = sum(len(design.terms) for design in designs.values())
    if survey.observed.size * term_count * fold_count > 5 * MAX_FLEXIBLE_CELLS:
        raise InputError(
            f"{survey.source}: with the model '{model}' in {fold_count} folds, sites × visits ×"
            f" terms may not exceed {5 * MAX_FLEXIBLE_CELLS // fold_count:,}"
        )
