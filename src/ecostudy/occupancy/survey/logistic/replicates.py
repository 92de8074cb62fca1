"""Simulate and refit surveys, at the size of the fitted survey or at another size."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.errors import InputError
from ecostudy.numerics.batching import split_batches, track_batches
from ecostudy.occupancy.model.likelihood import MAX_CELLS, MAX_VISITS
from ecostudy.occupancy.model.linear_likelihood import Offsets
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import SolverResult
from ecostudy.occupancy.survey.inference.diagnostics import FitDiagnostics, diagnose_fits
from ecostudy.occupancy.survey.inference.pipeline import (
    FitPipeline,
    MultistartEstimate,
    compute_batch_size,
)
from ecostudy.typing import Array
from ecostudy.validation import check_integer


class SurveySize(NamedTuple):
    """The size of a simulated survey. A field that is None keeps the fitted survey's value."""

    sites: int | None = None
    visits: int | None = None

    @classmethod
    def from_arguments(
        cls, pipeline: FitPipeline, sites: int | None, visits: int | None
    ) -> SurveySize:
        """Validate the arguments `sites` and `visits` of `check`."""
        size = cls(
            None if sites is None else check_integer("the number of sites", sites, 2),
            None
            if visits is None
            else check_integer("the number of visits", visits, 1, MAX_VISITS),
        )
        if size.count_cells(pipeline) > MAX_CELLS // 10:
            raise InputError(
                f"a planned survey's sites × visits × terms is {size.count_cells(pipeline):,},"
                f" which exceeds the limit of {MAX_CELLS // 10:,}"
            )
        return size

    def count_cells(self, pipeline: FitPipeline) -> int:
        """Count the cells of both design matrices at this size."""
        site_count = self.sites or len(pipeline.visit_mask)
        visit_count = self.visits or pipeline.visit_mask.shape[1]
        return site_count * (pipeline.column_counts[0] + visit_count * pipeline.column_counts[1])


class Replicate(NamedTuple):
    """One simulated survey and its fit."""

    data: SurveyData  # of this one survey
    estimate: MultistartEstimate
    diagnosis: FitDiagnostics


@dataclass(frozen=True, kw_only=True)
class _ResampledPipeline(FitPipeline):
    """A pipeline for a batch of surveys, each with its own resample of the fitted sites."""

    resampled: SurveyData  # its detections are not used

    def build_data(self, observed: Array) -> SurveyData:
        resampled = self.resampled
        return SurveyData(
            resampled.site_design, resampled.visit_design, observed, offsets=resampled.offsets
        )

    def compute_logits(self, coefficients: Array) -> tuple[Array, Array]:
        """Compute the logits. `coefficients` has a row for each survey, or one row for all."""
        alpha, beta = np.split(coefficients, [self.column_counts[0]], axis=1)
        occupancy = np.matvec(self.resampled.site_design, alpha)
        detection = np.matvec(self.resampled.visit_design, beta[:, None])
        if self.resampled.offsets:
            return occupancy + self.resampled.offsets.site, detection + self.resampled.offsets.visit
        return occupancy, detection


def simulate_replicates(
    pipeline: FitPipeline,
    true_coefficients: Array,
    rng: Generator,
    replicate_count: int,
    description: str | None,
    size: SurveySize = SurveySize(),  # noqa: B008
) -> Iterator[Replicate]:
    """Simulate surveys from `true_coefficients`, and repeat the tuning and fitting on each.

    `true_coefficients` are on the scaled columns. `description` labels a progress bar.
    """
    surveys_per_batch = max(
        1, compute_batch_size(size.count_cells(pipeline)) // (10 if pipeline.is_penalised else 2)
    )
    if size == SurveySize():
        surveys = (
            (pipeline, y)
            for y in pipeline.simulate_surveys(
                true_coefficients, rng, replicate_count, surveys_per_batch, description
            )
        )
    else:
        batches = track_batches(split_batches(replicate_count, surveys_per_batch), description)
        surveys = (
            _simulate_resampled(pipeline, true_coefficients, rng, batch.stop - batch.start, size)
            for batch in batches
        )
    for batch_pipeline, observed in surveys:
        estimate, data = batch_pipeline.fit(observed, rng), batch_pipeline.build_data(observed)
        for index, diagnostics in enumerate(diagnose_fits(batch_pipeline, observed, estimate)):
            survey_slice = slice(index, index + 1)
            yield Replicate(
                data.take(survey_slice), _slice_estimate(estimate, survey_slice), diagnostics
            )


def _slice_estimate(estimate: MultistartEstimate, survey_slice: slice) -> MultistartEstimate:
    best, starts = (SolverResult(*(field[survey_slice] for field in fits)) for fits in estimate[:2])
    held_out_scores = (
        None if estimate.held_out_scores is None else estimate.held_out_scores[survey_slice]
    )
    return MultistartEstimate(best, starts, estimate.lambda_indices[survey_slice], held_out_scores)


def _simulate_resampled(
    pipeline: FitPipeline,
    true_coefficients: Array,
    rng: Generator,
    survey_count: int,
    size: SurveySize,
) -> tuple[FitPipeline, Array]:
    """Simulate surveys of `size`, resampling the fitted sites and each site's own visits.

    Sampling cycles through a random permutation, so that a larger survey has the same covariate
    distribution. Returns the batch's pipeline and its (surveys, sites, visits) detections.
    """
    fitted_site_count, slot_count = pipeline.visit_mask.shape
    order = rng.permuted(np.tile(np.arange(fitted_site_count), (survey_count, 1)), axis=1)
    site_indices = order[:, np.arange(size.sites or fitted_site_count) % fitted_site_count]
    visit_mask = pipeline.visit_mask[site_indices]
    visit_indices = np.broadcast_to(np.arange(slot_count), visit_mask.shape)
    if size.visits:
        # Missed visits come last.
        shuffled = np.argsort(rng.random(visit_mask.shape) + ~visit_mask, axis=2)
        cycle_indices = np.arange(size.visits) % visit_mask.sum(axis=2, keepdims=True)
        visit_indices = np.take_along_axis(shuffled, cycle_indices, axis=2)
        visit_mask = np.ones(cycle_indices.shape, dtype=bool)

    def resample_arrays(site_values: Array, visit_values: Array) -> tuple[Array, Array]:
        return site_values[0, site_indices], visit_values[0, site_indices[..., None], visit_indices]

    offsets = pipeline.offsets and Offsets(*resample_arrays(*pipeline.offsets))
    resampled_pipeline = _ResampledPipeline(
        **{field.name: getattr(pipeline, field.name) for field in fields(pipeline)},
        resampled=SurveyData(*resample_arrays(*pipeline.designs), visit_mask, offsets=offsets),
    )
    occupancy, detection = map(expit, resampled_pipeline.compute_logits(true_coefficients[None]))
    is_occupied = rng.random(site_indices.shape) < occupancy
    is_detected = rng.random(visit_mask.shape) < detection
    return resampled_pipeline, np.where(visit_mask, is_detected & is_occupied[..., None], np.nan)
