"""The candidates of one census, and their scores on observed or simulated series."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ecostudy.population.census.fits.curve import CurveFit
from ecostudy.population.census.fits.linear import RegressionFit
from ecostudy.population.census.fits.local import NeighbourFit
from ecostudy.population.census.fits.protocols import FamilyFit
from ecostudy.population.census.selection.candidates import LOCAL, CensusCandidate
from ecostudy.population.model import family
from ecostudy.population.model.criteria import LEAVE_ONE_OUT, score_fits
from ecostudy.population.model.family import Transitions, fit_candidates
from ecostudy.population.model.linear.family import LinearFamily, Threshold
from ecostudy.population.model.local.family import LocalModel, fit_local_family
from ecostudy.population.model.nonlinear.curves import CURVES
from ecostudy.population.model.nonlinear.family import NonlinearModel, fit_nonlinear_family
from ecostudy.typing import Array

RANKING_CRITERIA = ("SRM", "FPE", "SIC", "AICc", "BIC", LEAVE_ONE_OUT)
# A model with this note has no equilibrium, and its forecasts diverge.
POSITIVE_SLOPE_NOTE = "growth rises with N"


class CandidateScores(NamedTuple):
    """Scores as (candidates, series) arrays, with NaN where the data do not determine a fit."""

    empirical_risk: Array
    by_criterion: dict[str, Array]
    has_positive_density_slope: Array  # whether mean growth increases with N


@dataclass(frozen=True)
class CandidateSet:
    """The candidates to rank, with the covariates, threshold and delay that they share.

    Array properties are (candidates,).
    """

    candidates: list[CensusCandidate]
    covariates: tuple[str, ...] = ()
    threshold: Threshold | None = None
    delay: int = 0
    criterion: str = "SRM"  # also selects the local model's neighbours

    @cached_property
    def _linear_family(self) -> LinearFamily:
        return LinearFamily(self.covariates, self.threshold, self.delay)

    def _build_spec(self, candidate: CensusCandidate) -> family.ModelSpec:
        """Convert `candidate` to the specification that its model family fits."""
        name, family_name = candidate.name, candidate.nonlinear_family
        if not family_name:
            columns, is_dependent = candidate.columns, candidate.is_density_dependent
            return family.ModelSpec(name, self._linear_family, columns, len(columns), is_dependent)
        if family_name == LOCAL:
            input_indices = tuple(range(len(self.covariates) + self.delay))
            return family.ModelSpec(
                name, fit_local_family, LocalModel(self.criterion, input_indices), 0, True
            )
        covariate_indices = tuple(
            self.covariates.index(term.covariate) for term in candidate.terms[1:]
        )
        model = NonlinearModel(CURVES[family_name], covariate_indices)
        return family.ModelSpec(name, fit_nonlinear_family, model, model.parameter_count, True)

    @cached_property
    def _specs(self) -> list[family.ModelSpec]:
        return list(map(self._build_spec, self.candidates))

    @cached_property
    def names(self) -> Array:
        return np.array([spec.name for spec in self._specs], dtype=object)

    @cached_property
    def parameter_counts(self) -> Array:
        """The number of parameters of each candidate; 0 for the local model, where it varies."""
        return np.array([spec.parameters for spec in self._specs])

    @cached_property
    def is_local(self) -> Array:
        return self.parameter_counts == 0

    @cached_property
    def is_density_dependent(self) -> Array:
        return np.array([spec.density_dependent for spec in self._specs])

    def score_candidates(
        self, transitions: Transitions, criteria: tuple[str, ...] = RANKING_CRITERIA
    ) -> CandidateScores:
        """Fit every candidate to each series in `transitions`, and score it by `criteria`.

        Only leave-one-out scores the local model.
        """
        fits = fit_candidates(self._specs, transitions, LEAVE_ONE_OUT in criteria)
        transition_count = transitions.growth.shape[1]
        scores = {name: score_fits(name, fits, transition_count) for name in criteria}
        for name in set(criteria) - {LEAVE_ONE_OUT}:
            scores[name][self.is_local] = np.nan
        return CandidateScores(fits.empirical_risk, scores, fits.slope > 0)

    def fit_candidate(self, candidate: CensusCandidate, series: Transitions) -> FamilyFit:
        """Fit `candidate`, which need not be in this set, to a batch of one `series`."""
        model = self._build_spec(candidate).specification
        if isinstance(model, LocalModel):
            return NeighbourFit(model, self.delay, series)
        if isinstance(model, NonlinearModel):
            return CurveFit(model, self.covariates, series)
        return RegressionFit(self._linear_family, candidate.columns, series)
