"""Estimate a VC dimension from fits to random labels (Vapnik, Levin and LeCun 1994).

A trial assigns labels of ±1 to 2n random inputs, fits the model, and records its agreement ξ(n):
one minus twice the proportion of wrong signs. The raw dimension is the h for which Φ(n / h) best
fits the mean agreement. It is biased low for least squares, so it is calibrated against linear
reference models in the same trials. Their VC dimension is their number of coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from ecostudy.population.model.family import Transitions
from ecostudy.population.model.linear.least_squares import fit_nested
from ecostudy.population.model.linear.ricker import COVARIATES
from ecostudy.typing import Array

# Maps transitions to (series, steps) fitted growth, with NaN for a series whose fit fails.
Fitter = Callable[[Transitions], Array]

_A, _B, _K = 0.16, 1.2, 0.14928  # the constants of Φ, which make Φ(½) = 1
_SAMPLE_SIZE_COUNT = 8
_JACKKNIFE_GROUPS = 100  # groups of trials, each deleted in turn


def compute_agreement_bound(ratio: Array) -> Array:
    """Compute Φ(`ratio`), the expected agreement where n is `ratio` times the VC dimension."""
    tau = np.maximum(ratio, 0.5)
    log_term = (np.log(2 * tau) + 1) / (tau - _K)
    return np.where(ratio < 0.5, 1.0, _A * log_term * (np.sqrt(1 + _B / log_term) + 1))


class VcMeasurement(NamedTuple):
    """A calibrated estimate of a VC dimension, with its Monte Carlo standard error."""

    estimate: float  # infinite if it exceeds the largest reference dimension
    mcse: float
    raw: float
    agreement: Array  # (sample sizes,): the mean ξ
    agreement_mcse: Array
    failure_count: int  # failed fits, which those means exclude
    failure_proportion: Array  # (sample sizes,)


@dataclass(frozen=True)
class TrialDesign:
    """The random-label experiment for a model with `parameter_count` parameters."""

    parameter_count: int
    size_range: tuple[float, float]  # N is uniform within it; covariates are standard normal

    @cached_property
    def half_sample_sizes(self) -> Array:
        """The values of n, spaced geometrically from the minimum for a fit to 30 per parameter."""
        smallest = self.parameter_count // 2 + 1
        return np.unique(
            np.geomspace(smallest, 30 * self.parameter_count, _SAMPLE_SIZE_COUNT).astype(int)
        )

    @cached_property
    def reference_dimensions(self) -> Array:
        """The coefficient counts of the linear reference models: 1, 2, 4 and so on."""
        return 2 ** np.arange(int(np.ceil(np.log2(max(16, 1.5 * self.parameter_count)))) + 1)

    @property
    def normal_count(self) -> int:
        """The number of standard normals that one trial uses, over all sample sizes."""
        return int(2 * self.half_sample_sizes.sum() * self.reference_dimensions[-1])

    def run_trials(self, fitter: Fitter, normals: Array) -> Array:
        """Run one trial per row of a (trials, `normal_count`) array of standard normals.

        Returns (trials, 1 + references, sample sizes): the agreement of `fitter`, then that of each
        reference model. They share labels and inputs, so most of the noise cancels in calibration.
        """
        (low, high), trial_count = self.size_range, len(normals)
        agreement = np.empty(
            (trial_count, 1 + len(self.reference_dimensions), len(self.half_sample_sizes))
        )
        points = normals.reshape(trial_count, self.reference_dimensions[-1], -1)
        for size_index, sample in enumerate(
            np.split(points, 2 * self.half_sample_sizes.cumsum()[:-1], axis=2)
        ):
            labels, inputs = np.where(sample[:, 0] < 0, -1.0, 1.0), sample[:, 1:]
            log_size = np.log(low + (high - low) * ndtr(inputs[:, 0]))
            covariates = inputs[:, 1 : 1 + len(COVARIATES)].swapaxes(0, 1)
            fitted = fitter(Transitions(log_size, covariates, labels))
            all_fitted = np.concatenate(
                [fitted[:, None], self._fit_reference_models(inputs, labels)], axis=1
            )
            agreement[..., size_index] = (
                np.vecdot(np.sign(all_fitted), labels[:, None]) / labels.shape[1]
            )
        return agreement

    def _fit_reference_models(self, inputs: Array, labels: Array) -> Array:
        """Return (trials, references, points) fitted values. A saturated model interpolates."""
        fitted = np.repeat(labels[:, None], len(self.reference_dimensions), axis=1)
        dimensions = self.reference_dimensions[self.reference_dimensions < labels.shape[1]]
        ones = np.ones_like(labels[:, None])
        table = np.concatenate([ones, inputs[:, : dimensions[-1] - 1], labels[:, None]], axis=1)
        fitted[:, : len(dimensions)] = (
            fit_nested(table).compute_coefficients()[:, dimensions - 1].T @ table[:, :-1]
        )
        return fitted

    def estimate_dimension(self, agreement: Array) -> VcMeasurement:
        """Estimate the VC dimension from the result of `run_trials`.

        The standard error is a grouped jackknife's, and includes the error of the calibration.
        """
        is_valid, values = ~np.isnan(agreement), np.nan_to_num(agreement)
        group_count = min(_JACKKNIFE_GROUPS, len(agreement))
        starts = np.arange(group_count) * len(agreement) // group_count
        sums, counts = (np.add.reduceat(array, starts, dtype=float) for array in (values, is_valid))
        total, count = sums.sum(axis=0), counts.sum(axis=0)
        with np.errstate(all="ignore"):
            # Row 0 uses all trials, and each later row omits one group.
            means = np.concatenate([[total / count], (total - sums) / (count - counts)])
            raw_dimensions = self._fit_raw_dimension(means)
            estimates = np.array(
                [self._calibrate_dimension(row[0], row[1:]) for row in raw_dimensions]
            )
            variance = ((values - means[0]) ** 2 * is_valid).sum(axis=0) / (count - 1)
            return VcMeasurement(
                estimate=float(estimates[0]),
                mcse=float(np.sqrt(group_count - 1) * estimates[1:].std())
                if group_count > 1
                else np.nan,
                raw=float(raw_dimensions[0, 0]),
                agreement=means[0, 0],
                agreement_mcse=np.sqrt(variance / count)[0],
                failure_count=int((~is_valid[:, 0]).sum()),
                failure_proportion=(~is_valid[:, 0]).mean(axis=0),
            )

    def _fit_raw_dimension(self, agreement: Array) -> Array:
        """Fit Φ(n / h) by least squares over the last axis, with golden-section search on ln h."""
        ratio = (np.sqrt(5) - 1) / 2
        low = np.full((*agreement.shape[:-1], 1), np.log(0.01))
        # Beyond this, Φ is 1 at every n.
        width = np.log(2 * self.half_sample_sizes[-1]) - np.log(0.01)
        for _ in range(40):
            inner = low + (1 - ratio) * width
            left, right = (
                np.square(
                    agreement - compute_agreement_bound(self.half_sample_sizes / np.exp(log_h))
                ).sum(-1, keepdims=True)
                for log_h in (inner, low + ratio * width)
            )
            low, width = np.where(left > right, inner, low), ratio * width
        return np.where(np.isnan(agreement).any(axis=-1), np.nan, np.exp(low[..., 0]))

    def _calibrate_dimension(self, raw_dimension: float, raw_references: Array) -> float:
        """Interpolate the reference models' known dimensions against their raw estimates."""
        return float(
            np.interp(
                raw_dimension,
                np.r_[0, raw_references],
                np.r_[0, self.reference_dimensions],
                right=np.inf,
            )
        )
