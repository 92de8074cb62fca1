"""Tuning and multistart fitting of a logistic model, shared by real and simulated detections."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.numerics.batching import split_batches, track_batches
from ecostudy.occupancy.model.linear_likelihood import Offsets, PackedSurveys
from ecostudy.occupancy.model.logistic import LOGISTIC_ESTIMATORS, LogisticEstimator
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import EstimatorOptions, SurveyData
from ecostudy.occupancy.model.selection.tuning import tune_penalty
from ecostudy.occupancy.model.simulate import expit
from ecostudy.occupancy.model.solvers.bfgs import SolverResult
from ecostudy.occupancy.model.solvers.direct import compute_start_sd, select_best_start
from ecostudy.occupancy.survey.formula.scaling import Scaling
from ecostudy.typing import Array

CV_LAMBDAS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Intervals come from a fit with no more penalty than this, since more would bias them.
INTERVAL_LAMBDA = 0.3
DEFAULT_START_COUNT = 10
_SUBSAMPLE_SIZE = 2_000  # sites on which the starts are tried, in a far larger survey
_BATCH_CELLS = 2_000_000


class MultistartEstimate(NamedTuple):
    """The fits from every start, and the best of them, for each of a batch of surveys."""

    best: SolverResult  # (surveys,)
    starts: SolverResult  # (surveys, starts)
    lambda_indices: Array  # (surveys,): a row of `FitPipeline.lambdas`
    held_out_scores: Array | None  # (surveys, λ pairs)


@dataclass(frozen=True)
class FitPipeline:
    """The scaled designs, penalty grid and optimiser settings with which a survey is fitted."""

    scalings: tuple[Scaling, Scaling]
    visit_mask: Array  # (sites, visits)
    # One per submodel. More than one λ means cross-validation.
    lambda_grids: tuple[Sequence[float], ...] = ((0.0,), (0.0,))
    l1_ratio: float = 0.0
    standardise: bool = True
    method: str = "direct"
    start_count: int = DEFAULT_START_COUNT
    fold_count: int | None = None  # None leaves out one site at a time

    @cached_property
    def designs(self) -> tuple[Array, Array]:
        """Site and visit designs, each with a leading axis of length 1."""
        occupancy, detection = self.scalings
        return occupancy.columns[None], expand_by_visit(detection.columns, self.visit_mask)[None]

    @cached_property
    def offsets(self) -> Offsets | None:
        """The formulas' offsets, shaped like the logits; None if all are zero."""
        if not any(scaling.offset.any() for scaling in self.scalings):
            return None
        occupancy, detection = self.scalings
        return Offsets(
            occupancy.offset[None], expand_by_visit(detection.offset, self.visit_mask)[None]
        )

    @property
    def column_counts(self) -> tuple[int, int]:
        """The number of fitted columns of each submodel."""
        return self.scalings[0].columns.shape[1], self.scalings[1].columns.shape[1]

    @cached_property
    def unscaling_matrix(self) -> Array:
        return _build_block_diagonal(*(scaling.unscaling_matrix for scaling in self.scalings))

    @cached_property
    def shift(self) -> Array:
        """The user's coefficients are `unscaling_matrix @ fitted_coefficients + shift`."""
        return np.concatenate([scaling.shift for scaling in self.scalings])

    @cached_property
    def null_space(self) -> Array:
        return _build_block_diagonal(*(scaling.null_space for scaling in self.scalings))

    @cached_property
    def is_aliased(self) -> Array:
        """Per term of the user's, whether it is constant or a combination of earlier terms."""
        return np.count_nonzero(self.unscaling_matrix, axis=1) == 0

    @cached_property
    def lambdas(self) -> Array:
        """Every pair of occupancy and detection λ in `lambda_grids`, shape (pairs, 2)."""
        return np.array(list(itertools.product(*self.lambda_grids)), dtype=float)

    @cached_property
    def estimator(self) -> LogisticEstimator:
        return replace(
            LOGISTIC_ESTIMATORS[self.method](EstimatorOptions(self.l1_ratio)),
            column_scale=np.concatenate([scaling.column_units for scaling in self.scalings]),
            is_redundant=np.linalg.norm(self.null_space, axis=1) > 1e-9,
            has_intercepts=(self.scalings[0].has_intercept, self.scalings[1].has_intercept),
        )

    @cached_property
    def penalty(self) -> Penalty:
        """The penalty, with a row for each pair of `lambdas`."""
        return self.estimator.build_penalty(self.column_counts, self.lambdas)

    @cached_property
    def capped_penalty(self) -> Penalty:
        """The ridge for intervals, with a row for each pair of `lambdas`."""
        ridge, lasso = self.penalty
        return Penalty(np.minimum(ridge + lasso, INTERVAL_LAMBDA), np.zeros_like(lasso))

    @property
    def is_penalised(self) -> bool:
        return bool(np.any(self.penalty))

    @property
    def batch_size(self) -> int:
        return compute_batch_size(sum(design.size for design in self.designs))

    def build_data(self, observed: Array) -> SurveyData:
        """Combine the designs with detections of shape (surveys, sites, visits)."""
        return SurveyData(*self.designs, observed, offsets=self.offsets)

    def pack_surveys(self, observed: Array) -> PackedSurveys:
        """Like `build_data`, in the solver's memory layout."""
        return self.build_data(observed).packed

    def fit(self, observed: Array, rng: Generator) -> MultistartEstimate:
        """Tune λ and fit from every start, for detections of shape (surveys, sites, visits)."""
        survey_count, site_count = observed.shape[:2]
        lambda_indices, held_out_scores = np.zeros(survey_count, dtype=int), None
        if len(self.lambdas) > 1:
            data = self.build_data(observed)
            lambda_indices, held_out_scores = tune_penalty(
                self.estimator, data, self.lambdas, self.fold_count, [rng] * survey_count
            )
        initial_points = rng.standard_normal((self.start_count, sum(self.column_counts)))
        initial_points *= compute_start_sd(np.array(self.column_counts)).repeat(self.column_counts)
        initial_points[0] = 0.0
        if survey_count == 1 and site_count > 2 * _SUBSAMPLE_SIZE:
            initial_points = self._find_subsample_optima(
                observed,
                self.penalty.take(lambda_indices.repeat(self.start_count)),
                initial_points,
                rng,
            )
        penalty = self.penalty.take(lambda_indices[:, None].repeat(len(initial_points), axis=1))
        start_fits = self.estimator.solve(self.pack_surveys(observed), penalty, initial_points)
        return MultistartEstimate(
            select_best_start(start_fits), start_fits, lambda_indices, held_out_scores
        )

    def _find_subsample_optima(
        self, observed: Array, penalty: Penalty, initial_points: Array, rng: Generator
    ) -> Array:
        """Find the distinct optima of a subsample of sites, as starts for the full survey."""
        site_indices = rng.choice(observed.shape[1], _SUBSAMPLE_SIZE, replace=False)
        sample = self.build_data(observed).take_sites(site_indices).packed
        sampled_proportion = _SUBSAMPLE_SIZE / observed.shape[1]
        # A small ridge keeps the coefficient of a level that is rare in the sample finite.
        fits = self.estimator.solve(
            sample,
            Penalty(penalty.ridge * sampled_proportion + 0.05, penalty.lasso * sampled_proportion),
            initial_points,
            1e-4,
        )
        optima = np.nan_to_num(fits.coefficients[0])
        distances = np.abs(optima[:, None] - optima).max(axis=2)
        is_duplicate = np.tril(distances < 0.01, k=-1).any(axis=1)
        return optima[~is_duplicate]

    def refit_surveys(
        self, surveys: PackedSurveys, lambda_index: int, start: Array
    ) -> SolverResult:
        """Fit simulated `surveys` from the one point `start`, under `lambdas[lambda_index]`."""
        fits = self.estimator.solve(
            surveys, self.penalty.take(np.array([lambda_index])), start, 1e-5
        )
        return SolverResult(*(field[:, 0] for field in fits))

    def compute_logits(self, coefficients: Array) -> tuple[Array, Array]:
        """Compute occupancy (..., sites) and detection (..., sites, visits) logits; 0 if missed."""
        occupancy_column_count = self.column_counts[0]
        detection = (
            coefficients[..., occupancy_column_count:]
            @ self.designs[1].reshape(-1, self.column_counts[1]).T
        )
        occupancy = coefficients[..., :occupancy_column_count] @ self.designs[0][0].T
        detection = detection.reshape(*coefficients.shape[:-1], *self.visit_mask.shape)
        if self.offsets:
            return occupancy + self.offsets.site[0], detection + self.offsets.visit[0]
        return occupancy, detection

    def simulate_surveys(
        self,
        coefficients: Array,
        rng: Generator,
        survey_count: int,
        batch_size: int,
        description: str | None = None,
    ) -> Iterator[Array]:
        """Yield `survey_count` surveys in batches. `description` labels a progress bar."""
        simulator = DetectionSimulator(*self.compute_logits(coefficients), self.visit_mask)
        batches = track_batches(split_batches(survey_count, batch_size), description)
        return (simulator.draw_detections(rng, batch.stop - batch.start) for batch in batches)


