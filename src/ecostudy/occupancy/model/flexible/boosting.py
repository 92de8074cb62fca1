"""Stochastic gradient boosting (Friedman 2002) of the occupancy model, batched over folds.

A stage samples half of each fold's training blocks, grows one tree for occupancy, and then one for
detection. With r the posterior probability of occupancy, the gradients with respect to the logits
are r − ψ and r(y − p). The weights are the negative second derivatives of EM's Q: ψ(1 − ψ) and
r·p(1 − p).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csc_array

from ecostudy.occupancy.model.flexible.folds import (
    BLOCKS_PER_FOLD,
    compute_site_mask,
    extract_covariates,
)
from ecostudy.occupancy.model.flexible.oblivious import (
    BIN_COUNT,
    assign_bins,
    compute_cuts,
    find_best_split,
)
from ecostudy.occupancy.model.likelihood import Histories, SiteTerms, compute_site_terms
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.typing import Array

LEARNING_RATE = 0.1
_MAX_FLOAT32_VISITS = 50  # up to here float32 holds any history's probability, and is faster


class Trees(NamedTuple):
    """One oblivious tree of depth 2 per fold."""

    column: Array  # (folds, 2): the covariate index of each split
    cut: Array  # (folds, 2): the threshold of each split
    leaves: Array  # (folds, 4): leaf values, multiplied by the learning rate


@dataclass
class SubmodelBooster:
    """The current logits and the binned covariates of one submodel.

    The row axes are (visits, blocks, block size). For occupancy, the visit axis has length 1.
    """

    logits: Array  # (folds, *rows)
    cuts: Array  # (folds, covariates, bins)
    bins: Array  # (folds, covariates, *rows)
    training_block_count: int

    @classmethod
    def from_covariates(
        cls, values: Array, logits: Array, training_block_count: int
    ) -> SubmodelBooster:
        """Bin (folds, covariates, *rows) `values` at the quantiles of the training blocks.

        `values` is NaN for missing visits and padding sites.
        """
        fold_count, covariate_count = values.shape[:2]
        cuts = compute_cuts(
            values[:, :, :, :training_block_count].reshape(fold_count, covariate_count, -1)
        )
        bins = assign_bins(values.reshape(fold_count, covariate_count, -1), cuts)
        return cls(logits, cuts, bins.reshape(values.shape), training_block_count)

    def take(self, mask: Array) -> SubmodelBooster:
        return replace(self, logits=self.logits[mask], cuts=self.cuts[mask], bins=self.bins[mask])

    @cached_property
    def _fold_indices(self) -> Array:
        return np.arange(len(self.logits))

    @cached_property
    def _histogram_indices(self) -> Array:
        """(folds, *training rows, covariates): the flat histogram index of each value."""
        covariate_count = self.bins.shape[1]
        bins = np.moveaxis(self.bins[:, :, :, : self.training_block_count], 1, -1)
        indices = bins.astype(np.int32, order="C")
        indices += BIN_COUNT * self._fold_indices.astype(np.int32)[:, None, None, None, None]
        indices *= covariate_count
        indices += np.arange(covariate_count, dtype=np.int32)
        return indices

    @cached_property
    def _one_hot(self) -> Any:
        """A sparse (histogram entries, sampled rows) matrix. Each stage overwrites its indices."""
        covariate_count, entry_count = self.bins.shape[1], self._histogram_indices.size // 2
        column_starts = np.arange(0, entry_count + 1, covariate_count, dtype=np.int32)
        entries = (
            np.ones(entry_count, self.logits.dtype),
            np.zeros(entry_count, np.int32),
            column_starts,
        )
        return csc_array(entries, shape=(self.cuts.size, entry_count // covariate_count))

    def grow_trees(self, blocks: Array, gradient: Array, weight: Array) -> Trees:
        """Fit one tree per fold to the rows of `blocks`, and add it to the logits of all rows.

        `blocks` indexes half of the training blocks, whose rows `gradient` and `weight` cover.
        """
        fold_count, covariate_count, visit_count, _, block_size = self.bins.shape
        sampled = self._one_hot.indices.reshape(
            fold_count, visit_count, -1, block_size, covariate_count
        )
        self._histogram_indices.take(blocks, axis=2, out=sampled, mode="clip")
        gradient, weight = gradient.ravel(), weight.ravel()

        histogram = np.empty((2, fold_count, 2, BIN_COUNT, covariate_count), self.logits.dtype)
        self._accumulate_histogram(gradient, weight, out=histogram[:, :, 0])
        first_split = find_best_split(histogram[:, :, :1])
        above_first = self._apply_splits(first_split.covariate, first_split.cut_index)
        is_above = above_first.take(blocks, axis=2).ravel()
        self._accumulate_histogram(gradient * is_above, weight * is_above, out=histogram[:, :, 1])
        histogram[:, :, 0] -= histogram[:, :, 1]
        second_split = find_best_split(histogram)

        leaves = LEARNING_RATE * second_split.leaves
        leaf = above_first + above_first
        leaf += self._apply_splits(second_split.covariate, second_split.cut_index)
        self.logits += leaves.take(leaf + 4 * self._fold_indices[:, None, None, None])
        covariate = np.array([first_split.covariate, second_split.covariate])
        cut_index = np.array([first_split.cut_index, second_split.cut_index])
        cut = self.cuts[self._fold_indices, covariate, cut_index]
        return Trees(covariate.T, cut.T, leaves)

    def _accumulate_histogram(self, gradient: Array, weight: Array, out: Array) -> None:
        """Sum the gradients into `out[0]` and the weights into `out[1]`, by bin and covariate."""
        out[0] = (self._one_hot @ gradient).reshape(out.shape[1:])
        out[1] = (self._one_hot @ weight).reshape(out.shape[1:])

    def _apply_splits(self, covariate: Array, cut_index: Array) -> Array:
        """Return (folds, *rows): 1 where a row is above its fold's cut, and otherwise 0."""
        is_above = (
            self.bins[self._fold_indices, covariate]
            > cut_index.astype(np.uint8)[:, None, None, None]
        )
        return is_above.view(np.uint8)


