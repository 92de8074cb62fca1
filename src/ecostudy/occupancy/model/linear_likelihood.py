"""Log-likelihood, gradient and information matrix of the logit-linear occupancy model.

A coefficient vector holds α (occupancy), then β (detection). Each submodel starts with its
intercept, if it has one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.likelihood import Histories, compute_site_terms
from ecostudy.typing import Array

_TILE_LOGITS = 40_000  # logits per tile, so that a tile fits in the CPU cache

InformationKind = Literal["observed", "complete"]


class Offsets(NamedTuple):
    """Known terms that are added to the logits."""

    site: Array  # (surveys, sites)
    visit: Array  # (surveys, sites, visits)


@dataclass(frozen=True)
class PackedSurveys:
    """A batch of surveys of equal shape, in the likelihood's memory layout. Use `build`."""

    site_design: Array  # (surveys, occupancy terms, sites)
    # (surveys, detection terms, visits × sites), multiplied by 2y − 1; 0 for a missing visit
    signed_design: Array
    histories: Histories
    weight: Array | None  # (surveys, 1, sites)
    offsets: tuple[Array, Array] | None = None  # each packed like one term of its design

    @classmethod
    def build(
        cls,
        site_design: Array,
        visit_design: Array,
        observed: Array,
        weight: Array | None = None,
        offsets: Offsets | None = None,
    ) -> PackedSurveys:
        """Pack designs and detections. A leading axis of length 1 is shared by all surveys.

        - `site_design`: (surveys, sites, terms).
        - `visit_design`: (surveys, sites, visits, terms).
        - `observed`: (surveys, sites, visits), with 0, 1, or NaN for a missing visit.
        - `weight`: (surveys, sites) frequency weights, for folds and bootstrap samples.
        """
        survey_count = max(
            len(site_design), len(visit_design), len(observed), 1 if weight is None else len(weight)
        )
        is_missing = np.isnan(observed)

        def broadcast_surveys(values: Array) -> Array:
            values = np.ascontiguousarray(values, dtype=float)
            return np.broadcast_to(values, (survey_count, *values.shape[1:]))

        def pack_signed(design: Array) -> Array:
            sign = (2 * observed - 1).transpose(0, 2, 1)[:, None]
            values = np.multiply(design.transpose(0, 3, 2, 1), sign, order="C")
            if is_missing.any():
                np.copyto(values, 0.0, where=is_missing.transpose(0, 2, 1)[:, None])
            return broadcast_surveys(values.reshape(*values.shape[:2], -1))

        return cls(
            broadcast_surveys(site_design.transpose(0, 2, 1)),
            pack_signed(visit_design),
            Histories(*map(broadcast_surveys, Histories.from_observed(observed))),
            None if weight is None else broadcast_surveys(weight[:, None]),
            offsets
            and (broadcast_surveys(offsets.site[:, None]), pack_signed(offsets.visit[..., None])),
        )

    def __len__(self) -> int:
        return len(self.site_design)

    @property
    def site_count(self) -> int:
        return self.site_design.shape[2]

    @property
    def term_counts(self) -> tuple[int, int]:
        """The numbers of occupancy and detection coefficients."""
        return self.site_design.shape[1], self.signed_design.shape[1]

    def take(self, indices: Array | slice) -> PackedSurveys:
        return PackedSurveys(
            self.site_design[indices],
            self.signed_design[indices],
            Histories(self.histories.undetected[indices], self.histories.missed_factor[indices]),
            None if self.weight is None else self.weight[indices],
            self.offsets and (self.offsets[0][indices], self.offsets[1][indices]),
        )


class Evaluation(NamedTuple):
    """The result of `evaluate_likelihood`, one row per fit. Unrequested outputs have no columns."""

    log_likelihood: Array  # (fits,)
    gradient: Array  # (fits, coefficients)
    information: Array  # (fits, coefficients, coefficients): minus the Hessian
    posterior: Array  # (fits, sites): P(occupied | detections)


