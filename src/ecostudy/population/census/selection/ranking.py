"""Rank a census's candidates by each selection criterion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ecostudy.population.census.data.census import Census
from ecostudy.population.census.selection.candidate_set import POSITIVE_SLOPE_NOTE, CandidateSet
from ecostudy.population.model.criteria import LEAVE_ONE_OUT, select_candidate
from ecostudy.typing import Array


@dataclass(frozen=True)
class Ranking:
    """The scores and order of the candidates. Arrays and indices follow the candidate set."""

    candidate_set: CandidateSet
    empirical_risk: Array
    scores: dict[str, Array]  # criterion name → (candidates,) scores; lower is better
    is_fitted: Array
    notes: Array  # why a candidate cannot be chosen, or "" if it can

    @classmethod
    def from_census(cls, census: Census, candidate_set: CandidateSet) -> Ranking:
        """Fit and score every candidate in `candidate_set` on `census`."""
        risk, by_criterion, has_positive_slope = candidate_set.score_candidates(census.transitions)
        scores = {name: values[:, 0] for name, values in by_criterion.items()}
        is_local = candidate_set.is_local
        is_fitted = np.where(is_local, np.isfinite(scores[LEAVE_ONE_OUT]), ~np.isnan(risk[:, 0]))
        notes = np.full(len(is_fitted), "", dtype=object)
        notes[has_positive_slope[:, 0]] = POSITIVE_SLOPE_NOTE
        notes[~is_fitted] = "its terms are collinear in these years"
        notes[candidate_set.parameter_counts >= len(census.start_indices)] = (
            "it has too many parameters for these years"
        )
        notes[~is_fitted & is_local] = "these years give it too few neighbours"
        return cls(candidate_set, risk[:, 0], scores, is_fitted, notes)

    @cached_property
    def is_eligible(self) -> Array:
        return self.notes == ""

    @cached_property
    def _complexities(self) -> Array:
        """The parameter counts that break ties, with infinity for the local model."""
        return np.where(self.candidate_set.is_local, np.inf, self.candidate_set.parameter_counts)

    @cached_property
    def order(self) -> Array:
        """All candidate indices, with the chosen one first and the ineligible ones last."""
        scores = self.scores[self.candidate_set.criterion]
        return np.lexsort((self._complexities, scores, ~self.is_fitted, ~self.is_eligible))

    @cached_property
    def selectable_indices(self) -> Array:
        """The indices of the eligible candidates that the criterion scores, best first."""
        is_selectable = self.is_eligible & np.isfinite(self.scores[self.candidate_set.criterion])
        return self.order[is_selectable[self.order]]

    @cached_property
    def choices(self) -> dict[str, str | None]:
        """The name of the candidate that each criterion chooses, or None if it can choose none."""
        complexity_order = self._complexities.argsort(kind="stable")
        scores = np.array(list(self.scores.values())).T[complexity_order]
        indices = select_candidate(scores, self.is_eligible[complexity_order, None])
        names = [
            self.candidate_set.names[complexity_order[index]] if index >= 0 else None
            for index in indices
        ]
        return dict(zip(self.scores, names, strict=True))

    @cached_property
    def best_nonlinear_indices(self) -> list[int]:
        """The index of the best fitted candidate in each nonlinear family."""
        best_by_family: dict[str, int] = {}
        for index in self.order[self.is_fitted[self.order]].tolist():
            if family := self.candidate_set.candidates[index].nonlinear_family:
                best_by_family.setdefault(family, index)
        return list(best_by_family.values())

    @cached_property
    def delta_aicc(self) -> Array:
        """AICc minus its minimum over all candidates that have one, eligible or not."""
        aicc = np.where(np.isfinite(self.scores["AICc"]), self.scores["AICc"], np.nan)
        return aicc - np.fmin.reduce(aicc)

    @cached_property
    def weights(self) -> Array:
        """The Akaike weights, computed from `delta_aicc`."""
        likelihood = np.exp(-self.delta_aicc / 2)
        return likelihood / np.nansum(likelihood)

    def build_table(self) -> pd.DataFrame:
        """Tabulate the candidates in `order`, indexed by their index in the candidate set."""
        candidate_set, is_local = self.candidate_set, self.candidate_set.is_local
        columns = {
            "name": candidate_set.names,
            "parameters": candidate_set.parameter_counts,
            "density_dependent": candidate_set.is_density_dependent,
            "empirical_risk": self.empirical_risk,
            **self.scores,
            "delta_AICc": self.delta_aicc,
            "weight": self.weights,
            "note": self.notes,
        }
        if is_local.any():
            columns["parameters"] = pd.arrays.IntegerArray(candidate_set.parameter_counts, is_local)
        return pd.DataFrame(
            {key: values[self.order] for key, values in columns.items()}, index=self.order
        )
