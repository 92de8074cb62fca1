"""One candidate fitted to a census: its coefficients, forecasts and simulations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.random import Generator

from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import create_rng
from ecostudy.population.census.data.census import Census
from ecostudy.population.census.fits.curve import CurveFit, ShapeEstimate
from ecostudy.population.census.fits.protocols import FamilyFit
from ecostudy.population.census.selection import trajectories
from ecostudy.population.census.selection.candidate_set import CandidateSet
from ecostudy.population.census.selection.candidates import CensusCandidate
from ecostudy.population.model.family import Transitions
from ecostudy.typing import Array

# The keys of the independent random streams that derive from the analysis's seed.
FORECAST_STREAM, DENNIS_TAPER_STREAM, CHECK_STREAM, DENSITY_TERM_STREAM, STABILITY_STREAM = range(5)
DIVERGENCE_FACTOR = 1000  # a path diverges if it exceeds this multiple of the largest count
_SIMULATION_COUNT = 499
# After a false positive a density term's interval never covers the true value of 0, so this level
# adds to the interval's own 5% non-coverage.
_SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class FittedModel:
    """One candidate fitted to a census, as `CensusAnalysis.model` returns it.

    Attributes
    ----------
    coefficients : DataFrame
        The estimate, standard error and 95% interval of each term.
    noise_sd : float
        The estimated standard deviation of the process noise in growth.
    shape : ShapeEstimate or None
        θ or k with its profile interval, if the candidate is a curve.
    leave_one_out : DataFrame
        Each transition's growth and final count, with their leave-one-out predictions.
    """

    census: Census
    candidate_set: CandidateSet
    candidate: CensusCandidate
    seed: int

    @cached_property
    def fit(self) -> FamilyFit:
        return self.candidate_set.fit_candidate(self.candidate, self.census.transitions)

    @property
    def estimates(self) -> Array:
        return self.fit.coefficients.interval.estimate

    @property
    def noise_sd(self) -> float:
        return self.fit.noise_sd

    @property
    def covariates(self) -> set[str]:
        """The names of the covariates that the model uses, including any threshold covariate."""
        names, threshold = (
            {term.covariate for term in self.candidate.terms},
            self.candidate_set.threshold,
        )
        if threshold and any(term.regime for term in self.candidate.columns):
            names.add(threshold.covariate)
        return names - {""}

    @property
    def shape(self) -> ShapeEstimate | None:
        """The estimate of θ or k, or None if the model has no shape parameter."""
        return self.fit.shape if isinstance(self.fit, CurveFit) else None

    @cached_property
    def without_density(self) -> FittedModel:
        """The fit of the nested candidate that omits every density term."""
        return replace(self, candidate=self.candidate.without_density)

    @cached_property
    def density_dependence_p_value(self) -> float:
        """Parametric-bootstrap p-value for the density terms of `candidate`.

        A t test rejects far too often on a random walk, so `_SIMULATION_COUNT` series are simulated
        without density terms. The statistic is the BIC improvement, maximised in each simulated
        series over the candidates that add density terms, to account for model selection.
        """
        census, null_model = self.census, self.without_density
        alternatives = [
            other
            for other in self.candidate_set.candidates
            if other.has_density_terms and other.without_density == null_model.candidate
        ]
        compared_set = replace(self.candidate_set, candidates=[null_model.candidate, *alternatives])

        def compute_bic_gains(series: Transitions) -> Array:
            scores = compared_set.score_candidates(series, ("BIC",))
            bic = np.where(scores.has_positive_density_slope, np.nan, scores.by_criterion["BIC"])
            return np.nan_to_num(bic[0] - bic[1:], nan=-np.inf)

        observed = compute_bic_gains(census.transitions)[alternatives.index(self.candidate)]
        rng = create_rng(self.seed, DENSITY_TERM_STREAM)
        batch_size = 200_000 // (len(census.years) * len(alternatives))
        gains = [
            compute_bic_gains(null_model.simulate_series(rng, batch.stop - batch.start)).max(axis=0)
            for batch in split_batches(_SIMULATION_COUNT, batch_size)
        ]
        return float(1 + (np.concatenate(gains) >= observed).sum()) / (1 + _SIMULATION_COUNT)

    @property
    def is_density_term_nonsignificant(self) -> bool:
        """Whether the model has density terms whose p-value exceeds `_SIGNIFICANCE_LEVEL`."""
        return (
            self.candidate.has_density_terms
            and self.density_dependence_p_value > _SIGNIFICANCE_LEVEL
        )

    @property
    def is_explosive(self) -> bool:
        """Whether a delayed model diverges in over 2.5% of simulations of the census's years.

        With N and N[t-1], the coefficient of N can be positive, and growth then unbounded, although
        the sum of the two coefficients is negative.
        """
        if not self.candidate.is_delayed:
            return False
        series_count = min(_SIMULATION_COUNT, 1_000_000 // len(self.census.years))
        log_size = self.simulate_series(
            create_rng(self.seed, STABILITY_STREAM), series_count
        ).log_size
        is_bounded = log_size <= np.log(DIVERGENCE_FACTOR) + self.census.log_start_size.max()
        return bool(is_bounded.all(axis=1).mean() < 0.975)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Least-squares estimates, with standard errors and 95% intervals.

        If the density terms are not significant, their limits are NaN, as are those of the terms
        confounded with them.
        """
        terms, standard_errors, interval, is_density_related = self.fit.coefficients
        is_unreported = is_density_related & self.is_density_term_nonsignificant
        return pd.DataFrame(
            {
                "term": terms,
                "estimate": interval.estimate,
                "standard_error": standard_errors,
                "lower": np.where(is_unreported, np.nan, interval.lower),
                "upper": np.where(is_unreported, np.nan, interval.upper),
            }
        )

    @property
    def leave_one_out(self) -> pd.DataFrame:
        """Each transition's growth and final count, with their leave-one-out predictions."""
        census, residuals = self.census, self.fit.loo_residuals
        predicted_growth = np.where(np.isfinite(residuals), census.growth - residuals, np.nan)
        with np.errstate(over="ignore"):
            predicted_count = np.exp(census.log_start_size + predicted_growth)
        if census.harvest and not census.harvest.is_after_count:
            predicted_count = np.maximum(
                predicted_count - census.harvest.removals[census.start_indices + 1], 0
            )
        return pd.DataFrame(
            {
                **census.get_year_columns(census.start_indices + 1),
                "growth": census.growth,
                "predicted_growth": predicted_growth,
                "count": census.counts[census.start_indices + 1],
                "predicted_count": predicted_count,
            }
        )

    def simulate_series(self, rng: Generator, series_count: int) -> Transitions:
        """Simulate `series_count` series with the census's design, at the estimated parameters."""
        is_density_dependent = self.candidate.is_density_dependent
        return trajectories.simulate_transitions(
            self.census, self.fit.growth, self.noise_sd, rng, series_count, is_density_dependent
        )

    def simulate_paths(self, rng: Generator, path_count: int, horizon: int) -> Array:
        """Simulate future ln N with process noise and parameter uncertainty.

        The result is (paths, `horizon`), with at most `path_count` paths. A path is dropped if
        growth increases with N under its drawn coefficients, just as such a candidate is never
        chosen.
        """
        growth, noise_sd, has_positive_slope = self.fit.draw_parameters(rng, path_count)
        is_delayed = self.candidate.is_delayed
        log_counts = trajectories.simulate_future_counts(
            self.census, growth, noise_sd, rng, horizon, is_delayed
        )
        if has_positive_slope.any():
            log_counts = log_counts.compress(~has_positive_slope, axis=1)
        return log_counts.T
