"""Oblivious trees of depth 2, in which all nodes of a level share one split, covariate > cut.

Leaf values are Newton steps, as in Chen and Guestrin (2016). With G and H the sums of a leaf's
gradients and weights, and λ = `LEAF_PENALTY`, its value is G / (H + λ). A split maximises the sum
of G² / (H + λ) over the leaves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.typing import Array

BIN_COUNT = 32
LEAF_PENALTY = 5.0
MIN_LEAF_WEIGHT = 1.0  # a leaf with less weight has the value 0
_BELOW_CUT = np.tri(BIN_COUNT, dtype=np.float32)
# Maps a histogram to its sums below and above each cut.
_CUT_SUM_MATRIX = np.vstack([_BELOW_CUT, 1 - _BELOW_CUT])
_BATCH_CELLS = 100_000  # comparisons per batch, to fit in the CPU cache


def compute_cuts(values: Array) -> Array:
    """Compute (fits, covariates, bins) quantile cuts of (fits, covariates, rows) `values`.

    NaN is ignored. Each cut lies midway between two observed values. The last is infinite, and
    represents no split.
    """
    ordered = np.sort(values, axis=2)
    valid_count = (~np.isnan(values)).sum(axis=2, keepdims=True)
    lower = np.take_along_axis(
        ordered, np.maximum(valid_count * np.arange(1, BIN_COUNT) // BIN_COUNT - 1, 0), 2
    )
    cuts = np.full((*values.shape[:2], BIN_COUNT), np.inf)
    for index in np.ndindex(values.shape[:2]):
        valid = ordered[index][: valid_count[index][0]]
        if len(valid) and valid[0] < valid[-1]:
            # A quantile tied with the maximum moves down, so that a rare 0 can be split off.
            max_index = valid.searchsorted(valid[-1])
            upper_index = np.minimum(valid.searchsorted(lower[index], side="right"), max_index)
            cuts[index][:-1] = (valid[upper_index - 1] + valid[upper_index]) / 2
    return cuts


def assign_bins(values: Array, cuts: Array) -> Array:
    """Return each value's bin index: the number of its covariate's cuts below it, or 0 for NaN."""
    bins = np.zeros(values.shape, dtype=np.uint8)
    flat_values, flat_cuts = values.reshape(-1, values.shape[2]), cuts.reshape(-1, BIN_COUNT)
    for batch in split_batches(len(flat_values), _BATCH_CELLS // flat_values.shape[1]):
        batch_bins = bins.reshape(flat_values.shape)[batch]
        for cut in flat_cuts[batch, :-1].T:
            batch_bins += (flat_values[batch] > cut[:, None]).view(np.uint8)
    return bins


class Split(NamedTuple):
    """The best split of each fit."""

    covariate: Array
    cut_index: Array
    leaves: Array  # (fits, nodes × 2): each node's leaf values below and above the cut


def find_best_split(histogram: Array) -> Split:
    """Find the split with the highest gain, summed over the nodes of a level.

    `histogram` is (2, fits, nodes, bins, covariates): the sums of gradients, then of weights.
    """
    _, fit_count, node_count, _, covariate_count = histogram.shape
    gradient, weight = (_CUT_SUM_MATRIX @ histogram).reshape(2, fit_count, node_count * 2, -1)
    value = gradient / (weight + LEAF_PENALTY)
    value *= weight >= MIN_LEAF_WEIGHT
    gradient *= value
    best = gradient.sum(axis=1).argmax(axis=1)
    cut_index, covariate = np.divmod(best, covariate_count)
    return Split(covariate, cut_index, value[np.arange(fit_count), :, best])


@dataclass(frozen=True)
class TreeEnsemble:
    """A fitted `LogitFunction`: a linear predictor plus a sum of oblivious trees."""

    linear_coefficients: Array  # (columns,)
    column: Array  # (trees, 2): the design column of each split
    cut: Array  # (trees, 2)
    leaves: Array  # (trees, 4), indexed by 2 × (above the first cut) + (above the second)

    def __call__(self, design: Array) -> Array:
        rows = design.reshape(-1, design.shape[-1])
        neither, second, first, both = self.leaves.T
        effects = np.array([first - neither, second - neither, both - first - second + neither])
        logits = rows @ self.linear_coefficients + neither.sum()
        for batch in split_batches(len(rows), _BATCH_CELLS // max(1, len(self.leaves))):
            is_above = np.ascontiguousarray(rows[batch].T)[self.column.T] > self.cut.T[:, :, None]
            logits[batch] += (
                effects[0] @ is_above[0]
                + effects[1] @ is_above[1]
                + effects[2] @ (is_above[0] & is_above[1])
            )
        return logits.reshape(design.shape[:-1])