def evaluate_likelihood(
    surveys: PackedSurveys,
    survey_index: Array,
    coefficients: Array,
    *,
    information: InformationKind | None = None,
    with_posterior: bool = False,
    fixed_posterior: Array | None = None,
    with_value: bool = True,
) -> Evaluation:
    """Evaluate the log-likelihood and its gradient at each row of `coefficients`.

    No row's result depends on the fits of other surveys.

    - `survey_index`: (fits,) sorted indices into `surveys`.
    - `coefficients`: (fits, coefficients).
    - `information`: "observed" for the negative Hessian of the log-likelihood, or "complete" for
      that of EM's expected complete-data log-likelihood Q.
    - `with_posterior`: whether to return P(occupied | detections) for each site.
    - `fixed_posterior`: the (fits, sites) posterior from an E step. If it is given, the value and
      the gradient are those of Q.
    - `with_value`: if false, the value of Q is skipped and returned as NaN.
    """
    max_tile_fits = max(1, _TILE_LOGITS // (surveys.site_count + surveys.signed_design.shape[2]))
    fits_per_survey = np.bincount(survey_index)

    def evaluate_rows(tile: PackedSurveys, rows: Array | slice) -> Evaluation:
        tile_posterior = None if fixed_posterior is None else fixed_posterior[rows]
        with np.errstate(all="ignore"):
            return _evaluate_tile(
                tile, coefficients[rows], information, with_posterior, tile_posterior, with_value
            )

    # Fast path for a single tile, where tiling would cost as much as the evaluation.
    if (
        0 < len(survey_index) <= max_tile_fits
        and len(set(fits_per_survey[survey_index[0] :].tolist())) == 1
    ):
        if len(fits_per_survey) - survey_index[0] < len(surveys):
            surveys = surveys.take(slice(survey_index[0], len(fits_per_survey)))
        return evaluate_rows(surveys, slice(None))

    fit_count, coefficient_count = coefficients.shape
    matrix_size = coefficient_count if information else 0
    result = Evaluation(
        np.empty(fit_count),
        np.empty((fit_count, coefficient_count)),
        np.empty((fit_count, matrix_size, matrix_size)),
        np.empty((fit_count, surveys.site_count if with_posterior else 0)),
    )
    for tile_rows in _split_fit_tiles(fits_per_survey, max_tile_fits):
        tile_surveys, rows = survey_index[tile_rows[:, 0]], tile_rows.ravel()
        is_contiguous = tile_surveys[-1] - tile_surveys[0] == len(tile_surveys) - 1
        tile = surveys.take(
            slice(tile_surveys[0], tile_surveys[-1] + 1) if is_contiguous else tile_surveys
        )
        for output, values in zip(result, evaluate_rows(tile, rows), strict=True):
            if output.size:
                output[rows] = values
    return result


def _split_fit_tiles(fits_per_survey: Array, max_tile_fits: int) -> Iterator[Array]:
    """Yield (surveys, fits) arrays of row indices, each with at most `max_tile_fits` entries.

    The surveys of a tile have equally many fits, so that one batched matrix product serves them.
    """
    starts = fits_per_survey.cumsum() - fits_per_survey
    for fit_count in set(fits_per_survey.tolist()) - {0}:
        first_rows = starts[fits_per_survey == fit_count, None]
        for fits in split_batches(fit_count, max_tile_fits):
            rows = first_rows + np.arange(fits.start, fits.stop)
            for surveys in split_batches(len(rows), max_tile_fits // rows.shape[1]):
                yield rows[surveys]


def _evaluate_tile(
    tile: PackedSurveys,
    coefficients: Array,
    information: InformationKind | None,
    with_posterior: bool,
    posterior: Array | None,
    with_value: bool,
) -> Evaluation:
    """Evaluate one tile, in which every survey has the same number of rows of `coefficients`."""
    (fit_count, coefficient_count), occupancy_term_count = coefficients.shape, tile.term_counts[0]
    batch_shape = len(tile), fit_count // len(tile)
    negated = -coefficients.reshape(*batch_shape, coefficient_count)
    negative_outcome_logits = negated[..., occupancy_term_count:] @ tile.signed_design
    negative_occupancy_logits = negated[..., :occupancy_term_count] @ tile.site_design
    if tile.offsets:
        negative_occupancy_logits -= tile.offsets[0]
        negative_outcome_logits -= tile.offsets[1]
    value, posterior, occupancy, visit_residual = compute_site_terms(
        tile.histories,
        negative_occupancy_logits,
        negative_outcome_logits.reshape(*batch_shape, -1, tile.site_count),
        None if posterior is None else posterior.reshape(*batch_shape, -1),
        with_value,
    )
    matrix = np.empty((fit_count, 0, 0))
    if information:
        matrix = _compute_information(tile, occupancy, visit_residual, posterior, information)
        matrix = matrix.reshape(fit_count, coefficient_count, coefficient_count)
    site_residual = np.subtract(posterior, occupancy, out=occupancy)
    if tile.weight is None:
        visit_residual *= posterior[:, :, None]
    else:
        value = value * tile.weight
        site_residual *= tile.weight
        visit_residual *= (posterior * tile.weight)[:, :, None]
    gradient = np.concatenate(
        [
            site_residual @ tile.site_design.mT,
            visit_residual.reshape(*batch_shape, -1) @ tile.signed_design.mT,
        ],
        axis=2,
    )
    returned_posterior = (
        posterior.reshape(fit_count, -1) if with_posterior else np.empty((fit_count, 0))
    )
    return Evaluation(
        value.sum(axis=2).ravel(),
        gradient.reshape(fit_count, coefficient_count),
        matrix,
        returned_posterior,
    )


def _compute_information(
    tile: PackedSurveys,
    occupancy: Array,
    absolute_residual: Array,
    posterior: Array,
    kind: InformationKind,
) -> Array:
    """Compute the (surveys, fits, coefficients, coefficients) information matrices.

    The observed information is the complete-data information minus the missing information, which
    is the posterior variance of the complete-data score (Louis 1982).
    """
    batch_shape = occupancy.shape[:2]
    split, coefficient_count = tile.term_counts[0], sum(tile.term_counts)
    weight = 1.0 if tile.weight is None else tile.weight
    site_variance = occupancy * (1.0 - occupancy) * weight
    visit_variance = (
        absolute_residual * (1.0 - absolute_residual) * (posterior * weight)[:, :, None]
    )

    matrix = np.zeros((*batch_shape, coefficient_count, coefficient_count))
    matrix[..., split:, split:] = _compute_weighted_gram(
        tile.signed_design, visit_variance.reshape(*batch_shape, -1)
    )
    if kind == "observed":
        posterior_variance = posterior * (1.0 - posterior) * weight
        site_variance -= posterior_variance
        visit_design = tile.signed_design.reshape(
            batch_shape[0], coefficient_count - split, -1, tile.site_count
        )
        score = np.einsum("dqtn,dktn->dkqn", visit_design, absolute_residual)
        weighted_score = score * posterior_variance[:, :, None]
        matrix[..., split:, split:] -= weighted_score @ score.mT
        matrix[..., split:, :split] = -(weighted_score @ tile.site_design[:, None].mT)
        matrix[..., :split, split:] = matrix[..., split:, :split].mT
    matrix[..., :split, :split] = _compute_weighted_gram(tile.site_design, site_variance)
    return matrix


def _compute_weighted_gram(design: Array, weights: Array) -> Array:
    """Compute XᵀWX, with shape (surveys, fits, terms, terms).

    `design` is (surveys, terms, rows), and `weights` is (surveys, fits, rows).
    """
    survey_count, term_count, row_count = design.shape
    if weights.shape[1] <= term_count:
        return (design[:, None] * weights[:, :, None]) @ design[:, None].mT
    # With more fits than terms, it is cheaper to form each pair's product once for all fits.
    pair_products = (design[:, :, None] * design[:, None]).reshape(survey_count, -1, row_count)
    return (weights @ pair_products.mT).reshape(survey_count, -1, term_count, term_count)
