"""Case-deletion diagnostic for the dependence of the chosen model on a single year's count.

Omitting a count omits every transition that needs it. The refits come from the block-deletion
formulas for least squares, so one QR decomposition serves all the years.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from ecostudy.population.census.fits.protocols import compute_t_quantile
from ecostudy.population.census.selection.fitted_model import FittedModel
from ecostudy.population.model.criteria import select_candidate
from ecostudy.typing import Array

_VANISHING_RATIO = 0.25  # a coefficient vanishes if omitting a year shrinks it below this ratio
_SINGULAR_EIGENVALUE = 1e-9  # of I − H over the omitted transitions
_ROUNDING_VARIANCE = 1e-20  # relative to the mean square of growth


class InfluentialYear(NamedTuple):
    """The year whose omission changes a coefficient most, relative to the cutoff."""

    year: float
    term: str
    estimate: float
    estimate_without: float  # NaN if the other years do not determine the coefficient
    standard_error_without: float
    selected_without: str | None  # the criterion's choice without that year


class _Refits(NamedTuple):
    """Case-deletion fits. Arrays are (years, terms) unless stated, with NaN where undefined."""

    full_estimates: Array  # (terms,)
    is_significant: Array  # (terms,): whether the full fit's 95% interval excludes zero
    estimates: Array
    standard_errors: Array
    residual_df: Array  # (years,)


@dataclass(frozen=True)
class Influence:
    """Refits of `model`, one for each year whose count enters a transition."""

    model: FittedModel
    year_indices: Array
    terms: list[str]
    refits: _Refits

    @cached_property
    def _shifts(self) -> Array:
        """(years, terms): the change in each estimate, in standard errors of the refit."""
        return (self.refits.estimates - self.refits.full_estimates) / self.refits.standard_errors

    @cached_property
    def _scores(self) -> Array:
        """(years, terms): each absolute shift divided by its cutoff; above 1 is influential.

        The cutoff is the limit of the refit's 95% interval. It is one standard error for a
        coefficient that is significant in the full fit and nearly vanishes or changes sign.
        """
        refits = self.refits
        signed_estimates = refits.estimates * np.sign(refits.full_estimates)
        is_vanishing = signed_estimates < _VANISHING_RATIO * np.abs(refits.full_estimates)
        cutoffs = np.where(
            is_vanishing & refits.is_significant, 1, stdtrit(refits.residual_df, 0.975)[:, None]
        )
        scores = np.abs(self._shifts) / cutoffs
        scores[np.isnan(refits.estimates)] = np.inf
        scores[refits.residual_df < 1] = 0
        # Beside other terms, an intercept is an extrapolation to their arbitrary zero point.
        is_intercept = [term.startswith("Intercept") for term in self.terms]
        if not all(is_intercept):
            scores[:, is_intercept] = 0
        return scores

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per omitted `year` and `term`, with the estimate with and without that year."""
        refits, term_count = self.refits, len(self.terms)
        return pd.DataFrame(
            {
                **self.model.census.get_year_columns(self.year_indices.repeat(term_count)),
                "term": self.terms * len(self.year_indices),
                "estimate": np.tile(refits.full_estimates, len(self.year_indices)),
                "estimate_without": refits.estimates.ravel(),
                "standard_error_without": refits.standard_errors.ravel(),
                "shift": self._shifts.ravel(),
                "influential": self._scores.ravel() > 1,
            }
        )

    @cached_property
    def years(self) -> list[float]:
        """The influential years, the most influential first."""
        scores = self._scores.max(axis=1, initial=0)
        order = np.argsort(-scores, kind="stable")[: (scores > 1).sum()]
        return self.model.census.years[self.year_indices[order]].tolist()

    @cached_property
    def most_influential(self) -> InfluentialYear | None:
        """The most influential year and its effect, or None if no year is influential."""
        if not self.years:
            return None
        row, column = np.unravel_index(self._scores.argmax(), self._scores.shape)
        return InfluentialYear(
            year=self.years[0],
            term=self.terms[column],
            estimate=float(self.refits.full_estimates[column]),
            estimate_without=float(self.refits.estimates[row, column]),
            standard_error_without=float(self.refits.standard_errors[row, column]),
            selected_without=_select_without_year(self.model, self.year_indices[row]),
        )


