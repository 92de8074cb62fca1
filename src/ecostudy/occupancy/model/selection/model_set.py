"""Fit many unpenalised models to one survey, and compute their AIC and Akaike weights.

Each model is packed as a separate survey, padded with zero columns to the size of the largest
model, so that the solver fits the whole set as one batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.linear_likelihood import Offsets, PackedSurveys, evaluate_likelihood
from ecostudy.occupancy.model.logistic import LogisticEstimator
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, Status
from ecostudy.occupancy.model.solvers.direct import compute_start_sd, select_best_start
from ecostudy.typing import Array

_BATCH_CELLS = 1_000_000
# In simulations, a second optimum occurred only where the smallest eigenvalue of the information at
# the first was below both of these thresholds.
_MIN_CURVATURE, _MIN_CURVATURE_PER_SITE = 7.0, 0.01


class SubmodelDesign(NamedTuple):
    """The design matrix and offset of one candidate formula for one submodel."""

    design: Array  # (sites, terms) for occupancy; (sites, visits, terms) for detection
    offset: Array | None = None


@dataclass(frozen=True)
class ModelSet:
    """The Cartesian product of occupancy and detection designs; detection varies fastest."""

    occupancy: Sequence[SubmodelDesign]
    detection: Sequence[SubmodelDesign]
    observed: Array  # (sites, visits)

    def __len__(self) -> int:
        return len(self.occupancy) * len(self.detection)

    @cached_property
    def term_counts(self) -> Array:
        """(models, 2): the number of coefficients in each submodel."""
        counts = [[choice.design.shape[-1] for choice in choices] for choices in self._submodels]
        return np.stack(np.meshgrid(*counts, indexing="ij"), axis=2).reshape(-1, 2)

    @cached_property
    def coefficient_mask(self) -> Array:
        """(models, coefficients): True for a model's coefficients, False for padding."""
        return np.hstack(
            [np.arange(counts.max()) < counts[:, None] for counts in self.term_counts.T]
        )

    @property
    def _submodels(self) -> tuple[Sequence[SubmodelDesign], Sequence[SubmodelDesign]]:
        return self.occupancy, self.detection

    def split_models(self, model_indices: Array) -> list[Array]:
        """Split `model_indices` into batches of about `_BATCH_CELLS` design entries."""
        cells_per_model = self.term_counts.max(axis=0) @ [len(self.observed), self.observed.size]
        batches = split_batches(len(model_indices), _BATCH_CELLS // cells_per_model)
        return [model_indices[batch] for batch in batches]

    def pack_models(self, model_indices: Array) -> PackedSurveys:
        """Pack each of the selected models as one survey, with padded designs."""
        design_indices = np.divmod(model_indices, len(self.detection))
        widths = self.term_counts.max(axis=0)
        site_design, visit_design = map(
            _stack_designs, self._submodels, design_indices, widths, strict=True
        )
        offsets = None
        if any(choice.offset is not None for choices in self._submodels for choice in choices):
            offsets = Offsets(*map(_stack_offsets, self._submodels, design_indices, strict=True))
        return PackedSurveys.build(site_design, visit_design, self.observed[None], offsets=offsets)


class ModelSetFits(NamedTuple):
    """The fits of a `ModelSet`. Coefficients are padded as in `ModelSet.coefficient_mask`."""

    best: SolverResult  # (models,)
    starts: SolverResult  # (models, starts); a start that was not run repeats the first
    min_eigenvalue: Array  # (models,): of the observed information at the first start's optimum
    has_all_starts: Array  # (models,)


def fit_models(models: ModelSet, estimator: LogisticEstimator) -> ModelSetFits:
    """Fit every model from one start at zero. Design columns should have about unit variance."""
    batch_fits, min_eigenvalues = [], []
    for batch in models.split_models(np.arange(len(models))):
        surveys, padding = models.pack_models(batch), ~models.coefficient_mask[batch]
        fits = estimator.solve(surveys, _build_padding_penalty(padding), np.zeros(padding.shape[1]))
        estimates = np.nan_to_num(fits.coefficients[:, 0])
        information = evaluate_likelihood(
            surveys, np.arange(len(batch)), estimates, information="observed"
        ).information
        np.einsum("fii->fi", information)[...] += padding * surveys.site_count
        batch_fits.append(fits)
        min_eigenvalues.append(np.linalg.eigvalsh(np.nan_to_num(information))[:, 0])
    starts = SolverResult(*map(np.concatenate, zip(*batch_fits, strict=True)))
    return ModelSetFits(
        select_best_start(starts),
        starts,
        np.concatenate(min_eigenvalues),
        np.zeros(len(models), bool),
    )


def may_be_multimodal(models: ModelSet, fits: ModelSetFits) -> Array:
    """Flag the models whose first fit did not converge, or has a weakly determined direction."""
    threshold = max(_MIN_CURVATURE, _MIN_CURVATURE_PER_SITE * len(models.observed))
    is_well_conditioned = fits.min_eigenvalue > threshold
    return ~is_well_conditioned | (fits.starts.status[:, 0] != Status.CONVERGED)


def add_random_starts(
    models: ModelSet,
    estimator: LogisticEstimator,
    fits: ModelSetFits,
    model_mask: Array,
    start_count: int,
    rng: Generator,
) -> ModelSetFits:
    """Refit the models in `model_mask` from `start_count` − 1 random starts; keep the best."""
    starts = SolverResult(*(field.repeat(start_count, axis=1) for field in fits.starts))
    normals = rng.standard_normal((start_count - 1, models.coefficient_mask.shape[1]))
    for batch in models.split_models(np.flatnonzero(model_mask & (start_count > 1))):
        coefficient_mask = models.coefficient_mask[batch]
        start_sd = compute_start_sd(models.term_counts[batch]).repeat(
            models.term_counts.max(axis=0), axis=1
        )
        start = normals * (start_sd * coefficient_mask)[:, None]
        new_fits = estimator.solve(
            models.pack_models(batch),
            _build_padding_penalty(~coefficient_mask, start_count - 1),
            start,
        )
        for output, values in zip(starts, new_fits, strict=True):
            output[batch, 1:] = values
    return ModelSetFits(
        select_best_start(starts), starts, fits.min_eigenvalue, model_mask | (start_count == 1)
    )


def compute_aic(
    log_likelihood: ArrayLike,
    parameter_count: ArrayLike,
    site_count: int | None = None,
    c_hat: float = 1.0,
) -> Array:
    """Compute AIC, or AICc if `site_count` is given (Burnham and Anderson 2002).

    A `c_hat` above 1 gives QAIC or QAICc, and counts as one more parameter.
    """
    k = np.add(parameter_count, c_hat > 1)
    value = 2 * (k - np.divide(log_likelihood, c_hat))
    if site_count is None:
        return value
    with np.errstate(divide="ignore"):
        return value + 2 * k * (k + 1) / np.maximum(site_count - k - 1, 0.0)


def compute_akaike_weights(scores: Array) -> Array:
    """Compute Akaike weights: 0 for a NaN or infinite score, and NaN if no score is finite."""
    scores = np.where(np.isnan(scores), np.inf, scores)
    with np.errstate(invalid="ignore"):
        relative_likelihood = np.exp((scores.min() - scores) / 2)
    return relative_likelihood / relative_likelihood.sum()


def _build_padding_penalty(padding: Array, start_count: int = 1) -> Penalty:
    """Build a unit ridge on the padding, which keeps the Hessian nonsingular.

    The padding's gradient is zero, so its coefficients remain zero.
    """
    ridge = padding[:, None].repeat(start_count, axis=1).astype(float)
    return Penalty(ridge, np.zeros_like(ridge))


def _stack_designs(choices: Sequence[SubmodelDesign], indices: Array, width: int) -> Array:
    """Stack the designs at `indices`, zero-padded to `width` terms.

    The site axis is contiguous in memory, as in `PackedSurveys`.
    """
    unique_indices, inverse_indices = np.unique(indices, return_inverse=True)
    padded = np.zeros((len(unique_indices), width, *choices[0].design.T.shape[1:]))
    for padded_design, index in zip(padded, unique_indices, strict=True):
        design = choices[index].design.T
        padded_design[: len(design)] = design
    return padded[inverse_indices].transpose(0, *range(padded.ndim - 1, 0, -1))


def _stack_offsets(choices: Sequence[SubmodelDesign], indices: Array) -> Array:
    """Stack the offsets at `indices`, with zeros for a design that has none."""
    zeros = np.zeros(choices[0].design.shape[:-1])
    offsets = (choices[index].offset for index in indices)
    return np.stack([zeros if offset is None else offset for offset in offsets])
