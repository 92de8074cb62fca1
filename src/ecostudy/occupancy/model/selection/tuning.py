"""Select the penalty by cross-validated log-likelihood, for studies and users' files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.likelihood import Logits, compute_likelihood
from ecostudy.occupancy.model.logistic import LogisticEstimator
from ecostudy.occupancy.model.protocols import Estimator, SurveyData, split_tiles
from ecostudy.occupancy.model.selection.leave_one_out import compute_loo_log_likelihood
from ecostudy.typing import Array

_TIE_TOLERANCE = 1e-6  # in log-likelihood
_BATCH_CELLS = 5_000_000


class TuningResult(NamedTuple):
    """The selected penalty and the cross-validation scores of each survey."""

    best_index: Array  # (surveys,): the index of the selected λ pair
    scores: Array  # (surveys, λ pairs) held-out log-likelihoods; −inf where a fit failed


def tune_penalty(
    estimator: Estimator,
    data: SurveyData,
    lambdas: Array,
    fold_count: int | None,
    rngs: Sequence[Generator],
) -> TuningResult:
    """Cross-validate the (pairs, 2) `lambdas` on each survey, with one of `rngs` per survey.

    If `fold_count` is None, the cross-validation is leave-one-site-out.
    """
    site_count = data.observed.shape[1]
    if fold_count:
        pairs = zip(rngs, data.observed, strict=True)
        fold_assignment = np.stack(
            [assign_folds(rng, observed, min(fold_count, site_count)) for rng, observed in pairs]
        )
        scores = compute_cv_log_likelihood(estimator, data, lambdas, fold_assignment)
    elif isinstance(estimator, LogisticEstimator) and not estimator.options.max_iterations:
        scores = _compute_loo_scores(estimator, data, lambdas)
    else:
        fold_assignment = np.tile(np.arange(site_count), (len(data), 1))
        scores = compute_cv_log_likelihood(estimator, data, lambdas, fold_assignment)
    # Break ties in favour of the strongest penalty, which gives the simplest model.
    strongest_first = np.lexsort(lambdas.T[::-1])[::-1]
    is_tied = scores >= scores.max(axis=1, keepdims=True) - _TIE_TOLERANCE
    return TuningResult(strongest_first[is_tied[:, strongest_first].argmax(axis=1)], scores)


def assign_folds(rng: Generator, observed: Array, fold_count: int) -> Array:
    """Assign each site a random fold index, stratified by whether the site has a detection."""
    order = rng.permutation(len(observed))
    order = order[np.argsort(np.any(observed[order] > 0, axis=1), kind="stable")]
    fold_assignment = np.empty(len(observed), dtype=int)
    fold_assignment[order] = np.arange(len(observed)) % fold_count
    return fold_assignment


def compute_cv_log_likelihood(
    estimator: Estimator, data: SurveyData, lambdas: Array, fold_assignment: Array
) -> Array:
    """Sum each site's log-likelihood under the fit that excludes its fold.

    `fold_assignment` is (surveys, sites). Returns (surveys, λ pairs), with −inf where a fit failed.
    """
    fold_count = fold_assignment.max() + 1
    survey_index, fold_index = np.divmod(np.arange(len(fold_assignment) * fold_count), fold_count)
    scores = np.zeros((len(survey_index), len(lambdas)))
    for batch in split_batches(len(survey_index), _BATCH_CELLS // data.visit_design[0].size):
        is_held_out = fold_assignment[survey_index[batch]] == fold_index[batch, None]
        training = replace(data.take(survey_index[batch]), weight=~is_held_out)
        model = estimator.fit(training, lambdas, rough=True).model
        for row, site_mask in enumerate(is_held_out):
            held_out = training.take(slice(row, row + 1)).take_sites(site_mask)
            x, w, y = held_out.site_design, held_out.visit_design, held_out.observed
            for fits in next(split_tiles(1, len(lambdas), y.size))[1]:
                logits = held_out.add_offsets(
                    model.take(slice(row, row + 1), fits).predict_logits(x, w)
                )
                scores[batch.start + row, fits] = _compute_site_scores(y, logits)[0].sum(axis=1)
    total = scores.reshape(len(fold_assignment), fold_count, -1).sum(axis=1)
    return np.where(np.isnan(total), -np.inf, total)


def _compute_site_scores(observed: Array, logits: Logits) -> Array:
    """Compute the (surveys, fits, sites) log-likelihoods.

    A model with NaN detection logits is scored on whether each site has any detection.
    """
    value = compute_likelihood(observed, logits).log_likelihood
    ignores_detection = np.isnan(logits.detection).all(axis=2)
    if ignores_detection.any():
        sign = np.where((observed > 0).any(axis=2), 1, -1)[:, None]
        with np.errstate(invalid="ignore"):
            value = np.where(ignores_detection, -np.logaddexp(0, -sign * logits.occupancy), value)
    return value


def _compute_loo_scores(estimator: LogisticEstimator, data: SurveyData, lambdas: Array) -> Array:
    """Compute (surveys, λ pairs) leave-one-site-out scores, by Newton steps from the full fits."""
    penalty = estimator.build_penalty(data.packed.term_counts, lambdas)
    fits, refit = estimator.solve(data.packed, penalty), partial(estimator.solve, tolerance=1e-3)
    scores = []
    for index, coefficients in enumerate(fits.coefficients):
        survey = data.take(slice(index, index + 1))
        scores.append(compute_loo_log_likelihood(survey, penalty, coefficients, refit))
    return np.array(scores)