def compute_influence(model: FittedModel) -> Influence:
    """Refit `model` without each year's count. A local model has no coefficients to refit."""
    census, linear_terms = model.census, model.fit.linear_terms
    if not linear_terms:
        empty = np.empty((0, 0))
        refits = _Refits(np.empty(0), np.empty(0, dtype=bool), empty, empty, np.empty(0))
        return Influence(model, np.empty(0, dtype=int), [], refits)
    # The count of year t enters the transitions that start in years t − 1 to t + delay.
    transition_indices = np.full(len(census.years) + census.delay + 1, -1)
    transition_indices[census.start_indices + 1] = np.arange(len(census.start_indices))
    omitted = np.lib.stride_tricks.sliding_window_view(transition_indices, census.delay + 2)
    year_indices = np.flatnonzero((omitted >= 0).any(axis=1))
    design = np.column_stack(list(linear_terms.values()))
    refits = _refit_without_rows(design, census.growth, omitted[year_indices])
    return Influence(model, year_indices, list(linear_terms), refits)


def _refit_without_rows(design: Array, response: Array, omitted: Array) -> _Refits:
    """Refit least squares once for each row of `omitted`, without the observations that it lists.

    `design` is (observations, terms), `response` is (observations,), and `omitted` is (refits,
    block size) with observation indices padded with −1.
    """
    row_count, term_count = design.shape
    scale = np.abs(design).max(axis=0)
    basis, triangle = np.linalg.qr(design / scale)
    effects = response @ basis
    residuals = response - basis @ effects
    inverse_triangle = np.linalg.inv(triangle)
    # Index −1 selects an appended row of zeros, whose omission changes nothing.
    omitted_basis = np.vstack([basis, np.zeros(term_count)])[omitted]
    omitted_residuals = np.append(residuals, 0)[omitted]
    # In the eigenvectors of I − H, each refit is a sum of independent rank-one updates.
    eigenvalues, eigenvectors = np.linalg.eigh(
        np.eye(omitted.shape[1]) - omitted_basis @ omitted_basis.mT
    )
    is_singular = eigenvalues < _SINGULAR_EIGENVALUE
    weights = 1 / np.where(is_singular, np.inf, eigenvalues)
    loadings = eigenvectors.mT @ omitted_basis @ inverse_triangle.T  # (years, updates, terms)
    rotated = np.vecmat(omitted_residuals, eigenvectors)

    full_estimates = inverse_triangle @ effects
    estimates = full_estimates - np.vecmat(weights * rotated, loadings)
    full_variances = np.vecdot(inverse_triangle, inverse_triangle)
    is_aliased = np.vecmat(is_singular, loadings**2) > _SINGULAR_EIGENVALUE * full_variances
    estimates[is_aliased] = np.nan
    rank = term_count - is_singular.sum(axis=1)
    residual_df = row_count - (omitted >= 0).sum(axis=1) - rank
    residual_sum = residuals @ residuals - np.vecdot(weights, rotated**2)
    noise_variance = np.maximum(
        residual_sum / np.where(residual_df > 0, residual_df, np.nan),
        _ROUNDING_VARIANCE * np.mean(response**2),
    )
    variances = noise_variance[:, None] * (full_variances + np.vecmat(weights, loadings**2))
    errors = np.where(is_aliased, np.nan, np.sqrt(variances))
    full_df = row_count - term_count
    full_errors = np.sqrt(residuals @ residuals / full_df * full_variances)
    return _Refits(
        full_estimates=full_estimates / scale,
        is_significant=np.abs(full_estimates) > compute_t_quantile(full_df) * full_errors,
        estimates=estimates / scale,
        standard_errors=errors / scale,
        residual_df=residual_df,
    )


def _select_without_year(model: FittedModel, year_index: int) -> str | None:
    """Return the name of the criterion's choice without the count at `year_index`, or None."""
    counts, candidate_set = model.census.counts.copy(), model.candidate_set
    counts[year_index] = np.nan
    transitions = replace(model.census, counts=counts).transitions
    scores = candidate_set.score_candidates(transitions, (candidate_set.criterion,))
    (index,) = select_candidate(
        scores.by_criterion[candidate_set.criterion], ~scores.has_positive_density_slope
    )
    return candidate_set.names[index] if index >= 0 else None