class DetectionSimulator:
    """Draws detections from (sites,) and (sites, visits) logits, where `visit_mask` is true.

    Random numbers are assigned to sites and visits in order of their fitted values, so that the
    draws do not depend on the order of the file's rows.
    """

    def __init__(self, occupancy: Array, detection: Array, visit_mask: Array) -> None:
        detection = np.where(visit_mask, detection, np.inf)
        keys = np.column_stack([occupancy, detection]).round(4)
        self._site_ranks = np.lexsort([*keys.T, *np.sort(keys[:, 1:]).T, keys[:, 0]]).argsort()
        visit_ranks = keys[:, 1:].argsort(axis=1, kind="stable").argsort(axis=1)
        self._cell_ranks = self._site_ranks[:, None] * visit_mask.shape[1] + visit_ranks
        self._occupancy, self._detection = expit(occupancy), expit(detection)
        self._visit_mask = visit_mask

    def draw_detections(self, rng: Generator, survey_count: int) -> Array:
        """Draw detections of shape (survey_count, sites, visits), with NaN for missed visits."""
        is_occupied = (
            rng.random((survey_count, len(self._site_ranks)))[:, self._site_ranks] < self._occupancy
        )
        is_detected = (
            rng.random((survey_count, self._cell_ranks.size))[:, self._cell_ranks] < self._detection
        )
        return np.where(self._visit_mask, is_detected & is_occupied[..., None], np.nan)


def expand_by_visit(values: Array, visit_mask: Array) -> Array:
    """Expand one row per completed visit to (sites, visits, ...), with 0 for missed visits."""
    expanded = np.zeros((*visit_mask.shape, *values.shape[1:]))
    expanded[visit_mask] = values
    return expanded


def compute_batch_size(cell_count: int) -> int:
    """Return how many surveys to fit at once, if each one's designs have `cell_count` cells."""
    return max(1, min(250, _BATCH_CELLS // cell_count))


def _build_block_diagonal(first: Array, second: Array) -> Array:
    """Like `scipy.linalg.block_diag`, which takes longer to import than a fit takes to run."""
    matrix = np.zeros(np.add(first.shape, second.shape))
    matrix[: len(first), : first.shape[1]], matrix[len(first) :, first.shape[1] :] = first, second
    return matrix
