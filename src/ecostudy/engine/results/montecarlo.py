"""Mergeable accumulators of means, SDs and quantiles, with Monte Carlo standard errors.

Their memory is bounded, whatever the number of replicates. NaN means that a replicate has no such
value, and is skipped. Infinity is a value, such as the error of a forecast that overflowed:
skipping it would bias the result in the method's favour.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import Protocol, Self

import numpy as np

from ecostudy.typing import Array

BOXPLOT_PROBABILITIES = {"p05": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "p95": 0.95}


class Moments:
    """Running means and variances along the last axis.

    Batches are combined by the pairwise update of Chan, Golub and LeVeque (1979). `count`, `mean`
    and `mcse` have the shape of the added values without their last axis.
    """

    def __init__(self) -> None:
        self._finite_count: Array = np.zeros((), dtype=int)
        self._mean: Array = np.zeros(())
        self._squared_deviations: Array = np.zeros(())
        self._infinite_count: Array = np.zeros((), dtype=int)
        self._infinite_sum: Array = np.zeros(())  # 0, ±inf, or NaN if both signs occur

    def add(self, values: Array) -> None:
        """Add the float array `values`, of shape (..., replicates), which is overwritten."""
        with np.errstate(all="ignore"):
            total = values.sum(axis=-1)
            count: Array = np.full(total.shape, values.shape[-1])
            is_skipped = None if np.isfinite(total).all() else ~np.isfinite(values)
            if is_skipped is not None:
                is_infinite = np.isinf(values)
                self._infinite_count = self._infinite_count + is_infinite.sum(axis=-1)
                self._infinite_sum = self._infinite_sum + values.sum(axis=-1, where=is_infinite)
                values[is_skipped] = 0.0
                count, total = count - is_skipped.sum(axis=-1), values.sum(axis=-1)
            mean = total / np.maximum(count, 1)
            values -= mean[..., None]
            if is_skipped is not None:
                values[is_skipped] = 0.0
            self._merge_finite(count, mean, np.vecdot(values, values))

    def merge(self, other: Moments) -> None:
        """Add the values that `other` has accumulated."""
        with np.errstate(all="ignore"):
            self._infinite_count = self._infinite_count + other._infinite_count
            self._infinite_sum = self._infinite_sum + other._infinite_sum
            self._merge_finite(other._finite_count, other._mean, other._squared_deviations)

    def _merge_finite(self, count: Array, mean: Array, squared_deviations: Array) -> None:
        """Merge the count, mean and sum of squared deviations of a batch of finite values."""
        delta, weight = mean - self._mean, count / np.maximum(self._finite_count + count, 1)
        self._squared_deviations = self._squared_deviations + (
            squared_deviations + delta * self._finite_count * delta * weight
        )
        self._mean = self._mean + delta * weight
        self._finite_count = self._finite_count + count

    @property
    def count(self) -> Array:
        """The number of values that are not NaN."""
        return self._finite_count + self._infinite_count

    @property
    def mean(self) -> Array:
        """The mean, which is NaN if `count` is 0."""
        return np.where(self.count > 0, self._mean + self._infinite_sum, np.nan)

    @property
    def mcse(self) -> Array:
        """The standard error of the mean: NaN with fewer than 2 values, or an infinite one."""
        count = np.where(
            (self._finite_count > 1) & (self._infinite_count == 0), self._finite_count, np.nan
        )
        return np.sqrt(self._squared_deviations / (count - 1) / count)


class JackknifeSd:
    """Standard deviations along the last axis, with delete-a-group jackknife standard errors.

    The usual formula for the standard error assumes normal values, which diverging fits violate,
    and does not extend to a mean of several SDs. Non-finite values are skipped. Raw sums of squares
    are accumulated, so values should be centred near zero, as estimation errors are.
    """

    _MAX_GROUPS = 64

    def __init__(self, replicate_count: int) -> None:
        self._group_count = min(self._MAX_GROUPS, replicate_count)
        self._sums: Array = np.zeros(())  # shape (3, ..., groups): count, sum and sum of squares

    def add(self, values: Array, replicate_indices: Array) -> None:
        """Add `values` of shape (..., replicates). `replicate_indices` assigns their groups."""
        group_indicators = np.eye(self._group_count)[replicate_indices % self._group_count]
        is_finite = np.isfinite(values)
        values = np.where(is_finite, values, 0.0)
        with np.errstate(all="ignore"):
            self._sums = (
                self._sums + np.array([is_finite, values, values * values]) @ group_indicators
            )

    def merge(self, other: JackknifeSd) -> None:
        with np.errstate(all="ignore"):
            self._sums = self._sums + other._sums

    def compute_sds(self) -> tuple[Array, Array]:
        """Return the standard deviations and their standard errors."""
        sds, delete_group_sds = self._compute_jackknife_sds()
        return sds, self._compute_jackknife_error(delete_group_sds)

    def compute_mean_sd(self) -> tuple[Array, Array]:
        """Return the mean of the SDs over their last axis, and its standard error."""
        sds, delete_group_sds = self._compute_jackknife_sds()
        return sds.mean(axis=-1), self._compute_jackknife_error(delete_group_sds.mean(axis=-2))

    def _compute_jackknife_sds(self) -> tuple[Array, Array]:
        """Return the SDs of all replicates (...), and with each group deleted (..., groups)."""
        total_sums = self._sums.sum(axis=-1, keepdims=True)
        count, total, squares = np.concatenate([total_sums, total_sums - self._sums], axis=-1)
        count = np.where(count > 1, count, np.nan)
        with np.errstate(all="ignore"):
            sds = np.sqrt(np.maximum(squares - total * total / count, 0) / (count - 1))
        return sds[..., 0], sds[..., 1:]

    def _compute_jackknife_error(self, delete_group_estimates: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.sqrt(self._group_count - 1) * delete_group_estimates.std(axis=-1)


class ErrorAccumulator:
    """The empirical SE and RMSE of estimation errors, along the last axis."""

    def __init__(self, replicate_count: int) -> None:
        self._sd, self._squared_errors = JackknifeSd(replicate_count), Moments()

    def add(self, errors: Array, replicate_indices: Array) -> None:
        """Add `errors` (estimate minus true value), of shape (..., replicates)."""
        self._sd.add(errors, replicate_indices)
        with np.errstate(over="ignore"):
            self._squared_errors.add(errors * errors)

    def merge(self, other: ErrorAccumulator) -> None:
        self._sd.merge(other._sd)
        self._squared_errors.merge(other._squared_errors)

    def compute_measures(self) -> dict[str, Array]:
        """Return `empirical_se` and `rmse`, each with its `_mcse` (delta method for `rmse`)."""
        (sd, sd_mcse), rmse = self._sd.compute_sds(), np.sqrt(self._squared_errors.mean)
        with np.errstate(all="ignore"):
            rmse_mcse = np.where(rmse == 0, 0.0, self._squared_errors.mcse / (2 * rmse))
        return {
            "empirical_se": np.where(np.isinf(rmse), np.inf, sd),
            "empirical_se_mcse": np.where(np.isinf(rmse), np.nan, sd_mcse),
            "rmse": rmse,
            "rmse_mcse": rmse_mcse,
        }


class Quantiles:
    """A mergeable quantile sketch: exact up to 200,000 values, then accurate to within 0.05%.

    Beyond that size, values are counted in a histogram with logarithmically spaced bins.
    """

    _MAX_EXACT_COUNT = 200_000
    _DROPPED_BITS = 42  # a float64 without these low mantissa bits is its bin index

    def __init__(self) -> None:
        self.count = 0
        self._buffer: list[Array] = []
        self._bins = np.empty(0, dtype=np.int64)
        self._counts: Array = np.empty(0)

    def add(self, values: Array) -> None:
        """Add `values`, skipping NaN."""
        self._buffer.append(values[~np.isnan(values)])
        self.count += len(self._buffer[-1])
        self._flush_if_full()

    def merge(self, other: Quantiles) -> None:
        """Add the values of `other`. The result does not depend on the order of merging."""
        self._buffer += other._buffer
        self.count += other.count
        if len(other._bins):
            self._add_bin_counts(other._bins, other._counts)
        self._flush_if_full()

    def _flush_if_full(self) -> None:
        if self.count - self._counts.sum() > self._MAX_EXACT_COUNT:
            self._flush_buffer()

    def at(self, probabilities: Sequence[float]) -> Array:
        """Return the quantile at each of `probabilities`, or NaN if there are no values.

        Exact quantiles are interpolated linearly. Approximate ones are the midpoints of bins.
        """
        if not self.count:
            return np.full(len(probabilities), np.nan)
        ranks = np.multiply(probabilities, self.count - 1)
        if self.count <= self._MAX_EXACT_COUNT:
            values = np.sort(np.concatenate(self._buffer, dtype=float))
            below, above = values[np.floor(ranks).astype(int)], values[np.ceil(ranks).astype(int)]
            with np.errstate(invalid="ignore"):
                interpolated = (1 - ranks % 1) * below + ranks % 1 * above
            return np.where(below == above, below, interpolated)
        self._flush_buffer()
        edges = (self._bins << self._DROPPED_BITS).view(float)
        midpoints = ((self._bins << self._DROPPED_BITS) + (1 << (self._DROPPED_BITS - 1))).view(
            float
        )
        values = np.where(np.isinf(edges) | (edges == 0), edges, midpoints)
        order = values.argsort()
        return values[order[self._counts[order].cumsum().searchsorted(ranks, side="right")]]

    def _flush_buffer(self) -> None:
        """Move the buffered values into the histogram."""
        bins = np.concatenate([np.empty(0), *self._buffer]).view(np.int64) >> self._DROPPED_BITS
        self._add_bin_counts(*np.unique(bins.astype(np.int32), return_counts=True))
        self._buffer = []

    def _add_bin_counts(self, bins: Array, counts: Array) -> None:
        self._bins, indices = np.unique(np.r_[self._bins, bins], return_inverse=True)
        self._counts = np.bincount(indices, np.r_[self._counts, counts])


class SettingAccumulator(Protocol):
    """Mergeable statistics of a range of replicates of the setting that `key` identifies."""

    @property
    def key(self) -> str: ...

    def merge(self, other: Self) -> None: ...


def merge_by_setting[T: SettingAccumulator](accumulators: Iterable[T]) -> Iterator[T]:
    """Merge consecutive `accumulators` with the same `key`, and yield one for each setting."""
    for _, group in groupby(accumulators, lambda accumulator: accumulator.key):
        yield reduce(_merge_pair, group)


def _merge_pair[T: SettingAccumulator](total: T, addition: T) -> T:
    total.merge(addition)
    return total
