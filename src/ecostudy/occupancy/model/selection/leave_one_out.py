"""Leave-one-site-out cross-validation of penalties, independent of any seed or site order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.model.linear_likelihood import PackedSurveys, evaluate_likelihood
from ecostudy.occupancy.model.penalty import Penalty
from ecostudy.occupancy.model.protocols import SurveyData
from ecostudy.occupancy.model.solvers.bfgs import SolverResult, evaluate_positive_definite
from ecostudy.typing import Array

_MAX_NEWTON_STEPS = 5
_SCORE_TOLERANCE = 0.003  # on the predicted change in a site's log-likelihood
# A site whose log-likelihood drops by more is too influential for the full-data Hessian.
_MAX_SCORE_DROP = 0.3
_BATCH_VALUES = 1_000_000

Refit = Callable[[PackedSurveys, Penalty, Array], SolverResult]


def compute_loo_log_likelihood(
    data: SurveyData, penalty: Penalty, coefficients: Array, refit: Refit
) -> Array:
    """Sum each site's log-likelihood under the fit that omits it, for one survey.

    `coefficients` is (penalties, coefficients): the fit to all sites at each penalty. Newton steps
    with that fit's Hessian approximate each leave-one-out fit, and `refit` solves exactly for the
    influential sites. Returns (penalties,), with −inf where a fit failed.
    """
    survey = data.packed
    has_failed = np.isnan(coefficients).any(axis=1)
    coefficients = np.nan_to_num(coefficients)
    inverse = _invert_penalised_information(survey, penalty, coefficients)
    scores = np.empty((survey.site_count, len(coefficients)))
    for batch in split_batches(survey.site_count, _BATCH_VALUES // coefficients.size):
        scores[batch] = _approximate_loo_scores(
            data.split_sites(batch).packed, coefficients, inverse
        )

    refit_sites, refit_penalties = np.nonzero(np.isnan(scores))
    for batch in split_batches(len(refit_sites), _BATCH_VALUES // data.visit_design.size):
        site_index, penalty_index = refit_sites[batch], refit_penalties[batch]
        training = replace(data, weight=site_index[:, None] != np.arange(survey.site_count)).packed
        estimates = refit(
            training, penalty.take(penalty_index[:, None]), coefficients[penalty_index, None]
        ).coefficients
        held_out = data.split_sites(site_index).packed
        scores[site_index, penalty_index] = evaluate_likelihood(
            held_out, np.arange(len(site_index)), estimates[:, 0]
        ).log_likelihood
    total = scores.sum(axis=0)
    return np.where(has_failed | np.isnan(total), -np.inf, total)


def _invert_penalised_information(
    survey: PackedSurveys, penalty: Penalty, coefficients: Array
) -> Array:
    """Invert each fit's penalised information, over the coefficients that the lasso leaves free."""
    survey_index = np.zeros(len(coefficients), dtype=int)
    information = evaluate_positive_definite(
        survey, survey_index, coefficients, "observed"
    ).information
    free_mask = penalty.compute_free_mask(coefficients)
    return np.linalg.inv(penalty.penalise_information(information, free_mask)) * free_mask[:, None]


def _approximate_loo_scores(
    single_sites: PackedSurveys, coefficients: Array, inverse: Array
) -> Array:
    """Approximate the (sites, penalties) leave-one-out log-likelihoods by Newton steps.

    Each survey in `single_sites` is one site. A score is NaN where the steps do not converge.
    """
    site_index, penalty_index = np.divmod(
        np.arange(len(single_sites) * len(coefficients)), len(coefficients)
    )
    scores = np.full((len(single_sites), len(coefficients)), np.nan)
    initial = evaluate_likelihood(single_sites, site_index, coefficients[penalty_index])
    in_sample, gradient = initial.log_likelihood, initial.gradient
    current, displacement = in_sample, np.zeros_like(gradient)
    for _ in range(_MAX_NEWTON_STEPS):
        # Without the site, the objective's gradient is about minus the site's own gradient.
        step = -displacement
        for index in np.unique(penalty_index):
            rows = penalty_index == index
            step[rows] -= gradient[rows] @ inverse[index]
        change = np.vecdot(gradient, step)
        has_converged = np.abs(change) < _SCORE_TOLERANCE
        converged = site_index[has_converged], penalty_index[has_converged]
        scores[converged] = (current + change)[has_converged]
        is_active = ~has_converged & (in_sample - current - change < _MAX_SCORE_DROP)
        if not is_active.any():
            break
        site_index = site_index[is_active]
        penalty_index = penalty_index[is_active]
        in_sample = in_sample[is_active]
        displacement = (displacement + step)[is_active]
        current, gradient = evaluate_likelihood(
            single_sites, site_index, coefficients[penalty_index] + displacement
        )[:2]
    return scores
