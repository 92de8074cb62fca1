"""Goodness-of-fit tests: MacKenzie and Bailey's (2004), and its analogue on detection counts."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from tqdm import tqdm

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.simulate import expit
from ecostudy.typing import Array

HISTORIES, COUNTS = "detection histories", "numbers of detections"
PROGRESS_DELAY = 2.0  # seconds, so that a quick test prints nothing
_MIN_EXPECTED_SITES = 2.0  # in a class of counts
# c-hat is reported only if its 97.5% quantile under the fitted model is at most this.
_MAX_NULL_C_HAT = {HISTORIES: 3.0, COUNTS: 2.0}

# Batches of simulated detections, each with the occupancy and detection logits of fits to them
RefitBatches = Iterator[tuple[Array, tuple[Array, Array]]]


class GoodnessOfFitResult(NamedTuple):
    """The result of a parametric-bootstrap goodness-of-fit test. Its fields are JSON keys."""

    chi_square: float
    p_value: float
    c_hat: float  # the statistic divided by its simulated mean; NaN if that is unstable
    simulations: int
    failed: int
    statistic: str  # what was tallied: HISTORIES or COUNTS


def find_cohorts(visit_mask: Array) -> list[tuple[Array, Array]]:
    """Group sites by their row of `visit_mask`; return each group's site and visit indices."""
    patterns, cohort_indices = np.unique(visit_mask, axis=0, return_inverse=True)
    order = np.argsort(cohort_indices, kind="stable")
    site_groups = np.split(order, np.bincount(cohort_indices).cumsum()[:-1])
    return [
        (sites, np.flatnonzero(pattern))
        for sites, pattern in zip(site_groups, patterns, strict=True)
    ]


def compute_history_chi_square(
    cohorts: list[tuple[Array, Array]], observed: Array, logits: tuple[Array, Array]
) -> Array:
    """Compute Σ (O − E)² / E over every possible history of every cohort, for each survey.

    `observed` has shape (surveys, sites, visits). Since E sums to the number of sites, the
    statistic equals Σ O² / E − sites, which needs only the observed histories.
    """
    total = np.full(len(observed), -float(observed.shape[1]))
    for sites, visits in cohorts:
        cohort_observed, detection = (
            values[:, sites[:, None], visits] for values in (observed, logits[1])
        )
        occupancy = expit(logits[0][:, sites])
        if 2 ** len(visits) < len(sites):
            bits = np.arange(len(visits))
            histories = (np.arange(2 ** len(visits))[None, :, None] >> bits & 1).astype(float)
            survey_offsets = histories.shape[1] * np.arange(len(cohort_observed))[:, None]
            codes = (cohort_observed @ 2.0**bits).astype(int) + survey_offsets
            counts = np.bincount(codes.ravel(), minlength=len(cohort_observed) * histories.shape[1])
            numerators = counts.reshape(len(cohort_observed), -1) ** 2
        else:  # one history per site, which contributes O / E to that history's O² / E
            histories = cohort_observed
            numerators = np.array(
                [_count_equal_histories(survey_histories) for survey_histories in cohort_observed]
            )
        log_nondetection = -np.logaddexp(0, detection).sum(axis=2)[..., None]
        expected = (histories.sum(axis=2) == 0) * (1 - occupancy).sum(axis=1)[:, None]
        batch_size = 2_000_000 // (len(cohort_observed) * histories.shape[1])
        for batch in split_batches(len(sites), batch_size):
            probabilities = np.exp(detection[:, batch] @ histories.mT + log_nondetection[:, batch])
            expected += (occupancy[:, None, batch] @ probabilities)[:, 0]
        total += (numerators / np.maximum(expected, 1e-300)).sum(axis=1)
    return total