class BlockSample(NamedTuple):
    """The detections in a subset of the blocks, shaped for `compute_site_terms`."""

    histories: Histories
    site_mask: Array  # (folds, 1, sites): 1 for a site with at least one visit
    sign: Array  # (folds, 1, visits, sites): 2y − 1, or 0 for a missing visit


@dataclass
class Booster:
    """The boosting state of both submodels, for a batch of folds."""

    occupancy: SubmodelBooster
    detection: SubmodelBooster
    site_arrays: Array  # (folds, 3, blocks, block size): the `Histories` fields, then the site mask
    sign: Array  # (folds, *rows)

    @classmethod
    def from_data(
        cls, data: SurveyData, starts: tuple[Array, Array], folds_per_survey: int
    ) -> Booster:
        """Initialise the logits from `starts`, each submodel's (folds, terms) coefficients.

        `data` comes from `Folds.take_sites`, with each fold's training sites first.
        """
        fold_count, _, visit_count = data.observed.shape
        precision = np.float32 if visit_count <= _MAX_FLOAT32_VISITS else np.float64
        block_count = folds_per_survey * BLOCKS_PER_FOLD

        def split_blocks(values: Array, dtype: type = precision) -> Array:
            """Reshape (..., sites, visits) to (..., visits, blocks, block size)."""
            values = np.ascontiguousarray(values.mT, dtype=dtype)
            return values.reshape(*values.shape[:-1], block_count, -1)

        submodels = []
        designs = data.site_design[:, :, None], data.visit_design
        for design, values, start in zip(designs, extract_covariates(data), starts, strict=True):
            if not values.size:  # with no covariates, trees still adjust the intercept
                values = np.ones(design.shape[:3])
            values = split_blocks(values.reshape(fold_count, -1, *design.shape[1:3]), np.float64)
            logits = split_blocks(np.matvec(design, start[:, None]))
            submodels.append(
                SubmodelBooster.from_covariates(values, logits, block_count - BLOCKS_PER_FOLD)
            )
        site_arrays = np.hstack(
            [*Histories.from_observed(data.observed), compute_site_mask(data)[:, None]]
        )
        sign = np.nan_to_num(2 * data.observed - 1)
        return cls(submodels[0], submodels[1], split_blocks(site_arrays.mT), split_blocks(sign))

    def take(self, mask: Array) -> Booster:
        submodels = self.occupancy.take(mask), self.detection.take(mask)
        return Booster(*submodels, self.site_arrays[mask], self.sign[mask])

    def run_stage(self, blocks: Array) -> tuple[Trees, Trees]:
        """Grow an occupancy tree, and then a detection tree, on the rows of `blocks`."""
        sample = self.take_blocks(blocks)
        occupancy_trees = self.occupancy.grow_trees(
            blocks, *compute_occupancy_derivatives(sample, self.compute_terms(sample, blocks))
        )
        detection_trees = self.detection.grow_trees(
            blocks, *compute_detection_derivatives(sample, self.compute_terms(sample, blocks))
        )
        return occupancy_trees, detection_trees

    def score_held_out(self) -> Array:
        """Compute the (folds,) log-likelihoods of the held-out sites."""
        value = self.compute_terms(*self._held_out).log_likelihood
        return value.sum(axis=(1, 2), dtype=float)

    @cached_property
    def _held_out(self) -> tuple[BlockSample, Array]:
        blocks = np.arange(self.occupancy.training_block_count, self.sign.shape[2])
        return self.take_blocks(blocks), blocks

    def take_blocks(self, blocks: Array) -> BlockSample:
        """Select the detections in `blocks`."""
        site_arrays = _gather_blocks(self.site_arrays, blocks)
        undetected, missed_factor, site_mask = site_arrays.transpose(2, 0, 1, 3)
        return BlockSample(
            Histories(undetected, missed_factor), site_mask, _gather_blocks(self.sign, blocks)
        )

    def compute_terms(self, sample: BlockSample, blocks: Array) -> SiteTerms:
        """Evaluate the likelihood of `sample`, taken from `blocks`, at the current logits."""
        negative_outcome_logits = _gather_blocks(self.detection.logits, blocks)
        negative_outcome_logits *= -sample.sign
        negative_occupancy_logits = -_gather_blocks(self.occupancy.logits, blocks)[:, 0]
        return compute_site_terms(
            sample.histories, negative_occupancy_logits, negative_outcome_logits
        )


def _gather_blocks(values: Array, blocks: Array) -> Array:
    """Copy the rows of `blocks` to an array with shape (folds, 1, visits, sites)."""
    return values.take(blocks, axis=2).reshape(len(values), 1, values.shape[1], -1)


def compute_occupancy_derivatives(sample: BlockSample, terms: SiteTerms) -> tuple[Array, Array]:
    """Compute each site's gradient r − ψ and weight ψ(1 − ψ)."""
    weight = terms.occupancy * (1.0 - terms.occupancy)
    weight *= sample.site_mask
    return terms.posterior - terms.occupancy, weight


def compute_detection_derivatives(sample: BlockSample, terms: SiteTerms) -> tuple[Array, Array]:
    """Compute each visit's gradient r(y − p) and weight r·p(1 − p)."""
    gradient = terms.absolute_residual * sample.sign
    gradient *= terms.posterior[:, :, None]
    weight = np.abs(gradient)
    weight *= 1.0 - terms.absolute_residual
    return gradient, weight
