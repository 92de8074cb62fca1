"""The ranking of a census's candidates, and the estimates, tests and forecast derived from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ecostudy.errors import InputError, format_suggestion
from ecostudy.numerics.random_streams import create_rng
from ecostudy.population.census.data.census import Census
from ecostudy.population.census.fits.curve import ShapeEstimate
from ecostudy.population.census.inference.density_test import DensityTest, run_dennis_taper_test
from ecostudy.population.census.inference.derived_parameters import (
    CarryingCapacity,
    GrowthRate,
    estimate_carrying_capacity,
    estimate_growth_rate,
)
from ecostudy.population.census.inference.forecast import Forecast, compute_forecast
from ecostudy.population.census.inference.influence import Influence, compute_influence
from ecostudy.population.census.inference.performance import (
    CensusCheck,
    simulate_selection_performance,
)
from ecostudy.population.census.inference.residuals import ResidualTest, run_breusch_godfrey_test
from ecostudy.population.census.selection.candidate_set import CandidateSet
from ecostudy.population.census.selection.candidates import CensusCandidate
from ecostudy.population.census.selection.fitted_model import (
    CHECK_STREAM,
    FORECAST_STREAM,
    FittedModel,
)
from ecostudy.population.census.selection.ranking import Ranking
from ecostudy.validation import check_integer

_MAX_DELTA_BIC = 4.0  # candidates within this BIC of the chosen one widen the forecast limits


@dataclass(frozen=True)
class Selection:
    """The numerical results of a census analysis. Simulations run on first access."""

    census: Census
    ranking: Ranking
    horizon: int
    bootstrap_count: int
    seed: int
    quasi_extinction_threshold: float | None

    @property
    def candidate_set(self) -> CandidateSet:
        """The candidates that were ranked."""
        return self.ranking.candidate_set

    @property
    def criterion(self) -> str:
        """The name of the criterion that chooses the model for coefficients and forecast."""
        return self.candidate_set.criterion

    @property
    def transition_count(self) -> int:
        """The number of transitions to which every candidate is fitted."""
        return len(self.census.start_indices)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """One row per candidate, with the chosen one first.

        The columns are `name`, `parameters`, `density_dependent`, `empirical_risk`, one for each
        criterion, `delta_AICc`, `weight` and `note`, which says why a candidate cannot be chosen.
        The index is the candidate's index in the candidate set.
        """
        return self.ranking.build_table()

    @property
    def selected(self) -> dict[str, str | None]:
        """The name of the candidate that each criterion chooses, or None if it can choose none."""
        return dict(self.ranking.choices)

    def model(self, name: str | None = None) -> FittedModel:
        """Return the fit of one candidate.

        Parameters
        ----------
        name : str, optional
            A value of the column `name` in `candidates`. The default is the chosen model.

        Returns
        -------
        FittedModel
            The fit, with its table of `coefficients`.

        Raises
        ------
        InputError
            If no candidate has that name, or if the candidate cannot be fitted.
        """
        if name is None:
            return self.chosen_model
        names = self.candidate_set.names.tolist()
        if name not in names:
            raise InputError(
                f"no candidate is named {name!r}; {format_suggestion(str(name), names)}"
            )
        index = names.index(name)
        if not self.ranking.is_fitted[index]:
            raise InputError(f"{name!r} cannot be fitted: {self.ranking.notes[index]}")
        return self._fit_candidate(self.candidate_set.candidates[index])

    def _fit_candidate(self, candidate: CensusCandidate) -> FittedModel:
        """Fit `candidate`, reusing the cached fit if it is the chosen one."""
        if candidate == self.chosen_model.candidate:
            return self.chosen_model
        return FittedModel(self.census, self.candidate_set, candidate, self.seed)

    @cached_property
    def chosen_model(self) -> FittedModel:
        """The fit of the candidate that `criterion` chooses."""
        candidate = self.candidate_set.candidates[self.ranking.order[0]]
        return FittedModel(self.census, self.candidate_set, candidate, self.seed)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The chosen model's `term`, `estimate`, `standard_error` and 95% `lower` and `upper`."""
        return self.chosen_model.coefficients

    @cached_property
    def growth_rate(self) -> GrowthRate:
        """The chosen model's growth rate as N → 0 or at the smallest count, with 95% limits."""
        return estimate_growth_rate(self.chosen_model)

    @cached_property
    def carrying_capacity(self) -> CarryingCapacity:
        """The count at which the chosen model's mean growth is zero, with 95% limits."""
        return estimate_carrying_capacity(self.chosen_model)

    @property
    def headline(self) -> pd.DataFrame:
        """`growth_rate` and `carrying_capacity` as the rows of a table."""
        return pd.DataFrame(
            [
                {"quantity": "growth_rate", **self.growth_rate._asdict()},
                {"quantity": "carrying_capacity", **self.carrying_capacity._asdict()},
            ]
        )

    @cached_property
    def best_nonlinear_models(self) -> list[FittedModel]:
        """The fit of the best candidate in each nonlinear family."""
        return [
            self._fit_candidate(self.candidate_set.candidates[index])
            for index in self.ranking.best_nonlinear_indices
        ]

    @cached_property
    def shapes(self) -> pd.DataFrame:
        """The estimate and 95% profile interval of θ or k, for the best curve of each family."""
        rows = [
            (model.candidate.name, *model.shape)
            for model in self.best_nonlinear_models
            if model.shape
        ]
        return pd.DataFrame(rows, columns=["name", *ShapeEstimate._fields])

    @property
    def forecast(self) -> pd.DataFrame:
        """One row per future `year`, with the `median` count and its 95% `lower` and `upper`.

        The table ends before `horizon` if the simulated paths diverge. Further columns give the
        source of the covariates and removals, and mark extrapolation.
        """
        return self.forecast_result.table

    @property
    def quasi_extinction(self) -> pd.DataFrame | None:
        """The probability of a count below the threshold by each year; None without a threshold.

        The columns are `year`, `probability`, its Monte Carlo standard error `mcse`, and the
        `lowest` and `highest` probability among the forecast's models.
        """
        risk = self.forecast_result.risk
        if risk is None:
            return None
        return pd.DataFrame({"year": self.forecast_result.years, **risk._asdict()})

    @cached_property
    def forecast_result(self) -> Forecast:
        """The forecast, with the models that it spans and the year in which any paths diverge."""
        candidates, bic = self.candidate_set.candidates, self.ranking.scores["BIC"]
        # Find the best model with each form of density dependence within `_MAX_DELTA_BIC`. The
        # local model has no BIC, so it takes the competing models and the significance test of the
        # best global model.
        selectable = self.ranking.selectable_indices
        selectable = selectable[~np.isnan(bic[selectable])]
        best_global = (
            self._fit_candidate(candidates[selectable[0]]) if len(selectable) else self.chosen_model
        )
        best_by_density: dict[frozenset[str], CensusCandidate] = {}
        for index in selectable[bic[selectable] <= bic[selectable[:1]] + _MAX_DELTA_BIC]:
            best_by_density.setdefault(candidates[index].densities, candidates[index])
        if best_global.is_density_term_nonsignificant:
            best_by_density.setdefault(frozenset(), best_global.candidate.without_density)
        competing_models = [
            self._fit_candidate(candidate)
            for candidate in best_by_density.values()
            if candidate != self.chosen_model.candidate
        ]
        return compute_forecast(
            [self.chosen_model, *(model for model in competing_models if not model.is_explosive)],
            create_rng(self.seed, FORECAST_STREAM),
            self.horizon,
            self.quasi_extinction_threshold,
            best_global.is_density_term_nonsignificant,
        )

    @cached_property
    def density_test(self) -> DensityTest:
        """The Dennis–Taper test of density dependence, which uses no covariates."""
        return run_dennis_taper_test(self.census, self.seed, self.bootstrap_count)

    @cached_property
    def residual_test(self) -> ResidualTest:
        """The Breusch–Godfrey test of autocorrelation in the chosen model's residuals."""
        return run_breusch_godfrey_test(self.chosen_model)

    @cached_property
    def influence(self) -> Influence:
        """The change in the chosen model's coefficients when each year's count is omitted."""
        return compute_influence(self.chosen_model)

    def check(self, simulations: int = 1000, *, progress: bool = True) -> CensusCheck:
        """Repeat the ranking on series simulated with this census's years, covariates and gaps.

        The generating models are the three best candidates, each criterion's choice, the best
        candidate of each nonlinear family, and the best candidate without density dependence.

        Parameters
        ----------
        simulations : int, default 1000
            The number of series to simulate from each generating model. At least 2.
        progress : bool, default True
            Show a progress bar on stderr.

        Returns
        -------
        CensusCheck
            How often each criterion recovers each generating model, and how often it chooses
            density dependence. Pass it as `check=` to `summary`, `as_dict` or `save`.
        """
        ranking, names = self.ranking, self.candidate_set.names
        selectable = ranking.selectable_indices
        nonlinear_names = [
            names[index] for index in ranking.best_nonlinear_indices if ranking.is_eligible[index]
        ]
        independent_names = list(
            names[selectable[~self.candidate_set.is_density_dependent[selectable]][:1]]
        )
        generating_names = [
            *names[selectable[:3]],
            *self.selected.values(),
            *nonlinear_names,
            *independent_names,
        ]
        generating_models = [self.model(name) for name in dict.fromkeys(generating_names) if name]
        if not independent_names:
            generating_models.append(self._fit_candidate(CensusCandidate(())))
        simulation_count = check_integer("the number of simulations", simulations, 2)
        return simulate_selection_performance(
            generating_models,
            self.criterion,
            create_rng(self.seed, CHECK_STREAM),
            simulation_count,
            progress,
        )
