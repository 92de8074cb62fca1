"""Input and output types of the occupancy estimators.

Fitted and data-generating models share one protocol, `Model`, which maps designs to logits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.likelihood import Logits
from ecostudy.occupancy.model.linear_likelihood import Offsets, PackedSurveys
from ecostudy.typing import Array

_TILE_LOGITS = 80_000  # logits per tile, so that a tile fits in the CPU cache


@dataclass(frozen=True)
class SurveyData:
    """A batch of surveys of equal shape. `PackedSurveys.build` documents the arrays."""

    site_design: Array
    visit_design: Array
    observed: Array
    weight: Array | None = None
    offsets: Offsets | None = None  # not included in `Model.predict_logits`; see `add_offsets`

    def __len__(self) -> int:
        return len(self.observed if self.weight is None else self.weight)

    @cached_property
    def packed(self) -> PackedSurveys:
        """The same data in the solvers' memory layout."""
        return PackedSurveys.build(
            self.site_design, self.visit_design, self.observed, self.weight, self.offsets
        )

    def take(self, surveys: slice | Array) -> SurveyData:
        """Select surveys. An array whose leading axis has length 1 remains shared."""
        weight = None if self.weight is None else self.weight[surveys]
        return self._map_arrays(
            lambda values: values if len(values) == 1 else values[surveys], weight
        )

    def take_sites(self, sites: slice | Array) -> SurveyData:
        """Select `sites` in every survey, and drop the weights."""
        return self._map_arrays(lambda values: values[:, sites], None)

    def split_sites(self, sites: slice | Array) -> SurveyData:
        """Return each of the first survey's `sites` as a one-site survey."""
        return self._map_arrays(lambda values: values[0, sites, None], None)

    def add_offsets(self, logits: Logits) -> Logits:
        """Add these surveys' offsets, if any, to a model's logits."""
        if self.offsets is None:
            return logits
        site_offset, visit_offset = self.offsets
        return Logits(
            logits.occupancy + site_offset[:, None], logits.detection + visit_offset.mT[:, None]
        )

    def _map_arrays(self, transform: Callable[[Array], Array], weight: Array | None) -> SurveyData:
        """Apply `transform` to the designs, detections and offsets, and replace the weights."""
        x, w, y = map(transform, (self.site_design, self.visit_design, self.observed))
        return SurveyData(x, w, y, weight, self.offsets and Offsets(*map(transform, self.offsets)))


class Model(Protocol):
    """A (surveys, fits) array of models. A survey axis of length 1 broadcasts to any batch."""

    @property
    def coefficients(self) -> Array:
        """(surveys, fits, terms): α, then β. NaN for a model without coefficients."""

    def predict_logits(self, site_design: Array, visit_design: Array) -> Logits:
        """Map (surveys, sites, terms) and (surveys, sites, visits, terms) designs to logits."""

    def take(self, surveys: slice, fits: slice) -> Self:
        """Select a block of the (surveys, fits) array."""


@dataclass(frozen=True)
class LinearModel:
    """A `Model` whose logits are linear in the designs: Xα for occupancy, Wβ for detection."""

    coefficients: Array

    def predict_logits(self, site_design: Array, visit_design: Array) -> Logits:
        alpha, beta = np.split(self.coefficients, [site_design.shape[2]], axis=2)
        survey_count, site_count, visit_count, term_count = visit_design.shape
        detection = beta @ visit_design.transpose(0, 3, 2, 1).reshape(survey_count, term_count, -1)
        return Logits(
            alpha @ site_design.mT, detection.reshape(*detection.shape[:2], visit_count, site_count)
        )

    def take(self, surveys: slice, fits: slice) -> LinearModel:
        return LinearModel(self.coefficients[surveys, fits])


class Estimates(NamedTuple):
    """The result of `Estimator.fit`. Arrays have shape (surveys, fits)."""

    model: Model
    status: Array
    iterations: Array
    objective: Array  # log-likelihood minus any penalty on the coefficients
    gradient_norm: Array
    # Lazily computes (surveys, fits, terms, terms); NaN where a fit has no interval.
    covariance: Callable[[], Array]
    # If False, coverage does not apply. If True, a NaN interval counts as not covering.
    has_interval_method: Array


class EstimatorOptions(NamedTuple):
    """The options that a study's method passes to its estimator."""

    l1_ratio: float = 0.0
    bound: float = 50.0
    max_iterations: int | None = None


class Estimator(Protocol):
    """Fits an occupancy model to a batch of surveys."""

    def fit(self, data: SurveyData, lambdas: Array, rough: bool = False) -> Estimates:
        """Fit each survey at each (λ occupancy, λ detection) pair.

        `lambdas` is (fits, 2) or (surveys, fits, 2). If `rough` is true, the fits are used only for
        tuning, so the tolerance may be looser.
        """


def split_tiles(
    survey_count: int, fit_count: int, logits_per_fit: int
) -> Iterator[tuple[slice, list[slice]]]:
    """Split a (surveys, fits) grid into tiles whose logits fit in the CPU cache.

    Yields a slice of the surveys, with the slices that partition their fits.
    """
    fits_per_tile = max(1, _TILE_LOGITS // logits_per_fit)
    for surveys in split_batches(survey_count, fits_per_tile // fit_count):
        yield surveys, split_batches(fit_count, fits_per_tile)