def _count_equal_histories(histories: Array) -> Array:
    """Count, for each row of `histories`, the rows that equal it."""
    packed = np.packbits(histories > 0, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def compute_expected_counts(visit_mask: Array, logits: tuple[Array, Array]) -> Array:
    """Compute the expected number of sites with 0, 1, … detections, shape (fits, visits + 1)."""
    occupancy, detection = expit(logits[0]), expit(logits[1]) * visit_mask
    probabilities = np.zeros((visit_mask.shape[1] + 1, *occupancy.shape))
    probabilities[0] = occupancy
    for visit in range(visit_mask.shape[1]):
        detected_mass = probabilities[: visit + 1] * detection[..., visit]
        probabilities[: visit + 1] -= detected_mass
        probabilities[1 : visit + 2] += detected_mass
    probabilities[0] += 1 - occupancy
    return probabilities.sum(axis=2).T


def pool_count_classes(expected: Array) -> list[int]:
    """Pool adjacent counts until each class expects `_MIN_EXPECTED_SITES`; return lower bounds."""
    lower_bounds, pooled_expected = [0], 0.0
    for count, expected_sites in enumerate(expected):
        pooled_expected += expected_sites
        if (
            pooled_expected >= _MIN_EXPECTED_SITES
            and expected[count + 1 :].sum() >= _MIN_EXPECTED_SITES
        ):
            lower_bounds.append(count + 1)
            pooled_expected = 0.0
    return lower_bounds


def compute_count_chi_square(
    visit_mask: Array, classes: list[int], observed: Array, logits: tuple[Array, Array]
) -> Array:
    """Compute Σ (O − E)² / E over the count `classes`, for each survey of `observed`."""
    expected = np.add.reduceat(compute_expected_counts(visit_mask, logits), classes, axis=1)
    class_indices = np.searchsorted(classes, (observed > 0).sum(axis=2), side="right") - 1
    observed_counts = np.array(
        [np.bincount(survey_classes, minlength=len(classes)) for survey_classes in class_indices]
    )
    return ((observed_counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=1)


def track_progress(refits: RefitBatches, total: int, progress: bool) -> RefitBatches:
    """Yield `refits`, with a progress bar on stderr once `PROGRESS_DELAY` has elapsed."""
    deadline, completed_count = time.monotonic() + PROGRESS_DELAY, 0
    for batch in refits:
        yield batch
        completed_count += len(batch[0])
        if progress and completed_count < total and time.monotonic() >= deadline:
            with tqdm(
                total=total, initial=completed_count, desc="Testing the fit", unit=" data sets"
            ) as bar:
                for later_batch in refits:
                    yield later_batch
                    bar.update(len(later_batch[0]))


def run_goodness_of_fit_test(
    observed: Array, has_ordered_visits: bool, logits: tuple[Array, Array], refits: RefitBatches
) -> GoodnessOfFitResult:
    """Compare a chi-square statistic with its parametric-bootstrap distribution over `refits`.

    The statistic is on detection histories if the visits are ordered and few enough for most
    histories to be observable, and otherwise on detection counts.
    """
    visit_mask, logits = ~np.isnan(observed), (logits[0][None], logits[1][None])
    compute_statistic: Callable[[Array, tuple[Array, Array]], Array]
    history_count = 2 ** int(visit_mask.sum(axis=1).max())
    if has_ordered_visits and history_count <= max(32, 4 * len(visit_mask)):
        kind = HISTORIES
        compute_statistic = partial(compute_history_chi_square, find_cohorts(visit_mask))
    else:
        classes = pool_count_classes(compute_expected_counts(visit_mask, logits)[0])
        kind, compute_statistic = COUNTS, partial(compute_count_chi_square, visit_mask, classes)
    statistic = float(compute_statistic(observed[None], logits)[0])
    batch_statistics = []
    for histories, refit_logits in refits:
        with np.errstate(invalid="ignore"):
            batch_statistics.append(compute_statistic(histories, refit_logits))
    null_statistics = np.concatenate(batch_statistics)
    simulation_count = len(null_statistics)
    null_statistics = null_statistics[~np.isnan(null_statistics)]
    # A saturated model's statistics are all zero but for rounding.
    p_value = (1 + (null_statistics >= statistic - 1e-6).sum()) / (1 + len(null_statistics))
    c_hat = (
        statistic / null_statistics.mean()
        if _is_mean_stable(null_statistics, _MAX_NULL_C_HAT[kind])
        else np.nan
    )
    return GoodnessOfFitResult(
        statistic,
        float(p_value),
        float(c_hat),
        simulation_count,
        simulation_count - len(null_statistics),
        kind,
    )


def _is_mean_stable(statistics: Array, limit: float) -> bool:
    """Whether the mean of `statistics` is free of the heavy tail that rare histories cause."""
    if not statistics.sum() > 1e-6 * len(statistics):
        return False
    median, upper_quantile = np.quantile(statistics / statistics.mean(), [0.5, 0.975])
    return bool(median >= 0.75 and upper_quantile <= limit)
